//! The `Hooks` service.

use std::path::Path;

use hcc_proto::{
    Code, Result, limits, locate,
    pb::{self, Moment},
    text,
};
use tonic::Request;

use super::{Api, Reply, arrival, off_thread, reply};
use crate::{
    arbiter::hooks::{Confirm, GuardOnly, Report, Target},
    host::{
        git, process,
        tree::{self, Place, Roots},
    },
    rules::input,
};

/// Longer than this, the program's path would crowd the context.
const PROGRAM_BYTES: usize = 200;

#[tonic::async_trait]
impl pb::hooks_server::Hooks for Api {
    async fn report(&self, request: Request<pb::ReportRequest>) -> Reply<pb::Verdict> {
        let (pid, roots) = (arrival::caller_pid(&request), self.arbiter.roots());
        let mut report = off_thread(move || gather(request.into_inner(), pid, &roots)).await?;
        if let Some(place) = report.place.as_ref().filter(|_| report.moment == Moment::Start) {
            report.branch = git::branch(&place.tree).await;
        }
        let guard_only = (report.moment == Moment::BeforeTool).then(|| GuardOnly(report.clone()));
        match (self.arbiter.submit(report).await, guard_only) {
            (Err(failure), Some(guard_only)) => {
                let denial = self.arbiter.submit(guard_only).await?.ok_or(failure)?;
                reply(Ok(pb::Verdict { denial: Some(denial), ..pb::Verdict::default() }))
            }
            (outcome, _) => reply(outcome),
        }
    }

    async fn confirm(&self, request: Request<pb::ConfirmRequest>) -> Reply<pb::Done> {
        let (mut request, roots) = (request.into_inner(), self.arbiter.roots());
        limits::check_items("messages", request.shown.len() + request.previewed.len())?;
        let (call, session) =
            (request.call.take().unwrap_or_default(), arrival::session(&request.session.take().unwrap_or_default())?);
        let Some(place) = off_thread(move || Ok(session_place(&roots, &call))).await? else {
            return reply(Ok(pb::Done {}));
        };
        reply(self.arbiter.submit(Confirm { project: place.project, session, request }).await)
    }
}

/// The directory need not exist: an agent may have deleted the one it stands in.
fn session_place(roots: &Roots, call: &pb::Call) -> Option<Place> {
    call.root.iter().chain([&call.cwd]).find_map(|dir| Place::of(roots, &locate::resolve(dir.as_ref())))
}

fn gather(request: pb::ReportRequest, hook_pid: Option<u32>, roots: &Roots) -> Result<Report> {
    let moment = request.moment();
    if moment == Moment::Unspecified {
        return Err(Code::BadArgs.because("the report names no moment that this hccd knows"));
    }
    let (call, session) = (request.call.unwrap_or_default(), arrival::session(&request.session.unwrap_or_default())?);
    limits::check_items("paths", request.paths.len())?;
    for path in request.paths.iter().chain(&call.root).chain([&call.cwd]) {
        limits::PATH.check("path", path.len())?;
    }
    let target = |path: &String| {
        let (place, edit) = tree::edit(roots, Path::new(&call.cwd), path)?;
        let from_anywhere = place.tree.join(&edit.file.text).display().to_string();
        Some(Target { place, edit, path: from_anywhere })
    };
    Ok(Report {
        moment,
        place: session_place(roots, &call),
        edits: request.paths.iter().filter_map(target).collect(),
        process: hook_pid.and_then(|pid| process::provider_of_hook(pid, &session.provider, request.provider_pid)),
        branch: None,
        // A bad name must not switch the guard off.
        env_peer: call.env_peer.as_deref().and_then(|name| input::peer_name(name).ok()).map(String::from),
        reaches_model: request.reaches_model,
        program: text::shell_word(
            Some(request.program.as_str())
                .filter(|program| (1..=PROGRAM_BYTES).contains(&program.len()))
                .unwrap_or("hccctl"),
        ),
        session,
    })
}
