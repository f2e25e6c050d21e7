//! Serves HTTP/2 on the home's Unix socket.

use std::{fs, io, os::unix::fs::PermissionsExt};

use hcc_platform::data_dir::DataDir;
use hyper::{body::Incoming, server::conn::http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::UnixListener;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;

use super::{files::remove_if_present, listen::REST_AFTER_FAILED_ACCEPT};

/// In the extensions of each request that came over the socket: its process, if the daemon can see that.
#[derive(Clone, Copy)]
pub struct LocalPid(pub Option<u32>);

pub fn bind(data_dir: &DataDir) -> io::Result<UnixListener> {
    // A killed daemon leaves its socket behind. The file lock says that nobody is using it.
    remove_if_present(&data_dir.socket())?;
    let listener = data_dir.with_socket(|path| UnixListener::bind(path))?;
    fs::set_permissions(data_dir.socket(), fs::Permissions::from_mode(0o600))?;
    Ok(listener)
}

/// Until `stop`, and the end of the calls that are open then. The requests of a connection share one `Extension`.
pub async fn serve<Extension: Clone + Default + Send + Sync + 'static>(
    listener: UnixListener,
    service: axum::Router,
    stop: CancellationToken,
) {
    let connections = TaskTracker::new();
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let Ok((socket, _)) = accepted else {
            tokio::time::sleep(REST_AFTER_FAILED_ACCEPT).await;
            continue;
        };
        // The kernel says 0 for a process of another namespace.
        let pid = socket.peer_cred().ok().and_then(|peer| u32::try_from(peer.pid()?).ok()).filter(|pid| *pid != 0);
        let (service, stop, shared) = (service.clone(), stop.clone(), Extension::default());
        let service = hyper::service::service_fn(move |mut request: http::Request<Incoming>| {
            request.extensions_mut().insert(LocalPid(pid));
            request.extensions_mut().insert(shared.clone());
            service.clone().oneshot(request)
        });
        connections.spawn(async move {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            let mut connection =
                std::pin::pin!(builder.max_concurrent_streams(None).serve_connection(TokioIo::new(socket), service));
            if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}
