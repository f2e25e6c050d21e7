//! Writes messages, their deliveries, and handoffs.

use hcc_proto::pb;
use uuid::Uuid;

use crate::{
    domain::{
        ids::{PeerId, ProjectId},
        mail::{Delivery, EVERYONE, Recipient, WakeSource},
        time::WallTime,
    },
    store::{
        value::{Param, json_text, node_of, row},
        writer::{Table, Writer},
    },
};

const MESSAGES: Table = Table {
    name: "messages",
    key: "uuid",
    rest: "project, number, position, sender, sender_node, recipient, recipient_node, task, kind, reply_to, thread, \
           rung_by, created_ms, body",
};
const DELIVERIES: Table =
    Table { name: "deliveries", key: "message, project, node, peer", rest: "position, previewed_ms, read_ms" };
const HANDOFFS: Table = Table {
    name: "handoffs",
    key: "uuid",
    rest: "project, number, task, from_peer, from_node, to_peer, to_node, created_ms, summary, changed_files, \
           tests, risks",
};

pub struct NewMessage<'a> {
    pub uuid: Uuid,
    pub number: i64,
    /// The message's place in inboxes and threads. It stays the same when the number changes.
    pub position: i64,
    pub sender: &'a PeerId,
    pub recipient: &'a Recipient,
    pub task: Option<Uuid>,
    pub kind: &'a str,
    pub reply_to: Option<Uuid>,
    pub thread: Option<Uuid>,
    /// The source of the wake that this message causes, or `None` if it should wake nobody.
    pub wakes: Option<WakeSource>,
    pub created_at: WallTime,
    pub body: &'a str,
}

pub fn put_message(store: &mut Writer, project: ProjectId, message: NewMessage) {
    let recipient = message.recipient.peer();
    let row = row![
        message.uuid,
        project,
        message.number,
        message.position,
        message.sender.name(),
        node_of(message.sender),
        recipient.map_or(EVERYONE, PeerId::name),
        recipient.map(node_of),
        message.task,
        message.kind,
        message.reply_to,
        message.thread,
        message.wakes.map(<&str>::from),
        message.created_at,
        message.body,
    ];
    store.put(&MESSAGES, row);
}

pub fn put_delivery(store: &mut Writer, project: ProjectId, peer: &PeerId, delivery: Delivery) {
    let Delivery { message, position, previewed_at, read_at } = delivery;
    store.put(&DELIVERIES, row![message, project, node_of(peer), peer.name(), position, previewed_at, read_at]);
}

/// Stores a handoff from a local peer.
pub fn put_handoff(
    store: &mut Writer,
    project: ProjectId,
    id: Uuid,
    handoff: &pb::Handoff,
    task: Option<Uuid>,
    now: WallTime,
) {
    let to = handoff.to_peer.as_deref().map(PeerId::from_address);
    let row = row![
        id,
        project,
        handoff.id,
        task,
        &handoff.from_peer,
        Param::OwnNode,
        to.as_ref().map(PeerId::name),
        to.as_ref().map(node_of),
        now,
        &handoff.summary,
        json_text(&handoff.changed_files),
        json_text(&handoff.tests),
        json_text(&handoff.risks),
    ];
    store.put(&HANDOFFS, row);
}
