//! Answers questions about one project's in-memory state.

use hcc_proto::Result;

use crate::{
    domain::{
        agents::briefing::ContextVersion,
        authority::{Authority, GrantedLock},
        ids::{PeerId, ProjectId},
        locks::{Lock, lifetime::Leases, resource::Resource},
        peers::{Peer, RemoteEvidence, identity, identity::IdentityHints},
        tasks,
        time::Now,
    },
    engine::state::{State, project::Project, shared::Shared, signals::Topic},
};

/// A read-only view of one project at one moment.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub state: &'a State,
    pub project: &'a Project,
    pub shared: &'a Shared,
    pub now: Now,
}

impl<'a> View<'a> {
    pub fn authority(&self) -> Authority<'a> {
        self.state.authority(self.project.id)
    }

    pub fn leases(&self) -> Leases<'a> {
        Leases::new(&self.project.roster, self.authority())
    }

    /// Returns the peer that a call comes from.
    pub fn who(&self, hints: &IdentityHints) -> PeerId {
        identity::identify(&self.project.roster, hints, self.now.wall).id
    }

    /// Returns the peer that a caller means by `NAME` or `NAME@NODE`. That peer need not exist.
    pub fn resolve_peer(&self, text: &str) -> Result<PeerId> {
        let exists = |peer: &PeerId| self.project.roster.get(peer).is_some();
        self.state.status.nodes.resolve(text, &self.authority().sharing_nodes(), exists)
    }

    pub fn is_provisional(&self, lock: &Lock) -> bool {
        if let Some(progress) = self.project.cluster {
            let is_connected = self.state.hosts.failure.is_none();
            let link = &self.project.transient.link;
            let is_confirmed = link.keeps_firm(link.sure_ttl_ms(lock), is_connected, self.now);
            return lock.firm.is_none() || progress.merges > 0 || !is_confirmed;
        }
        let granted = GrantedLock {
            has_fence: lock.firm.is_some(),
            is_local: lock.terms.owner.is_local(),
            ttl_ms: lock.ttl_ms(),
            ttl_was_raised: self.project.transient.raised_ttls.contains(&lock.grant),
        };
        self.authority().is_provisional(granted, self.now.wall)
    }

    /// Whether any stream is listening to this `topic` of `peer`.
    pub fn listens_to(&self, topic: fn(ProjectId, PeerId) -> Topic, peer: &PeerId) -> bool {
        self.shared.signals.has_listener(&topic(self.project.id, peer.clone()))
    }

    /// Whether the peer is waiting for a lock, a task or mail. An open wait counts as a call in progress.
    pub fn is_waiting(&self, peer: &PeerId) -> bool {
        self.project.transient.waiters.iter().any(|waiter| waiter.request.terms.owner == *peer)
            || self.listens_to(Topic::Inbox, peer)
            || self.listens_to(Topic::OpenWait, peer)
    }

    /// Whether ages cannot be trusted, because the clock has jumped recently.
    pub fn clock_recently_jumped(&self) -> bool {
        self.state.clock.in_grace(self.now) || self.state.clock.jump(self.now).is_some()
    }

    pub fn is_long_silent(&self, peer: &Peer) -> bool {
        peer.is_long_silent(self.authority().contact(&peer.id), self.now.wall)
    }

    /// Whether `owner` is gone or has been silent for too long, so that others may take over its tasks.
    pub fn is_stale(&self, owner: &PeerId, stale_after_sec: i64) -> bool {
        let owner = self.project.roster.get(owner);
        // A joiner that is cut off cannot tell a silent owner at the home from a busy one.
        let is_disconnected = owner.is_some_and(|owner| owner.remote == Some(RemoteEvidence::Disconnected));
        !(is_disconnected && self.authority().asks_the_home())
            && tasks::is_stale(owner, stale_after_sec, self.now.wall, self.clock_recently_jumped())
    }

    /// Returns the locks that `peer` holds, under any name, and that do not end with a command.
    pub fn releasable_locks(&self, peer: &PeerId) -> impl Iterator<Item = &'a Lock> {
        self.project.locks.all().filter(move |lock| lock.terms.is_held_by(peer) && lock.terms.process.is_none())
    }

    /// Returns the owner of one of the locks that overlap `resource`.
    pub fn holder_of(&self, resource: &Resource) -> Option<PeerId> {
        self.project.locks.overlapping(resource).next().map(|lock| lock.terms.owner.clone())
    }

    pub fn context_version(&self) -> ContextVersion {
        ContextVersion {
            locks: self.project.locks.revision(),
            peers: self.project.roster.revision(),
            tasks: self.project.tasks_revision,
            link: self.authority().sharing_partner().map(|_| self.state.link.is_synced()).or(self.reaches_cluster()),
        }
    }

    /// Whether the cluster takes this project's commands. It is `None` if the project is not shared with one.
    pub fn reaches_cluster(&self) -> Option<bool> {
        self.project.cluster.map(|_| self.state.cluster_refusal(self.project).is_none())
    }
}
