//! Describes whom this node is paired with, and checks invitations to pair.

use std::net::SocketAddr;

use hcc_proto::{Code, Result};
use serde::{Deserialize, Serialize};

use crate::domain::{ids::NodeId, secret::Digest, time::WallTime};

/// How long an invitation stays valid.
pub const INVITATION_MS: i64 = 15 * 60_000;

/// This node's stored pairing: its partner, its invitation and its listener.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pairing {
    /// The present partner, or else the last one.
    pub partner: Option<Partner>,
    pub invitation: Option<Invitation>,
    #[serde(rename = "door")]
    pub listener: Option<PairListener>,
}

/// The other node of the pair, and this node's relation to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partner {
    pub node: NodeId,
    /// This node's role in the pair. It is `None` after `pair remove`.
    pub role: Option<Role>,
    /// Whether this node gives out the odd numbers. That does not change with `pair remove`.
    pub draws_odd: bool,
    pub paused: bool,
    /// When the link went down. It is `None` while the link is up, and after a crash until that loss is stored.
    #[serde(rename = "cut_ms")]
    pub cut_at: Option<WallTime>,
}

/// This node's role in a pair. The home listens, and keeps the digest of the joiner's token. The joiner dials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Home { token: Digest },
    Joiner(Dial),
}

/// What a joiner needs to connect to its home.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dial {
    pub address: String,
    /// The digest of the home's certificate, which the joiner pins.
    pub certificate: Digest,
    pub token: String,
}

/// An offer to pair, which one node can redeem with the secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invitation {
    pub secret: Digest,
    #[serde(rename = "expires_ms")]
    pub expires_at: WallTime,
    /// Whether the joining node takes the last partner's place in the shared projects.
    pub replaces: bool,
    /// The address that the listener takes when the invitation is redeemed.
    pub listen: SocketAddr,
}

/// The address on which a home listens, with its TLS certificate and key in DER form.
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

    /// Whether writes are stamped for replication, which they are once this node has had a partner.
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

    /// Returns the role under which a link may run, or `None` if this node is unpaired or paused. An open link must
    /// close when this value changes.
    pub fn active_role(&self) -> Option<Role> {
        self.role().filter(|_| !self.is_paused()).cloned()
    }

    /// Records when the link went down, or with `None` that it is up.
    pub fn set_cut(&mut self, cut_at: Option<WallTime>) {
        if let Some(partner) = &mut self.partner {
            partner.cut_at = cut_at;
        }
    }

    pub fn check_paired(&self) -> Result<()> {
        let unpaired = || {
            Code::NotPaired
                .because("this node has no partner; see `hccctl pair --help`, or for a cluster `hccctl cluster --help`")
        };
        self.role().map(drop).ok_or_else(unpaired)
    }

    /// Fails if this node has a partner. `or_else` tells the user what to do about that.
    pub fn check_unpaired(&self, or_else: &str) -> Result<()> {
        match self.role() {
            Some(_) => Err(Code::BadState.because(format!("this node has a partner already; {or_else}"))),
            None => Ok(()),
        }
    }

    /// Returns the invitation, unless it has expired.
    pub fn open_invitation(&self, now: WallTime) -> Option<&Invitation> {
        // A clock that went back must not prolong the invitation.
        self.invitation.as_ref().filter(|open| (1..=INVITATION_MS + 5000).contains(&(open.expires_at - now)))
    }

    /// Whether this node is a home, and `token` is its joiner's.
    pub fn admits(&self, token: &str) -> bool {
        matches!(self.role(), Some(Role::Home { token: known }) if known.is_of(token.as_bytes()))
    }

    /// Fails unless `secret` belongs to the open invitation. Returns whether that invitation replaces the last partner.
    pub fn check_secret(&self, secret: &[u8], now: WallTime) -> Result<bool> {
        let invitation = self.open_invitation(now).filter(|invitation| invitation.secret.is_of(secret));
        let why = "the invitation was used, has expired or was replaced; run `hccctl pair invite` again";
        invitation.map(|invitation| invitation.replaces).ok_or_else(|| Code::PairingRefused.because(why))
    }
}

/// Fails if the two nodes have the same id.
pub fn check_distinct(own: NodeId, other: NodeId) -> Result<()> {
    if own == other {
        let why = "both nodes have the same id, so one's hcc folder is a copy of the other's; start one afresh";
        return Err(Code::PairingRefused.because(why));
    }
    Ok(())
}

/// Refuses to pair two former partners again unless `may_go_on` is set. Without a record of what they had synced, their
/// copies of a project can only be added together, so deleted rows would come back.
pub fn check_may_pair_again(have_met: bool, may_go_on: bool) -> Result<()> {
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
