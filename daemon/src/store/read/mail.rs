//! Queries for messages and their deliveries to inboxes.

use hcc_proto::{Result, pb};
use uuid::Uuid;

use crate::{
    domain::{
        ids::{PeerId, ProjectId},
        mail::{Delivery, Unread},
        numbers::Numbered,
        tasks::TaskKey,
    },
    render::context::{MAX_MESSAGE_BYTES, UnreadMessage},
    store::{
        by_number::{ByNumber, WantedNumber},
        paging,
        paging::Paged,
        query::{Decoded, Query, Row},
        value::{Param, node_of, row},
    },
};

/// A message, with the UUIDs that the API's numbers stand for.
pub struct StoredMessage {
    pub uuid: Uuid,
    pub task: Option<TaskKey>,
    /// The thread's first message, or `None` if this is that message.
    pub thread: Option<Uuid>,
    pub row: pb::Message,
}

/// Selects from messages as `m`. `$columns` adds `body` and `read_ms`.
macro_rules! select_messages {
    ($columns:expr, $($rest:expr),+) => {
        concat!(
            "SELECT m.uuid, m.number, m.task, m.kind, m.thread, m.created_ms,
                    m.sender, m.sender_node, m.recipient, m.recipient_node,
                    (SELECT number FROM tasks WHERE uuid = m.task) AS task_id,
                    (SELECT number FROM messages WHERE uuid = m.reply_to) AS reply_to_id,
                    iif(m.thread IS NULL, m.number, (SELECT number FROM messages WHERE uuid = m.thread))
                        AS thread_id, ",
            $columns,
            " FROM ",
            $($rest),+
        )
    };
}

fn message(row: &Row) -> Decoded<pb::Message> {
    Ok(pb::Message {
        id: row.get("number")?,
        sender: row.peer("sender", "sender_node")?.into(),
        recipient: row.peer("recipient", "recipient_node")?.into(),
        task_id: row.get("task_id")?,
        kind: row.get("kind")?,
        body: row.get("body")?,
        reply_to: row.get("reply_to_id")?,
        thread_id: row.get("thread_id")?,
        created_at: row.seconds("created_ms")?,
        read_at: row.optional_seconds("read_ms")?,
        unread: false,
    })
}

/// The condition that the recipient of `m`, or for a broadcast the person, has not read it.
macro_rules! is_unread {
    () => {
        "EXISTS (SELECT 1 FROM deliveries d WHERE d.message = m.uuid AND d.read_ms IS NULL
                   AND (m.recipient_node IS NOT NULL OR d.peer = 'human'))"
    };
}

fn listed_message(row: &Row) -> Decoded<pb::Message> {
    Ok(pb::Message { unread: row.get("unread")?, ..message(row)? })
}

fn unread(row: &Row) -> Decoded<Unread> {
    Ok(Unread { all: row.get("unread")?, new: row.get("new")? })
}

/// Lists a peer's inbox, oldest first.
pub fn inbox(project: ProjectId, peer: &PeerId, read_too: bool, page: &pb::Page) -> Result<Paged<pb::MessageList>> {
    macro_rules! later {
        ($index:literal, $only:literal) => {
            select_messages!(
                "m.body, d.read_ms, d.position, d.message, json_array(d.position, hex(d.message)) AS cursor",
                "deliveries d INDEXED BY ",
                $index,
                " CROSS JOIN messages m ON m.uuid = d.message WHERE d.project = ?1 AND d.node = ?2 AND d.peer = ?3
                  AND (d.position, d.message) > (?4, unhex(?5)) AND ",
                $only
            )
        };
    }
    // SQLite merges the unread and the read deliveries as it reads their indexes, so it sorts no bodies.
    let sql = concat!(
        later!("deliveries_unread", "d.read_ms IS NULL"),
        " UNION ALL ",
        later!("deliveries_read", "d.read_ms IS NOT NULL AND ?6"),
        " ORDER BY d.position, d.message LIMIT ?7"
    );
    let (position, uuid) = paging::cursor(page, (0i64, String::new()))?;
    Ok(Paged::new(sql, row![project, node_of(peer), peer.name(), position, uuid, read_too], page, message))
}

/// Selects a peer's oldest unread messages, with as much of each body as a hook can show.
pub fn oldest_unread(project: ProjectId, peer: &PeerId, previewed_too: bool, limit: usize) -> Query<UnreadMessage> {
    let sql = select_messages!(
        "substr(m.body, 1, ?4) AS body, octet_length(m.body) AS body_bytes, d.read_ms",
        "deliveries d INDEXED BY deliveries_unread CROSS JOIN messages m ON m.uuid = d.message
         WHERE d.project = ?1 AND d.node = ?2 AND d.peer = ?3 AND d.read_ms IS NULL AND (?5 OR d.previewed_ms IS NULL)
         ORDER BY d.position LIMIT ?6"
    );
    Query::new(sql, row![project, node_of(peer), peer.name(), MAX_MESSAGE_BYTES, previewed_too, limit], |row| {
        Ok(UnreadMessage { message: message(row)?, body_bytes: row.get::<u32>("body_bytes")? as usize })
    })
}

