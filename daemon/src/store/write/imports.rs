//! What has been imported, so that nothing is imported twice, even after it was deleted here.

use uuid::Uuid;

use crate::{
    domain::{ids::ProjectId, numbers::Counters},
    store::{
        value::row,
        writer::{Table, Writer},
    },
};

const IMPORTED: Table = Table { name: "imported", key: "uuid, project", rest: "" };
const NAMESPACES: Table = Table { name: "import_namespaces", key: "project, namespace", rest: "" };
const GRANTS: Table = Table { name: "imported_standings", key: "kind, uuid", rest: "project" };
const FLOORS: Table = Table { name: "import_floors", key: "project", rest: "task, message, handoff" };

/// A row that an import makes, and that later ends by being deleted. Once it has, a partner that imported the same
/// file must not bring it back.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum ImportedKind {
    Claim,
    Ending,
    Lock,
}

pub fn put_row(store: &mut Writer, project: ProjectId, id: Uuid) {
    store.put(&IMPORTED, row![id, project]);
}

pub fn put_deletable(store: &mut Writer, project: ProjectId, kind: ImportedKind, id: Uuid) {
    store.put(&GRANTS, row![kind.to_string(), id, project]);
}

/// Notes that an import has begun, with the project's highest numbers before it.
pub fn begin(store: &mut Writer, project: ProjectId, floor: Counters) {
    store.put(&FLOORS, row![project, floor.task, floor.message, floor.handoff]);
    store.put(&NAMESPACES, row![project, project]);
}

pub fn finish(store: &mut Writer, project: ProjectId) {
    store.delete(&FLOORS, row![project]);
}
