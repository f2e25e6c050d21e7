//! This node: its identity and its last look at the clock.

use hcc_proto::Result;
use uuid::Uuid;

use super::{
    Db, Writer, failed,
    writer::{Table, row},
};
use crate::rules::clock::Mark;

const NODE: Table = Table { name: "node", key: "id", rest: "name, clock_ms, grace_left_ms" };

#[derive(Clone, Debug)]
pub struct Node {
    pub id: Uuid,
    pub name: String,
    /// As it was when the database was opened.
    pub clock: Mark,
}

pub(super) async fn load_or_create(db: &mut Db, fresh: &Node) -> Result<Node> {
    let stored = sqlx::query_as("SELECT id, name, clock_ms, grace_left_ms FROM node");
    if let Some((id, name, wall_ms, grace_left_ms)) = stored.fetch_optional(&mut *db).await.map_err(failed)? {
        return Ok(Node { id, name, clock: Mark { wall_ms, grace_left_ms } });
    }
    let insert = sqlx::query("INSERT INTO node VALUES (?, ?, ?, 0)").bind(fresh.id).bind(&fresh.name);
    insert.bind(fresh.clock.wall_ms).execute(db).await.map_err(failed)?;
    Ok(fresh.clone())
}

impl Writer {
    pub fn put_clock(&mut self, mark: Mark) {
        self.put(&NODE, row![self.node.id, &self.node.name, mark.wall_ms, mark.grace_left_ms]);
    }
}
