//! Finds recorded changes.

use std::{cmp::Reverse, path::PathBuf};

use hcc_proto::pb;
use rusqlite::{Connection, Result, Row, named_params};
use uuid::Uuid;

use super::{TreeId, bytes, json_in, path_in};
use crate::domain::{
    changes::{Owners, Version},
    ids::{PeerId, ProjectId},
    secret::Digest,
    time::WallTime,
};

/// A change as it is stored.
#[derive(Clone, Debug)]
pub struct StoredChange {
    pub row: pb::Change,
    /// The task that it was made for. `row` has that task's number only once a service has looked it up.
    pub task: Option<Uuid>,
    pub tree: TreeId,
    pub path: PathBuf,
    pub before: Option<Version>,
    pub after: Option<Version>,
    /// The owners of the uncommitted lines that it destroyed, unless it has been undone.
    pub lost: Owners,
}

/// Selects changes. Each field that is set narrows the selection.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub trees: Vec<TreeId>,
    pub id: Option<i64>,
    pub below_id: Option<i64>,
    /// Selects the changes that were recorded at the same moment as this one.
    pub recorded_with: Option<i64>,
    /// A file or a folder, relative to its tree.
    pub path: Option<PathBuf>,
    /// The author, or one of the candidates.
    pub by: Option<PeerId>,
    pub task: Option<Uuid>,
    pub only_uncommitted: bool,
    /// Selects the changes since then that destroyed uncommitted lines.
    pub losses_since: Option<WallTime>,
}

impl Filter {
    fn path(&self) -> Option<&[u8]> {
        self.path.as_deref().map(bytes).filter(|path| !path.is_empty())
    }

    /// Returns the indexes that together have the selected changes of a tree, each with the clause that it serves.
    fn indexes(&self) -> &'static [(&'static str, &'static str)] {
        if self.id.is_some() {
            &[("changes_by_tree", "c.id = :id")]
        } else if self.losses_since.is_some() {
            &[("changes_with_losses", "lost IS NOT NULL AND created_ms >= :since")]
        } else if self.task.is_some() {
            &[("changes_by_task", "task = :task")]
        } else if self.only_uncommitted {
            &[("changes_uncommitted", "is_uncommitted")]
        } else if self.path().is_some() {
            &[("changes_by_path", "path = :path"), ("changes_by_path", "path > :folder AND path < :after_folder")]
        } else if self.by.is_some() {
            &[("changes_by_author", "author = :by"), ("changes_with_candidates", "candidates <> '[]'")]
        } else {
            &[("changes_by_tree", "TRUE")]
        }
    }
}

/// Returns up to `limit` changes, newest first. Their rows lack the task's number, which this database does not have.
pub fn find(db: &Connection, filter: &Filter, limit: usize) -> Result<Vec<StoredChange>> {
    let (path, mut found) = (filter.path(), Vec::new());
    for (index, narrowing) in filter.indexes() {
        let mut query = db.prepare_cached(&format!(
            "SELECT c.*, dir FROM changes c INDEXED BY {index} CROSS JOIN trees t ON t.id = tree
             WHERE {narrowing} AND tree = :tree AND c.id < :below
               AND (:id IS NULL OR c.id = :id) AND (:since IS NULL OR created_ms >= :since)
               AND (:path IS NULL OR path = :path OR (path > :folder AND path < :after_folder))
               AND (:by IS NULL OR author = :by OR :by IN (SELECT value FROM json_each(candidates)))
               AND (:with IS NULL OR (tree, created_ms) = (SELECT tree, created_ms FROM changes WHERE id = :with))
               AND (:task IS NULL OR task = :task) AND (is_uncommitted OR NOT :uncommitted)
             ORDER BY c.id DESC LIMIT :limit"
        ))?;
        for tree in &filter.trees {
            let values = named_params! {
                ":tree": tree,
                ":id": filter.id,
                ":below": filter.below_id.unwrap_or(i64::MAX),
                ":since": filter.losses_since.map(WallTime::millis),
                ":path": path,
                ":folder": path.map(|path| [path, b"/"].concat()),
                // This is the byte after a slash.
                ":after_folder": path.map(|path| [path, b"0"].concat()),
                ":by": filter.by.as_ref().map(PeerId::address),
                ":with": filter.recorded_with,
                ":task": filter.task,
                ":uncommitted": filter.only_uncommitted,
                ":limit": i64::try_from(limit).unwrap_or(i64::MAX),
            };
            found.extend(query.query_map(values, stored_change)?.collect::<Result<Vec<_>>>()?);
        }
    }
    found.sort_by_key(|change| Reverse(change.row.id));
    found.truncate(limit);
    Ok(found)
}

