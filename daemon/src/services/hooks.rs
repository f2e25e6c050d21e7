//! Answers the agent CLIs' hooks.

use std::{path::Path, time::Duration};

use hcc_platform::locate;
use hcc_proto::{Code, Result, limits, pb, pb::Moment, text};

use crate::{
    domain::{ids::ProjectId, input, peers::Session, time::Uptime},
    engine::{
        commands::hooks::{Confirm, HookReport},
        handle::EngineHandle,
    },
    host::{
        git, process,
        tree::{ProjectLocation, Roots},
    },
    render::route::Route,
    services::{
        Daemon, discards, guard, off_thread, remote_paths, remote_paths::mapped, requests, requests::Origin,
        shell_targets,
    },
};

/// The longest path of `hccctl` that is shown to a model. A longer one would crowd its context.
const PROGRAM_BYTES: usize = 200;
/// How long the daemon waits for the engine's answer to a hook. The hook itself gives up after 850 ms.
const CONTEXT_TIMEOUT: Duration = Duration::from_millis(750);

/// Handles one hook call, and returns the guard's denial or the text for the agent's model, if there is either.
pub async fn report(daemon: &Daemon, origin: Origin, mut request: pb::ReportRequest) -> Result<pb::Verdict> {
    let (Origin { pid, is_remote, .. }, roots) = (origin, daemon.engine.roots());
    let (received_at, deadline) = (daemon.engine.now().uptime, tokio::time::Instant::now() + CONTEXT_TIMEOUT);
    let mapping = remote_paths::localize_hook(daemon, request.call.get_or_insert_default(), is_remote).await?;
    if is_remote && mapping.is_none() {
        return Ok(pb::Verdict::default());
    }
    request.paths = mapped(mapping.as_ref(), request.paths);
    let written = mapped(mapping.as_ref(), std::mem::take(&mut request.shell_writes));
    let removed = mapped(mapping.as_ref(), std::mem::take(&mut request.shell_removals));
    written.iter().chain(&removed).try_for_each(|path| limits::PATH.check("path", path.len()))?;
    let mut discards = std::mem::take(&mut request.discards);
    // git can only be asked about directories that have the same path on this host.
    discards.retain(|discard| mapping.as_ref().is_none_or(|to| to.path(&discard.dir).as_ref() == Some(&discard.dir)));
    let engine = daemon.engine.clone();
    let gathering = off_thread(move || {
        let mut report = gather(request, pid, &roots, received_at)?;
        report.edits.extend(shell_targets::find(&engine, &report, &written, &removed));
        Ok(report)
    });
    let mut report = gathering.await?;
    let loss = discards::loss(daemon, &report, discards).await?;
    if let Some(place) = report.place.as_ref().filter(|_| report.moment == Moment::Start && !is_remote) {
        report.branch = git::branch(&place.tree).await;
    }
    match report.moment {
        Moment::BeforeTool => return Ok(guard::before_tool(&daemon.engine, report, loss).await),
        Moment::AfterTool => guard::after_tool(&daemon.engine, &report),
        _ => {}
    }
    let mut answer = Box::pin(daemon.engine.submit(report.clone()));
    match tokio::time::timeout_at(deadline, &mut answer).await {
        Ok(verdict) => verdict,
        // The engine is busy. It still gets the report, and the agent hears its news from a later hook.
        Err(_) => {
            tokio::spawn(take_back(daemon.engine.clone(), report, answer));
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
    call.root.iter().chain([&call.cwd]).find_map(|dir| ProjectLocation::of(roots, &locate::resolve(dir.as_ref())))
}

/// Checks a hook's request, and resolves its paths and processes. It blocks.
fn gather(request: pb::ReportRequest, hook_pid: Option<u32>, roots: &Roots, received_at: Uptime) -> Result<HookReport> {
    let moment = request.moment();
    if moment == Moment::Unspecified {
        return Err(Code::BadArgs.because("the report names no moment that this hccd knows"));
    }
    let (call, session) = (request.call.unwrap_or_default(), requests::session(&request.session.unwrap_or_default())?);
    call.root.iter().chain([&call.cwd]).try_for_each(|path| limits::PATH.check("path", path.len()))?;
    let ancestors = || hook_pid.into_iter().flat_map(process::lineage).skip(1).map(|ancestor| ancestor.process);
    let program = Some(request.program.as_str()).filter(|program| (1..=PROGRAM_BYTES).contains(&program.len()));
    Ok(HookReport {
        received_at,
        moment,
        place: session_place(roots, &call),
        edits: requests::targets(roots, Path::new(&call.cwd), &request.paths)?,
        process: request.provider_pid.and_then(|pid| ancestors().find(|ancestor| ancestor.pid == pid)),
        process_is_shared: request.provider_is_shared,
        // The ancestors of a provider process that sessions share belong to another session.
        lineage: if moment == Moment::Start && !request.provider_is_shared {
            ancestors().collect()
        } else {
            Vec::new()
        },
        branch: None,
        // A bad name must not switch the guard off.
        env_peer: call.env_peer.as_deref().and_then(|name| input::local_peer(name).ok()),
        reaches_model: request.reaches_model,
        route: if request.use_mcp { Route::Mcp } else { Route::Shell(text::shell_word(program.unwrap_or("hccctl"))) },
        session,
    })
}
