//! Defines the ids of projects, nodes, requests and peers. Each has its own type, so that they cannot be mixed up.

use std::{fmt, sync::Arc};

use hcc_proto::address;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! id_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(Uuid);

        impl From<Uuid> for $name {
            fn from(id: Uuid) -> Self {
                Self(id)
            }
        }

        impl From<$name> for Uuid {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id_type! {
    /// Identifies a project. Clones of one repository get the same id on every node.
    ProjectId
}
id_type! {
    /// Identifies one daemon's database.
    NodeId
}
id_type! {
    /// Identifies a write. A caller that retries the write sends the same id.
    RequestId
}

impl ProjectId {
    /// Stands in for the project of a directory that has none. Its lists are empty, and nothing is written to it.
    pub const NONE: Self = Self(Uuid::nil());
}

impl RequestId {
    /// Returns the id under which this request is granted provisionally. It differs from the request's own id, so that
    /// the grant never overwrites a late answer from the home.
    pub fn provisional(self) -> Self {
        Self(Uuid::new_v5(&self.0, b"provisional"))
    }
}

/// Identifies a peer within a project, by its name and its node. It prints as `name`, or `name@node` for a peer of
/// another node. `Nodes` converts it to and from the stored name and node id.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct PeerId(Arc<str>);

impl PeerId {
    pub fn local(name: &str) -> Self {
        Self(name.into())
    }

    pub fn remote(name: &str, node_name: &str) -> Self {
        Self(address::join(name, node_name).into())
    }

    /// Parses an address that a daemon printed. Use `Nodes::resolve` for text that a caller typed.
    pub fn from_address(address: &str) -> Self {
        Self(address.into())
    }

    /// Returns `name` for a local peer, and `name@node` for a peer of another node.
    pub fn address(&self) -> &str {
        &self.0
    }

    /// Returns the name without the node, for text that either node may read.
    pub fn name(&self) -> &str {
        address::name(&self.0)
    }

    /// Returns the name of the peer's node, or `None` for a local peer.
    pub fn node_name(&self) -> Option<&str> {
        address::split(&self.0).1
    }

    pub fn is_local(&self) -> bool {
        self.node_name().is_none()
    }
}

impl fmt::Display for PeerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<String> for PeerId {
    fn from(address: String) -> Self {
        Self::from_address(&address)
    }
}

impl From<PeerId> for String {
    fn from(peer: PeerId) -> Self {
        peer.address().into()
    }
}

#[cfg(test)]
impl From<&str> for PeerId {
    fn from(address: &str) -> Self {
        Self::from_address(address)
    }
}

#[cfg(test)]
impl PartialEq<&str> for PeerId {
    fn eq(&self, address: &&str) -> bool {
        self.address() == *address
    }
}
