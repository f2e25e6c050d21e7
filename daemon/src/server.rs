//! Runs the daemon: locks the data folder, opens the database, serves calls, and drains them when it stops.

use std::{
    fs,
    fs::TryLockError,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use hcc_platform::data_dir::{DataDir, open_private};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::{
    cluster::Cluster,
    config::Config,
    engine,
    engine::standby::Standby,
    host::{certificate::Certificate, files, listen::Listener, socket},
    logging::Logging,
    services::{Daemon, caller_context::CallerContextCache, gc, notify},
    store,
    store::{
        errors,
        readers::Readers,
        search::{Searches, backlog::Backlog},
    },
    supervisor,
    sync::Pair,
    transport,
    transport::{middleware::auth::Authenticator, scrape},
};

/// How long open calls and the link get to finish when the daemon stops.
const DRAIN: Duration = Duration::from_secs(3);
/// How long to wait for the data folder's lock. A daemon that is killed while it starts a program leaves its lock and
/// its socket with that child for a moment, and systemd does not start again after a refusal.
const LOCK_WAIT: Duration = Duration::from_secs(1);
/// The most threads for work on files. Each costs memory, and more of them would not be faster.
const FILE_THREADS: usize = 16;

/// The error for a data folder that another daemon has locked.
#[derive(Debug)]
pub struct DataDirInUse(PathBuf);

impl std::fmt::Display for DataDirInUse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "another hccd is running for {}; `hccctl down` stops it", self.0.display())
    }
}

impl std::error::Error for DataDirInUse {}

/// Locks the data folder for as long as the returned file is open. It waits up to `wait` for another holder to go.
pub fn lock_data_dir(data_dir: &DataDir, wait: Duration) -> anyhow::Result<fs::File> {
    let lock = data_dir.create().and_then(|()| open_private(&data_dir.daemon_lock()));
    let lock = lock.with_context(|| format!("cannot write to {}", data_dir.data.display()))?;
    let deadline = Instant::now() + wait;
    loop {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(wait / 100),
            locked => return Ok(locked.map(|()| lock)?),
        }
        // Taking over from a daemon that `hccctl down` is stopping would undo that.
        if Instant::now() >= deadline || data_dir.stopped_marker().exists() {
            return Err(DataDirInUse(data_dir.data.clone()).into());
        }
    }
}

/// Runs the daemon until it is stopped. It calls `ready` once it answers calls.
pub fn run(data_dir: &DataDir, log_to_file: bool, ready: impl FnOnce()) -> anyhow::Result<()> {
    let config = Config::load(&data_dir.config)?;
    let _only_daemon = lock_data_dir(data_dir, LOCK_WAIT)?;
    let logging = Logging::start(data_dir, config.log.level, log_to_file).context("cannot open the log")?;
    // Each open wait is a socket and a pidfd, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    // macOS refuses an unlimited number of open files.
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum.or(Some(10_240)), ..files })?;

    // One thread at a time runs the tasks, because handing a call to another thread costs more than its work.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(FILE_THREADS).build()?;
    store::maintenance::files::remove_unfinished(data_dir);
    let standby = Standby::start(runtime)?;
    // Through a handle, this thread runs only `serve` itself, and none of the tasks.
    let outcome = standby.runtime().handle().block_on(serve(data_dir, config, &logging, standby.clone(), ready));
    store::maintenance::files::remove_unfinished(data_dir);
    match (outcome, errors::DAMAGE.get()) {
        (_, Some(damage)) => {
            // The marker makes the next start check the database, however large it is.
            let _ = open_private(&data_dir.damaged_marker());
            Err(anyhow::Error::msg(damage).context(errors::advice_on_damage(data_dir)))
        }
        (Err(error), _) if errors::is_damage(&error) => Err(error.context(errors::advice_on_damage(data_dir))),
        (outcome, _) => outcome,
    }
}

