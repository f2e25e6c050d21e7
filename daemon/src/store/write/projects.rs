//! Writes projects, their roots on this host, their counters, and which of them are shared.

use std::path::Path;

use hcc_proto::Result;
use rusqlite::params;
use uuid::Uuid;

use crate::{
    domain::{
        ids::ProjectId,
        numbers::{Clash, Counters},
        time::WallTime,
    },
    store::{
        query::Query,
        read::numbers::table_of,
        value::row,
        writer::{Table, Writer},
    },
};

const PROJECTS: Table = Table { name: "projects", key: "project", rest: "name, created_ms" };
const ROOTS: Table = Table { name: "roots", key: "path", rest: "project, last_seen_ms" };
const COUNTERS: Table = Table { name: "counters", key: "project", rest: "task, message, handoff, fence" };
const SHARED: Table = Table { name: "shared_projects", key: "project", rest: "" };

pub fn put(store: &mut Writer, id: ProjectId, name: &str, now: WallTime) {
    store.put(&PROJECTS, row![id, name, now]);
}

pub fn put_root(store: &mut Writer, path: &Path, project: ProjectId, now: WallTime) {
    store.put(&ROOTS, row![path.display().to_string(), project, now]);
}

pub fn delete_root(store: &mut Writer, path: &Path) {
    store.delete(&ROOTS, row![path.display().to_string()]);
}

pub fn put_counters(store: &mut Writer, project: ProjectId, counters: Counters) {
    store.put(&COUNTERS, row![project, counters.task, counters.message, counters.handoff, counters.fence]);
}

pub fn put_shared(store: &mut Writer, project: ProjectId) {
    store.put(&SHARED, row![project]);
}

pub fn delete_shared(store: &mut Writer, project: ProjectId) {
    store.delete(&SHARED, row![project]);
}

/// Gives each row of a clash a number from `draw`, oldest first, and retires the old number.
pub fn renumber(store: &mut Writer, clash: Clash, mut draw: impl FnMut() -> i64) -> Result<()> {
    let (Clash { project, kind, number }, table) = (clash, table_of(clash.kind));
    let holders =
        format!("SELECT uuid AS value FROM {table} WHERE project = ? AND number = ? ORDER BY created_ms, uuid");
    let holders: Vec<Uuid> = store.all(Query::value(holders, row![project, number]))?;
    store.write_with(|db| {
        for uuid in holders {
            let successor = draw();
            db.prepare_cached(&format!("UPDATE {table} SET number = ? WHERE uuid = ?"))?
                .execute(params![successor, uuid])?;
            db.prepare_cached("INSERT OR IGNORE INTO retired_numbers VALUES (?, ?, ?, ?)")?.execute(params![
                project,
                kind.to_string(),
                number,
                successor
            ])?;
        }
        Ok(())
    })
}
