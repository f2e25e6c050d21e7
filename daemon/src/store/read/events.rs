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

    /// Returns the query for the events that pass the filter. `feed` is its source, which names the feed `f`. `rest`
    /// is a range of positions, an order and a limit.
    fn sql(&self, feed: &str, rest: &str) -> String {
        let (index, is_of_task) = match self.task {
            Some(_) => ("INDEXED BY event_feed_by_task", "f.task = ?4"),
            None => ("", "TRUE"),
        };
        // SQLite lists the wanted groups once, which spares most rows the exact test.
        let groups = "SELECT '' UNION SELECT substr(value || '.', 1, instr(value || '.', '.')) FROM json_each(?5)";
        format!(
            "SELECT f.position, e.type, e.payload, e.created_ms, e.actor, e.node, json_quote(f.position) AS cursor,
                    (SELECT number FROM tasks WHERE uuid = e.task) AS task_id
             FROM {feed} {index} CROSS JOIN events e USING (created_ms, uuid)
             WHERE f.project = ?1 AND {is_of_task} AND (?2 IS NULL OR f.actor = ?2) AND (?2 IS NULL OR e.node = ?3)
               AND (?5 = '[]' OR (substr(f.type, 1, instr(f.type, '.')) IN ({groups})
                                  AND EXISTS (SELECT 1 FROM json_each(?5) WHERE instr(f.type || '.', value || '.') = 1)))
               AND {rest}"
        )
    }

    /// Returns a query for the blocks that can hold events which pass, or `None` if reading by block would not help.
    fn blocks(&self) -> Option<String> {
        const OF_ACTOR: &str = "SELECT block FROM event_blocks WHERE project = ?1 AND field = 'actor' AND value = ?2";
        // The character after the full stop is the slash, so the range has a type and all that go on from it.
        const OF_TYPES: &str = "SELECT block FROM json_each(?5) wanted CROSS JOIN event_blocks t
                                WHERE project = ?1 AND field = 'type'
                                  AND t.value >= wanted.value AND t.value < wanted.value || '/'";
        const NEWEST: &str = "SELECT max(position) >> 10 FROM event_feed WHERE project = ?1";
        let complete = match (self.task, &self.by, self.types.is_empty()) {
            (Some(_), ..) | (None, None, true) => return None,
            (None, Some(_), true) => OF_ACTOR.into(),
            (None, None, false) => OF_TYPES.into(),
            (None, Some(_), false) => format!("{OF_ACTOR} INTERSECT {OF_TYPES}"),
        };
        Some(format!("{complete} UNION ALL {NEWEST}"))
    }
}

/// Lists events, newest first.
pub fn recent(project: ProjectId, filter: &EventFilter, page: &pb::Page) -> Result<Paged<pb::EventList>> {
    let mut params = filter.params(project);
    params.push(paging::cursor(page, i64::MAX)?.into());
    let sql = match filter.blocks() {
        None => filter.sql("event_feed f", "f.position < ?6 ORDER BY f.position DESC LIMIT ?7"),
        // The outer table has one row for each block, so SQLite knows that the events come in order and sorts nothing.
        Some(blocks) => filter.sql(
            "event_blocks b CROSS JOIN event_feed f",
            &format!(
                "b.project = ?1 AND b.field = '' AND b.value = '' AND b.block IN ({blocks})
                 AND f.position BETWEEN b.block << 10 AND min(b.block << 10 | 1023, ?6 - 1)
                 ORDER BY b.block DESC, f.position DESC LIMIT ?7"
            ),
        ),
    };
    Ok(Paged::new(sql, params, page, event))
}

/// Lists the events after the position `after` and up to `until`, oldest first.
pub fn between(project: ProjectId, filter: &EventFilter, after: i64, until: i64) -> Paged<pb::EventList> {
    let mut params = filter.params(project);
    params.extend(row![after, until]);
    let sql = filter.sql("event_feed f", "f.position > ?6 AND f.position <= ?7 ORDER BY f.position LIMIT ?8");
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
