//! The `Tokens` service.

use std::net::SocketAddr;

use hcc_proto::pb;
use tonic::Request;

use crate::{
    domain::secret::Digest,
    engine::{commands::tokens::CreateToken, state::describe},
    host,
    host::certificate::Certificate,
    services::Daemon,
    transport::grpc::{Reply, reply},
};

pub struct TokensService {
    pub daemon: Daemon,
    pub remote_access: RemoteAccess,
}

/// What a remote caller needs besides its token.
pub struct RemoteAccess {
    pub address: Option<SocketAddr>,
    pub certificate: Certificate,
}

#[tonic::async_trait]
impl pb::tokens_server::Tokens for TokensService {
    async fn create_token(&self, request: Request<pb::CreateTokenRequest>) -> Reply<pb::CreatedToken> {
        let token = format!("hcc_{}", hex::encode(host::random_secret::<32>()));
        let details = self
            .daemon
            .engine
            .submit(CreateToken { request: request.into_inner(), digest: Digest::of(token.as_bytes()) });
        let listen = self.remote_access.address.map(|address| address.to_string());
        let certificate = listen.as_ref().map(|_| self.remote_access.certificate.path().display().to_string());
        reply(Ok(pb::CreatedToken { details: Some(details.await?), token, listen, certificate }))
    }

    /// Lists all tokens in one page, since their number is limited.
    async fn list_tokens(&self, _: Request<pb::ListTokensRequest>) -> Reply<pb::TokenList> {
        let status = self.daemon.engine.status();
        let mut rows: Vec<_> = status.tokens.values().map(describe::token).collect();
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
        reply(self.daemon.engine.submit(request.into_inner()).await)
    }
}
