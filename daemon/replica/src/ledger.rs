//! The library's own tables: the node's state, its vectors and the ledger.

use rusqlite::{Connection, OptionalExtension, Row, params};

use crate::{
    Result,
    stamp::{Stamp, Vector},
    table::Table,
};

#[derive(Clone, Copy)]
pub enum Owner {
    Seen,
    PartnerSeen,
    /// By table id.
    Pruned(i64),
}

impl Owner {
    fn id(self) -> i64 {
        match self {
            Self::Seen => 0,
            Self::PartnerSeen => -1,
            Self::Pruned(table) => table,
        }
    }

    pub fn load(self, db: &Connection) -> Result<Vector> {
        let mut query = db.prepare_cached(
            "SELECT writer, clock FROM replica_vectors WHERE owner = ?1
             UNION ALL SELECT writer, written FROM replica_state WHERE ?1 = 0 AND written > 0 ORDER BY 2",
        )?;
        // Of two entries for one writer, the higher comes later and stays.
        Ok(Vector(query.query_map([self.id()], |row| row.try_into())?.collect::<rusqlite::Result<_>>()?))
    }

    pub fn raise(self, db: &Connection, stamps: impl IntoIterator<Item = Stamp>) -> Result<()> {
        let mut raise = db.prepare_cached(
            "INSERT INTO replica_vectors VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET clock = excluded.clock
             WHERE clock < excluded.clock",
        )?;
        Ok(stamps.into_iter().try_for_each(|stamp| raise.execute([self.id(), stamp.writer, stamp.clock]).map(drop))?)
    }

    pub fn replace(self, db: &Connection, vector: &Vector) -> Result<()> {
        db.prepare_cached("DELETE FROM replica_vectors WHERE owner = ?")?.execute([self.id()])?;
        self.raise(db, vector.stamps())
    }
}

pub struct State {
    pub position: i64,
    pub had_partner: bool,
    pub generation: i64,
}

impl State {
    pub fn load(db: &Connection) -> Result<Self> {
        let mut query = db.prepare_cached("SELECT position, had_partner, generation FROM replica_state")?;
        Ok(query.query_row([], |row| {
            Ok(Self { position: row.get(0)?, had_partner: row.get(1)?, generation: row.get(2)? })
        })?)
    }
}

/// Runs `work` with the triggers off. The caller's savepoint switches them on again if it fails.
pub fn unstamped<T>(db: &Connection, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let switch = |on: bool| db.prepare_cached("UPDATE replica_state SET applying = ?")?.execute([on]);
    switch(true)?;
    let value = work()?;
    switch(false)?;
    Ok(value)
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub position: i64,
    pub table: i64,
    pub key: String,
    pub stamp: Stamp,
    pub deleted: bool,
    /// Why it is a dead letter.
    pub refusal: Option<String>,
    pub letter: Option<Vec<u8>>,
}

/// Selects entries for [`Entry::from_row`].
macro_rules! select_entries {
    ($rest:literal) => {
        concat!("SELECT position, tbl, key, clock, writer, deleted, refusal, letter FROM replica_ledger ", $rest)
    };
}
pub(crate) use select_entries;

impl Entry {
    pub fn from_row(row: &Row) -> rusqlite::Result<Self> {
        let (position, table, key, clock, writer, deleted, refusal, letter) = row.try_into()?;
        Ok(Self { position, table, key, stamp: Stamp { clock, writer }, deleted, refusal, letter })
    }

    pub fn all(db: &Connection, sql: &str, parameters: impl rusqlite::Params) -> Result<Vec<Self>> {
        Ok(db.prepare_cached(sql)?.query_map(parameters, Self::from_row)?.collect::<rusqlite::Result<_>>()?)
    }

    pub fn find(db: &Connection, table: &Table, key: &str) -> Result<Option<Self>> {
        let mut query = db.prepare_cached(select_entries!("WHERE tbl = ? AND key = ?"))?;
        Ok(query.query_row(params![table.id, key], Self::from_row).optional()?)
    }

    /// The row that this entry stands for, which for a dead letter is not the one in the table.
    pub fn row(&self, db: &Connection, table: &Table) -> Result<Option<Vec<u8>>> {
        if self.deleted || self.letter.is_some() {
            Ok(self.letter.clone())
        } else {
            table.read(db, &self.key).map(Some)
        }
    }

    pub fn save(&self, db: &Connection) -> Result<()> {
        let Self { position, table, key, stamp, deleted, refusal, letter } = self;
        let mut save = db.prepare_cached("REPLACE INTO replica_ledger VALUES (?, ?, ?, ?, ?, ?, NULL, ?, ?)")?;
        Ok(save
            .execute(params![position, table, key, stamp.clock, stamp.writer, deleted, refusal, letter])
            .map(drop)?)
    }

    pub fn remove(&self, db: &Connection) -> Result<()> {
        Ok(db.prepare_cached("DELETE FROM replica_ledger WHERE position = ?")?.execute([self.position]).map(drop)?)
    }
}

/// A version of a row that lost, or that a repair dropped.
pub struct Loss<'a> {
    pub table: i64,
    pub key: &'a str,
    pub stamp: Stamp,
    pub row: Option<&'a [u8]>,
    pub dropped: bool,
}

impl Loss<'_> {
    /// A round that is sent again finds the same loss again.
    pub fn log(&self, db: &Connection, now_ms: i64) -> Result<()> {
        let Self { table, key, stamp, row, dropped } = self;
        let mut log = db.prepare_cached("INSERT OR IGNORE INTO replica_conflicts VALUES (?, ?, ?, ?, ?, ?, ?)")?;
        Ok(log.execute(params![table, key, stamp.clock, stamp.writer, dropped, now_ms, row]).map(drop)?)
    }
}
