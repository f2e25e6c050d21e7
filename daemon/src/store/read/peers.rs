//! Queries for peers and their bindings to sessions and processes.

use crate::{
    domain::{
        ids::{NodeId, ProjectId},
        peers::{Evidence, Peer, RemoteEvidence, attention::Attention},
    },
    store::{
        query::{Decoded, Query, Row},
        value::row,
    },
};

macro_rules! select_peers {
    ($rest:literal) => {
        concat!(
            "SELECT p.*, coalesce(bindings, '[]') AS bindings FROM peers p LEFT JOIN peer_bindings b
             ON (b.project, b.name) = (p.project, p.name) AND p.node NOT IN (SELECT id FROM nodes) ",
            $rest
        )
    };
}

fn peer(row: &Row) -> Decoded<Peer> {
    let id = row.peer("name", "node")?;
    let is_live = row.get::<String>("evidence")? == <&str>::from(Evidence::Live);
    let reported = if is_live { RemoteEvidence::Live } else { RemoteEvidence::Unknown };
    let attention = match row.get("attention_ms")? {
        Some(since) => Some(Attention { reason: row.word("attention")?, since }),
        None => None,
    };
    Ok(Peer {
        attention,
        wants_work: row.get("wants_work")?,
        remote: (!id.is_local()).then_some(reported),
        id,
        kind: row.get("kind")?,
        role: row.get("role")?,
        worktree: row.get("worktree")?,
        branch: row.get("branch")?,
        status: row.get("status")?,
        capabilities: row.get("capabilities")?,
        created_at: row.get("created_ms")?,
        last_seen_at: row.get("last_seen_ms")?,
        renewed_at: row.get("renewed_ms")?,
        ended: row.get::<String>("evidence_reason")?.parse().ok(),
        bindings: row.json("bindings")?,
    })
}

/// Selects every peer with its project.
pub fn all() -> Query<(ProjectId, Peer)> {
    Query::new(select_peers!(""), [], |row| Ok((row.get("project")?, peer(row)?)))
}

pub fn get(project: ProjectId, node: NodeId, name: &str) -> Query<Peer> {
    Query::new(select_peers!("WHERE p.project = ? AND p.node = ? AND p.name = ?"), row![project, node, name], peer)
}
