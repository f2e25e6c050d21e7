//! The single writer. Every decision passes through its queue, and nobody hears of one before it is on disk.

pub mod advice;
pub mod batch;
pub mod briefing;
pub mod core;
pub mod cuts;
pub mod edits;
pub mod forwarding;
pub mod gauges;
pub mod gc;
pub mod hooks;
pub mod importing;
pub mod job;
pub mod landing;
pub mod leases;
pub mod ledger;
pub mod link;
pub mod live;
pub mod locks;
pub mod mail;
pub mod merging;
pub mod notes;
pub mod pairing;
pub mod partner;
pub mod peers;
pub mod projects;
pub mod restoring;
pub mod sessions;
pub mod settling;
pub mod signals;
pub mod task_moves;
pub mod tasks;
pub mod team;
pub mod terminals;
pub mod tokens;
pub mod turn;
pub mod unsaved;
pub mod views;
pub mod waiters;
pub mod wakes;

use std::sync::Arc;

pub use advice::Advise;
pub use gauges::TakeStock;
use hcc_platform::data_dir::DataDir;
use hcc_proto::{Code, Failure, Result};
pub use job::{Caller, Command, DecisionMode};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{
    config::Config,
    engine::{
        core::Core,
        job::{InProject, Job, Look, Work},
        partner::NodeStatus,
        signals::Signals,
        views::View,
    },
    host::{clock::HostClock, tree::Roots},
    store::Writer,
};

const QUEUE: usize = 4096;

/// The way into the queue.
#[derive(Clone)]
pub struct EngineHandle {
    jobs: mpsc::Sender<Box<dyn Job>>,
    roots: watch::Receiver<Arc<Roots>>,
    pub status: watch::Receiver<Arc<NodeStatus>>,
    pub signals: Arc<Signals>,
}

impl EngineHandle {
    /// Loads the live state. The returned future is the arbiter itself: it serves the queue until `stop`.
    pub async fn start(
        data_dir: DataDir,
        store: Writer,
        clock: HostClock,
        config: Config,
        stop: CancellationToken,
    ) -> anyhow::Result<(Self, impl Future<Output = ()>)> {
        let (jobs, queue) = mpsc::channel(QUEUE);
        let core = Core::load(data_dir, store, clock, config).await?;
        let engine = Self {
            jobs,
            roots: core.committed_roots.subscribe(),
            status: core.standing.subscribe(),
            signals: core.node.signals.clone(),
        };
        Ok((engine, core.serve(queue, stop)))
    }

    pub fn roots(&self) -> Arc<Roots> {
        self.roots.borrow().clone()
    }

    pub fn status(&self) -> Arc<NodeStatus> {
        self.status.borrow().clone()
    }

    pub fn queue_depth(&self) -> usize {
        QUEUE - self.jobs.capacity()
    }

    /// Runs a command in the caller's project, as the caller.
    pub fn command<C: Command>(&self, caller: Caller, command: C) -> impl Future<Output = Result<C::Reply>> + use<C> {
        self.submit(InProject { caller, command })
    }

    /// Reads a project's committed live state.
    pub async fn view<R: Send + 'static>(
        &self,
        project: Uuid,
        look: impl Fn(&View) -> R + Send + 'static,
    ) -> Result<R> {
        self.submit(Look { project, look }).await
    }

    /// The work has its place in the queue when this returns.
    pub fn submit<W: Work>(&self, work: W) -> impl Future<Output = Result<W::Reply>> + use<W> {
        let (job, reply) = job::new(work);
        let queued = self.jobs.try_send(job).map_err(|error| match error {
            mpsc::error::TrySendError::Full(_) => Code::Busy
                .because(format!("the queue is at its limit of {QUEUE} calls; try again"))
                .with("limit", QUEUE),
            mpsc::error::TrySendError::Closed(_) => stopping(),
        });
        async move {
            queued?;
            reply.await.map_err(|_| stopping())?
        }
    }
}

pub fn stopping() -> Failure {
    Code::RuntimeNotRunning.because("hccd is stopping; `hccctl up` on its host starts it again")
}

pub fn project_ended() -> Failure {
    Code::BadState.because("this directory's project was merged, purged or changed meanwhile; run the command again")
}
