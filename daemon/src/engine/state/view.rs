//! Live state as callers see it.

use std::collections::HashMap;

use hcc_proto::{HasRows, address, pb};

use crate::{
    domain::{
        clock::Reading,
        edits::{CLAIM_MS, EditClaim, GuardMode},
        locks::{GrantKey, Lock, WHOLE, resource::Resource},
        peers::{ACTIVE_SEC, Contact, Evidence, Peer, RemoteEvidence, identity, identity::IdentityHints},
        tasks,
        tasks::DEFAULT_STALE_AFTER_SEC,
    },
    engine::{core::Node, live::Project, signals::Signals},
};

pub struct View<'a> {
    pub(super) project: &'a Project,
    pub(super) guard: GuardMode,
    pub(super) signals: &'a Signals,
    pub(super) now: Reading,
    pub(super) node: &'a Node,
    grace_left_ms: i64,
    /// The clock has jumped, and no write has made the arbiter observe it yet.
    jump_is_pending: bool,
}

impl<'a> View<'a> {
    pub(super) fn new(project: &'a Project, node: &'a Node) -> Self {
        Self {
            project,
            guard: node.config.guard,
            signals: &node.signals,
            now: node.now,
            node,
            grace_left_ms: node.clock.grace_left_ms(node.now),
            jump_is_pending: node.clock.jump(node.now).is_some(),
        }
    }

    pub fn who(&self, hints: &IdentityHints) -> String {
        identity::identify(&self.project.roster, hints, self.now.wall_ms).name
    }

    /// The fields that live state knows.
    pub fn status(&self, hints: &IdentityHints) -> pb::ProjectStatus {
        let peer = self.who(hints);
        let peers =
            |active| self.project.roster.all().filter(|peer| peer.is_active(self.now.wall_ms) == active).count() as u32;
        pb::ProjectStatus {
            node: self.node_of(&peer),
            partner: self.partner_link(),
            now: self.now.seconds(),
            active_peer_ttl: ACTIVE_SEC,
            active_peers: peers(true),
            stale_peers: peers(false),
            clock_grace_active: self.grace_left_ms > 0,
            clock_grace_until: (self.grace_left_ms > 0).then(|| (self.now.wall_ms + self.grace_left_ms) / 1000),
            active_locks: self.project.locks.count() as u32,
            unread: self.project.unread_of(&peer).all,
            peer,
            ..pb::ProjectStatus::default()
        }
    }

    pub fn peers(&self, page: &pb::Page, only_active: bool) -> pb::PeerList {
        let later = self.project.roster.all().filter(|peer| peer.name > page.after);
        let later = later.filter(|peer| !only_active || peer.is_active(self.now.wall_ms));
        paged(later.map(|peer| (self.peer(peer), peer.name.clone())), page)
    }

    pub(super) fn peer(&self, peer: &Peer) -> pb::Peer {
        let (process, active) = (peer.processes().last(), peer.is_active(self.now.wall_ms));
        pb::Peer {
            id: peer.name.clone(),
            node: self.node_of(&peer.name),
            kind: peer.kind.clone(),
            role: peer.role.clone(),
            worktree: peer.worktree.clone(),
            branch: peer.branch.clone(),
            pid: process.map(|process| process.pid),
            pid_start_token: process.map(|process| format!("{}:{}", process.boot, process.start)),
            status: if peer.ended.is_some() { "exited".into() } else { peer.status.clone() },
            capabilities: peer.capabilities.clone(),
            created_at: peer.created_ms / 1000,
            last_seen_at: peer.last_seen_ms / 1000,
            age_sec: peer.age_sec(self.now.wall_ms),
            evidence_state: peer.evidence().to_string(),
            evidence_reason: peer.evidence_reason().into(),
            active,
            stale: !active,
            session_id: peer.session().map(|session| session.id.clone()),
        }
    }

    /// A lock's cursor is its place in the table. A claim's is its place among the claims, after a `c`.
    pub fn locks(&self, page: &pb::Page) -> pb::LockList {
        let (after, claims_seen) = match page.after.strip_prefix('c') {
            Some(seen) => (i64::MAX, seen.parse().unwrap_or(0)),
            None => (page.after.parse().unwrap_or(0), 0),
        };
        let mut waiters: HashMap<GrantKey, Vec<String>> = HashMap::new();
        for ask in self.project.waiters.iter().map(|waiter| &waiter.ask) {
            for (_, lock) in self.project.locks.blockers(ask) {
                waiters.entry(lock.grant).or_default().push(ask.terms.owner.clone());
            }
        }
        let locks = self.project.locks.after(after).map(|(place, lock)| {
            let mut waiters = waiters.remove(&lock.grant).unwrap_or_default();
            waiters.dedup();
            (pb::Lock { waiters, ..self.lock(lock) }, place.to_string())
        });
        let claims = self.project.claims.current(self.now).zip(1..).skip(claims_seen);
        paged(locks.chain(claims.map(|(claim, place)| (self.claim(claim), format!("c{place}")))), page)
    }

    pub(super) fn lock(&self, lock: &Lock) -> pb::Lock {
        pb::Lock {
            resource: lock.resource.text.clone(),
            base_resource: lock.resource.text.clone(),
            scope: lock.terms.scope.clone(),
            owner: lock.terms.owner.clone(),
            node: self.node_of(&lock.terms.owner),
            task_id: lock.terms.task.map(|task| task.number),
            reason: lock.terms.reason.clone(),
            expires_at: self.lapse_ms(lock).unwrap_or_else(|| self.lease_end_ms(lock)) / 1000,
            created_at: lock.created_ms / 1000,
            ttl_sec: lock.terms.ttl_sec,
            fence: lock.fence(),
            shared: lock.terms.shared,
            provisional: self.is_provisional(lock),
            evidence_state: self.evidence_for(lock).to_string(),
            kind: "lock".into(),
            waiters: Vec::new(),
        }
    }

