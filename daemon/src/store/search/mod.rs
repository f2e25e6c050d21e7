//! Searches the text of tasks, mail, handoffs and notes, for any part of any word in any script.
//!
//! An index says which blocks of rows may have the words, and a search reads only those. It also reads the blocks that
//! the index lacks, so its answer never depends on how far the index has got. The index is built in the background
//! after a search. So writes never wait for it, and a daemon in which nobody searches has none.

pub mod backlog;
mod grams;
mod hits;
mod index;
mod searcher;
#[cfg(test)]
mod tests;
mod texts;
mod words;

use std::{path::PathBuf, sync::Arc, time::Duration};

use hcc_proto::{Code, Result, pb};
use tokio::sync::{Mutex, Notify};
use tokio_util::sync::CancellationToken;

use self::{
    backlog::Backlog,
    hits::Hits,
    searcher::{Search, Searcher},
    words::Words,
};
use crate::{
    domain::{ids::ProjectId, nodes::Nodes},
    store::errors::failed,
};

/// The indexer lets a waiting search go first after this long.
const SLICE: Duration = Duration::from_millis(20);
/// A full disk would fail the next attempt too.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(600);

/// Runs searches one at a time, on a connection of their own, so that they hold up no other read.
#[derive(Clone)]
pub struct Searches {
    searcher: Arc<Mutex<Searcher>>,
    has_searched: Arc<Notify>,
}

impl Searches {
    pub fn new(database: PathBuf, backlog: Backlog) -> Self {
        Self { searcher: Arc::new(Mutex::new(Searcher::new(database, backlog))), has_searched: Arc::default() }
    }

    /// Lists the texts that have every word, newest first. The search stops if the returned future is dropped.
    pub async fn find(
        &self,
        project: ProjectId,
        text: &str,
        page: &pb::Page,
        nodes: Arc<Nodes>,
    ) -> Result<pb::HitList> {
        let abandoned = CancellationToken::new();
        let _until_dropped = abandoned.clone().drop_guard();
        let search = Search { project, words: Words::parse(text)?, hits: Hits::new(page)?, abandoned };
        let found = self.with_searcher(move |searcher| searcher.find(search, &nodes));
        // A caller that gives up on a slow search needs the index most.
        let _then_index = NotifyOnDrop(&self.has_searched);
        found.await?.map_err(failed)
    }

    /// Brings the index up to date after each search.
    pub async fn keep_indexed(self) {
        loop {
            self.has_searched.notified().await;
            if let Err(error) = self.index_backlog().await {
                tracing::warn!(%error, "the search index was not built, so searches read every row");
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }

    async fn index_backlog(&self) -> anyhow::Result<()> {
        while !self.with_searcher(|searcher| searcher.index_for(SLICE)).await?? {}
        Ok(())
    }

    pub async fn close(&self) {
        self.searcher.lock().await.close();
    }

    async fn with_searcher<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Searcher) -> T + Send + 'static,
    ) -> Result<T> {
        let mut searcher = self.searcher.clone().lock_owned().await;
        let working = tokio::task::spawn_blocking(move || work(&mut searcher));
        working.await.map_err(|error| Code::Internal.because(error.to_string()))
    }
}

struct NotifyOnDrop<'a>(&'a Notify);

impl Drop for NotifyOnDrop<'_> {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}
