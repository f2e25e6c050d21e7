//! Serves HTTP/2 on the daemon's Unix socket.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
    time::Duration,
};

use hcc_platform::data_dir::DataDir;
use hyper::{body::Incoming, server::conn::http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    net::{UnixListener, UnixStream},
    time::sleep,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;

use crate::host::{files::remove_if_present, folder_watch::FolderWatch, listen::REST_AFTER_FAILED_ACCEPT};

/// A short wait before listening again lets `rm -r` finish deleting the whole folder.
const SETTLES_WITHIN: Duration = Duration::from_millis(50);
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// A request extension with the pid of a caller on the Unix socket, if the daemon can see it.
#[derive(Clone, Copy)]
pub struct LocalPid(pub Option<u32>);

/// The listening socket. If its file is deleted, it is made again.
pub struct Socket {
    data_dir: DataDir,
    listener: UnixListener,
    folder: FolderWatch,
    socket_file: FileId,
    lock_file: FileId,
}

/// A device and an inode.
type FileId = (u64, u64);

fn file_id(path: &Path) -> io::Result<FileId> {
    fs::symlink_metadata(path).map(|file| (file.dev(), file.ino()))
}

fn is_at(path: &Path, file: FileId) -> bool {
    file_id(path).is_ok_and(|found| found == file)
}

impl Socket {
    /// Starts listening. The caller must hold the data folder's lock.
    pub fn bind(data_dir: &DataDir) -> io::Result<Self> {
        // The watch comes first, so that no delete is missed.
        let folder = FolderWatch::new(&data_dir.data);
        let lock_file = file_id(&data_dir.daemon_lock())?;
        let (listener, socket_file) = listen(data_dir)?;
        Ok(Self { data_dir: data_dir.clone(), listener, folder, socket_file, lock_file })
    }

    /// Returns the next connection, or `None` once the data folder's lock file has been moved or deleted.
    async fn accept(&mut self) -> Option<UnixStream> {
        loop {
            tokio::select! {
                accepted = self.listener.accept() => match accepted {
                    Ok((connection, _)) => return Some(connection),
                    Err(_) => sleep(REST_AFTER_FAILED_ACCEPT).await,
                },
                () = self.folder.changed() => if !self.listen_again_if_needed().await {
                    return None;
                },
            }
        }
    }

    /// Creates the socket again if its file has gone. Returns false if the lock file has gone too, because another
    /// daemon may then start here and this one must stop.
    async fn listen_again_if_needed(&mut self) -> bool {
        let mut rest = SETTLES_WITHIN;
        while !is_at(&self.data_dir.socket(), self.socket_file) {
            sleep(rest).await;
            if !is_at(&self.data_dir.daemon_lock(), self.lock_file) {
                tracing::error!("hccd's folder or its lock file was moved or deleted, so it stops");
                return false;
            }
            match listen(&self.data_dir) {
                Ok(listening) => {
                    (self.listener, self.socket_file) = listening;
                    tracing::warn!("the socket was deleted, and has been made again");
                }
                Err(error) => tracing::error!(%error, "the socket was deleted, and cannot be made again yet"),
            }
            rest = RETRY_AFTER;
        }
        true
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if is_at(&self.data_dir.socket(), self.socket_file) {
            // If this fails, the next daemon removes the file.
            let _ = fs::remove_file(self.data_dir.socket());
        }
    }
}

fn listen(data_dir: &DataDir) -> io::Result<(UnixListener, FileId)> {
    // A killed daemon leaves its socket behind. The file lock says that nobody is using it.
    remove_if_present(&data_dir.socket())?;
    let listener = data_dir.with_socket(|path| UnixListener::bind(path))?;
    fs::set_permissions(data_dir.socket(), fs::Permissions::from_mode(0o600))?;
    Ok((listener, file_id(&data_dir.socket())?))
}

/// Serves until `stop`, and then until the open calls have ended. The requests of a connection share one `Extension`.
pub async fn serve<Extension: Clone + Default + Send + Sync + 'static>(
    mut listener: Socket,
    service: axum::Router,
    stop: CancellationToken,
) {
    let connections = TaskTracker::new();
    while let Some(Some(socket)) = stop.run_until_cancelled(listener.accept()).await {
        // The kernel reports pid 0 for a process that is not visible in the daemon's pid namespace.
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
    stop.cancel();
    drop(listener);
    connections.close();
    connections.wait().await;
}
