//! Has the record look at the working trees of a hook, and opens and closes those trees.

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use hcc_proto::Result;
use tokio::task::JoinHandle;

use super::notices;
use crate::{
    domain::{edits::calls::ToolCall, gc::DAY_MS, peers::Evidence},
    host::tree::ProjectLocation,
    record::{
        files::Recorded,
        tree::{Location, LockedTree, Tree},
    },
    services::{Daemon, off_thread},
};

/// The most submodules that are recorded before a call names them. Each takes one of the few inotify instances.
const MOST_SUBMODULES: usize = 32;

/// Returns the recorded trees at these locations, with any submodules in them that are recorded.
pub fn trees_at(daemon: &Daemon, locations: &[Location]) -> Vec<Arc<Tree>> {
    let opened: Vec<_> = locations.iter().filter_map(|location| daemon.record.open(location.clone())).collect();
    daemon.record.open_trees(|tree| opened.iter().any(|it| it.location.place.tree == tree.place.tree))
}

/// Records what has changed at `locations`, and then forgets the `ended` calls. `targets` are the files that a call is
/// about to write. It blocks.
///
/// A tree that is busy is not waited for here. The look then goes on in the task that is returned.
pub fn look(
    daemon: &Daemon,
    locations: &[Location],
    targets: Vec<PathBuf>,
    ended: Vec<Arc<ToolCall>>,
) -> Option<JoinHandle<()>> {
    let (daemon, asked_at) = (daemon.clone(), daemon.record.activity().calls.tick());
    let mut busy = trees_at(&daemon, locations);
    // Each tree's view keeps any failure of its look.
    busy.retain(|tree| tree.clone().try_lock().map(|mut tree| look_now(&daemon, &mut tree, &targets)).is_none());
    if busy.is_empty() {
        forget_calls(&daemon, &ended);
        return None;
    }
    Some(tokio::spawn(async move {
        for tree in busy {
            let (mut tree, daemon, targets) = (tree.lock().await, daemon.clone(), targets.clone());
            // A look that began later has seen all that this one would.
            if !targets.is_empty() || tree.tree.view().looked_at < asked_at {
                let _ = off_thread(move || look_now(&daemon, &mut tree, &targets)).await;
            }
        }
        forget_calls(&daemon, &ended);
    }))
}

fn forget_calls(daemon: &Daemon, ended: &[Arc<ToolCall>]) {
    if !ended.is_empty() {
        daemon.record.activity().calls.forget(ended);
        save_activity(daemon);
    }
}

/// Looks at one tree, tells the agents what that found, and returns the changes. It blocks.
pub fn look_now(daemon: &Daemon, tree: &mut LockedTree, targets: &[PathBuf]) -> Result<Vec<Recorded>> {
    let (findings, outcome) = tree.look(targets);
    let location = &tree.tree.location;
    notices::announce(daemon, location, &findings);
    let nested = std::mem::take(&mut tree.tree.view().nested);
    for dir in nested.into_iter().take(MOST_SUBMODULES) {
        // Any other repository inside the tree is not a part of the project.
        let place = ProjectLocation::of(&daemon.engine.roots(), &dir).filter(|place| place.tree == location.place.tree);
        if let Some(mut submodule) = place.and_then(|place| daemon.record.open(Location { dir, place })?.try_lock()) {
            // Its view keeps any failure.
            let _ = look_now(daemon, &mut submodule, targets);
        }
    }
    outcome.map(|()| findings.changes)
}

/// Stores the agents and their open calls in the background.
pub fn save_activity(daemon: &Daemon) {
    if daemon.record.settings.enabled {
        let daemon = daemon.clone();
        // If this fails, so does the storing of changes, which warns the user.
        tokio::task::spawn_blocking(move || daemon.record.save_activity());
    }
}

/// Stops watching the trees of the projects in which no agent has a session. One agent keeps all of its project's trees
/// open, since they are compared with its own.
pub fn close_unused_trees(daemon: &Daemon) {
    let (state, now) = (daemon.engine.snapshot(), daemon.engine.now().wall);
    let is_there = |session| {
        state.real_projects().filter_map(|it| it.roster.of_session(session)).any(|it| it.evidence() != Evidence::Dead)
    };
    let activity = daemon.record.activity();
    let present = activity.agents.all().filter(|(id, agent)| now - agent.last_hook < DAY_MS && is_there(&id.session));
    let in_calls = activity.calls.still_open().flat_map(|call| &call.trees);
    let used: HashSet<_> = present.map(|(_, agent)| &agent.tree).chain(in_calls).cloned().collect();
    drop(activity);
    let used = daemon.record.open_trees(|tree| used.contains(&tree.place.tree));
    let projects: HashSet<_> = used.into_iter().map(|tree| tree.location.place.project).collect();
    daemon.record.close(|tree| !projects.contains(&tree.place.project) || !tree.dir.exists());
}
