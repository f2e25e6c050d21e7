//! Projects, their roots on this host, and their counters.

use std::path::{Path, PathBuf};

use hcc_proto::Result;
use uuid::Uuid;

use crate::store::{
    Db, Writer,
    errors::failed,
    writer::{Table, row},
};

const PROJECTS: Table = Table { name: "projects", key: "project", rest: "name, created_ms" };
const ROOTS: Table = Table { name: "roots", key: "path", rest: "project, last_seen_ms" };
const COUNTERS: Table = Table { name: "counters", key: "project", rest: "task, message, handoff, fence" };

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counters {
    pub task: i64,
    pub message: i64,
    pub handoff: i64,
    pub fence: i64,
}

impl Counters {
    pub fn at_least(self, other: Self) -> Self {
        Self {
            task: self.task.max(other.task),
            message: self.message.max(other.message),
            handoff: self.handoff.max(other.handoff),
            fence: self.fence.max(other.fence),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Root {
    pub project: Uuid,
    pub last_seen_ms: i64,
}

pub async fn all(db: &mut Db) -> Result<Vec<(Uuid, String, Counters)>> {
    let query = sqlx::query_as(
        "SELECT project, name, coalesce(task, 0), coalesce(message, 0), coalesce(handoff, 0), coalesce(fence, 0)
         FROM projects LEFT JOIN counters USING (project)",
    );
    let project = |(id, name, task, message, handoff, fence)| (id, name, Counters { task, message, handoff, fence });
    Ok(query.fetch_all(db).await.map_err(failed)?.into_iter().map(project).collect())
}

pub async fn roots(db: &mut Db) -> Result<Vec<(PathBuf, Root)>> {
    let rows = sqlx::query_as("SELECT path, project, last_seen_ms FROM roots").fetch_all(db).await.map_err(failed)?;
    let root = |(path, project, last_seen_ms): (String, _, _)| (path.into(), Root { project, last_seen_ms });
    Ok(rows.into_iter().map(root).collect())
}

impl Writer {
    pub fn put_project(&mut self, id: Uuid, name: &str, created_ms: i64) {
        self.put(&PROJECTS, row![id, name, created_ms]);
    }

    pub fn put_root(&mut self, path: &Path, root: Root) {
        self.put(&ROOTS, row![path.display().to_string(), root.project, root.last_seen_ms]);
    }

    pub fn delete_root(&mut self, path: &Path) {
        self.delete(&ROOTS, row![path.display().to_string()]);
    }

    pub fn put_counters(&mut self, project: Uuid, counters: Counters) {
        self.put(&COUNTERS, row![project, counters.task, counters.message, counters.handoff, counters.fence]);
    }
}
