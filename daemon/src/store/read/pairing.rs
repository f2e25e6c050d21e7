//! The pairing, the shared projects, and the requests that the joiner has withdrawn.

use hcc_proto::Result;
use sqlx::{Row, sqlite::SqliteRow};
use uuid::Uuid;

use crate::{
    domain::pairing::Pairing,
    store::{
        Db, Writer,
        errors::failed,
        json_column, json_text,
        writer::{Table, row},
    },
};

const PAIRING: Table = Table { name: "pairing", key: "id", rest: "pairing" };
const SHARED: Table = Table { name: "shared_projects", key: "project", rest: "" };
const WITHDRAWALS: Table = Table { name: "withdrawals", key: "uuid", rest: "project, request" };

pub async fn load(db: &mut Db) -> Result<Pairing> {
    let stored = sqlx::query("SELECT pairing FROM pairing").try_map(|row: SqliteRow| json_column(row.try_get(0)?));
    Ok(stored.fetch_optional(db).await.map_err(failed)?.unwrap_or_default())
}

pub async fn shared(db: &mut Db) -> Result<Vec<Uuid>> {
    sqlx::query_scalar("SELECT project FROM shared_projects").fetch_all(db).await.map_err(failed)
}

/// Each withdrawal's id and request.
pub async fn withdrawals(db: &mut Db, project: Uuid) -> Result<Vec<(Uuid, Uuid)>> {
    let query = sqlx::query_as("SELECT uuid, request FROM withdrawals WHERE project = ?").bind(project);
    query.fetch_all(db).await.map_err(failed)
}

impl Writer {
    pub fn put_pairing(&mut self, pairing: &Pairing) {
        self.put(&PAIRING, row![1, json_text(pairing)]);
    }

    /// [`Self::capture_shared_rows`] must follow.
    pub fn put_shared(&mut self, project: Uuid) {
        self.put(&SHARED, row![project]);
    }

    pub fn delete_shared(&mut self, project: Uuid) {
        self.delete(&SHARED, row![project]);
    }

    pub fn put_withdrawal(&mut self, project: Uuid, request: Uuid) {
        self.put(&WITHDRAWALS, row![Uuid::now_v7(), project, request]);
    }

    pub fn delete_withdrawal(&mut self, id: Uuid) {
        self.delete(&WITHDRAWALS, row![id]);
    }
}
