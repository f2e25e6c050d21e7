//! This node: its identity, its last look at the clock, and the other nodes that it knows.

use hcc_proto::Result;

use super::{
    Db, Writer, failed,
    writer::{Table, row},
};
use crate::rules::{clock::Mark, nodes::Nodes};

const NODE: Table = Table { name: "node", key: "id", rest: "name, clock_ms, grace_left_ms" };
const OTHERS: Table = Table { name: "nodes", key: "id", rest: "name" };

/// The SQL for a peer's address, from the columns of its name and node.
macro_rules! address {
    ($name:literal, $node:literal) => {
        concat!($name, " || coalesce('@' || (SELECT other.name FROM nodes other WHERE other.id = ", $node, "), '')")
    };
}
pub(super) use address;

pub async fn clock(db: &mut Db) -> Result<Mark> {
    let query = sqlx::query_as("SELECT clock_ms, grace_left_ms FROM node");
    let (wall_ms, grace_left_ms) = query.fetch_one(db).await.map_err(failed)?;
    Ok(Mark { wall_ms, grace_left_ms })
}

pub async fn all(db: &mut Db) -> Result<Nodes> {
    let (id, name) = sqlx::query_as("SELECT id, name FROM node").fetch_one(&mut *db).await.map_err(failed)?;
    let others = sqlx::query_as("SELECT id, name FROM nodes").fetch_all(db).await.map_err(failed)?;
    Ok(Nodes { id, name, others: others.into_iter().collect() })
}

impl Writer {
    /// Also stores this node's name.
    pub fn put_clock(&mut self, mark: Mark) {
        self.put(&NODE, row![self.nodes.id, &self.nodes.name, mark.wall_ms, mark.grace_left_ms]);
    }

    pub fn put_other_nodes(&mut self) {
        for (id, name) in self.nodes.others.clone() {
            self.put(&OTHERS, row![id, name]);
        }
    }
}
