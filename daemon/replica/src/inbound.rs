//! The receiving half of a link.

use rusqlite::{Connection, types::Value};

use crate::{
    Error, Frame, Result, Rule, Settings, atomically,
    ledger::{self, Entry, Loss, Owner, select_entries},
    rows,
    stamp::{self, Vector, Verdict, judge},
    table::{Table, Tables},
    upkeep,
    wire::{self, Batch, Hello, PROTOCOL, Refusal, Repair},
};

/// How many entries a repair holds in memory while it looks for those to drop.
const ENTRIES_PER_PAGE: i64 = 10_000;

/// A row that was written or deleted.
#[derive(Clone, Debug, PartialEq)]
pub struct Changed {
    pub table: String,
    /// In the order of the primary key's columns.
    pub key: Vec<Value>,
}

impl Changed {
    pub(crate) fn of(table: &Table, key: &str) -> Result<Self> {
        Ok(Self { table: table.name.clone(), key: rows::values(&rows::decode_key(key)?) })
    }
}

#[derive(Debug, Default)]
pub struct Applied {
    pub changed: Vec<Changed>,
    /// To send to the partner.
    pub reply: Option<Frame>,
}

/// The receiving half of a link.
pub struct Inbound {
    tables: Tables,
    settings: Settings,
    greeted: bool,
    attempt: u64,
    /// The partner's vector as of its last batch. `None` while batches are not wanted.
    theirs: Option<Vector>,
    refusing_ahead_ms: Option<i64>,
    repairs: Vec<Repair>,
    /// The end of the ledger when that repair began. Later entries came with it, or are this node's and new.
    repair_reaches: i64,
    rows_landed: bool,
}

impl Inbound {
    pub fn new(db: &Connection, settings: Settings) -> Result<Self> {
        let tables = Tables::load(db)?;
        Ok(Self {
            tables,
            settings,
            greeted: false,
            attempt: 0,
            theirs: None,
            refusing_ahead_ms: None,
            repairs: Vec::new(),
            repair_reaches: 0,
            rows_landed: false,
        })
    }

    /// The first frame to send. While [`Self::refusing_ahead_ms`] is set, sending another asks the partner to try
    /// again.
    pub fn hello(&self, db: &Connection) -> Result<Frame> {
        let hello = Hello { protocol: PROTOCOL, shapes: self.tables.shapes(), seen: Owner::Seen.load(db)?.0 };
        Ok(Frame { hello: Some(hello), ..Frame::default() })
    }

    /// How far ahead the partner's stamps were, while this node refuses them.
    pub fn refusing_ahead_ms(&self) -> Option<i64> {
        self.refusing_ahead_ms
    }

    /// Applies a frame from the partner, whole or not at all.
    pub fn apply(&mut self, db: &Connection, frame: &Frame, now_ms: i64) -> Result<Applied> {
        atomically(db, || {
            if let Some(hello) = &frame.hello {
                hello.check(&self.tables.shapes())?;
                self.greeted = true;
                // Not merged: a partner that was restored has less than it had.
                Owner::PartnerSeen.replace(db, &Vector(hello.seen.clone()))?;
                db.execute("UPDATE replica_state SET had_partner = 1", [])?;
            }
            frame.batch.as_ref().map_or(Ok(Applied::default()), |batch| self.admit(db, batch, now_ms))
        })
    }

    fn admit(&mut self, db: &Connection, batch: &Batch, now_ms: i64) -> Result<Applied> {
        if !self.greeted {
            return Err(Error::Protocol("a batch came before the hello"));
        }
        if batch.attempt != self.attempt {
            (self.attempt, self.theirs, self.repairs) = (batch.attempt, Some(Vector::default()), Vec::new());
        }
        // What was on its way when this node refused.
        let Some(mut theirs) = self.theirs.take() else { return Ok(Applied::default()) };
        let news = Vector(batch.seen.clone());
        let highest = batch.entries.iter().map(|entry| entry.clock).fold(news.highest_clock(), i64::max);
        let ahead_ms = stamp::unix_ms(highest).saturating_sub(now_ms);
        self.refusing_ahead_ms = Some(ahead_ms).filter(|ahead_ms| *ahead_ms > self.settings.max_drift_ms);
        if self.refusing_ahead_ms.is_some() {
            return Ok(Applied {
                reply: Some(Frame { refusal: Some(Refusal { attempt: batch.attempt, ahead_ms }), ..Frame::default() }),
                ..Applied::default()
            });
        }
        theirs.join(&news);
        Owner::PartnerSeen.raise(db, news.stamps())?;

        let (position, seen) = (self.tables.state(db)?.position, Owner::Seen.load(db)?);
        if !batch.repairs.is_empty() {
            (self.repairs, self.repair_reaches) = (batch.repairs.clone(), position);
            db.prepare_cached("DELETE FROM replica_listed")?.execute([])?;
        }
        let mut landing = Landing { db, now_ms, position, seen, theirs: &theirs, changed: Vec::new() };
        ledger::unstamped(db, || self.land(&mut landing, batch))?;
        let Landing { position, changed, .. } = landing;
        db.prepare_cached("UPDATE replica_state SET position = ?, clock = max(clock, ?)")?
            .execute([position, highest])?;
        self.theirs = Some(theirs);
        Ok(Applied { changed, reply: None })
    }

