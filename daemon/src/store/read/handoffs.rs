//! Queries for handoffs.

use hcc_proto::{Result, pb};
use uuid::Uuid;

use crate::{
    domain::{ids::ProjectId, numbers::Numbered},
    store::{
        by_number::{ByNumber, WantedNumber},
        paging,
        paging::Paged,
        query::Query,
        value::row,
    },
};

/// Selects handoffs. Each field that is set narrows the selection.
#[derive(Default)]
pub struct HandoffFilter {
    pub task: Option<Uuid>,
    /// Whether the subtasks of `task` count too.
    pub with_subtasks: bool,
    pub number: Option<i64>,
}

/// Selects the UUID of the handoff with a number.
pub fn uuid_of(project: ProjectId, number: i64) -> ByNumber<Uuid> {
    let sql = "SELECT uuid AS value FROM handoffs WHERE project = ? AND number = ?";
    ByNumber {
        rows: Query::value(sql, row![project, number]),
        number: WantedNumber { project, kind: Numbered::Handoff, number, listed_by: "handoff list" },
    }
}

/// Lists handoffs, newest first.
pub fn list(project: ProjectId, filter: &HandoffFilter, page: &pb::Page) -> Result<Paged<pb::HandoffList>> {
    let source = match filter.task {
        Some(_) => {
            "(SELECT ?3 AS wanted UNION SELECT uuid FROM tasks WHERE ?4 AND parent = ?3)
             CROSS JOIN handoffs h INDEXED BY handoffs_by_task ON h.task = wanted"
        }
        None => "handoffs h",
    };
    let sql = format!(
        "SELECT h.*, t.number AS task_id, json_quote(h.number) AS cursor
         FROM {source} LEFT JOIN tasks t ON t.uuid = h.task
         WHERE h.project = ?1 AND h.number < ?2 AND h.number >= ?5 ORDER BY h.number DESC LIMIT ?6"
    );
    let below = paging::cursor(page, filter.number.map_or(i64::MAX, |number| number.saturating_add(1)))?;
    let params = row![project, below, filter.task, filter.with_subtasks, filter.number.unwrap_or(0)];
    Ok(Paged::new(sql, params, page, |row| {
        Ok(pb::Handoff {
            id: row.get("number")?,
            task_id: row.get("task_id")?,
            from_peer: row.peer("from_peer", "from_node")?.into(),
            to_peer: row.optional_peer("to_peer", "to_node")?.map(String::from),
            summary: row.get("summary")?,
            changed_files: row.json("changed_files")?,
            tests: row.json("tests")?,
            risks: row.json("risks")?,
            created_at: row.seconds("created_ms")?,
        })
    }))
}
