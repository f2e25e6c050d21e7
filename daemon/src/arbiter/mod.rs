//! The single writer. Every decision passes through its queue, and nobody hears of one before it is on disk.

mod advice;
mod batch;
mod briefing;
mod core;
mod cuts;
pub mod edits;
pub mod forwarding;
pub mod gc;
pub mod hooks;
pub mod importing;
mod job;
mod landing;
mod leases;
mod ledger;
pub mod link;
mod live;
pub mod locks;
mod mail;
pub mod merging;
mod notes;
pub mod pairing;
pub mod partner;
pub mod peers;
pub mod projects;
mod restoring;
mod sessions;
mod settling;
pub mod signals;
mod stock;
mod task_moves;
mod tasks;
pub mod terminals;
pub mod tokens;
mod turn;
mod unsaved;
pub mod views;
pub mod waiters;
pub mod wakes;

use std::sync::Arc;

pub use advice::Advise;
use hcc_platform::data_dir::DataDir;
use hcc_proto::{Code, Failure, Result};
pub use job::{Caller, Command, Mandate};
pub use stock::TakeStock;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::{
    core::Core,
    job::{InProject, Job, Look, Work},
    partner::Standing,
    signals::Signals,
    views::View,
};
use crate::{
    config::Config,
    host::{clock::HostClock, tree::Roots},
    store::Writer,
};

const QUEUE: usize = 4096;

/// The way into the queue.
#[derive(Clone)]
pub struct Arbiter {
    jobs: mpsc::Sender<Box<dyn Job>>,
    roots: watch::Receiver<Arc<Roots>>,
    pub standing: watch::Receiver<Arc<Standing>>,
    pub signals: Arc<Signals>,
}

impl Arbiter {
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
        let arbiter = Self {
            jobs,
            roots: core.committed_roots.subscribe(),
            standing: core.standing.subscribe(),
            signals: core.node.signals.clone(),
        };
        Ok((arbiter, core.serve(queue, stop)))
    }

    pub fn roots(&self) -> Arc<Roots> {
        self.roots.borrow().clone()
    }

    pub fn standing(&self) -> Arc<Standing> {
        self.standing.borrow().clone()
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
