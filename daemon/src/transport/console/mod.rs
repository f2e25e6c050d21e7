//! Opens and closes the web console, and defines its routes. Its front end is in `daemon/console`.

pub mod assets;
pub mod calls;
pub mod commit;
pub mod gate;
pub mod replies;
pub mod site;
pub mod sockets;
pub mod terminal;

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    middleware::from_fn_with_state,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use hcc_platform::tls::read_pem;
use hcc_proto::{Code, Failure, Result, limits, pb};
use http::StatusCode;
use rustls::pki_types::CertificateDer;
use serde_json::json;
use tokio::{
    sync::{Mutex, Semaphore},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Status};

use crate::{
    domain::secret::Digest,
    host,
    host::{certificate::Certificate, listen::Listener},
    services::Daemon,
    transport::{
        console::{gate::Sessions, replies::RecentReplies, site::Site},
        middleware::auth::Authenticator,
    },
};

const SHORTEST_TOKEN: usize = 16;
const SOCKETS: usize = 64;

/// The `Console` service.
pub struct ConsoleService {
    backend: Backend,
    certificate: Certificate,
    open: Mutex<Option<(Arc<Console>, JoinHandle<()>)>>,
}

/// What the console's routes call.
#[derive(Clone)]
struct Backend {
    daemon: Daemon,
    /// The gRPC services, behind their middleware.
    api: Router,
    authenticator: Authenticator,
}

/// A console that is open.
pub struct Console {
    backend: Backend,
    site: Site,
    certificate: Option<CertificateDer<'static>>,
    link_token: Digest,
    sessions: Sessions,
    /// The proofs of the sessions that ended when this console replaced another, so that their pages can be told why.
    replaced_proofs: Vec<Digest>,
    replies: RecentReplies,
    launches: BTreeMap<String, pb::Launch>,
    hccctl: Option<pb::Launch>,
    sockets: Arc<Semaphore>,
    closed: CancellationToken,
}

impl ConsoleService {
    pub fn new(daemon: Daemon, api: Router, authenticator: Authenticator, certificate: Certificate) -> Self {
        Self { backend: Backend { daemon, api, authenticator }, certificate, open: Mutex::default() }
    }

    async fn open(&self, request: pb::OpenConsoleRequest) -> Result<pb::ConsoleLink> {
        assets::check_bundled()?;
        let mut site = Site::of(&request)?;
        let token = request.token.unwrap_or_else(new_secret);
        if token.chars().count() < SHORTEST_TOKEN {
            return Err(Code::BadArgs
                .because(format!("the token opens a shell, so it needs at least {SHORTEST_TOKEN} characters")));
        }
        let tls = site.tls.then(|| self.certificate.follow()).transpose();
        let tls = tls.map_err(|error| Code::BadSettings.because(format!("{error:#}")))?;
        let chain = site.tls.then(|| read_pem(&self.certificate.path())).transpose()?;

        let mut open = self.open.lock().await;
        let replaced_proofs = open.as_ref().map(|(old, _)| old.sessions.open_proofs()).unwrap_or_default();
        let ended_sessions = replaced_proofs.len() as u32;
        // The old console is closed first only if it has the same port. Otherwise it stays if the new one cannot
        // listen.
        close(open.take_if(|(old, _)| old.site.address.port() == site.address.port())).await;
        let listener = Listener::bind(site.address, tls).await?;
        close(open.take()).await;
        site.address = listener.address;
        let link = site.link(&host::full_name(), &token);
        let console = Arc::new(Console {
            backend: self.backend.clone(),
            site,
            certificate: chain.and_then(|(chain, _)| chain.into_iter().next()),
            link_token: Digest::of(token.as_bytes()),
            sessions: Sessions::default(),
            replaced_proofs,
            replies: RecentReplies::default(),
            launches: request.launches,
            hccctl: request.hccctl,
            sockets: Arc::new(Semaphore::new(SOCKETS)),
            closed: self.backend.daemon.stop.child_token(),
        });
        tracing::info!(address = %listener.address, "the console is open");
        *open = Some((console.clone(), tokio::spawn(listener.serve(routes(&console), console.closed.clone()))));
        Ok(pb::ConsoleLink { url: Some(link), ended_sessions })
    }
}

/// Closes a console, and returns once its port is free.
async fn close(open: Option<(Arc<Console>, JoinHandle<()>)>) {
    if let Some((console, serving)) = open {
        console.closed.cancel();
        let _ = serving.await;
    }
}

fn routes(console: &Arc<Console>) -> Router {
    Router::new()
        .route("/api/session", get(gate::describe).delete(gate::sign_out))
        .route("/api/call/{service}/{method}", post(calls::call).layer(DefaultBodyLimit::max(limits::REQUEST.bytes)))
        .route("/api/changes", get(sockets::changes))
        .route("/api/terminal", get(terminal::attach))
        .route_layer(from_fn_with_state(console.clone(), gate::require_session))
        .route("/api/sign-in", post(gate::sign_in).layer(DefaultBodyLimit::max(limits::PATH.bytes)))
        .route("/", get(assets::page))
        .route("/{file}", get(assets::file))
        .layer(from_fn_with_state(console.clone(), gate::require_own_site))
        .with_state(console.clone())
}

pub fn new_secret() -> String {
    hex::encode(host::random_secret::<24>())
}

/// A failure as an HTTP response for the page.
pub struct Refusal(Failure);

impl<F: Into<Failure>> From<F> for Refusal {
    fn from(failure: F) -> Self {
        Self(failure.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self.0.code {
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        let Failure { code, message, extras } = self.0;
        (status, Json(json!({"code": code.to_string(), "message": message, "extras": extras}))).into_response()
    }
}

#[tonic::async_trait]
impl pb::console_server::Console for ConsoleService {
    async fn open_console(
        &self,
        request: Request<pb::OpenConsoleRequest>,
    ) -> Result<tonic::Response<pb::ConsoleLink>, Status> {
        Ok(self.open(request.into_inner()).await?.into())
    }

    async fn close_console(
        &self,
        _: Request<pb::CloseConsoleRequest>,
    ) -> Result<tonic::Response<pb::ConsoleLink>, Status> {
        let open = self.open.lock().await.take();
        let ended_sessions = open.as_ref().map_or(0, |(console, _)| console.sessions.open_proofs().len() as u32);
        close(open).await;
        Ok(pb::ConsoleLink { url: None, ended_sessions }.into())
    }
}
