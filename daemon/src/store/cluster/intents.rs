//! Keeps the local changes that the cluster does not have yet. An intent names a row and the columns that changed. The
//! values are read when it is sent, after everything that other hosts wrote has been applied.

use std::collections::BTreeMap;

use hcc_proto::Result;
use hcc_replica::{decode_row, encode_row, values_of};
use rusqlite::{Connection, params, types::FromSql};
use uuid::Uuid;

use crate::{
    domain::{ids::ProjectId, locks::GrantKey},
    store::{
        capture::Capture,
        cluster::database::{IntentMark, SharedRow},
        query::Query,
        value::row,
        writer::Writer,
    },
};

/// The most intents, and about the most bytes, in one part of a commit.
const PART_ROWS: usize = 2000;
const PART_BYTES: usize = 1 << 20;

/// Why rows that have no intent get one.
#[derive(Clone, Copy)]
pub enum Hold {
    /// They are this host's own, and are sent unless the cluster has them.
    ForMerge,
    /// They came from the cluster, and are deleted unless it still has them.
    ForCopy,
}

/// Gives an intent to each of a project's rows, except those that this host has added or held already.
pub fn hold_all(store: &mut Writer, project: ProjectId, hold: Hold) -> Result<()> {
    let id = format!("x'{}'", Uuid::from(project).simple());
    let columns = if matches!(hold, Hold::ForMerge) { "0" } else { "NULL" };
    store.with_capture(|db, capture| {
        for layout in capture.layouts() {
            let (table, key) = (layout.table.name, format!("cluster_key({})", layout.key_sql("r")));
            db.execute_batch(&format!(
                "INSERT INTO cluster_intents (project, tbl, key, columns)
                 SELECT {id}, '{table}', {key}, {columns} FROM {table} r WHERE {} AND NOT EXISTS (
                     SELECT 1 FROM cluster_intents i
                     WHERE i.project = {id} AND i.tbl = '{table}' AND i.key = {key} AND coalesce(i.columns, 0) <= 0)",
                layout.table.rows_of(&id)
            ))?;
        }
        Ok(())
    })
}

/// Drops a project's intents. With `keeps_peers`, those about this host's peers stay, since nobody else writes them.
pub fn drop_all(store: &mut Writer, project: ProjectId, keeps_peers: bool) -> Result<()> {
    let sql =
        "DELETE FROM cluster_intents WHERE project = ? AND NOT (? AND tbl = 'peers' AND coalesce(columns, 0) <> 0)";
    store.with_capture(|db, _| Ok(db.execute(sql, params![project, keeps_peers]).map(drop)?))
}

/// Drops the intents that a commit has carried.
pub fn drop_sent(store: &mut Writer, project: ProjectId, sent: IntentMark) -> Result<()> {
    let sql = "DELETE FROM cluster_intents WHERE project = ?1 AND serial <= ?2
               AND EXISTS (SELECT 1 FROM cluster_intents WHERE serial = ?2 AND token = ?3)";
    store.with_capture(|db, _| {
        Ok(db.prepare_cached(sql)?.execute(params![project, sent.serial, sent.token]).map(drop)?)
    })
}

pub fn count(project: ProjectId) -> Query<i64> {
    Query::value("SELECT count(*) AS value FROM cluster_intents WHERE project = ?", row![project])
}

/// Returns the locks that this host has added or deleted, and that the cluster does not know of.
pub fn unsent_locks(store: &mut Writer, project: ProjectId) -> Result<Vec<GrantKey>> {
    let sql = "SELECT key AS value FROM cluster_intents WHERE project = ? AND tbl = 'locks' AND columns <= 0";
    let keys: Vec<Vec<u8>> = store.all(Query::value(sql, row![project]))?;
    Ok(keys.iter().filter_map(|key| grant_of(key)).collect())
}

/// Decodes the key of a lock's row.
pub fn grant_of(key: &[u8]) -> Option<GrantKey> {
    let [request, ordinal] = &values_of(&decode_row(key).ok()?)[..] else { return None };
    Some((FromSql::column_result(request.into()).ok()?, FromSql::column_result(ordinal.into()).ok()?))
}

/// The rows for one part of a commit. Each has the value that it had when it was last added.
#[derive(Default)]
pub struct Outgoing {
    rows: BTreeMap<(String, Vec<u8>), Option<Vec<u8>>>,
    bytes: usize,
    /// The last intent that was added.
    pub sent: IntentMark,
}

impl Outgoing {
    /// Adds the rows of the intents that follow `after`. Returns whether that was all of them.
    pub fn add_intents(&mut self, store: &mut Writer, project: ProjectId, after: IntentMark) -> Result<bool> {
        self.sent = after;
        store.with_capture_unsaved(|db, capture| {
            let mut query = db.prepare_cached(
                "SELECT serial, token, tbl, key FROM cluster_intents WHERE project = ? AND serial > ? ORDER BY serial",
            )?;
            for (count, intent) in query.query_map(params![project, after.serial], |row| row.try_into())?.enumerate() {
                if count == PART_ROWS || self.bytes >= PART_BYTES {
                    return Ok(false);
                }
                let (serial, token, table, key): (_, _, String, _) = intent?;
                self.add(db, capture, &table, key)?;
                self.sent = IntentMark { serial, token };
            }
            Ok(true)
        })
    }

    /// Adds the rows that the open transaction has changed.
    pub fn add_changed(&mut self, store: &mut Writer) -> Result<()> {
        store.with_capture_unsaved(|db, capture| {
            capture.take().into_iter().try_for_each(|touch| self.add(db, capture, touch.table, touch.key))
        })
    }

    fn add(&mut self, db: &Connection, capture: &Capture, table: &str, key: Vec<u8>) -> hcc_replica::Result<()> {
        let value = capture.layout(table)?.get(db, &decode_row(&key)?)?.map(encode_row);
        self.bytes += value.as_ref().map_or(0, Vec::len);
        self.rows.insert((table.into(), key), value);
        Ok(())
    }

    pub fn into_rows(self) -> Vec<SharedRow> {
        self.rows.into_iter().map(|((table, key), value)| SharedRow { table, key, value }).collect()
    }
}
