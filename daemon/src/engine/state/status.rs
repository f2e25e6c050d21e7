//! Holds the facts about this node that rarely change. Code outside the engine can wait for them to change.

use std::{collections::BTreeMap, sync::Arc};

use uuid::Uuid;

use crate::domain::{ids::ProjectId, nodes::Nodes, pairing::Pairing, secret::Digest, tokens::Token};

/// This node's pairing, known nodes, shared projects, open link and tokens.
#[derive(Clone, Debug, Default)]
pub struct NodeStatus {
    pub pairing: Pairing,
    pub nodes: Arc<Nodes>,
    /// The shared projects, with their names.
    pub shared: BTreeMap<ProjectId, String>,
    /// The id of the open link.
    pub link: Option<Uuid>,
    pub tokens: BTreeMap<Digest, Token>,
}

impl NodeStatus {
    pub fn partner_name(&self) -> Option<&String> {
        self.pairing.role().and(self.nodes.others.get(&self.pairing.partner_node()?))
    }
}