/// Selects the deliveries to `peer` of the messages with this number. There can be two until a clash is renumbered.
pub fn delivered(project: ProjectId, peer: &PeerId, number: i64) -> Query<Delivery> {
    let sql = "SELECT d.position, d.message, d.previewed_ms, d.read_ms FROM messages m CROSS JOIN deliveries d
               ON (d.message, d.project, d.node, d.peer) = (m.uuid, ?1, ?2, ?3)
               WHERE m.project = ?1 AND m.number = ?4";
    Query::new(sql, row![project, node_of(peer), peer.name(), number], |row| {
        Ok(Delivery {
            message: row.get("message")?,
            position: row.get("position")?,
            previewed_at: row.get("previewed_ms")?,
            read_at: row.get("read_ms")?,
        })
    })
}

/// Counts a peer's unread messages, and those of them that it has not had a preview of.
pub fn unread_of(project: ProjectId, peer: &PeerId) -> Query<Unread> {
    let sql =
        "SELECT count(*) AS unread, count(*) - count(previewed_ms) AS new FROM deliveries INDEXED BY deliveries_unread
               WHERE project = ? AND node = ? AND peer = ? AND read_ms IS NULL";
    Query::new(sql, row![project, node_of(peer), peer.name()], unread)
}

/// Selects the counts of every local inbox that has unread mail.
pub fn unread_counts() -> Query<(ProjectId, PeerId, Unread)> {
    let sql = "SELECT project, peer, node, count(*) AS unread, count(*) - count(previewed_ms) AS new
               FROM deliveries INDEXED BY deliveries_unread
               WHERE read_ms IS NULL AND +node = ? GROUP BY project, node, peer";
    Query::new(sql, row![Param::OwnNode], |row| Ok((row.get("project")?, row.peer("peer", "node")?, unread(row)?)))
}

/// Whether `peer` has an unread message that is neither a broadcast nor a notice about a task.
pub fn has_unread_direct(project: ProjectId, peer: &PeerId) -> Query<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM deliveries d INDEXED BY deliveries_unread
                              CROSS JOIN messages m ON m.uuid = d.message
                              WHERE d.project = ? AND d.node = ? AND d.peer = ? AND d.read_ms IS NULL
                                AND m.recipient_node IS NOT NULL AND m.kind NOT GLOB 'task.*') AS value";
    Query::value(sql, row![project, node_of(peer), peer.name()])
}

/// Whether the same words from the same sender are among the newest unread messages of `peer`.
pub fn has_unread_duplicate(project: ProjectId, peer: &PeerId, sender: &PeerId, body: &str) -> Query<bool> {
    let sql = "SELECT EXISTS (
                   SELECT 1 FROM (SELECT (m.sender, m.sender_node, m.body) = (?4, ?5, ?6) AS is_same
                                  FROM deliveries d INDEXED BY deliveries_unread
                                  CROSS JOIN messages m ON m.uuid = d.message
                                  WHERE d.project = ?1 AND d.node = ?2 AND d.peer = ?3 AND d.read_ms IS NULL
                                  ORDER BY d.position DESC LIMIT 100)
                   WHERE is_same) AS value";
    Query::value(sql, row![project, node_of(peer), peer.name(), sender.name(), node_of(sender), body])
}

pub fn get(project: ProjectId, number: i64) -> ByNumber<StoredMessage> {
    let sql = select_messages!("m.body, NULL AS read_ms", "messages m WHERE m.project = ? AND m.number = ?");
    let rows = Query::new(sql, row![project, number], |row| {
        Ok(StoredMessage {
            uuid: row.get("uuid")?,
            task: row.task_key()?,
            thread: row.get("thread")?,
            row: message(row)?,
        })
    });
    ByNumber { rows, number: WantedNumber { project, kind: Numbered::Message, number, listed_by: "msg inbox --all" } }
}

/// Lists the thread that `member` belongs to, oldest first.
pub fn thread(member: &StoredMessage, page: &pb::Page) -> Result<Paged<pb::MessageList>> {
    let sql = select_messages!(
        concat!("m.body, NULL AS read_ms, json_array(m.position, m.number) AS cursor, ", is_unread!(), " AS unread"),
        "(SELECT rowid AS place, position, number FROM messages WHERE uuid = ?1 AND (position, number) > (?2, ?3)
          UNION ALL SELECT rowid, position, number FROM messages WHERE thread = ?1 AND (position, number) > (?2, ?3)
          ORDER BY position, number LIMIT ?4) member
         CROSS JOIN messages m ON m.rowid = member.place ORDER BY member.position, member.number"
    );
    let (position, number) = paging::cursor(page, (0i64, 0i64))?;
    Ok(Paged::new(sql, row![member.thread.unwrap_or(member.uuid), position, number], page, listed_message))
}

