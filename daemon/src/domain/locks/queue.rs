//! Decides the order in which waiting requests get their locks, and detects deadlocks.

use std::collections::{HashSet, VecDeque};

use crate::domain::{
    ids::PeerId,
    locks::{Lock, LockRequest, anchors::Anchors, resource::Resource, table::LockTable},
};

/// The reason why a request cannot be granted yet.
pub enum Obstacle<'a> {
    Held {
        wanted: &'a Resource,
        lock: &'a Lock,
    },
    /// An earlier request waits for an overlapping resource.
    Queued {
        wanted: &'a Resource,
        waiter: &'a LockRequest,
    },
}

impl Obstacle<'_> {
    pub fn peer(&self) -> &PeerId {
        match self {
            Self::Held { lock, .. } => &lock.terms.owner,
            Self::Queued { waiter, .. } => &waiter.terms.owner,
        }
    }
}

/// Where a request stands in relation to the queue.
#[derive(Clone, Copy)]
pub enum QueuePosition {
    /// The request waits behind this many others.
    Behind(usize),
    /// The request will not wait. It may pass a waiter for a resource on which no lock blocks that waiter, since
    /// refusing it would leave the resource unused.
    NotWaiting,
}

/// Returns what keeps `request` from being granted, or `None` if nothing does. Renewing a held lock skips the queue,
/// unless it turns a shared lock into an exclusive one.
pub fn obstacle<'a>(
    locks: &'a LockTable,
    queue: &[&'a LockRequest],
    request: &'a LockRequest,
    position: QueuePosition,
) -> Option<Obstacle<'a>> {
    if let Some((wanted, lock)) = locks.blockers(request).next() {
        return Some(Obstacle::Held { wanted, lock });
    }
    let ahead = match position {
        QueuePosition::Behind(count) => &queue[..count],
        QueuePosition::NotWaiting => queue,
    };
    let mut rivals = ahead.iter().filter(|waiter| request.excluded_by(&waiter.terms)).peekable();
    rivals.peek()?;
    let mut new = Anchors::default();
    for (wanted, id) in request.resources.iter().zip(0..) {
        if locks.renewed_by(request, wanted).is_none_or(|held| held.terms.shared && !request.terms.shared) {
            new.insert(wanted, id);
        }
    }
    let contested = |waiter: &LockRequest, theirs: &Resource| {
        matches!(position, QueuePosition::Behind(_))
            || locks.overlapping(theirs).any(|lock| waiter.excluded_by(&lock.terms))
    };
    let queued = rivals.find_map(|waiter| {
        waiter.resources.iter().find_map(|theirs| {
            let wanted =
                new.near(theirs).map(|id| &request.resources[id as usize]).find(|wanted| wanted.overlaps(theirs))?;
            contested(waiter, theirs).then_some(Obstacle::Queued { wanted, waiter })
        })
    })?;
    // If others wait for the requester's locks, it skips the queue. Otherwise the queue's order alone could cause a
    // deadlock.
    let awaited = queue.iter().any(|waiter| locks.blockers(waiter).any(|(_, lock)| request.is_from_holder_of(lock)));
    (!awaited).then_some(queued)
}

