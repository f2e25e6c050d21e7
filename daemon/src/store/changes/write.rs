//! Writes changes, contents and the state of the recorded trees.

use std::{collections::BTreeSet, path::Path};

use hcc_proto::{limits, text::clip};
use rusqlite::{Connection, Result, params};
use serde::Serialize;
use uuid::Uuid;

use super::{TreeId, bytes, to_json};
use crate::domain::{
    changes::{FileState, Owner, Owners, Snapshot, Version},
    edits::authors::{Author, Certainty},
    ids::{PeerId, ProjectId},
    secret::Digest,
    time::WallTime,
};

/// About how much room a change's row takes with its index entries.
const ROW_BYTES: usize = 400;

/// Adds a tree or updates its project, and returns its number.
pub fn put_tree(db: &Connection, dir: &Path, root: &Path, project: ProjectId) -> Result<TreeId> {
    let sql = "INSERT INTO trees (dir, root, project) VALUES (?1, ?2, ?3)
               ON CONFLICT (dir) DO UPDATE SET root = ?2, project = ?3 WHERE root != ?2 OR project != ?3";
    db.execute(sql, (bytes(dir), bytes(root), Uuid::from(project)))?;
    db.query_row("SELECT id FROM trees WHERE dir = ?", [bytes(dir)], |row| row.get(0))
}

/// Gives one project's trees to another.
pub fn move_trees(db: &Connection, from: ProjectId, into: ProjectId) -> Result<()> {
    db.execute("UPDATE trees SET project = ? WHERE project = ?", [into, from].map(Uuid::from)).map(drop)
}

pub fn put_baseline(db: &Connection, tree: TreeId, baseline: &impl Serialize) -> Result<()> {
    db.prepare_cached("UPDATE trees SET baseline = ? WHERE id = ?")?.execute((to_json(baseline)?, tree)).map(drop)
}

/// Stores a file's content unless it is stored already. Returns how many bytes that added.
pub fn put_content(db: &Connection, file: &Snapshot) -> Result<usize> {
    let (digest, Some(content)) = (file.version.digest.0, &file.bytes) else { return Ok(0) };
    if db.prepare_cached("SELECT 1 FROM contents WHERE digest = ?")?.exists([digest])? {
        return Ok(0);
    }
    let packed = lz4_flex::block::compress_prepend_size(content);
    db.prepare_cached("INSERT INTO contents VALUES (?, ?)")?.execute((digest, &packed))?;
    Ok(packed.len())
}

/// Stores a file's state, or deletes it for `None`.
pub fn put_file(db: &Connection, tree: TreeId, path: &Path, state: Option<&FileState>) -> Result<()> {
    let Some(state) = state else {
        return db
            .prepare_cached("DELETE FROM files WHERE tree = ? AND path = ?")?
            .execute((tree, bytes(path)))
            .map(drop);
    };
    let sql = "INSERT INTO files VALUES (?1, ?2, ?3, ?4, ?5)
               ON CONFLICT DO UPDATE SET state = ?3, committed = ?4, current = ?5";
    let values = (tree, bytes(path), to_json(state)?, digest(state.committed), digest(state.current));
    db.prepare_cached(sql)?.execute(values).map(drop)
}

fn digest(version: Option<Version>) -> Option<[u8; 32]> {
    version.map(|version| version.digest.0)
}

/// A change that is about to be stored.
#[derive(Clone, Debug)]
pub struct NewChange {
    pub before: Option<Version>,
    pub after: Option<Version>,
    pub author: Author,
    pub added: usize,
    pub removed: usize,
    /// The owners of the uncommitted lines that it destroyed.
    pub lost: Owners,
    pub created_at: WallTime,
}

/// Adds a change whose contents took `stored_bytes`, and returns its number.
pub fn add_change(db: &Connection, tree: TreeId, path: &Path, change: &NewChange, stored_bytes: usize) -> Result<i64> {
    let NewChange { before, after, author, .. } = change;
    let call = author.call();
    let command = call.and_then(|call| call.command.as_deref()).map(|command| clip(command, limits::TITLE.bytes));
    let candidates = author.calls.iter().filter(|_| author.certainty == Certainty::Unsure);
    let candidates: BTreeSet<_> = candidates.map(|call| &call.peer).collect();
    let sql = "INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, TRUE, ?, ?)";
    db.prepare_cached(sql)?.insert(params![
        tree,
        bytes(path),
        digest(*before),
        before.map(|version| version.mode),
        digest(*after),
        after.map(|version| version.mode),
        <&str>::from(author.certainty),
        call.map(|call| call.peer.address()),
        call.and_then(|call| call.agent.as_ref()?.subagent.as_deref()),
        to_json(&candidates)?,
        call.map(|call| &call.tool),
        command,
        call.and_then(|call| call.task),
        change.added as i64,
        change.removed as i64,
        (!change.lost.is_empty()).then(|| to_json(&change.lost)).transpose()?,
        (stored_bytes + ROW_BYTES + command.as_ref().map_or(0, |command| command.len())) as i64,
        change.created_at.millis(),
    ])
}

/// Notes that some of a file's changes are no longer uncommitted: all of them, or the named ones of `author`.
pub fn mark_settled(db: &Connection, tree: TreeId, path: &Path, author: Option<&PeerId>) -> Result<()> {
    let sql = "UPDATE changes SET is_uncommitted = FALSE WHERE tree = ?1 AND path = ?2 AND is_uncommitted
               AND (?3 IS NULL OR (author = ?3 AND certainty = 'named'))";
    db.prepare_cached(sql)?.execute((tree, bytes(path), author.map(PeerId::address))).map(drop)
}

/// Notes that what a change destroyed has been brought back.
pub fn mark_undone(db: &Connection, change: i64) -> Result<()> {
    db.prepare_cached("UPDATE changes SET lost = NULL WHERE id = ?")?.execute([change]).map(drop)
}

/// Remembers who owned a hunk. The owners of a hunk that was somebody's work are replaced only by others like them.
pub fn put_former_hunk(
    db: &Connection,
    (tree, path): (TreeId, &Path),
    (fingerprint, owners): &(Digest, Owners),
    now: WallTime,
) -> Result<()> {
    let is_work = owners.iter().any(|owner| matches!(owner, Owner::Named { .. }));
    let sql = "INSERT INTO former_hunks VALUES (?1, ?2, ?3, ?4, ?5)
               ON CONFLICT DO UPDATE SET owners = ?4, created_ms = ?5 WHERE ?6";
    db.prepare_cached(sql)?
        .execute((tree, bytes(path), fingerprint.0, to_json(owners)?, now.millis(), is_work))
        .map(drop)
}

/// Notes who made a commit or a stash entry. An earlier note is replaced only if this one `is_certain`.
pub fn put_maker(
    db: &Connection,
    tree: TreeId,
    commit: &str,
    peer: &PeerId,
    now: WallTime,
    is_certain: bool,
) -> Result<()> {
    let sql = "INSERT INTO commits VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET peer = ?3 WHERE ?5";
    db.prepare_cached(sql)?.execute((commit, tree, peer.address(), now.millis(), is_certain)).map(drop)
}

pub fn put_memo(db: &Connection, name: &str, value: &impl Serialize) -> Result<()> {
    let sql = "INSERT INTO memos VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2";
    db.prepare_cached(sql)?.execute((name, to_json(value)?)).map(drop)
}
