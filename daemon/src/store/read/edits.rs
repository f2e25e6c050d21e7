//! When each peer last edited each file on this host.

use std::path::{Path, PathBuf};

use hcc_proto::Result;
use uuid::Uuid;

use crate::store::{
    Db, Writer,
    errors::failed,
    writer::{Table, row},
};

const LAST_EDITS: Table = Table { name: "last_edits", key: "path, project, peer", rest: "edited_ms" };

#[derive(Clone, Debug, PartialEq)]
pub struct Editor {
    pub project: Uuid,
    pub peer: String,
    pub edited_ms: i64,
}

pub async fn all(db: &mut Db) -> Result<Vec<(PathBuf, Editor)>> {
    let rows =
        sqlx::query_as("SELECT path, project, peer, edited_ms FROM last_edits").fetch_all(db).await.map_err(failed)?;
    Ok(rows
        .into_iter()
        .map(|(path, project, peer, edited_ms): (String, _, _, _)| (path.into(), Editor { project, peer, edited_ms }))
        .collect())
}

impl Writer {
    pub fn delete_last_edit(&mut self, path: &Path, editor: &Editor) {
        self.delete(&LAST_EDITS, row![path.display().to_string(), editor.project, &editor.peer]);
    }

    pub fn put_last_edit(&mut self, path: &Path, editor: &Editor) {
        self.put(&LAST_EDITS, row![path.display().to_string(), editor.project, &editor.peer, editor.edited_ms]);
    }
}
