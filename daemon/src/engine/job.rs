//! Defines the jobs in the engine's queue, and how their replies get back to the callers.

use hcc_proto::Result;
use tokio::sync::oneshot;

use crate::engine::{
    commands::Work,
    pending::{self, PendingWrite},
    rounds::Step,
    transaction::resources::ReadTx,
};

/// One entry in the engine's queue.
pub enum Job {
    /// A read runs before the writes of its batch, and sees only what is committed.
    Read(Box<dyn FnOnce(&mut ReadTx) + Send>),
    Write(Box<dyn PendingWrite>),
    /// A step of a cluster's round. It runs before the writes of its batch, in transactions of its own.
    Step(Box<dyn FnOnce(&mut Step) + Send>),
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

    pub fn step<R: Send + 'static>(
        step: impl FnOnce(&mut Step) -> Result<R> + Send + 'static,
    ) -> (Self, ReplyReceiver<R>) {
        let (reply, receiver) = oneshot::channel();
        (Self::Step(Box::new(move |context| drop(reply.send(step(context))))), receiver)
    }

    pub fn write<W: Work>(work: W) -> (Self, ReplyReceiver<W::Reply>) {
        let (reply, receiver) = oneshot::channel();
        (Self::Write(pending::of(work, reply)), receiver)
    }
}
