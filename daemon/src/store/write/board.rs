//! Writes events and notes.

use uuid::Uuid;

use crate::{
    domain::{
        ids::{PeerId, ProjectId},
        time::WallTime,
    },
    store::{
        value::{Param, node_of, row},
        writer::{Table, Writer},
    },
};

const EVENTS: Table =
    Table { name: "events", key: "created_ms, uuid", rest: "project, node, type, actor, task, payload" };
const NOTES: Table =
    Table { name: "notes", key: "project, key", rest: "updated_by, updated_by_node, updated_ms, value" };

pub struct NewEvent<'a> {
    pub id: Uuid,
    pub kind: &'a str,
    pub actor: Option<&'a PeerId>,
    pub task: Option<Uuid>,
    pub payload: &'a serde_json::Value,
    pub created_at: WallTime,
}

pub fn put_event(store: &mut Writer, project: ProjectId, event: NewEvent) {
    let NewEvent { id, kind, actor, task, payload, created_at } = event;
    let node = actor.map_or(Param::OwnNode, node_of);
    store.put(&EVENTS, row![created_at, id, project, node, kind, actor.map(PeerId::name), task, payload.to_string()]);
}

pub fn put_note(store: &mut Writer, project: ProjectId, key: &str, value: &str, author: &PeerId, now: WallTime) {
    store.put(&NOTES, row![project, key, author.name(), node_of(author), now, value]);
}

pub fn delete_note(store: &mut Writer, project: ProjectId, key: &str) {
    store.delete(&NOTES, row![project, key]);
}
