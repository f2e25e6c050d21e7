//! Lets other threads queue jobs for the engine and read its committed state.

use std::sync::Arc;

use hcc_proto::{Code, Result};
use tokio::sync::{mpsc, watch};

use crate::{
    config::Config,
    domain::{ids::ProjectId, time::Now},
    engine::{
        commands::{Caller, Command, InProject, Work},
        job::{Job, ReplyReceiver},
        rounds::Step,
        state::{State, shared::Shared, signals::Topic, status::NodeStatus, view::View},
        stopping,
        transaction::resources::{ReadTx, Resources},
        worker::Engine,
    },
    host::{clock::Clock, system::Host, tree::Roots},
    store::writer::Writer,
};

const QUEUE: usize = 4096;

/// A cloneable handle through which the rest of the daemon calls the engine.
#[derive(Clone)]
pub struct EngineHandle {
    jobs: mpsc::Sender<Job>,
    shared: Arc<Shared>,
}

impl EngineHandle {
    /// Loads the state, and returns a handle with the engine that serves it.
    pub fn start(store: Writer, host: Box<dyn Host>, clock: Arc<dyn Clock>, config: Config) -> Result<(Self, Engine)> {
        let (jobs, queue) = mpsc::channel(QUEUE);
        let resources = Resources::load(store, host, clock, config)?;
        Ok((Self { jobs, shared: resources.shared() }, Engine::new(resources, queue)))
    }

    /// Returns what the engine publishes. Reading it never waits for the queue.
    pub fn shared(&self) -> &Shared {
        &self.shared
    }

    /// Returns the state as of the last commit. Unlike [`Self::view`], it may not yet reflect a process's recent exit.
    pub fn snapshot(&self) -> Arc<State> {
        self.shared.published().state.clone()
    }

    pub fn roots(&self) -> Arc<Roots> {
        self.snapshot().roots.clone()
    }

    pub fn status(&self) -> Arc<NodeStatus> {
        self.snapshot().status.clone()
    }

    /// Returns a receiver that is notified whenever a commit raises `topic`.
    pub fn listen(&self, topic: Topic) -> watch::Receiver<()> {
        self.shared.signals.listen(topic)
    }

    pub fn now(&self) -> Now {
        self.shared.clock.now()
    }

    pub fn queue_depth(&self) -> usize {
        QUEUE - self.jobs.capacity()
    }

    /// Queues work on the whole node, or fails with `Busy` if the queue is full. The work is queued before this
    /// returns, and runs even if nobody awaits the reply.
    pub fn submit<W: Work>(&self, work: W) -> impl Future<Output = Result<W::Reply>> + use<W> {
        let (job, reply) = Job::write(work);
        await_reply(self.enqueue(job), reply)
    }

    /// Queues work as [`Self::submit`] does, but waits for room in a full queue. Use it for work that must not be
    /// dropped.
    pub async fn submit_when_room<W: Work>(&self, work: W) -> Result<W::Reply> {
        let (job, reply) = Job::write(work);
        await_reply(self.jobs.send(job).await.map_err(|_| stopping()), reply).await
    }

    /// Queues a command in the caller's project, as the caller.
    pub fn command<C: Command>(&self, caller: Caller, command: C) -> impl Future<Output = Result<C::Reply>> + use<C> {
        self.submit(InProject { caller, command })
    }

    /// Reads the committed state, after the engine has dealt with the exits and timers that are due.
    pub async fn read<R: Send + 'static>(
        &self,
        read: impl FnOnce(&mut ReadTx) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        let (job, reply) = Job::read(read);
        await_reply(self.enqueue(job), reply).await
    }

    /// Runs a step of a cluster's round. It waits for room in a full queue.
    pub async fn step<R: Send + 'static>(
        &self,
        step: impl FnOnce(&mut Step) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        let (job, reply) = Job::step(step);
        await_reply(self.jobs.send(job).await.map_err(|_| stopping()), reply).await
    }

    /// Reads one project's in-memory state, with the same guarantee as [`Self::read`].
    pub async fn view<R: Send + 'static>(
        &self,
        project: ProjectId,
        look: impl FnOnce(&View) -> R + Send + 'static,
    ) -> Result<R> {
        self.read(move |tx| Ok(look(&tx.view(project)?))).await
    }

    fn enqueue(&self, job: Job) -> Result<()> {
        self.jobs.try_send(job).map_err(|error| match error {
            mpsc::error::TrySendError::Full(_) => Code::Busy
                .because(format!("the queue is at its limit of {QUEUE} calls; try again"))
                .with("limit", QUEUE),
            mpsc::error::TrySendError::Closed(_) => stopping(),
        })
    }
}

async fn await_reply<R>(queued: Result<()>, reply: ReplyReceiver<R>) -> Result<R> {
    queued?;
    reply.await.map_err(|_| stopping())?
}
