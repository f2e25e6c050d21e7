//! Queries for what has been imported, so that nothing is imported twice, even after it was deleted here.

use uuid::Uuid;

use crate::{
    domain::{ids::ProjectId, numbers::Counters},
    store::{
        query::Query,
        read::projects,
        value::{json_text, row},
    },
};

/// Selects the ids of the projects that were merged into this one after an import.
pub fn former_namespaces(project: ProjectId) -> Query<ProjectId> {
    let sql = "SELECT namespace AS value FROM import_namespaces WHERE project = ? AND namespace <> project";
    Query::value(sql, row![project])
}

/// Selects the ids among `ids` that this node or its partner has imported.
pub fn known(ids: &[Uuid]) -> Query<Uuid> {
    let sql = "SELECT id AS value FROM (SELECT unhex(value, '-') AS id FROM json_each(?))
               WHERE id IN (SELECT uuid FROM imported) OR id IN (SELECT uuid FROM tasks)
                  OR id IN (SELECT uuid FROM messages) OR id IN (SELECT uuid FROM handoffs)";
    Query::value(sql, row![json_text(&ids)])
}

/// Selects the project's highest numbers from before an import that has not finished.
pub fn floor(project: ProjectId) -> Query<Counters> {
    Query::new(
        "SELECT task, message, handoff, 0 AS fence FROM import_floors WHERE project = ?",
        row![project],
        projects::counters,
    )
}
