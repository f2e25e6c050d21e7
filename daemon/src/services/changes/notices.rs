//! Tells agents what a look at their working tree has found.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    domain::{
        changes::Owner,
        edits::{Edit, Effect, Holders, Tool, authors::Certainty, calls::ToolCall},
        ids::PeerId,
        locks::resource::ResourceKind,
    },
    engine::commands::losses::{ReportLoss, ReportSweep},
    host::tree::Finder,
    record::{
        files::Recorded,
        recorder::{Findings, Sweep},
        tree::Location,
    },
    render::{changes as notices, changes::Loss, route::Route},
    services::Daemon,
};

/// Passes a look's findings on to the agents that they concern.
pub fn announce(daemon: &Daemon, location: &Location, findings: &Findings) {
    note_own_changes(daemon, &findings.changes);
    announce_losses(daemon, location, findings);
    announce_sweep(daemon, location, findings);
    announce_branch(daemon, location, findings);
}

/// An agent knows the content that it wrote, if it replaced the file or knew what was there.
fn note_own_changes(daemon: &Daemon, changes: &[Recorded]) {
    let mut activity = daemon.record.activity();
    for Recorded { path, change, .. } in changes {
        let agent = change.author.call().and_then(|call| activity.agents.get_mut(call.agent.as_ref()?));
        let (Some(agent), Some(after)) = (agent, change.after) else { continue };
        let is_replaced = change.author.target.as_ref().is_some_and(|target| target.effect == Effect::Replace);
        if is_replaced || agent.seen.get(path).is_some_and(|seen| Some(*seen) == change.before) {
            agent.seen.insert(path.clone(), after);
        }
    }
}

/// Returns the agents that have locked or claimed a file, apart from `callers`.
fn holders(daemon: &Daemon, location: &Location, edit: &Edit, callers: &BTreeSet<PeerId>) -> Vec<Owner> {
    let (state, now) = (daemon.engine.snapshot(), daemon.engine.now());
    let (Some(project), Some(caller)) = (state.project_at(&location.place.root), callers.first()) else {
        return Vec::new();
    };
    let table =
        Holders { locks: &project.locks, roster: &project.roster, root: &location.place.root, siblings_locks: &[] };
    let lock = table.lock_against(caller, edit).filter(|lock| !callers.iter().any(|peer| lock.terms.is_held_by(peer)));
    let holder = lock.map(|lock| lock.terms.session_peer.as_ref().unwrap_or(&lock.terms.owner).clone());
    let mut holders = Vec::from_iter(holder.map(|peer| Owner::Named { peer, subagent: None }));
    daemon.engine.shared().with_claims(project.id, |claims| {
        let here = claims.on(&edit.file, now).filter(|claim| claim.edit.tree == edit.tree).map(|claim| &claim.editor);
        let others = here.filter(|editor| !callers.contains(&editor.peer));
        holders.extend(others.map(|it| Owner::Named { peer: it.peer.clone(), subagent: it.agent.subagent.clone() }));
    });
    holders
}

