//! Writes this node's own record, the nodes that it knows, its pairing and its tokens.

use uuid::Uuid;

use crate::{
    domain::{clock::ClockMark, nodes::Nodes, pairing::Pairing, restore::Restore, secret::Digest, tokens::Token},
    store::{
        value::{Param, json_text, row},
        writer::{Table, Writer},
    },
};

const NODE: Table = Table { name: "node", key: "id", rest: "name, clock_ms, grace_left_ms" };
const RESTORE: Table = Table { name: "last_restore", key: "id", rest: "fence_floor, stage" };
const OTHERS: Table = Table { name: "nodes", key: "id", rest: "name" };
const PAIRING: Table = Table { name: "pairing", key: "id", rest: "pairing" };
const TOKENS: Table = Table { name: "tokens", key: "id", rest: "digest, name, scope, created_ms, expires_ms" };

/// The key of a table that has at most one row.
const ONLY_ROW: i64 = 1;

/// Stores this node's name and its last clock reading.
pub fn put_own(store: &mut Writer, name: &str, mark: ClockMark) {
    store.put(&NODE, row![Param::OwnNode, name, mark.wall, mark.grace_left_ms]);
}

pub fn put_others(store: &mut Writer, nodes: &Nodes) {
    for (id, name) in &nodes.others {
        store.put(&OTHERS, row![*id, name]);
    }
}

pub fn put_restore(store: &mut Writer, restore: Restore) {
    store.put(&RESTORE, row![ONLY_ROW, restore.fence_floor, <&str>::from(restore.stage)]);
}

pub fn put_pairing(store: &mut Writer, pairing: &Pairing) {
    store.put(&PAIRING, row![ONLY_ROW, json_text(pairing)]);
}

pub fn put_token(store: &mut Writer, digest: Digest, token: &Token) {
    let Token { id, name, scope, created_at, expires_at } = token.clone();
    store.put(&TOKENS, row![id, digest.0.to_vec(), name, scope.to_string(), created_at, expires_at]);
}

pub fn delete_token(store: &mut Writer, id: Uuid) {
    store.delete(&TOKENS, row![id]);
}
