//! Messages and their deliveries to inboxes.

use hcc_proto::{Result, pb};
use sqlx::{Row, sqlite::SqliteRow};
use uuid::Uuid;

use crate::{
    domain::{input::EVERYONE, tasks::TaskKey},
    render::context::{MAX_MESSAGE_BYTES, UnreadMessage},
    store::{
        Db, Writer,
        errors::failed,
        node,
        numbers::Numbered,
        paging, tasks,
        writer::{Table, row},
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

/// A message with the ids behind its numbers.
pub struct Message {
    pub uuid: Uuid,
    pub task: Option<TaskKey>,
    pub reply_to: Option<Uuid>,
    /// `None` for a thread's first message.
    pub thread: Option<Uuid>,
    pub row: pb::Message,
}

#[derive(Clone, Copy)]
pub struct Inbox<'a> {
    pub project: Uuid,
    pub node: Uuid,
    pub peer: &'a str,
}

#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    pub position: i64,
    pub message: Uuid,
    pub previewed_ms: Option<i64>,
    pub read_ms: Option<i64>,
}

/// Selects from messages as `m`. `$columns` adds `body` and `read_ms`.
macro_rules! select_messages {
    ($columns:literal, $($rest:expr),+) => {
        concat!(
            "SELECT m.uuid, m.number, m.task, m.kind, m.reply_to, m.thread, m.created_ms, ",
            node::address!("m.sender", "m.sender_node"),
            " AS sender, ",
            node::address!("m.recipient", "m.recipient_node"),
            " AS recipient,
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

fn message(row: &SqliteRow) -> sqlx::Result<pb::Message> {
    Ok(pb::Message {
        id: row.try_get("number")?,
        sender: row.try_get("sender")?,
        recipient: row.try_get("recipient")?,
        task_id: row.try_get("task_id")?,
        kind: row.try_get("kind")?,
        body: row.try_get("body")?,
        reply_to: row.try_get("reply_to_id")?,
        thread_id: row.try_get("thread_id")?,
        created_at: row.try_get::<i64, _>("created_ms")? / 1000,
        read_at: row.try_get::<Option<i64>, _>("read_ms")?.map(|ms| ms / 1000),
    })
}

impl<'a> Inbox<'a> {
    fn query(self, sql: &'static str) -> sqlx::query::Query<'a, sqlx::Sqlite, sqlx::sqlite::SqliteArguments> {
        sqlx::query(sql).bind(self.project).bind(self.node).bind(self.peer)
    }

    /// Oldest first.
    pub async fn list(self, db: &mut Db, read_too: bool, page: &pb::Page) -> Result<pb::MessageList> {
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
        // SQLite merges the two as they are read, so no bodies are sorted.
        let sql = concat!(
            later!("deliveries_unread", "d.read_ms IS NULL"),
            " UNION ALL ",
            later!("deliveries_read", "d.read_ms IS NOT NULL AND ?6"),
            " ORDER BY d.position, d.message LIMIT ?7"
        );
        let (position, uuid) = paging::cursor(page, (0i64, String::new()))?;
        paging::read(db, self.query(sql).bind(position).bind(uuid).bind(read_too), page, message).await
    }

    /// The oldest unread messages, with as much of each body as a hook can show.
    pub async fn letters(self, db: &mut Db, previewed_too: bool, limit: usize) -> Result<Vec<UnreadMessage>> {
        let sql = select_messages!(
            "substr(m.body, 1, ?4) AS body, octet_length(m.body) AS body_bytes, d.read_ms",
            "deliveries d INDEXED BY deliveries_unread CROSS JOIN messages m ON m.uuid = d.message
             WHERE d.project = ?1 AND d.node = ?2 AND d.peer = ?3 AND d.read_ms IS NULL
                 AND (?5 OR d.previewed_ms IS NULL)
             ORDER BY d.position LIMIT ?6"
        );
        let letter = |row: SqliteRow| {
            Ok(UnreadMessage { message: message(&row)?, body_bytes: row.try_get::<u32, _>("body_bytes")? as usize })
        };
        let query = self.query(sql).bind(MAX_MESSAGE_BYTES as i64).bind(previewed_too).bind(limit as i64);
        query.try_map(letter).fetch_all(db).await.map_err(failed)
    }

    pub async fn delivery(self, db: &mut Db, number: i64) -> Result<Option<Delivery>> {
        let sql = "SELECT d.position, d.message, d.previewed_ms, d.read_ms FROM messages m CROSS JOIN deliveries d
                   ON (d.message, d.project, d.node, d.peer) = (m.uuid, ?1, ?2, ?3)
                   WHERE m.project = ?1 AND m.number = ?4";
        let delivery = |row: SqliteRow| {
            let (position, message, previewed_ms, read_ms) = sqlx::FromRow::from_row(&row)?;
            Ok(Delivery { position, message, previewed_ms, read_ms })
        };
        let mut found = self.query(sql).bind(number).try_map(delivery).fetch_all(db).await.map_err(failed)?;
        // Of two that still share a number, neither may be marked in the other's place.
        Ok(found.pop().filter(|_| found.is_empty()))
    }

    /// Unread messages, and those of them that no hook has previewed.
    pub async fn count_unread(self, db: &mut Db) -> Result<(u32, u32)> {
        let sql = "SELECT count(*), count(*) - count(previewed_ms) FROM deliveries INDEXED BY deliveries_unread
                   WHERE project = ? AND node = ? AND peer = ? AND read_ms IS NULL";
        sqlx::query_as(sql).bind(self.project).bind(self.node).bind(self.peer).fetch_one(db).await.map_err(failed)
    }

    /// Whether the same words from the same sender are among the newest unread.
    pub async fn has_unread_twin(self, db: &mut Db, sender: (&str, Uuid), body: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM (SELECT (m.sender, m.sender_node, m.body) = (?4, ?5, ?6) AS twin
                            FROM deliveries d INDEXED BY deliveries_unread CROSS JOIN messages m ON m.uuid = d.message
                            WHERE d.project = ?1 AND d.node = ?2 AND d.peer = ?3 AND d.read_ms IS NULL
                            ORDER BY d.position DESC LIMIT 100)
             WHERE twin";
        Ok(self.query(sql).bind(sender.0).bind(sender.1).bind(body).fetch_optional(db).await.map_err(failed)?.is_some())
    }
}

/// Project, local peer, unread messages, and those of them that no hook has previewed.
pub async fn unread_counts(db: &mut Db) -> Result<Vec<(Uuid, String, u32, u32)>> {
    let sql =
        "SELECT project, peer, count(*), count(*) - count(previewed_ms) FROM deliveries INDEXED BY deliveries_unread
               WHERE read_ms IS NULL AND +node = (SELECT id FROM node) GROUP BY project, node, peer";
    sqlx::query_as(sql).fetch_all(db).await.map_err(failed)
}

pub async fn get(db: &mut Db, project: Uuid, number: i64) -> Result<Message> {
    let sql = select_messages!("m.body, NULL AS read_ms", "messages m WHERE m.project = ? AND m.number = ?");
    let stored = |row: SqliteRow| {
        Ok(Message {
            uuid: row.try_get("uuid")?,
            task: tasks::referred_to(&row)?,
            reply_to: row.try_get("reply_to")?,
            thread: row.try_get("thread")?,
            row: message(&row)?,
        })
    };
    let found = sqlx::query(sql).bind(project).bind(number).try_map(stored).fetch_all(&mut *db).await;
    Numbered::Message.only(db, (project, number), found.map_err(failed)?, "msg inbox --all").await
}

/// Oldest first.
pub async fn thread(db: &mut Db, member: &Message, page: &pb::Page) -> Result<pb::MessageList> {
    let sql = select_messages!(
        "m.body, NULL AS read_ms, json_array(m.position, m.number) AS cursor",
        "(SELECT rowid AS place, position, number FROM messages WHERE uuid = ?1 AND (position, number) > (?2, ?3)
          UNION ALL SELECT rowid, position, number FROM messages WHERE thread = ?1 AND (position, number) > (?2, ?3)
          ORDER BY position, number LIMIT ?4) member
         CROSS JOIN messages m ON m.rowid = member.place ORDER BY member.position, member.number"
    );
    let (position, number) = paging::cursor(page, (0i64, 0i64))?;
    let query = sqlx::query(sql).bind(member.thread.unwrap_or(member.uuid)).bind(position).bind(number);
    paging::read(db, query, page, message).await
}

/// Newest first.
pub async fn recent(db: &mut Db, project: Uuid, page: &pb::Page) -> Result<pb::MessageList> {
    let sql = select_messages!(
        "m.body, NULL AS read_ms, json_quote(m.number) AS cursor",
        "messages m WHERE m.project = ? AND m.number < ? ORDER BY m.number DESC LIMIT ?"
    );
    paging::read(db, sqlx::query(sql).bind(project).bind(paging::cursor(page, i64::MAX)?), page, message).await
}

impl Writer {
    /// `rung_by_a_person` is `None` for mail that is not worth a wake.
    pub fn put_message(
        &mut self,
        project: Uuid,
        message: &Message,
        body: &str,
        (position, created_ms): (i64, i64),
        rung_by_a_person: Option<bool>,
    ) {
        let pb::Message { id, sender, recipient, kind, .. } = &message.row;
        let [(sender, sender_node), (recipient, recipient_node)] =
            [sender, recipient].map(|peer| self.nodes.locate(peer));
        let row = row![
            message.uuid,
            project,
            *id,
            position,
            sender,
            sender_node,
            recipient,
            (recipient != EVERYONE).then_some(recipient_node),
            message.task.map(|task| task.uuid),
            kind,
            message.reply_to,
            message.thread,
            rung_by_a_person.map(|by_a_person| if by_a_person { "person" } else { "agent" }),
            created_ms,
            body,
        ];
        self.put(&MESSAGES, row);
    }

    pub fn put_delivery(&mut self, inbox: Inbox, delivery: Delivery) {
        let Delivery { position, message, previewed_ms, read_ms } = delivery;
        self.put(&DELIVERIES, row![message, inbox.project, inbox.node, inbox.peer, position, previewed_ms, read_ms]);
    }
}
