//! Holds a write from when it is queued until its caller is answered.

use hcc_proto::{Code, Failure, Result};
use tokio::sync::oneshot;

use crate::{
    domain::ids::{ProjectId, RequestId},
    engine::{
        commands::{Work, offers},
        transaction::Transaction,
    },
};

/// A [`Work`] of any type, together with the channel for its reply.
pub trait PendingWrite: Send {
    /// Runs the work and keeps its outcome for [`Self::answer`]. It fails only if the store failed.
    fn attempt(&mut self, tx: &mut Transaction) -> Result<()>;

    /// Returns the project whose head the last attempt found it to need. It has no outcome then.
    fn waits_for(&self) -> Option<ProjectId>;

    fn needs_head_of(&self) -> Option<ProjectId>;

    fn repeatable_request(&self) -> Option<RequestId>;

    /// Sends the outcome to the caller. If there is a `failure`, it sends that instead.
    fn answer(self: Box<Self>, failure: Option<Failure>);
}

pub fn of<W: Work>(work: W, reply: oneshot::Sender<Result<W::Reply>>) -> Box<dyn PendingWrite> {
    Box::new(Pending { work, outcome: None, waits_for: None, reply })
}

struct Pending<W: Work> {
    work: W,
    outcome: Option<Result<W::Reply>>,
    waits_for: Option<ProjectId>,
    reply: oneshot::Sender<Result<W::Reply>>,
}

impl<W: Work> PendingWrite for Pending<W> {
    fn attempt(&mut self, tx: &mut Transaction) -> Result<()> {
        let lacks_head = |id: &ProjectId| tx.state().is_clustered(*id) && tx.state().authority(*id).lacks_head();
        self.waits_for = self.work.needs_head_of().filter(lacks_head);
        if let Some(project) = self.waits_for {
            self.work.before_waiting(tx)?;
            tx.project(project)?.want_head();
            return Ok(());
        }
        match self.outcome.insert(self.work.run(tx)) {
            Err(failure) if failure.code == Code::StorageFailed => Err(failure.clone()),
            _ => offers::follow_up(tx),
        }
    }

    fn needs_head_of(&self) -> Option<ProjectId> {
        self.work.needs_head_of()
    }

    fn waits_for(&self) -> Option<ProjectId> {
        self.waits_for
    }

    fn repeatable_request(&self) -> Option<RequestId> {
        self.work.repeatable_request()
    }

    fn answer(self: Box<Self>, failure: Option<Failure>) {
        if let Some(outcome) = failure.map(Err).or(self.outcome) {
            // The caller may have gone.
            let _ = self.reply.send(outcome);
        }
    }
}
