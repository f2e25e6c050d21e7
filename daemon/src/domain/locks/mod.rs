//! Defines locks and lock requests, and when they conflict.
//!
//! [`lifetime`] says when a lock ends, and [`crate::domain::authority`] says who may grant one.

pub mod anchors;
pub mod lifetime;
pub mod pattern;
pub mod queue;
pub mod resource;
pub mod settle;
pub mod table;

use hcc_proto::Result;
use serde_json::json;

use crate::domain::{
    ids::{NodeId, PeerId, RequestId},
    input,
    locks::resource::Resource,
    peers::Process,
    tasks::TaskKey,
    time::WallTime,
};

/// The scope of a lock on the whole resource. It conflicts with every scope.
pub const WHOLE: &str = "*";

/// Checks a scope that a caller gave. No scope means the whole resource.
pub fn checked_scope(text: Option<&str>) -> Result<String> {
    Ok(input::label("scope", text.filter(|text| !text.trim().is_empty()))?.unwrap_or_else(|| WHOLE.into()))
}

pub const DEFAULT_TTL_SEC: i64 = 900;

/// Who holds or asks for a lock, and on what conditions.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct LockTerms {
    pub owner: PeerId,
    /// The peer of the provider session that asked, which differs from `owner` under `--peer`.
    pub session_peer: Option<PeerId>,
    /// The process of a `lock run`. The lock ends when it exits.
    pub process: Option<Process>,
    /// The part of the resource that is locked, as a free-form label, or [`WHOLE`].
    pub scope: String,
    pub shared: bool,
    pub ttl_sec: i64,
    pub reason: Option<String>,
    pub task: Option<TaskKey>,
}

impl LockTerms {
    /// Returns the terms of an exclusive lock on a whole resource, with the default TTL.
    pub fn exclusive(owner: PeerId) -> Self {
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

    /// Whether the two scopes overlap.
    pub fn scopes_overlap(&self, other: &Self) -> bool {
        self.scope == other.scope || self.scope == WHOLE || other.scope == WHOLE
    }

    /// Whether a lock on these terms and one on `other` cannot both be held on one resource.
    pub fn excludes(&self, other: &Self) -> bool {
        self.owner != other.owner && !(self.shared && other.shared) && self.scopes_overlap(other)
    }

    /// Whether `peer` counts as a holder: it is the owner, or the session that asked in the owner's name.
    pub fn is_held_by(&self, peer: &PeerId) -> bool {
        self.owner == *peer || self.session_peer.as_ref() == Some(peer)
    }
}

/// Identifies a lock by the request that was granted and the lock's position in that request.
pub type GrantKey = (RequestId, i64);

/// The fence of a firm lock, and the node that granted it. A provisional lock has neither.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Firm {
    /// The fencing token, which rises with each firm grant in the project.
    pub fence: i64,
    pub decided_by: NodeId,
}

/// A granted lock on one resource.
#[derive(Clone, Debug, PartialEq)]
pub struct Lock {
    pub grant: GrantKey,
    /// This is `None` while the lock is provisional.
    pub firm: Option<Firm>,
    pub resource: Resource,
    pub terms: LockTerms,
    pub created_at: WallTime,
    pub renewed_at: WallTime,
}

impl Lock {
    pub fn fence(&self) -> Option<i64> {
        self.firm.map(|firm| firm.fence)
    }

    /// Returns the payload of an event about this lock, with the fields of `details` added.
    pub fn event_payload(&self, details: serde_json::Value) -> serde_json::Value {
        let mut payload = json!({
            "resource": self.resource.text,
            "scope": self.terms.scope,
            "owner": self.terms.owner,
            "fence": self.fence(),
        });
        if let (Some(payload), serde_json::Value::Object(details)) = (payload.as_object_mut(), details) {
            payload.extend(details);
        }
        payload
    }

    pub fn ttl_ms(&self) -> i64 {
        self.terms.ttl_sec * 1000
    }
}

/// A request to lock resources, which are granted together or not at all.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct LockRequest {
    pub id: RequestId,
    pub resources: Vec<Resource>,
    pub terms: LockTerms,
    /// The calling process and its ancestors.
    pub lineage: Vec<Process>,
    /// Whether the caller gave no TTL, in which case a renewed lock keeps the one that it has.
    pub keeps_ttl: bool,
}

