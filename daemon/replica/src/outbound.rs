//! The sending half of a link.

use std::collections::BTreeMap;

use prost::Message;
use rusqlite::Connection;

use crate::{
    Frame, Result, Rule, Settings, atomically,
    ledger::{Entry, Owner, select_entries},
    stamp::Vector,
    table::Tables,
    wire::{self, Batch, Repair},
};

/// The most ledger entries that one call reads. It bounds the work when most of them need no sending.
const ENTRIES_PER_BATCH: usize = 50_000;

/// The sending half of a link. It only reads the database.
pub struct Outbound {
    tables: Tables,
    settings: Settings,
    /// The state of sending. It is `None` until the partner's hello, and from a refusal until the next hello.
    stream: Option<Stream>,
    hellos: u64,
    /// What the partner has said that it has.
    confirmed: Vector,
    /// The last refusal: how far ahead this node's stamps were, and the vector that the partner must confirm to end it.
    refusal: Option<(i64, Vector)>,
}

/// How far sending has got since the partner's last hello.
#[derive(Default)]
struct Stream {
    /// What the partner has, or will have once it has applied what was sent.
    theirs: Vector,
    /// This node's vector as the partner was last told it. `None` before the first batch.
    told: Option<Vector>,
    position: i64,
    in_round: bool,
    /// The tables that this round lists whole, by id, each with what had been pruned from it when it began.
    repairs: BTreeMap<i64, Vector>,
}

impl Outbound {
    pub fn new(db: &Connection, settings: Settings) -> Result<Self> {
        Ok(Self {
            tables: Tables::load(db)?,
            settings,
            stream: None,
            hellos: 0,
            confirmed: Vector::default(),
            refusal: None,
        })
    }

    /// Takes note of a frame from the partner.
    pub fn observe(&mut self, frame: &Frame) -> Result<()> {
        if let Some(hello) = &frame.hello {
            hello.check(&self.tables.shapes())?;
            self.stream = Some(Stream { theirs: Vector(hello.seen.clone()), ..Stream::default() });
            (self.hellos, self.confirmed) = (self.hellos + 1, Vector(hello.seen.clone()));
        }
        if let Some(batch) = &frame.batch {
            let theirs = Vector(batch.seen.clone());
            self.confirmed.join(&theirs);
            // This keeps the partner's own rows from being sent back to it.
            self.stream.iter_mut().for_each(|stream| stream.theirs.join(&theirs));
        }
        self.refusal.take_if(|(_, refused)| self.confirmed.includes(refused));
        if let Some(refusal) = frame.refusal.filter(|refusal| refusal.attempt == self.hellos) {
            self.refusal =
                Some((refusal.ahead_ms, self.stream.take().and_then(|stream| stream.told).unwrap_or_default()));
        }
        Ok(())
    }

    /// Returns how far ahead the partner found this node's stamps, until it has accepted them.
    pub fn refused_ahead_ms(&self) -> Option<i64> {
        self.refusal.as_ref().map(|(ahead_ms, _)| *ahead_ms)
    }

    /// Whether the frames returned so far hold all that this node had at the last call of [`Self::next_frame`].
    pub fn is_caught_up(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| stream.told.is_some() && !stream.in_round)
    }

    /// Returns the next frame to send, or `None` if there is nothing to send. Call it again after each commit and after
    /// each frame from the partner.
    pub fn next_frame(&mut self, db: &Connection) -> Result<Option<Frame>> {
        let Some(stream) = &mut self.stream else { return Ok(None) };
        let batch = atomically(db, || stream.next_batch(db, &self.tables, self.settings))?;
        Ok(batch.map(|batch| Frame { batch: Some(Batch { attempt: self.hellos, ..batch }), ..Frame::default() }))
    }
}

impl Stream {
    fn next_batch(&mut self, db: &Connection, tables: &Tables, settings: Settings) -> Result<Option<Batch>> {
        tables.state(db)?;
        let seen = Owner::Seen.load(db)?;
        let mut batch = Batch {
            seen: seen.beyond(self.told.as_ref().unwrap_or(&Vector::default())).0,
            repairs: self.begin_repair_if_needed(db, tables)?,
            ..Batch::default()
        };
        batch.ends_round = self.fill(db, tables, settings, &mut batch.entries)?;
        let says_nothing =
            self.told.is_some() && !self.in_round && batch == Batch { ends_round: true, ..Batch::default() };
        self.in_round = !batch.ends_round;
        if batch.ends_round {
            self.theirs.join(&seen);
            self.repairs.clear();
        }
        self.told = Some(seen);
        Ok((!says_nothing).then_some(batch))
    }

    /// Restarts the round as a repair if the partner has missed a pruned delete, and returns the tables to list.
    ///
    /// This also happens in the middle of a round. Ending that round would make the partner's vector cover a delete
    /// that it was never sent.
    fn begin_repair_if_needed(&mut self, db: &Connection, tables: &Tables) -> Result<Vec<Repair>> {
        let mut needed = Owner::load_all_pruned(db)?;
        let is_registered = |id: &i64| tables.all.iter().any(|table| table.id == *id);
        needed.retain(|id, pruned| Rule::RepairRound.holds() && is_registered(id) && !self.theirs.includes(pruned));
        let is_under_way = |(id, pruned): (&i64, &Vector)| {
            self.repairs.get(id).is_some_and(|begun| begun.includes(&pruned.beyond(&self.theirs)))
        };
        if needed.iter().all(is_under_way) {
            return Ok(Vec::new());
        }
        (self.position, self.repairs) = (0, needed);
        self.repairs
            .iter()
            .map(|(id, pruned)| Ok(Repair { table: tables.by_id(*id)?.0, pruned: pruned.0.clone() }))
            .collect()
    }

    /// Adds the next ledger entries to a batch, and returns whether it reached the end of the ledger.
    fn fill(
        &mut self,
        db: &Connection,
        tables: &Tables,
        settings: Settings,
        entries: &mut Vec<wire::Entry>,
    ) -> Result<bool> {
        let mut query = db.prepare_cached(select_entries!("WHERE position > ? ORDER BY position"))?;
        let mut bytes = 0;
        for (looked_at, entry) in query.query_map([self.position], Entry::from_row)?.enumerate() {
            if looked_at == ENTRIES_PER_BATCH {
                return Ok(false);
            }
            let entry = entry?;
            let (covered, (place, table)) = (self.theirs.covers(entry.stamp), tables.by_id(entry.table)?);
            if !covered || self.repairs.contains_key(&entry.table) {
                let row = if covered { None } else { entry.row(db, table)? };
                let sent = wire::Entry {
                    table: place,
                    key: entry.key,
                    clock: entry.stamp.clock,
                    writer: entry.stamp.writer,
                    row,
                    deleted: entry.deleted,
                };
                bytes += sent.encoded_len();
                if bytes > settings.batch_bytes && !entries.is_empty() {
                    return Ok(false);
                }
                entries.push(sent);
            }
            self.position = entry.position;
        }
        Ok(true)
    }
}
