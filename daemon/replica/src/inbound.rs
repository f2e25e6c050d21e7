//! The receiving half of a link.

use std::collections::BTreeSet;

use rusqlite::{Connection, types::Value};

use crate::{
    Error, Frame, Result, Rule, Settings, atomically,
    landing::Landing,
    ledger::{self, Entry, Owner},
    rows,
    stamp::{self, Vector},
    table::{Table, Tables},
    upkeep,
    wire::{Batch, Hello, PROTOCOL, Refusal, Repair},
};

/// A row that was written or deleted.
#[derive(Clone, Debug, PartialEq)]
pub struct Changed {
    pub table: String,
    /// The row's primary key, in the order of the key's columns.
    pub key: Vec<Value>,
    pub before: Before,
}

/// What this node had for a key before the change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Before {
    Nothing,
    Tombstone,
    /// A row or a dead letter.
    Row,
}

impl Changed {
    pub(crate) fn of(table: &Table, key: &str) -> Result<Self> {
        Ok(Self { table: table.name.clone(), key: rows::values(&rows::decode_key(key)?), before: Before::Row })
    }
}

/// The result of applying one frame.
#[derive(Debug, Default)]
pub struct Applied {
    pub changed: Vec<Changed>,
    /// Whether the frame ended a round. This node then has all that the partner had when it sent the frame.
    pub ends_round: bool,
    /// A frame that the caller must send to the partner.
    pub reply: Option<Frame>,
}

/// The receiving half of a link. It writes the partner's rows to the database.
pub struct Inbound {
    tables: Tables,
    settings: Settings,
    greeted: bool,
    attempt: u64,
    /// The partner's vector as of its last batch. It is `None` before the first batch and after a refusal.
    theirs: Option<Vector>,
    refusing_ahead_ms: Option<i64>,
    repairs: Vec<Repair>,
    /// The ledger's last position when the current repair began. Later entries are new, so the repair keeps them.
    repair_reaches: i64,
    rows_landed: bool,
    /// The tables that this round has put in doubt. See [`Landing::in_doubt`].
    in_doubt: BTreeSet<i64>,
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
            in_doubt: BTreeSet::new(),
        })
    }

    /// Returns the first frame to send. While [`Self::refusing_ahead_ms`] is set, sending another hello asks the
    /// partner to try again.
    pub fn hello(&self, db: &Connection) -> Result<Frame> {
        let hello = Hello { protocol: PROTOCOL, shapes: self.tables.shapes(), seen: Owner::Seen.load(db)?.0 };
        Ok(Frame { hello: Some(hello), ..Frame::default() })
    }

    /// Returns how far ahead the partner's stamps were, for as long as this node refuses them.
    pub fn refusing_ahead_ms(&self) -> Option<i64> {
        self.refusing_ahead_ms
    }

    /// Applies a frame from the partner, whole or not at all.
    pub fn apply(&mut self, db: &Connection, frame: &Frame, now_ms: i64) -> Result<Applied> {
        atomically(db, || {
            if let Some(hello) = &frame.hello {
                hello.check(&self.tables.shapes())?;
                self.greeted = true;
                // The vector is replaced, not merged, because a partner that was restored has less than it had.
                Owner::PartnerSeen.replace(db, &Vector(hello.seen.clone()))?;
                db.execute("UPDATE replica_state SET had_partner = 1", [])?;
            }
            frame.batch.as_ref().map_or(Ok(Applied::default()), |batch| self.admit(db, batch, now_ms))
        })
    }

    /// Applies a batch, or refuses it if its stamps are too far ahead of `now_ms`.
    fn admit(&mut self, db: &Connection, batch: &Batch, now_ms: i64) -> Result<Applied> {
        if !self.greeted {
            return Err(Error::Protocol("a batch came before the hello"));
        }
        if batch.attempt != self.attempt {
            (self.attempt, self.theirs, self.repairs) = (batch.attempt, Some(Vector::default()), Vec::new());
        }
        // Batches that were already on their way when this node refused one are ignored.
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

        let position = self.tables.state(db)?.position;
        if !batch.repairs.is_empty() {
            (self.repairs, self.repair_reaches) = (batch.repairs.clone(), position);
            db.prepare_cached("DELETE FROM replica_listed")?.execute([])?;
        }
        let mut landing = Landing::new(db, now_ms, position, &theirs)?;
        ledger::unstamped(db, || self.land(&mut landing, batch))?;
        let Landing { position, changed, in_doubt, .. } = landing;
        // A repair is requested at the first doubt, in case the round is cut, and again at the round's end. Requesting
        // one after each batch would keep restarting it.
        let new_doubts: Vec<_> = in_doubt.into_iter().filter(|table| self.in_doubt.insert(*table)).collect();
        let doubts = if batch.ends_round { Vec::from_iter(std::mem::take(&mut self.in_doubt)) } else { new_doubts };
        doubts.into_iter().try_for_each(|table| upkeep::call_for_repair(db, table))?;
        db.prepare_cached("UPDATE replica_state SET position = ?, clock = max(clock, ?)")?
            .execute([position, highest])?;
        if batch.ends_round {
            upkeep::note_delivered_tombstones(db, now_ms)?;
        }
        self.theirs = Some(theirs);
        Ok(Applied { changed, ends_round: batch.ends_round, reply: None })
    }

    /// Writes a batch's entries. At the end of a round it also finishes the repairs and merges the partner's vector.
    fn land(&mut self, landing: &mut Landing, batch: &Batch) -> Result<()> {
        let db = landing.db;
        for entry in &batch.entries {
            let table = self.tables.at(entry.table)?;
            let mine = Entry::find(db, table, &entry.key)?;
            // Listing a tombstone does not keep a row alive. The two can even share a stamp, if the partner's table
            // refused to drop the row.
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
        // Dead letters are retried once a round. Retrying after every batch would take quadratic time when many child
        // rows arrive before their parents.
        if batch.ends_round && std::mem::take(&mut self.rows_landed) {
            landing.changed.extend(upkeep::retry(db, &self.tables)?);
        }
        Ok(())
    }
}
