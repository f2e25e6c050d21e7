//! Works out which peer a call comes from, and names new sessions.

use crate::domain::{
    ids::PeerId,
    peers::{Binding, Peer, Process, Session, roster::Roster},
    time::WallTime,
};

/// The clues to a caller's identity, strongest first.
#[derive(Clone, Debug, Default)]
pub struct IdentityHints {
    /// The peer that the caller named with `--peer`.
    pub named: Option<PeerId>,
    /// The session given in the payload of an MCP call.
    pub session: Option<Session>,
    /// The calling process, then its ancestors.
    pub lineage: Vec<Process>,
    /// The session named in the caller's environment.
    pub env_session: Option<Session>,
    /// The peer named in the caller's environment.
    pub env_peer: Option<PeerId>,
    /// Identifies the caller's terminal. A name is generated from it if no other clue gives one.
    pub terminal: String,
}

impl IdentityHints {
    fn any_session(&self) -> Option<&Session> {
        self.session.as_ref().or(self.env_session.as_ref())
    }
}

/// The peer that a command acts as.
#[derive(Clone, Debug, PartialEq)]
pub struct Actor {
    pub id: PeerId,
    /// The kind that the peer gets if it is new.
    pub kind: String,
    /// The peer of the provider session that the call comes from.
    pub session_peer: Option<PeerId>,
}

/// Returns the peer that a call acts as, going by the strongest of its hints.
pub fn identify(roster: &Roster, hints: &IdentityHints, now: WallTime) -> Actor {
    let ancestor = sole_ancestor(roster, hints);
    let by_session =
        || {
            let session = hints.any_session()?;
            let known = roster.of_session(session).map(|peer| peer.id.clone());
            Some(known.unwrap_or_else(|| {
                name_new_session(roster, session, NameOffer::of_launcher(hints.env_peer.as_ref()), now)
            }))
        };
    // If an ancestor process is a peer, such as the command of `hccctl run`, the session in the environment is merely
    // inherited and does not count.
    let session_peer = ancestor.map_or_else(by_session, |peer| has_open_session(peer).then(|| peer.id.clone()));
    let id = (hints.named.clone())
        .or_else(|| ancestor.map(|peer| peer.id.clone()))
        .or_else(|| session_peer.clone())
        .or_else(|| hints.env_peer.clone())
        .unwrap_or_else(|| generated_name("shell", &hints.terminal));
    let kind = hints.any_session().map_or("shell", |session| &session.provider).into();
    Actor { id, kind, session_peer }
}

/// A session as a hook reports it.
pub struct ObservedSession<'a> {
    pub session: &'a Session,
    pub process: Option<Process>,
    /// Whether `process` is a server that several sessions share.
    pub shared: bool,
    /// Whether this session replaces one that was cleared.
    pub after_clear: bool,
    pub offer: NameOffer<'a>,
}

/// A suggested name for a session that is new to a project.
#[derive(Clone, Copy)]
pub enum NameOffer<'a> {
    None,
    /// The name that the session's launcher gave. The session takes it, unless that peer is active with another
    /// session.
    Launcher(&'a PeerId),
    /// The name that the session has, or was launched with, in another project. The session takes it only if no peer
    /// here has it.
    Guest(&'a PeerId),
}

impl<'a> NameOffer<'a> {
    pub fn of_launcher(name: Option<&'a PeerId>) -> Self {
        name.map_or(Self::None, Self::Launcher)
    }
}

/// Returns the peer and the binding of the open session that a call comes from.
pub fn session_of<'a>(roster: &'a Roster, hints: &IdentityHints) -> Option<(&'a Peer, &'a Binding)> {
    let open = |peer: &'a Peer, is_it: &dyn Fn(&Binding) -> bool| {
        Some((peer, peer.open_bindings().find(|binding| binding.session.is_some() && is_it(binding))?))
    };
    match sole_ancestor(roster, hints) {
        Some(peer) => open(peer, &|_| true),
        None => {
            open(roster.of_session(hints.any_session()?)?, &|binding| binding.session.as_ref() == hints.any_session())
        }
    }
}

