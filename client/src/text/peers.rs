//! Formats peers as text.

use hcc_proto::pb;

use crate::text::table::{ago, or_blank, table};

/// Returns a peer's status, with what it waits for if that is a person.
pub fn state(peer: &pb::Peer) -> String {
    peer.attention.as_ref().map_or(peer.status.clone(), |attention| format!("{}: {}", peer.status, attention.reason))
}

pub fn peer_table<'a>(peers: impl Iterator<Item = &'a pb::Peer>) -> String {
    let row = |peer: &pb::Peer| {
        let pb::Peer { id, kind, evidence_state, .. } = peer.clone();
        [
            id,
            kind,
            or_blank(&peer.role),
            state(peer),
            evidence_state,
            ago(peer.last_seen_at),
            or_blank(&peer.branch),
            or_blank(&peer.worktree),
        ]
    };
    table(["PEER", "KIND", "ROLE", "STATUS", "EVIDENCE", "SEEN", "BRANCH", "TREE"], peers.map(row))
}
