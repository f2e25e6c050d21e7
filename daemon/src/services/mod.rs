//! Work that takes more than one step of the engine, or that needs the file system, git or tmux.

pub mod agents;
pub mod caller_context;
pub mod changes;
pub mod cluster;
pub mod commit_check;
pub mod conflicts;
pub mod copies;
pub mod gc;
pub mod guard;
pub mod handoffs;
pub mod hooks;
pub mod import;
pub mod lock_waits;
pub mod lookups;
pub mod needs;
pub mod notify;
pub mod overview;
pub mod registration;
pub mod remote_paths;
pub mod remote_sessions;
pub mod requests;
pub mod streams;
pub mod subagents;
pub mod task_waits;
pub mod terminals;
pub mod wakes;
pub mod watch;

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{Arc, MutexGuard, PoisonError},
};

use hcc_platform::data_dir::DataDir;
use hcc_proto::{Code, Result, limits};
use tokio::sync::{Mutex, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::{
    cluster::Cluster,
    config::ChangesConfig,
    domain::ids::{PeerId, ProjectId},
    engine::handle::EngineHandle,
    record::Record,
    services::lookups::Lookups,
    store::{readers::Readers, search::Searches},
    sync::Pair,
};

/// The parts of the running daemon that its services work with. A clone shares them.
#[derive(Clone)]
pub struct Daemon(Arc<Parts>);

/// The shared contents of a [`Daemon`].
pub struct Parts {
    pub engine: EngineHandle,
    pub readers: Readers,
    pub searches: Searches,
    pub pair: Pair,
    pub cluster: Cluster,
    pub record: Record,
    pub conflicts: conflicts::Conflicts,
    pub data_dir: DataDir,
    pub stop: CancellationToken,
    /// Why the notify command failed when it last ran, if it did.
    notify_failure: tokio::sync::watch::Sender<Option<String>>,
    lookups: Lookups,
    /// One permit for each wait or watch that may still be opened.
    streams: Arc<Semaphore>,
    /// This mutex lets one terminal change run at a time, since each takes several steps outside the engine.
    terminal_changes: Mutex<()>,
    /// This mutex lets one subagent at a time ask for locks, since the engine cannot tell subagents apart.
    subagent_requests: Mutex<()>,
    /// This mutex lets one command at a time join, resync or leave a cluster.
    membership_changes: Mutex<()>,
    claim_waits: std::sync::Mutex<ClaimWaits>,
}

/// The agents that get mail when the claim on a file ends, each with its project and that file.
type ClaimWaits = BTreeSet<(ProjectId, PeerId, PathBuf)>;

impl std::ops::Deref for Daemon {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Daemon {
    #[expect(clippy::too_many_arguments, reason = "each is one part of the daemon")]
    pub fn new(
        engine: EngineHandle,
        readers: Readers,
        searches: Searches,
        pair: Pair,
        cluster: Cluster,
        data_dir: DataDir,
        changes: ChangesConfig,
        stop: CancellationToken,
    ) -> Self {
        Self(Arc::new(Parts {
            engine,
            readers,
            searches,
            pair,
            cluster,
            membership_changes: Mutex::default(),
            record: Record::new(&data_dir, changes),
            data_dir,
            stop,
            conflicts: Default::default(),
            notify_failure: Default::default(),
            lookups: Lookups::default(),
            streams: Arc::new(Semaphore::new(limits::STREAMS)),
            terminal_changes: Mutex::default(),
            subagent_requests: Mutex::default(),
            claim_waits: Default::default(),
        }))
    }

    fn claim_waits(&self) -> MutexGuard<'_, ClaimWaits> {
        self.claim_waits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the sizes of the database file and of its WAL.
    pub fn database_bytes(&self) -> (u64, u64) {
        let size =
            |extension| self.data_dir.database().with_extension(extension).metadata().map_or(0, |file| file.len());
        (size("db"), size("db-wal"))
    }

    pub fn open_streams(&self) -> usize {
        limits::STREAMS - self.streams.available_permits()
    }
}

/// Runs work on the file system on another thread, because a mount can hang.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Code::Internal.because(error.to_string()))?
}

/// Runs `work` to its end even if the caller disconnects, for steps that must not be left half done.
pub async fn uncancelled<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(work).await.map_err(|error| Code::Internal.because(error.to_string()))?
}
