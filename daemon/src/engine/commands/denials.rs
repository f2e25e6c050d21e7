//! Records the edits and git commands that the guard has denied. The denial stands whether or not this is stored.

use hcc_proto::Result;
use serde_json::json;

use crate::{
    domain::{
        ids::{PeerId, ProjectId, RequestId},
        locks::{LockRequest, LockTerms, resource::Resource},
    },
    engine::{
        commands::{Work, waiters},
        transaction::Transaction,
    },
};

/// Records a `guard.denied` event. For a locked file, it also arranges mail to the agent when the file is free.
pub struct RecordDenial {
    pub project: ProjectId,
    pub peer: PeerId,
    pub holder: PeerId,
    pub subject: Denied,
}

/// What the guard denied.
pub enum Denied {
    LockedFile(Resource),
    ClaimedFile(Resource),
    /// A git command that would have destroyed the holder's work in this file.
    Discard {
        file: String,
        command: String,
    },
}

impl Work for RecordDenial {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        let Self { project, peer, holder, subject } = self;
        let mut tx = tx.project(*project)?;
        let payload = match subject {
            Denied::LockedFile(file) | Denied::ClaimedFile(file) => json!({"resource": file.text, "holder": holder}),
            Denied::Discard { file, command } => json!({"resource": file, "holder": holder, "command": command}),
        };
        tx.record_for(Some(peer), "guard.denied", None, payload);
        if let Denied::LockedFile(file) = subject {
            let request = LockRequest::for_one(RequestId::default(), file.clone(), LockTerms::exclusive(peer.clone()));
            waiters::remember_refusal(&mut tx, request.into(), holder.clone());
            // The lock may have ended since the guard saw it, and the agent was promised mail when it does.
            tx.recheck_waiters();
        }
        Ok(())
    }
}
