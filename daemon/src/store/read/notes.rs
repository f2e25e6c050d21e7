//! Queries for a project's key-value notes.

use hcc_proto::{Code, Failure, Result, pb};

use crate::{
    domain::ids::ProjectId,
    store::{
        paging,
        paging::Paged,
        query::{Decoded, Query, Row},
        value::row,
    },
};

fn note(row: &Row) -> Decoded<pb::Note> {
    Ok(pb::Note {
        key: row.get("key")?,
        value: row.get("value")?,
        updated_by: row.peer("updated_by", "updated_by_node")?.into(),
        updated_at: row.seconds("updated_ms")?,
    })
}

pub fn get(project: ProjectId, key: &str) -> Query<pb::Note> {
    Query::new("SELECT * FROM notes WHERE project = ? AND key = ?", row![project, key], note)
}

pub fn not_found(key: &str) -> Failure {
    Code::NotFound.because(format!("there is no note {key:?}; see `hccctl note list`")).with("key", key)
}

/// Lists notes by their keys.
pub fn list(project: ProjectId, page: &pb::Page) -> Result<Paged<pb::NoteList>> {
    let sql = "SELECT *, json_quote(key) AS cursor FROM notes WHERE project = ? AND key > ? ORDER BY key LIMIT ?";
    Ok(Paged::new(sql, row![project, paging::cursor(page, String::new())?], page, note))
}