/// Tells both sides of each change that removed an agent's lines, or got past its lock or claim.
fn announce_losses(daemon: &Daemon, location: &Location, findings: &Findings) {
    let (mut finder, mut losses) = (Finder::default(), BTreeMap::<_, (Loss, Vec<Arc<ToolCall>>)>::new());
    for Recorded { id, path, change, is_reformat } in &findings.changes {
        let (author, callers) =
            (&change.author, BTreeSet::from_iter(change.author.calls.iter().map(|it| it.peer.clone())));
        let was_foreseen = author.certainty == Certainty::Named;
        let checks_holders = !was_foreseen && !callers.is_empty() && !is_reformat && !findings.is_git_busy;
        if change.lost.is_empty() && !checks_holders {
            continue;
        }
        let file = finder.relative(&location.place, path, ResourceKind::File);
        let edit = Edit { file, tree: location.place.tree.clone(), tool: Tool::Shell };
        let mut victims = change.lost.clone();
        if checks_holders {
            victims.extend(holders(daemon, location, &edit, &callers));
        }
        for victim in &victims {
            let Owner::Named { peer, subagent } = victim else { continue };
            let is_victim =
                |call: &ToolCall| call.peer == *peer && call.agent.as_ref().is_some_and(|it| it.subagent == *subagent);
            let suspects: Vec<_> = author.calls.iter().filter(|call| !is_victim(call)).cloned().collect();
            let by = Vec::from_iter(BTreeSet::from_iter(suspects.iter().map(|call| call.peer.clone())));
            let certainty = author.certainty;
            let new = || (Loss { owner: peer.clone(), by: by.clone(), certainty, changes: Vec::new() }, Vec::new());
            let (loss, told) = losses.entry((victim.clone(), by.clone())).or_insert_with(new);
            loss.changes.push((*id, edit.file.text.clone()));
            if !was_foreseen && told.is_empty() {
                *told = suspects;
            }
        }
    }
    for ((victim, _), (loss, suspects)) in losses {
        let Owner::Named { peer, subagent } = victim else { continue };
        let state = daemon.engine.snapshot();
        let Some(project) = state.project_at(&location.place.root) else { return };
        for (id, agent) in daemon.record.activity().agents.all_mut() {
            if suspects.iter().any(|call| call.agent.as_ref() == Some(id)) {
                agent.tell(notices::loss_for_its_cause(&loss, &Route::of(&agent.program)));
            }
            // The others learn of it from the mail.
            if id.acts_as(&project.roster, &peer) && id.subagent == subagent && agent.lacks_mail_at_tools {
                agent.tell(notices::loss_for_its_owner(&loss, &Route::of(&agent.program)));
            }
        }
        drop(daemon.engine.submit(ReportLoss { project: project.id, loss }));
    }
}

/// Tells each peer whose work another has committed with git. The other is told too, unless the guard saw the commit
/// coming.
fn announce_sweep(daemon: &Daemon, location: &Location, findings: &Findings) {
    let Some(Sweep { maker, parent, files }) = &findings.sweep else { return };
    let calls = findings.calls.iter().map(|open| &open.call).filter(|call| call.peer == *maker);
    let Some(call) = calls.max_by_key(|call| call.makes_a_commit) else { return };
    let Some(project) = daemon.engine.snapshot().project_at(&location.place.root).map(|it| it.id) else { return };
    // `hccctl commit --by` sends its own mail. Any other peer's lines in its commit were put there by a git hook.
    let is_ours = call.makes_a_commit && call.command.as_ref().is_some_and(|line| line.contains("hccctl"));
    let was_asked_for = |owner: &PeerId| {
        let names_it = |line: &String| [" ", "="].iter().any(|gap| line.contains(&format!("--by{gap}{owner}")));
        is_ours && call.command.as_ref().is_some_and(names_it)
    };
    for (owner, files) in files.iter().filter(|(owner, _)| !was_asked_for(owner)) {
        let notice = |is_for_owner| notices::sweep(maker, owner, files, parent.as_deref(), is_for_owner);
        for (id, agent) in daemon.record.activity().agents.all_mut() {
            if call.agent.as_ref() == Some(id) && (is_ours || !call.makes_a_commit) {
                agent.tell(notice(false));
            }
        }
        let (sender, to) = (maker.clone(), owner.clone());
        drop(daemon.engine.submit(ReportSweep { project, sender, to, body: notice(true) }));
    }
}

/// Tells the agents in a tree that it is on another branch, except the one that switched it.
fn announce_branch(daemon: &Daemon, location: &Location, findings: &Findings) {
    let Some((old, new)) = findings.new_branch.as_ref().filter(|_| location.dir == location.place.tree) else { return };
    let switcher = crate::record::history::maker(&findings.calls, |call| call.may_write_anywhere);
    let notice = notices::new_branch(old.as_deref(), new.as_deref(), switcher);
    for (id, agent) in daemon.record.activity().agents.in_tree(&location.place.tree) {
        let has_switched = switcher.is_some() && findings.calls.iter().any(|open| open.call.agent.as_ref() == Some(id));
        agent.branch_notice = (!has_switched).then(|| notice.clone());
    }
}
