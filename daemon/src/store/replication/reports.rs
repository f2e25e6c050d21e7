//! Converts the replica library's reports to the API's messages.

use std::collections::BTreeMap;

use hcc_proto::{HasRows, Result, pb};
use hcc_replica::Changed;
use rusqlite::{Connection, types::Value};
use uuid::Uuid;

use crate::{
    domain::ids::ProjectId,
    store::{paging, readers::Readers},
};

/// The most rows in a page. It is small because each row may be as large as a message.
const ROWS_PER_PAGE: usize = 16;

/// Returns a sync status in which only the counts are filled in.
pub async fn sync_status(readers: &Readers) -> Result<pb::SyncStatus> {
    let hcc_replica::Status { backlog, tombstones, conflicts, dead_letters, .. } =
        readers.blocking(|db| hcc_replica::status(&db)).await?;
    Ok(pb::SyncStatus { backlog, tombstones, conflicts, dead_letters, ..pb::SyncStatus::default() })
}

pub async fn digests(readers: &Readers) -> Result<pb::Digests> {
    Ok(pb::Digests { by_table: readers.blocking(|db| hcc_replica::digests(&db)).await? })
}

pub async fn conflicts(readers: &Readers, page: &pb::Page) -> Result<pb::SyncRowList> {
    let (after, rows) = (paging::cursor(page, 0)?, page.rows().min(ROWS_PER_PAGE));
    let listed = readers.blocking(move |db| {
        let conflicts = hcc_replica::conflicts(&db, after, rows as u32 + 1)?;
        conflicts.into_iter().map(|conflict| described(&db, conflict)).collect::<hcc_replica::Result<_>>()
    });
    Ok(first(rows, listed.await?))
}

pub async fn dead_letters(readers: &Readers, page: &pb::Page) -> Result<pb::SyncRowList> {
    let (after, rows) = (paging::cursor(page, 0)?, page.rows().min(ROWS_PER_PAGE));
    let letters = readers.blocking(move |db| hcc_replica::dead_letters(&db, after, rows as u32 + 1)).await?;
    let row = |letter: hcc_replica::DeadLetter| pb::SyncRow {
        id: letter.id,
        values: object(letter.values),
        reason: letter.refusal,
        ..named(letter.row)
    };
    Ok(first(rows, letters.into_iter().map(row).collect()))
}

/// Returns the project that a conflict belongs to, and the number of the task that it is about. A delete that lost has
/// no columns, so only its key can tell.
pub fn subject_of(
    db: &Connection,
    conflict: &hcc_replica::Conflict,
) -> hcc_replica::Result<(Option<ProjectId>, Option<i64>)> {
    let column = |name| conflict.lost.as_ref().and_then(|lost| lost.get(name));
    let sql = "SELECT coalesce(?1, (SELECT project FROM projects WHERE project = ?3),
                               (SELECT project FROM tasks WHERE uuid = ?3),
                               (SELECT project FROM messages WHERE uuid = ?3)),
                      (SELECT number FROM tasks WHERE uuid = coalesce(?2, ?3))";
    let params = [column("project"), column("task"), conflict.row.key.first()];
    Ok(db.prepare_cached(sql)?.query_row(params, |row| row.try_into())?)
}

fn described(db: &Connection, conflict: hcc_replica::Conflict) -> hcc_replica::Result<pb::SyncRow> {
    let (project_id, task_id) = subject_of(db, &conflict)?;
    let project =
        db.query_row("SELECT (SELECT name FROM projects WHERE project = ?)", [project_id], |row| row.get(0))?;
    Ok(pb::SyncRow {
        id: conflict.id,
        values: object(conflict.lost),
        reason: if conflict.dropped { "dropped" } else { "concurrent" }.into(),
        created_at: Some(conflict.logged_ms / 1000),
        project,
        project_id: project_id.map(|id| id.to_string()),
        task_id,
        ..named(conflict.row)
    })
}

/// Makes a page of the first `count` rows, with a cursor if there are more.
fn first(count: usize, mut rows: Vec<pb::SyncRow>) -> pb::SyncRowList {
    let next = if rows.len() > count { rows[count - 1].id.to_string() } else { String::new() };
    rows.truncate(count);
    pb::SyncRowList::from_rows(rows, next)
}

/// Returns an API row that holds only the table and key of `row`.
pub fn named(row: Changed) -> pb::SyncRow {
    let text = |value| match json_value(value) {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    };
    pb::SyncRow { table: row.table, key: row.key.into_iter().map(text).collect(), ..pb::SyncRow::default() }
}

fn object(columns: Option<BTreeMap<String, Value>>) -> String {
    let fields = |columns: BTreeMap<_, _>| columns.into_iter().map(|(name, value)| (name, json_value(value))).collect();
    columns.map_or(serde_json::Value::Null, fields).to_string()
}

fn json_value(value: Value) -> serde_json::Value {
    match value {
        Value::Null => serde_json::Value::Null,
        Value::Integer(number) => number.into(),
        Value::Real(number) => number.into(),
        Value::Text(text) => text.into(),
        Value::Blob(bytes) => Uuid::from_slice(&bytes).map_or_else(|_| hex::encode(&bytes), String::from).into(),
    }
}
