//! A project's locks, and which of them stand in a request's way.

pub mod anchors;
pub mod pattern;
pub mod queue;
pub mod resource;
pub mod settle;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use uuid::Uuid;

use crate::domain::{
    locks::{anchors::Anchors, resource::Resource},
    peers::Process,
    tasks::TaskKey,
};

/// The scope of a lock that has none. It conflicts with every scope.
pub const WHOLE: &str = "*";
pub const DEFAULT_TTL_SEC: i64 = 900;

/// How something is held, or asked to be.
#[derive(Clone, Debug, PartialEq)]
pub struct LockTerms {
    pub owner: String,
    /// The peer of the provider session that asked, which differs from `owner` under `--peer`.
    pub session_peer: Option<String>,
    /// The lock ends with this process.
    pub process: Option<Process>,
    pub scope: String,
    pub shared: bool,
    pub ttl_sec: i64,
    pub reason: Option<String>,
    pub task: Option<TaskKey>,
}

impl LockTerms {
    pub fn exclusive(owner: String) -> Self {
        Self {
            owner,
            session_peer: None,
            process: None,
            scope: WHOLE.into(),
            shared: false,
            ttl_sec: DEFAULT_TTL_SEC,
            reason: None,
            task: None,
        }
    }

    pub fn scopes_meet(&self, other: &Self) -> bool {
        self.scope == other.scope || self.scope == WHOLE || other.scope == WHOLE
    }

    /// Whether locks on these terms cannot both be held on one resource.
    pub fn excludes(&self, other: &Self) -> bool {
        self.owner != other.owner && !(self.shared && other.shared) && self.scopes_meet(other)
    }

    pub fn admits(&self, peer: &str) -> bool {
        self.owner == peer || self.session_peer.as_deref() == Some(peer)
    }
}

