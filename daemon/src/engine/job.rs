//! Defines the jobs in the engine's queue, and how their replies get back to the callers.

use hcc_proto::{Code, Failure, Result};
use tokio::sync::oneshot;

use crate::engine::{
    commands::{Work, offers, waiters},
    transaction::{Transaction, resources::ReadTx},
};

/// One entry in the engine's queue.
pub enum Job {
    /// A read runs before the writes of its batch, and sees only what is committed.
    Read(Box<dyn FnOnce(&mut ReadTx) + Send>),
    Write(Box<dyn PendingWrite>),
}

/// A [`Work`] of any type, together with the channel for its reply.
pub trait PendingWrite: Send {
    /// Runs the work and keeps its outcome for [`Self::answer`]. It fails only if the store failed.
    fn attempt(&mut self, tx: &mut Transaction) -> Result<()>;

    /// Sends the outcome to the caller. If there is a `failure`, it sends that instead.
    fn answer(self: Box<Self>, failure: Option<Failure>);
}

pub type ReplyReceiver<R> = oneshot::Receiver<Result<R>>;

impl Job {
    pub fn read<R: Send + 'static>(
        read: impl FnOnce(&mut ReadTx) -> Result<R> + Send + 'static,
    ) -> (Self, ReplyReceiver<R>) {
        let (reply, receiver) = oneshot::channel();
        // The send fails if the caller has gone.
        (Self::Read(Box::new(move |tx| drop(reply.send(read(tx))))), receiver)
    }

    pub fn write<W: Work>(work: W) -> (Self, ReplyReceiver<W::Reply>) {
        let (reply, receiver) = oneshot::channel();
        (Self::Write(Box::new(Pending { work, outcome: None, reply })), receiver)
    }
}

struct Pending<W: Work> {
    work: W,
    outcome: Option<Result<W::Reply>>,
    reply: oneshot::Sender<Result<W::Reply>>,
}

impl<W: Work> PendingWrite for Pending<W> {
    fn attempt(&mut self, tx: &mut Transaction) -> Result<()> {
        match self.outcome.insert(self.work.run(tx)) {
            Err(failure) if failure.code == Code::StorageFailed => Err(failure.clone()),
            _ => {
                waiters::serve_all(tx);
                offers::offer_all(tx)
            }
        }
    }

    fn answer(self: Box<Self>, failure: Option<Failure>) {
        if let Some(outcome) = failure.map(Err).or(self.outcome) {
            // The caller may have gone.
            let _ = self.reply.send(outcome);
        }
    }
}
