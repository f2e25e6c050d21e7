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
    time::{Instant, sleep, sleep_until},
};

use crate::{
    cluster::{
        follower::Follower,
        pool::{Pool, in_time},
    },
    domain::{hosts::HEARTBEAT_MS, ids::ProjectId},
    engine::{commands::cluster::heartbeats::NoteBeat, handle::EngineHandle},
    store::cluster::database::Database,
};

const HEARTBEAT: Duration = Duration::from_millis(HEARTBEAT_MS as u64);
const LEAST_BETWEEN_HEARTBEATS: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(1);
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
    /// A commit has been announced in a project that no heartbeat has shown yet.
    unknown_project: Notify,
}

impl Session {
    pub fn new(engine: EngineHandle, database: Box<dyn Database>, retention_ms: i64) -> Self {
        let (followers, listen_again, lost, unknown_project) = Default::default();
        Self {
            engine,
            pool: Pool::new(database),
            rounds: Semaphore::new(ROUNDS_AT_ONCE),
            retention_ms,
            followers,
            listen_again,
            lost,
            unknown_project,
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
        let is_storing = self.engine.shared().watch_storing();
        loop {
            // A host that cannot store anything falls silent, so that its waiters and dead peers block nobody for long.
            let may_beat = *is_storing.borrow();
            let is_refused = may_beat && self.beat().await.is_err_and(|failure| failure.code == Code::ClusterRefused);
            self.pool.shrink();
            let mut due = Instant::now() + HEARTBEAT;
            sleep(LEAST_BETWEEN_HEARTBEATS).await;
            loop {
                // A round may find the database gone, and then only a heartbeat lets commands in again.
                if !may_beat || (!is_refused && self.engine.snapshot().hosts.failure.is_some()) {
                    due = due.min(Instant::now() + RETRY);
                }
                tokio::select! {
                    biased;
                    () = sleep_until(due) => break,
                    () = self.unknown_project.notified() => break,
                    () = self.lost.notified() => {}
                }
            }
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
                    if self.engine.status().cluster().is_some_and(|it| !it.projects.contains_key(&project)) {
                        self.unknown_project.notify_one();
                    }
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