/// Returns the chain of peers through which `request` would wait for itself, or `None` if there is no such cycle. The
/// chain starts with the peer that it would wait for directly.
pub fn deadlock<'a>(
    locks: &'a LockTable,
    queue: &[&'a LockRequest],
    request: &'a LockRequest,
) -> Option<Vec<&'a PeerId>> {
    let (mut unreached, mut holders_seen) = (queue.to_vec(), HashSet::new());
    let mut frontier = VecDeque::from([(request, Vec::new())]);
    while let Some((waiter, chain)) = frontier.pop_front() {
        for (_, lock) in
            locks.blockers(waiter).filter(|(_, lock)| holders_seen.insert((&lock.terms.owner, lock.terms.process)))
        {
            if request.is_from_holder_of(lock) && !chain.is_empty() {
                return Some(chain);
            }
            let longer = [&chain[..], &[&lock.terms.owner]].concat();
            frontier.extend(
                unreached.extract_if(.., |next| next.is_from_holder_of(lock)).map(|next| (next, longer.clone())),
            );
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::locks::tests::{granted, request, table};

    fn in_the_way(held: &[&str], queue: &[&str], wanted: &str, waits: bool) -> Option<String> {
        let (locks, wanted) = (table(held), request(wanted));
        let queue: Vec<_> = queue.iter().map(|line| request(line)).collect();
        let position = if waits { QueuePosition::Behind(queue.len()) } else { QueuePosition::NotWaiting };
        obstacle(&locks, &queue.iter().collect::<Vec<_>>(), &wanted, position)
            .map(|obstacle| obstacle.peer().to_string())
    }

    #[test]
    fn readers_do_not_starve_a_waiting_writer() {
        for waits in [false, true] {
            assert_eq!(in_the_way(&["a x shared"], &["w x"], "b x shared", waits).as_deref(), Some("w"));
        }
    }

    #[test]
    fn a_free_resource_goes_to_a_passer_but_not_to_a_later_waiter() {
        assert_eq!(in_the_way(&["a x"], &["w x y"], "b y", false), None);
        assert_eq!(in_the_way(&["a x"], &["w x y"], "b y", true).as_deref(), Some("w"));
    }

    #[test]
    fn a_holder_does_not_queue_behind_those_who_wait_for_it() {
        assert_eq!(in_the_way(&["a x"], &["w x y"], "a y", true), None);
        assert_eq!(in_the_way(&["a x"], &["w x"], "a x", false), None);
    }

    #[test]
    fn a_cycle_is_named_in_order() {
        let locks = table(&["a x", "b y", "c z"]);
        let queue = [request("a y"), request("b z")];
        assert_eq!(deadlock(&locks, &[&queue[0], &queue[1]], &request("c x")), Some(vec![&"a".into(), &"b".into()]));
        assert_eq!(deadlock(&locks, &[&queue[0]], &request("c x")), None);
    }

    #[test]
    fn two_readers_that_both_upgrade_deadlock() {
        assert_eq!(
            deadlock(&table(&["a x shared", "b x shared"]), &[&request("a x")], &request("b x")),
            Some(vec![&"a".into()])
        );
    }

    proptest! {
        #![proptest_config(crate::domain::seeded(2000))]

        /// Every wait that is admitted must end, provided that the peers which are not waiting release their locks.
        #[test]
        fn every_admitted_wait_ends(lines in prop::collection::vec("[a-e] [w-z]( [w-z])?( shared)?", 1..16)) {
            let (mut held, mut queue): (Vec<LockRequest>, Vec<LockRequest>) = (vec![], vec![]);
            let waits = |queue: &[LockRequest], peer: &PeerId| queue.iter().any(|waiter| waiter.terms.owner == *peer);
            for wanted in lines.iter().map(|line| request(line)) {
                let (locks, waiting) = (granted(held.clone()), queue.iter().collect::<Vec<_>>());
                if waits(&queue, &wanted.terms.owner) {
                    continue;
                } else if obstacle(&locks, &waiting, &wanted, QueuePosition::Behind(queue.len())).is_none() {
                    held.push(wanted);
                } else if deadlock(&locks, &waiting, &wanted).is_none() {
                    queue.push(wanted);
                }
            }
            while !queue.is_empty() {
                held.retain(|holder| waits(&queue, &holder.terms.owner));
                let (locks, waiting) = (granted(held.clone()), queue.iter().collect::<Vec<_>>());
                let next =
                    (0..queue.len()).find(|at| obstacle(&locks, &waiting, waiting[*at], QueuePosition::Behind(*at)).is_none());
                prop_assert!(next.is_some(), "stuck");
                queue.remove(next.unwrap());
            }
        }
    }
}
