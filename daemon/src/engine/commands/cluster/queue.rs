//! Keeps the queue for locks in memory in step with the cluster's.

use std::sync::Arc;

use hcc_proto::{Code, Result};

use crate::{
    domain::peers::Contact,
    engine::{
        state::project::Waiter,
        transaction::{Transaction, project::ProjectTx},
    },
    store::cluster::waiters::{self, StoredWaiter},
};

pub fn reload_all(tx: &mut Transaction) -> Result<()> {
    tx.state().status.clustered.clone().iter().try_for_each(|id| reload(&mut tx.project(*id)?))
}

/// Loads the queue from its rows. A silent host's requests are skipped. Those of this host that no caller waits for,
/// as after a restart, are deleted.
pub fn reload(tx: &mut ProjectTx) -> Result<()> {
    let query = waiters::all(tx.id(), tx.view().state.status.nodes.clone());
    let mut own = Vec::from_iter(tx.project().transient.waiters.iter().filter(|it| it.answerer.is_some()).cloned());
    let mut queue = Vec::new();
    for StoredWaiter { request, place, since } in tx.store().all(query)? {
        let (owner, id) = (&request.terms.owner, request.id);
        match (own.iter().position(|waiter| waiter.request.id == id), tx.authority().contact(owner)) {
            (Some(at), _) => queue.push(own.remove(at)),
            (None, Contact::Cut { .. } | Contact::Replaced) => {}
            (None, Contact::Up) if !owner.is_local() => {
                queue.push(Waiter { request: request.into(), answerer: None, since, place })
            }
            (None, _) => waiters::delete(tx.store(), id),
        }
    }
    for waiter in own {
        tx.answer(waiter, Err(Code::BadState.because("the cluster no longer has this wait; ask again")));
    }
    tx.transient().waiters = Arc::new(queue);
    tx.transient().link.has_loaded_waiters = true;
    tx.recheck_waiters();
    Ok(())
}