impl LockRequest {
    /// Builds a request for one resource, for a case in which no caller sent one.
    pub fn for_one(id: RequestId, resource: Resource, terms: LockTerms) -> Self {
        Self { id, resources: vec![resource], terms, lineage: Vec::new(), keeps_ttl: false }
    }

    /// Returns the terms to grant. Whatever the request leaves out is taken from `held`, the owner's existing lock.
    pub fn terms_merged_with(&self, held: Option<&Lock>) -> LockTerms {
        let mut terms = self.terms.clone();
        if let Some(Lock { terms: old, .. }) = held {
            if self.keeps_ttl {
                terms.ttl_sec = old.ttl_sec;
            }
            terms.task = terms.task.or(old.task);
            terms.reason = terms.reason.or(old.reason.clone());
            terms.session_peer = terms.session_peer.or(old.session_peer.clone());
        }
        terms
    }

    /// Whether the holder of `lock` is the one making this request, and so cannot release it while the request waits.
    pub fn is_from_holder_of(&self, lock: &Lock) -> bool {
        lock.terms.process.map_or(lock.terms.owner == self.terms.owner, |run| self.lineage.contains(&run))
    }

    /// Whether a lock or request with `terms` blocks this request on an overlapping resource.
    pub fn excluded_by(&self, terms: &LockTerms) -> bool {
        // Two `lock run` commands of one peer exclude each other, unless one runs inside the other.
        let rival_run = self.terms.process.is_some() && terms.process.is_some_and(|run| !self.lineage.contains(&run));
        let other_holder = terms.owner != self.terms.owner || rival_run;
        other_holder && !(terms.shared && self.terms.shared) && terms.scopes_overlap(&self.terms)
    }
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::{
        locks::{
            resource::tests::{any_resource, resource},
            table::LockTable,
        },
        peers::tests::process,
        time::tests::wall,
    };

    /// Parses a request such as `"a src/x.rs"`: the owner, its resources, and optionally `shared` or `scope=NAME`.
    pub fn request(line: &str) -> LockRequest {
        let words: Vec<_> = line.split(' ').collect();
        let scope = words.iter().find_map(|word| word.strip_prefix("scope=")).unwrap_or(WHOLE);
        let resources = words[1..].iter().filter(|word| **word != "shared" && !word.starts_with("scope="));
        let terms = LockTerms {
            scope: scope.into(),
            shared: words.contains(&"shared"),
            ..LockTerms::exclusive(words[0].into())
        };
        LockRequest {
            id: RequestId::default(),
            resources: resources.map(|text| resource(text)).collect(),
            terms,
            lineage: vec![],
            keeps_ttl: true,
        }
    }

    pub fn granted(requests: impl IntoIterator<Item = LockRequest>) -> LockTable {
        let mut table = LockTable::default();
        for LockRequest { id, resources, terms, .. } in requests {
            for resource in resources {
                let (fence, terms) = (table.count() as i64 + 1, terms.clone());
                let firm = Some(Firm { fence, decided_by: NodeId::default() });
                table.put(Lock { grant: (id, fence), firm, resource, terms, created_at: wall(0), renewed_at: wall(0) });
            }
        }
        table
    }

    pub fn table(lines: &[&str]) -> LockTable {
        granted(lines.iter().map(|line| request(line)))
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
            assert_eq!(table(&[held]).blockers(&request(wanted)).count(), usize::from(blocked), "{held} / {wanted}");
        }
    }

    #[test]
    fn runs_of_one_peer_exclude_each_other_unless_nested() {
        let run = |lineage: &[u32]| {
            let mut run = request("a port:1");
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
            let mut table = granted([LockRequest { resources: held, ..request("a") }]);
            for ordinal in removed {
                table.remove((RequestId::default(), ordinal));
            }
            let mut found: Vec<_> = table.overlapping(&wanted).map(|lock| lock.grant).collect();
            found.sort();
            let scanned: Vec<_> =
                table.all().filter(|lock| lock.resource.overlaps(&wanted)).map(|lock| lock.grant).collect();
            prop_assert_eq!(found, scanned);
            prop_assert_eq!(table.count_of(&"a".into()), table.count());
        }
    }
}
