//! How this node stands with its partner, and what follows from that for a project.

use std::collections::{BTreeMap, BTreeSet};

use hcc_proto::{Result, address, pb};
use hcc_replica::Inbound;
use uuid::Uuid;

use crate::{
    domain::{
        locks::Lock,
        nodes::Nodes,
        pairing::{CUT_ALLOWANCE_MS, Pairing},
        peers::Contact,
        secret::Digest,
        tokens::Token,
    },
    engine::{
        core::{Core, Node},
        turn::Turn,
        views::View,
    },
};

/// A link that has died is noticed within this time.
pub const NOTICED_WITHIN_MS: i64 = 20_000;

#[derive(Default)]
pub struct Partnership {
    pub pairing: Pairing,
    pub link: Option<OpenLink>,
    /// A round has ended on the open link, so what this node knows of the partner's peers is current.
    pub is_synced: bool,
    /// When that was last true.
    pub heard_ms: i64,
}

pub struct OpenLink {
    pub id: Uuid,
    pub inbound: Inbound,
    /// The digests of the ids of the projects that the partner has registered.
    pub offered: BTreeSet<Vec<u8>>,
    /// The partner refuses this node's rows, and so does not hear of its peers.
    pub is_refused: bool,
}

/// What is committed of the partnership and the tokens, for code outside the queue.
#[derive(Debug, Default, PartialEq)]
pub struct NodeStatus {
    pub pairing: Pairing,
    pub nodes: Nodes,
    /// With their names.
    pub shared: BTreeMap<Uuid, String>,
    pub link: Option<Uuid>,
    pub tokens: BTreeMap<Digest, Token>,
}

impl NodeStatus {
    /// Whether locks and claims in `project` are the partner's to decide.
    pub fn defers(&self, project: Uuid) -> bool {
        self.pairing.is_joiner() && self.shared.contains_key(&project)
    }

    pub fn partner_name(&self) -> Option<&String> {
        self.pairing.role().and(self.nodes.others.get(&self.pairing.partner_node()?))
    }
}

impl Core {
    pub(super) fn publish_standing(&self) {
        let shared = self.live.projects.values().filter(|project| project.shared);
        self.standing.send_replace(
            NodeStatus {
                pairing: self.node.partner.pairing.clone(),
                nodes: self.node.store.nodes.clone(),
                shared: shared.map(|project| (project.id, project.name.clone())).collect(),
                link: self.node.partner.link.as_ref().map(|link| link.id),
                tokens: self.live.tokens.clone(),
            }
            .into(),
        );
    }

    pub(super) fn shared_projects(&self) -> Vec<Uuid> {
        self.live.projects.values().filter(|project| project.shared).map(|project| project.id).collect()
    }
}

impl Node {
    pub(super) fn store_pairing(&mut self) {
        self.store.put_pairing(&self.partner.pairing);
        self.batch.standing = true;
    }

    /// With the node of the peer at this address.
    pub(super) fn contact(&self, address: &str) -> Contact {
        match self.store.nodes.locate(address).1 {
            node if node == self.store.nodes.id => Contact::Up,
            node if Some(node) != self.partner.pairing.partner_node() => Contact::Replaced,
            _ if self.partner.is_synced => Contact::Up,
            _ => Contact::Cut { since_ms: self.partner.heard_ms },
        }
    }
}

impl Turn<'_> {
    /// The node that makes this turn's grants firm. `None` where they are provisional.
    pub fn decider(&self) -> Option<Uuid> {
        (!self.view().defers() && !self.node.doubts_its_backup()).then_some(self.node.store.nodes.id)
    }

    /// A provisional grant has a key of its own, so that it never overwrites the home's late answer.
    pub fn grant_id(&self, request: Uuid) -> Uuid {
        self.decider().map_or_else(|| provisional_id(request), |_| request)
    }
}

pub fn provisional_id(request: Uuid) -> Uuid {
    Uuid::new_v5(&request, b"provisional")
}

impl View<'_> {
    pub(super) fn defers(&self) -> bool {
        self.project.shared && self.node.partner.pairing.is_joiner()
    }

    /// The address that a caller's `NAME` or `NAME@NODE` means.
    pub fn address(&self, text: &str) -> Result<String> {
        let pairing = &self.node.partner.pairing;
        let partner = pairing.role().and(pairing.partner_node()).filter(|_| self.project.shared);
        self.node.store.nodes.resolve(text, partner, |address| self.project.roster.get(address).is_some())
    }

    pub(super) fn node_of(&self, peer: &str) -> String {
        address::split(peer).1.unwrap_or(&self.node.store.nodes.name).into()
    }

    pub(super) fn partner_link(&self) -> Option<pb::PartnerLink> {
        let Partnership { pairing, is_synced, .. } = &self.node.partner;
        let node = pairing.role().and(pairing.partner_node()).filter(|_| self.project.shared)?;
        Some(pb::PartnerLink { node: self.node.store.nodes.others.get(&node)?.clone(), connected: *is_synced })
    }

    /// When the lock of a partner's peer stops counting here. Its own node ends it while the link is up.
    pub(super) fn lapse_ms(&self, lock: &Lock) -> Option<i64> {
        let Contact::Cut { since_ms } = self.node.contact(&lock.terms.owner) else { return None };
        Some(since_ms + lock.terms.ttl_sec * 1000 + CUT_ALLOWANCE_MS)
    }

    /// Also a firm lock that the other node has not been able to hear of for a whole lease, or that may have ended.
    pub(super) fn is_provisional(&self, lock: &Lock) -> bool {
        let Partnership { is_synced, heard_ms, .. } = self.node.partner;
        let vouched_until_ms = heard_ms + lock.terms.ttl_sec * 1000 + if is_synced { NOTICED_WITHIN_MS } else { 0 };
        let rests_on_the_link = self.defers() || !address::is_local(&lock.terms.owner);
        lock.firm.is_none()
            || self.node.doubts_its_backup()
            || (rests_on_the_link && self.now.wall_ms > vouched_until_ms)
    }
}
