//! Notes which rows of the cluster's projects the writer changes, whatever statement changes them.
//!
//! The triggers are temporary, and exist only on a node that is in a cluster.

pub mod layout;

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use hcc_replica::{Cell, Error, encode_row};
use rusqlite::{
    Connection,
    functions::{Context, FunctionFlags},
};

use crate::{domain::ids::ProjectId, store::capture::layout::Layout};

/// The `columns` of a row that was added or deleted.
pub const WHOLE_ROW: i64 = -1;

/// One change of one row.
pub struct Touch {
    pub project: ProjectId,
    pub table: &'static str,
    pub key: Vec<u8>,
    /// A bit for each column that changed.
    pub columns: i64,
}

impl Touch {
    pub fn store_as_intent(&self, db: &Connection) -> rusqlite::Result<()> {
        db.prepare_cached("INSERT INTO cluster_intents (project, tbl, key, columns) VALUES (?, ?, ?, ?)")?
            .execute(rusqlite::params![self.project, self.table, self.key, self.columns])
            .map(drop)
    }
}

#[derive(Default)]
struct Log {
    projects: Arc<BTreeSet<ProjectId>>,
    is_paused: bool,
    touches: Vec<Touch>,
}

pub struct Capture {
    layouts: Vec<Layout>,
    log: Arc<Mutex<Log>>,
}

fn lock(log: &Mutex<Log>) -> MutexGuard<'_, Log> {
    log.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Encodes a function's arguments from `first` on as a key.
fn key_from(call: &Context, first: usize) -> Vec<u8> {
    encode_row((first..call.len()).map(|place| Cell::from(call.get_raw(place))).collect())
}

impl Capture {
    /// Adds the triggers to a connection, and the SQL function `cluster_key`, which encodes a key.
    pub fn install(db: &Connection) -> rusqlite::Result<Self> {
        let capture = Self { layouts: Layout::all(db)?, log: Arc::default() };
        let (log, names) = (capture.log.clone(), Vec::from_iter(capture.layouts.iter().map(|it| it.table.name)));
        db.create_scalar_function("cluster_key", -1, FunctionFlags::SQLITE_UTF8, |call| Ok(key_from(call, 0)))?;
        db.create_scalar_function("cluster_touch", -1, FunctionFlags::SQLITE_UTF8, move |call| {
            let (mut log, project, columns) = (lock(&log), call.get(1)?, call.get::<Option<i64>>(2)?);
            if !log.is_paused && columns != Some(0) && log.projects.contains(&project) {
                let table = names[call.get::<u8>(0)? as usize];
                log.touches.push(Touch { project, table, key: key_from(call, 3), columns: columns.unwrap_or(0) });
            }
            Ok(0)
        })?;
        for (number, layout) in capture.layouts.iter().enumerate() {
            let bits =
                layout.columns.iter().enumerate().map(|(bit, it)| format!("((old.{it} IS NOT new.{it}) << {bit})"));
            // A merge moves rows into a project by updating them. They are noted as unmerged, with no columns.
            let changed = format!("iif(old.project = new.project, {}, NULL)", Vec::from_iter(bits).join(" | "));
            let whole = WHOLE_ROW.to_string();
            for (event, row, columns) in
                [("INSERT", "new", &whole), ("UPDATE", "new", &changed), ("DELETE", "old", &whole)]
            {
                let (table, key) = (layout.table.name, layout.key_sql(row));
                db.execute_batch(&format!(
                    "CREATE TEMP TRIGGER IF NOT EXISTS cluster_{table}_{event} AFTER {event} ON main.{table}
                     BEGIN SELECT cluster_touch({number}, {row}.project, {columns}, {key}); END"
                ))?;
            }
        }
        Ok(capture)
    }

    pub fn layouts(&self) -> &[Layout] {
        &self.layouts
    }

    pub fn layout(&self, table: &str) -> hcc_replica::Result<&Layout> {
        let found = self.layouts.iter().find(|layout| layout.table.name == table);
        found.ok_or(Error::Protocol("the cluster has a row of an unknown table"))
    }

    pub fn watch(&self, projects: Arc<BTreeSet<ProjectId>>) {
        lock(&self.log).projects = projects;
    }

    /// Returns the changes since the last call.
    pub fn take(&self) -> Vec<Touch> {
        std::mem::take(&mut lock(&self.log).touches)
    }

    /// Runs `work` without noting its changes.
    pub fn paused<T>(&self, work: impl FnOnce() -> T) -> T {
        lock(&self.log).is_paused = true;
        let outcome = work();
        lock(&self.log).is_paused = false;
        outcome
    }
}
