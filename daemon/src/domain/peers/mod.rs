//! Defines peers, which are the agents and scripts in a project, and the evidence of whether each is alive.

pub mod attention;
pub mod identity;
pub mod roster;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::domain::{ids::PeerId, peers::attention::Attention, time::WallTime};

/// How long a peer that is not known to be alive or dead counts as active after its last call.
pub const ACTIVE_SEC: i64 = 600;
/// How long a peer with no process must be silent to count as gone.
const LONG_SILENCE_MS: i64 = 86_400_000;
pub const IDLE: &str = "idle";
pub const WORKING: &str = "working";
/// How many ended sessions a peer remembers, so that a resumed session finds its peer again.
const ENDED_SESSIONS_KEPT: usize = 32;

/// Identifies a process. The boot id and start time tell it apart from other processes that get the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Process {
    pub boot: Uuid,
    pub pid: u32,
    pub start: u64,
}

/// Identifies one conversation of an agent CLI.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Session {
    pub provider: String,
    pub id: String,
}

/// What is known of whether a peer is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Evidence {
    Live,
    Dead,
    Unknown,
}

/// Why a peer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Ending {
    ProcessExited,
    SessionEnded,
    /// Another node has replaced the peer's node.
    NodeReplaced,
}

/// What is known of a peer on another node. Only that node can see the peer's processes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RemoteEvidence {
    Live,
    Unknown,
    /// The peer's node is cut off.
    Disconnected,
}

/// The state of this node's connection to a peer's node: up, down since some time, or ended because another node has
/// replaced that one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contact {
    Up,
    Cut { since: WallTime },
    Replaced,
}

/// Ties a session or a process to a peer. A closed binding remembers an ended session, in case it is resumed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub session: Option<Session>,
    pub process: Option<Process>,
    pub open: bool,
    /// Whether the process is a server that several sessions share. Its exit ends them all, but its running does not
    /// prove that any of them is alive.
    pub shared: bool,
    /// Whether the session is being cleared. The next session in its process then takes its place.
    #[serde(skip)]
    pub clearing: bool,
    /// The processes on other hosts that run the session, which this host cannot watch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remotes: Vec<RemoteProcess>,
}

impl Binding {
    /// Whether it is the binding of `session`, and has no process on this host.
    pub fn is_unwatched(&self, session: &Session) -> bool {
        self.session.as_ref() == Some(session) && self.process.is_none()
    }
}

/// The process of a remote caller's agent CLI.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteProcess {
    /// The caller's name for it, which no other process has.
    pub name: String,
    /// The open stream that shows it to be alive.
    #[serde(skip)]
    pub stream: Option<Uuid>,
}

/// A participant in a project, such as an agent, a script or a person's shell.
#[derive(Clone, Debug, PartialEq)]
pub struct Peer {
    pub id: PeerId,
    pub kind: String,
    pub role: Option<String>,
    pub worktree: Option<String>,
    pub branch: Option<String>,
    pub status: String,
    pub capabilities: String,
    pub created_at: WallTime,
    pub last_seen_at: WallTime,
    /// When the peer's leases were last renewed, either by a call or because it was alive.
    pub renewed_at: WallTime,
    /// Why the peer ended. It is set when the last open binding closes, and cleared when someone acts as this peer
    /// again.
    pub ended: Option<Ending>,
    pub bindings: Vec<Binding>,
    /// What is known of a peer of another node. It is `None` for a local peer.
    pub remote: Option<RemoteEvidence>,
    pub attention: Option<Attention>,
    /// Whether the agent has asked for a task, and so is offered the next one that is ready.
    pub wants_work: bool,
}

impl Peer {
    pub fn new(id: PeerId, kind: &str, now: WallTime) -> Self {
        Self {
            id,
            kind: kind.into(),
            role: None,
            worktree: None,
            branch: None,
            status: IDLE.into(),
            capabilities: String::new(),
            created_at: now,
            last_seen_at: now,
            renewed_at: now,
            ended: None,
            bindings: Vec::new(),
            remote: None,
            attention: None,
            wants_work: false,
        }
    }

