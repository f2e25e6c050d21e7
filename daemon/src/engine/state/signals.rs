//! Wakes the streams that wait for something to be committed. They then read it from the database, so a slow
//! reader misses nothing and costs no memory.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use tokio::sync::watch;

use crate::domain::ids::{PeerId, ProjectId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Events(ProjectId),
    Inbox(ProjectId, PeerId),
    /// The process that wakes this peer listens to it.
    Alarm(ProjectId, PeerId),
    /// Senders listen to it to hear whether this peer was woken.
    WakeOutcome(ProjectId, PeerId),
    /// It is never raised. Listening to it says that the peer waits for a lock at the home.
    WaitAtHome(ProjectId, PeerId),
    /// Any rows were committed.
    Committed,
}

#[derive(Default)]
pub struct Signals(Mutex<BTreeMap<Topic, watch::Sender<()>>>);

impl Signals {
    pub fn listen(&self, topic: Topic) -> watch::Receiver<()> {
        let mut topics = self.topics();
        topics.retain(|_, sender| !sender.is_closed());
        topics.entry(topic).or_default().subscribe()
    }

    pub fn has_listener(&self, topic: &Topic) -> bool {
        self.topics().get(topic).is_some_and(|sender| !sender.is_closed())
    }

    pub(in crate::engine) fn raise(&self, raised: impl IntoIterator<Item = Topic>) {
        let topics = self.topics();
        for sender in raised.into_iter().filter_map(|topic| topics.get(&topic)) {
            sender.send_replace(());
        }
    }

    fn topics(&self) -> MutexGuard<'_, BTreeMap<Topic, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
