//! Compares the partner's entries with this node's, and writes those that win.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::Connection;

use crate::{
    Before, Changed, Result, Rule,
    ledger::{Entry, Loss, Owner, select_entries},
    stamp::{Vector, Verdict, judge},
    table::Table,
    wire,
};

/// How many entries a repair holds in memory while it looks for those to drop.
const ENTRIES_PER_PAGE: i64 = 10_000;

/// The working state for applying one batch.
pub struct Landing<'a> {
    pub db: &'a Connection,
    now_ms: i64,
    /// The ledger's last position.
    pub position: i64,
    /// This node's vector.
    pub seen: Vector,
    /// The partner's vector.
    pub theirs: &'a Vector,
    pub changed: Vec<Changed>,
    /// The tables in which a row may have come back from a backup. The partner must be sent a repair of them.
    pub in_doubt: BTreeSet<i64>,
    highest_pruned: BTreeMap<i64, i64>,
}

impl<'a> Landing<'a> {
    pub fn new(db: &'a Connection, now_ms: i64, position: i64, theirs: &'a Vector) -> Result<Self> {
        let (changed, in_doubt, highest_pruned) = Default::default();
        Ok(Self { db, now_ms, position, seen: Owner::Seen.load(db)?, theirs, changed, in_doubt, highest_pruned })
    }

    /// Compares one of the partner's entries with this node's entry for that key, and writes it if it wins.
    pub fn weigh(&mut self, table: &Table, entry: &wire::Entry, mine: Option<Entry>) -> Result<()> {
        if self.contradicts(entry, mine.as_ref()) {
            self.in_doubt.insert(table.id);
            return mine.map_or(Ok(()), |mine| self.drop_entry(table, mine));
        }
        let takes = match (judge(entry.stamp(), mine.as_ref().map(|mine| mine.stamp), &self.seen, self.theirs), &mine) {
            (Verdict::Ignore, _) => return Ok(()),
            (Verdict::Contest { theirs_wins }, Some(mine)) => {
                let my_row = mine.row(self.db, table)?;
                let (stamp, row) = if theirs_wins { (mine.stamp, &my_row) } else { (entry.stamp(), &entry.row) };
                if my_row != entry.row {
                    Loss { table: table.id, key: &entry.key, stamp, row: row.as_deref(), dropped: false }
                        .log(self.db, self.now_ms)?;
                }
                theirs_wins
            }
            _ => true,
        };
        if !Rule::LateVector.holds() {
            Owner::Seen.raise(self.db, [entry.stamp()])?;
        }
        if takes {
            if mine.is_none() && !entry.deleted && entry.clock < self.highest_pruned(table)? {
                // A pruned tombstone may have beaten this row. A repair lists it, and a partner that knows it to be
                // deleted then has it dropped.
                self.in_doubt.insert(table.id);
            }
            // Without an entry here, a row with that key is one that the filter keeps private.
            let before = match mine {
                None => Before::Nothing,
                Some(mine) if mine.deleted && mine.refusal.is_none() => Before::Tombstone,
                Some(_) => Before::Row,
            };
            let touches_table = entry.row.is_some() || before == Before::Row;
            let refusal =
                if touches_table { self.write(table, &entry.key, entry.row.as_deref(), before)? } else { None };
            self.position += 1;
            let letter = refusal.as_ref().and_then(|_| entry.row.clone());
            let (position, key, deleted) = (self.position, entry.key.clone(), entry.row.is_none());
            Entry { position, table: table.id, key, stamp: entry.stamp(), deleted, refusal, letter }.save(self.db)?;
        }
        Ok(())
    }

    /// Whether each node knows the other's version of a row to be gone. This node need not have a version.
    ///
    /// It means that the newest version was deleted and pruned, and an older one came back from a backup. A repair
    /// removes the row, because a new tombstone could beat a write that the partner has made since.
    fn contradicts(&self, entry: &wire::Entry, mine: Option<&Entry>) -> bool {
        !entry.deleted
            && self.seen.covers(entry.stamp())
            && mine.is_none_or(|mine| mine.stamp != entry.stamp() && self.theirs.covers(mine.stamp))
    }

    fn highest_pruned(&mut self, table: &Table) -> Result<i64> {
        if let Some(clock) = self.highest_pruned.get(&table.id) {
            return Ok(*clock);
        }
        let clock = Owner::Pruned(table.id).load(self.db)?.highest_clock();
        Ok(*self.highest_pruned.entry(table.id).or_insert(clock))
    }

    /// Writes or deletes a row and records the change. Returns the reason if the table refused it.
    fn write(&mut self, table: &Table, key: &str, row: Option<&[u8]>, before: Before) -> Result<Option<String>> {
        let refusal = table.write(self.db, key, row)?;
        if refusal.is_none() {
            self.changed.push(Changed { before, ..Changed::of(table, key)? });
        }
        Ok(refusal)
    }

    /// Ends a repair by dropping the entries up to position `reaches` that the partner has seen but did not list. The
    /// partner has deleted and pruned those.
    pub fn drop_unlisted(&mut self, table: &Table, reaches: i64) -> Result<()> {
        let unlisted = select_entries!(
            "NOT INDEXED WHERE position > ? AND position <= ? AND tbl = ? AND position NOT IN replica_listed \
             ORDER BY position LIMIT ?"
        );
        let mut after = 0;
        loop {
            let page = Entry::all(self.db, unlisted, [after, reaches, table.id, ENTRIES_PER_PAGE])?;
            let Some(last) = page.last() else { return Ok(()) };
            after = last.position;
            for entry in page.into_iter().filter(|entry| self.theirs.covers(entry.stamp)) {
                self.drop_entry(table, entry)?;
            }
        }
    }

    /// Removes an entry and its row, and logs the row as a conflict. A refused delete becomes a dead letter.
    fn drop_entry(&mut self, table: &Table, entry: Entry) -> Result<()> {
        if let Some(row) = entry.row(self.db, table)? {
            Loss { table: table.id, key: &entry.key, stamp: entry.stamp, row: Some(&row), dropped: true }
                .log(self.db, self.now_ms)?;
        }
        let has_row = !entry.deleted || entry.refusal.is_some();
        if has_row && let Some(refusal) = self.write(table, &entry.key, None, Before::Row)? {
            return Entry { deleted: true, refusal: Some(refusal), letter: None, ..entry }.save(self.db);
        }
        Owner::Pruned(table.id).raise(self.db, entry.deleted.then_some(entry.stamp))?;
        entry.remove(self.db)
    }
}
