//! The gRPC services. They gather facts, call the arbiter or read the store, and decide nothing.

pub mod arrival;
pub mod auth;
pub mod board;
pub mod daemon;
pub mod data;
pub mod deciding;
pub mod discards;
pub mod elsewhere;
pub mod gc;
pub mod hooks;
pub mod import;
pub mod layers;
pub mod lock_waits;
pub mod locks;
pub mod lookups;
pub mod mail;
pub mod peers;
pub mod scrape;
pub mod streams;
pub mod surroundings;
pub mod sync;
pub mod tasks;
pub mod terminals;
pub mod tokens;
pub mod wakes;

use std::{
    net::SocketAddr,
    sync::{Arc, OnceLock},
};

use hcc_platform::data_dir::DataDir;
use hcc_proto::{Code, HasCall, Result, Rpc, limits, pb};
use tokio::sync::{Mutex, Semaphore};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, service::Routes};

use crate::{
    engine::{Command, EngineHandle},
    host::certificate::Certificate,
    store::Readers,
    sync::Pair,
    transport::{console, grpc::auth::Authenticator},
};

pub type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Api(Arc<Parts>);

pub struct Parts {
    pub engine: EngineHandle,
    readers: Readers,
    pair: Pair,
    data_dir: DataDir,
    pub stop: CancellationToken,
    pub keys: Authenticator,
    pub certificate: Certificate,
    /// Where it listens for remote callers.
    pub remote: OnceLock<SocketAddr>,
    lookups: lookups::Lookups,
    streams: Arc<Semaphore>,
    /// Terminals are changed one at a time, since each change is several steps outside the queue.
    terminal_changes: Mutex<()>,
}

impl std::ops::Deref for Api {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Api {
    pub fn new(
        engine: EngineHandle,
        readers: Readers,
        pair: Pair,
        data_dir: DataDir,
        stop: CancellationToken,
        owners_token: &str,
        certificate: Certificate,
    ) -> Self {
        let api = Self(Arc::new(Parts {
            keys: Authenticator::new(engine.clone(), owners_token),
            engine,
            readers,
            pair,
            data_dir,
            stop,
            certificate,
            remote: OnceLock::new(),
            lookups: Default::default(),
            streams: Arc::new(Semaphore::new(limits::STREAMS)),
            terminal_changes: Mutex::default(),
        }));
        tokio::spawn(api.stop.clone().run_until_cancelled_owned(api.clone().collect_now_and_then()));
        api
    }

    /// For a request that is its own command.
    async fn write<C: Command + Rpc + HasCall>(&self, request: Request<C>) -> Reply<<C as Command>::Reply> {
        let (context, command) = self.arrive_to_write(request).await?;
        reply(self.engine.command(context.caller, command).await)
    }

    /// Every service, behind the layers.
    pub fn grpc(&self) -> anyhow::Result<axum::Router> {
        macro_rules! service {
            ($server:ty) => {
                <$server>::new(self.clone()).max_decoding_message_size(limits::REQUEST.bytes)
            };
        }
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(hcc_proto::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
        };
        let routes = Routes::new(service!(pb::daemon_server::DaemonServer<Api>))
            .add_service(service!(pb::peers_server::PeersServer<Api>))
            .add_service(service!(pb::locks_server::LocksServer<Api>))
            .add_service(service!(pb::tasks_server::TasksServer<Api>))
            .add_service(service!(pb::mail_server::MailServer<Api>))
            .add_service(service!(pb::board_server::BoardServer<Api>))
            .add_service(service!(pb::hooks_server::HooksServer<Api>))
            .add_service(service!(pb::terminals_server::TerminalsServer<Api>))
            .add_service(service!(pb::sync_server::SyncServer<Api>))
            .add_service(service!(pb::data_server::DataServer<Api>))
            .add_service(service!(pb::tokens_server::TokensServer<Api>))
            .add_service(pb::console_server::ConsoleServer::new(console::Switch::new(self.clone())))
            .add_service(tonic_health::server::health_reporter().1)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        Ok(layers::guarded(routes.into_axum_router(), self.keys.clone()).with_state(()))
    }
}

pub fn reply<T>(outcome: Result<T>) -> Reply<T> {
    Ok(Response::new(outcome?))
}

/// For work on the file system, which can hang.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Code::Internal.because(error.to_string()))?
}
