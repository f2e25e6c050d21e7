//! Tracks the nodes that this one knows, and converts between a peer's id and its stored name and node.

use std::collections::BTreeMap;

use hcc_proto::{Code, HUMAN, Result, address};
use uuid::Uuid;

use crate::domain::{
    ids::{NodeId, PeerId},
    input,
};

/// This node's id and name, and those of the other nodes that it knows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Nodes {
    pub id: NodeId,
    pub name: String,
    /// The present partner, former ones, and the hosts of a cluster. No two share a name.
    pub others: BTreeMap<NodeId, String>,
}

impl Nodes {
    fn other_named(&self, name: &str) -> Option<NodeId> {
        self.others.iter().find(|(_, other)| *other == name).map(|(id, _)| *id)
    }

    /// Returns the node that `peer` belongs to. An unknown node name counts as this node.
    pub fn node_of(&self, peer: &PeerId) -> NodeId {
        peer.node_name().and_then(|name| self.other_named(name)).unwrap_or(self.id)
    }

    /// Returns the id of the peer that is stored with this name and node.
    pub fn peer(&self, name: &str, node: NodeId) -> PeerId {
        self.others.get(&node).map_or_else(|| PeerId::local(name), |node| PeerId::remote(name, node))
    }

    /// Converts a peer's id as `node` writes it into the id that this node uses.
    pub fn translate(&self, theirs: &PeerId, node: NodeId) -> PeerId {
        match theirs.node_name() {
            None => self.peer(theirs.name(), node),
            Some(own) if own == self.name => PeerId::local(theirs.name()),
            Some(_) => theirs.clone(),
        }
    }

    /// Works out whom a caller means by `NAME` or `NAME@NODE`. A bare name means the local peer, unless only one of
    /// the `sharing` nodes has a peer of that name.
    pub fn resolve(&self, text: &str, sharing: &[NodeId], exists: impl Fn(&PeerId) -> bool) -> Result<PeerId> {
        let (name, node) = address::split(text.trim());
        let local = input::local_peer(name)?;
        match node {
            None if exists(&local) => Ok(local),
            None => match &Vec::from_iter(sharing.iter().map(|node| self.peer(local.name(), *node)).filter(exists))[..]
            {
                [theirs] => Ok(theirs.clone()),
                // Every host has a `human`, registered or not.
                several if several.is_empty() || local.name() == HUMAN => Ok(local),
                several => {
                    let names = Vec::from_iter(several.iter().map(PeerId::address)).join(", ");
                    Err(Code::BadArgs.because(format!("several hosts have a peer {local}; name one of {names}")))
                }
            },
            Some(node) if node == self.name => Ok(local),
            Some(node) if self.other_named(node).is_some() => Ok(PeerId::remote(local.name(), node)),
            Some(node) => {
                let names = Vec::from_iter(sharing.iter().filter_map(|node| self.others.get(node).cloned()));
                let known = match &names[..] {
                    [] => String::new(),
                    [partner] => format!(" and its partner {partner}"),
                    _ => format!(" and the others are {}", names.join(", ")),
                };
                Err(Code::NotFound.because(format!("there is no node {node:?}; this one is {}{known}", self.name)))
            }
        }
    }

    /// Adds the partner under `name`. A former partner with that name, or with this node's, gets a suffix.
    pub fn add_partner(&mut self, id: NodeId, name: &str) {
        self.others.insert(id, name.into());
        for (other, taken) in self.others.iter_mut().filter(|(other, _)| **other != id) {
            if taken == name || *taken == self.name {
                *taken = with_id_suffix(taken, *other);
            }
        }
    }

    /// Adds a node that is not known yet. If its name is taken, it gets a suffix.
    pub fn add_if_new(&mut self, id: NodeId, name: &str) {
        let is_taken = name == self.name || self.other_named(name).is_some();
        if id != self.id {
            self.others.entry(id).or_insert_with(|| if is_taken { with_id_suffix(name, id) } else { name.into() });
        }
    }

    /// Returns the name that a joiner gets in the pair: its own, with `-2` added if this node has the same.
    pub fn name_for_joiner(&self, name: &str) -> String {
        if name == self.name { format!("{name}-2") } else { name.into() }
    }
}

/// Ranks a grant by the node that decided it. The home's decisions beat those that the other node made alone, and
/// those beat provisional ones.
pub fn precedence(decided_by: Option<NodeId>, home: NodeId) -> (bool, bool) {
    (decided_by == Some(home), decided_by.is_some())
}

/// Makes a name unique by appending the start of the node's id.
fn with_id_suffix(name: &str, id: NodeId) -> String {
    format!("{name}-{:08x}", Uuid::from(id).as_fields().0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn laptop() -> NodeId {
        Uuid::from_u128(1 << 96).into()
    }

    fn nodes() -> Nodes {
        Nodes { id: Uuid::max().into(), name: "box".into(), others: [(laptop(), "laptop".into())].into() }
    }

    #[test]
    fn a_bare_name_is_the_local_peer_else_the_partners() {
        let exists = |peer: &PeerId| ["both", "both@laptop", "there@laptop"].contains(&peer.address());
        let resolve = |text| nodes().resolve(text, &[laptop()], exists);
        for (text, meant) in [
            ("both", "both"),
            ("there", "there@laptop"),
            ("nobody", "nobody"),
            ("both@laptop", "both@laptop"),
            ("there@box", "there"),
        ] {
            assert_eq!(resolve(text).unwrap(), meant);
        }
        assert_eq!(resolve("a@other").unwrap_err().code, Code::NotFound);
    }

    #[test]
    fn the_partners_addresses_turn_around() {
        assert_eq!(["a", "a@box"].map(|theirs| nodes().translate(&theirs.into(), laptop())), ["a@laptop", "a"]);
    }

    #[test]
    fn a_rebuilt_partner_takes_its_name_back() {
        let mut nodes = nodes();
        nodes.add_partner(NodeId::default(), "laptop");
        assert_eq!(nodes.node_of(&"a@laptop".into()), NodeId::default());
        assert_eq!(nodes.peer("a", laptop()), "a@laptop-00000001");
    }
}
