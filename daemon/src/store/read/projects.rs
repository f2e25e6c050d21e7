//! Queries for projects, their roots on this host, and their counters.

use std::path::PathBuf;

use crate::{
    domain::{ids::ProjectId, numbers::Counters, time::WallTime},
    store::query::{Decoded, Query, Row},
};

pub fn counters(row: &Row) -> Decoded<Counters> {
    let highest = |column| row.get::<Option<i64>>(column).map(Option::unwrap_or_default);
    Ok(Counters {
        task: highest("task")?,
        message: highest("message")?,
        handoff: highest("handoff")?,
        fence: highest("fence")?,
    })
}

/// Selects every project with its name and its counters.
pub fn all() -> Query<(ProjectId, String, Counters)> {
    let sql = "SELECT project, name, task, message, handoff, fence FROM projects LEFT JOIN counters USING (project)";
    Query::new(sql, [], |row| Ok((row.get("project")?, row.get("name")?, counters(row)?)))
}

/// Selects every root with its project and when it was last registered.
pub fn roots() -> Query<(PathBuf, ProjectId, WallTime)> {
    Query::new("SELECT path, project, last_seen_ms FROM roots", [], |row| {
        Ok((row.get::<String>("path")?.into(), row.get("project")?, row.get("last_seen_ms")?))
    })
}
