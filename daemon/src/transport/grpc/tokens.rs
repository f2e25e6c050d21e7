//! The `Tokens` service.

use hcc_proto::pb;
use tonic::Request;

use crate::{
    domain::{secret::Digest, tokens::Token},
    engine::tokens::CreateToken,
    host,
    transport::grpc::{Api, Reply, reply},
};

#[tonic::async_trait]
impl pb::tokens_server::Tokens for Api {
    async fn create_token(&self, request: Request<pb::CreateTokenRequest>) -> Reply<pb::CreatedToken> {
        let token = format!("hcc_{}", hex::encode(host::random_secret::<32>()));
        let details =
            self.engine.submit(CreateToken { request: request.into_inner(), digest: Digest::of(token.as_bytes()) });
        let listen = self.remote.get().map(ToString::to_string);
        let certificate = listen.as_ref().map(|_| self.certificate.path().display().to_string());
        reply(Ok(pb::CreatedToken { details: Some(details.await?), token, listen, certificate }))
    }

    /// Their number is limited, so one page holds all.
    async fn list_tokens(&self, _: Request<pb::ListTokensRequest>) -> Reply<pb::TokenList> {
        let status = self.engine.status();
        let mut rows: Vec<_> = status.tokens.values().map(Token::described).collect();
        rows.sort_by_key(|token| token.created_at);
        let partners = |name: &String| pb::Token {
            id: "partner".into(),
            name: Some(name.clone()),
            scope: "sync".into(),
            ..Default::default()
        };
        rows.extend(status.partner_name().filter(|_| status.pairing.is_home()).map(partners));
        reply(Ok(pb::TokenList { rows, next: String::new() }))
    }

    async fn revoke_token(&self, request: Request<pb::RevokeTokenRequest>) -> Reply<pb::Token> {
        reply(self.engine.submit(request.into_inner()).await)
    }
}
