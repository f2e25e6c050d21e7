//! Decides a cluster's commands in a transaction that is rolled back, and keeps what it would have done to memory.
//!
//! The rows come back from the database. The rest is carried over once the commit has succeeded, into a state that
//! hooks may have changed meanwhile.

use std::sync::Arc;

use hcc_proto::Result;
use imbl::{OrdMap, ordmap::DiffItem};

use crate::{
    domain::{
        ids::{PeerId, ProjectId, RequestId},
        locks::GrantKey,
        time::{Now, Uptime},
    },
    engine::{
        state::{
            State,
            project::{Refusal, Transient, Waiter},
            timers::Timer,
        },
        transaction::{Effects, Transaction, project::ProjectTx, resources::Resources},
    },
    store::cluster::replies::Reply,
};

/// What a rolled-back transaction would have done in one project, besides writing rows.
pub struct Rehearsal {
    before: Transient,
    after: Transient,
    offers_due: Option<Uptime>,
    effects: Effects,
}

impl Rehearsal {
    /// Runs `work`, and rolls it back whatever comes of it.
    pub fn run<T>(
        resources: &mut Resources,
        project: ProjectId,
        now: Now,
        work: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<(T, Self)> {
        let (before, state) =
            (resources.committed.project(project)?.transient.clone(), State::clone(&resources.committed));
        let mut tx = Transaction { resources, state, effects: Effects::default(), now };
        tx.update_write_context();
        let outcome = work(&mut tx);
        tx.resources.store.roll_back();
        tx.resources.replies.roll_back();
        let (after, offers_due) = (tx.state.project(project)?.transient.clone(), tx.state.timers.due(Timer::OfferWork));
        Ok((outcome?, Self { before, after, offers_due, effects: tx.effects }))
    }

    pub fn take_replies(&mut self) -> Vec<Reply> {
        std::mem::take(&mut self.effects.replies)
    }

    /// Returns the locks that it has renewed, each with its new TTL.
    pub fn renewals(&self) -> OrdMap<GrantKey, i64> {
        self.after.link.renewals.clone()
    }

    /// Returns the waiting requests that it has granted.
    pub fn served(&self) -> Vec<RequestId> {
        self.effects.answers.iter().filter(|(_, answer)| answer.is_ok()).map(|(waiter, _)| waiter.request.id).collect()
    }

    /// Makes its effects those of `tx`. Returns the granted requests whose callers have given up meanwhile.
    pub fn carry_over(self, tx: &mut ProjectTx) -> Vec<RequestId> {
        let Self { before, after, offers_due, effects } = self;
        let now = tx.transient();
        carry_over_map(&before.wake_states, &after.wake_states, &mut now.wake_states);
        carry_over_map(&before.briefings, &after.briefings, &mut now.briefings);
        carry_over_map(&before.offers, &after.offers, &mut now.offers);
        now.plan_moved_at = now.plan_moved_at.max(after.plan_moved_at);
        let is_same = |a: &Refusal, b: &Refusal| Arc::ptr_eq(&a.request, &b.request);
        carry_over_list(&before.refusals, &after.refusals, &mut now.refusals, is_same);

        let waits_in = |list: &[Waiter], waiter: &Waiter| list.iter().any(|other| other.is_same_call(waiter));
        let has_given_up = |waiter: &Waiter| waits_in(&before.waiters, waiter) && !waits_in(&now.waiters, waiter);
        let (unheard, answers): (Vec<_>, Vec<_>) =
            effects.answers.into_iter().partition(|(waiter, _)| has_given_up(waiter));
        let is_same = |a: &Waiter, b: &Waiter| Arc::ptr_eq(&a.request, &b.request) || a.is_same_call(b);
        carry_over_list(&before.waiters, &after.waiters, &mut now.waiters, is_same);

        let tx = tx.node();
        offers_due.into_iter().for_each(|due| tx.timers().set_unless_set(Timer::OfferWork, due));
        tx.effects.answers.extend(answers);
        tx.effects.edit_changes.extend(effects.edit_changes);
        tx.effects.topics.extend(effects.topics);
        tx.effects.counters.extend(effects.counters);
        unheard.into_iter().filter(|(_, answer)| answer.is_ok()).map(|(waiter, _)| waiter.request.id).collect()
    }
}

/// Makes each change from `before` to `after` in `now`, unless that entry has changed there too.
fn carry_over_map<V: Clone + PartialEq>(
    before: &OrdMap<PeerId, V>,
    after: &OrdMap<PeerId, V>,
    now: &mut OrdMap<PeerId, V>,
) {
    for change in before.diff(after) {
        let (peer, value) = match change {
            DiffItem::Add(peer, value) | DiffItem::Update { new: (peer, value), .. } => (peer, Some(value)),
            DiffItem::Remove(peer, _) => (peer, None),
        };
        match value {
            _ if now.get(peer) != before.get(peer) => None,
            Some(value) => now.insert(peer.clone(), value.clone()),
            None => now.remove(peer),
        };
    }
}

/// Removes from `now` what `after` has removed from `before`, and adds what it has added.
fn carry_over_list<T: Clone>(
    before: &Arc<Vec<T>>,
    after: &Arc<Vec<T>>,
    now: &mut Arc<Vec<T>>,
    is_same: impl Fn(&T, &T) -> bool,
) {
    if Arc::ptr_eq(before, now) {
        *now = after.clone();
    } else if !Arc::ptr_eq(before, after) {
        let is_in = |list: &[T], item: &T| list.iter().any(|other| is_same(other, item));
        let now = Arc::make_mut(now);
        now.retain(|item| is_in(after, item) || !is_in(before, item));
        now.extend(after.iter().filter(|item| !is_in(before, item)).cloned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_carried_over_unless_a_hook_has_changed_the_same_entry() {
        let map = |entries: &[(&str, i64)]| entries.iter().map(|(peer, value)| (PeerId::local(peer), *value)).collect();
        let mut now: OrdMap<PeerId, i64> = map(&[("a", 1), ("b", 7), ("c", 1), ("e", 7)]);
        carry_over_map(&map(&[("a", 1), ("b", 1), ("c", 1)]), &map(&[("a", 2), ("b", 2), ("d", 2)]), &mut now);
        assert_eq!(now, map(&[("a", 2), ("b", 7), ("d", 2), ("e", 7)]));

        let mut now = Arc::new(vec![1, 3, 9]);
        carry_over_list(&Arc::new(vec![1, 2, 3]), &Arc::new(vec![2, 3, 4]), &mut now, i32::eq);
        assert_eq!(*now, [3, 9, 4]);
    }
}
