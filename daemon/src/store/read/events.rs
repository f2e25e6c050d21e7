//! Queries for the event log.

use hcc_proto::{Result, pb};
use uuid::Uuid;

use crate::{
    domain::{
        ids::{PeerId, ProjectId},
        time::WallTime,
    },
    store::{
        paging,
        paging::Paged,
        query::{Decoded, Query, Row},
        value::{Param, json_text, node_of, row},
    },
};

const COLUMNS: &str = "f.position, e.type, e.payload, e.created_ms, e.actor, e.node, json_quote(f.position) AS cursor,
                       (SELECT number FROM tasks WHERE uuid = e.task) AS task_id";

/// The types of the project's events. Each is found with one step through the index.
const KNOWN_TYPES: &str = "RECURSIVE known (type) AS (
    SELECT min(type) FROM event_feed WHERE project = ?1
    UNION ALL SELECT (SELECT min(type) FROM event_feed WHERE project = ?1 AND type > known.type) FROM known
              WHERE type IS NOT NULL)";

/// Returns the condition that a type is one of those in the JSON list `?5`, or starts with one.
fn is_wanted(column: &str) -> String {
    format!("(?5 = '[]' OR EXISTS (SELECT 1 FROM json_each(?5) WHERE instr({column} || '.', value || '.') = 1))")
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

/// Selects events. Each field that is set narrows the selection.
#[derive(Default)]
pub struct EventFilter {
    pub by: Option<PeerId>,
    pub task: Option<Uuid>,
    /// Whole types, or their first words.
    pub types: Vec<String>,
}

impl EventFilter {
    fn params(&self, project: ProjectId) -> Vec<Param> {
        let by = self.by.as_ref();
        row![project, by.map(PeerId::name), by.map(node_of), self.task, json_text(&self.types)].into()
    }

    /// Returns the query for a range of positions. It goes through the index of the filter's narrowest part.
    fn sql(&self, range: &str, order_and_limit: &str) -> String {
        let through = |index: &str, key: &str| {
            format!(
                "FROM event_feed f {index} CROSS JOIN events e USING (created_ms, uuid)
                 WHERE f.project = ?1 AND {key} AND {range} AND (?2 IS NULL OR (f.actor, e.node) = (?2, ?3)) AND {}
                 ORDER BY {order_and_limit}",
                is_wanted("f.type")
            )
        };
        if self.task.is_some() {
            format!("SELECT {COLUMNS} {}", through("INDEXED BY event_feed_by_task", "f.task = ?4"))
        } else if self.by.is_some() {
            format!("SELECT {COLUMNS} {}", through("INDEXED BY event_feed_by_actor", "f.actor = ?2"))
        } else if self.types.is_empty() {
            format!("SELECT {COLUMNS} {}", through("", "TRUE"))
        } else {
            // Each wanted type gives up to a page of positions, and the page is the first of all those.
            format!(
                "WITH {KNOWN_TYPES} SELECT {COLUMNS}
                 FROM known CROSS JOIN event_feed f ON f.project = ?1 AND f.position IN (SELECT f.position {})
                 CROSS JOIN events e USING (created_ms, uuid) WHERE {} ORDER BY {order_and_limit}",
                through("INDEXED BY event_feed_by_type", "f.type = known.type"),
                is_wanted("known.type")
            )
        }
    }
}

/// Lists events, newest first.
pub fn recent(project: ProjectId, filter: &EventFilter, page: &pb::Page) -> Result<Paged<pb::EventList>> {
    let mut params = filter.params(project);
    params.push(paging::cursor(page, i64::MAX)?.into());
    Ok(Paged::new(filter.sql("f.position < ?6", "f.position DESC LIMIT ?7"), params, page, event))
}

/// Lists the events after the position `after` and up to `until`, oldest first.
pub fn between(project: ProjectId, filter: &EventFilter, after: i64, until: i64) -> Paged<pb::EventList> {
    let mut params = filter.params(project);
    params.extend(row![after, until]);
    let sql = filter.sql("f.position > ?6 AND f.position <= ?7", "f.position LIMIT ?8");
    Paged::new(sql, params, &pb::Page::default(), event)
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
