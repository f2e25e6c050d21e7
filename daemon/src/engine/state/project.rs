//! Defines what the engine keeps in memory for one project.

use std::{collections::BTreeMap, sync::Arc};

use hcc_proto::{Result, pb};
use imbl::{OrdMap, OrdSet};
use tokio::sync::mpsc;
use uuid::Uuid;

use crate::domain::{
    agents::{briefing::Briefing, offers::Offers, wake::WakeState},
    cluster::{link::Link, progress::Progress},
    ids::{PeerId, ProjectId},
    locks::{GrantKey, LockRequest, table::LockTable},
    mail::Unread,
    numbers::Counters,
    peers::{Peer, Process, attention::Details, roster::Roster},
    terminals::Terminal,
    time::{Uptime, WallTime},
};

/// One project's in-memory state. Its tasks, messages and events are only in the database.
#[derive(Clone, Default)]
pub struct Project {
    pub id: ProjectId,
    pub name: String,
    pub counters: Counters,
    pub roster: Roster,
    /// The peers whose latest call is not stored yet.
    pub unsaved_peers: OrdSet<PeerId>,
    pub locks: LockTable,
    /// The stored locks that block nobody until the next sync. See `Fate::Suspend`.
    pub suspended_locks: LockTable,
    /// The unread counts of the local inboxes. They are kept apart from the roster, because a task may be assigned to a
    /// name that has not joined yet.
    pub unread: OrdMap<PeerId, Unread>,
    pub terminals: Arc<BTreeMap<Uuid, Terminal>>,
    /// A number that changes whenever the project's tasks do.
    pub tasks_revision: u64,
    /// It is set while the project is shared with a cluster.
    pub cluster: Option<Progress>,
    pub transient: Transient,
}

/// The part of a project that is never stored.
#[derive(Clone, Default)]
pub struct Transient {
    /// The callers that wait for locks, in the order of their arrival.
    pub waiters: Arc<Vec<Waiter>>,
    /// The requests that agents were refused, oldest first.
    pub refusals: Arc<Vec<Refusal>>,
    pub wake_states: OrdMap<PeerId, WakeState>,
    pub briefings: OrdMap<PeerId, Arc<Briefing>>,
    pub offers: OrdMap<PeerId, Offers>,
    /// When a plan was last loaded, or a worker last asked for, was offered or finished a task.
    pub plan_moved_at: Option<WallTime>,
    /// What each agent that waits for a person is waiting for.
    pub attention_details: OrdMap<PeerId, Details>,
    /// Each lock, with the peers of whose refused edits its holder has been told.
    pub wanted_locks: OrdMap<GrantKey, OrdSet<PeerId>>,
    /// The firm locks whose TTL this node, as the joiner, has raised since the link came up.
    pub raised_ttls: OrdSet<GrantKey>,
    pub unsettled: Unsettled,
    pub link: Link,
}

/// What has arrived from the partner since the home last settled grants.
#[derive(Clone, Default)]
pub struct Unsettled {
    pub locks: OrdSet<GrantKey>,
    pub tasks: bool,
    pub withdrawals: bool,
}

/// The channel for the one answer that ends a wait for locks.
pub type GrantSender = mpsc::Sender<Result<pb::Grant>>;

/// A lock request in the wait queue, with the channel for its answer.
#[derive(Clone)]
pub struct Waiter {
    pub request: Arc<LockRequest>,
    /// It is `None` for a request that waits on another host of a cluster. Only that host grants it.
    pub answerer: Option<GrantSender>,
    pub since: WallTime,
    /// Its place in a cluster's queue.
    pub place: i64,
}

impl Waiter {
    pub fn answers_on(&self, channel: &GrantSender) -> bool {
        self.answerer.as_ref().is_some_and(|answerer| answerer.same_channel(channel))
    }

    /// Whether both are the same call to this node.
    pub fn is_same_call(&self, other: &Self) -> bool {
        other.answerer.as_ref().is_some_and(|channel| self.answers_on(channel))
    }

    /// Whether this node has the request, and its caller is still there.
    pub fn is_open_here(&self) -> bool {
        self.answerer.as_ref().is_some_and(|answerer| !answerer.is_closed())
    }
}

/// A lock request or an edit that an agent was refused. The agent gets mail when the resources are free.
#[derive(Clone)]
pub struct Refusal {
    pub request: Arc<LockRequest>,
    pub holder: PeerId,
    /// When it was first refused, and when last.
    pub since: WallTime,
    pub latest: Uptime,
}

impl Project {
    pub fn unread_of(&self, peer: &PeerId) -> Unread {
        self.unread.get(peer).copied().unwrap_or_default()
    }

    /// Returns the waiting requests, in the order of their arrival.
    pub fn queue(&self) -> Vec<&LockRequest> {
        self.transient.waiters.iter().map(|waiter| &*waiter.request).collect()
    }

    /// Whether `peer` has an open agent session.
    pub fn has_session(&self, peer: &PeerId) -> bool {
        self.roster.get(peer).is_some_and(|peer| peer.session().is_some())
    }

    /// Returns the processes whose exit affects this project.
    pub fn watched_processes(&self) -> impl Iterator<Item = Process> {
        let of_peers = self.roster.all().flat_map(Peer::watched_processes);
        let running = self.terminals.values().filter(|terminal| terminal.exited_at.is_none());
        let local_locks = self.locks.all().filter(|lock| lock.terms.owner.is_local());
        of_peers
            .chain(running.map(|terminal| terminal.pane.process))
            .chain(local_locks.filter_map(|lock| lock.terms.process))
    }
}
