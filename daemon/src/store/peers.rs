//! Peers and what binds them to sessions and processes.

use hcc_proto::Result;
use sqlx::{Row, sqlite::SqliteRow};
use uuid::Uuid;

use super::{
    Db, Writer, failed, json_column, json_text,
    writer::{Table, row},
};
use crate::rules::peers::Peer;

const PEERS: Table = Table {
    name: "peers",
    key: "project, node, name",
    rest: "kind, role, worktree, branch, status, capabilities, created_ms, last_seen_ms, renewed_ms, evidence, \
           evidence_reason",
};
const BINDINGS: Table = Table { name: "peer_bindings", key: "project, name", rest: "bindings" };

/// Each with its project.
pub async fn all(db: &mut Db) -> Result<Vec<(Uuid, Peer)>> {
    let peer = |row: SqliteRow| {
        let peer = Peer {
            name: row.try_get("name")?,
            kind: row.try_get("kind")?,
            role: row.try_get("role")?,
            worktree: row.try_get("worktree")?,
            branch: row.try_get("branch")?,
            status: row.try_get("status")?,
            capabilities: row.try_get("capabilities")?,
            created_ms: row.try_get("created_ms")?,
            last_seen_ms: row.try_get("last_seen_ms")?,
            renewed_ms: row.try_get("renewed_ms")?,
            ended: row.try_get::<&str, _>("evidence_reason")?.parse().ok(),
            bindings: json_column(row.try_get("bindings")?)?,
        };
        Ok((row.try_get("project")?, peer))
    };
    let query =
        "SELECT peers.*, coalesce(bindings, '[]') AS bindings FROM peers LEFT JOIN peer_bindings USING (project, name)";
    sqlx::query(query).try_map(peer).fetch_all(db).await.map_err(failed)
}

impl Writer {
    /// Leaves its bindings as they are.
    pub fn put_peer(&mut self, project: Uuid, peer: &Peer) {
        let row = row![
            project,
            self.node.id,
            &peer.name,
            &peer.kind,
            peer.role.as_ref(),
            peer.worktree.as_ref(),
            peer.branch.as_ref(),
            &peer.status,
            &peer.capabilities,
            peer.created_ms,
            peer.last_seen_ms,
            peer.renewed_ms,
            peer.evidence().to_string(),
            peer.evidence_reason(),
        ];
        self.put(&PEERS, row);
    }

    pub fn put_bindings(&mut self, project: Uuid, peer: &Peer) {
        self.put(&BINDINGS, row![project, &peer.name, json_text(&peer.bindings)]);
    }
}
