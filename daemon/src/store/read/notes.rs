//! A project's key-value notes.

use hcc_proto::{Code, Result, pb};
use sqlx::{Row, sqlite::SqliteRow};
use uuid::Uuid;

use crate::store::{
    Db, Writer,
    errors::failed,
    node, paging,
    writer::{Table, row},
};

const NOTES: Table =
    Table { name: "notes", key: "project, key", rest: "updated_by, updated_by_node, updated_ms, value" };

macro_rules! select_notes {
    ($rest:literal) => {
        concat!(
            "SELECT key, value, updated_ms, json_quote(key) AS cursor, ",
            node::address!("updated_by", "updated_by_node"),
            " AS updated_by FROM notes WHERE project = ? AND ",
            $rest
        )
    };
}

fn note(row: &SqliteRow) -> sqlx::Result<pb::Note> {
    Ok(pb::Note {
        key: row.try_get("key")?,
        value: row.try_get("value")?,
        updated_by: row.try_get("updated_by")?,
        updated_at: row.try_get::<i64, _>("updated_ms")? / 1000,
    })
}

pub async fn get(db: &mut Db, project: Uuid, key: &str) -> Result<pb::Note> {
    let query = sqlx::query(select_notes!("key = ?")).bind(project).bind(key);
    let found = query.try_map(|row| note(&row)).fetch_optional(db).await.map_err(failed)?;
    found.ok_or_else(|| {
        Code::NotFound.because(format!("there is no note {key:?}; see `hccctl note list`")).with("key", key)
    })
}

/// By key.
pub async fn list(db: &mut Db, project: Uuid, page: &pb::Page) -> Result<pb::NoteList> {
    let sql = select_notes!("key > ? ORDER BY key LIMIT ?");
    paging::read(db, sqlx::query(sql).bind(project).bind(paging::cursor(page, String::new())?), page, note).await
}

impl Writer {
    pub fn put_note(&mut self, project: Uuid, key: &str, value: &str, author: &str, now_ms: i64) {
        self.put(&NOTES, row![project, key, author, self.nodes.id, now_ms, value]);
    }

    pub fn delete_note(&mut self, project: Uuid, key: &str) {
        self.delete(&NOTES, row![project, key]);
    }
}
