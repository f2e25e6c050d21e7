//! What has been imported, so that nothing is imported twice, even after it was deleted here.

use std::collections::HashSet;

use hcc_proto::Result;
use uuid::Uuid;

use crate::store::{
    Db, Writer,
    errors::failed,
    json_text,
    numbers::Numbered,
    projects::Counters,
    writer::{Table, row},
};

const IMPORTED: Table = Table { name: "imported", key: "uuid, project", rest: "" };
const NAMESPACES: Table = Table { name: "import_namespaces", key: "project, namespace", rest: "" };
const STANDINGS: Table = Table { name: "imported_standings", key: "kind, uuid", rest: "project" };
const FLOORS: Table = Table { name: "import_floors", key: "project", rest: "task, message, handoff" };

/// What an import makes that ends by being deleted.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum ImportedKind {
    Claim,
    Ending,
    Lock,
}

/// By table, a query for their keys in shared projects. Those that have ended must not return from a partner that has
/// imported the same file. A task that was collected does return, and so needs its ending.
pub fn standing_keys() -> [(&'static str, String); 4] {
    let rows = |kind: ImportedKind| format!("imported_standings WHERE kind = '{kind}' AND project IN shared_projects");
    let of_tasks =
        |kind| format!("SELECT uuid AS task, uuid AS request FROM {} AND uuid IN (SELECT uuid FROM tasks)", rows(kind));
    [
        ("task_claims", of_tasks(ImportedKind::Claim)),
        ("claim_states", of_tasks(ImportedKind::Claim)),
        ("task_endings", of_tasks(ImportedKind::Ending)),
        ("locks", format!("SELECT uuid AS request, 0 AS ordinal FROM {}", rows(ImportedKind::Lock))),
    ]
}

/// The ids of the projects that were merged into this one after an import.
pub async fn former_namespaces(db: &mut Db, project: Uuid) -> Result<Vec<Uuid>> {
    let query =
        sqlx::query_scalar("SELECT namespace FROM import_namespaces WHERE project = ? AND namespace <> project");
    query.bind(project).fetch_all(db).await.map_err(failed)
}

/// Those of `ids` that this node has imported, or its partner has.
pub async fn known(db: &mut Db, ids: &[Uuid]) -> Result<HashSet<Uuid>> {
    let sql = "SELECT id FROM (SELECT unhex(value, '-') AS id FROM json_each(?))
               WHERE id IN (SELECT uuid FROM imported) OR id IN (SELECT uuid FROM tasks)
                  OR id IN (SELECT uuid FROM messages) OR id IN (SELECT uuid FROM handoffs)";
    Ok(sqlx::query_scalar(sql).bind(json_text(&ids)).fetch_all(db).await.map_err(failed)?.into_iter().collect())
}

/// The project's highest numbers before an import that has not finished.
pub async fn floor(db: &mut Db, project: Uuid) -> Result<Option<Counters>> {
    let query = sqlx::query_as("SELECT task, message, handoff FROM import_floors WHERE project = ?").bind(project);
    let counters = |(task, message, handoff)| Counters { task, message, handoff, fence: 0 };
    Ok(query.fetch_optional(db).await.map_err(failed)?.map(counters))
}

pub async fn taken_numbers(db: &mut Db, project: Uuid, kind: Numbered, numbers: &[i64]) -> Result<HashSet<i64>> {
    let sql = format!("SELECT number FROM json_each(?) CROSS JOIN {} ON project = ? AND number = value", kind.table());
    let query = sqlx::query_scalar(sqlx::AssertSqlSafe(sql)).bind(json_text(&numbers)).bind(project);
    Ok(query.fetch_all(db).await.map_err(failed)?.into_iter().collect())
}

impl Writer {
    pub fn put_imported(&mut self, project: Uuid, id: Uuid) {
        self.put(&IMPORTED, row![id, project]);
    }

    pub fn put_import_namespace(&mut self, project: Uuid) {
        self.put(&NAMESPACES, row![project, project]);
    }

    pub fn put_imported_standing(&mut self, project: Uuid, kind: ImportedKind, id: Uuid) {
        self.put(&STANDINGS, row![kind.to_string(), id, project]);
    }

    pub fn put_import_floor(&mut self, project: Uuid, floor: Counters) {
        self.put(&FLOORS, row![project, floor.task, floor.message, floor.handoff]);
    }

    pub fn delete_import_floor(&mut self, project: Uuid) {
        self.delete(&FLOORS, row![project]);
    }
}
