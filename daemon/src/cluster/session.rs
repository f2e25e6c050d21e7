//! Runs this host's side of a cluster: its heartbeats, listening for commits, and a follower for each project.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use hcc_proto::{Code, Failure, Result};
use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, sleep},
};

use crate::{
    cluster::{
        follower::Follower,
        pool::{Pool, in_time},
    },
    domain::{cluster::hosts::HEARTBEAT_MS, ids::ProjectId},
    engine::{commands::cluster::heartbeats::NoteBeat, handle::EngineHandle},
    store::cluster::database::Database,
};

const HEARTBEAT: Duration = Duration::from_millis(HEARTBEAT_MS as u64);
pub const RETRY: Duration = Duration::from_secs(1);
/// A failure that comes this quickly may be only that of an old connection, and is tried again at once.
pub const QUICK_FAILURE: Duration = Duration::from_secs(4);
/// The most projects that use the database at one time.
const ROUNDS_AT_ONCE: usize = 8;

pub struct Session {
    pub engine: EngineHandle,
    pub pool: Pool,
    pub rounds: Semaphore,
    /// How long delete marks are kept.
    retention_ms: i64,
    followers: Mutex<BTreeMap<ProjectId, Arc<Follower>>>,
    listen_again: Notify,
    lost: Notify,
}

impl Session {
    pub fn new(engine: EngineHandle, database: Box<dyn Database>, retention_ms: i64) -> Self {
        let (followers, listen_again, lost) = Default::default();
        Self {
            engine,
            pool: Pool::new(database),
            rounds: Semaphore::new(ROUNDS_AT_ONCE),
            retention_ms,
            followers,
            listen_again,
            lost,
        }
    }

    fn followers(&self) -> MutexGuard<'_, BTreeMap<ProjectId, Arc<Follower>>> {
        self.followers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn run(&self) -> Infallible {
        tokio::select! {
            biased;
            never = self.keep_beating() => never,
            never = self.keep_listening() => never,
            never = self.follow_projects() => never,
            never = self.keep_pruning() => never,
        }
    }

    async fn keep_beating(&self) -> Infallible {
        let mut beaten_at = Instant::now();
        loop {
            let outcome = self.beat().await;
            self.pool.shrink();
            // A round may find the database gone, and then only a heartbeat lets commands in again.
            loop {
                let is_lost = self.engine.snapshot().hosts.failure.is_some();
                let is_refused = outcome.as_ref().is_err_and(|failure| failure.code == Code::ClusterRefused);
                let due = beaten_at + if is_lost && !is_refused { RETRY } else { HEARTBEAT };
                if tokio::time::timeout_at(due, self.lost.notified()).await.is_err() {
                    break;
                }
            }
            beaten_at = Instant::now();
        }
    }

    /// Sends a heartbeat, and tells the engine what came of it.
    pub async fn beat(&self) -> Result<()> {
        let started = Instant::now();
        let mut outcome = self.beat_once().await;
        if outcome.as_ref().is_err_and(|it| it.code == Code::ClusterUnreachable) && started.elapsed() < QUICK_FAILURE {
            self.listen_again.notify_waiters();
            outcome = self.beat_once().await;
        }
        match outcome {
            Ok(beat) => self.engine.submit_when_room(beat).await,
            Err(failure) => {
                self.lose_database(&failure).await;
                Err(failure)
            }
        }
    }

    async fn beat_once(&self) -> Result<NoteBeat> {
        let (mut connection, sent_at) = (self.pool.take().await?, self.engine.now());
        let outcome = in_time(connection.beat()).await;
        self.pool.give_back(connection, outcome).map(|overview| NoteBeat { sent_at, overview })
    }

    pub async fn lose_database(&self, failure: &Failure) {
        // A heartbeat waits for a lock only if the database cannot commit, as without its synchronous standby.
        let failure = match failure.code {
            Code::Busy => Code::ClusterUnreachable.because("the cluster's database does not finish its commits"),
            _ => failure.clone(),
        };
        // This fails only if the daemon is stopping or its disk is full, and the next heartbeat tries again.
        let _ = self.engine.step(move |step| step.lose_database(&failure)).await;
        self.listen_again.notify_waiters();
        self.lost.notify_waiters();
    }

    /// Passes each commit's notification to its project's follower. A heartbeat makes up for any that is lost.
    async fn keep_listening(&self) -> Infallible {
        loop {
            let listening = async {
                let Ok(mut commits) = in_time(self.pool.database.listen()).await else { return };
                self.followers().values().for_each(|follower| follower.look_again());
                while let Some((project, version)) = commits.next().await {
                    self.followers().get(&project).iter().for_each(|follower| follower.announce(version));
                }
            };
            tokio::select! {
                biased;
                () = self.listen_again.notified() => {}
                () = listening => {}
            }
            sleep(RETRY).await;
            while self.engine.snapshot().hosts.failure.is_some() {
                sleep(RETRY).await;
            }
        }
    }

    async fn follow_projects(&self) -> Infallible {
        let (mut status, mut running) = (self.engine.shared().watch_status(), FuturesUnordered::new());
        loop {
            for project in status.borrow_and_update().clustered.iter() {
                self.followers().entry(*project).or_insert_with(|| {
                    let follower = Arc::new(Follower::new(*project));
                    running.push(follower.clone().run(self));
                    follower
                });
            }
            tokio::select! {
                biased;
                Some(never) = running.next() => return never,
                // This cannot fail, since the sender lives as long as `self`.
                _ = status.changed() => {}
            }
        }
    }

    /// Drops old delete marks. Every host does so, and the database's head row keeps them from crossing.
    async fn keep_pruning(&self) -> Infallible {
        loop {
            sleep(Duration::from_millis((self.retention_ms / 4).clamp(250, 3_600_000) as u64)).await;
            for project in self.engine.status().clustered.iter() {
                // After a failure, the next run tries again.
                while let Ok(true) = self.prune(*project).await {}
            }
        }
    }

    async fn prune(&self, project: ProjectId) -> Result<bool> {
        let mut connection = self.pool.take().await?;
        let outcome = in_time(connection.prune(project, self.retention_ms)).await;
        self.pool.give_back(connection, outcome)
    }
}
