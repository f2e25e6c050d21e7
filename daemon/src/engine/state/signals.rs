//! Wakes the streams that wait for something to be committed. A signal carries no data: the stream reads that itself,
//! so a slow reader misses nothing and costs no memory.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use tokio::sync::watch;

use crate::domain::ids::{PeerId, ProjectId};

/// Something that a stream can wait for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Events(ProjectId),
    Inbox(ProjectId, PeerId),
    /// The peer's wake state may have changed. Its waker process listens to this.
    Wake(ProjectId, PeerId),
    /// An attempt to wake the peer has ended. Senders listen to this to learn the outcome.
    WakeOutcome(ProjectId, PeerId),
    /// This topic is never raised. Having a listener shows that the peer is waiting for a task, for a reply, or for a
    /// lock at the home.
    OpenWait(ProjectId, PeerId),
    Tasks(ProjectId),
    /// The project has something to send to its cluster, or to fetch from it.
    Cluster(ProjectId),
    /// Mail from another host of the cluster should wake a peer.
    Rung,
    /// A transaction has ended, and may have changed memory without writing a row.
    Published,
    /// A transaction has written rows of any kind.
    Committed,
}

/// The channels of the topics that have listeners.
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
