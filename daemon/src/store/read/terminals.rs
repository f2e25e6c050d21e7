//! This host's terminals.

use hcc_proto::Result;
use sqlx::{Row, sqlite::SqliteRow};
use uuid::Uuid;

use crate::{
    domain::terminals::Terminal,
    store::{
        Db, Writer,
        errors::failed,
        json_column, json_text,
        writer::{Table, row},
    },
};

const TERMINALS: Table = Table { name: "terminals", key: "id", rest: "project, terminal" };

/// Each with its project.
pub async fn all(db: &mut Db) -> Result<Vec<(Uuid, Terminal)>> {
    let terminal = |row: SqliteRow| Ok((row.try_get("project")?, json_column(row.try_get("terminal")?)?));
    sqlx::query("SELECT project, terminal FROM terminals").try_map(terminal).fetch_all(db).await.map_err(failed)
}

impl Writer {
    pub fn put_terminal(&mut self, project: Uuid, terminal: &Terminal) {
        self.put(&TERMINALS, row![terminal.id, project, json_text(terminal)]);
    }

    pub fn delete_terminal(&mut self, id: Uuid) {
        self.delete(&TERMINALS, row![id]);
    }
}
