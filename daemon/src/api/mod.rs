//! The gRPC services. They gather facts, call the arbiter or read the store, and decide nothing.

mod arrival;
mod auth;
mod board;
mod daemon;
mod data;
mod deciding;
mod discards;
mod gc;
mod hooks;
mod import;
mod lock_waits;
mod locks;
mod mail;
mod peers;
mod streams;
mod sync;
mod tasks;
mod terminals;
mod wakes;

use std::sync::Arc;

use hcc_proto::{Code, HasCall, Result, Rpc, home::Home, limits, pb};
use tokio::{
    net::UnixListener,
    sync::{Mutex, Semaphore},
};
use tokio_stream::wrappers::UnixListenerStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, service::InterceptorLayer, transport::Server};

use crate::{
    arbiter::{Arbiter, Command},
    pair::Pair,
    store::Readers,
};

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Api {
    arbiter: Arbiter,
    readers: Readers,
    pair: Pair,
    home: Home,
    stop: CancellationToken,
    streams: Arc<Semaphore>,
    /// Terminals are changed one at a time, since each change is several steps outside the queue.
    terminal_changes: Arc<Mutex<()>>,
}

impl Api {
    pub fn new(arbiter: Arbiter, readers: Readers, pair: Pair, home: Home, stop: CancellationToken) -> Self {
        Self {
            arbiter,
            readers,
            pair,
            home,
            stop,
            streams: Arc::new(Semaphore::new(limits::STREAMS)),
            terminal_changes: Arc::default(),
        }
    }

    /// For a request that is its own command.
    async fn write<C: Command + Rpc + HasCall>(&self, request: Request<C>) -> Reply<<C as Command>::Reply> {
        let (arrival, command) = self.arrive_to_write(request).await?;
        reply(self.arbiter.command(arrival.caller, command).await)
    }
}

/// Answers calls until `api` is stopped and the open ones have ended.
pub async fn serve(api: Api, listener: UnixListener, token: String) -> Result<(), tonic::transport::Error> {
    macro_rules! service {
        ($server:ty) => {
            <$server>::new(api.clone()).max_decoding_message_size(limits::REQUEST.bytes)
        };
    }
    tokio::spawn(api.stop.clone().run_until_cancelled_owned(api.clone().collect_now_and_then()));
    Server::builder()
        .layer(tower::ServiceBuilder::new().layer(InterceptorLayer::new(auth::Bearer::new(&token))))
        .add_service(service!(pb::daemon_server::DaemonServer<Api>))
        .add_service(service!(pb::peers_server::PeersServer<Api>))
        .add_service(service!(pb::locks_server::LocksServer<Api>))
        .add_service(service!(pb::tasks_server::TasksServer<Api>))
        .add_service(service!(pb::mail_server::MailServer<Api>))
        .add_service(service!(pb::board_server::BoardServer<Api>))
        .add_service(service!(pb::hooks_server::HooksServer<Api>))
        .add_service(service!(pb::terminals_server::TerminalsServer<Api>))
        .add_service(service!(pb::sync_server::SyncServer<Api>))
        .add_service(service!(pb::data_server::DataServer<Api>))
        .serve_with_incoming_shutdown(UnixListenerStream::new(listener), api.stop.cancelled())
        .await
}

fn reply<T>(outcome: Result<T>) -> Reply<T> {
    Ok(Response::new(outcome?))
}

/// For work on the file system, which can hang.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Code::Internal.because(error.to_string()))?
}
