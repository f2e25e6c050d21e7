//! Binds a provider's session to a peer, in each project that it touches.

use std::path::Path;

use uuid::Uuid;

use crate::{
    domain::peers::{
        Ending, Peer, Session, identity,
        identity::{IdentityHints, ObservedSession},
    },
    engine::{core::Core, signals::Topic, turn::Turn},
};

impl Core {
    /// What another project calls this session.
    pub fn name_elsewhere(&self, session: &Session) -> Option<String> {
        self.live.projects.values().find_map(|project| project.roster.of_session(session)).map(|peer| peer.name.clone())
    }

    /// A command of a session that only other projects know joins this one as its hook would, so that the two
    /// agree on who it is.
    pub fn introduce_guest(&mut self, project: Uuid, hints: &IdentityHints, tree: &Path) {
        let known_in = |id: &Uuid| identity::session_of(&self.live.projects.get(id)?.roster, hints);
        if known_in(&project).is_some() {
            return;
        }
        let Some((peer, binding)) = self.live.projects.keys().find_map(known_in) else { return };
        let (name, binding) = (peer.name.clone(), binding.clone());
        if let (Some(session), Ok(mut turn)) = (&binding.session, self.turn(project)) {
            let seen = ObservedSession {
                session,
                process: binding.process,
                shared: binding.shared,
                after_clear: false,
                offer: identity::NameOffer::Guest(&name),
            };
            let name = identity::name_session(&turn.project.roster, &seen, turn.now_ms());
            turn.bind_session(&name, &seen, Some(tree), None);
        }
    }
}

impl Turn<'_> {
    pub fn bind_session(&mut self, name: &str, seen: &ObservedSession, tree: Option<&Path>, branch: Option<&str>) {
        let known = self.project.roster.get(name);
        if known.is_some_and(|peer| peer.is_bound(Some(seen.session), seen.process)) {
            return;
        }
        let mut peer = known.cloned().unwrap_or_else(|| Peer::new(name, &seen.session.provider, self.now_ms()));
        let cleared = identity::cleared_binding(&peer, seen).filter(|_| seen.after_clear).cloned();
        peer.close(Ending::SessionEnded, |binding| Some(binding) == cleared.as_ref());
        // Without a way to hear of its exit, a process is no evidence.
        peer.bind(Some(seen.session), seen.process.filter(|process| self.watch(*process).is_ok()));
        if seen.shared {
            peer.mark_shared(seen.process);
        }
        peer.kind = seen.session.provider.clone();
        peer.worktree = tree.map(|tree| tree.display().to_string()).or(peer.worktree);
        peer.branch = branch.map(String::from).or(peer.branch);
        self.node.batch.topics.insert(Topic::Alarm(self.project.id, name.into()));
        self.join(peer);
    }
}
