//! A simulated machine: its clock, its processes and its disk, and a daemon that crashes and starts again.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    convert::Infallible,
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use futures_util::{
    FutureExt,
    future::{LocalBoxFuture, OptionFuture},
};
use hcc_proto::Result;
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{
    cluster::session::Session,
    config::Config,
    domain::{
        peers::Process,
        time::{Now, Uptime, WallTime},
    },
    engine::handle::EngineHandle,
    host::{clock::Clock, system::Host, tree::Roots},
    simulation::{
        database::{Access, Model},
        disk::Disk,
        node::Node,
    },
};

/// A cluster keeps delete marks for less time than a long fault lasts, so that hosts have to copy again.
const RETENTION_MS: i64 = 140_000;

pub struct Machine {
    pub disk: Disk,
    booted: Instant,
    booted_at: WallTime,
    clock_error_ms: Arc<AtomicI64>,
    stalled_ms: Arc<AtomicI64>,
    exited: watch::Sender<BTreeSet<Process>>,
    may_run: watch::Sender<bool>,
    is_frozen: watch::Sender<bool>,
    node: watch::Sender<Option<Node>>,
    random: RefCell<fastrand::Rng>,
}

impl Machine {
    pub fn new(disk: Disk, booted_at: WallTime, random: fastrand::Rng) -> Self {
        Self {
            disk,
            booted_at,
            booted: Instant::now(),
            clock_error_ms: Arc::default(),
            stalled_ms: Arc::default(),
            exited: watch::Sender::default(),
            may_run: watch::Sender::new(true),
            is_frozen: watch::Sender::default(),
            node: watch::Sender::default(),
            random: RefCell::new(random),
        }
    }

    /// Runs the daemon, and starts it again after each crash.
    pub async fn keep_running(&self, database: Option<Arc<Mutex<Model>>>) -> Infallible {
        let mut may_run = self.may_run.subscribe();
        loop {
            drop(may_run.wait_for(|may_run| *may_run).await);
            let mut random = self.random.borrow_mut().fork();
            let store = self.disk.take_writer(random.u64(..));
            let clock = SimulatedClock {
                booted: self.booted,
                booted_at: self.booted_at,
                started: Instant::now(),
                error_ms: self.clock_error_ms.clone(),
                stalled_ms: self.stalled_ms.clone(),
            };
            let host = SimulatedHost { exited: self.exited.subscribe(), watched: BTreeSet::new(), random };
            let (handle, mut engine) =
                EngineHandle::start(store, Box::new(host), Arc::new(clock), Config::default()).unwrap();
            let node = Node::new(handle, self.disk.feeds());
            self.node.send_replace(Some(node.clone()));
            let never_stops = CancellationToken::new();
            let serving = async {
                while let Some(jobs) = engine.next_jobs(&never_stops).await {
                    engine.run(jobs);
                }
            };
            let nodes = node.engine.status().nodes.clone();
            let access = |model| Box::new(Access { model, node: nodes.id, name: nodes.name.clone(), number: 0 });
            let session = database.clone().map(|model| Session::new(node.engine.clone(), access(model), RETENTION_MS));
            let running =
                async { tokio::join!(biased; serving, OptionFuture::from(session.as_ref().map(Session::run))) };
            tokio::select! {
                biased;
                () = node.crashed.cancelled() => {}
                _ = self.unless_frozen(running) => {}
            }
            self.disk.return_writer(engine.into_store());
        }
    }

    /// Runs `work`, but not while the daemon is frozen.
    async fn unless_frozen<T>(&self, work: impl Future<Output = T>) -> T {
        let (mut work, mut is_frozen) = (std::pin::pin!(work), self.is_frozen.subscribe());
        loop {
            drop(is_frozen.wait_for(|is_frozen| !is_frozen).await);
            tokio::select! {
                biased;
                _ = is_frozen.wait_for(|is_frozen| *is_frozen) => {}
                outcome = &mut work => return outcome,
            }
        }
    }

    pub fn freeze(&self) {
        self.is_frozen.send_replace(true);
    }

    /// Ends every fault of this machine.
    pub fn mend(&self) {
        self.disk.fail_next_commits(0);
        self.set_clock_error(0);
        self.is_frozen.send_replace(false);
        self.restart();
    }

    /// Ends the daemon at once, and keeps it down until [`Self::restart`].
    pub fn crash(&self) {
        self.may_run.send_replace(false);
        if let Some(node) = self.node.send_replace(None) {
            node.crashed.cancel();
        }
    }

    pub fn restart(&self) {
        self.may_run.send_replace(true);
    }

    pub fn running_node(&self) -> Option<Node> {
        self.node.borrow().clone().filter(|_| !*self.is_frozen.borrow())
    }

    /// Waits until the daemon runs.
    pub async fn node(&self) -> Node {
        self.node.subscribe().wait_for(Option::is_some).await.unwrap().clone().unwrap()
    }

    pub fn set_clock_error(&self, ms: i64) {
        self.clock_error_ms.store(ms, Relaxed);
    }

    /// Makes one of the engine's batches take this long, as a disk that hangs would.
    pub async fn stall(&self, ms: i64) {
        let stalled_ms = self.stalled_ms.clone();
        self.node().await.engine.read(move |_| Ok(stalled_ms.fetch_add(ms, Relaxed))).await.unwrap();
    }

    pub fn kill(&self, process: Process) {
        self.exited.send_if_modified(|exited| exited.insert(process));
    }
}

struct SimulatedClock {
    booted: Instant,
    booted_at: WallTime,
    started: Instant,
    error_ms: Arc<AtomicI64>,
    stalled_ms: Arc<AtomicI64>,
}

impl Clock for SimulatedClock {
    fn now(&self) -> Now {
        let stalled_ms = self.stalled_ms.load(Relaxed);
        Now {
            wall: self.booted_at + self.booted.elapsed().as_millis() as i64 + self.error_ms.load(Relaxed) + stalled_ms,
            uptime: Uptime::from_millis(self.started.elapsed().as_millis() as i64 + stalled_ms),
        }
    }

    /// Simulated timers are never late, so there is nothing to correct.
    fn woke_for(&self, _: Uptime) {}
}

struct SimulatedHost {
    exited: watch::Receiver<BTreeSet<Process>>,
    watched: BTreeSet<Process>,
    random: fastrand::Rng,
}

impl Host for SimulatedHost {
    fn watch(&mut self, process: Process) -> io::Result<()> {
        self.watched.insert(process);
        Ok(())
    }

    fn take_exits(&mut self) -> Vec<Process> {
        let exited = self.exited.borrow();
        self.watched.extract_if(.., |process| exited.contains(process)).collect()
    }

    fn any_exit(&self) -> LocalBoxFuture<'_, ()> {
        let mut exited = self.exited.clone();
        async move { drop(exited.wait_for(|exited| !exited.is_disjoint(&self.watched)).await) }.boxed_local()
    }

    /// No hook runs here, so nobody reads the list.
    fn publish_roots(&mut self, _: &Roots) -> Result<()> {
        Ok(())
    }

    fn new_id(&mut self) -> Uuid {
        Uuid::from_u128(self.random.u128(..))
    }
}