    /// Adjusts a remote peer, as its own node last described it, to the present state of the link.
    pub fn with_contact(self, contact: Contact) -> Self {
        match contact {
            _ if self.remote.is_none() || self.ended.is_some() => self,
            Contact::Up => self,
            Contact::Replaced => Self { ended: Some(Ending::NodeReplaced), ..self },
            Contact::Cut { since } => {
                // A peer that was alive counts as seen until the link went down, however long it had been silent.
                let last_seen_at = if self.remote == Some(RemoteEvidence::Live) { since } else { self.last_seen_at };
                Self { remote: Some(RemoteEvidence::Disconnected), last_seen_at, ..self }
            }
        }
    }

    pub fn open_bindings(&self) -> impl Iterator<Item = &Binding> {
        self.bindings.iter().filter(|binding| binding.open)
    }

    /// Returns the processes whose exit affects this peer, including shared servers.
    pub fn watched_processes(&self) -> impl Iterator<Item = Process> {
        self.open_bindings().filter_map(|binding| binding.process)
    }

    /// Returns the processes that prove this peer to be alive. Shared servers do not.
    pub fn processes(&self) -> impl Iterator<Item = Process> {
        self.open_bindings().filter(|binding| !binding.shared).filter_map(|binding| binding.process)
    }

    /// Returns the newest open session.
    pub fn session(&self) -> Option<&Session> {
        self.open_bindings().filter_map(|binding| binding.session.as_ref()).last()
    }

    /// Marks the bindings to `server` as belonging to a process that several sessions share.
    pub fn mark_shared(&mut self, server: Option<Process>) {
        self.bindings.iter_mut().filter(|binding| binding.process == server).for_each(|binding| binding.shared = true);
    }

    /// Whether a remote process of its has a stream open.
    pub fn is_kept_alive(&self) -> bool {
        self.open_bindings().flat_map(|binding| &binding.remotes).any(|remote| remote.stream.is_some())
    }

    /// Returns the remote processes that run one of its open sessions.
    pub fn remotes_of(&self, session: &Session) -> &[RemoteProcess] {
        self.open_bindings().find(|binding| binding.is_unwatched(session)).map_or(&[], |binding| &binding.remotes)
    }

    /// Replaces them. It does nothing unless the session is open, with no process on this host.
    pub fn set_remotes(&mut self, session: &Session, remotes: Vec<RemoteProcess>) {
        if let Some(binding) = self.bindings.iter_mut().find(|binding| binding.open && binding.is_unwatched(session)) {
            binding.remotes = remotes;
        }
    }

    pub fn evidence(&self) -> Evidence {
        match self.ended {
            Some(_) => Evidence::Dead,
            None if self.processes().next().is_some() || self.remote == Some(RemoteEvidence::Live) => Evidence::Live,
            None if self.is_kept_alive() => Evidence::Live,
            None => Evidence::Unknown,
        }
    }

