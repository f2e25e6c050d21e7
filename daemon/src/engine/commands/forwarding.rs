//! The joiner's steps around a request that the home decides.

use hcc_proto::{Result, pb};
use uuid::Uuid;

use crate::{
    engine::{
        core::Core,
        job::{Caller, Command, Work},
        turn::Turn,
    },
    store,
};

/// Registers the caller, so that the home knows it, and says who it is. The reply lacks only its command.
pub struct Introduce;

impl Command for Introduce {
    type Reply = pb::Decision;

    async fn run(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<pb::Decision> {
        turn.admit();
        Ok(pb::Decision {
            project: turn.project.id.to_string(),
            request_id: caller.request.to_string(),
            peer: turn.me(),
            session_peer: turn.actor.as_ref().and_then(|actor| actor.session_peer.clone()),
            lineage: serde_json::to_string(&caller.hints.lineage).expect("plain data serializes"),
            command: None,
        })
    }
}

/// Whether this node has answered the request itself before.
pub struct WasAnswered(pub Uuid);

impl Work for WasAnswered {
    type Reply = bool;
    const READ_ONLY: bool = true;

    async fn run(&self, core: &mut Core) -> Result<bool> {
        Ok(core.node.replies.has(self.0))
    }
}

/// Has the home undo whatever it makes of a request. The reply is true if the home's grant is here already and stays.
pub struct Withdraw {
    pub project: Uuid,
    pub request: Uuid,
}

impl Work for Withdraw {
    type Reply = bool;

    async fn run(&self, core: &mut Core) -> Result<bool> {
        let mut turn = core.turn(self.project)?;
        let is_granted = turn.project.locks.of_request(self.request).next().is_some()
            || !store::claims::of_request(turn.db().await?, self.request).await?.is_empty();
        if !is_granted {
            turn.node.store.put_withdrawal(self.project, self.request);
        }
        Ok(is_granted)
    }
}