    fn land(&mut self, landing: &mut Landing, batch: &Batch) -> Result<()> {
        let db = landing.db;
        for entry in &batch.entries {
            let table = self.tables.at(entry.table)?;
            let mine = Entry::find(db, table, &entry.key)?;
            // A tombstone vouches for no row. It may even bear that row's stamp, where dropping it was refused.
            let is_listed = |mine: &&Entry| mine.position <= self.repair_reaches && (mine.deleted || !entry.deleted);
            if let Some(mine) = mine.as_ref().filter(is_listed).filter(|_| !self.repairs.is_empty()) {
                db.prepare_cached("INSERT OR IGNORE INTO replica_listed VALUES (?)")?.execute([mine.position])?;
            }
            landing.weigh(table, entry, mine)?;
        }
        if batch.ends_round {
            for repair in std::mem::take(&mut self.repairs) {
                let table = self.tables.at(repair.table)?;
                landing.drop_unlisted(table, self.repair_reaches)?;
                Owner::Pruned(table.id)
                    .raise(db, Vector(repair.pruned).stamps().filter(|_| Rule::InheritPruned.holds()))?;
            }
            Owner::Seen.raise(db, landing.theirs.beyond(&landing.seen).stamps())?;
        }
        self.rows_landed |= !landing.changed.is_empty();
        // Once a round: after every batch, a million children ahead of their parents would take quadratic time.
        if batch.ends_round && std::mem::take(&mut self.rows_landed) {
            landing.changed.extend(upkeep::retry(db, &self.tables)?);
        }
        Ok(())
    }
}

/// One batch on its way into the tables.
struct Landing<'a> {
    db: &'a Connection,
    now_ms: i64,
    position: i64,
    seen: Vector,
    theirs: &'a Vector,
    changed: Vec<Changed>,
}

impl Landing<'_> {
    fn weigh(&mut self, table: &Table, entry: &wire::Entry, mine: Option<Entry>) -> Result<()> {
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
            // Without an entry here, a row with that key is one that the filter keeps private.
            let touches_table = entry.row.is_some() || mine.is_some_and(|mine| !mine.deleted || mine.refusal.is_some());
            let refusal = if touches_table { self.write(table, &entry.key, entry.row.as_deref())? } else { None };
            self.position += 1;
            let letter = refusal.as_ref().and_then(|_| entry.row.clone());
            let (position, key, deleted) = (self.position, entry.key.clone(), entry.row.is_none());
            Entry { position, table: table.id, key, stamp: entry.stamp(), deleted, refusal, letter }.save(self.db)?;
        }
        Ok(())
    }

    fn write(&mut self, table: &Table, key: &str, row: Option<&[u8]>) -> Result<Option<String>> {
        let refusal = table.write(self.db, key, row)?;
        if refusal.is_none() {
            self.changed.push(Changed::of(table, key)?);
        }
        Ok(refusal)
    }

    /// What the partner has seen and no longer lists, it has deleted and pruned.
    fn drop_unlisted(&mut self, table: &Table, reaches: i64) -> Result<()> {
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

    fn drop_entry(&mut self, table: &Table, entry: Entry) -> Result<()> {
        if let Some(row) = entry.row(self.db, table)? {
            Loss { table: table.id, key: &entry.key, stamp: entry.stamp, row: Some(&row), dropped: true }
                .log(self.db, self.now_ms)?;
        }
        let has_row = !entry.deleted || entry.refusal.is_some();
        if has_row && let Some(refusal) = self.write(table, &entry.key, None)? {
            return Entry { deleted: true, refusal: Some(refusal), letter: None, ..entry }.save(self.db);
        }
        Owner::Pruned(table.id).raise(self.db, entry.deleted.then_some(entry.stamp))?;
        entry.remove(self.db)
    }
}
