//! Answers the agent CLIs' hooks.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use hcc_platform::locate;
use hcc_proto::{Code, Result, limits, pb, pb::Moment, text};
use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};

use crate::{
    domain::{edits::calls::ToolCall, ids::ProjectId, input, peers::Session, time::Uptime},
    engine::{
        commands::hooks::{Confirm, HookReport},
        handle::EngineHandle,
    },
    host::{
        git, process,
        tree::{ProjectLocation, Roots},
    },
    record::tree::Location,
    render::route::Route,
    services::{
        Daemon, agents,
        changes::looks,
        conflicts, guard,
        guard::{ToolHook, targets::ResolvedCall},
        off_thread, remote_paths, remote_sessions, requests,
        requests::Origin,
    },
};

/// The longest path of `hccctl` that is shown to a model. A longer one would crowd its context.
const PROGRAM_BYTES: usize = 200;
/// How long a hook waits for the record to store the latest changes.
const RECORD_TIMEOUT: Duration = Duration::from_millis(400);
/// How long the daemon waits for the engine's answer to a hook. The hook itself gives up after 850 ms.
const CONTEXT_TIMEOUT: Duration = Duration::from_millis(750);

/// Handles one hook call, and returns the guard's denial or the text for the agent's model, if there is either.
pub async fn report(
    daemon: &Daemon,
    origin: Origin,
    mut request: pb::ReportRequest,
    may_see_contents: bool,
) -> Result<pb::Verdict> {
    let (Origin { pid, is_remote, .. }, arrived) = (origin, Instant::now());
    let mapping = remote_paths::localize_hook(daemon, request.call.get_or_insert_default(), is_remote).await?;
    if is_remote && mapping.is_none() {
        return Ok(pb::Verdict::default());
    }
    let remote_process = request.call.as_ref().and_then(|call| call.agent_process.as_deref()).filter(|_| is_remote);
    let remote_process = remote_process.map(remote_sessions::process_name).transpose()?;
    if let (Some(mapping), Some(tool)) = (&mapping, &mut request.tool) {
        mapping.localize_tool(tool);
    }
    // A remote caller's changes are recorded only if it works in this host's own folder, as through a bind mount.
    let is_recorded = mapping.is_none_or(|mapping| mapping.is_same_folder());
    let (handle, received_at, (sender, gathered)) = (daemon.clone(), daemon.engine.now().uptime, oneshot::channel());
    // One thread resolves the hook's paths and looks at its trees, since waking another would cost more than either.
    let looking = off_thread(move || {
        let (mut report, call) = gather(&handle, request, pid, received_at)?;
        report.remote_process = remote_process;
        let own = report.place.iter().map(Location::top_of).chain(call.trees.iter().cloned());
        let trees = if is_recorded { own.collect() } else { Vec::new() };
        let mut hook = ToolHook { report, call, arrived, trees, may_see_contents, has_looked: false };
        let (targets, ended) = note_calls(&handle, &mut hook);
        let trees = hook.trees.clone();
        let _ = sender.send(hook);
        Ok(looks::look(&handle, &trees, targets, ended))
    });
    let finishing = async {
        if let Some(waiting) = looking.await? {
            let _ = waiting.await;
        }
        Result::<()>::Ok(())
    };
    let has_looked = timeout_at(arrived + RECORD_TIMEOUT, finishing).await.ok().transpose()?.is_some();
    let mut hook = gathered.await.map_err(|_| Code::BadArgs.because("the hook's report could not be read in time"))?;
    hook.has_looked = has_looked;
    let own_tree =
        hook.report.place.as_ref().and_then(|own| daemon.record.open_trees(|tree| tree.dir == own.tree).pop());
    let head = own_tree.filter(|_| has_looked && is_recorded).and_then(|tree| tree.view().head.clone());
    hook.report.branch = head.map(|head| head.branch);
    if hook.report.moment == Moment::BeforeTool {
        return Ok(guard::before_tool(daemon, hook).await);
    }
    let ToolHook { mut report, call, trees, .. } = hook;
    let lacks_branch = report.branch.is_none() && report.moment == Moment::Start && !is_remote;
    if let Some(place) = report.place.as_ref().filter(|_| lacks_branch) {
        report.branch = git::branch(&place.tree).await.ok();
    }
    // The look came first, so that mail which it has sent this agent is part of the answer.
    let verdict = ask_engine(daemon, &report, arrived + CONTEXT_TIMEOUT).await;
    // A session that has ended has its trees closed, and a check would open them again.
    if !matches!(report.moment, Moment::End | Moment::Clearing) {
        trees.iter().for_each(|tree| conflicts::check_soon(daemon, tree.place.project));
    }
    let stream = |(place, process): (&ProjectLocation, &String)| {
        remote_sessions::stream_of(daemon, place.project, &report.session, process)
    };
    let needs_keep_alive = report.place.as_ref().zip(report.remote_process.as_ref()).and_then(stream) == Some(None);
    Ok(pb::Verdict { needs_keep_alive, ..agents::add_news(daemon, &report, &trees, &call.reads, verdict)? })
}

