//! Who this node is paired with, and how an invitation changes that.

use std::net::SocketAddr;

use hcc_proto::{Code, Result};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::domain::secret::Digest;

pub const INVITATION_MS: i64 = 15 * 60_000;
/// How long the partner's locks outlast their lease across a cut.
pub const CUT_ALLOWANCE_MS: i64 = 120_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pairing {
    /// The present partner, or the last.
    pub partner: Option<Partner>,
    pub invitation: Option<Invitation>,
    pub door: Option<PairListener>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partner {
    pub node: Uuid,
    /// This node's. `None` after `pair remove`.
    pub role: Option<Role>,
    /// Whether this node draws odd numbers, which it goes on doing after `pair remove`.
    pub draws_odd: bool,
    pub paused: bool,
    /// When the link went down. `None` while it is up.
    pub cut_ms: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Home { token: Digest },
    Joiner(Dial),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dial {
    pub address: String,
    pub certificate: Digest,
    pub token: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invitation {
    pub secret: Digest,
    pub expires_ms: i64,
    pub replaces: bool,
    /// Becomes the door's when it is taken up.
    pub listen: SocketAddr,
}

/// Where a home listens, and as whom. The certificate and key are DER.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PairListener {
    pub listen: SocketAddr,
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

impl Partner {
    pub fn new(node: Uuid, role: Role, now_ms: i64) -> Self {
        let draws_odd = matches!(role, Role::Home { .. });
        Self { node, role: Some(role), draws_odd, paused: false, cut_ms: Some(now_ms) }
    }
}

impl Pairing {
    pub fn role(&self) -> Option<&Role> {
        self.partner.as_ref()?.role.as_ref()
    }

    pub fn partner_node(&self) -> Option<Uuid> {
        self.partner.as_ref().map(|partner| partner.node)
    }

    /// This node has or had a partner, so its writes are stamped.
    pub fn has_ledger(&self) -> bool {
        self.partner.is_some()
    }

    pub fn is_joiner(&self) -> bool {
        matches!(self.role(), Some(Role::Joiner(_)))
    }

    pub fn is_home(&self) -> bool {
        matches!(self.role(), Some(Role::Home { .. }))
    }

    pub fn is_paused(&self) -> bool {
        self.partner.as_ref().is_some_and(|partner| partner.paused)
    }

    /// A link lasts only while this stays the same.
    pub fn link_terms(&self) -> Option<Role> {
        self.role().filter(|_| !self.is_paused()).cloned()
    }

    pub fn check_paired(&self) -> Result<()> {
        let unpaired = || Code::NotPaired.because("this node has no partner; see `hccctl pair invite --help`");
        self.role().map(drop).ok_or_else(unpaired)
    }

    pub fn check_unpaired(&self, or_else: &str) -> Result<()> {
        match self.role() {
            Some(_) => Err(Code::BadState.because(format!("this node has a partner already; {or_else}"))),
            None => Ok(()),
        }
    }

    pub fn open_invitation(&self, now_ms: i64) -> Option<&Invitation> {
        // A clock that went back must not prolong it.
        self.invitation.as_ref().filter(|open| (1..=INVITATION_MS + 5000).contains(&(open.expires_ms - now_ms)))
    }

    pub fn admits(&self, token: &str) -> bool {
        matches!(self.role(), Some(Role::Home { token: known }) if known.is_of(token.as_bytes()))
    }

    /// Whether the invitation with this secret hands the shared projects to a newcomer.
    pub fn check_secret(&self, secret: &[u8], now_ms: i64) -> Result<bool> {
        let invitation = self.open_invitation(now_ms).filter(|invitation| invitation.secret.is_of(secret));
        let why = "the invitation was used, has expired or was replaced; run `hccctl pair invite` again";
        invitation.map(|invitation| invitation.replaces).ok_or_else(|| Code::PairingRefused.because(why))
    }
}

pub fn check_distinct(own: Uuid, other: Uuid) -> Result<()> {
    if own == other {
        let why = "both nodes have the same id, so one's hcc folder is a copy of the other's; start one afresh";
        return Err(Code::PairingRefused.because(why));
    }
    Ok(())
}

/// Without a record of what they had synced, two copies of a project can only be added together.
pub fn check_return(have_met: bool, may_go_on: bool) -> Result<()> {
    if have_met && !may_go_on {
        return Err(Code::PairingRefused.because(
            "these nodes were partners, but one has had another since, so what was deleted or edited meanwhile could \
             come back; start the outdated one afresh, or accept that with `hccctl pair invite --replace`",
        ));
    }
    Ok(())
}

/// The number after `last`. In a shared project the nodes keep to odd and even, so that they need not ask.
pub fn next_number(last: i64, draws_odd: Option<bool>) -> i64 {
    last + 1 + i64::from(draws_odd == Some(last % 2 == 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invitation_needs_its_secret_and_its_time() {
        let invitation = Invitation {
            secret: Digest::of(b"s"),
            expires_ms: 2 * INVITATION_MS,
            replaces: false,
            listen: ([127, 0, 0, 1], 1).into(),
        };
        let pairing = Pairing { invitation: Some(invitation), ..Pairing::default() };
        let works = |secret: &[u8], now_ms| pairing.check_secret(secret, now_ms).is_ok();
        assert!(works(b"s", INVITATION_MS) && works(b"s", 2 * INVITATION_MS - 1));
        assert!(!works(b"t", INVITATION_MS) && !works(b"s", 2 * INVITATION_MS) && !works(b"s", 0));
    }

    #[test]
    fn numbers_keep_to_their_side() {
        let after = |last| [None, Some(true), Some(false)].map(|draws_odd| next_number(last, draws_odd));
        assert_eq!([after(0), after(1), after(2)], [[1, 1, 2], [2, 3, 2], [3, 3, 4]]);
    }
}
