//! Creates and revokes access tokens.

use hcc_proto::{Code, Result, limits, pb};
use uuid::Uuid;

use crate::{
    domain::{input, secret::Digest, tokens::Token},
    engine::{commands::Work, state::describe, transaction::Transaction},
};

/// Stores a new token under the digest of its secret.
pub struct CreateToken {
    pub request: pb::CreateTokenRequest,
    pub digest: Digest,
}

impl Work for CreateToken {
    type Reply = pb::Token;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Token> {
        let pb::CreateTokenRequest { scope, name, expires_in_sec } = &self.request;
        let lifetime_sec = expires_in_sec.map(|seconds| input::seconds("lifetime", seconds, 1)).transpose()?;
        let now = tx.now().wall;
        let token = Token {
            id: Uuid::new_v4(),
            name: input::label("token's name", name.as_deref())?,
            scope: input::word("scope", scope)?,
            created_at: now,
            expires_at: lifetime_sec.map(|seconds| now + seconds * 1000),
        };
        let tokens = &tx.state().status.tokens;
        limits::check_items("tokens", tokens.len() + 1)?;
        if let Some(name) = &token.name
            && tokens.values().any(|old| old.name == token.name)
        {
            return Err(
                Code::BadState.because(format!("there is a token named {name:?}; revoke it, or choose another name"))
            );
        }
        let described = describe::token(&token);
        tx.put_token(self.digest, token);
        Ok(described)
    }
}

impl Work for pb::RevokeTokenRequest {
    type Reply = pb::Token;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Token> {
        let is_meant = |token: &&Token| token.name.as_ref() == Some(&self.token) || self.token.parse() == Ok(token.id);
        // The error does not repeat the text, since that may be the token itself.
        let unknown =
            "no token has that id or name; see `hccctl token list`. The partner's ends with `hccctl pair remove`";
        let token =
            tx.state().status.tokens.values().find(is_meant).cloned().ok_or_else(|| Code::NotFound.because(unknown))?;
        tx.delete_token(token.id);
        Ok(describe::token(&token))
    }
}
