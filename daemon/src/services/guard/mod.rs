//! Decides whether an agent's tool may run, and brackets the calls that can write, so that their changes get an author.
//!
//! The guard judges from the last committed state and from the record's last look, so it answers even while the engine
//! is busy or cannot write. It waits for either only for a moment.

mod denials;
mod git_commands;
mod judgment;
pub mod targets;

use std::{collections::HashSet, path::PathBuf, sync::Arc, time::Duration};

use hcc_proto::{Code, Failure, pb};
use tokio::time::{Instant, timeout_at};

use self::{
    judgment::{Judge, Judgment, Objection, Uncommitted},
    targets::{ResolvedCall, Target},
};
use crate::{
    domain::{
        edits::{
            Effect, GuardMode, calls,
            calls::{Tick, ToolCall},
            uncommitted::Ruling,
        },
        ids::PeerId,
        peers::Evidence,
        tasks::TaskKey,
    },
    engine::{
        commands::{denials::RecordOverride, hooks::HookReport},
        state::State,
    },
    record::tree::Location,
    render::guard::Obstacle,
    services::{Daemon, changes::looks, off_thread},
    store::read,
};

/// How long after a hook's arrival the guard stops waiting for the engine and for git. The hook itself gives up
/// after 850 ms.
const ENGINE_TIMEOUT: Duration = Duration::from_millis(300);
const GIT_TIMEOUT: Duration = Duration::from_millis(600);

/// A hook before or after a tool.
pub struct ToolHook {
    pub report: HookReport,
    pub call: ResolvedCall,
    pub arrived: Instant,
    /// The working trees that the call may change. It is empty for a remote caller whose files are not this host's.
    pub trees: Vec<Location>,
    /// Whether the caller's token may see the contents of files.
    pub may_see_contents: bool,
    /// Whether the record had finished its look at those trees when the hook stopped waiting.
    pub has_looked: bool,
}

/// What a call would affect, as far as that could be found out in time.
#[derive(Default)]
struct Findings {
    targets: Vec<Target>,
    /// The commands that would remove commits or stash entries, each with their ids and makers.
    makers: Vec<(pb::GitEffect, Vec<(String, PeerId)>)>,
    /// Why something is not known.
    doubt: Option<Failure>,
    /// The files with a merge conflict.
    in_conflict: HashSet<PathBuf>,
    task: Option<TaskKey>,
}

/// Decides whether a tool may run. If so, it claims the tool's files and opens its call.
pub async fn before_tool(daemon: &Daemon, hook: ToolHook) -> pb::Verdict {
    let (engine, report, tick) = (&daemon.engine, &hook.report, daemon.record.activity().calls.tick());
    // The engine registers a new session, and ends the locks of a holder that has just exited.
    let tell_engine = async || timeout_at(hook.arrived + ENGINE_TIMEOUT, engine.submit(report.clone())).await;
    let mut is_recorded = None;
    if !is_known_and_live(&engine.snapshot(), report) {
        is_recorded = Some(matches!(tell_engine().await, Ok(Ok(_))));
    }
    let mut findings = investigate(daemon, &hook).await;
    // In the usual case the agent is known and its files are free, and nothing waits for the engine.
    let judgment = match try_to_open(daemon, &hook, &findings, tick, is_recorded != Some(false)) {
        Ok(verdict) if is_recorded.is_some() => return verdict,
        Ok(verdict) => {
            drop(engine.submit(report.clone()));
            return verdict;
        }
        Err(judgment) => judgment,
    };
    let is_recorded = is_recorded == Some(true) || matches!(tell_engine().await, Ok(Ok(_)));
    let locked = judgment.objections.iter().filter(|objection| matches!(objection.obstacle, Obstacle::Lock(_)));
    let locked = locked.filter_map(|it| it.target.as_ref()).filter(|target| target.effect != Effect::Commit).collect();
    findings.in_conflict =
        timeout_at(hook.arrived + GIT_TIMEOUT, git_commands::in_conflict(locked)).await.unwrap_or_default();
    match try_to_open(daemon, &hook, &findings, tick, is_recorded) {
        Ok(verdict) => verdict,
        Err(judgment) => denials::deny(daemon, &hook, judgment, tick, findings.task.map(|task| task.number)).await,
    }
}

