//! The query for tokens, which are stored by their digests.

use crate::{
    domain::{secret::Digest, tokens::Token},
    store::query::Query,
};

pub fn all() -> Query<(Digest, Token)> {
    Query::new("SELECT * FROM tokens", [], |row| {
        let token = Token {
            id: row.get("id")?,
            name: row.get("name")?,
            scope: row.word("scope")?,
            created_at: row.get("created_ms")?,
            expires_at: row.get("expires_ms")?,
        };
        Ok((Digest(row.get("digest")?), token))
    })
}
