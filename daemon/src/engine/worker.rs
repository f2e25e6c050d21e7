//! Runs the engine's loop. It sleeps until a job arrives, a process exits or a timer is due. It then handles the exits
//! and the clock, and runs a batch of jobs.

use std::time::Duration;

use futures_util::future::OptionFuture;
use hcc_proto::{Code, Failure, Result};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    domain::{
        clock::FORWARD_LIMIT_MS,
        peers::Process,
        time::{Now, Uptime},
    },
    engine::{
        commands::upkeep,
        job::Job,
        pending::PendingWrite,
        rounds::{Rounds, Step},
        transaction::{Transaction, resources::Resources},
    },
    store::writer::Writer,
};

const MAX_BATCH: usize = 256;
/// How long the engine waits before it retries background work that could not be stored.
const RETRY_MS: i64 = 1000;

type Writes = Vec<Box<dyn PendingWrite>>;

/// The single writer, which takes jobs from the queue and runs them in batches.
pub struct Engine {
    resources: Resources,
    queue: mpsc::Receiver<Job>,
    rounds: Rounds,
    /// The exits whose consequences are not on disk yet.
    exited: Vec<Process>,
    /// Whether a batch took minutes, as on a disk that hangs. Nobody could renew a lease meanwhile, so a grace follows.
    has_stalled: bool,
    retry_at: Uptime,
}

impl Engine {
    pub fn new(resources: Resources, queue: mpsc::Receiver<Job>) -> Self {
        Self {
            resources,
            queue,
            rounds: Rounds::default(),
            exited: Vec::new(),
            has_stalled: false,
            retry_at: Uptime::default(),
        }
    }

    /// Runs what [`Self::next_jobs`] returned. It blocks until that is on disk.
    pub fn run(&mut self, jobs: Vec<Job>) {
        let started = self.resources.now();
        self.run_at(jobs, started);
        self.rounds.answer_hopeless(&self.resources, started);
        self.has_stalled |= self.resources.now().uptime - started.uptime > FORWARD_LIMIT_MS;
    }

    /// Counts the jobs that the next batch will really run. A cluster's commands are only put aside for their round.
    pub fn count_runnable(&self, jobs: &[Job]) -> usize {
        let is_clustered = |project| self.resources.committed().is_clustered(project);
        jobs.iter()
            .filter(|job| !matches!(job, Job::Write(write) if write.needs_head_of().is_some_and(is_clustered)))
            .count()
    }

    /// Stores what only memory knows, before the daemon stops.
    pub fn finish(&mut self) {
        let now = self.resources.now();
        self.rounds.stop();
        if self.catch_up(now).is_ok() {
            upkeep::save_activity(&mut self.resources, now, true);
        }
    }

    pub fn into_store(self) -> Writer {
        self.resources.into_store()
    }

    /// Waits for something to do. The list is empty for an exit or a timer. `None` means that the queue is closed and
    /// empty.
    pub async fn next_jobs(&mut self, stop: &CancellationToken) -> Option<Vec<Job>> {
        let now = self.resources.now();
        let due = self.own_work_due_at(now);
        let timer = due.map(|due| tokio::time::sleep(Duration::from_millis((due - now.uptime).max(0) as u64)));
        let mut jobs = Vec::new();
        tokio::select! {
            biased;
            () = stop.cancelled(), if !self.queue.is_closed() => self.queue.close(),
            count = self.queue.recv_many(&mut jobs, MAX_BATCH) => if count == 0 { return None },
            () = self.resources.any_exit() => {}
            Some(()) = OptionFuture::from(timer) => {}
        }
        if let Some(due) = due {
            self.resources.woke_for(due.max(now.uptime));
        }
        Some(jobs)
    }

    fn own_work_due_at(&self, now: Now) -> Option<Uptime> {
        let state = self.resources.committed();
        let is_due_now = !self.exited.is_empty() || state.has_unstored_link_loss();
        let due = if is_due_now { Some(now.uptime) } else { state.timers.next_due(&state.clock, now) };
        due.map(|due| due.max(self.retry_at))
    }

