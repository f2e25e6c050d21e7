//! Answers the agent CLIs' hooks.

use std::path::Path;

use hcc_platform::locate;
use hcc_proto::{Code, Result, limits, pb, pb::Moment, text};
use uuid::Uuid;

use crate::{
    domain::{input, peers::Session},
    engine::{edits::GuardOnly, hooks::Report},
    host::{
        git, process,
        tree::{ProjectLocation, Roots},
    },
    render::route::Route,
    services::{Daemon, discards, off_thread, remote_paths, remote_paths::mapped, requests, requests::Origin},
};

/// Longer than this, the program's path would crowd the context.
const PROGRAM_BYTES: usize = 200;

pub async fn report(daemon: &Daemon, origin: Origin, mut request: pb::ReportRequest) -> Result<pb::Verdict> {
    let (Origin { pid, is_remote, .. }, roots) = (origin, daemon.engine.roots());
    let mapping = remote_paths::localize(daemon, request.call.get_or_insert_default(), is_remote).await?;
    if is_remote && mapping.is_none() {
        return Ok(pb::Verdict::default());
    }
    request.paths = mapped(mapping.as_ref(), request.paths);
    let mut discards = std::mem::take(&mut request.discards);
    // Git can be asked only about a tree that is here.
    discards.retain(|discard| mapping.as_ref().is_none_or(|to| to.path(&discard.dir).as_ref() == Some(&discard.dir)));
    let mut report = off_thread(move || gather(request, pid, &roots)).await?;
    report.loss = discards::loss(daemon, &report, discards).await?;
    if let Some(place) = report.place.as_ref().filter(|_| report.moment == Moment::Start && !is_remote) {
        report.branch = git::branch(&place.tree).await;
    }
    let guard_only = (report.moment == Moment::BeforeTool).then(|| GuardOnly(report.clone()));
    match (daemon.engine.submit(report).await, guard_only) {
        (Err(failure), Some(guard_only)) => {
            let denial = daemon.engine.submit(guard_only).await?.ok_or(failure)?;
            Ok(pb::Verdict { denial: Some(denial), ..pb::Verdict::default() })
        }
        (outcome, _) => outcome,
    }
}

/// Outside every project that is the nil one, which knows no session.
pub async fn locate_session(
    daemon: &Daemon,
    call: Option<pb::Call>,
    session: Option<pb::Session>,
    is_remote: bool,
) -> Result<(Uuid, Session)> {
    let (roots, mut call) = (daemon.engine.roots(), call.unwrap_or_default());
    let is_known = remote_paths::localize(daemon, &mut call, is_remote).await?.is_some() || !is_remote;
    let place = off_thread(move || Ok(session_place(&roots, &call).filter(|_| is_known))).await?;
    Ok((place.map(|place| place.project).unwrap_or_default(), requests::session(&session.unwrap_or_default())?))
}

/// The directory need not exist: an agent may have deleted the one it stands in.
fn session_place(roots: &Roots, call: &pb::Call) -> Option<ProjectLocation> {
    call.root.iter().chain([&call.cwd]).find_map(|dir| ProjectLocation::of(roots, &locate::resolve(dir.as_ref())))
}

fn gather(request: pb::ReportRequest, hook_pid: Option<u32>, roots: &Roots) -> Result<Report> {
    let moment = request.moment();
    if moment == Moment::Unspecified {
        return Err(Code::BadArgs.because("the report names no moment that this hccd knows"));
    }
    let (call, session) = (request.call.unwrap_or_default(), requests::session(&request.session.unwrap_or_default())?);
    call.root.iter().chain([&call.cwd]).try_for_each(|path| limits::PATH.check("path", path.len()))?;
    let ancestors = || hook_pid.into_iter().flat_map(process::lineage).skip(1).map(|ancestor| ancestor.process);
    let program = Some(request.program.as_str()).filter(|program| (1..=PROGRAM_BYTES).contains(&program.len()));
    Ok(Report {
        moment,
        place: session_place(roots, &call),
        edits: requests::targets(roots, Path::new(&call.cwd), &request.paths)?,
        loss: None,
        process: request.provider_pid.and_then(|pid| ancestors().find(|ancestor| ancestor.pid == pid)),
        process_is_shared: request.provider_is_shared,
        // What is above a shared server belongs to another session.
        lineage: if moment == Moment::Start && !request.provider_is_shared {
            ancestors().collect()
        } else {
            Vec::new()
        },
        branch: None,
        // A bad name must not switch the guard off.
        env_peer: call.env_peer.as_deref().and_then(|name| input::peer_name(name).ok()).map(String::from),
        reaches_model: request.reaches_model,
        route: if request.use_mcp { Route::Mcp } else { Route::Shell(text::shell_word(program.unwrap_or("hccctl"))) },
        session,
    })
}
