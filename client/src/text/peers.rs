//! Formats peers as text.

use hcc_proto::pb;

use crate::text::table::{ago, or_blank, table};

pub fn peer_table<'a>(peers: impl Iterator<Item = &'a pb::Peer>) -> String {
    let row = |peer: &pb::Peer| {
        let pb::Peer { id, kind, status, evidence_state, .. } = peer.clone();
        [id, kind, or_blank(&peer.role), status, evidence_state, ago(peer.last_seen_at), or_blank(&peer.branch)]
    };
    table(["PEER", "KIND", "ROLE", "STATUS", "EVIDENCE", "SEEN", "BRANCH"], peers.map(row))
}
