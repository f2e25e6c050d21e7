//! Tokens, by their digests.

use std::collections::BTreeMap;

use hcc_proto::Result;
use sqlx::{Row, sqlite::SqliteRow};
use uuid::Uuid;

use crate::{
    domain::{secret::Digest, tokens::Token},
    store::{
        Db, Writer,
        errors::failed,
        word_column,
        writer::{Table, row},
    },
};

const TOKENS: Table = Table { name: "tokens", key: "id", rest: "digest, name, scope, created_ms, expires_ms" };

pub async fn all(db: &mut Db) -> Result<BTreeMap<Digest, Token>> {
    let token = |row: SqliteRow| {
        let digest = row.try_get::<&[u8], _>("digest")?.try_into().map_err(sqlx::Error::decode)?;
        let token = Token {
            id: row.try_get("id")?,
            name: row.try_get("name")?,
            scope: word_column(row.try_get("scope")?)?,
            created_ms: row.try_get("created_ms")?,
            expires_ms: row.try_get("expires_ms")?,
        };
        Ok((Digest(digest), token))
    };
    Ok(sqlx::query("SELECT * FROM tokens").try_map(token).fetch_all(db).await.map_err(failed)?.into_iter().collect())
}

impl Writer {
    pub fn put_token(&mut self, digest: Digest, token: &Token) {
        let Token { id, name, scope, created_ms, expires_ms } = token.clone();
        self.put(&TOKENS, row![id, digest.0.to_vec(), name, scope.to_string(), created_ms, expires_ms]);
    }

    pub fn delete_token(&mut self, id: Uuid) {
        self.delete(&TOKENS, row![id]);
    }
}
