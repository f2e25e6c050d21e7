//! Peers and what binds them to sessions and processes.

use hcc_proto::Result;
use sqlx::{Row, sqlite::SqliteRow};
use uuid::Uuid;

use crate::{
    domain::peers::{Evidence, Peer, RemoteEvidence},
    store::{
        Db, Writer,
        errors::failed,
        json_column, json_text, node,
        writer::{Table, row},
    },
};

const PEERS: Table = Table {
    name: "peers",
    key: "project, node, name",
    rest: "kind, role, worktree, branch, status, capabilities, created_ms, last_seen_ms, renewed_ms, evidence, \
           evidence_reason",
};
const BINDINGS: Table = Table { name: "peer_bindings", key: "project, name", rest: "bindings" };

macro_rules! select_peers {
    ($rest:literal) => {
        concat!(
            "SELECT p.*, coalesce(bindings, '[]') AS bindings, p.node IN (SELECT id FROM nodes) AS is_partners, ",
            node::address!("p.name", "p.node"),
            " AS address FROM peers p LEFT JOIN peer_bindings b
              ON (b.project, b.name) = (p.project, p.name) AND p.node NOT IN (SELECT id FROM nodes) ",
            $rest
        )
    };
}

fn peer(row: SqliteRow) -> sqlx::Result<(Uuid, Peer)> {
    let is_live = row.try_get::<&str, _>("evidence")? == <&str>::from(Evidence::Live);
    let peer = Peer {
        name: row.try_get("address")?,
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
        remote: row.try_get::<bool, _>("is_partners")?.then_some(if is_live {
            RemoteEvidence::Live
        } else {
            RemoteEvidence::Unknown
        }),
    };
    Ok((row.try_get("project")?, peer))
}

/// Each with its project.
pub async fn all(db: &mut Db) -> Result<Vec<(Uuid, Peer)>> {
    sqlx::query(select_peers!("")).try_map(peer).fetch_all(db).await.map_err(failed)
}

pub async fn get(db: &mut Db, project: Uuid, node: Uuid, name: &str) -> Result<Option<Peer>> {
    let query = sqlx::query(select_peers!("WHERE p.project = ? AND p.node = ? AND p.name = ?"));
    let found = query.bind(project).bind(node).bind(name).try_map(peer).fetch_optional(db).await.map_err(failed)?;
    Ok(found.map(|(_, peer)| peer))
}

impl Writer {
    /// A local one. Leaves its bindings as they are.
    pub fn put_peer(&mut self, project: Uuid, peer: &Peer) {
        let row = row![
            project,
            self.nodes.id,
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

    pub fn delete_peer(&mut self, project: Uuid, address: &str) {
        let (name, node) = self.nodes.locate(address);
        self.delete(&PEERS, row![project, node, name]);
        self.delete(&BINDINGS, row![project, address]);
    }

    pub fn put_bindings(&mut self, project: Uuid, peer: &Peer) {
        self.put(&BINDINGS, row![project, &peer.name, json_text(&peer.bindings)]);
    }
}
