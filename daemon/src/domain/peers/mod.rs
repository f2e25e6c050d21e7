//! Peers, and the evidence of whether each is still there.

pub mod identity;

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound,
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// How long a peer without evidence counts as active after its last call.
pub const ACTIVE_SEC: i64 = 600;
const IDLE: &str = "idle";
const WORKING: &str = "working";
/// Ended sessions that a peer remembers, so that resuming one finds it again.
const ENDED_SESSIONS_KEPT: usize = 32;

/// A process, told apart from any other that has or will have its pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    pub boot: Uuid,
    pub pid: u32,
    pub start: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Session {
    pub provider: String,
    pub id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Evidence {
    Live,
    Dead,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Ending {
    ProcessExited,
    SessionEnded,
    /// Another node has taken the place of the peer's.
    NodeReplaced,
}

/// What is known of a peer on another node, which alone can see its processes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RemoteEvidence {
    Live,
    Unknown,
    /// Its node is cut off.
    Unheard,
}

/// How this node stands with the node of a peer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contact {
    Up,
    Cut { since_ms: i64 },
    Replaced,
}

/// A session or a process that acts as a peer, or a session that did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub session: Option<Session>,
    pub process: Option<Process>,
    pub open: bool,
    /// The process is a server that several sessions share. Its exit ends them, but its running proves nothing.
    pub shared: bool,
    /// The session is being cleared, and the next one in its process takes its place.
    #[serde(skip)]
    pub clearing: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Peer {
    /// Its address.
    pub name: String,
    pub kind: String,
    pub role: Option<String>,
    pub worktree: Option<String>,
    pub branch: Option<String>,
    pub status: String,
    pub capabilities: String,
    pub created_ms: i64,
    pub last_seen_ms: i64,
    /// When its leases were last renewed: by a call, or for being live.
    pub renewed_ms: i64,
    /// Set when the last open binding closes; cleared when someone acts as this peer again.
    pub ended: Option<Ending>,
    pub bindings: Vec<Binding>,
    /// `None` for a local peer.
    pub remote: Option<RemoteEvidence>,
}

impl Peer {
    pub fn new(name: &str, kind: &str, now_ms: i64) -> Self {
        Self {
            name: name.into(),
            kind: kind.into(),
            role: None,
            worktree: None,
            branch: None,
            status: IDLE.into(),
            capabilities: String::new(),
            created_ms: now_ms,
            last_seen_ms: now_ms,
            renewed_ms: now_ms,
            ended: None,
            bindings: Vec::new(),
            remote: None,
        }
    }

    /// A peer as its own node last described it, as it stands now.
    pub fn across(self, contact: Contact) -> Self {
        match contact {
            _ if self.remote.is_none() || self.ended.is_some() => self,
            Contact::Up => self,
            Contact::Replaced => Self { ended: Some(Ending::NodeReplaced), ..self },
            Contact::Cut { since_ms } => {
                // However silent it was, it was there until the cut.
                let last_seen_ms = if self.remote == Some(RemoteEvidence::Live) { since_ms } else { self.last_seen_ms };
                Self { remote: Some(RemoteEvidence::Unheard), last_seen_ms, ..self }
            }
        }
    }

    pub fn open_bindings(&self) -> impl Iterator<Item = &Binding> {
        self.bindings.iter().filter(|binding| binding.open)
    }

    /// Those whose exit concerns it.
    pub fn watched_processes(&self) -> impl Iterator<Item = Process> {
        self.open_bindings().filter_map(|binding| binding.process)
    }

    /// Those that are evidence.
    pub fn processes(&self) -> impl Iterator<Item = Process> {
        self.open_bindings().filter(|binding| !binding.shared).filter_map(|binding| binding.process)
    }

    /// The newest that is open.
    pub fn session(&self) -> Option<&Session> {
        self.open_bindings().filter_map(|binding| binding.session.as_ref()).last()
    }

    pub fn mark_shared(&mut self, server: Option<Process>) {
        self.bindings.iter_mut().filter(|binding| binding.process == server).for_each(|binding| binding.shared = true);
    }

