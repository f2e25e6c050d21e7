//! Handoffs.

use hcc_proto::{Result, pb};
use sqlx::{Row, sqlite::SqliteRow};
use uuid::Uuid;

use crate::store::{
    Db, Writer, json_column, json_text, node, paging,
    writer::{Table, row},
};

const HANDOFFS: Table = Table {
    name: "handoffs",
    key: "uuid",
    rest: "project, number, task, from_peer, from_node, to_peer, to_node, created_ms, summary, changed_files, \
        tests, risks",
};

/// Newest first.
pub async fn list(
    db: &mut Db,
    project: Uuid,
    task: Option<Uuid>,
    with_subtasks: bool,
    page: &pb::Page,
) -> Result<pb::HandoffList> {
    let sql = concat!(
        "SELECT h.*, t.number AS task_id, json_quote(h.number) AS cursor, ",
        node::address!("h.from_peer", "h.from_node"),
        " AS from_address, ",
        node::address!("h.to_peer", "h.to_node"),
        " AS to_address FROM handoffs h LEFT JOIN tasks t ON t.uuid = h.task
         WHERE h.project = ?1 AND h.number < ?2 AND (?3 IS NULL OR h.task = ?3 OR (?4 AND t.parent = ?3))
         ORDER BY h.number DESC LIMIT ?5"
    );
    let handoff = |row: &SqliteRow| {
        Ok(pb::Handoff {
            id: row.try_get("number")?,
            task_id: row.try_get("task_id")?,
            from_peer: row.try_get("from_address")?,
            to_peer: row.try_get("to_address")?,
            summary: row.try_get("summary")?,
            changed_files: json_column(row.try_get("changed_files")?)?,
            tests: json_column(row.try_get("tests")?)?,
            risks: json_column(row.try_get("risks")?)?,
            created_at: row.try_get::<i64, _>("created_ms")? / 1000,
        })
    };
    let query = sqlx::query(sql).bind(project).bind(paging::cursor(page, i64::MAX)?).bind(task).bind(with_subtasks);
    paging::read(db, query, page, handoff).await
}

impl Writer {
    pub fn put_handoff(&mut self, project: Uuid, id: Uuid, handoff: &pb::Handoff, task: Option<Uuid>, now_ms: i64) {
        let (to_peer, to_node) = handoff.to_peer.as_deref().map(|to| self.nodes.locate(to)).unzip();
        let row = row![
            id,
            project,
            handoff.id,
            task,
            &handoff.from_peer,
            self.nodes.id,
            to_peer,
            to_node,
            now_ms,
            &handoff.summary,
            json_text(&handoff.changed_files),
            json_text(&handoff.tests),
            json_text(&handoff.risks),
        ];
        self.put(&HANDOFFS, row);
    }
}
