//! Queries for the tasks and the mail that wait for a person.

use hcc_proto::HUMAN;

use crate::{
    domain::{
        ids::{PeerId, ProjectId},
        needs::Reason,
        time::WallTime,
    },
    store::{query::Query, value::row},
};

/// A need that follows from stored rows alone.
pub struct StoredNeed {
    pub project: ProjectId,
    pub reason: Reason,
    pub peer: Option<PeerId>,
    pub since: WallTime,
    pub task: Option<i64>,
    /// The number of the message, or of the abandoned prerequisite.
    pub number: Option<i64>,
    pub title: Option<String>,
    /// The start of the message, or of the task's summary.
    pub text: Option<String>,
}

/// Selects the stored needs of one project or of all. Each part reads an index, so other rows cost nothing.
pub fn stored(project: Option<ProjectId>) -> Query<StoredNeed> {
    let sql = "
        WITH wanted AS (SELECT project FROM projects WHERE coalesce(project = ?1, TRUE))
        SELECT b.project, b.status AS reason, coalesce(owner, assignee) AS peer,
               coalesce(owner_node, assignee_node) AS node, b.number AS task, NULL AS number,
               coalesce((SELECT updated_ms FROM claim_states WHERE task = b.uuid AND request = b.claim),
                        (SELECT updated_ms FROM task_states WHERE task = b.uuid)) AS since_ms,
               (SELECT value FROM task_fields WHERE task = b.uuid AND field = 'title') AS title,
               (SELECT substr(value, 1, 500) FROM task_fields WHERE task = b.uuid AND field = 'summary') AS text
        FROM wanted CROSS JOIN task_statuses s
        CROSS JOIN task_board b INDEXED BY task_board_listed ON (b.project, b.rank) = (wanted.project, s.rank)
        WHERE s.status IN ('blocked', 'review')
        UNION ALL
        SELECT b.project, 'prerequisite_abandoned', coalesce(b.owner, b.assignee),
               coalesce(b.owner_node, b.assignee_node), b.number, a.number, a.completed_ms,
               (SELECT value FROM task_fields WHERE task = b.uuid AND field = 'title'),
               (SELECT substr(value, 1, 500) FROM task_fields WHERE task = a.uuid AND field = 'summary')
        FROM abandoned_prerequisites p CROSS JOIN task_board b ON b.uuid = p.task
        CROSS JOIN task_board a ON a.uuid = p.after AND a.status = 'abandoned'
        WHERE coalesce(p.project = ?1, TRUE)
        UNION ALL
        SELECT m.project, iif(m.kind = 'ask', 'question', 'mail'), m.sender, m.sender_node,
               (SELECT number FROM tasks WHERE uuid = m.task), m.number, m.created_ms, NULL, substr(m.body, 1, 1000)
        FROM wanted CROSS JOIN (SELECT id FROM node UNION ALL SELECT id FROM nodes) n
        CROSS JOIN deliveries d INDEXED BY deliveries_unread ON (d.project, d.node, d.peer) = (wanted.project, n.id, ?2)
        CROSS JOIN messages m ON m.uuid = d.message
        WHERE d.read_ms IS NULL AND m.recipient = ?2 AND m.kind NOT GLOB 'lock.*'
          AND (m.kind NOT GLOB 'task.*' OR m.kind IN ('task.ready', 'task.update'))";
    Query::new(sql, row![project, HUMAN], |row| {
        Ok(StoredNeed {
            project: row.get("project")?,
            reason: row.word("reason")?,
            peer: row.optional_peer("peer", "node")?,
            since: row.get("since_ms")?,
            task: row.get("task")?,
            number: row.get("number")?,
            title: row.get("title")?,
            text: row.get("text")?,
        })
    })
}
