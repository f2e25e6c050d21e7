//! Serves HTTP on a TCP port. Anybody may connect, so connections are limited in number and must authenticate soon.

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use hcc_proto::{Failure, Result};
use hyper::body::Incoming;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use rustix::process::{Resource, getrlimit};
use rustls::ServerConfig;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, watch},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{either::Either, sync::CancellationToken};
use tower::{Service, ServiceExt};

const MAX_CONNECTIONS: u64 = 1024;
const HANDSHAKE_WITHIN: Duration = Duration::from_secs(5);
/// A connection that has not authenticated within this time is closed.
const ADMITTED_WITHIN: Duration = Duration::from_secs(10);
const CLOSED_WITHIN: Duration = Duration::from_secs(2);
/// The pause after a failed accept. Without it, the loop would spin while the process is out of descriptors.
pub const REST_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(20);

/// A request extension that marks a request as having come over TCP, and says whether its connection has authenticated.
#[derive(Clone)]
pub struct RemoteConnection(Arc<AtomicBool>);

impl RemoteConnection {
    /// Marks the request's connection as authenticated, so that it may stay open.
    pub fn admit(extensions: &http::Extensions) {
        extensions.get::<Self>().iter().for_each(|visitor| visitor.0.store(true, Ordering::Relaxed));
    }
}

/// A bound TCP port, with or without TLS.
pub struct Listener {
    pub address: SocketAddr,
    socket: TcpListener,
    tls: Option<watch::Receiver<Arc<ServerConfig>>>,
    /// An HTTP/2 connection that is silent for this long is pinged, and has twice as long to answer.
    pub keep_alive: Duration,
}

impl Listener {
    pub async fn bind(address: SocketAddr, tls: Option<watch::Receiver<Arc<ServerConfig>>>) -> Result<Self> {
        let cannot = |error| Failure::io(format!("cannot listen on {address}"), error);
        let socket = TcpListener::bind(address).await.map_err(cannot)?;
        Ok(Self { address: socket.local_addr().map_err(cannot)?, socket, tls, keep_alive: Duration::from_secs(30) })
    }

    /// Serves connections until `stop`. The port is free when this returns or is dropped, and open connections end soon
    /// after `stop`.
    pub async fn serve<S, B>(self, service: S, stop: CancellationToken)
    where
        S: Service<http::Request<Incoming>, Response = http::Response<B>, Error = Infallible, Future: Send>,
        S: Clone + Send + Sync + 'static,
        B: http_body::Body<Data: Send, Error: Into<tower::BoxError>> + Send + 'static,
    {
        // Most file descriptors are left for local callers and the database.
        let room = getrlimit(Resource::Nofile).current.map_or(MAX_CONNECTIONS, |files| MAX_CONNECTIONS.min(files / 8));
        let places = Arc::new(Semaphore::new(room as usize));
        let next = || async { (places.clone().acquire_owned().await, self.socket.accept().await) };
        while let Some((place, accepted)) = stop.run_until_cancelled(next()).await {
            let Ok((socket, _)) = accepted else {
                sleep(REST_AFTER_FAILED_ACCEPT).await;
                continue;
            };
            let (tls, service, stop) =
                (self.tls.as_ref().map(|tls| tls.borrow().clone()), service.clone(), stop.clone());
            tokio::spawn(async move {
                let _place = place;
                let (visitor, socket) = (RemoteConnection(Arc::default()), secure(socket, tls).await?);
                let is_admitted = visitor.0.clone();
                let service = hyper::service::service_fn(move |mut request: http::Request<Incoming>| {
                    request.extensions_mut().insert(visitor.clone());
                    service.clone().oneshot(request)
                });
                let mut builder = auto::Builder::new(TokioExecutor::new());
                builder.http1().timer(TokioTimer::new());
                builder
                    .http2()
                    .timer(TokioTimer::new())
                    .keep_alive_interval(self.keep_alive)
                    .keep_alive_timeout(2 * self.keep_alive);
                let mut connection =
                    std::pin::pin!(builder.serve_connection_with_upgrades(TokioIo::new(socket), service));
                let stays_a_stranger = async {
                    sleep(ADMITTED_WITHIN).await;
                    (!is_admitted.load(Ordering::Relaxed)).then_some(())
                };
                tokio::select! {
                    _ = connection.as_mut() => return Some(()),
                    Some(()) = stays_a_stranger => {}
                    () = stop.cancelled() => {}
                }
                connection.as_mut().graceful_shutdown();
                timeout(CLOSED_WITHIN, connection).await.ok().map(drop)
            });
        }
    }
}

/// Does the TLS handshake if the listener uses TLS. Returns `None` if that fails or takes too long.
async fn secure(
    socket: TcpStream,
    tls: Option<Arc<ServerConfig>>,
) -> Option<Either<TcpStream, tokio_rustls::server::TlsStream<TcpStream>>> {
    socket.set_nodelay(true).ok()?;
    let Some(tls) = tls else { return Some(Either::Left(socket)) };
    timeout(HANDSHAKE_WITHIN, TlsAcceptor::from(tls).accept(socket)).await.ok()?.ok().map(Either::Right)
}
