//! Reports on a node's replication. Nothing here writes.

use std::collections::BTreeMap;

use rusqlite::{Connection, types::Value};

use crate::{
    Changed, Result, Vector, atomically,
    ledger::{Entry, Owner, select_entries},
    rows,
    table::{Table, Tables, each, quoted},
};

/// The counts and vectors that show how far replication has got.
#[derive(Debug)]
pub struct Status {
    /// The number of entries that the partner has not confirmed.
    pub backlog: i64,
    pub tombstones: i64,
    pub conflicts: i64,
    pub dead_letters: i64,
    pub seen: Vector,
    /// The partner's vector as it last reported it. Once this includes an earlier `seen`, all that was written before
    /// then has arrived.
    pub partner_seen: Vector,
}

/// Returns the node's status. If there is a backlog, counting it reads the whole ledger.
pub fn status(db: &Connection) -> Result<Status> {
    atomically(db, || {
        let (seen, partner_seen) = (Owner::Seen.load(db)?, Owner::PartnerSeen.load(db)?);
        let count = |rows: &str| db.query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get(0));
        let uncovered = "replica_ledger l LEFT JOIN replica_vectors v ON v.owner = -1 AND v.writer = l.writer \
            WHERE l.clock > coalesce(v.clock, 0)";
        Ok(Status {
            backlog: if partner_seen.includes(&seen) { 0 } else { count(uncovered)? },
            tombstones: count("replica_ledger WHERE deleted")?,
            conflicts: count("replica_conflicts")?,
            dead_letters: count("replica_ledger WHERE refusal IS NOT NULL")?,
            seen,
            partner_seen,
        })
    })
}

/// A row's values by column name. `None` is a delete.
type Values = Option<BTreeMap<String, Value>>;

fn named(table: &Table, row: Option<&[u8]>) -> Result<Values> {
    row.map(|row| Ok(table.columns.iter().cloned().zip(rows::values(&rows::decode(row)?)).collect())).transpose()
}

/// A version of a row that lost to a concurrent write or was dropped by a repair.
#[derive(Debug)]
pub struct Conflict {
    /// A rising id. Pass the last one to [`conflicts`] to get the next page.
    pub id: i64,
    pub row: Changed,
    /// The values that lost. `None` is a delete.
    pub lost: Values,
    /// True if a repair dropped the row, and false if a concurrent write won.
    pub dropped: bool,
    pub logged_ms: i64,
}

/// Lists the conflicts of the registered tables, oldest first.
pub fn conflicts(db: &Connection, after: i64, limit: u32) -> Result<Vec<Conflict>> {
    let tables = Tables::load(db)?;
    let mut query = db.prepare_cached(
        "SELECT rowid, tbl, key, lost, dropped, logged_ms FROM replica_conflicts
         WHERE rowid > ? AND +tbl IN (SELECT id FROM replica_tables WHERE filter IS NOT NULL) ORDER BY rowid LIMIT ?",
    )?;
    let conflict = |row: &rusqlite::Row| {
        let (id, table, key, lost, dropped, logged_ms): (_, _, String, Option<Vec<u8>>, _, _) = row.try_into()?;
        let (_, table) = tables.by_id(table)?;
        Ok(Conflict { id, row: Changed::of(table, &key)?, lost: named(table, lost.as_deref())?, dropped, logged_ms })
    };
    query.query_and_then([after, limit.into()], conflict)?.collect()
}

/// A write from the partner that a table refused.
#[derive(Debug)]
pub struct DeadLetter {
    /// A rising id. Pass the last one to [`dead_letters`] to get the next page.
    pub id: i64,
    pub row: Changed,
    /// The values that the table refused. `None` is a delete.
    pub values: Values,
    pub refusal: String,
}

/// Lists the dead letters in ledger order, starting after the id `after`.
pub fn dead_letters(db: &Connection, after: i64, limit: u32) -> Result<Vec<DeadLetter>> {
    let (tables, sql) =
        (Tables::load(db)?, select_entries!("WHERE refusal IS NOT NULL AND position > ? ORDER BY position LIMIT ?"));
    let letter = |entry: Entry| {
        let (_, table) = tables.by_id(entry.table)?;
        let (row, values) = (Changed::of(table, &entry.key)?, named(table, entry.letter.as_deref())?);
        Ok(DeadLetter { id: entry.position, row, values, refusal: entry.refusal.unwrap_or_default() })
    };
    Entry::all(db, sql, [after, limit.into()])?.into_iter().map(letter).collect()
}

/// Returns a digest of each table's admitted rows. It reads the rows themselves, not the ledger.
pub fn digests(db: &Connection) -> Result<BTreeMap<String, String>> {
    let digest = |table: &Table| {
        let (columns, order) = (each(&table.columns, ", ", |name| name), each(&table.key, ", ", |name| name));
        let mut query = db.prepare(&format!(
            "SELECT {columns} FROM {} WHERE ({}) ORDER BY {order}",
            quoted(&table.name),
            table.filter
        ))?;
        let mut hash = sha1_smol::Sha1::new();
        for row in query.query_map([], rows::encode)? {
            hash.update(&row?);
        }
        Ok((table.name.clone(), hash.digest().to_string()))
    };
    atomically(db, || Tables::load(db)?.all.iter().map(digest).collect())
}

/// Whether the partner has said that it has this node's version of a row. `key` is in the order of the primary key.
pub fn is_delivered(db: &Connection, table: &str, key: &[&dyn rusqlite::ToSql]) -> Result<bool> {
    let table = Table::registered(db, table)?;
    let columns = each(&table.key, ", ", |name| format!("? AS {name}"));
    let mut encode = db.prepare_cached(&format!("SELECT {} FROM (SELECT {columns}) r", table.key_sql("r")))?;
    let key: String = encode.query_row(key, |row| row.get(0))?;
    let partner_seen = Owner::PartnerSeen.load(db)?;
    Ok(Entry::find(db, &table, &key)?.is_some_and(|entry| partner_seen.covers(entry.stamp)))
}
