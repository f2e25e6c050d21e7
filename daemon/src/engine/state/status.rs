//! Holds the facts about this node that rarely change. Code outside the engine can wait for them to change.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use uuid::Uuid;

use crate::{
    domain::{
        cluster::Membership, ids::ProjectId, nodes::Nodes, pairing::Pairing, secret::Digest, time::WallTime,
        tokens::Token,
    },
    store::writer::WriteContext,
};

/// This node's pairing or cluster, known nodes, shared projects, open link and tokens.
#[derive(Clone, Debug, Default)]
pub struct NodeStatus {
    pub pairing: Pairing,
    pub nodes: Arc<Nodes>,
    /// The shared projects, with their names.
    pub shared: BTreeMap<ProjectId, String>,
    /// The id of the open link.
    pub link: Option<Uuid>,
    pub membership: Option<Membership>,
    /// The projects that are shared with the cluster.
    pub clustered: Arc<BTreeSet<ProjectId>>,
    pub tokens: BTreeMap<Digest, Token>,
}

impl NodeStatus {
    /// Returns the cluster that this node is in.
    pub fn cluster(&self) -> Option<&Membership> {
        self.membership.as_ref().filter(|membership| !membership.has_left)
    }

    pub fn write_context(&self, now: WallTime) -> WriteContext {
        let (nodes, clustered) = (self.nodes.clone(), self.clustered.clone());
        WriteContext { nodes, has_ledger: self.pairing.has_ledger(), now, clustered }
    }

    pub fn partner_name(&self) -> Option<&String> {
        self.pairing.role().and(self.nodes.others.get(&self.pairing.partner_node()?))
    }
}
