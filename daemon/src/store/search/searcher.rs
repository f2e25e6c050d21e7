//! Runs searches and brings the index up to date. Everything here blocks.

use std::{
    ops::{ControlFlow, RangeInclusive},
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use hcc_proto::pb;
use rusqlite::Connection;
use tokio_util::sync::CancellationToken;

use super::{
    backlog::Backlog,
    hits::Hits,
    index::{Entry, Index},
    texts,
    texts::{Kind, Position, rowids_of},
    words::Words,
};
use crate::{
    domain::{ids::ProjectId, nodes::Nodes},
    store::{BUSY_TIMEOUT, readers::open_read_only},
};

/// One search for one page.
pub struct Search {
    pub project: ProjectId,
    pub words: Words,
    pub hits: Hits,
    /// It is cancelled when the caller has gone.
    pub abandoned: CancellationToken,
}

impl Search {
    fn read(&mut self, db: &Connection, nodes: &Nodes, kind: Kind, rowids: RangeInclusive<i64>) -> Result<()> {
        texts::read(db, kind, rowids, Some(self.project), |text| {
            ensure!(!self.abandoned.is_cancelled(), "the caller has gone");
            if let Some(position) = text.position
                && self.hits.has_room(position, position)
                && self.words.are_in(text.content)
            {
                self.hits.add(position, text.to_hit(self.words.snippet(text.content), nodes)?);
            }
            Ok(())
        })
    }
}

/// A connection to the database and the index, each opened when it is first needed.
pub struct Searcher {
    path: PathBuf,
    backlog: Backlog,
    db: Option<Connection>,
    index: Option<Index>,
}

impl Searcher {
    pub fn new(path: PathBuf, backlog: Backlog) -> Self {
        Self { path, backlog, db: None, index: None }
    }

    fn connect<'a>(db: &'a mut Option<Connection>, path: &std::path::Path) -> Result<&'a Connection> {
        if let Some(db) = db {
            return Ok(db);
        }
        let opened = open_read_only(path)?;
        opened.busy_timeout(BUSY_TIMEOUT)?;
        Ok(db.insert(opened))
    }

    pub fn find(&mut self, mut search: Search, nodes: &Nodes) -> Result<pb::HitList> {
        if let Err(error) = self.collect(&mut search, nodes) {
            if self.index.is_none() || search.abandoned.is_cancelled() {
                return Err(error);
            }
            // The fault may be the index's own, which must not be taken for damage to the database.
            tracing::warn!(%error, "the search index was dropped");
            self.close();
            self.collect(&mut search, nodes)?;
        }
        Ok(search.hits.into_page())
    }

    /// Reads the blocks of the backlog, and those of the others that the index cannot rule out.
    fn collect(&mut self, search: &mut Search, nodes: &Nodes) -> Result<()> {
        let db = &Self::connect(&mut self.db, &self.path)?.unchecked_transaction()?;
        for kind in Kind::ALL {
            let (changed, new_from) = self.backlog.list(kind);
            search.read(db, nodes, kind, *rowids_of(new_from).start()..=i64::MAX)?;
            for block in changed.into_iter().rev() {
                search.read(db, nodes, kind, rowids_of(block))?;
            }
            let Some(index) = &self.index else { continue };
            index.candidates(kind, &Index::query(search.project, &search.words), |block, span| {
                // Rows are mostly in the order of their times, so the search for a common word ends early.
                if !search.hits.has_room(Position::MIN, span.newest_up_to_here) {
                    return Ok(ControlFlow::Break(()));
                }
                if search.hits.has_room(span.oldest, span.newest) {
                    search.read(db, nodes, kind, rowids_of(block))?;
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(())
    }

    /// Indexes the backlog for about `time`, and returns whether it is empty. After a failure there is no index.
    pub fn index_for(&mut self, time: Duration) -> Result<bool> {
        self.try_to_index_until(Instant::now() + time).inspect_err(|_| self.close())
    }

    fn try_to_index_until(&mut self, end: Instant) -> Result<bool> {
        let db = Self::connect(&mut self.db, &self.path)?;
        let index = match &mut self.index {
            Some(index) => index,
            None => self.index.insert(Index::new()?),
        };
        index.in_transaction(|index| {
            for kind in Kind::ALL {
                let last = texts::last_block(db, kind)?;
                // Each block is read after it was taken, so a write is either in what is read or in the backlog again.
                while let Some(block) = self.backlog.take(kind, last) {
                    let mut entry = Entry::default();
                    texts::read(db, kind, rowids_of(block), None, |text| {
                        entry.add(text);
                        Ok(())
                    })?;
                    index.put(kind, block, &entry)?;
                    if Instant::now() >= end {
                        return Ok(false);
                    }
                }
            }
            Ok(true)
        })
    }

    /// Closes the connection and drops the index.
    pub fn close(&mut self) {
        self.db = None;
        self.index = None;
        self.backlog.reset();
    }
}