/// Selects the first reply to `question` that is not its sender's own.
pub fn first_reply(question: &StoredMessage) -> Query<pb::Message> {
    let sql = select_messages!(
        "m.body, NULL AS read_ms",
        "messages q CROSS JOIN messages m ON m.thread = coalesce(q.thread, q.uuid) AND m.reply_to = q.uuid
         WHERE q.uuid = ? AND (m.sender, m.sender_node) <> (q.sender, q.sender_node) ORDER BY m.position LIMIT 1"
    );
    Query::new(sql, row![question.uuid], message)
}

/// Selects messages. Each field that is set narrows the selection.
#[derive(Default)]
pub struct MessageFilter {
    /// The sender or the recipient.
    pub peer: Option<PeerId>,
    pub task: Option<Uuid>,
    pub only_unread: bool,
    /// The answer of [`is_unread_rare`]. It selects nothing, and only chooses the quicker query.
    pub is_unread_rare: bool,
}

/// Whether the project has so little unread mail that sorting all of it is quicker than looking for it among the rest.
pub fn is_unread_rare(project: ProjectId) -> Query<bool> {
    let sql = "SELECT count(*) < 500 AS value FROM (SELECT 1 FROM deliveries INDEXED BY deliveries_unread
                                                    WHERE project = ? AND read_ms IS NULL LIMIT 500)";
    Query::value(sql, row![project])
}

/// Lists a project's messages, newest first.
pub fn recent(project: ProjectId, filter: &MessageFilter, page: &pb::Page) -> Result<Paged<pb::MessageList>> {
    macro_rules! from {
        ($source:literal) => {
            from!($source, "m.number < ?2 ORDER BY m.number DESC")
        };
        ($source:literal, $range_and_order:literal) => {
            select_messages!(
                concat!("m.body, NULL AS read_ms, json_quote(m.number) AS cursor, ", is_unread!(), " AS unread"),
                $source,
                " AND m.project = ?1
                  AND (?4 IS NULL OR (?4, ?5) = (m.sender, m.sender_node) OR (?4, ?5) = (m.recipient, m.recipient_node))
                  AND (NOT ?6 OR unread) AND ",
                $range_and_order,
                " LIMIT ?7"
            )
        };
    }
    let sql = match filter {
        MessageFilter { task: Some(_), .. } => from!("messages m INDEXED BY messages_by_task WHERE m.task = ?3"),
        MessageFilter { only_unread: true, is_unread_rare: true, .. } => from!(
            "(SELECT DISTINCT message FROM deliveries INDEXED BY deliveries_unread WHERE project = ?1 AND read_ms IS NULL)
             CROSS JOIN messages m WHERE m.uuid = message"
        ),
        MessageFilter { peer: Some(_), .. } => from!(
            "message_blocks b CROSS JOIN messages m WHERE b.project = ?1 AND b.peer = ?4 AND b.block <= ?2 >> 10",
            "m.number BETWEEN b.block << 10 AND min(b.block << 10 | 1023, ?2 - 1) ORDER BY b.block DESC, m.number DESC"
        ),
        _ => from!("messages m WHERE TRUE"),
    };
    let (below, peer) = (paging::cursor(page, i64::MAX)?, filter.peer.as_ref());
    let params = row![project, below, filter.task, peer.map(PeerId::name), peer.map(node_of), filter.only_unread];
    Ok(Paged::new(sql, params, page, listed_message))
}

/// Lists all of a project's deliveries, for an export.
pub fn deliveries(project: ProjectId, page: &pb::Page) -> Result<Paged<pb::DeliveryList>> {
    let sql = "SELECT m.number, d.read_ms, d.peer, d.node,
                      json_array(hex(d.message), hex(d.project), hex(d.node), d.peer) AS cursor
               FROM deliveries d CROSS JOIN messages m ON m.uuid = d.message
               WHERE +d.project = ? AND (d.message, d.project, d.node, d.peer) > (unhex(?), unhex(?), unhex(?), ?)
               ORDER BY d.message, d.project, d.node, d.peer LIMIT ?";
    let [message, of_project, node, peer]: [String; 4] = paging::cursor(page, Default::default())?;
    Ok(Paged::new(sql, row![project, message, of_project, node, peer], page, |row| {
        let peer = row.peer("peer", "node")?.into();
        Ok(pb::Delivery { message_id: row.get("number")?, read_at: row.optional_seconds("read_ms")?, peer })
    }))
}
