//! Packs a commit's replies into one row, so that its host finds them if it never learned that the commit succeeded.

use prost::Message;
use uuid::Uuid;

use crate::{
    domain::{cluster::progress::Commit, ids::NodeId},
    store::cluster::database::SharedRow,
};

/// The name under which the rows are shared. A key starts with a node's id, and only that node fetches the row.
/// The key ends with the commit's version.
pub const TABLE: &str = "replies";

#[derive(Clone, prost::Message)]
pub struct Reply {
    #[prost(bytes = "vec", tag = "1")]
    pub request: Vec<u8>,
    #[prost(string, tag = "2")]
    pub method: String,
    #[prost(bytes = "vec", tag = "3")]
    pub reply: Vec<u8>,
    #[prost(bool, tag = "4")]
    pub grants_locks: bool,
}

#[derive(prost::Message)]
struct Replies {
    #[prost(message, repeated, tag = "1")]
    all: Vec<Reply>,
}

pub fn pack(node: NodeId, commit: Commit, all: Vec<Reply>) -> SharedRow {
    let key = [&Uuid::from(node).as_bytes()[..], &commit.version.to_be_bytes()].concat();
    SharedRow { table: TABLE.into(), key, value: Some(Replies { all }.encode_to_vec()) }
}

/// Returns the replies in a row. There are none in a row of another table.
pub fn unpack(row: &SharedRow) -> Result<Vec<Reply>, prost::DecodeError> {
    match row.value.as_deref().filter(|_| row.table == TABLE) {
        Some(value) => Ok(Replies::decode(value)?.all),
        None => Ok(Vec::new()),
    }
}