/// Returns the files that a hook's tool is about to write, and the calls that the hook ends. The trees of those calls
/// are added to the hook's.
fn note_calls(daemon: &Daemon, hook: &mut ToolHook) -> (Vec<PathBuf>, Vec<Arc<ToolCall>>) {
    let mut ended = agents::note_hook(daemon, &hook.report);
    match hook.report.moment {
        Moment::BeforeTool => return (hook.call.files.iter().map(|file| file.path.clone()).collect(), ended),
        Moment::AfterTool => ended.extend(guard::after_tool(daemon, hook)),
        _ => {}
    }
    // A script may have removed another worktree of the project.
    if let (Some(script), Some(own)) = (ended.iter().find(|call| call.may_write_anywhere), &hook.report.place) {
        let others = daemon.record.open_trees(|tree| tree.place.project == own.project && tree.place.tree != own.tree);
        for gone in others.iter().map(|tree| &tree.location).filter(|tree| !tree.dir.exists()) {
            daemon.record.activity().calls.extend_to(script, &gone.place.tree);
            hook.trees.push(gone.clone());
        }
    }
    let of_calls = daemon.record.open_trees(|tree| ended.iter().any(|call| call.trees.contains(&tree.place.tree)));
    hook.trees.extend(of_calls.iter().map(|tree| tree.location.clone()));
    (Vec::new(), ended)
}

/// Passes a report to the engine, and returns its mail and status for the agent.
async fn ask_engine(daemon: &Daemon, report: &HookReport, deadline: Instant) -> Result<pb::Verdict> {
    let mut answer = Box::pin(daemon.engine.submit(report.clone()));
    match timeout_at(deadline, &mut answer).await {
        Ok(verdict) => verdict,
        // The engine is busy. It still gets the report, and the agent hears its news from a later hook.
        Err(_) => {
            tokio::spawn(take_back(daemon.engine.clone(), report.clone(), answer));
            Ok(pb::Verdict::default())
        }
    }
}

/// Tells the engine that its late answer never reached the agent.
async fn take_back(
    engine: EngineHandle,
    report: HookReport,
    answer: impl Future<Output = Result<pb::Verdict>>,
) -> Result<()> {
    let (pb::Verdict { context: Some(_), shown, previewed, .. }, Some(place)) = (answer.await?, &report.place) else {
        return Ok(());
    };
    let request = pb::ConfirmRequest { delivered: false, shown, previewed, ..Default::default() };
    engine.submit_when_room(Confirm { project: place.project, session: report.session.clone(), request }).await?;
    // The engine meant to keep the agent going with its mail, but the agent has stopped.
    if report.moment == Moment::Stop {
        engine.submit_when_room(HookReport { moment: Moment::Idle, ..report }).await?;
    }
    Ok(())
}

