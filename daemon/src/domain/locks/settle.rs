//! Decides which lock wins when the two nodes granted overlapping ones while apart, or when two projects are merged. In
//! a pair, only the home decides that.

use std::{cmp::Reverse, collections::BTreeMap};

use uuid::Uuid;

use crate::domain::{
    ids::{NodeId, PeerId},
    locks::{GrantKey, Lock, table::LockTable},
    nodes::precedence,
};

/// Compares the `arrived` locks with all others. Returns each lock that loses, with the owner of the one that beat it.
pub fn losing_locks(locks: &LockTable, arrived: impl Iterator<Item = GrantKey>, home: NodeId) -> Vec<(Lock, PeerId)> {
    let rank = |lock: &Lock| {
        (precedence(lock.firm.map(|firm| firm.decided_by), home), lock.fence(), Reverse(lock.created_at), lock.grant)
    };
    let mut arrived: Vec<_> = arrived.filter_map(|grant| locks.get(grant)).collect();
    arrived.sort_by_key(|lock| Reverse(rank(lock)));
    let mut lost = BTreeMap::new();
    for lock in arrived {
        if lost.contains_key(&lock.grant) {
            continue;
        }
        let is_rival = |other: &&Lock| other.terms.excludes(&lock.terms) && !lost.contains_key(&other.grant);
        let rivals: Vec<_> = locks.overlapping(&lock.resource).filter(is_rival).collect();
        match rivals.iter().find(|rival| rank(rival) > rank(lock)) {
            Some(winner) => lost.extend([(lock.grant, (lock.clone(), winner.terms.owner.clone()))]),
            None => lost.extend(rivals.iter().map(|rival| (rival.grant, ((*rival).clone(), lock.terms.owner.clone())))),
        }
    }
    lost.into_values().collect()
}

/// Returns the provisional locks whose task belongs to another peer, each with that peer. `owners` maps a task's UUID
/// to its owner.
pub fn locks_without_their_task(locks: &LockTable, owners: &BTreeMap<Uuid, PeerId>) -> Vec<(Lock, PeerId)> {
    let lost = |lock: &Lock| {
        let owner = owners.get(&lock.terms.task?.uuid)?;
        (lock.firm.is_none() && *owner != lock.terms.owner).then(|| (lock.clone(), owner.clone()))
    };
    locks.all().filter_map(lost).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::{
        ids::RequestId,
        locks::{
            Firm, LockTerms,
            resource::{
                Resource,
                tests::{any_resource, resource},
            },
        },
        time::tests::wall,
    };

    fn home() -> NodeId {
        Uuid::nil().into()
    }

    fn other() -> NodeId {
        Uuid::max().into()
    }

    /// Builds a table from each lock's owner, resource and deciding node. Later locks get higher fences.
    fn table(grants: Vec<(String, Resource, Option<NodeId>)>) -> LockTable {
        let mut table = LockTable::default();
        for ((owner, resource, decided_by), fence) in grants.into_iter().zip(1..) {
            let (terms, firm) =
                (LockTerms::exclusive(owner.into()), decided_by.map(|decided_by| Firm { fence, decided_by }));
            table.put(Lock {
                grant: (RequestId::default(), fence),
                firm,
                resource,
                terms,
                created_at: wall(0),
                renewed_at: wall(0),
            });
        }
        table
    }

    fn losers(grants: &[(&str, &str, Option<NodeId>)]) -> Vec<PeerId> {
        let table = table(grants.iter().map(|(owner, text, by)| (owner.to_string(), resource(text), *by)).collect());
        let lost = losing_locks(&table, table.all().map(|lock| lock.grant), home());
        lost.into_iter().map(|(lock, _)| lock.terms.owner).collect()
    }

    #[test]
    fn firm_beats_provisional_and_the_homes_later_decision_stands() {
        assert_eq!(losers(&[("a", "x", Some(home())), ("b", "x", None)]), ["b"]);
        assert_eq!(losers(&[("a", "x", Some(home())), ("b", "x", Some(home()))]), ["a"]);
        assert_eq!(losers(&[("a", "x", Some(home())), ("b", "x", Some(other()))]), ["b"]);
        assert!(losers(&[("a", "x", Some(home())), ("b", "y", None), ("a", "x", None)]).is_empty());
    }

    #[test]
    fn a_lock_that_loses_costs_nobody_else_theirs() {
        assert_eq!(
            losers(&[("a", "src/y.rs", None), ("b", "src", Some(other())), ("c", "src/x.rs", Some(home()))]),
            ["b"]
        );
    }

    proptest! {
        #![proptest_config(crate::domain::seeded(300))]

        #[test]
        fn what_stands_does_not_conflict_and_each_loser_has_a_winner_that_stands(
            grants in prop::collection::vec(
                ("[abc]", any_resource(), prop::sample::select(vec![None, Some(home()), Some(other())])),
                0..12,
            ),
        ) {
            let mut table = table(grants);
            let lost = losing_locks(&table, table.all().map(|lock| lock.grant), home());
            lost.iter().for_each(|(lock, _)| drop(table.remove(lock.grant)));
            for lock in table.all() {
                prop_assert!(!table.overlapping(&lock.resource).any(|other| other.terms.excludes(&lock.terms)));
            }
            for (lock, winner) in lost {
                prop_assert!(table.overlapping(&lock.resource).any(|other| other.terms.owner == winner));
            }
        }
    }
}
