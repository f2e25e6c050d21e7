//! `token`: creates, lists and revokes bearer tokens.

use hcc_proto::{Result, pb};

use crate::{
    args,
    ops::client::{ALL, Client},
    output,
    output::Output,
    text::table::{ago, from_now, or_blank, table},
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Make a token and print it, this once
    Create {
        /// `read` only looks; `agent` also does what agents do; `admin` may do everything
        #[arg(long, value_parser = ["read", "agent", "admin"])]
        scope: String,
        /// To know it by
        #[arg(long)]
        name: Option<String>,
        /// How long it lasts [default: until it is revoked]
        #[arg(long, value_name = "DURATION", value_parser = args::seconds)]
        expires: Option<i64>,
    },
    /// List the tokens, without their secrets
    List,
    /// End a token, and the streams that it has open
    Revoke {
        /// Its id or name
        token: String,
    },
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        match self {
            Self::Create { scope, name, expires } => {
                let created = client.call_node(pb::CreateTokenRequest { scope, name, expires_in_sec: expires }).await?;
                if let Some((listen, certificate)) =
                    created.listen.as_ref().zip(created.certificate.as_ref()).filter(|_| !client.json)
                {
                    output::remark(&format!(
                        "remote callers connect to {listen}, and need the certificate {certificate}"
                    ));
                }
                Ok(Output::new(&created, &created.token))
            }
            Self::List => {
                let tokens = client.pages(pb::ListTokensRequest::default(), ALL).await?.rows;
                let row = |token: &pb::Token| {
                    let expires = token.expires_at.map_or("never".into(), from_now).replace("overdue", "expired");
                    [
                        token.id.clone(),
                        or_blank(&token.name),
                        token.scope.clone(),
                        or_blank(&token.created_at.map(ago)),
                        expires,
                    ]
                };
                Ok(Output::new(&tokens, table(["ID", "NAME", "SCOPE", "CREATED", "EXPIRES"], tokens.iter().map(row))))
            }
            Self::Revoke { token } => {
                let token = client.call_node(pb::RevokeTokenRequest { token }).await?;
                Ok(Output::new(&token, format!("revoked {}", token.name.as_ref().unwrap_or(&token.id))))
            }
        }
    }
}
