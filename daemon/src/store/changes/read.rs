//! Reads the state of the recorded trees, and the stored contents.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension, Result};
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::{TreeId, bytes, json_in, path_in};
use crate::domain::{
    changes::{FileState, Owners, Snapshot, Version},
    ids::{PeerId, ProjectId},
    secret::Digest,
};

/// A working tree that has been recorded.
#[derive(Clone, Debug)]
pub struct StoredTree {
    pub id: TreeId,
    pub dir: PathBuf,
    pub root: PathBuf,
    pub project: ProjectId,
}

/// Returns all trees in the order of their paths, which is also the order in which several are locked.
pub fn trees(db: &Connection) -> Result<Vec<StoredTree>> {
    let mut query = db.prepare_cached("SELECT id, dir, root, project FROM trees")?;
    let rows = query.query_map([], |row| {
        let project = row.get::<_, Uuid>("project")?.into();
        Ok(StoredTree { id: row.get("id")?, dir: path_in(row, "dir")?, root: path_in(row, "root")?, project })
    })?;
    let mut trees = rows.collect::<Result<Vec<_>>>()?;
    trees.sort_by(|a, b| a.dir.cmp(&b.dir));
    Ok(trees)
}

pub fn baseline<T: DeserializeOwned>(db: &Connection, tree: TreeId) -> Result<Option<T>> {
    db.query_row("SELECT baseline FROM trees WHERE id = ?", [tree], |row| json_in(row, "baseline"))
}

pub fn files(db: &Connection, tree: TreeId) -> Result<Vec<(PathBuf, FileState)>> {
    let mut query = db.prepare("SELECT path, state FROM files WHERE tree = ?")?;
    query.query_map([tree], |row| Ok((path_in(row, "path")?, json_in(row, "state")?)))?.collect()
}

/// Returns a version with its content. The content is left out if it is not stored, or does not match its digest.
pub fn snapshot(db: &Connection, version: Option<Version>) -> Result<Option<Snapshot>> {
    let Some(version) = version else { return Ok(None) };
    let mut query = db.prepare_cached("SELECT bytes FROM contents WHERE digest = ?")?;
    let unpacked =
        |row: &rusqlite::Row| Ok(lz4_flex::block::decompress_size_prepended(row.get_ref(0)?.as_blob()?).ok());
    let bytes = query.query_row([version.digest.0], unpacked).optional()?.flatten();
    Ok(Some(Snapshot { version, bytes: bytes.filter(|bytes| version.digest.is_of(bytes)) }))
}

pub fn former_owners(db: &Connection, tree: TreeId, path: &Path, hunk: Digest) -> Result<Option<Owners>> {
    let mut query =
        db.prepare_cached("SELECT owners FROM former_hunks WHERE tree = ? AND path = ? AND fingerprint = ?")?;
    query.query_row((tree, bytes(path), hunk.0), |row| json_in(row, "owners")).optional()
}

/// Returns the peer that made a commit or a stash entry.
pub fn maker(db: &Connection, commit: &str) -> Result<Option<PeerId>> {
    let mut query = db.prepare_cached("SELECT peer FROM commits WHERE id = ?")?;
    query.query_row([commit], |row| row.get(0).map(String::into)).optional()
}

pub fn memo<T: DeserializeOwned>(db: &Connection, name: &str) -> Result<Option<T>> {
    db.query_row("SELECT value FROM memos WHERE name = ?", [name], |row| json_in(row, "value")).optional()
}
