//! The `Hooks` service.

use std::path::Path;

use hcc_platform::locate;
use hcc_proto::{
    Code, Result, limits,
    pb::{
        Moment, {self},
    },
    text,
};
use tonic::Request;
use uuid::Uuid;

use crate::{
    domain::{input, peers::Session},
    engine::{
        edits::GuardOnly,
        hooks::{Confirm, Report},
        wakes::Ended,
    },
    host::{
        git, process,
        tree::{ProjectLocation, Roots},
    },
    render::route::Route,
    transport::grpc::{Api, Reply, arrival, arrival::is_remote, elsewhere::mapped, off_thread, reply, streams::Stream},
};

/// Longer than this, the program's path would crowd the context.
const PROGRAM_BYTES: usize = 200;

#[tonic::async_trait]
impl pb::hooks_server::Hooks for Api {
    type AwaitWakeStream = Stream<pb::WakeCall>;

    async fn report(&self, request: Request<pb::ReportRequest>) -> Reply<pb::Verdict> {
        let (pid, is_remote, roots) = (arrival::caller_pid(&request), is_remote(&request), self.engine.roots());
        let mut request = request.into_inner();
        let mapping = self.localize(request.call.get_or_insert_default(), is_remote).await?;
        if is_remote && mapping.is_none() {
            return reply(Ok(pb::Verdict::default()));
        }
        request.paths = mapped(mapping.as_ref(), request.paths);
        let mut discards = std::mem::take(&mut request.discards);
        // Git can be asked only about a tree that is here.
        discards
            .retain(|discard| mapping.as_ref().is_none_or(|to| to.path(&discard.dir).as_ref() == Some(&discard.dir)));
        let mut report = off_thread(move || gather(request, pid, &roots)).await?;
        report.loss = self.loss(&report, discards).await?;
        if let Some(place) = report.place.as_ref().filter(|_| report.moment == Moment::Start && !is_remote) {
            report.branch = git::branch(&place.tree).await;
        }
        let guard_only = (report.moment == Moment::BeforeTool).then(|| GuardOnly(report.clone()));
        match (self.engine.submit(report).await, guard_only) {
            (Err(failure), Some(guard_only)) => {
                let denial = self.engine.submit(guard_only).await?.ok_or(failure)?;
                reply(Ok(pb::Verdict { denial: Some(denial), ..pb::Verdict::default() }))
            }
            (outcome, _) => reply(outcome),
        }
    }

    async fn confirm(&self, request: Request<pb::ConfirmRequest>) -> Reply<pb::Done> {
        let (is_remote, mut request) = (is_remote(&request), request.into_inner());
        limits::check_items("messages", request.shown.len() + request.previewed.len())?;
        let (project, session) = self.locate_session(request.call.take(), request.session.take(), is_remote).await?;
        reply(self.engine.submit(Confirm { project, session, request }).await)
    }

    async fn await_wake(&self, request: Request<pb::AwaitWakeRequest>) -> Reply<Self::AwaitWakeStream> {
        let ((sender, stream), is_remote, request) = (self.open_stream()?, is_remote(&request), request.into_inner());
        let (project, session) = self.locate_session(request.call, request.session, is_remote).await?;
        tokio::spawn(self.clone().await_alarm(project, session, sender));
        reply(Ok(stream))
    }

    async fn report_wake(&self, request: Request<pb::ReportWakeRequest>) -> Reply<pb::Done> {
        let (is_remote, request) = (is_remote(&request), request.into_inner());
        let (project, session) = self.locate_session(request.call, request.session, is_remote).await?;
        reply(self.engine.submit(Ended { project, session, woken: request.woken }).await)
    }
}

impl Api {
    /// Outside every project that is the nil one, which knows no session.
    async fn locate_session(
        &self,
        call: Option<pb::Call>,
        session: Option<pb::Session>,
        is_remote: bool,
    ) -> Result<(Uuid, Session)> {
        let (roots, mut call) = (self.engine.roots(), call.unwrap_or_default());
        let is_known = self.localize(&mut call, is_remote).await?.is_some() || !is_remote;
        let place = off_thread(move || Ok(session_place(&roots, &call).filter(|_| is_known))).await?;
        Ok((place.map(|place| place.project).unwrap_or_default(), arrival::session(&session.unwrap_or_default())?))
    }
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
    let (call, session) = (request.call.unwrap_or_default(), arrival::session(&request.session.unwrap_or_default())?);
    call.root.iter().chain([&call.cwd]).try_for_each(|path| limits::PATH.check("path", path.len()))?;
    let ancestors = || hook_pid.into_iter().flat_map(process::lineage).skip(1).map(|ancestor| ancestor.process);
    let program = Some(request.program.as_str()).filter(|program| (1..=PROGRAM_BYTES).contains(&program.len()));
    Ok(Report {
        moment,
        place: session_place(roots, &call),
        edits: arrival::targets(roots, Path::new(&call.cwd), &request.paths)?,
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
