//! Holds the joiner's steps before and after it forwards a request to the home.

use hcc_proto::{Result, pb};

use crate::{
    domain::ids::{ProjectId, RequestId},
    engine::{
        commands::{Caller, Command, Work},
        transaction::{Transaction, project::ProjectTx},
    },
    store::{read, value::json_text, write},
};

/// Registers the caller, so that the home learns of it. The reply is the request to forward, without its command.
pub struct Introduce;

impl Command for Introduce {
    type Reply = pb::Decision;

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::Decision> {
        tx.register_caller();
        Ok(pb::Decision {
            project: tx.id().to_string(),
            request_id: caller.request.to_string(),
            peer: tx.me().into(),
            session_peer: tx.actor().and_then(|actor| actor.session_peer.clone()).map(String::from),
            lineage: json_text(&caller.hints.lineage),
            command: None,
        })
    }
}

/// Withdraws a forwarded request, so that the home undoes any grant for it. If the home's grant has already arrived,
/// the grant stays and the reply is true.
pub struct Withdraw {
    pub project: ProjectId,
    pub request: RequestId,
}

impl Work for Withdraw {
    type Reply = bool;

    fn run(&self, tx: &mut Transaction) -> Result<bool> {
        let has_locks = tx.state().project(self.project)?.locks.of_request(self.request).next().is_some();
        let is_granted = has_locks || !tx.store().all(read::claims::of_request(self.request))?.is_empty();
        if !is_granted {
            let id = tx.new_id();
            write::locks::put_withdrawal(tx.store(), id, self.project, self.request);
        }
        Ok(is_granted)
    }
}
