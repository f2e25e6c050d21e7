//! Queries for the event log.

use hcc_proto::{Result, pb};

use crate::{
    domain::{ids::ProjectId, time::WallTime},
    store::{
        paging,
        paging::Paged,
        query::{Decoded, Query, Row},
        value::row,
    },
};

macro_rules! select_events {
    ($rest:literal) => {
        concat!(
            "SELECT f.position, e.type, e.payload, e.created_ms, e.actor, e.node, json_quote(f.position) AS cursor,
                    (SELECT number FROM tasks WHERE uuid = e.task) AS task_id
             FROM event_feed f CROSS JOIN events e USING (created_ms, uuid) WHERE f.project = ? AND ",
            $rest
        )
    };
}

fn event(row: &Row) -> Decoded<pb::Event> {
    Ok(pb::Event {
        id: row.get("position")?,
        r#type: row.get("type")?,
        actor: row.optional_peer("actor", "node")?.map(String::from),
        task_id: row.get("task_id")?,
        payload: row.get("payload")?,
        created_at: row.seconds("created_ms")?,
    })
}

/// Lists events, newest first.
pub fn recent(project: ProjectId, page: &pb::Page) -> Result<Paged<pb::EventList>> {
    let sql = select_events!("f.position < ? ORDER BY f.position DESC LIMIT ?");
    Ok(Paged::new(sql, row![project, paging::cursor(page, i64::MAX)?], page, event))
}

/// Lists the events after `position`, oldest first.
pub fn after(project: ProjectId, position: i64) -> Paged<pb::EventList> {
    let sql = select_events!("f.position > ? ORDER BY f.position LIMIT ?");
    Paged::new(sql, row![project, position], &pb::Page::default(), event)
}

pub fn last_position(project: ProjectId) -> Query<i64> {
    Query::value("SELECT coalesce((SELECT max(position) FROM event_feed WHERE project = ?), 0) AS value", row![project])
}

/// Whether any event is dated in this span. Every row that GC removes by age was written together with an event, so
/// the answer holds for those rows too.
pub fn any_between(after: WallTime, until: WallTime) -> Query<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM events WHERE created_ms > ? AND created_ms <= ?) AS value";
    Query::value(sql, row![after, until])
}
