//! Deletes from the record of changes: by age, to stay under the size limit, and on request.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use rusqlite::{Connection, OptionalExtension, Result};

use super::{TreeId, bytes, path_in, to_json, write};
use crate::domain::time::WallTime;

/// The part of the size limit that is left for the write-ahead log.
pub const LOG_BYTES: u64 = 16 << 20;
/// The memo that holds when the size limit last cost uncommitted work.
pub const WORK_PRUNED_AT: &str = "work_pruned_at";
pub const WORK_PRUNED: &str = "the record of changes reached its size limit and lost copies of uncommitted work; \
    commit, or raise changes.max_size";
/// Contents are deleted in transactions of about this size, because overwriting them goes through the log.
const DELETED_AT_ONCE: i64 = 1 << 20;

const IN_TREES: &str = "tree IN (SELECT value FROM json_each(?1))";
const AT_PATH: &str = "(path = ?2 OR substr(path, 1, length(?3)) = ?3)";
/// A change that holds work which git does not have.
const IS_WORK: &str = "(is_uncommitted OR lost IS NOT NULL)";

fn used_bytes(db: &Connection) -> Result<u64> {
    let pragma = |sql| db.prepare_cached(sql)?.query_row([], |row| row.get::<_, i64>(0));
    Ok(((pragma("PRAGMA page_count")? - pragma("PRAGMA freelist_count")?) * pragma("PRAGMA page_size")?) as u64)
}

/// Deletes the oldest changes until `needed` more bytes fit under `limit`. Uncommitted work goes last. Returns
/// whether any of that went.
pub fn make_room(db: &mut Connection, needed: u64, limit: u64, now: WallTime) -> Result<bool> {
    let room = limit.saturating_sub(LOG_BYTES + needed);
    if used_bytes(db)? <= room {
        return Ok(false);
    }
    // A tenth more is freed, so that this is not needed again at the next write.
    let goal = room - room / 10;
    for which in [format!("NOT {IS_WORK}"), IS_WORK.into()] {
        while let Some(excess @ 1..) = used_bytes(db)?.checked_sub(goal) {
            let sql = format!(
                "DELETE FROM changes WHERE id IN (
                     SELECT id FROM (SELECT id, sum(stored_bytes) OVER (ORDER BY id) - stored_bytes AS freed_before
                                     FROM changes WHERE {which})
                     WHERE freed_before < ?)"
            );
            if db.execute(&sql, [excess.max(room / 50) as i64])? == 0 {
                break;
            }
            if which == IS_WORK {
                write::put_memo(db, WORK_PRUNED_AT, &now)?;
            }
            delete_unused_contents(db)?;
        }
        if used_bytes(db)? <= room {
            return Ok(which == IS_WORK);
        }
    }
    // What is left are the present contents of uncommitted files. The largest go first.
    db.execute("DELETE FROM former_hunks", [])?;
    let largest = "SELECT rowid, length(bytes) FROM contents ORDER BY length(bytes) DESC";
    let mut excess = used_bytes(db)?.saturating_sub(goal) as i64;
    let mut doomed = contents(db, largest)?;
    doomed.retain(|(_, size)| {
        excess -= size;
        excess + size > 0
    });
    delete_contents(db, doomed)?;
    write::put_memo(db, WORK_PRUNED_AT, &now).map(|()| true)
}

fn contents(db: &Connection, sql: &str) -> Result<Vec<(i64, i64)>> {
    db.prepare(sql)?.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
}

fn delete_contents(db: &mut Connection, mut doomed: Vec<(i64, i64)>) -> Result<()> {
    while !doomed.is_empty() {
        let (tx, mut deleted) = (db.transaction()?, 0);
        while deleted < DELETED_AT_ONCE
            && let Some((rowid, size)) = doomed.pop()
        {
            tx.prepare_cached("DELETE FROM contents WHERE rowid = ?")?.execute([rowid])?;
            deleted += size;
        }
        tx.commit()?;
    }
    Ok(())
}

fn delete_unused_contents(db: &mut Connection) -> Result<()> {
    let unused = "SELECT rowid, length(bytes) FROM contents WHERE digest IN (
                      SELECT digest FROM contents EXCEPT SELECT before FROM changes EXCEPT SELECT after FROM changes
                      EXCEPT SELECT committed FROM files EXCEPT SELECT current FROM files)";
    let unused = contents(db, unused)?;
    delete_contents(db, unused)
}

/// Deletes the contents that nothing needs any more, and gives their room back. No trace of them stays in the log.
fn compact(db: &mut Connection) -> Result<()> {
    delete_unused_contents(db)?;
    let mut vacuum = db.prepare("PRAGMA incremental_vacuum")?;
    vacuum.query_map([], |_| Ok(()))?.collect::<Result<()>>()?;
    db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())).optional().map(drop)
}

