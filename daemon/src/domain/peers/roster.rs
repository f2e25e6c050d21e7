//! Holds a project's peers, indexed by id, session and process.

use std::{ops::Bound, sync::Arc};

use hcc_proto::{Code, Failure};
use imbl::OrdMap;

use crate::domain::{
    ids::PeerId,
    peers::{Evidence, IDLE, Peer, Process, Session, WORKING},
    time::WallTime,
};

/// A project's peers. Cloning is cheap, because clones share memory.
#[derive(Clone, Debug, Default)]
pub struct Roster {
    by_id: OrdMap<PeerId, Arc<Peer>>,
    by_session: OrdMap<Arc<Session>, PeerId>,
    by_process: OrdMap<Process, Vec<PeerId>>,
    /// When each peer last left each working tree. This is not stored.
    departures: OrdMap<PeerId, OrdMap<String, WallTime>>,
    revision: u64,
}

impl Roster {
    /// Adds the peer, or replaces the one with the same id.
    pub fn put(&mut self, peer: Peer) {
        let is_same_as_before = |old: &Peer| !peer.id.is_local() && old.evidence() == peer.evidence();
        // A remote peer's row arrives again whenever that peer calls, which must not count as a change.
        if !self.get(&peer.id).is_some_and(is_same_as_before) {
            self.revision += 1;
        }
        self.unindex(&peer.id);
        for binding in &peer.bindings {
            let Some(session) = &binding.session else { continue };
            if binding.open || !self.by_session.contains_key(session) {
                self.by_session.insert(Arc::new(session.clone()), peer.id.clone());
            }
        }
        for process in peer.watched_processes() {
            let ids = self.by_process.entry(process).or_default();
            if !ids.contains(&peer.id) {
                ids.push(peer.id.clone());
            }
        }
        self.by_id.insert(peer.id.clone(), Arc::new(peer));
    }

    pub fn remove(&mut self, id: &PeerId) {
        self.unindex(id);
        self.by_id.remove(id);
        self.departures.remove(id);
        self.revision += 1;
    }

    fn unindex(&mut self, id: &PeerId) {
        let Some(old) = self.by_id.get(id) else { return };
        for session in old.bindings.iter().filter_map(|binding| binding.session.as_ref()) {
            if self.by_session.get(session) == Some(id) {
                self.by_session.remove(session);
            }
        }
        for process in old.watched_processes() {
            let ids = self.by_process.entry(process).or_default();
            ids.retain(|other| other != id);
            if ids.is_empty() {
                self.by_process.remove(&process);
            }
        }
    }

    /// Returns a number that changes when a peer is added, removed or replaced. Setting times or the working status
    /// does not change it, nor does replacing a remote peer whose evidence stays the same.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn set_times(&mut self, id: &PeerId, last_seen_at: WallTime, renewed_at: WallTime) {
        if let Some(peer) = self.by_id.get_mut(id).map(Arc::make_mut) {
            peer.last_seen_at = last_seen_at;
            peer.renewed_at = renewed_at;
        }
    }

    /// Switches between `idle` and `working`. A status that the peer chose itself stays.
    pub fn set_working(&mut self, id: &PeerId, working: bool) {
        let (from, to) = if working { (IDLE, WORKING) } else { (WORKING, IDLE) };
        if let Some(peer) = self.by_id.get_mut(id).filter(|peer| peer.status == from) {
            Arc::make_mut(peer).status = to.into();
        }
    }

    pub fn note_departure(&mut self, id: &PeerId, tree: String, now: WallTime) {
        self.departures.entry(id.clone()).or_default().insert(tree, now);
    }

    /// Returns the working trees that a peer has left at `time` or later.
    pub fn trees_left_since(&self, id: &PeerId, time: WallTime) -> impl Iterator<Item = &String> {
        self.departures.get(id).into_iter().flatten().filter(move |(_, left)| **left >= time).map(|(tree, _)| tree)
    }

    pub fn get(&self, id: &PeerId) -> Option<&Peer> {
        self.by_id.get(id).map(Arc::as_ref)
    }

    /// Returns what is known of whether a peer is alive. One that is not registered counts as dead.
    pub fn evidence(&self, id: &PeerId) -> Evidence {
        self.get(id).map_or(Evidence::Dead, Peer::evidence)
    }

    /// Returns all peers, in the order of their ids.
    pub fn all(&self) -> impl Iterator<Item = &Peer> {
        self.by_id.values().map(Arc::as_ref)
    }

    /// Returns the peers whose ids sort after `id`, or all peers for `None`.
    pub fn after(&self, id: Option<PeerId>) -> impl Iterator<Item = &Peer> {
        let start = id.map_or(Bound::Unbounded, Bound::Excluded);
        self.by_id.range((start, Bound::Unbounded)).map(|(_, peer)| peer.as_ref())
    }

    /// Returns the peers of this node.
    pub fn local(&self) -> impl Iterator<Item = &Peer> {
        self.all().filter(|peer| peer.id.is_local())
    }

    pub fn of_session(&self, session: &Session) -> Option<&Peer> {
        self.get(self.by_session.get(session)?)
    }

    pub fn of_process(&self, process: Process) -> impl Iterator<Item = &Peer> {
        self.by_process.get(&process).into_iter().flatten().filter_map(|id| self.get(id))
    }

    /// Returns the peer whose name is most like a mistyped one.
    pub fn closest(&self, typed: &str) -> Option<&PeerId> {
        let likeness = |id: &PeerId| strsim::jaro_winkler(&id.name().to_lowercase(), &typed.to_lowercase());
        let scored = self.by_id.keys().map(|id| (likeness(id), id));
        scored.filter(|(score, _)| *score >= 0.5).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, id)| id)
    }

    /// Returns the failure for a name that no peer has. It suggests the closest name.
    pub fn no_such_peer(&self, typed: &str) -> Failure {
        let hint = self.closest(typed).map(|other| format!("; did you mean {other}?")).unwrap_or_default();
        Code::NotFound.because(format!("there is no peer {typed}{hint}"))
    }
}