    pub fn evidence(&self) -> Evidence {
        match self.ended {
            Some(_) => Evidence::Dead,
            None if self.processes().next().is_some() || self.remote == Some(RemoteEvidence::Live) => Evidence::Live,
            None => Evidence::Unknown,
        }
    }

    pub fn evidence_reason(&self) -> &'static str {
        match (self.ended, self.evidence()) {
            (Some(ending), _) => ending.into(),
            (None, Evidence::Live) => "process_identity_match",
            (None, _) if self.remote == Some(RemoteEvidence::Unheard) => "link_down",
            (None, _) => "no_process",
        }
    }

    pub fn age_sec(&self, now_ms: i64) -> i64 {
        (now_ms - self.last_seen_ms).max(0) / 1000
    }

    pub fn is_active(&self, now_ms: i64) -> bool {
        match self.evidence() {
            Evidence::Live => true,
            Evidence::Dead => false,
            Evidence::Unknown => self.age_sec(now_ms) <= ACTIVE_SEC,
        }
    }

    /// Whether [`Self::bind`] would change nothing. A hook that could not find its provider does not undo one that did.
    pub fn is_bound(&self, session: Option<&Session>, process: Option<Process>) -> bool {
        self.open_bindings()
            .any(|binding| binding.session.as_ref() == session && (process.is_none() || binding.process == process))
    }

    pub fn bind(&mut self, session: Option<&Session>, process: Option<Process>) {
        if !self.is_bound(session, process) {
            self.bindings.retain(|old| old.session.as_ref() != session || old.process.is_some());
            self.bindings.push(Binding {
                session: session.cloned(),
                process,
                open: true,
                shared: false,
                clearing: false,
            });
        }
        self.ended = None;
    }

    pub fn close(&mut self, ending: Ending, closes: impl Fn(&Binding) -> bool) {
        let closed: Vec<_> = self.bindings.extract_if(.., |binding| binding.open && closes(binding)).collect();
        if !closed.is_empty() && self.open_bindings().next().is_none() {
            self.ended = Some(ending);
        }
        for session in closed.into_iter().filter_map(|binding| binding.session) {
            self.bindings.push(Binding {
                session: Some(session),
                process: None,
                open: false,
                shared: false,
                clearing: false,
            });
        }
        let surplus = self.bindings.iter().filter(|binding| !binding.open).count().saturating_sub(ENDED_SESSIONS_KEPT);
        self.bindings.extract_if(.., |binding| !binding.open).take(surplus).for_each(drop);
    }
}

/// A project's peers.
#[derive(Debug, Default)]
pub struct Roster {
    by_name: BTreeMap<String, Peer>,
    by_session: HashMap<Session, String>,
    by_process: HashMap<Process, Vec<String>>,
}

impl Roster {
    pub fn remove(&mut self, name: &str) {
        if let Some(old) = self.by_name.remove(name) {
            for session in old.bindings.iter().filter_map(|binding| binding.session.as_ref()) {
                if self.by_session.get(session) == Some(&old.name) {
                    self.by_session.remove(session);
                }
            }
            for process in old.watched_processes() {
                let names = self.by_process.entry(process).or_default();
                names.retain(|name| *name != old.name);
                if names.is_empty() {
                    self.by_process.remove(&process);
                }
            }
        }
    }

    pub fn put(&mut self, peer: Peer) {
        self.remove(&peer.name);
        for Binding { session, open, .. } in &peer.bindings {
            if let Some(session) = session.as_ref().filter(|session| *open || !self.by_session.contains_key(session)) {
                self.by_session.insert(session.clone(), peer.name.clone());
            }
        }
        for process in peer.watched_processes() {
            let names = self.by_process.entry(process).or_default();
            if !names.contains(&peer.name) {
                names.push(peer.name.clone());
            }
        }
        self.by_name.insert(peer.name.clone(), peer);
    }