/// Works out which files the call would affect.
async fn investigate(daemon: &Daemon, hook: &ToolHook) -> Findings {
    let ToolHook { report, call, arrived, trees, .. } = hook;
    let mut findings = Findings { targets: call.files.clone(), ..Findings::default() };
    let too_slow = |what: &str| Code::Io.because(format!("{what} took too long"));
    if !call.folders.is_empty() {
        let (daemon, report, folders) = (daemon.clone(), report.clone(), call.folders.clone());
        let listing =
            move || Ok(Vec::from_iter(folders.iter().flat_map(|it| targets::in_folder(&daemon, &report, it))));
        match timeout_at(*arrived + GIT_TIMEOUT, off_thread(listing)).await {
            Ok(Ok(targets)) => findings.targets.extend(targets),
            _ => findings.doubt = Some(too_slow("listing the folder")),
        }
    }
    for command in &call.git {
        let reach = timeout_at(*arrived + GIT_TIMEOUT, git_commands::reach(daemon, command, trees)).await;
        match reach.unwrap_or_else(|_| Err(too_slow("git"))) {
            Ok(reach) => {
                findings.targets.extend(reach.targets);
                findings.makers.push((command.effect.clone(), reach.makers));
            }
            Err(_) if command.effect.is_overridden => {}
            Err(failure) => findings.doubt = Some(failure),
        }
    }
    findings.task = timeout_at(*arrived + GIT_TIMEOUT, current_task(daemon, report)).await.ok().flatten();
    findings
}

/// Returns the agent's current task. It is looked up again only after the project's tasks have changed.
async fn current_task(daemon: &Daemon, report: &HookReport) -> Option<TaskKey> {
    let state = daemon.engine.snapshot();
    let project = state.project_at(&report.place.as_ref()?.root).filter(|project| project.counters.task > 0)?;
    let known = daemon.record.activity().agents.get(&report.agent())?.task;
    let revision = (project.id, project.tasks_revision);
    if let Some((_, task)) = known.filter(|(known_at, _)| *known_at == revision) {
        return task;
    }
    let peer = &project.roster.of_session(&report.session)?.id;
    let task = daemon.readers.optional(read::tasks::current(project.id, peer)).await.ok()?.map(|task| task.task.key);
    daemon.record.activity().agents.get_mut(&report.agent())?.task = Some((revision, task));
    task
}

/// Judges and claims under one mutex, so that of two agents only one gets a file. It claims all files or none.
fn try_to_open(
    daemon: &Daemon,
    hook: &ToolHook,
    findings: &Findings,
    tick: Tick,
    is_recorded: bool,
) -> Result<pb::Verdict, Judgment> {
    let ToolHook { report, call, .. } = hook;
    let views: Vec<_> =
        looks::trees_at(daemon, &hook.trees).iter().map(|it| (it.location.dir.clone(), it.view().clone())).collect();
    let uncommitted = Uncommitted(views.iter().map(|(dir, view)| (dir.clone(), view.files.clone())).collect());
    let (mut published, mut activity) = (daemon.engine.shared().published(), daemon.record.activity());
    let (state, now, mode) = (published.state.clone(), daemon.engine.now(), daemon.engine.shared().guard_mode);
    let judge = Judge { mode, state: &state, activity: &activity, report, now };
    let mut judgment = judge.judge(&published.claims, &uncommitted, &findings.targets, &findings.in_conflict);

    let (agent, key) = (activity.agents.get(&report.agent()), call.key());
    let mut object =
        |ruling, obstacle| judgment.objections.push(Objection { ruling, obstacle, target: None, version: None });
    let discards = call.files.iter().any(judgment::is_discard)
        || call.folders.iter().any(|folder| !folder.is_overridden)
        || call.git.iter().any(|git| git.effect.action() == pb::GitAction::Discard && !git.effect.is_overridden);
    let failure = views.iter().find_map(|(_, view)| view.failure.as_ref()).filter(|_| discards);
    for project in
        hook.trees.iter().filter_map(|tree| state.project_at(&tree.place.root)).filter(|_| mode != GuardMode::Off)
    {
        if let Some(doubt) = findings.doubt.as_ref().or(failure)
            && judge.has_others_at_stake(project, published.claims.get(&project.id), &uncommitted)
        {
            object(Ruling::Deny, Obstacle::Doubt(doubt.message.clone()));
        }
        for (command, makers) in findings.makers.iter().filter(|(command, _)| !command.is_overridden) {
            if let Some((id, maker)) = judge.living_other(project, makers) {
                object(
                    Ruling::DenyOnce,
                    Obstacle::History { command: command.clone().into(), id: id.clone(), maker: maker.clone() },
                );
            }
        }
    }
    // In a tree whose looks are always slow, one that began after the first attempt has to do.
    let first_attempt =
        agent.and_then(|agent| agent.first_attempt).filter(|(tried, _)| *tried == key).map_or(tick, |(_, at)| at);
    let is_stored = hook.has_looked || views.iter().all(|(_, view)| view.looked_at > first_attempt);
    if discards && !is_stored && mode == GuardMode::Claims {
        object(Ruling::Deny, Obstacle::NotStored);
    }
    if let Some(notice) = agent.and_then(|agent| agent.branch_notice.clone())
        && call.reported.makes_a_commit
        && mode == GuardMode::Claims
    {
        object(Ruling::DenyOnce, Obstacle::NewBranch(notice));
    }
    let is_repeat = || agent.is_some_and(|agent| agent.is_repeat(key, judgment.stakes()));
    if judgment.ruling() == Ruling::Deny || (judgment.ruling() == Ruling::DenyOnce && !is_repeat()) {
        return Err(judgment);
    }

    let opened = Arc::new(ToolCall {
        task: findings.task.map(|task| task.uuid),
        ..tool_call(hook, &judge, findings, &judgment)
    });
    judge.claim(&mut published.claims, &opened.claimed, true, is_recorded);
    drop(published);
    activity.calls.open(opened.clone(), hook.has_looked);
    if let Some(agent) = activity.agents.get_mut(&report.agent()) {
        agent.note_pass(key, &opened.id);
        judgment.notices.into_iter().for_each(|notice| agent.tell_once(notice));
    }
    drop(activity);
    looks::save_activity(daemon);
    let overridden = call.git.iter().find(|git| git.effect.is_overridden).map(|git| git.effect.command.as_str());
    let removes = call.files.iter().any(|it| it.is_overridden) || call.folders.iter().any(|it| it.is_overridden);
    if let (Some(command), Some(tree)) = (overridden.or(removes.then_some("a removal of files")), hook.trees.last()) {
        let (project, peer) = (tree.place.project, opened.peer.clone());
        drop(daemon.engine.submit(RecordOverride { project, peer, command: command.into() }));
    }
    Ok(pb::Verdict::default())
}

