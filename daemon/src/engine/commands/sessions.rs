//! Binds an agent CLI's session to a peer, in each project that it touches.

use std::path::Path;

use hcc_proto::Result;

use crate::{
    domain::{
        ids::PeerId,
        peers::{
            Ending, Peer, Session, identity,
            identity::{IdentityHints, NameOffer, ObservedSession},
        },
    },
    engine::{
        commands::keep_alive,
        state::{State, signals::Topic},
        transaction::{Transaction, project::ProjectTx},
    },
    host::tree::ProjectLocation,
};

/// Returns the name that this session has in any project.
pub fn name_anywhere<'s>(state: &'s State, session: &Session) -> Option<&'s PeerId> {
    state.real_projects().find_map(|project| project.roster.of_session(session)).map(|peer| &peer.id)
}

/// Joins the caller's session to this project, as its hook would, if only other projects know that session. The command
/// and the hook then act as the same peer.
pub fn join_from_elsewhere(tx: &mut Transaction, place: &ProjectLocation, hints: &IdentityHints) -> Result<()> {
    if identity::session_of(&tx.state().project(place.project)?.roster, hints).is_some() {
        return Ok(());
    }
    let elsewhere = tx.state().real_projects().find_map(|project| identity::session_of(&project.roster, hints));
    let Some((name, binding)) = elsewhere.map(|(peer, binding)| (peer.id.clone(), binding.clone())) else {
        return Ok(());
    };
    if let Some(session) = &binding.session {
        let offer = NameOffer::Guest(&name);
        let seen =
            ObservedSession { session, process: binding.process, shared: binding.shared, after_clear: false, offer };
        let mut tx = tx.project(place.project)?;
        let id = identity::name_session(&tx.project().roster, &seen, tx.now());
        bind(&mut tx, &id, &seen, Some(&place.tree));
        keep_alive::note_process(&mut tx, session, None);
    }
    Ok(())
}

/// Binds the session to the peer `id`, and registers that peer if it is new. It does nothing if they are bound already.
pub fn bind(tx: &mut ProjectTx, id: &PeerId, seen: &ObservedSession, tree: Option<&Path>) {
    let known = tx.project().roster.get(id);
    if known.is_some_and(|peer| peer.is_bound(Some(seen.session), seen.process)) {
        return;
    }
    let mut peer = known.cloned().unwrap_or_else(|| Peer::new(id.clone(), &seen.session.provider, tx.now()));
    if seen.after_clear {
        let cleared = identity::cleared_binding(&peer, seen).cloned();
        peer.close(Ending::SessionEnded, |binding| Some(binding) == cleared.as_ref());
    }
    // A process whose exit cannot be watched is not bound, because the peer would seem alive for ever.
    peer.bind(Some(seen.session), seen.process.filter(|process| tx.watch(*process).is_ok()));
    if seen.shared {
        peer.mark_shared(seen.process);
    }
    peer.kind = seen.session.provider.clone();
    peer.worktree = tree.map(|tree| tree.display().to_string()).or(peer.worktree);
    tx.raise(Topic::Wake, id);
    tx.join(peer);
}

/// Notes the tree that an agent works in now, and its branch if that is known.
pub fn note_place(tx: &mut ProjectTx, id: &PeerId, tree: &Path, branch: Option<Option<String>>) {
    let (Some(peer), worktree) = (tx.project().roster.get(id), Some(tree.display().to_string())) else { return };
    let has_moved = peer.worktree != worktree;
    let branch = branch.unwrap_or_else(|| peer.branch.clone().filter(|_| !has_moved));
    if has_moved || peer.branch != branch {
        let (left, now) = (peer.worktree.clone().filter(|_| has_moved), tx.now());
        tx.put_peer(Peer { worktree, branch, ..peer.clone() });
        left.into_iter().for_each(|left| tx.unstored_roster().note_departure(id, left, now));
    }
}
