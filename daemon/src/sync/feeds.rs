//! The interface through which a link session reads this node's committed rows.

use futures_util::{FutureExt, future::BoxFuture};
use hcc_proto::{Code, Result};
use hcc_replica::Settings;
use tokio::sync::OwnedMutexGuard;

use crate::store::{
    readers::Readers,
    replication::feed::{Feed, FeedItem},
};

/// Opens and reads feeds. Both block, so the daemon does them on other threads.
pub trait Feeds: Send + Sync {
    fn open(&self, settings: Settings, offers_projects: bool) -> BoxFuture<'_, Result<Feed>>;

    fn next(&self, feed: OwnedMutexGuard<Feed>) -> BoxFuture<'_, Result<FeedItem>>;
}

impl Feeds for Readers {
    fn open(&self, settings: Settings, offers_projects: bool) -> BoxFuture<'_, Result<Feed>> {
        self.blocking(move |db| Feed::new(db, settings, offers_projects)).boxed()
    }

    fn next(&self, mut feed: OwnedMutexGuard<Feed>) -> BoxFuture<'_, Result<FeedItem>> {
        let reading = tokio::task::spawn_blocking(move || feed.next());
        reading.map(|read| read.map_err(|error| Code::Internal.because(error.to_string()))?).boxed()
    }
}
