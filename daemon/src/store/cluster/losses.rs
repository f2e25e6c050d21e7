//! Keeps the rows that this host had and a database that went back did not, for `cluster resync` to list.

use hcc_proto::{Result, pb};
use hcc_replica::Cell;
use rusqlite::{Connection, params, types::ValueRef};
use serde_json::{Map, Value};

use crate::{
    domain::ids::ProjectId,
    store::{
        capture::layout::Layout,
        paging::{self, Paged},
        query::Query,
        value::row,
        writer::Writer,
    },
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
    let task = if layout.table.name == "tasks" { Some(0) } else { layout.place_of("task") };
    let sql = "INSERT INTO cluster_losses (project, tbl, task, columns)
               VALUES (?, ?, (SELECT number FROM tasks WHERE uuid = ?), ?)";
    db.prepare_cached(sql)?
        .execute(params![project, layout.table.name, task.map(|at| &row[at]), columns.to_string()])
        .map(drop)
}

/// Notes that the losses up to `serial` have been shown to a person. They stay, and can be listed again.
pub fn mark_listed(store: &mut Writer, serial: i64) -> Result<()> {
    store.write_with(|db| {
        Ok(db.execute("UPDATE cluster_losses SET is_listed = 1 WHERE serial <= ?", [serial]).map(drop)?)
    })
}

/// Lists the losses that have not been shown, or `all` of them, oldest first.
pub fn list(all: bool, page: &pb::Page) -> Result<Paged<pb::LostRowList>> {
    let sql = "SELECT serial, CAST(serial AS TEXT) AS cursor, name, tbl, task, columns
               FROM cluster_losses JOIN projects USING (project)
               WHERE (? OR NOT is_listed) AND serial > ? ORDER BY serial LIMIT ?";
    Ok(Paged::new(sql, row![all, paging::cursor(page, 0_i64)?], page, |row| {
        Ok(pb::LostRow {
            serial: row.get("serial")?,
            project: row.get("name")?,
            table: row.get("tbl")?,
            task_id: row.get("task")?,
            values: row.get("columns")?,
        })
    }))
}

pub fn count_unlisted() -> Query<i64> {
    Query::value("SELECT count(*) AS value FROM cluster_losses WHERE NOT is_listed", [])
}
