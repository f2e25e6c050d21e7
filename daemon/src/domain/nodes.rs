//! The nodes that this one has heard of, and the way between a peer's address and its name and node.

use std::collections::BTreeMap;

use hcc_proto::{Code, Result, address};
use uuid::Uuid;

use crate::domain::input;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Nodes {
    pub id: Uuid,
    pub name: String,
    /// Partners, present and former. No two share a name.
    pub others: BTreeMap<Uuid, String>,
}

impl Nodes {
    fn other_named(&self, name: &str) -> Option<Uuid> {
        self.others.iter().find(|(_, other)| *other == name).map(|(id, _)| *id)
    }

    /// The name and node of an address that this node made.
    pub fn locate<'a>(&self, address: &'a str) -> (&'a str, Uuid) {
        let (name, node) = address::split(address);
        (name, node.and_then(|node| self.other_named(node)).unwrap_or(self.id))
    }

    pub fn address(&self, name: &str, node: Uuid) -> String {
        self.others.get(&node).map_or_else(|| name.into(), |node| format!("{name}@{node}"))
    }

    /// An address that `node` made, as this node says it.
    pub fn translate(&self, theirs: &str, node: Uuid) -> String {
        match address::split(theirs) {
            (name, None) => self.address(name, node),
            (name, Some(own)) if own == self.name => name.into(),
            _ => theirs.into(),
        }
    }

    /// What a caller means by `NAME` or `NAME@NODE`. A bare name is the local peer, else the partner's.
    pub fn resolve(&self, text: &str, partner: Option<Uuid>, exists: impl Fn(&str) -> bool) -> Result<String> {
        let (name, node) = address::split(text.trim());
        let name = input::peer_name(name)?;
        match node {
            None => {
                let theirs = partner.map(|partner| self.address(name, partner));
                Ok(theirs.filter(|theirs| !exists(name) && exists(theirs)).unwrap_or_else(|| name.into()))
            }
            Some(node) if node == self.name => Ok(name.into()),
            Some(node) if self.other_named(node).is_some() => Ok(format!("{name}@{node}")),
            Some(node) => {
                let partner = partner.and_then(|partner| self.others.get(&partner));
                let known = partner.map(|partner| format!(" and its partner {partner}")).unwrap_or_default();
                Err(Code::NotFound.because(format!("there is no node {node:?}; this one is {}{known}", self.name)))
            }
        }
    }

    /// A partner keeps its name. A former one that had it makes way.
    pub fn add_partner(&mut self, id: Uuid, name: &str) {
        self.others.insert(id, name.into());
        for (other, taken) in self.others.iter_mut().filter(|(other, _)| **other != id) {
            if taken == name || *taken == self.name {
                *taken = set_apart(taken, *other);
            }
        }
    }

    pub fn add_if_new(&mut self, id: Uuid, name: &str) {
        let is_taken = name == self.name || self.other_named(name).is_some();
        if id != self.id {
            self.others.entry(id).or_insert_with(|| if is_taken { set_apart(name, id) } else { name.into() });
        }
    }

    /// What a joiner that calls itself `name` is called in the pair.
    pub fn name_for_joiner(&self, name: &str) -> String {
        if name == self.name { format!("{name}-2") } else { name.into() }
    }
}

fn set_apart(name: &str, id: Uuid) -> String {
    format!("{name}-{:08x}", id.as_fields().0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAPTOP: Uuid = Uuid::from_u128(1 << 96);

    fn nodes() -> Nodes {
        Nodes { id: Uuid::max(), name: "box".into(), others: [(LAPTOP, "laptop".into())].into() }
    }

    #[test]
    fn a_bare_name_is_the_local_peer_else_the_partners() {
        let exists = |address: &str| ["both", "both@laptop", "there@laptop"].contains(&address);
        let resolve = |text| nodes().resolve(text, Some(LAPTOP), exists);
        for (text, meant) in [
            ("both", "both"),
            ("there", "there@laptop"),
            ("nobody", "nobody"),
            ("both@laptop", "both@laptop"),
            ("there@box", "there"),
        ] {
            assert_eq!(resolve(text).as_deref(), Ok(meant));
        }
        assert_eq!(resolve("a@other").unwrap_err().code, Code::NotFound);
    }

    #[test]
    fn the_partners_addresses_turn_around() {
        assert_eq!(["a", "a@box"].map(|theirs| nodes().translate(theirs, LAPTOP)), ["a@laptop", "a"]);
    }

    #[test]
    fn a_rebuilt_partner_takes_its_name_back() {
        let mut nodes = nodes();
        nodes.add_partner(Uuid::nil(), "laptop");
        assert_eq!(nodes.locate("a@laptop"), ("a", Uuid::nil()));
        assert_eq!(nodes.address("a", LAPTOP), "a@laptop-00000001");
    }
}
