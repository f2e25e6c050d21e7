//! The gRPC services. Each method unpacks its request, calls a service or the engine, and decides nothing.

pub mod board;
pub mod changes;
pub mod cluster;
pub mod daemon;
pub mod data;
pub mod hooks;
pub mod locks;
pub mod mail;
pub mod needs;
pub mod peers;
pub mod sync;
pub mod tasks;
pub mod terminals;
pub mod tokens;

use futures_util::{StreamExt, stream::BoxStream};
use hcc_proto::{HasCall, Result, Rpc, limits, pb};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, service::Routes};

use crate::{
    engine::commands::Command,
    host::{listen::RemoteConnection, socket::LocalPid},
    services::{
        Daemon,
        caller_context::CallerContextCache,
        registration, requests,
        requests::{Origin, RequestContext},
    },
    transport::grpc::{
        board::BoardService,
        changes::ChangesService,
        daemon::DaemonService,
        data::DataService,
        hooks::HooksService,
        locks::LocksService,
        mail::MailService,
        needs::NeedsService,
        peers::PeersService,
        sync::SyncService,
        tasks::TasksService,
        terminals::TerminalsService,
        tokens::{RemoteAccess, TokensService},
    },
};

pub type Reply<T> = Result<Response<T>, Status>;
pub type Stream<T> = BoxStream<'static, Result<T, Status>>;

/// Returns the routes of every `hcc.v1` service for callers except `Console`, without middleware.
pub fn routes(daemon: &Daemon, remote_access: RemoteAccess) -> Routes {
    macro_rules! server {
        ($module:ident::$server:ident, $service:expr) => {
            pb::$module::$server::new($service).max_decoding_message_size(limits::REQUEST.bytes)
        };
    }
    let daemon = || daemon.clone();
    Routes::new(server!(daemon_server::DaemonServer, DaemonService { daemon: daemon() }))
        .add_service(server!(peers_server::PeersServer, PeersService { daemon: daemon() }))
        .add_service(server!(locks_server::LocksServer, LocksService { daemon: daemon() }))
        .add_service(server!(tasks_server::TasksServer, TasksService { daemon: daemon() }))
        .add_service(server!(mail_server::MailServer, MailService { daemon: daemon() }))
        .add_service(server!(board_server::BoardServer, BoardService { daemon: daemon() }))
        .add_service(server!(needs_server::NeedsServer, NeedsService { daemon: daemon() }))
        .add_service(server!(hooks_server::HooksServer, HooksService { daemon: daemon() }))
        .add_service(server!(changes_server::ChangesServer, ChangesService { daemon: daemon() }))
        .add_service(server!(terminals_server::TerminalsServer, TerminalsService { daemon: daemon() }))
        .add_service(server!(sync_server::SyncServer, SyncService { daemon: daemon() }))
        .add_service(server!(cluster_server::ClusterServer, cluster::ClusterService { daemon: daemon() }))
        .add_service(server!(data_server::DataServer, DataService { daemon: daemon() }))
        .add_service(server!(tokens_server::TokensServer, TokensService { daemon: daemon(), remote_access }))
}

/// Says how a request reached the daemon.
pub fn origin<R>(request: &Request<R>) -> Origin {
    let extensions = request.extensions();
    Origin {
        pid: extensions.get::<LocalPid>().and_then(|pid| pid.0),
        is_remote: extensions.get::<RemoteConnection>().is_some(),
        cache: extensions.get::<CallerContextCache>().cloned().unwrap_or_default(),
    }
}

/// Finds a request's project and caller.
pub async fn unpack<R: Rpc + HasCall>(daemon: &Daemon, request: Request<R>) -> Result<(RequestContext, R)> {
    let origin = origin(&request);
    let mut request = request.into_inner();
    let call = request.call_mut().take().unwrap_or_default();
    Ok((requests::context(daemon, origin, call, R::PATH).await?, request))
}

/// Like [`unpack`], but also registers the caller's directory if it is not a project yet.
pub async fn unpack_write<R: Rpc + HasCall>(daemon: &Daemon, request: Request<R>) -> Result<(RequestContext, R)> {
    let (mut context, request) = unpack(daemon, request).await?;
    registration::register_on_first_write(daemon, &mut context).await?;
    Ok((context, request))
}

/// Runs a request whose message is itself an engine command.
pub async fn run<C: Command + Rpc + HasCall>(daemon: &Daemon, request: Request<C>) -> Reply<<C as Command>::Reply> {
    let (context, command) = unpack_write(daemon, request).await?;
    reply(daemon.engine.command(context.caller, command).await)
}

pub fn reply<T>(outcome: Result<T>) -> Reply<T> {
    Ok(Response::new(outcome?))
}

pub fn reply_stream<T: Send + 'static>(items: mpsc::Receiver<Result<T>>) -> Reply<Stream<T>> {
    Ok(Response::new(ReceiverStream::new(items).map(|item| Ok(item?)).boxed()))
}
