//! Wakes the streams that wait for something to be committed. They then read it from the database, so a slow
//! reader misses nothing and costs no memory.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use tokio::sync::watch;
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    Events(Uuid),
    Inbox(Uuid, String),
    /// For the process that wakes this peer.
    Alarm(Uuid, String),
    /// For senders that wait to hear whether it did.
    WakeOutcome(Uuid, String),
    /// Never raised. Listening says that the peer waits for a lock at the home.
    WaitAtHome(Uuid, String),
    /// Any rows.
    Committed,
}

#[derive(Default)]
pub struct Signals(Mutex<HashMap<Topic, watch::Sender<()>>>);

impl Signals {
    pub fn listen(&self, topic: Topic) -> watch::Receiver<()> {
        let mut topics = self.topics();
        topics.retain(|_, sender| !sender.is_closed());
        topics.entry(topic).or_default().subscribe()
    }

    pub(super) fn is_heard(&self, topic: &Topic) -> bool {
        self.topics().get(topic).is_some_and(|sender| !sender.is_closed())
    }

    pub(super) fn raise(&self, raised: impl IntoIterator<Item = Topic>) {
        let topics = self.topics();
        for sender in raised.into_iter().filter_map(|topic| topics.get(&topic)) {
            sender.send_replace(());
        }
    }

    fn topics(&self) -> MutexGuard<'_, HashMap<Topic, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
