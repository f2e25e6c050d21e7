//! The `Hooks` service.

use hcc_proto::{limits, pb};
use tonic::Request;

use crate::{
    domain::tokens::Scope,
    engine::commands::{
        hooks::Confirm,
        keep_alive::{KeepAlive, ProcessEvent},
        wakes::WakeEnded,
    },
    services::{Daemon, hooks, remote_sessions, requests, streams, wakes},
    transport::{
        grpc::{Reply, Stream, origin, reply, reply_stream},
        middleware::auth::scope,
    },
};

pub struct HooksService {
    pub daemon: Daemon,
}

#[tonic::async_trait]
impl pb::hooks_server::Hooks for HooksService {
    type AwaitWakeStream = Stream<pb::WakeCall>;
    type KeepAliveStream = Stream<pb::Done>;

    async fn report(&self, request: Request<pb::ReportRequest>) -> Reply<pb::Verdict> {
        let may_see_contents = scope(&request) == Scope::Admin;
        reply(hooks::report(&self.daemon, origin(&request), request.into_inner(), may_see_contents).await)
    }

    async fn confirm(&self, request: Request<pb::ConfirmRequest>) -> Reply<pb::Done> {
        let (is_remote, mut request) = (origin(&request).is_remote, request.into_inner());
        limits::check_items("messages", request.shown.len() + request.previewed.len())?;
        let (project, session) =
            hooks::locate_session(&self.daemon, request.call.take(), request.session.take(), is_remote).await?;
        reply(self.daemon.engine.submit(Confirm { project, session, request }).await)
    }

    async fn await_wake(&self, request: Request<pb::AwaitWakeRequest>) -> Reply<Self::AwaitWakeStream> {
        let ((sender, stream), is_remote, request) =
            (streams::open_stream(&self.daemon)?, origin(&request).is_remote, request.into_inner());
        let (project, session) = hooks::locate_session(&self.daemon, request.call, request.session, is_remote).await?;
        tokio::spawn(wakes::await_wake(self.daemon.clone(), project, session, sender));
        reply_stream(stream)
    }

    async fn keep_alive(&self, request: Request<pb::KeepAliveRequest>) -> Reply<Self::KeepAliveStream> {
        let ((sender, stream), is_remote, request) =
            (streams::open_stream(&self.daemon)?, origin(&request).is_remote, request.into_inner());
        let process = remote_sessions::process_name(request.call.as_ref().map_or("", |call| call.agent_process()))?;
        let (project, session) = hooks::locate_session(&self.daemon, request.call, request.session, is_remote).await?;
        tokio::spawn(remote_sessions::keep_alive(self.daemon.clone(), project, session, process, sender));
        reply_stream(stream)
    }

    async fn report_exit(&self, request: Request<pb::ReportExitRequest>) -> Reply<pb::Done> {
        let pb::ReportExitRequest { session, agent_process } = request.into_inner();
        let (session, process) =
            (requests::session(&session.unwrap_or_default())?, remote_sessions::process_name(&agent_process)?);
        reply(self.daemon.engine.submit(KeepAlive { session, process, event: ProcessEvent::Exited }).await)
    }

    async fn report_wake(&self, request: Request<pb::ReportWakeRequest>) -> Reply<pb::Done> {
        let (is_remote, request) = (origin(&request).is_remote, request.into_inner());
        let (project, session) = hooks::locate_session(&self.daemon, request.call, request.session, is_remote).await?;
        reply(self.daemon.engine.submit(WakeEnded { project, session, woken: request.woken }).await)
    }
}
