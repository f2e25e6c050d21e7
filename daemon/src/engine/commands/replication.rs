//! Brings memory up to date with rows that came from the partner or the cluster, and tells those who wait for them.

use hcc_proto::Result;

use crate::{
    domain::{
        ids::PeerId,
        locks::{GrantKey, Lock},
        peers::{Evidence, Peer},
        time::WallTime,
    },
    engine::{
        commands::{mail, restoring, settling, task_notices, wakes},
        state::signals::Topic,
        transaction::{Transaction, project::ProjectTx},
    },
    store::{
        read,
        replication::changes::{InboxChanges, ReplicatedChanges},
        write,
        writer::Writer,
    },
};

/// Updates memory from replicated changes that are already in the database. `ends_round` says that this node has
/// everything that the partner had when it sent these rows.
pub fn apply_to_memory(tx: &mut Transaction, changes: &ReplicatedChanges, ends_round: bool) -> Result<()> {
    let is_refused = tx.link().is_some_and(|link| link.is_refused);
    let becomes_synced = ends_round && !is_refused && !tx.state().link.is_synced();
    if becomes_synced {
        tx.mark_synced();
        reload_partners_peers(tx)?;
    } else if !is_refused {
        tx.heard_from_partner();
    }
    if tx.state().status.pairing.is_home() {
        undo_crossed_writes(tx.store(), changes);
    }
    for (project, numbers) in &changes.numbers {
        tx.project(*project)?.raise_counters(*numbers);
    }
    settling::renumber(tx, changes.clashes.iter().copied().collect())?;
    adopt_peers_and_locks(tx, changes, becomes_synced)?;
    if becomes_synced {
        restoring::finish(tx)?;
    }
    for id in tx.state().shared_projects() {
        let mut tx = tx.project(id)?;
        note_changes(&mut tx, changes)?;
        task_notices::announce_ready(&mut tx, &changes.finished_tasks, &changes.freed_tasks)?;
        if ends_round && tx.authority().decider().is_some() {
            settling::settle(&mut tx, becomes_synced)?;
        }
    }
    Ok(())
}

/// Loads the peers and locks that have changed. With `all_locks`, it loads every shared lock.
pub fn adopt_peers_and_locks(tx: &mut Transaction, changes: &ReplicatedChanges, all_locks: bool) -> Result<()> {
    if all_locks || changes.any_renumbered_task {
        reload_shared_locks(tx)?;
    }
    for (project, node, name) in &changes.peers {
        let stored = tx.store().optional(read::peers::get(*project, *node, name))?;
        let id = tx.state().status.nodes.peer(name, *node);
        if let Ok(mut tx) = tx.project(*project) {
            adopt_peer(&mut tx, &id, stored);
        }
    }
    changes.locks.iter().try_for_each(|grant| reload_lock(tx, *grant))
}

/// Updates a project's inboxes, and tells those who wait for its mail, events or tasks.
pub fn note_changes(tx: &mut ProjectTx, changes: &ReplicatedChanges) -> Result<()> {
    let id = tx.id();
    for ((_, peer), inbox) in changes.inboxes.iter().filter(|((project, _), _)| *project == id) {
        update_inbox(tx, peer, inbox)?;
    }
    note_changed_tables(tx, changes);
    Ok(())
}

/// Deletes, on the home, the rows that the two nodes' concurrent writes have wrongly left behind.
fn undo_crossed_writes(store: &mut Writer, changes: &ReplicatedChanges) {
    // Their owners renewed these locks without knowing that they had been taken away.
    for grant in &changes.revived_locks {
        write::locks::delete(store, *grant);
    }
    // These claims ended while their confirmations were on the way.
    for (task, request) in &changes.ended_claims {
        write::tasks::delete_claim_confirmation(store, *task, *request);
    }
}

pub fn reload_partners_peers(tx: &mut Transaction) -> Result<()> {
    for (project, peer) in tx.store().all(read::peers::all())? {
        if !peer.id.is_local()
            && let Ok(mut tx) = tx.project(project)
        {
            adopt_peer(&mut tx, &peer.id.clone(), Some(peer));
        }
    }
    Ok(())
}

/// Reloads the shared projects' locks. That brings back the suspended ones, and updates the task number in each.
pub fn reload_shared_locks(tx: &mut Transaction) -> Result<()> {
    for (project, lock) in tx.store().all(read::locks::all())? {
        if tx.state().is_shared(project) || tx.state().is_clustered(project) {
            adopt_lock(&mut tx.project(project)?, lock);
        }
    }
    Ok(())
}

