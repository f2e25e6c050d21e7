//! This node: its identity, its last look at the clock, its last restore, and the other nodes that it knows.

use hcc_proto::Result;
use sqlx::{Row, sqlite::SqliteRow};

use crate::{
    domain::{clock::Mark, nodes::Nodes, restore::Restore},
    store::{
        Db, Writer,
        errors::failed,
        word_column,
        writer::{Table, row},
    },
};

const NODE: Table = Table { name: "node", key: "id", rest: "name, clock_ms, grace_left_ms" };
const RESTORE: Table = Table { name: "last_restore", key: "id", rest: "fence_floor, stage" };
const OTHERS: Table = Table { name: "nodes", key: "id", rest: "name" };

/// The SQL for a peer's address, from the columns of its name and node.
macro_rules! address {
    ($name:literal, $node:literal) => {
        concat!($name, " || coalesce('@' || (SELECT other.name FROM nodes other WHERE other.id = ", $node, "), '')")
    };
}
pub(crate) use address;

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

pub async fn last_restore(db: &mut Db) -> Result<Restore> {
    let restore = |row: SqliteRow| Ok(Restore { fence_floor: row.try_get(0)?, stage: word_column(row.try_get(1)?)? });
    let query = sqlx::query("SELECT fence_floor, stage FROM last_restore").try_map(restore);
    Ok(query.fetch_optional(db).await.map_err(failed)?.unwrap_or_default())
}

impl Writer {
    pub fn put_restore(&mut self, restore: Restore) {
        self.put(&RESTORE, row![1, restore.fence_floor, <&str>::from(restore.stage)]);
    }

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
