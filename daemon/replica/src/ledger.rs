//! The library's own tables: the node's state, its vectors and the ledger.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension, Row, params};

use crate::{
    Result,
    stamp::{Stamp, Vector},
    table::Table,
};

/// Names one of the version vectors that a node stores.
#[derive(Clone, Copy)]
pub enum Owner {
    /// What this node has seen.
    Seen,
    /// What the partner has reported that it has seen.
    PartnerSeen,
    /// What has been pruned from the table with this id.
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
        let mut query = db.prepare_cached(match self {
            Self::Seen => {
                "SELECT writer, clock FROM replica_vectors WHERE owner = ?
                 UNION ALL SELECT writer, written FROM replica_state WHERE written > 0 ORDER BY 2"
            }
            Self::PartnerSeen | Self::Pruned(_) => "SELECT writer, clock FROM replica_vectors WHERE owner = ?",
        })?;
        // If a writer appears twice, its higher clock value comes later and overwrites the lower.
        Ok(Vector(query.query_map([self.id()], |row| row.try_into())?.collect::<rusqlite::Result<_>>()?))
    }

    /// Loads the vector of every table that has had something pruned, by the table's id.
    pub fn load_all_pruned(db: &Connection) -> Result<BTreeMap<i64, Vector>> {
        let mut query = db.prepare_cached("SELECT owner, writer, clock FROM replica_vectors WHERE owner > 0")?;
        let mut vectors = BTreeMap::<i64, Vector>::new();
        for row in query.query_map([], |row| row.try_into())? {
            let (table, writer, clock) = row?;
            vectors.entry(table).or_default().0.insert(writer, clock);
        }
        Ok(vectors)
    }

    /// Raises the stored vector so that it covers `stamps`.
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

/// The node's replication state, from `replica_state`.
pub struct State {
    /// The ledger's last position.
    pub position: i64,
    pub had_partner: bool,
    /// A counter that rises when the registered tables change or rows are restamped, which ends open links.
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

/// A ledger entry: the latest version that this node knows of one row.
#[derive(Clone, Debug)]
pub struct Entry {
    pub position: i64,
    pub table: i64,
    pub key: String,
    pub stamp: Stamp,
    pub deleted: bool,
    /// The reason why the table refused this version, which makes the entry a dead letter.
    pub refusal: Option<String>,
    /// The encoded row of a dead letter.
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

    /// Returns the encoded row that this entry stands for, or `None` for a delete. A dead letter's row comes from the
    /// entry, not from the table.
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
    /// Adds this version to the conflict log, unless a round that was sent before has added it already.
    pub fn log(&self, db: &Connection, now_ms: i64) -> Result<()> {
        let Self { table, key, stamp, row, dropped } = self;
        let mut log = db.prepare_cached("INSERT OR IGNORE INTO replica_conflicts VALUES (?, ?, ?, ?, ?, ?, ?)")?;
        Ok(log.execute(params![table, key, stamp.clock, stamp.writer, dropped, now_ms, row]).map(drop)?)
    }
}