/// Finds a session's project. Outside every project that is [`ProjectId::NONE`], which knows no session.
pub async fn locate_session(
    daemon: &Daemon,
    call: Option<pb::Call>,
    session: Option<pb::Session>,
    is_remote: bool,
) -> Result<(ProjectId, Session)> {
    let (roots, mut call) = (daemon.engine.roots(), call.unwrap_or_default());
    let is_known = remote_paths::localize_hook(daemon, &mut call, is_remote).await?.is_some() || !is_remote;
    let place = off_thread(move || Ok(session_place(&roots, &call).filter(|_| is_known))).await?;
    Ok((place.map(|place| place.project).unwrap_or_default(), requests::session(&session.unwrap_or_default())?))
}

/// Finds the project of a hook's directory. That need not exist, since an agent may have deleted its working directory.
fn session_place(roots: &Roots, call: &pb::Call) -> Option<ProjectLocation> {
    let place = |dir: &String| ProjectLocation::of(roots, &locate::resolve(dir.as_ref()));
    match (call.root.as_ref().and_then(place), place(&call.cwd)) {
        // The root chooses the project, and the directory the worktree.
        (Some(root), Some(here)) if root.project == here.project => Some(here),
        (root, here) => root.or(here),
    }
}

/// Checks a hook's request, and resolves its paths and processes. It blocks.
fn gather(
    daemon: &Daemon,
    request: pb::ReportRequest,
    hook_pid: Option<u32>,
    received_at: Uptime,
) -> Result<(HookReport, ResolvedCall)> {
    let (moment, roots) = (request.moment(), &daemon.engine.roots());
    if moment == Moment::Unspecified {
        return Err(Code::BadArgs.because("the report names no moment that this hccd knows"));
    }
    let (call, session) = (request.call.unwrap_or_default(), requests::session(&request.session.unwrap_or_default())?);
    call.root.iter().chain([&call.cwd]).try_for_each(|path| limits::PATH.check("path", path.len()))?;
    let ancestors = || hook_pid.into_iter().flat_map(process::lineage).skip(1).map(|ancestor| ancestor.process);
    let program = Some(request.program.as_str()).filter(|program| (1..=PROGRAM_BYTES).contains(&program.len()));
    daemon.record.restore_activity();
    let (place, tool) = (
        session_place(roots, &call),
        ResolvedCall::new(&daemon.record, roots, Path::new(&call.cwd), request.tool.unwrap_or_default())?,
    );
    let mut other_places: Vec<ProjectLocation> = Vec::new();
    for other in tool.trees.iter().map(|tree| &tree.place) {
        if place.iter().chain(&other_places).all(|known| known.project != other.project) {
            other_places.push(other.clone());
        }
    }
    let report = HookReport {
        received_at,
        moment,
        place,
        other_places,
        subagent: request.subagent.map(|id| text::clip(&id, limits::NAME.bytes).into()),
        process: request.provider_pid.and_then(|pid| ancestors().find(|ancestor| ancestor.pid == pid)),
        process_is_shared: request.provider_is_shared,
        // The ancestors of a provider process that sessions share belong to another session.
        lineage: if matches!(moment, Moment::Start | Moment::Cleared) && !request.provider_is_shared {
            ancestors().collect()
        } else {
            Vec::new()
        },
        branch: None,
        remote_process: None,
        // A bad name must not switch the guard off.
        env_peer: call.env_peer.as_deref().and_then(|name| input::local_peer(name).ok()),
        reaches_model: request.reaches_model,
        route: if request.use_mcp { Route::Mcp } else { Route::Shell(text::shell_word(program.unwrap_or("hccctl"))) },
        session,
        detail: request.detail.map(|detail| text::one_line(&detail, limits::TITLE.bytes)),
    };
    Ok((report, tool))
}