fn reload_lock(tx: &mut Transaction, grant: GrantKey) -> Result<()> {
    if let Some((project, lock)) = tx.store().optional(read::locks::get(grant))? {
        if let Ok(mut tx) = tx.project(project) {
            adopt_lock(&mut tx, lock);
        }
        return Ok(());
    }
    if tx.state().status.pairing.is_home() {
        write::locks::delete_confirmation(tx.store(), grant);
    }
    for id in tx.state().replicated_projects() {
        tx.project(id)?.unload_lock(grant);
    }
    Ok(())
}

/// Updates a peer in memory after the partner changed its row. `stored` is the new row, or `None` if it was deleted.
fn adopt_peer(tx: &mut ProjectTx, id: &PeerId, stored: Option<Peer>) {
    let known = tx.project().roster.get(id).cloned();
    match (stored, known) {
        (Some(later), _) if id.is_local() && tx.authority().awaits_sync_after_restore() => {
            restoring::adopt_own_peer(tx, later)
        }
        (stored, own) if id.is_local() && tx.project().cluster.is_some() => adopt_own_peer(tx, id, stored, own),
        // The partner sent an old row of one of this node's own peers. What this node knows is newer.
        (_, Some(own)) | (Some(own), None) if id.is_local() => tx.put_peer(own),
        (Some(peer), _) => {
            if peer.ended.is_some() {
                tx.recheck_workers();
            }
            let contact = tx.authority().contact(id);
            tx.unstored_roster().put(peer.with_contact(contact));
        }
        (None, _) => tx.unstored_roster().remove(id),
    }
}

/// Updates one of this host's peers from its row in a cluster, which a command here has written.
fn adopt_own_peer(tx: &mut ProjectTx, id: &PeerId, stored: Option<Peer>, own: Option<Peer>) {
    match (stored, own) {
        (Some(stored), own) => {
            let peer = own.map_or(stored.clone(), |own| own.updated_from(stored));
            // This changes the row only if memory knows better, as after a restore.
            let project = tx.id();
            write::peers::put(tx.store(), project, &peer);
            tx.unstored_roster().put(peer);
        }
        (None, Some(own)) if own.open_bindings().next().is_some() => tx.put_peer(own),
        (None, _) => tx.delete_peer(id),
    }
}

/// Puts a stored lock in memory. On the deciding node, it also marks the lock to be settled.
fn adopt_lock(tx: &mut ProjectTx, lock: Lock) {
    if tx.authority().decider().is_some() {
        tx.transient().unsettled.locks.insert(lock.grant);
    }
    if tx.project().locks.get(lock.grant) == Some(&lock) {
        return;
    }
    if let Some(process) = lock.terms.process
        && lock.terms.owner.is_local()
        && tx.watch(process).is_err()
    {
        tracing::warn!(resource = lock.resource.text, "the process of a lock cannot be watched");
    }
    // The lock's owner may have died while the home was deciding.
    if tx.view().leases().evidence(&lock) == Evidence::Dead {
        tx.node().timers().review_leases_by(WallTime::EPOCH);
    }
    tx.load_lock(lock);
    tx.recheck_waiters();
}

fn update_inbox(tx: &mut ProjectTx, peer: &PeerId, changes: &InboxChanges) -> Result<()> {
    if changes.needs_recount {
        mail::recount(tx, peer)?;
    } else {
        tx.set_unread(peer, tx.project().unread_of(peer).plus(changes.unread));
    }
    tx.raise(Topic::Inbox, peer);
    if let Some(source) = changes.wakes {
        wakes::note_mail(tx, peer, source);
    }
    Ok(())
}

fn note_changed_tables(tx: &mut ProjectTx, changes: &ReplicatedChanges) {
    if changes.touch("events") {
        let topic = Topic::Events(tx.id());
        tx.node().raise(topic);
    }
    if changes.touch("messages") {
        // In a large round, a delivery may have arrived before its message, so the readers must look again.
        for (peer, unread) in tx.project().unread.clone() {
            if unread.all > 0 {
                tx.raise(Topic::Inbox, &peer);
            }
        }
    }
    if changes.touch("task") || changes.touch("claim") {
        tx.tasks_changed();
        tx.transient().unsettled.tasks = true;
    }
    if changes.touch("withdrawals") {
        tx.transient().unsettled.withdrawals = true;
    }
}
