//! Queries for this node's identity, last clock reading and last restore, and for the other nodes that it knows.

use hcc_proto::pb;

use crate::{
    domain::{clock::ClockMark, nodes::Nodes, restore::Restore},
    store::query::Query,
};

pub fn clock() -> Query<ClockMark> {
    Query::new("SELECT clock_ms, grace_left_ms FROM node", [], |row| {
        Ok(ClockMark { wall: row.get("clock_ms")?, grace_left_ms: row.get("grace_left_ms")? })
    })
}

pub fn nodes() -> Query<Nodes> {
    let sql = "SELECT id, name, (SELECT json_group_object(hex(id), name) FROM nodes) AS others FROM node";
    Query::new(sql, [], |row| Ok(Nodes { id: row.get("id")?, name: row.get("name")?, others: row.json("others")? }))
}

pub fn last_restore() -> Query<Restore> {
    Query::new("SELECT fence_floor, stage FROM last_restore", [], |row| {
        Ok(Restore { fence_floor: row.get("fence_floor")?, stage: row.word("stage")? })
    })
}

/// Checks the whole database. The caller adds the files' sizes.
pub fn health() -> Query<pb::DatabaseHealth> {
    let sql = "SELECT (SELECT group_concat(integrity_check, '; ') FROM (SELECT * FROM pragma_integrity_check LIMIT 10))
                          AS verdict, user_version, journal_mode
               FROM pragma_user_version, pragma_journal_mode";
    Query::new(sql, [], |row| {
        Ok(pb::DatabaseHealth {
            integrity_check: row.get("verdict")?,
            schema_version: row.get("user_version")?,
            journal_mode: row.get("journal_mode")?,
            ..pb::DatabaseHealth::default()
        })
    })
}