    pub fn set_times(&mut self, name: &str, last_seen_ms: i64, renewed_ms: i64) {
        if let Some(peer) = self.by_name.get_mut(name) {
            (peer.last_seen_ms, peer.renewed_ms) = (last_seen_ms, renewed_ms);
        }
    }

    /// Switches between `idle` and `working`. A status that the peer chose itself stays.
    pub fn set_working(&mut self, name: &str, working: bool) {
        let (from, to) = if working { (IDLE, WORKING) } else { (WORKING, IDLE) };
        if let Some(peer) = self.by_name.get_mut(name).filter(|peer| peer.status == from) {
            peer.status = to.into();
        }
    }

    pub fn get(&self, name: &str) -> Option<&Peer> {
        self.by_name.get(name)
    }

    /// By name.
    pub fn all(&self) -> impl Iterator<Item = &Peer> {
        self.by_name.values()
    }

    pub fn after(&self, name: &str) -> impl Iterator<Item = &Peer> + use<'_> {
        self.by_name.range::<str, _>((Bound::Excluded(name), Bound::Unbounded)).map(|(_, peer)| peer)
    }

    /// Those on this node.
    pub fn local(&self) -> impl Iterator<Item = &Peer> {
        self.all().filter(|peer| peer.remote.is_none())
    }

    pub fn of_session(&self, session: &Session) -> Option<&Peer> {
        self.get(self.by_session.get(session)?)
    }

    pub fn of_process(&self, process: Process) -> impl Iterator<Item = &Peer> {
        self.by_process.get(&process).into_iter().flatten().filter_map(|name| self.get(name))
    }

    /// The name that `typed` most likely was meant to be.
    pub fn closest(&self, typed: &str) -> Option<&str> {
        let likeness =
            |name: &str| strsim::jaro_winkler(&hcc_proto::address::name(name).to_lowercase(), &typed.to_lowercase());
        let scored = self.by_name.keys().map(|name| (likeness(name), name.as_str()));
        scored.filter(|(score, _)| *score >= 0.5).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn process(pid: u32) -> Process {
        Process { boot: Uuid::nil(), pid, start: 1 }
    }

    pub fn session(id: &str) -> Session {
        Session { provider: "claude".into(), id: id.into() }
    }

    #[test]
    fn a_peer_is_dead_once_its_last_binding_closes() {
        let mut peer = Peer::new("a", "claude", 0);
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
        let mut peer = Peer::new("a", "claude", 0);
        for id in 0..100 {
            peer.bind(Some(&session(&id.to_string())), None);
            peer.close(Ending::SessionEnded, |_| true);
        }
        assert_eq!(peer.bindings.len(), ENDED_SESSIONS_KEPT);
        assert_eq!(peer.bindings.last().unwrap().session, Some(session("99")));
    }

    #[test]
    fn silence_ends_activity_only_without_evidence() {
        let mut peer = Peer::new("a", "shell", 0);
        assert!(peer.is_active(600_000) && !peer.is_active(601_000));
        peer.bind(None, Some(process(1)));
        assert!(peer.is_active(601_000));
    }

    #[test]
    fn a_partners_peer_is_unknown_across_a_cut_and_dead_once_its_node_is_replaced() {
        let peer = Peer { remote: Some(RemoteEvidence::Live), ..Peer::new("a@box", "claude", 0) };
        let [up, cut, replaced] =
            [Contact::Up, Contact::Cut { since_ms: 7 }, Contact::Replaced].map(|contact| peer.clone().across(contact));
        assert_eq!([&up, &cut, &replaced].map(Peer::evidence), [Evidence::Live, Evidence::Unknown, Evidence::Dead]);
        assert_eq!((cut.last_seen_ms, cut.evidence_reason()), (7, "link_down"));
    }

    #[test]
    fn a_misspelt_name_finds_its_peer() {
        let mut roster = Roster::default();
        ["alice", "bob"].into_iter().for_each(|name| roster.put(Peer::new(name, "shell", 0)));
        assert_eq!([roster.closest("alcie"), roster.closest("zzz")], [Some("alice"), None]);
    }
}
