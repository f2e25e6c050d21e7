//! Defines access tokens, and the scopes that limit what they may do.

use hcc_proto::{Code, Result};
use uuid::Uuid;

use crate::domain::time::WallTime;

/// What a token may do. Each scope includes those before it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    Read,
    Agent,
    Admin,
}

/// The description of an access token. It does not hold the secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub id: Uuid,
    pub name: Option<String>,
    pub scope: Scope,
    pub created_at: WallTime,
    pub expires_at: Option<WallTime>,
}

impl Token {
    pub fn is_valid(&self, now: WallTime) -> bool {
        self.expires_at.is_none_or(|expires_at| now < expires_at)
    }
}

impl Scope {
    /// Fails unless this scope includes `needed`. `what` names the action in the error message.
    pub fn check(self, needed: Self, what: &str) -> Result<()> {
        if self < needed {
            let why = format!("{what} needs a token with the scope {needed}, and this one has {self}");
            return Err(Code::Forbidden.because(why).with("scope", needed.to_string()));
        }
        Ok(())
    }
}
