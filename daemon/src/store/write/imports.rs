//! Records what has been imported, so that nothing is imported twice, even after it was deleted here.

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

/// The kinds of imported row that end by being deleted. After that, a partner that imported the same file must not
/// bring the row back.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum ImportedKind {
    Claim,
    Ending,
    Lock,
}

/// Records that the row with this id was imported.
pub fn put_row(store: &mut Writer, project: ProjectId, id: Uuid) {
    store.put(&IMPORTED, row![id, project]);
}

/// Records an imported row whose later delete must reach the partner when the project is shared.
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
