//! Keeps the rows that this host had and a database that went back did not, for `cluster resync` to list.

use hcc_proto::{Result, pb};
use hcc_replica::Cell;
use rusqlite::{Connection, params, types::ValueRef};
use serde_json::{Map, Value};

use crate::{
    domain::ids::ProjectId,
    store::{capture::layout::Layout, query::Query, writer::Writer},
};

/// The tables whose rows nobody would miss.
const UNLISTED: [&str; 5] = ["events", "peers", "deliveries", "lock_waiters", "host_reports"];

pub fn add(db: &Connection, project: ProjectId, layout: &Layout, row: &[Cell]) -> rusqlite::Result<()> {
    if UNLISTED.contains(&layout.table.name) {
        return Ok(());
    }
    let json = |cell: &Cell| match cell.value() {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => uuid::Uuid::from_slice(bytes).unwrap_or_default().to_string().into(),
    };
    let columns = Value::from(Map::from_iter(layout.columns.iter().cloned().zip(row.iter().map(json))));
    let sql = "INSERT INTO cluster_losses VALUES (?, ?, ?)";
    db.prepare_cached(sql)?.execute(params![project, layout.table.name, columns.to_string()]).map(drop)
}

/// Forgets the losses of an earlier resync.
pub fn clear(store: &mut Writer, project: ProjectId) -> Result<()> {
    store.write_with(|db| Ok(db.execute("DELETE FROM cluster_losses WHERE project = ?", [project]).map(drop)?))
}

pub fn list() -> Query<pb::LostRow> {
    let sql =
        "SELECT name, tbl, columns FROM cluster_losses JOIN projects USING (project) ORDER BY name, tbl LIMIT 1000";
    Query::new(sql, [], |row| {
        Ok(pb::LostRow { project: row.get("name")?, table: row.get("tbl")?, values: row.get("columns")? })
    })
}

pub fn count() -> Query<i64> {
    Query::value("SELECT count(*) AS value FROM cluster_losses", [])
}