    fn claim(&self, claim: &EditClaim) -> pb::Lock {
        pb::Lock {
            resource: claim.edit.file.text.clone(),
            base_resource: claim.edit.file.text.clone(),
            scope: WHOLE.into(),
            owner: claim.peer.clone(),
            node: self.node_of(&claim.peer),
            reason: Some(format!("editing in {}", claim.edit.tree.display())),
            expires_at: (self.now.wall_ms + claim.left_ms(self.now)) / 1000,
            created_at: claim.last_edit.seconds(),
            ttl_sec: CLAIM_MS / 1000,
            evidence_state: self.evidence_of(&claim.peer).to_string(),
            kind: "claim".into(),
            ..pb::Lock::default()
        }
    }

    pub(super) fn claim_warnings(&self, peer: &str, resources: &[Resource]) -> Vec<String> {
        let claims =
            resources.iter().flat_map(|resource| self.project.claims.against(peer, resource, self.now)).take(8);
        claims
            .map(|claim| {
                format!("{} is editing {}, and keeps it until their turn ends", claim.peer, claim.edit.file.text)
            })
            .collect()
    }

    /// The owner of a lock that overlaps `resource`.
    pub fn holder_of(&self, resource: &Resource) -> Option<String> {
        self.project.locks.overlapping(resource).next().map(|lock| lock.terms.owner.clone())
    }

    pub(super) fn evidence_of(&self, peer: &str) -> Evidence {
        self.project.roster.get(peer).map_or(Evidence::Dead, Peer::evidence)
    }

    /// A lock that is tied to a process goes when that does, so while it exists it is live.
    pub(super) fn evidence_for(&self, lock: &Lock) -> Evidence {
        match self.node.contact(&lock.terms.owner) {
            Contact::Up if lock.terms.process.is_some() => Evidence::Live,
            Contact::Up => self.evidence_of(&lock.terms.owner),
            Contact::Cut { .. } => Evidence::Unknown,
            Contact::Replaced => Evidence::Dead,
        }
    }

    /// When this node must look at the lock again. `None` while another node sees to it.
    pub(super) fn review_ms(&self, lock: &Lock) -> Option<i64> {
        match self.node.contact(&lock.terms.owner) {
            Contact::Up => address::is_local(&lock.terms.owner).then(|| self.lease_end_ms(lock)),
            Contact::Cut { .. } => self.lapse_ms(lock),
            Contact::Replaced => Some(0),
        }
    }

    fn lease_end_ms(&self, lock: &Lock) -> i64 {
        // The session that took a lock under another name keeps it going too.
        let callers = lock.terms.session_peer.iter().chain([&lock.terms.owner]);
        lock.lease_end_ms(
            callers.filter_map(|name| self.project.roster.get(name)).map(|peer| peer.renewed_ms).max().unwrap_or(0),
        )
    }

    pub(super) fn is_stale(&self, owner: &str, stale_after_sec: i64) -> bool {
        let in_grace = self.grace_left_ms > 0 || self.jump_is_pending;
        let owner = self.project.roster.get(owner);
        // A joiner that is cut off cannot tell a silent owner at the home from a busy one.
        let is_unknowable = self.defers() && owner.is_some_and(|owner| owner.remote == Some(RemoteEvidence::Unheard));
        !is_unknowable && tasks::is_stale(owner, stale_after_sec, self.now.wall_ms, in_grace)
    }

    /// For tasks given as number, owner and whether it is open.
    pub fn standings(&self, tasks: &[(i64, Option<String>, bool)]) -> Vec<pb::OwnerStanding> {
        let mut owners_of_tied_locks: HashMap<i64, Vec<&str>> = HashMap::new();
        for terms in self.project.locks.all().map(|lock| &lock.terms) {
            if let Some(task) = terms.task {
                owners_of_tied_locks.entry(task.number).or_default().push(&terms.owner);
            }
        }
        let standing = |(number, owner, open): &(i64, Option<String>, bool)| {
            let tied = owners_of_tied_locks.get(number).into_iter().flatten();
            let of_others = tied.filter(|holder| Some(**holder) != owner.as_deref()).count();
            let related_lock_count =
                (of_others + owner.as_ref().map_or(0, |owner| self.project.locks.count_of(owner))) as u32;
            let peer = owner.as_ref().and_then(|owner| self.project.roster.get(owner));
            let owner_stale = owner.as_ref().is_some_and(|owner| self.is_stale(owner, DEFAULT_STALE_AFTER_SEC));
            pb::OwnerStanding {
                owner_known: peer.is_some(),
                owner_active: peer.is_some_and(|peer| peer.is_active(self.now.wall_ms)),
                owner_stale,
                owner_age_sec: peer.map(|peer| peer.age_sec(self.now.wall_ms)),
                owner_evidence_state: peer.map(|peer| peer.evidence().to_string()),
                owner_evidence_reason: peer.map(|peer| peer.evidence_reason().into()),
                related_lock_count,
                takeover_ready: *open && owner_stale && related_lock_count == 0,
            }
        };
        tasks.iter().map(standing).collect()
    }
}

/// One page of rows that come with their cursors.
pub(super) fn paged<L: HasRows>(mut rows: impl Iterator<Item = (L::Row, String)>, page: &pb::Page) -> L {
    let (taken, mut cursors): (Vec<_>, Vec<_>) = rows.by_ref().take(page.rows()).unzip();
    L::from_rows(taken, rows.next().and_then(|_| cursors.pop()).unwrap_or_default())
}
