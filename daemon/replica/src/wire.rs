//! The messages that the two nodes send each other.

use std::collections::BTreeMap;

use crate::{Error, Result, stamp::Stamp};

pub const PROTOCOL: u32 = 1;

/// One message of a link, in either direction. Encode it with [`prost::Message`].
#[derive(Clone, PartialEq, prost::Message)]
pub struct Frame {
    #[prost(message, optional, tag = "1")]
    pub(crate) hello: Option<Hello>,
    #[prost(message, optional, tag = "2")]
    pub(crate) batch: Option<Batch>,
    #[prost(message, optional, tag = "3")]
    pub(crate) refusal: Option<Refusal>,
}

impl Frame {
    pub fn ends_round(&self) -> bool {
        self.batch.as_ref().is_some_and(|batch| batch.ends_round)
    }

    /// Returns how many rows the frame writes, deletes or lists.
    pub fn rows(&self) -> usize {
        self.batch.as_ref().map_or(0, |batch| batch.entries.len())
    }
}

/// Tells the sender that a batch's stamps were too far ahead of the receiver's clock. The sender stops until the next
/// hello.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Refusal {
    /// The refused batch's attempt. A refusal may cross a newer hello, and must not stop the newer attempt.
    #[prost(uint64, tag = "1")]
    pub attempt: u64,
    #[prost(int64, tag = "2")]
    pub ahead_ms: i64,
}

/// Opens a link, or asks the partner to start sending afresh.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Hello {
    #[prost(uint32, tag = "1")]
    pub protocol: u32,
    /// Each table's key and columns, by its name. Batches refer to a table by its index here.
    #[prost(btree_map = "string, string", tag = "2")]
    pub shapes: BTreeMap<String, String>,
    #[prost(btree_map = "sfixed64, int64", tag = "3")]
    pub seen: BTreeMap<i64, i64>,
}

/// A part of a round: some of the sender's ledger entries.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Batch {
    /// How many hellos the sender has received. The first batch after each hello has the whole vector in `seen`.
    #[prost(uint64, tag = "1")]
    pub attempt: u64,
    /// What has changed in the sender's vector, as read together with the entries.
    #[prost(btree_map = "sfixed64, int64", tag = "2")]
    pub seen: BTreeMap<i64, i64>,
    /// The tables whose repair begins with this batch. The round will list all of their entries.
    #[prost(message, repeated, tag = "3")]
    pub repairs: Vec<Repair>,
    #[prost(message, repeated, tag = "4")]
    pub entries: Vec<Entry>,
    #[prost(bool, tag = "5")]
    pub ends_round: bool,
}

/// Announces that a table will be listed whole, with the vector of what the sender has pruned from it.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Repair {
    #[prost(uint32, tag = "1")]
    pub table: u32,
    #[prost(btree_map = "sfixed64, int64", tag = "2")]
    pub pruned: BTreeMap<i64, i64>,
}

/// A ledger entry as it is sent.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Entry {
    #[prost(uint32, tag = "1")]
    pub table: u32,
    #[prost(string, tag = "2")]
    pub key: String,
    #[prost(int64, tag = "3")]
    pub clock: i64,
    #[prost(sfixed64, tag = "4")]
    pub writer: i64,
    /// The encoded row. It is absent for a delete, and for an entry that a repair lists but the receiver already
    /// covers.
    #[prost(bytes = "vec", optional, tag = "5")]
    pub row: Option<Vec<u8>>,
    #[prost(bool, tag = "6")]
    pub deleted: bool,
}

impl Entry {
    pub fn stamp(&self) -> Stamp {
        Stamp { clock: self.clock, writer: self.writer }
    }
}

impl Hello {
    /// Fails unless the partner has this node's protocol, and the tables in `own`.
    pub fn check(&self, own: &BTreeMap<String, String>) -> Result<()> {
        if self.protocol != PROTOCOL {
            return Err(Error::Mismatch(format!(
                "this node speaks protocol {PROTOCOL} and its partner {}",
                self.protocol
            )));
        }
        let Some(name) = own.keys().chain(self.shapes.keys()).find(|name| own.get(*name) != self.shapes.get(*name))
        else {
            return Ok(());
        };
        let [here, there] = [own, &self.shapes].map(|shapes| shapes.get(name).map_or("not registered", String::as_str));
        Err(Error::Mismatch(format!("the table {name} is {here} here and {there} on the partner")))
    }
}
