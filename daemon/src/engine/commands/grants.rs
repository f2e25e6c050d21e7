//! Holds the steps that many commands share: granting a request, rewriting a lock and ending locks.

use std::collections::{BTreeMap, BTreeSet};

use hcc_proto::{limits, pb, text};
use serde_json::json;
use uuid::Uuid;

use crate::{
    domain::{
        ids::{PeerId, RequestId},
        locks::{
            Lock, LockRequest, LockTerms,
            lifetime::{Cause, EndReason},
            resource::Resource,
        },
    },
    engine::{commands::mail, state::describe, transaction::project::ProjectTx},
};

/// Grants a request that nothing blocks.
pub fn grant(tx: &mut ProjectTx, request: &LockRequest) -> pb::Grant {
    let granted: Vec<_> = request.resources.iter().map(|resource| grant_one(tx, request, resource)).collect();
    // Others may be waiting for the new holder, in which case its other requests can skip the queue.
    tx.recheck_waiters();
    let view = tx.view();
    pb::Grant {
        locks: granted.iter().map(|lock| describe::lock(&view, lock)).collect(),
        waiting_for: None,
        warnings: describe::claim_warnings(&view, &request.terms.owner, &request.resources, |claim| {
            tx.ends_claim(claim)
        }),
    }
}

fn grant_one(tx: &mut ProjectTx, request: &LockRequest, resource: &Resource) -> Lock {
    let held = tx.project().locks.renewed_by(request, resource).cloned();
    let terms = request.terms_merged_with(held.as_ref());
    // When a lock is converted between shared and exclusive, only its owner's node drops the old one. That way the
    // owner keeps the old lock if the joiner withdraws the request.
    if terms.owner.is_local() {
        let outdated = tx.project().locks.held_for(request, resource).find(|old| old.terms.shared != terms.shared);
        if let Some(grant) = outdated.map(|old| old.grant) {
            tx.replace_lock(grant);
        }
    }
    let lock = match held.filter(|held| held.terms.shared == terms.shared) {
        // The home has already granted the lock for this same request.
        Some(held) if held.grant.0 == request.id => return held,
        // Only its owner's node rewrites a lock, because a rewrite here could undo a release there.
        Some(held) if !terms.owner.is_local() => return held,
        Some(held) => rewrite(tx, Lock { resource: resource.clone(), terms, renewed_at: tx.now(), ..held }),
        None => create(tx, request.id, resource.clone(), terms),
    };
    let payload = lock.event_payload(json!({"ttl": lock.terms.ttl_sec, "shared": lock.terms.shared}));
    tx.record_for(Some(&lock.terms.owner), "lock.acquired", lock.terms.task, payload);
    lock
}

fn create(tx: &mut ProjectTx, request: RequestId, resource: Resource, terms: LockTerms) -> Lock {
    if tx.authority().decider().is_some() {
        // Conflicting suspended locks end for good. Even if the new lock is released before the link is back, the
        // resource may have changed without their owners knowing.
        let rivals = tx.project().suspended_locks.overlapping(&resource).filter(|lock| lock.terms.excludes(&terms));
        let lost = rivals.map(|lock| (lock.clone(), terms.owner.clone())).collect();
        end_lost(tx, lost);
    }
    let id = tx.authority().grant_id(request);
    let ordinal = tx.project().locks.of_request(id).next_back().map_or(0, |last| last.grant.1 + 1);
    let lock = Lock {
        grant: (id, ordinal),
        firm: tx.next_firm(),
        resource,
        terms,
        created_at: tx.now(),
        renewed_at: tx.now(),
    };
    tx.put_lock(lock.clone());
    lock
}

/// Stores a change to a local lock, and returns the stored lock.
///
/// While the link is down, the home keeps a joiner's lock only for the TTL that it knows. So on a joiner, a lock with a
/// raised TTL stays firm only if the home hears of it. `link::store_loss` checks that when the link is lost.
pub fn rewrite(tx: &mut ProjectTx, lock: Lock) -> Lock {
    let raises_ttl = |old: &Lock| lock.terms.ttl_sec > old.terms.ttl_sec;
    if tx.authority().asks_the_home() && tx.project().locks.get(lock.grant).is_some_and(raises_ttl) {
        // The home may be confirming a provisional lock at this moment, with the TTL that it knows.
        if lock.firm.is_none() || !tx.view().state.link.is_synced() {
            return make_provisional(tx, lock);
        }
        tx.transient().raised_ttls.insert(lock.grant);
    }
    if tx.authority().cluster().is_some() && !tx.authority().lacks_head() {
        let shortest = tx.transient().link.renewals.entry(lock.grant).or_insert(i64::MAX);
        *shortest = lock.ttl_ms().min(*shortest);
    }
    tx.put_lock(lock.clone());
    lock
}

/// Replaces a firm lock with a provisional one, which the home settles at the next sync.
pub fn make_provisional(tx: &mut ProjectTx, lock: Lock) -> Lock {
    tx.replace_lock(lock.grant);
    let lock = Lock { grant: (tx.node().new_id().into(), 0), firm: None, ..lock };
    tx.put_lock(lock.clone());
    lock
}

/// Ends the locks that depend on `cause`, and returns them.
pub fn end_for(tx: &mut ProjectTx, cause: Cause) -> Vec<Lock> {
    let ended = cause.ends(&tx.project().locks);
    for lock in &ended {
        tx.end_lock(lock, &cause.reason());
    }
    ended
}

/// Ends locks that lost to a conflicting grant, and tells their owners. Each lock comes with the peer that won.
pub fn end_lost(tx: &mut ProjectTx, locks: Vec<(Lock, PeerId)>) {
    let mut lost: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (lock, winner) in locks {
        tx.end_lock(&lock, &EndReason::Lost { winner: winner.clone() });
        lost.entry((lock.terms.owner, winner)).or_default().insert(lock.resource.text);
    }
    for ((loser, winner), resources) in lost {
        let body = format!(
            "You lost your lock on {} to {}, who got it or its task on the other node or in a project merged \
             since. Stop changing it, and compare your work with theirs",
            text::clip(&Vec::from_iter(resources).join(", "), limits::PATH.bytes),
            winner.name()
        );
        mail::notify_on_behalf_of(tx, winner, &loser, "lock.lost", &body, None);
    }
}

/// Hands a task's locks to the acting peer. A lock ends instead if one that stays behind would block it.
pub fn move_locks_of_task(tx: &mut ProjectTx, task: Uuid, request: RequestId) {
    let (me, session_peer) = (tx.me(), tx.actor().and_then(|actor| actor.session_peer.clone()));
    for Lock { resource, terms, .. } in end_for(tx, Cause::TaskTakenOver { task, by: &me }) {
        let terms = LockTerms { owner: me.clone(), session_peer: session_peer.clone(), ..terms };
        let request = LockRequest::for_one(request, resource, terms);
        if tx.project().locks.blockers(&request).next().is_none() {
            grant(tx, &request);
        }
    }
}
