//! Builds the engine's in-memory state from the database.

use std::sync::Arc;

use hcc_proto::Result;
use imbl::OrdMap;

use crate::{
    domain::{
        authority::LinkStatus,
        clock::ClockWatch,
        ids::ProjectId,
        restore::Restore,
        time::{Now, WallTime},
    },
    engine::state::{
        State,
        project::{Project, Transient},
        status::NodeStatus,
        timers::{Timer, Timers},
    },
    store::{cluster::settings, read, writer::Writer},
};

/// Loads the state when the daemon starts.
pub fn at_start(store: &mut Writer, now: Now) -> Result<State> {
    let stored_clock = store.one(read::node::clock())?;
    let pairing = store.optional(read::pairing::get())?.unwrap_or_default();
    let mut state = State {
        projects: OrdMap::new(),
        roots: Arc::default(),
        roots_seen_at: OrdMap::new(),
        status: Arc::default(),
        link: LinkStatus::at_start(&pairing, stored_clock.wall, now.wall),
        hosts: Arc::default(),
        held_head: None,
        restore: Restore::default(),
        clock: ClockWatch::resume(stored_clock, now.uptime),
        stored_clock,
        timers: Timers::default(),
        prune_cursor: 0,
    };
    reload(&mut state, store, now)?;
    if stored_clock.grace_left_ms > 0 {
        state.timers.set(Timer::GraceEnd, now.uptime + stored_clock.grace_left_ms);
    }
    // After a crash, the row of a remote caller may still tell the partner that its stream is open.
    for project in state.projects.clone().values() {
        for peer in project.roster.local().filter(|peer| peer.open_bindings().any(|it| !it.remotes.is_empty())) {
            state.project_mut(project.id).unsaved_peers.insert(peer.id.clone());
            state.timers.set_unless_set(Timer::SaveActivity, now.uptime);
        }
    }
    if pairing.is_joiner() && state.has_unstored_link_loss() {
        // The daemon crashed while the link was up. It has forgotten which TTLs it raised, so it assumes all of them.
        for id in state.shared_projects() {
            let project = state.project_mut(id);
            let own = project.locks.all().filter(|lock| lock.terms.owner.is_local());
            project.transient.raised_ttls = own.map(|lock| lock.grant).collect();
        }
    }
    Ok(state)
}

/// Reloads the stored parts of the state from the database, and keeps the parts that exist only in memory.
pub fn reload(state: &mut State, store: &mut Writer, now: Now) -> Result<()> {
    let nodes = Arc::new(store.one(read::node::nodes())?);
    let pairing = store.optional(read::pairing::get())?.unwrap_or_default();
    let clustered = store.all(settings::projects())?;
    if pairing.has_ledger() {
        state.timers.set_unless_set(Timer::PruneTombstones, now.uptime);
    }
    state.status = Arc::new(NodeStatus {
        pairing,
        nodes,
        shared: store.all(read::pairing::shared())?.into_iter().collect(),
        link: state.status.link,
        membership: store.optional(settings::membership())?,
        clustered: Arc::new(clustered.iter().map(|(project, _)| *project).collect()),
        tokens: store.all(read::tokens::all())?.into_iter().collect(),
    });
    store.set_context(state.status.write_context(now.wall));
    state.restore = store.optional(read::node::last_restore())?.unwrap_or_default();
    let roots = store.all(read::projects::roots())?;
    state.roots = Arc::new(roots.iter().map(|(path, project, _)| (path.clone(), *project)).collect());
    state.roots_seen_at = roots.into_iter().map(|(path, _, seen_at)| (path, seen_at)).collect();

    let old_projects = std::mem::take(&mut state.projects);
    load_projects(state, store)?;
    for (id, progress) in clustered {
        state.project_mut(id).cluster = Some(progress);
    }
    for (id, old) in old_projects {
        if state.projects.contains_key(&id) {
            keep_unstored(state.project_mut(id), &old);
        }
    }
    state.timers.review_leases_by(WallTime::EPOCH);
    Ok(())
}

fn load_projects(state: &mut State, store: &mut Writer) -> Result<()> {
    state.project_mut(ProjectId::NONE);
    for (id, name, counters) in store.all(read::projects::all())? {
        let project = state.project_mut(id);
        project.name = name;
        project.counters = counters;
    }
    for (id, peer) in store.all(read::peers::all())? {
        let contact = state.authority(id).contact(&peer.id);
        state.project_mut(id).roster.put(peer.with_contact(contact));
    }
    for (id, lock) in store.all(read::locks::all())? {
        state.project_mut(id).locks.put(lock);
    }
    for (id, peer, unread) in store.all(read::mail::unread_counts())? {
        state.project_mut(id).unread.insert(peer, unread);
    }
    for (id, terminal) in store.all(read::terminals::all())? {
        Arc::make_mut(&mut state.project_mut(id).terminals).insert(terminal.id, terminal);
    }
    Ok(())
}

fn keep_unstored(project: &mut Project, old: &Project) {
    for peer in old.roster.local() {
        project.roster.set_times(&peer.id, peer.last_seen_at, peer.renewed_at);
        if let Some(mut loaded) = project.roster.get(&peer.id).filter(|_| peer.is_kept_alive()).cloned() {
            for session in peer.open_bindings().filter_map(|binding| binding.session.as_ref()) {
                loaded.set_remotes(session, peer.remotes_of(session).into());
            }
            project.roster.put(loaded);
        }
    }
    project.unsaved_peers = old.unsaved_peers.clone();
    // The guard keeps each agent's task until this changes, so it must not begin anew.
    project.tasks_revision = old.tasks_revision + 1;
    // Briefings start afresh, because they refer to the revisions of the old tables.
    project.transient = Transient { briefings: OrdMap::new(), ..old.transient.clone() };
}