    /// Returns the reason for [`Self::evidence`], as the API reports it.
    pub fn evidence_reason(&self) -> &'static str {
        match (self.ended, self.evidence()) {
            (Some(ending), _) => ending.into(),
            (None, _) if self.is_kept_alive() => "open_stream",
            (None, Evidence::Live) => "process_identity_match",
            (None, _) if self.remote == Some(RemoteEvidence::Disconnected) => "link_down",
            (None, _) => "no_process",
        }
    }

    /// Returns the status that the API reports.
    pub fn shown_status(&self) -> &str {
        match (self.ended, self.attention) {
            (Some(_), _) => "exited",
            (None, Some(_)) => "waiting",
            (None, None) => &self.status,
        }
    }

    /// Returns the seconds since the peer was last seen.
    pub fn age_sec(&self, now: WallTime) -> i64 {
        (now - self.last_seen_at).max(0) / 1000
    }

    /// Whether the peer is alive, or may be alive and has called within [`ACTIVE_SEC`].
    pub fn is_active(&self, now: WallTime) -> bool {
        match self.evidence() {
            Evidence::Live => true,
            Evidence::Dead => false,
            Evidence::Unknown => self.age_sec(now) <= ACTIVE_SEC,
        }
    }

    /// Whether the peer has no process and has not called for a day, like the `shell-…` peer of a script that ran once.
    /// Unless such a peer holds something, it counts as gone: it gets no broadcasts, and GC collects it.
    pub fn is_long_silent(&self, contact: Contact, now: WallTime) -> bool {
        // What a peer has done since its node was cut off is not known.
        let known_until = if let Contact::Cut { since } = contact { since } else { now };
        // Only its own node knows whether an agent's server still runs.
        let may_have_a_process =
            if self.id.is_local() { self.watched_processes().next().is_some() } else { self.kind != "shell" };
        self.evidence() == Evidence::Unknown
            && !may_have_a_process
            && known_until - self.last_seen_at.max(self.renewed_at) >= LONG_SILENCE_MS
    }

    /// Returns this local peer with the fields of its `stored` row, and with what only memory knows of it.
    pub fn updated_from(self, stored: Self) -> Self {
        let is_automatic = |status: &str| [IDLE, WORKING].contains(&status);
        Self {
            status: if is_automatic(&stored.status) && is_automatic(&self.status) {
                self.status.clone()
            } else {
                stored.status.clone()
            },
            last_seen_at: self.last_seen_at.max(stored.last_seen_at),
            renewed_at: self.renewed_at.max(stored.renewed_at),
            ended: stored.ended.filter(|_| self.open_bindings().next().is_none()),
            bindings: self.bindings,
            ..stored
        }
    }

    /// Combines two peers that have the same name in two merged projects.
    pub fn merged_with(&self, other: &Self) -> Self {
        let mut peer = self.clone();
        peer.bindings.extend(other.bindings.iter().filter(|binding| !self.bindings.contains(binding)).cloned());
        peer.last_seen_at = self.last_seen_at.max(other.last_seen_at);
        peer.renewed_at = self.renewed_at.max(other.renewed_at);
        peer.ended = other.ended.and(self.ended);
        peer
    }

    /// Whether an open binding already has this session and process. A `process` of `None` matches any, so that a hook
    /// which could not find its provider's process does not undo one that did.
    pub fn is_bound(&self, session: Option<&Session>, process: Option<Process>) -> bool {
        self.open_bindings()
            .any(|binding| binding.session.as_ref() == session && (process.is_none() || binding.process == process))
    }

    /// Binds a session, a process or both to this peer, and revives the peer if it had ended.
    pub fn bind(&mut self, session: Option<&Session>, process: Option<Process>) {
        if !self.is_bound(session, process) {
            self.bindings.retain(|old| old.session.as_ref() != session || old.process.is_some());
            self.bindings.push(Binding {
                session: session.cloned(),
                process,
                open: true,
                shared: false,
                clearing: false,
                remotes: Vec::new(),
            });
        }
        self.ended = None;
    }

    /// Closes the open bindings that `closes` selects. If that leaves none open, the peer ends with `ending`.
    pub fn close(&mut self, ending: Ending, closes: impl Fn(&Binding) -> bool) {
        let closed: Vec<_> = self.bindings.extract_if(.., |binding| binding.open && closes(binding)).collect();
        if !closed.is_empty() && self.open_bindings().next().is_none() {
            self.ended = Some(ending);
            self.attention = None;
            self.wants_work = false;
        }
        for session in closed.into_iter().filter_map(|binding| binding.session) {
            self.bindings.push(Binding {
                session: Some(session),
                process: None,
                open: false,
                shared: false,
                clearing: false,
                remotes: Vec::new(),
            });
        }
        let surplus = self.bindings.iter().filter(|binding| !binding.open).count().saturating_sub(ENDED_SESSIONS_KEPT);
        self.bindings.extract_if(.., |binding| !binding.open).take(surplus).for_each(drop);
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::domain::{peers::roster::Roster, time::tests::wall};

    pub fn process(pid: u32) -> Process {
        Process { boot: Uuid::nil(), pid, start: 1 }
    }

    pub fn session(id: &str) -> Session {
        Session { provider: "claude".into(), id: id.into() }
    }

    #[test]
    fn a_peer_is_dead_once_its_last_binding_closes() {
        let mut peer = Peer::new("a".into(), "claude", wall(0));
        assert_eq!(peer.evidence(), Evidence::Unknown);
        peer.bind(None, Some(process(1)));
        peer.bind(Some(&session("s")), Some(process(2)));
        peer.close(Ending::ProcessExited, |binding| binding.process == Some(process(2)));
        assert_eq!(peer.evidence(), Evidence::Live);
        peer.close(Ending::ProcessExited, |binding| binding.process == Some(process(1)));
        assert_eq!((peer.evidence(), peer.evidence_reason()), (Evidence::Dead, "process_exited"));
        peer.bind(Some(&session("s")), None);
        assert_eq!((peer.evidence(), peer.bindings.len()), (Evidence::Unknown, 1));
    }

    #[test]
    fn ended_sessions_are_bounded_and_the_newest_stay() {
        let mut peer = Peer::new("a".into(), "claude", wall(0));
        for id in 0..100 {
            peer.bind(Some(&session(&id.to_string())), None);
            peer.close(Ending::SessionEnded, |_| true);
        }
        assert_eq!(peer.bindings.len(), ENDED_SESSIONS_KEPT);
        assert_eq!(peer.bindings.last().unwrap().session, Some(session("99")));
    }

    #[test]
    fn silence_ends_activity_only_without_evidence() {
        let mut peer = Peer::new("a".into(), "shell", wall(0));
        assert!(peer.is_active(wall(600_000)) && !peer.is_active(wall(601_000)));
        peer.bind(None, Some(process(1)));
        assert!(peer.is_active(wall(601_000)));
    }

    #[test]
    fn a_partners_peer_is_unknown_across_a_cut_and_dead_once_its_node_is_replaced() {
        let peer = Peer { remote: Some(RemoteEvidence::Live), ..Peer::new("a@box".into(), "claude", wall(0)) };
        let [up, cut, replaced] = [Contact::Up, Contact::Cut { since: wall(7) }, Contact::Replaced]
            .map(|contact| peer.clone().with_contact(contact));
        assert_eq!([&up, &cut, &replaced].map(Peer::evidence), [Evidence::Live, Evidence::Unknown, Evidence::Dead]);
        assert_eq!((cut.last_seen_at, cut.evidence_reason()), (wall(7), "link_down"));
    }

    #[test]
    fn a_day_of_silence_counts_only_for_a_peer_that_has_no_process_and_could_have_been_heard() {
        let script = Peer::new("shell-1".into(), "shell", wall(0));
        let day = wall(LONG_SILENCE_MS);
        assert_eq!([day - 1, day].map(|now| script.is_long_silent(Contact::Up, now)), [false, true]);

        let remote = |kind| Peer::new(PeerId::from_address("script@box"), kind, wall(0));
        let cut_at = |since| remote("shell").is_long_silent(Contact::Cut { since }, day + LONG_SILENCE_MS);
        assert_eq!([day - 1, day].map(cut_at), [false, true]);

        let mut on_a_shared_server = script;
        on_a_shared_server.bind(Some(&session("s")), Some(process(1)));
        on_a_shared_server.mark_shared(Some(process(1)));
        assert_eq!([remote("codex"), on_a_shared_server].map(|peer| peer.is_long_silent(Contact::Up, day)), [false; 2]);
    }

    #[test]
    fn a_misspelt_name_finds_its_peer() {
        let mut roster = Roster::default();
        ["alice", "bob"].into_iter().for_each(|name| roster.put(Peer::new(name.into(), "shell", wall(0))));
        assert_eq!([roster.closest("alcie"), roster.closest("zzz")], [Some(&"alice".into()), None]);
    }
}
