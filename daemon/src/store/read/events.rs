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

    /// Returns the query, which goes on with `rest`: a range of positions, an order and a limit.
    fn sql(&self, rest: &str) -> String {
        let (index, is_of_task) = match self.task {
            Some(_) => ("INDEXED BY event_feed_by_task", "f.task = ?4"),
            None => ("", "TRUE"),
        };
        // SQLite lists the wanted groups once, which spares most rows the exact test.
        let groups = "SELECT '' UNION SELECT substr(value || '.', 1, instr(value || '.', '.')) FROM json_each(?5)";
        format!(
            "SELECT f.position, e.type, e.payload, e.created_ms, e.actor, e.node, json_quote(f.position) AS cursor,
                    (SELECT number FROM tasks WHERE uuid = e.task) AS task_id
             FROM event_feed f {index} CROSS JOIN events e USING (created_ms, uuid)
             WHERE f.project = ?1 AND {is_of_task} AND (?2 IS NULL OR f.actor = ?2) AND (?2 IS NULL OR e.node = ?3)
               AND (?5 = '[]' OR (substr(f.type, 1, instr(f.type, '.')) IN ({groups})
                                  AND EXISTS (SELECT 1 FROM json_each(?5) WHERE instr(f.type || '.', value || '.') = 1)))
               AND {rest}"
        )
    }
}

/// Lists events, newest first.
pub fn recent(project: ProjectId, filter: &EventFilter, page: &pb::Page) -> Result<Paged<pb::EventList>> {
    let mut params = filter.params(project);
    params.push(paging::cursor(page, i64::MAX)?.into());
    Ok(Paged::new(filter.sql("f.position < ?6 ORDER BY f.position DESC LIMIT ?7"), params, page, event))
}

/// Lists the events after the position `after` and up to `until`, oldest first.
pub fn between(project: ProjectId, filter: &EventFilter, after: i64, until: i64) -> Paged<pb::EventList> {
    let mut params = filter.params(project);
    params.extend(row![after, until]);
    let sql = filter.sql("f.position > ?6 AND f.position <= ?7 ORDER BY f.position LIMIT ?8");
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