/// Counts the changes in `trees` from before `cutoff`: those that can go, and those that are still uncommitted.
pub fn count_old(db: &Connection, trees: &[TreeId], cutoff: WallTime) -> Result<(u64, u64)> {
    let sql = format!(
        "SELECT count(*) FILTER (WHERE NOT is_uncommitted), count(*) FILTER (WHERE is_uncommitted)
         FROM changes WHERE {IN_TREES} AND created_ms < ?2"
    );
    let count = |row: &rusqlite::Row, column| row.get::<_, i64>(column).map(|count| count as u64);
    db.query_row(&sql, (to_json(&trees)?, cutoff.millis()), |row| Ok((count(row, 0)?, count(row, 1)?)))
}

/// Deletes what `trees` have from before `cutoff`, except uncommitted changes.
pub fn delete_old(db: &mut Connection, trees: &[TreeId], cutoff: WallTime) -> Result<()> {
    let mut deleted = 0;
    for rows in ["changes WHERE NOT is_uncommitted AND", "former_hunks WHERE", "commits WHERE"] {
        let sql = format!("DELETE FROM {rows} {IN_TREES} AND created_ms < ?2");
        deleted += db.execute(&sql, (to_json(&trees)?, cutoff.millis()))?;
    }
    if deleted > 0 { compact(db) } else { Ok(()) }
}

/// Whether a tree has any change from `cutoff` on.
pub fn has_changes_since(db: &Connection, tree: TreeId, cutoff: WallTime) -> Result<bool> {
    db.prepare("SELECT 1 FROM changes WHERE tree = ? AND created_ms >= ?")?.exists((tree, cutoff.millis()))
}

/// Deletes everything about `trees`.
pub fn delete_trees(db: &mut Connection, trees: &[TreeId]) -> Result<()> {
    let (tx, trees) = (db.transaction()?, to_json(&trees)?);
    for table in ["changes", "files", "former_hunks", "commits"] {
        tx.execute(&format!("DELETE FROM {table} WHERE {IN_TREES}"), [&trees])?;
    }
    tx.execute("DELETE FROM trees WHERE id IN (SELECT value FROM json_each(?))", [&trees])?;
    tx.commit()?;
    compact(db)
}

/// Whether `trees` have a change or a content of a file or folder.
pub fn has_any_of(db: &Connection, trees: &[TreeId], path: &Path) -> Result<bool> {
    let sql = format!(
        "SELECT 1 FROM (SELECT tree, path FROM changes UNION ALL SELECT tree, path FROM former_hunks
                        UNION ALL SELECT tree, path FROM files WHERE coalesce(committed, current) IS NOT NULL)
         WHERE {IN_TREES} AND {AT_PATH}"
    );
    db.prepare(&sql)?.exists((to_json(&trees)?, bytes(path), as_folder(path)))
}

/// Returns how the paths in a folder start.
fn as_folder(path: &Path) -> Vec<u8> {
    if path.as_os_str().is_empty() { Vec::new() } else { [bytes(path), b"/"].concat() }
}

/// Deletes the changes and contents of a file or folder in `trees`. Returns the number of changes, and the other files
/// that have or had one of the same contents, which therefore stays.
pub fn forget(db: &mut Connection, trees: &[TreeId], path: &Path) -> Result<(u64, BTreeSet<PathBuf>)> {
    let (tx, values) = (db.transaction()?, (to_json(&trees)?, bytes(path), as_folder(path)));
    let its = format!("{IN_TREES} AND {AT_PATH}");
    let copies = format!(
        "WITH uses (tree, path, digest) AS (
             SELECT tree, path, before FROM changes UNION SELECT tree, path, after FROM changes
             UNION SELECT tree, path, committed FROM files UNION SELECT tree, path, current FROM files)
         SELECT DISTINCT dir, path FROM uses JOIN trees ON id = tree JOIN contents USING (digest)
         WHERE digest IN (SELECT digest FROM uses WHERE {its}) AND NOT ({its}) AND length(bytes) > 5"
    );
    let copy = |row: &rusqlite::Row| Ok(path_in(row, "dir")?.join(path_in(row, "path")?));
    let copies = tx.prepare(&copies)?.query_map(values.clone(), copy)?.collect::<Result<_>>()?;
    // The command that wrote the secret may hold it too, and other files' changes have the same command.
    let commands = format!("SELECT command FROM changes WHERE {its}");
    tx.execute(&format!("UPDATE changes SET command = NULL WHERE command IN ({commands})"), values.clone())?;
    let changes = tx.execute(&format!("DELETE FROM changes WHERE {its}"), values.clone())?;
    tx.execute(&format!("DELETE FROM former_hunks WHERE {its}"), values.clone())?;
    tx.execute(&format!("UPDATE files SET committed = NULL, current = NULL WHERE {its}"), values)?;
    tx.commit()?;
    compact(db)?;
    Ok((changes as u64, copies))
}
