//! Settles the joiner's grants when they reach the home. The home undoes withdrawn requests, keeps one holder of each
//! lock and task, tells the losers, and makes the remaining grants firm.

use std::collections::{BTreeMap, BTreeSet};

use hcc_proto::{Code, Result};
use imbl::OrdSet;
use serde_json::json;

use crate::{
    domain::{
        ids::ProjectId,
        locks::{GrantKey, lifetime::Cause, settle},
        numbers::{Clash, Numbered},
        tasks::{TaskKey, claims::winning_claim},
    },
    engine::{
        commands::{grants, mail, replication},
        transaction::{Transaction, project::ProjectTx},
    },
    store::{read, write},
};

/// Settles all shared projects after the pairing has changed. It does nothing on a joiner, or on a restored node that
/// has not synced.
pub fn settle_everything(tx: &mut Transaction) -> Result<()> {
    if tx.state().status.pairing.is_joiner() || tx.state().authority(ProjectId::NONE).awaits_sync_after_restore() {
        return Ok(());
    }
    tx.state().shared_projects().into_iter().try_for_each(|id| settle_numbers_and_grants(tx, id))
}

/// Renumbers every row of a project whose number clashes, and settles all its locks and claims.
pub fn settle_numbers_and_grants(tx: &mut Transaction, id: ProjectId) -> Result<()> {
    for kind in [Numbered::Task, Numbered::Message, Numbered::Handoff] {
        let clashes = tx.store().all(read::numbers::clashes(id, kind))?;
        renumber(tx, clashes)?;
    }
    settle_every_grant(&mut tx.project(id)?)
}

/// Gives new numbers to the rows that share one.
pub fn renumber(tx: &mut Transaction, mut clashes: Vec<Clash>) -> Result<()> {
    clashes.retain(|clash| tx.state().projects.contains_key(&clash.project));
    if clashes.is_empty() {
        return Ok(());
    }
    for clashes in clashes.chunk_by(|a, b| (a.project, a.kind) == (b.project, b.kind)) {
        let Clash { project, kind, number: first } = clashes[0];
        let mut tx = tx.project(project)?;
        let (mut counters, parity) = (tx.project().counters, tx.authority().parity());
        for clash in clashes {
            write::projects::renumber(tx.task_store(), *clash, || counters.draw(kind, parity))?;
        }
        tx.raise_counters(counters);
        tx.record(&format!("{kind}.renumbered"), None, json!({"count": clashes.len(), "first": first}));
    }
    replication::reload_shared_locks(tx)
}

/// Settles all of a project's locks and claims, if this node decides for it.
pub fn settle_every_grant(tx: &mut ProjectTx) -> Result<()> {
    if tx.authority().decider().is_none() {
        return Ok(());
    }
    tx.transient().unsettled.locks = tx.project().locks.all().map(|lock| lock.grant).collect();
    settle(tx, true)
}

/// Settles the grants that have arrived since the last call. With `checks_all_tasks`, it also looks at older claims and
/// withdrawals.
pub fn settle(tx: &mut ProjectTx, checks_all_tasks: bool) -> Result<()> {
    let (arrived, project) = (std::mem::take(&mut tx.transient().unsettled), tx.id());
    if arrived.withdrawals || checks_all_tasks {
        undo_withdrawn_requests(tx)?;
    }
    let tasks_changed = arrived.tasks || checks_all_tasks;
    if tasks_changed {
        for (task, is_finished) in tx.store().all(read::claims::unsettled(project))? {
            settle_claims(tx, task, is_finished)?;
        }
    }
    if tasks_changed || !arrived.locks.is_empty() {
        end_locks_that_lost_their_task(tx)?;
        settle_locks(tx, &arrived.locks);
    }
    Ok(())
}