    fn run_at(&mut self, jobs: Vec<Job>, now: Now) {
        self.exited.extend(self.resources.take_exits());
        let own_work_is_due = self.own_work_due_at(now).is_some_and(|due| due <= now.uptime);
        // A read alone does not make the engine observe the clock.
        let has_writes = jobs.iter().any(|job| !matches!(job, Job::Read(_)));
        let caught_up = if own_work_is_due || has_writes { self.catch_up(now) } else { Ok(()) };

        let mut writes = Writes::new();
        for job in jobs {
            match job {
                Job::Read(read) => read(&mut self.resources.read(now)),
                Job::Write(write) => writes.push(write),
                Job::Step(step) => step(&mut Step {
                    rounds: &mut self.rounds,
                    resources: &mut self.resources,
                    now,
                    caught_up: &caught_up,
                }),
            }
        }
        if let Err(failure) = caught_up {
            self.retry_at = self.resources.now().uptime + RETRY_MS;
            return writes.into_iter().for_each(|write| self.run_in_memory(write, now, failure.clone()));
        }
        self.run_batch(writes, now);
        if own_work_is_due {
            upkeep::run_chores(&mut self.resources, now);
        }
    }

    /// Runs [`upkeep::catch_up`] in a transaction of its own, so that no decision rests on an exit or a clock jump that
    /// is not yet on disk.
    fn catch_up(&mut self, now: Now) -> Result<()> {
        let jump = self.resources.committed().clock.jump(now);
        let stored = Transaction::run(&mut self.resources, now, |tx| {
            if self.has_stalled {
                tx.start_grace();
            }
            upkeep::catch_up(tx, &self.exited)
        });
        stored.map_err(|failure| match jump {
            Some(jump) => Code::ClockSafetyUnavailable.because(format!(
                "the clock jumped {jump}, and hccd decides nothing until it has stored that: {failure}"
            )),
            None => failure,
        })?;
        self.exited.clear();
        self.has_stalled = false;
        Ok(())
    }

    /// Runs the writes in one transaction and answers them. If that fails, it runs each one alone.
    fn run_batch(&mut self, mut writes: Writes, now: Now) {
        if writes.is_empty() {
            return;
        }
        let attempt_all = |tx: &mut Transaction| writes.iter_mut().try_for_each(|write| write.attempt(tx));
        let failure = Transaction::run(&mut self.resources, now, attempt_all).err();
        if failure.is_none() || writes.len() == 1 {
            return writes.into_iter().for_each(|write| self.answer_or_hold(write, failure.clone(), now));
        }
        // A single write may have caused the failure. The failure also closed the link, which `catch_up` stores first.
        for write in writes {
            match self.catch_up(now) {
                Ok(()) => self.run_batch(vec![write], now),
                Err(failure) => self.run_in_memory(write, now, failure),
            }
        }
    }

    /// Runs a write although the engine could not catch up, and fails it with `why` if it has anything to store. So
    /// on a full disk, hooks still end claims and calls still renew leases.
    fn run_in_memory(&mut self, mut write: Box<dyn PendingWrite>, now: Now, why: Failure) {
        // After a jump of the clock that is not stored, not even a renewal's time can be trusted.
        if why.code == Code::ClockSafetyUnavailable {
            return write.answer(Some(why));
        }
        let outcome = Transaction::run(&mut self.resources, now, |tx| {
            write.attempt(tx)?;
            if tx.store().has_changes() { Err(why) } else { Ok(()) }
        });
        self.answer_or_hold(write, outcome.err(), now);
    }

    fn answer_or_hold(&mut self, write: Box<dyn PendingWrite>, failure: Option<Failure>, now: Now) {
        match write.waits_for() {
            Some(project) if failure.is_none() => self.rounds.hold(project, write, now),
            _ => write.answer(failure),
        }
    }
}
