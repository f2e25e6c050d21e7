//! Tracks the blocks of rows that the search index does not have as they are now.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use rusqlite::Connection;

use super::texts::{Block, Kind, block_of};

/// The blocks that a search must read directly. The writer adds to them and the indexer takes from them. A clone shares
/// them.
#[derive(Clone, Default)]
pub struct Backlog(Arc<Mutex<[TableBacklog; Kind::ALL.len()]>>);

#[derive(Default)]
struct TableBacklog {
    /// The blocks that the open transaction has written.
    uncommitted: BTreeSet<Block>,
    /// The blocks before `new_from` that have changed since they were indexed.
    changed: BTreeSet<Block>,
    /// No block from this one on has been indexed. So nothing is tracked while nobody searches.
    new_from: Block,
}

impl Backlog {
    /// Follows every row that `db` writes. Its owner must call [`Self::note_commit`] after each commit.
    pub fn follow(&self, db: &mut Connection) -> rusqlite::Result<()> {
        let backlog = self.clone();
        db.update_hook(Some(move |_, _: &str, table: &str, rowid| {
            if let Some(kind) = Kind::ALL.into_iter().find(|kind| kind.table() == table) {
                backlog.tables()[kind as usize].uncommitted.insert(block_of(rowid));
            }
        }))
    }

    /// Adds the blocks of the transaction that has just committed. Any earlier, the indexer would read their old rows.
    pub fn note_commit(&self) {
        for table in self.tables().iter_mut() {
            let written = std::mem::take(&mut table.uncommitted);
            table.changed.extend(written.range(..table.new_from));
        }
    }

    /// Returns the changed blocks, and the first of those that have never been indexed.
    pub(super) fn list(&self, kind: Kind) -> (BTreeSet<Block>, Block) {
        let table = &self.tables()[kind as usize];
        (table.changed.clone(), table.new_from)
    }

    /// Takes a block out, given the table's last one. The caller must then read its rows, and index them.
    pub(super) fn take(&self, kind: Kind, last: Option<Block>) -> Option<Block> {
        let table = &mut self.tables()[kind as usize];
        if let Some(block) = table.changed.pop_first() {
            return Some(block);
        }
        let block = table.new_from;
        if block > last? {
            return None;
        }
        table.new_from += 1;
        Some(block)
    }

    /// Puts every block back, for an index that starts empty.
    pub(super) fn reset(&self) {
        for table in self.tables().iter_mut() {
            table.changed.clear();
            table.new_from = 0;
        }
    }

    fn tables(&self) -> MutexGuard<'_, [TableBacklog; Kind::ALL.len()]> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