/// The request that was granted, and a lock's place in it.
pub type GrantKey = (Uuid, i64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Firm {
    pub fence: i64,
    /// A node.
    pub decided_by: Uuid,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lock {
    pub grant: GrantKey,
    /// `None` while it is provisional.
    pub firm: Option<Firm>,
    pub resource: Resource,
    pub terms: LockTerms,
    pub created_ms: i64,
    pub renewed_ms: i64,
}

impl Lock {
    pub fn fence(&self) -> Option<i64> {
        self.firm.map(|firm| firm.fence)
    }

    /// Any call renews all of a peer's leases, so that time is kept once, on the peer.
    pub fn lease_end_ms(&self, owner_renewed_ms: i64) -> i64 {
        self.renewed_ms.max(owner_renewed_ms) + self.terms.ttl_sec * 1000
    }
}

/// A request for resources, granted together or not at all.
#[derive(Clone, Debug)]
pub struct LockRequest {
    pub request: Uuid,
    pub resources: Vec<Resource>,
    pub terms: LockTerms,
    /// The asking process and its ancestors.
    pub lineage: Vec<Process>,
    /// No TTL was given, so a lock that is merely refreshed keeps its own.
    pub keeps_ttl: bool,
}

impl LockRequest {
    /// Whether `lock` cannot be released for as long as this request waits.
    pub fn stalls(&self, lock: &Lock) -> bool {
        lock.terms.process.map_or(lock.terms.owner == self.terms.owner, |run| self.lineage.contains(&run))
    }

    /// Whether something held on `terms` keeps this request from an overlapping resource.
    pub fn excluded_by(&self, terms: &LockTerms) -> bool {
        // Two `lock run` commands of one peer exclude each other, unless one runs inside the other.
        let rival_run = self.terms.process.is_some() && terms.process.is_some_and(|run| !self.lineage.contains(&run));
        let other_holder = terms.owner != self.terms.owner || rival_run;
        other_holder && !(terms.shared && self.terms.shared) && terms.scopes_meet(&self.terms)
    }
}

/// Each lock has a place, which rises in the order in which the table got them.
#[derive(Debug, Default)]
pub struct LockTable {
    by_place: BTreeMap<i64, Lock>,
    by_grant: BTreeMap<GrantKey, i64>,
    by_anchor: Anchors,
    by_owner: HashMap<String, BTreeSet<i64>>,
    last_place: i64,
}

impl LockTable {
    /// Adds the lock, or replaces the one of its grant.
    pub fn put(&mut self, lock: Lock) {
        let place = self.by_grant.get(&lock.grant).copied().unwrap_or(self.last_place + 1);
        self.last_place = self.last_place.max(place);
        self.remove(lock.grant);
        self.by_grant.insert(lock.grant, place);
        self.by_anchor.insert(&lock.resource, place);
        self.by_owner.entry(lock.terms.owner.clone()).or_default().insert(place);
        self.by_place.insert(place, lock);
    }

    pub fn remove(&mut self, grant: GrantKey) -> Option<Lock> {
        let place = self.by_grant.remove(&grant)?;
        let lock = self.by_place.remove(&place)?;
        self.by_anchor.remove(&lock.resource, place);
        if self.by_owner.get_mut(&lock.terms.owner).is_some_and(|places| places.remove(&place) && places.is_empty()) {
            self.by_owner.remove(&lock.terms.owner);
        }
        Some(lock)
    }

    pub fn get(&self, grant: GrantKey) -> Option<&Lock> {
        self.by_place.get(self.by_grant.get(&grant)?)
    }

    pub fn count(&self) -> usize {
        self.by_place.len()
    }

    /// Oldest first.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Lock> {
        self.by_place.values()
    }

    /// Each with its place.
    pub fn after(&self, place: i64) -> impl Iterator<Item = (&i64, &Lock)> {
        self.by_place.range(place.saturating_add(1)..)
    }

    pub fn of_request(&self, request: Uuid) -> impl DoubleEndedIterator<Item = &Lock> {
        self.by_grant.range((request, 0)..=(request, i64::MAX)).map(|(_, place)| &self.by_place[place])
    }

    pub fn count_of(&self, owner: &str) -> usize {
        self.by_owner.get(owner).map_or(0, BTreeSet::len)
    }

    pub fn of_owner(&self, owner: &str) -> impl DoubleEndedIterator<Item = &Lock> + use<'_> {
        self.by_owner.get(owner).into_iter().flatten().map(|place| &self.by_place[place])
    }

    pub fn overlapping<'t, 'r>(&'t self, resource: &'r Resource) -> impl Iterator<Item = &'t Lock> + use<'t, 'r> {
        self.by_anchor
            .near(resource)
            .map(|place| &self.by_place[&place])
            .filter(|lock| lock.resource.overlaps(resource))
    }

    /// The locks on this very resource and scope.
    pub fn exactly<'t, 'r>(
        &'t self,
        resource: &'r Resource,
        scope: &'r str,
    ) -> impl Iterator<Item = &'t Lock> + use<'t, 'r> {
        self.by_anchor
            .at(resource)
            .map(|place| &self.by_place[&place])
            .filter(move |lock| lock.resource.key == resource.key && lock.terms.scope == scope)
    }

    /// Each wanted resource with each lock that keeps it from `ask`.
    pub fn blockers<'a>(&'a self, ask: &'a LockRequest) -> impl Iterator<Item = (&'a Resource, &'a Lock)> {
        ask.resources.iter().flat_map(move |wanted| {
            self.overlapping(wanted).filter(|lock| ask.excluded_by(&lock.terms)).map(move |lock| (wanted, lock))
        })
    }

    /// What the asker holds on this very resource and scope, shared or not.
    pub fn held_for<'t, 'r>(
        &'t self,
        ask: &'r LockRequest,
        wanted: &'r Resource,
    ) -> impl Iterator<Item = &'t Lock> + use<'t, 'r> {
        self.exactly(wanted, &ask.terms.scope)
            .filter(|lock| lock.terms.owner == ask.terms.owner && lock.terms.process == ask.terms.process)
    }

    /// The lock that granting `wanted` would refresh, or else turn from shared to exclusive or back.
    pub fn refreshed_by(&self, ask: &LockRequest, wanted: &Resource) -> Option<&Lock> {
        self.held_for(ask, wanted).max_by_key(|lock| lock.terms.shared == ask.terms.shared)
    }
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::{
        locks::resource::tests::{any_resource, resource},
        peers::tests::process,
    };

    /// `"a src/x.rs"`, with `shared` or `scope=NAME` as further words.
    pub fn ask(line: &str) -> LockRequest {
        let words: Vec<_> = line.split(' ').collect();
        let scope = words.iter().find_map(|word| word.strip_prefix("scope=")).unwrap_or(WHOLE);
        let resources = words[1..].iter().filter(|word| **word != "shared" && !word.starts_with("scope="));
        let terms = LockTerms {
            scope: scope.into(),
            shared: words.contains(&"shared"),
            ..LockTerms::exclusive(words[0].into())
        };
        LockRequest {
            request: Uuid::nil(),
            resources: resources.map(|text| resource(text)).collect(),
            terms,
            lineage: vec![],
            keeps_ttl: true,
        }
    }

    pub fn granted(asks: impl IntoIterator<Item = LockRequest>) -> LockTable {
        let mut table = LockTable::default();
        for LockRequest { request, resources, terms, .. } in asks {
            for resource in resources {
                let (fence, terms) = (table.count() as i64 + 1, terms.clone());
                let firm = Some(Firm { fence, decided_by: Uuid::nil() });
                table.put(Lock { grant: (request, fence), firm, resource, terms, created_ms: 0, renewed_ms: 0 });
            }
        }
        table
    }

    pub fn table(lines: &[&str]) -> LockTable {
        granted(lines.iter().map(|line| ask(line)))
    }

    #[test]
    fn who_is_blocked() {
        for (held, wanted, blocked) in [
            ("a src", "b src/x.rs", true),
            ("a src", "a src/x.rs", false),
            ("a src shared", "b src shared", false),
            ("a src shared", "b src", true),
            ("a src", "b src shared", true),
            ("a x.rs scope=parser", "b x.rs scope=tests", false),
            ("a x.rs scope=parser", "b x.rs scope=parser", true),
            ("a x.rs scope=parser", "b x.rs", true),
            ("a x.rs", "b x.rs scope=tests", true),
            ("a y.rs", "b x.rs y.rs", true),
            ("a url:http://x/y", "b url:http://x/y", true),
        ] {
            assert_eq!(table(&[held]).blockers(&ask(wanted)).count(), usize::from(blocked), "{held} / {wanted}");
        }
    }

    #[test]
    fn runs_of_one_peer_exclude_each_other_unless_nested() {
        let run = |lineage: &[u32]| {
            let mut run = ask("a port:1");
            run.lineage = lineage.iter().map(|pid| process(*pid)).collect();
            run.terms.process = Some(run.lineage[0]);
            run
        };
        let table = granted([run(&[10, 1])]);
        assert_eq!(table.blockers(&run(&[11, 1])).count(), 1);
        assert_eq!(table.blockers(&run(&[12, 10, 1])).count(), 0);
    }

    proptest! {
        #![proptest_config(crate::domain::seeded(300))]

        #[test]
        fn the_index_finds_what_a_scan_finds(
            held in prop::collection::vec(any_resource(), 0..30),
            removed in prop::collection::vec(1..30i64, 0..10),
            wanted in prop_oneof![9 => any_resource(), 1 => Just(resource(""))],
        ) {
            let mut table = granted([LockRequest { resources: held, ..ask("a") }]);
            for ordinal in removed {
                table.remove((Uuid::nil(), ordinal));
            }
            let mut found: Vec<_> = table.overlapping(&wanted).map(|lock| lock.grant).collect();
            found.sort();
            let scanned: Vec<_> =
                table.all().filter(|lock| lock.resource.overlaps(&wanted)).map(|lock| lock.grant).collect();
            prop_assert_eq!(found, scanned);
            prop_assert_eq!(table.count_of("a"), table.count());
        }
    }
}
