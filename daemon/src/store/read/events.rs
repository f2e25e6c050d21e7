//! The record of what happened.

use hcc_proto::{Result, pb};
use sqlx::{Row, sqlite::SqliteRow};
use uuid::Uuid;

use crate::store::{
    Db, Writer,
    errors::failed,
    node, paging,
    writer::{Table, row},
};

const EVENTS: Table =
    Table { name: "events", key: "created_ms, uuid", rest: "project, node, type, actor, task, payload" };

macro_rules! select_events {
    ($rest:literal) => {
        concat!(
            "SELECT f.position, e.type, e.payload, e.created_ms, json_quote(f.position) AS cursor, ",
            node::address!("e.actor", "e.node"),
            " AS actor, (SELECT number FROM tasks WHERE uuid = e.task) AS task_id
             FROM event_feed f CROSS JOIN events e USING (created_ms, uuid) WHERE f.project = ? AND ",
            $rest
        )
    };
}

fn event(row: &SqliteRow) -> sqlx::Result<pb::Event> {
    Ok(pb::Event {
        id: row.try_get("position")?,
        r#type: row.try_get("type")?,
        actor: row.try_get("actor")?,
        task_id: row.try_get("task_id")?,
        payload: row.try_get("payload")?,
        created_at: row.try_get::<i64, _>("created_ms")? / 1000,
    })
}

/// Newest first.
pub async fn recent(db: &mut Db, project: Uuid, page: &pb::Page) -> Result<pb::EventList> {
    let query = sqlx::query(select_events!("f.position < ? ORDER BY f.position DESC LIMIT ?")).bind(project);
    paging::read(db, query.bind(paging::cursor(page, i64::MAX)?), page, event).await
}

/// Oldest first.
pub async fn after(db: &mut Db, project: Uuid, position: i64) -> Result<pb::EventList> {
    let query = sqlx::query(select_events!("f.position > ? ORDER BY f.position LIMIT ?")).bind(project).bind(position);
    paging::read(db, query, &pb::Page::default(), event).await
}

pub async fn last_position(db: &mut Db, project: Uuid) -> Result<i64> {
    let query = sqlx::query_scalar("SELECT coalesce((SELECT max(position) FROM event_feed WHERE project = ?), 0)");
    query.bind(project).fetch_one(db).await.map_err(failed)
}

/// Every row that GC removes by age was written together with an event, so this speaks for them too.
pub async fn any_between(db: &mut Db, after_ms: i64, until_ms: i64) -> Result<bool> {
    let query = sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM events WHERE created_ms > ? AND created_ms <= ?)");
    query.bind(after_ms).bind(until_ms).fetch_one(db).await.map_err(failed)
}

pub struct Event<'a> {
    pub kind: &'a str,
    pub actor: Option<&'a str>,
    pub task: Option<Uuid>,
    pub payload: serde_json::Value,
}

impl Writer {
    pub fn put_event(&mut self, project: Uuid, id: Uuid, event: Event, now_ms: i64) {
        let Event { kind, actor, task, payload } = event;
        let (actor, node) = actor.map(|actor| self.nodes.locate(actor)).unzip();
        self.put(
            &EVENTS,
            row![now_ms, id, project, node.unwrap_or(self.nodes.id), kind, actor, task, payload.to_string()],
        );
    }
}