fn undo_withdrawn_requests(tx: &mut ProjectTx) -> Result<()> {
    let project = tx.id();
    for (withdrawal, request) in tx.store().all(read::pairing::withdrawals(project))? {
        tx.fail_waiters(|waiting| waiting.id == request, &Code::BadState.because("it was withdrawn"));
        grants::end_for(tx, Cause::Withdrawn(request));
        // A withdrawn request's locks are never loaded into memory, so their rows may still exist.
        write::locks::delete_all_of(tx.store(), request);
        for task in tx.store().all(read::claims::of_request(request))? {
            write::tasks::delete_claim(tx.task_store(), task, request);
        }
        tx.node().forget_reply(request);
        write::locks::delete_withdrawal(tx.store(), withdrawal);
    }
    Ok(())
}

/// Keeps the winning claim on a task and makes it firm. The other claims are deleted, and the peers that lost are told.
fn settle_claims(tx: &mut ProjectTx, task: TaskKey, is_finished: bool) -> Result<()> {
    let (project, claims) = (tx.id(), tx.store().all(read::claims::of_task(task.uuid))?);
    let winner = winning_claim(&claims, is_finished, tx.view().state.status.nodes.id);
    let owner = winner.map(|claim| &claim.owner);
    if let Some(claim) = winner.filter(|claim| claim.decided_by.is_none()) {
        write::tasks::put_claim_confirmation(tx.task_store(), project, task.uuid, claim.request);
        tx.record_for(owner, "task.confirmed", Some(task), json!({}));
    }
    for claim in claims.iter().filter(|claim| Some(*claim) != winner) {
        write::tasks::delete_claim(tx.task_store(), task.uuid, claim.request);
        if Some(&claim.owner) == owner {
            continue;
        }
        grants::end_for(tx, Cause::TaskLost { task: task.uuid, by: &claim.owner });
        tx.record_for(Some(&claim.owner), "task.lost", Some(task), json!({"owner": owner, "finished": is_finished}));
        let what = if is_finished { "was finished" } else { "was also claimed" };
        let by = owner.map(|owner| format!(" by {}", owner.name())).unwrap_or_default();
        let body = format!(
            "Task #{} is no longer yours: it {what}{by} while the two nodes were apart. Stop working on it",
            task.number
        );
        let sender = owner.cloned().unwrap_or_else(|| tx.as_daemon().me());
        mail::notify_on_behalf_of(tx, sender, &claim.owner, "task.lost", &body, Some(task));
    }
    Ok(())
}

/// Ends the locks of finished tasks, and the provisional locks whose task belongs to another peer.
fn end_locks_that_lost_their_task(tx: &mut ProjectTx) -> Result<()> {
    let tied: BTreeSet<_> = tx.project().locks.all().filter_map(|lock| Some(lock.terms.task?.uuid)).collect();
    if tied.is_empty() {
        return Ok(());
    }
    let mut owners = BTreeMap::new();
    for (task, is_finished, owner) in tx.store().all(read::tasks::owners(&Vec::from_iter(tied)))? {
        if is_finished {
            grants::end_for(tx, Cause::TaskFinished(task));
        }
        owners.extend(owner.map(|owner| (task, owner)));
    }
    grants::end_lost(tx, settle::locks_without_their_task(&tx.project().locks, &owners));
    Ok(())
}

/// Ends the locks that lose a conflict, and gives a fence to each arrived lock that remains and needs one.
fn settle_locks(tx: &mut ProjectTx, arrived: &OrdSet<GrantKey>) {
    let home = tx.view().state.status.nodes.id;
    grants::end_lost(tx, settle::losing_locks(&tx.project().locks, arrived.iter().copied(), home));
    for grant in arrived {
        let standing = tx.project().locks.get(*grant).filter(|lock| tx.authority().needs_new_fence(lock.fence()));
        let Some(lock) = standing.cloned() else { continue };
        let Some(firm) = tx.next_firm() else { return };
        let payload = json!({"resource": lock.resource.text, "scope": lock.terms.scope, "fence": firm.fence});
        tx.record_for(Some(&lock.terms.owner), "lock.confirmed", lock.terms.task, payload);
        tx.confirm_lock(lock, firm);
    }
}
