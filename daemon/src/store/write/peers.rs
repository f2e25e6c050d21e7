//! Writes peers and their terminals.

use uuid::Uuid;

use crate::{
    domain::{
        ids::{PeerId, ProjectId},
        peers::Peer,
        terminals::Terminal,
    },
    store::{
        value::{Param, json_text, node_of, row},
        writer::{Table, Writer},
    },
};

const PEERS: Table = Table {
    name: "peers",
    key: "project, node, name",
    rest: "kind, role, worktree, branch, status, capabilities, created_ms, last_seen_ms, renewed_ms, evidence, \
           evidence_reason, attention, attention_ms, wants_work",
};
const BINDINGS: Table = Table { name: "peer_bindings", key: "project, name", rest: "bindings" };
const TERMINALS: Table = Table { name: "terminals", key: "id", rest: "project, terminal" };

/// Stores a local peer, and leaves its bindings as they are.
pub fn put(store: &mut Writer, project: ProjectId, peer: &Peer) {
    let row = row![
        project,
        Param::OwnNode,
        peer.id.name(),
        &peer.kind,
        peer.role.as_ref(),
        peer.worktree.as_ref(),
        peer.branch.as_ref(),
        &peer.status,
        &peer.capabilities,
        peer.created_at,
        peer.last_seen_at,
        peer.renewed_at,
        peer.evidence().to_string(),
        peer.evidence_reason(),
        peer.attention.map(|attention| <&str>::from(attention.reason)),
        peer.attention.map(|attention| attention.since),
        peer.wants_work,
    ];
    store.put(&PEERS, row);
}

pub fn put_bindings(store: &mut Writer, project: ProjectId, peer: &Peer) {
    store.put(&BINDINGS, row![project, peer.id.name(), json_text(&peer.bindings)]);
}

pub fn delete(store: &mut Writer, project: ProjectId, peer: &PeerId) {
    store.delete(&PEERS, row![project, node_of(peer), peer.name()]);
    if peer.is_local() {
        store.delete(&BINDINGS, row![project, peer.name()]);
    }
}

pub fn put_terminal(store: &mut Writer, project: ProjectId, terminal: &Terminal) {
    store.put(&TERMINALS, row![terminal.id, project, json_text(terminal)]);
}

pub fn delete_terminal(store: &mut Writer, id: Uuid) {
    store.delete(&TERMINALS, row![id]);
}