async fn serve(
    data_dir: &DataDir,
    config: Config,
    logging: &Logging,
    standby: Arc<Standby>,
    ready: impl FnOnce(),
) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hangup = signal(SignalKind::hangup())?;
    // With a handler, a write past a file size limit fails like one to a full disk instead of killing the daemon.
    let _file_too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;

    let (stop, stop_engine) = (CancellationToken::new(), CancellationToken::new());
    let search_backlog = Backlog::default();
    let (engine, engine_ended) =
        engine::thread::start(data_dir.clone(), config.clone(), search_backlog.clone(), standby, stop_engine.clone())
            .await?;
    let token = files::token(data_dir).with_context(|| format!("cannot use {}", data_dir.token().display()))?;
    let status = engine.shared().watch_status();
    let readers = Readers::open(data_dir.database(), move || status.borrow().nodes.clone());

    let searches = Searches::new(data_dir.database(), search_backlog);
    tokio::spawn(stop.clone().run_until_cancelled_owned(searches.clone().keep_indexed()));

    let pair = Pair::new(engine.clone(), readers.clone(), Box::new(readers.clone()), config.sync, stop.clone());
    let certificate = Certificate::new(data_dir.clone(), config.remote.clone());
    let cluster = Cluster::new(engine.clone(), data_dir.clone(), config.sync.tombstone_retention.0);
    // It runs until the engine stops, so that the calls that are being drained get their commits.
    tokio::spawn(stop_engine.clone().run_until_cancelled_owned(cluster.clone().run()));
    let daemon = Daemon::new(
        engine.clone(),
        readers.clone(),
        searches.clone(),
        pair.clone(),
        cluster,
        data_dir.clone(),
        config.changes,
        stop.clone(),
    );
    tokio::spawn(stop.clone().run_until_cancelled_owned(gc::collect_periodically(daemon.clone())));
    if !config.notify.command.is_empty() {
        tokio::spawn(
            stop.clone().run_until_cancelled_owned(notify::run(daemon.clone(), config.notify.command.clone())),
        );
    }
    let authenticator = Authenticator::new(engine.clone(), &token);
    let remote = match config.remote.listen {
        Some(address) => Some(Listener::bind(address, Some(certificate.follow()?)).await.context("remote.listen")?),
        None => None,
    };
    let remote_address = remote.as_ref().map(|listener| listener.address);
    let grpc = transport::grpc_router(&daemon, &authenticator, &certificate, remote_address)?;
    if let Some(listener) = remote {
        tracing::info!(address = %listener.address, "listening for remote callers");
        tokio::spawn(listener.serve(grpc.clone(), stop.clone()));
    }
    if let Some(address) = config.metrics.listen {
        // A token must not cross a network in the clear.
        let tls = (!address.ip().is_loopback()).then(|| certificate.follow()).transpose()?;
        let listener = Listener::bind(address, tls).await.context("metrics.listen")?;
        tracing::info!(address = %listener.address, "listening for scrapes");
        tokio::spawn(listener.serve(scrape::router(&daemon, authenticator), stop.clone()));
    }
    let listener =
        socket::Socket::bind(data_dir).with_context(|| format!("cannot listen on {}", data_dir.socket().display()))?;
    files::remove_if_present(&data_dir.stopped_marker())?;
    let (linking, answering) =
        (tokio::spawn(pair.run()), tokio::spawn(socket::serve::<CallerContextCache>(listener, grpc, stop.clone())));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), pid = std::process::id(), "hccd is ready");
    supervisor::tell(NotifyState::Ready);
    tokio::spawn(supervisor::feed_the_watchdog(engine));
    ready();

    let until_stopped = async {
        while !stop.is_cancelled() {
            tokio::select! {
                _ = hangup.recv() => reload(data_dir, logging, &certificate),
                _ = terminate.recv() => stop.cancel(),
                _ = interrupt.recv() => stop.cancel(),
                _ = errors::DAMAGE.wait() => stop.cancel(),
                () = stop.cancelled() => {}
            }
        }
        supervisor::tell(NotifyState::Stopping);
        let drained = tokio::time::timeout(DRAIN, async {
            let _ = tokio::join!(answering, linking);
            readers.close().await;
            searches.close().await;
        });
        let drained = drained.await.is_ok();
        stop_engine.cancel();
        drained
    };
    // The engine ends first only if it has panicked, and then the daemon must not go on without it.
    let until_engine_ends = async {
        let _stops_the_daemon = stop.drop_guard_ref();
        engine_ended.await
    };
    let (drained, ended) = tokio::join!(until_stopped, until_engine_ends);
    tracing::info!(drained, "hccd has stopped");
    ended
}

/// Reloads the certificate and the log level from the settings, on SIGHUP.
fn reload(data_dir: &DataDir, logging: &Logging, certificate: &Certificate) {
    let reloaded = Config::load(&data_dir.config).and_then(|config| {
        certificate.reload(config.remote)?;
        logging.set_level(config.log.level)
    });
    match reloaded {
        Ok(()) => tracing::info!("the certificate and the log level were reloaded"),
        Err(error) => tracing::error!(error = format!("{error:#}"), "nothing was reloaded"),
    }
}
