//! Creating and revoking tokens.

use hcc_proto::{Code, Result, limits, pb};
use uuid::Uuid;

use crate::{
    domain::{input, secret::Digest, tokens::Token},
    engine::{core::Core, job::Work},
};

pub struct CreateToken {
    pub request: pb::CreateTokenRequest,
    pub digest: Digest,
}

impl Work for CreateToken {
    type Reply = pb::Token;

    async fn run(&self, core: &mut Core) -> Result<pb::Token> {
        let (pb::CreateTokenRequest { scope, name, expires_in_sec }, now_ms) = (&self.request, core.node.now.wall_ms);
        let lifetime_sec = expires_in_sec.map(|seconds| input::seconds("lifetime", seconds, 1)).transpose()?;
        let token = Token {
            id: Uuid::new_v4(),
            name: input::label("token's name", name.as_deref())?,
            scope: input::word("scope", scope)?,
            created_ms: now_ms,
            expires_ms: lifetime_sec.map(|seconds| now_ms + seconds * 1000),
        };
        limits::check_items("tokens", core.live.tokens.len() + 1)?;
        if let Some(name) = token.name.as_ref().filter(|_| core.live.tokens.values().any(|old| old.name == token.name))
        {
            return Err(
                Code::BadState.because(format!("there is a token named {name:?}; revoke it, or choose another name"))
            );
        }
        core.node.store.put_token(self.digest, &token);
        core.node.batch.standing = true;
        Ok(core.live.tokens.entry(self.digest).or_insert(token).described())
    }
}

impl Work for pb::RevokeTokenRequest {
    type Reply = pb::Token;

    async fn run(&self, core: &mut Core) -> Result<pb::Token> {
        let is_meant = |token: &Token| token.name.as_ref() == Some(&self.token) || self.token.parse() == Ok(token.id);
        // The text is not repeated, since it may be the token itself.
        let unknown =
            "no token has that id or name; see `hccctl token list`. The partner's ends with `hccctl pair remove`";
        let (_, token) = core
            .live
            .tokens
            .extract_if(.., |_, token| is_meant(token))
            .next()
            .ok_or_else(|| Code::NotFound.because(unknown))?;
        core.node.store.delete_token(token.id);
        core.node.batch.standing = true;
        Ok(token.described())
    }
}
