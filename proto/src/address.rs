//! A peer's address: its name if it is on the node that answers, else `NAME@NODE`.

use serde::{Serializer, ser::SerializeMap};

/// The fields of a failure that hold an address.
pub const IN_FAILURES: [&str; 2] = ["owner", "assignee"];

/// The address of a peer on another node.
pub fn join(name: &str, node: &str) -> String {
    format!("{name}@{node}")
}

/// Splits an address into the peer's name and, for a peer on another node, that node's name.
pub fn split(address: &str) -> (&str, Option<&str>) {
    address.split_once('@').map_or((address, None), |(name, node)| (name, Some(node)))
}

pub fn name(address: &str) -> &str {
    split(address).0
}

pub fn is_local(address: &str) -> bool {
    !address.contains('@')
}

/// Serializes an address as the name alone, for a row that has a `node` field of its own.
pub(crate) fn as_name<S: Serializer>(address: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(name(address))
}

/// Serializes an address as two fields. `FIELD` holds the name alone, so that both nodes print the same, and
/// `FIELD_node` is added for a peer on another node.
pub(crate) fn as_fields<S: Serializer>(field: &str, address: Option<&str>, serializer: S) -> Result<S::Ok, S::Error> {
    let (name, node) = address.map(split).unzip();
    let mut fields = serializer.serialize_map(None)?;
    fields.serialize_entry(field, &name)?;
    if let Some(node) = node.flatten() {
        fields.serialize_entry(&format!("{field}_node"), node)?;
    }
    fields.end()
}
