//! The daemon's life: take the home, open the database, serve, drain.

use std::{
    fs::{self, TryLockError},
    io,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    time::Duration,
};

use anyhow::Context;
use hcc_proto::home::{Home, open_private};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::UnixListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

use crate::{
    api::{self, Api},
    arbiter::Arbiter,
    config::Config,
    host::{self, clock::HostClock, files},
    pair::Pair,
    store::{self, trouble},
};

const DRAIN: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub struct HomeInUse(PathBuf);

impl std::fmt::Display for HomeInUse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "another hccd is running for {}; `hccctl down` stops it", self.0.display())
    }
}

impl std::error::Error for HomeInUse {}

/// The home is the caller's for as long as the file is open.
pub fn take_home(home: &Home) -> anyhow::Result<fs::File> {
    let lock = home.create().and_then(|()| open_private(&home.daemon_lock()));
    let lock = lock.with_context(|| format!("cannot write to {}", home.data.display()))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => Err(HomeInUse(home.data.clone()).into()),
        locked => Ok(locked.map(|()| lock)?),
    }
}

pub fn run(home: &Home, ready: impl FnOnce()) -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).init();
    let config = Config::load(&home.config)?;
    let _only_daemon = take_home(home)?;
    // Each open wait is a socket and a pidfd, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;

    // One thread: a call is a few microseconds of work, and handing it to another thread costs more.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve(home, config, ready));
    runtime.shutdown_background();
    match (outcome, trouble::DAMAGE.get()) {
        (_, Some(damage)) => {
            // So that the next start looks for it, however large the database is.
            let _ = open_private(&home.damaged_marker());
            Err(anyhow::Error::msg(damage).context(trouble::advice_on_damage(home)))
        }
        (Err(error), _) if trouble::is_damage(&error) => Err(error.context(trouble::advice_on_damage(home))),
        (outcome, _) => outcome,
    }
}

async fn serve(home: &Home, config: Config, ready: impl FnOnce()) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // With a handler, a write past a file size limit fails like one to a full disk instead of killing the daemon.
    let _file_too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;

    let clock = HostClock::start();
    let (writer, readers) = store::open(home, &host::name(), clock.now().wall_ms).await?;
    let token = files::token(home).with_context(|| format!("cannot use {}", home.token().display()))?;
    let (stop, stop_arbiter) = (CancellationToken::new(), CancellationToken::new());
    let (arbiter, deciding) = Arbiter::start(home.clone(), writer, clock, config.clone(), stop_arbiter.clone()).await?;

    let listener = listen(home).with_context(|| format!("cannot listen on {}", home.socket().display()))?;
    remove_if_present(home.stopped_marker())?;
    let pair = Pair::new(arbiter.clone(), readers.clone(), config.sync, stop.clone());
    let linking = tokio::spawn(pair.clone().run());
    let api = Api::new(arbiter, readers.clone(), pair, home.clone(), stop.clone());
    let mut answering = tokio::spawn(api::serve(api, listener, token));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), pid = std::process::id(), "hccd is ready");
    ready();

    let until_stopped = async {
        tokio::select! {
            _ = terminate.recv() => stop.cancel(),
            _ = interrupt.recv() => stop.cancel(),
            _ = trouble::DAMAGE.wait() => stop.cancel(),
            () = stop.cancelled() => {}
        }
        let _ = remove_if_present(home.socket());
        let drained = tokio::time::timeout(DRAIN, async {
            let served = (&mut answering).await;
            let _ = linking.await;
            readers.close().await;
            served
        });
        let drained = drained.await;
        stop_arbiter.cancel();
        drained
    };
    let (drained, ()) = tokio::join!(until_stopped, deciding);
    tracing::info!(drained = drained.is_ok(), "hccd has stopped");
    drained.map_or(Ok(()), |served| Ok(served??))
}

fn listen(home: &Home) -> io::Result<UnixListener> {
    // A killed daemon leaves its socket behind. The file lock says that nobody is using it.
    remove_if_present(home.socket())?;
    let listener = home.with_socket(|path| UnixListener::bind(path))?;
    fs::set_permissions(home.socket(), fs::Permissions::from_mode(0o600))?;
    Ok(listener)
}

fn remove_if_present(path: PathBuf) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
