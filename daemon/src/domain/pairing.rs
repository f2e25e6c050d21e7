//! Who this node is paired with, and how an invitation changes that.

use std::net::SocketAddr;

use hcc_proto::{Code, Result};
use serde::{Deserialize, Serialize};

use crate::domain::{ids::NodeId, secret::Digest, time::WallTime};

pub const INVITATION_MS: i64 = 15 * 60_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pairing {
    /// The present partner, or the last.
    pub partner: Option<Partner>,
    pub invitation: Option<Invitation>,
    #[serde(rename = "door")]
    pub listener: Option<PairListener>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partner {
    pub node: NodeId,
    /// This node's. `None` after `pair remove`.
    pub role: Option<Role>,
    /// Whether this node draws odd numbers, which it goes on doing after `pair remove`.
    pub draws_odd: bool,
    pub paused: bool,
    /// When the link went down. It is `None` while the link is up, and after a crash until that loss is stored.
    #[serde(rename = "cut_ms")]
    pub cut_at: Option<WallTime>,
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
    #[serde(rename = "expires_ms")]
    pub expires_at: WallTime,
    pub replaces: bool,
    /// Becomes the listener's address when it is taken up.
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
    pub fn new(node: NodeId, role: Role, now: WallTime) -> Self {
        let draws_odd = matches!(role, Role::Home { .. });
        Self { node, role: Some(role), draws_odd, paused: false, cut_at: Some(now) }
    }
}

impl Pairing {
    pub fn role(&self) -> Option<&Role> {
        self.partner.as_ref()?.role.as_ref()
    }

    pub fn partner_node(&self) -> Option<NodeId> {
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

    pub fn set_cut(&mut self, cut_at: Option<WallTime>) {
        if let Some(partner) = &mut self.partner {
            partner.cut_at = cut_at;
        }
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

    pub fn open_invitation(&self, now: WallTime) -> Option<&Invitation> {
        // A clock that went back must not prolong it.
        self.invitation.as_ref().filter(|open| (1..=INVITATION_MS + 5000).contains(&(open.expires_at - now)))
    }

    pub fn admits(&self, token: &str) -> bool {
        matches!(self.role(), Some(Role::Home { token: known }) if known.is_of(token.as_bytes()))
    }

    /// Whether the invitation with this secret hands the shared projects to a newcomer.
    pub fn check_secret(&self, secret: &[u8], now: WallTime) -> Result<bool> {
        let invitation = self.open_invitation(now).filter(|invitation| invitation.secret.is_of(secret));
        let why = "the invitation was used, has expired or was replaced; run `hccctl pair invite` again";
        invitation.map(|invitation| invitation.replaces).ok_or_else(|| Code::PairingRefused.because(why))
    }
}

pub fn check_distinct(own: NodeId, other: NodeId) -> Result<()> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::time::tests::wall;

    #[test]
    fn an_invitation_needs_its_secret_and_its_time() {
        let invitation = Invitation {
            secret: Digest::of(b"s"),
            expires_at: wall(2 * INVITATION_MS),
            replaces: false,
            listen: ([127, 0, 0, 1], 1).into(),
        };
        let pairing = Pairing { invitation: Some(invitation), ..Pairing::default() };
        let works = |secret: &[u8], now| pairing.check_secret(secret, wall(now)).is_ok();
        assert!(works(b"s", INVITATION_MS) && works(b"s", 2 * INVITATION_MS - 1));
        assert!(!works(b"t", INVITATION_MS) && !works(b"s", 2 * INVITATION_MS) && !works(b"s", 0));
    }
}
