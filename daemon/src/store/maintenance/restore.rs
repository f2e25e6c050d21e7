//! Replaces the database with a backup. Everything here blocks.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hcc_platform::{data_dir::DataDir, durable};
use rusqlite::Connection;

use crate::{
    domain::{peers::Binding, restore::Restore, time::WallTime},
    host::process,
    store::{
        maintenance::files::{Snapshot, copy, set_aside, verify},
        value::json_text,
    },
};

pub struct Restored {
    /// The path at which the replaced database is kept.
    pub replaced: Option<PathBuf>,
    pub is_paired: bool,
}

/// Verifies a backup and puts it in the database's place. The caller must hold the data folder's lock.
pub fn restore(data_dir: &DataDir, backup: &Path, now: WallTime) -> Result<Restored> {
    let verified = Snapshot::of(backup).and_then(|snapshot| verify(&snapshot.db).map(|_| snapshot));
    let snapshot =
        verified.with_context(|| format!("{} cannot be restored, and nothing was changed", backup.display()))?;
    // The database that is replaced may be too damaged to read.
    let replaced = Snapshot::of(&data_dir.database()).ok();
    ensure!(
        !replaced.as_ref().is_some_and(|replaced| is_the_partners(&replaced.db, &snapshot.db).unwrap_or(false)),
        "{} is a backup of this node's partner, and would make both the same node; nothing was changed. To put \
         this machine in the partner's place, run `hccctl pair remove` here first",
        backup.display()
    );
    if let Some(counters) = replaced.as_ref().and_then(|replaced| read_counters(&replaced.db).ok()) {
        keep_numbers_rising(counters, &snapshot.db)?;
    }
    keep_revoked_tokens_out(replaced.as_ref().map(|replaced| &replaced.db), &snapshot.db)?;
    let is_paired =
        snapshot.db.prepare("SELECT 1 FROM pairing WHERE pairing ->> '$.partner.role' IS NOT NULL")?.exists([])?;
    let knows_processes =
        replaced.as_ref().is_some_and(|replaced| keep_later_bindings(&replaced.db, &snapshot.db).is_ok());
    if is_paired && !knows_processes {
        forget_processes_that_ended(&snapshot.db)?;
    }
    drop(replaced);
    record_restore(&snapshot.db, now)?;
    let copy = copy(&snapshot.db, data_dir, &data_dir.data)?;
    // A disk that cannot take the copy must fail before the old database is touched.
    durable::sync(copy.as_file())?;
    let replaced = set_aside(data_dir, now)?;
    durable::persist(copy, &data_dir.database())?;
    Ok(Restored { replaced, is_paired })
}

/// Whether the backup was made by this node's partner.
fn is_the_partners(replaced: &Connection, restored: &Connection) -> Result<bool> {
    let node: Vec<u8> = restored.query_row("SELECT id FROM node", [], |row| row.get(0))?;
    let partner = "SELECT 1 FROM pairing
                   WHERE pairing ->> '$.partner.role' IS NOT NULL AND unhex(pairing ->> '$.partner.node', '-') = ?";
    Ok(replaced.prepare(partner)?.exists([node])?)
}

/// A project's id, and its last task, message, handoff and fence numbers.
type CounterRow = (Vec<u8>, i64, i64, i64, i64);

fn read_counters(db: &Connection) -> rusqlite::Result<Vec<CounterRow>> {
    let mut counters = db.prepare("SELECT project, task, message, handoff, fence FROM counters")?;
    counters.query_map([], |row| row.try_into())?.collect()
}

/// Raises the backup's counters, so that fences and numbers given out since the backup are not given out again.
fn keep_numbers_rising(given: Vec<CounterRow>, restored: &Connection) -> Result<()> {
    let mut raise = restored.prepare(
        "INSERT INTO counters SELECT project, ?2, ?3, ?4, ?5 FROM projects WHERE project = ?1
         ON CONFLICT DO UPDATE SET task = max(task, ?2), message = max(message, ?3), handoff = max(handoff, ?4),
                                   fence = max(fence, ?5)",
    )?;
    for counters in given {
        raise.execute(counters)?;
    }
    Ok(())
}

/// Copies the bindings of peers that are not dead into the backup, since they describe this host's current processes.
fn keep_later_bindings(replaced: &Connection, restored: &Connection) -> Result<()> {
    let mut put = restored.prepare("REPLACE INTO peer_bindings VALUES (?, ?, ?)")?;
    let mut later = replaced.prepare(
        "SELECT project, name, bindings FROM peer_bindings JOIN peers USING (project, name)
         WHERE node = (SELECT id FROM node) AND evidence <> 'dead'",
    )?;
    for row in later.query_map([], |row| <(Vec<u8>, String, String)>::try_from(row))? {
        put.execute(row?)?;
    }
    Ok(())
}

/// Unbinds the ended processes of peers in shared projects, so that those peers are not taken for dead. They may have
/// continued in other processes, and the partner can tell which have died.
fn forget_processes_that_ended(restored: &Connection) -> Result<()> {
    let mut put = restored.prepare("UPDATE peer_bindings SET bindings = ?3 WHERE project = ?1 AND name = ?2")?;
    let mut shared =
        restored.prepare("SELECT project, name, bindings FROM peer_bindings WHERE project IN shared_projects")?;
    let rows = shared.query_map([], |row| <(Vec<u8>, String, String)>::try_from(row))?;
    for (project, name, bindings) in rows.collect::<Result<Vec<_>, _>>()? {
        let mut bindings: Vec<Binding> = serde_json::from_str(&bindings)?;
        for ended in bindings.iter_mut().filter(|binding| binding.process.is_some_and(|it| !process::is_running(it))) {
            (ended.process, ended.open) = (None, false);
        }
        put.execute((project, name, json_text(&bindings)))?;
    }
    Ok(())
}

/// Deletes the backup's tokens that the replaced database does not have, since they may have been revoked.
fn keep_revoked_tokens_out(replaced: Option<&Connection>, restored: &Connection) -> Result<()> {
    let ids = |db: &Connection| db.query_row("SELECT json_group_array(hex(id)) FROM tokens", [], |row| row.get(0)).ok();
    let good: String = replaced.and_then(ids).unwrap_or("[]".into());
    restored.execute("DELETE FROM tokens WHERE hex(id) NOT IN (SELECT value FROM json_each(?))", [good])?;
    Ok(())
}

/// Records the restore in the database, for the daemon to find when it starts.
fn record_restore(restored: &Connection, now: WallTime) -> Result<()> {
    let highest_fence = restored.query_row("SELECT coalesce(max(fence), 0) FROM counters", [], |row| row.get(0))?;
    let Restore { fence_floor, stage } = Restore::at(now, highest_fence);
    restored.execute("DELETE FROM early_releases", [])?;
    restored.execute("REPLACE INTO last_restore VALUES (1, ?, ?)", (fence_floor, <&str>::from(stage)))?;
    Ok(())
}