/// Returns the peer of the nearest ancestor process that belongs to exactly one peer. The search stops at a shared
/// server, because the processes above it belong to whichever session happened to start it.
fn sole_ancestor<'a>(roster: &'a Roster, hints: &IdentityHints) -> Option<&'a Peer> {
    let is_own =
        |process: &&Process| roster.of_process(**process).all(|peer| peer.processes().any(|own| own == **process));
    hints.lineage.iter().filter(|_| hints.session.is_none()).take_while(is_own).find_map(|process| {
        // A launcher that became the agent shares its process with the agent's session, and the session wins.
        let has_session = roster.of_process(*process).any(has_open_session);
        let mut peers = roster.of_process(*process).filter(|peer| has_open_session(peer) == has_session);
        peers.next().filter(|_| peers.next().is_none())
    })
}

/// Returns the peer that a hook's session belongs to, or the name that it gets if it is new.
pub fn name_session(roster: &Roster, seen: &ObservedSession, now: WallTime) -> PeerId {
    if let Some(peer) = roster.of_session(seen.session) {
        // If an old session is resumed while its peer runs another session, it is a second agent.
        let moved_on = |binding: &Binding| {
            binding.session.is_some() && binding.process.is_some() && binding.process != seen.process
        };
        if peer.is_bound(Some(seen.session), None) || !peer.open_bindings().any(moved_on) {
            return peer.id.clone();
        }
        return generated_name(&seen.session.provider, &format!("{}:{}", seen.session.id, peer.id));
    }
    let cleared =
        roster.all().filter(|_| seen.after_clear).filter_map(|peer| Some((peer, cleared_binding(peer, seen)?)));
    match cleared.max_by_key(|(peer, binding)| (binding.clearing, peer.last_seen_at)) {
        Some((peer, _)) => peer.id.clone(),
        None => name_new_session(roster, seen.session, seen.offer, now),
    }
}

/// Returns the binding of the cleared session of `peer` that `seen` replaces.
pub fn cleared_binding<'a>(peer: &'a Peer, seen: &ObservedSession) -> Option<&'a Binding> {
    peer.open_bindings().find(|binding| {
        binding.session.as_ref().is_some_and(|old| old.provider == seen.session.provider && old != seen.session)
            && binding.process == seen.process
            && (binding.clearing || (binding.process.is_some() && !binding.shared))
    })
}

fn name_new_session(roster: &Roster, session: &Session, offer: NameOffer, now: WallTime) -> PeerId {
    match offer {
        NameOffer::Launcher(name)
            if !roster.get(name).is_some_and(|peer| has_open_session(peer) && peer.is_active(now)) =>
        {
            name.clone()
        }
        NameOffer::Guest(name) if roster.get(name).is_none() => name.clone(),
        _ => generated_name(&session.provider, &session.id),
    }
}

fn has_open_session(peer: &Peer) -> bool {
    peer.session().is_some()
}

