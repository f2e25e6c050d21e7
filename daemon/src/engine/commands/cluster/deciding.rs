//! Holds what a host decides under the head by itself, before any command.

use hcc_proto::{Code, Result, pb};

use crate::{
    domain::{
        cluster::notices::Numbering,
        hosts::HostRow,
        ids::{ProjectId, RequestId},
        locks::{
            Lock,
            lifetime::{Cause, EndReason},
        },
        numbers::Counters,
    },
    engine::{
        commands::{Work, grants, mail, settling},
        transaction::{Transaction, project::ProjectTx},
    },
    store::{
        cluster::{intents, notices},
        write,
    },
};

/// Gives the notices that have temporary numbers their final ones.
pub fn number_notices(tx: &mut ProjectTx) -> Result<Option<Numbering>> {
    let (id, first) = (tx.id(), tx.project().counters.message + 1);
    let numbering = notices::number_all(tx.store(), id, first)?;
    numbering.iter().for_each(|it| tx.raise_counters(Counters { message: it.last(), ..Counters::default() }));
    Ok(numbering)
}

/// Merges this host's own rows into the cluster's, as `project merge` would. `meets_others` says that the cluster
/// has rows already, whose locks then beat this host's.
pub fn merge(tx: &mut Transaction, id: ProjectId, meets_others: bool) -> Result<()> {
    let mut project = tx.project(id)?;
    for grant in if meets_others { intents::unsent_locks(project.store(), id)? } else { Vec::new() } {
        if let Some(lock) = project.project().locks.get(grant).cloned() {
            write::locks::delete_confirmation(project.store(), grant);
            project.put_lock(Lock { firm: None, ..lock });
        }
    }
    settling::settle_numbers_and_grants(tx, id)
}

/// Ends the locks that have outlasted their hosts. `pinned` are the hosts that cannot send a heartbeat meanwhile.
pub fn end_silent_hosts_locks(tx: &mut ProjectTx, pinned: &[HostRow]) {
    if pinned.is_empty() {
        return;
    }
    let state = tx.view().state;
    let is_over = |lock: &&Lock| {
        let node = state.status.nodes.node_of(&lock.terms.owner);
        pinned.iter().any(|host| host.id == node) && state.hosts.has_outlasted(node, lock.ttl_ms())
    };
    for lock in Vec::from_iter(tx.project().locks.all().filter(is_over).cloned()) {
        tx.end_lock(&lock, &EndReason::Expired);
        let body = format!(
            "You lost your lock on {}, because your machine had left the cluster, or was cut off for longer than \
             the lock lasts. Stop changing it, or lock it again",
            lock.resource.text
        );
        mail::notify(tx, &lock.terms.owner, "lock.lost", &body, None);
    }
}

/// Takes back the locks of a request whose caller never heard of them.
pub fn undo_grant(tx: &mut ProjectTx, request: RequestId) {
    if !grants::end_for(tx, Cause::WaiterGone(request)).is_empty() {
        tx.node().forget_reply(request);
    }
}

/// Does nothing under a project's head. By its reply, the database and this host each have all that the other had.
pub struct Barrier(pub ProjectId);

impl Work for Barrier {
    type Reply = pb::Done;

    fn needs_head_of(&self) -> Option<ProjectId> {
        Some(self.0)
    }

    fn run(&self, tx: &mut Transaction) -> Result<pb::Done> {
        let left = || Code::BadState.because("this node has left the cluster");
        tx.state().is_clustered(self.0).then_some(pb::Done {}).ok_or_else(left)
    }
}