/// Describes a call that may run, for the record.
fn tool_call(hook: &ToolHook, judge: &Judge, findings: &Findings, judgment: &Judgment) -> ToolCall {
    let ToolHook { report, call, trees, .. } = hook;
    let objected: HashSet<_> = judgment.objections.iter().filter_map(|it| Some(&it.target.as_ref()?.path)).collect();
    let written = findings.targets.iter().filter(|target| target.effect != Effect::Commit).map(|target| {
        let is_forced = target.is_overridden || objected.contains(&target.path);
        (target.path.clone(), calls::Target { effect: target.effect, excerpt: target.excerpt.clone(), is_forced })
    });
    let removed = call.folders.iter().map(|folder| (folder.path.clone(), calls::Target::new(Effect::Discard)));
    let project = report.place.iter().chain(&report.other_places).find_map(|place| judge.state.project_at(&place.root));
    ToolCall {
        id: call.reported.id.clone(),
        agent: Some(report.agent()),
        peer: project.map(|project| judge.editor_in(project).peer).unwrap_or_default(),
        task: None,
        tool: call.reported.name.clone(),
        command: call.reported.command.clone(),
        trees: trees.iter().map(|tree| tree.place.tree.clone()).collect(),
        targets: removed.chain(written).collect(),
        claimed: call.files.iter().map(|file| (file.place.root.clone(), file.edit.clone())).collect(),
        may_write_anywhere: call.reported.may_write_anywhere,
        makes_a_commit: call.reported.makes_a_commit,
        makes_a_stash: call.reported.makes_a_stash,
        opened_at: judge.now.wall,
    }
}

/// Ends a tool's call, and starts the time for which its files stay claimed. Returns the calls that ended.
pub fn after_tool(daemon: &Daemon, hook: &ToolHook) -> Vec<Arc<ToolCall>> {
    let (report, id, agent) = (&hook.report, &hook.call.reported.id, Some(hook.report.agent()));
    let is_it = |call: &ToolCall| call.id == *id && call.agent == agent;
    let (mut published, mut activity) = (daemon.engine.shared().published(), daemon.record.activity());
    let (state, now, mode) = (published.state.clone(), daemon.engine.now(), daemon.engine.shared().guard_mode);
    if !hook.call.files.is_empty() && !activity.calls.still_open().any(|call| is_it(call)) {
        // The hook before this edit was missed, as when the daemon was down. The edit's text can still prove its
        // author.
        let findings = Findings { targets: hook.call.files.clone(), ..Findings::default() };
        let judge = Judge { mode, state: &state, activity: &activity, report, now };
        let missed = tool_call(hook, &judge, &findings, &Judgment::default());
        activity.calls.open(missed.into(), false);
    }
    let ended = activity.calls.end(true, is_it);
    if let Some(agent) = activity.agents.get_mut(&report.agent()) {
        agent.note_end_of(id);
    }
    let judge = Judge { mode, state: &state, activity: &activity, report, now };
    for call in &ended {
        judge.claim(&mut published.claims, &call.claimed, false, false);
    }
    ended
}

/// Whether the engine has nothing to learn about this session before the guard can judge.
fn is_known_and_live(state: &State, report: &HookReport) -> bool {
    report.place.iter().chain(&report.other_places).all(|place| {
        let peer = state.project_at(&place.root).and_then(|project| project.roster.of_session(&report.session));
        peer.is_some_and(|peer| {
            peer.evidence() == Evidence::Live && peer.is_bound(Some(&report.session), report.process)
        })
    })
}