/// Returns a name such as `claude-3f9a1c2e`, made of `kind` and a hash of `basis`.
pub fn generated_name(kind: &str, basis: &str) -> PeerId {
    PeerId::local(&format!("{kind}-{}", &sha1_smol::Sha1::from(basis).digest().to_string()[..8]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{
        peers::{
            Ending,
            tests::{process, session},
        },
        time::tests::wall,
    };

    /// Builds a roster from each peer's name, session and pid.
    fn roster(peers: &[(&str, Option<&str>, u32)]) -> Roster {
        let mut roster = Roster::default();
        for (name, id, pid) in peers {
            let mut peer = Peer::new((*name).into(), "claude", wall(0));
            peer.bind(id.map(session).as_ref(), Some(process(*pid)));
            roster.put(peer);
        }
        roster
    }

    fn named(roster: &Roster, id: &str, pid: u32, after_clear: bool, offered_name: Option<&str>) -> PeerId {
        name_session(
            roster,
            &ObservedSession {
                session: &session(id),
                process: Some(process(pid)),
                shared: false,
                after_clear,
                offer: NameOffer::of_launcher(offered_name.map(PeerId::from).as_ref()),
            },
            wall(0),
        )
    }

    #[test]
    fn each_clue_yields_to_the_one_before() {
        let roster = roster(&[("near", Some("s1"), 5), ("far", None, 4), ("by-env", Some("s2"), 9)]);
        let mut hints = IdentityHints {
            named: Some("flag".into()),
            session: None,
            lineage: [6, 5, 4].map(process).into(),
            env_session: Some(session("s2")),
            env_peer: Some("variable".into()),
            terminal: "tty".into(),
        };
        let actor = identify(&roster, &hints, wall(0));
        assert_eq!((actor.id, actor.session_peer), ("flag".into(), Some("near".into())));
        hints.named = None;
        assert_eq!(identify(&roster, &hints, wall(0)).id, "near");
        hints.lineage.clear();
        assert_eq!(identify(&roster, &hints, wall(0)).id, "by-env");
        hints.env_session = None;
        assert_eq!(identify(&roster, &hints, wall(0)).id, "variable");
        hints.env_peer = None;
        assert_eq!(identify(&roster, &hints, wall(0)).id, generated_name("shell", "tty"));
    }

    #[test]
    fn a_process_that_peers_share_says_nothing() {
        let roster = roster(&[("a", Some("s1"), 5), ("b", Some("s2"), 5)]);
        let hints =
            IdentityHints { lineage: vec![process(5)], env_session: Some(session("s2")), ..IdentityHints::default() };
        assert_eq!(identify(&roster, &hints, wall(0)).id, "b");
    }

    #[test]
    fn a_shared_server_and_whatever_started_it_say_nothing() {
        let mut roster = roster(&[("starter", None, 4), ("first", Some("s1"), 5)]);
        let mut first = roster.get(&"first".into()).unwrap().clone();
        first.mark_shared(Some(process(5)));
        assert_eq!(first.evidence(), crate::domain::peers::Evidence::Unknown);
        roster.put(first);
        let hints = IdentityHints {
            lineage: [5, 4].map(process).into(),
            env_session: Some(session("s2")),
            ..IdentityHints::default()
        };
        assert_eq!(identify(&roster, &hints, wall(0)).id, generated_name("claude", "s2"));
    }

    #[test]
    fn a_generated_name_hashes_the_whole_session_id() {
        assert_eq!(generated_name("claude", "550e8400-e29b-41d4-a716-446655440000"), "claude-652c4b4d");
    }

    #[test]
    fn a_launchers_name_goes_to_the_first_session_only() {
        assert_eq!(named(&roster(&[("a", None, 5)]), "first", 5, false, Some("a")), "a");
        let running = roster(&[("a", Some("first"), 5)]);
        assert_eq!(named(&running, "nested", 6, false, Some("a")), generated_name("claude", "nested"));
    }

    #[test]
    fn clear_keeps_the_peer_and_a_fork_does_not() {
        let roster = roster(&[("a", Some("old"), 5), ("b", Some("other"), 6)]);
        assert_eq!(named(&roster, "new", 5, true, None), "a");
        assert_eq!(named(&roster, "new", 7, false, None), generated_name("claude", "new"));
    }

    #[test]
    fn resume_keeps_the_peer_unless_that_peer_runs_another_session() {
        let mut roster = roster(&[("a", Some("old"), 5)]);
        let mut peer = roster.get(&"a".into()).unwrap().clone();
        peer.close(Ending::SessionEnded, |_| true);
        roster.put(peer.clone());
        assert_eq!(named(&roster, "old", 6, false, None), "a");

        peer.bind(Some(&session("new")), Some(process(5)));
        roster.put(peer);
        assert_ne!(named(&roster, "old", 6, false, None), "a");
    }
}
