//! Records the edits and git commands that the guard has denied. The denial stands whether or not this is stored.

use hcc_proto::Result;
use serde_json::json;

use crate::{
    domain::{
        ids::{PeerId, ProjectId, RequestId},
        locks::{LockRequest, LockTerms, resource::Resource},
    },
    engine::{
        commands::{Work, mail, waiters},
        transaction::{Transaction, project::ProjectTx},
    },
};

/// Records a `guard.denied` event. For a locked file, it also tells the holder, and arranges mail to the agent when the
/// file is free.
pub struct RecordDenial {
    pub project: ProjectId,
    pub peer: PeerId,
    /// The peer that is in the way. It is `None` for uncommitted changes that are no peer's work.
    pub holder: Option<PeerId>,
    pub subject: Denied,
}

/// What the guard denied.
pub enum Denied {
    LockedFile(Resource),
    ClaimedFile(Resource),
    /// A call that would have destroyed or committed the holder's work. `command` names it if it is a git command.
    Work {
        file: Option<String>,
        command: Option<String>,
    },
}

impl Work for RecordDenial {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        let Self { project, peer, holder, subject } = self;
        let mut tx = tx.project(*project)?;
        let payload = match subject {
            Denied::LockedFile(file) | Denied::ClaimedFile(file) => json!({"resource": file.text, "holder": holder}),
            Denied::Work { file, command } => json!({"resource": file, "holder": holder, "command": command}),
        };
        tx.record_for(Some(peer), "guard.denied", None, payload);
        if let (Denied::LockedFile(file), Some(holder)) = (subject, holder.as_ref().filter(|holder| *holder != peer)) {
            let request = LockRequest::for_one(RequestId::default(), file.clone(), LockTerms::exclusive(peer.clone()));
            waiters::remember_refusal(&mut tx, request.into(), holder.clone());
            tell_holder(&mut tx, peer, file);
            // The lock may have ended since the guard saw it, and the agent was promised mail when it does.
            tx.recheck_waiters();
        }
        Ok(())
    }
}

/// Tells the holder of each lock on `file` that it has stopped an edit by `peer`, once for each lock and peer.
fn tell_holder(tx: &mut ProjectTx, peer: &PeerId, file: &Resource) {
    let in_the_way = tx.project().locks.overlapping(file).filter(|lock| !lock.terms.is_held_by(peer));
    for lock in Vec::from_iter(in_the_way.filter(|lock| lock.terms.process.is_none()).cloned()) {
        if tx.transient().wanted_locks.entry(lock.grant).or_default().insert(peer.clone()).is_none() {
            let (name, locked) = (peer.name(), &lock.resource.text);
            let body = format!(
                "{name} could not edit {} because of your lock on {locked}; release it when you are done",
                file.text
            );
            let holder = lock.terms.session_peer.as_ref().unwrap_or(&lock.terms.owner);
            mail::notify_on_behalf_of(tx, peer.clone(), holder, "lock.wanted", &body, None);
        }
    }
}

/// Records that an agent has used the guard's override.
pub struct RecordOverride {
    pub project: ProjectId,
    pub peer: PeerId,
    /// The kind of command, without its arguments.
    pub command: String,
}

impl Work for RecordOverride {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        tx.project(self.project)?.record_for(
            Some(&self.peer),
            "guard.overridden",
            None,
            json!({"command": self.command}),
        );
        Ok(())
    }
}

/// Tells an agent that the claim which stopped its edit has ended.
pub struct ClaimEnded {
    pub project: ProjectId,
    pub peer: PeerId,
    pub holder: PeerId,
    pub file: Resource,
}

impl Work for ClaimEnded {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        let (mut tx, Self { peer, holder, file, .. }) = (tx.project(self.project)?, self);
        if tx.project().locks.overlapping(file).any(|lock| lock.terms.is_held_by(peer)) {
            mail::notify_on_behalf_of(
                &mut tx,
                holder.clone(),
                peer,
                "lock.free",
                &format!("{} is free now", file.text),
                None,
            );
            return Ok(());
        }
        let request = LockRequest::for_one(RequestId::default(), file.clone(), LockTerms::exclusive(peer.clone()));
        // If the file has been locked meanwhile, the mail waits for that lock to end.
        waiters::remember_refusal(&mut tx, request.into(), holder.clone());
        tx.recheck_waiters();
        Ok(())
    }
}