/// Returns the files that `author` has changed in a tree since `since`.
pub fn paths_changed_by(db: &Connection, tree: TreeId, author: &PeerId, since: WallTime) -> Result<Vec<PathBuf>> {
    let sql = "SELECT DISTINCT path FROM changes INDEXED BY changes_by_author
               WHERE tree = ? AND author = ? AND created_ms / 1000 >= ?";
    db.prepare_cached(sql)?.query_map((tree, author.address(), since.seconds()), |row| path_in(row, "path"))?.collect()
}

/// Returns each author's last change in each project, as far as it is among the newest few thousand.
pub fn last_of_each_author(db: &Connection) -> Result<Vec<(ProjectId, PeerId, pb::LastChange)>> {
    let sql = "SELECT project, author, dir, path, created_ms, max(c.id)
               FROM (SELECT id, tree, author, path, created_ms FROM changes ORDER BY id DESC LIMIT 5000) c
               CROSS JOIN trees t ON t.id = tree WHERE author IS NOT NULL GROUP BY project, author";
    let last_change = |row: &Row| {
        let change = pb::LastChange {
            tree: path_in(row, "dir")?.to_string_lossy().into(),
            path: path_in(row, "path")?.to_string_lossy().into(),
            created_at: WallTime::from_millis(row.get("created_ms")?).seconds(),
        };
        Ok((row.get("project")?, PeerId::from(row.get::<_, String>("author")?), change))
    };
    db.prepare_cached(sql)?.query_map([], last_change)?.collect()
}

fn stored_change(row: &Row) -> Result<StoredChange> {
    let version = |digest: &str, mode: &str| -> Result<_> {
        let found: Option<([u8; 32], u32)> = row.get::<_, Option<_>>(digest)?.zip(row.get(mode)?);
        Ok(found.map(|(digest, mode)| Version { digest: Digest(digest), mode }))
    };
    let (before, after) = (version("before", "before_mode")?, version("after", "after_mode")?);
    let path = path_in(row, "path")?;
    let listed = pb::Change {
        id: row.get("id")?,
        path: path.to_string_lossy().into(),
        tree: path_in(row, "dir")?.to_string_lossy().into(),
        kind: kind(before, after).into(),
        author: row.get("author")?,
        subagent: row.get("subagent")?,
        certainty: row.get("certainty")?,
        candidates: json_in(row, "candidates")?,
        tool: row.get("tool")?,
        command: row.get("command")?,
        task_id: None,
        added: row.get("added")?,
        removed: row.get("removed")?,
        created_at: WallTime::from_millis(row.get("created_ms")?).seconds(),
    };
    let lost = json_in::<Option<Owners>>(row, "lost")?.unwrap_or_default();
    Ok(StoredChange { row: listed, task: row.get("task")?, tree: row.get("tree")?, path, before, after, lost })
}

/// Returns the API's word for a change between these versions.
pub fn kind(before: Option<Version>, after: Option<Version>) -> &'static str {
    match (before, after) {
        (None, _) => "added",
        (_, None) => "deleted",
        _ => "modified",
    }
}
