//! Keeps two nodes from both taking a lock for firm while they cannot hear each other.

use serde_json::json;
use uuid::Uuid;

use crate::{
    domain::locks::{Lock, LockTerms, resource::Resource},
    engine::{partner::NOTICED_WITHIN_MS, turn::Turn},
};

impl Turn<'_> {
    /// It has outlasted its lease as far as this node knows, but the partner may know better.
    pub(super) fn let_lapse(&mut self, lock: Lock) {
        if self.node.partner.pairing.role().is_none() {
            return self.free_lock(&lock, "lock.expired", json!({}));
        }
        self.forget_lock(lock.grant);
        self.project.lapsed_locks.put(lock);
    }

    /// Even if the new lock is released before the link is back, the resource has changed under them.
    pub(super) fn end_lapsed_rivals(&mut self, resource: &Resource, terms: &LockTerms) {
        let rivals = self.project.lapsed_locks.overlapping(resource).filter(|lock| lock.terms.excludes(terms));
        for lock in rivals.filter(|_| self.decider().is_some()).cloned().collect::<Vec<_>>() {
            self.project.lapsed_locks.remove(lock.grant);
            self.take_lost_locks(vec![(lock, terms.owner.clone())]);
        }
    }

    /// The home vouches only for the TTL that it knows.
    pub(super) fn extend_on_joiner(&mut self, lock: Lock) -> Lock {
        if !self.node.partner.is_synced {
            return self.made_provisional(lock);
        }
        let (now_ms, heard_ms) = (self.now_ms(), self.node.partner.heard_ms);
        self.project.extended_locks.retain(|(_, since_ms)| *since_ms > heard_ms - NOTICED_WITHIN_MS);
        self.project.extended_locks.push((lock.grant, now_ms));
        lock
    }

    /// The link may have been dead already when they were extended.
    pub(super) fn doubt_extended_locks(&mut self) {
        let heard_ms = self.node.partner.heard_ms;
        for (grant, since_ms) in std::mem::take(&mut self.project.extended_locks) {
            let lock = self.project.locks.get(grant);
            if let Some(lock) = lock.filter(|_| since_ms > heard_ms - NOTICED_WITHIN_MS).cloned() {
                let provisional = self.made_provisional(lock);
                self.put_lock(provisional);
            }
        }
    }

    fn made_provisional(&mut self, lock: Lock) -> Lock {
        self.remove_lock(&lock);
        Lock { grant: (Uuid::now_v7(), 0), firm: None, ..lock }
    }
}
