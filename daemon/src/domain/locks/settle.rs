//! Which of the grants that two nodes made apart stand. Only the home settles.

use std::{cmp::Reverse, collections::BTreeMap};

use uuid::Uuid;

use crate::domain::locks::{GrantKey, Lock, LockTable};

/// The home's decisions beat those that the other node made alone, and those beat provisional ones.
fn standing(decided_by: Option<Uuid>, home: Uuid) -> (bool, bool) {
    (decided_by == Some(home), decided_by.is_some())
}

/// Each lock that loses over the `arrived` ones, with the owner that keeps the resource.
pub fn losing_locks(locks: &LockTable, arrived: impl Iterator<Item = GrantKey>, home: Uuid) -> Vec<(Lock, String)> {
    let rank = |lock: &Lock| {
        (standing(lock.firm.map(|firm| firm.decided_by), home), lock.fence(), Reverse(lock.created_ms), lock.grant)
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

#[derive(Clone, Debug, PartialEq)]
pub struct TaskClaim {
    pub request: Uuid,
    pub owner: String,
    /// `None` while it is provisional.
    pub decided_by: Option<Uuid>,
    pub claimed_ms: i64,
    /// The task was finished under this claim.
    pub finished: bool,
}

/// A finished task keeps only the claim under which it was finished.
pub fn winning_claim(claims: &[TaskClaim], task_is_finished: bool, home: Uuid) -> Option<&TaskClaim> {
    let eligible = claims.iter().filter(|claim| claim.finished || !task_is_finished);
    eligible.max_by_key(|claim| (standing(claim.decided_by, home), claim.claimed_ms, claim.request))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::locks::{
        Firm, LockTerms,
        resource::{
            Resource,
            tests::{any_resource, resource},
        },
    };

    const HOME: Uuid = Uuid::nil();
    const OTHER: Uuid = Uuid::max();

    /// Each with its owner and who decided it. Fences rise.
    fn table(grants: Vec<(String, Resource, Option<Uuid>)>) -> LockTable {
        let mut table = LockTable::default();
        for ((owner, resource, decided_by), fence) in grants.into_iter().zip(1..) {
            let (terms, firm) = (LockTerms::exclusive(owner), decided_by.map(|decided_by| Firm { fence, decided_by }));
            table.put(Lock { grant: (HOME, fence), firm, resource, terms, created_ms: 0, renewed_ms: 0 });
        }
        table
    }

    fn losers(grants: &[(&str, &str, Option<Uuid>)]) -> Vec<String> {
        let table = table(grants.iter().map(|(owner, text, by)| (owner.to_string(), resource(text), *by)).collect());
        let lost = losing_locks(&table, table.all().map(|lock| lock.grant), HOME);
        lost.into_iter().map(|(lock, _)| lock.terms.owner).collect()
    }

    #[test]
    fn firm_beats_provisional_and_the_homes_later_decision_stands() {
        assert_eq!(losers(&[("a", "x", Some(HOME)), ("b", "x", None)]), ["b"]);
        assert_eq!(losers(&[("a", "x", Some(HOME)), ("b", "x", Some(HOME))]), ["a"]);
        assert_eq!(losers(&[("a", "x", Some(HOME)), ("b", "x", Some(OTHER))]), ["b"]);
        assert!(losers(&[("a", "x", Some(HOME)), ("b", "y", None), ("a", "x", None)]).is_empty());
    }

    #[test]
    fn a_lock_that_loses_costs_nobody_else_theirs() {
        assert_eq!(losers(&[("a", "src/y.rs", None), ("b", "src", Some(OTHER)), ("c", "src/x.rs", Some(HOME))]), ["b"]);
    }

    #[test]
    fn a_finished_task_beats_an_open_claim() {
        let claim = |owner: &str, decided_by, finished| TaskClaim {
            request: HOME,
            owner: owner.into(),
            decided_by,
            claimed_ms: 0,
            finished,
        };
        let claims = [claim("firm", Some(HOME), false), claim("finisher", None, true)];
        let winners = [false, true].map(|finished| &winning_claim(&claims, finished, HOME).unwrap().owner);
        assert_eq!(winners, ["firm", "finisher"]);
        assert_eq!(winning_claim(&claims[..1], true, HOME), None);
    }

    proptest! {
        #![proptest_config(crate::domain::seeded(300))]

        #[test]
        fn what_stands_does_not_conflict_and_each_loser_has_a_winner_that_stands(
            grants in prop::collection::vec(
                ("[abc]", any_resource(), prop::sample::select(vec![None, Some(HOME), Some(OTHER)])),
                0..12,
            ),
        ) {
            let mut table = table(grants);
            let lost = losing_locks(&table, table.all().map(|lock| lock.grant), HOME);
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
