//! Opens the server streams of waits and watches, limits their number, and ends them.

use std::time::Duration;

use hcc_proto::{Code, Result, limits};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio_util::sync::CancellationToken;

use crate::{engine, engine::commands::merging::project_ended, host::tree::ProjectLocation, services::Daemon};

/// The daemon's end of a stream.
pub struct StreamSender<T> {
    items: mpsc::Sender<Result<T>>,
    stop: CancellationToken,
    _place: OwnedSemaphorePermit,
}

/// Fails if the project was merged or purged, since a stream on it would wait for ever.
pub fn check_still_there(daemon: &Daemon, place: &ProjectLocation) -> Result<()> {
    let state = daemon.engine.snapshot();
    let is_there = state.projects.contains_key(&place.project)
        && (place.root.as_os_str().is_empty() || state.roots.get(&place.root) == Some(&place.project));
    if is_there { Ok(()) } else { Err(project_ended()) }
}

/// Opens a stream, or fails if too many are open.
pub fn open_stream<T>(daemon: &Daemon) -> Result<(StreamSender<T>, mpsc::Receiver<Result<T>>)> {
    let place = daemon.streams.clone().try_acquire_owned().map_err(|_| {
        let why = format!("hccd is at its limit of {} open watches and waits", limits::STREAMS);
        Code::Busy.because(why).with("limit", limits::STREAMS)
    })?;
    let (items, stream) = mpsc::channel(2);
    Ok((StreamSender { items, stop: daemon.stop.clone(), _place: place }, stream))
}

impl<T> StreamSender<T> {
    /// Sends an item, and returns whether the caller is still there.
    pub async fn send(&self, item: Result<T>) -> bool {
        self.items.send(item).await.is_ok()
    }

    /// Sends an item only if there is room. It suits progress reports, which a slow caller can miss.
    pub fn offer(&self, item: T) {
        let _ = self.items.try_send(Ok(item));
    }

    /// Runs `work` while the stream is open, and sends its outcome.
    pub async fn finish_with(&self, work: impl Future<Output = Result<T>>) {
        self.send(self.while_open(work).await).await;
    }

    /// Runs `work` until it is done, the caller disconnects or the daemon stops.
    pub async fn while_open<R>(&self, work: impl Future<Output = Result<R>>) -> Result<R> {
        tokio::select! {
            biased;
            () = self.items.closed() => Err(Code::RuntimeUnreachable.because("the caller has gone")),
            () = self.stop.cancelled() => Err(engine::stopping()),
            outcome = work => outcome,
        }
    }
}

/// Converts a caller's timeout, and caps it at the longest duration allowed.
pub fn timeout(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds).min(Duration::from_secs(limits::DURATION_SEC as u64))
}
