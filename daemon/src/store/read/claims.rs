//! Queries for claims on tasks.

use uuid::Uuid;

use crate::{
    domain::{
        ids::{ProjectId, RequestId},
        tasks::{TaskKey, claims::TaskClaim},
    },
    store::{query::Query, read::tasks::task_key, value::row},
};

/// Selects the tasks with a claim that the home must confirm or end, each with whether it is finished.
pub fn unsettled(project: ProjectId) -> Query<(TaskKey, bool)> {
    let sql = "SELECT uuid, number, completed_ms IS NOT NULL AS finished
               FROM task_board INDEXED BY task_board_unsettled WHERE project = ? AND unsettled";
    Query::new(sql, row![project], |row| Ok((task_key(row)?, row.get("finished")?)))
}

pub fn of_task(task: Uuid) -> Query<TaskClaim> {
    let sql =
        "SELECT c.request, c.owner, c.owner_node, coalesce(c.decided_by, f.decided_by) AS decided_by, c.claimed_ms,
                      EXISTS (SELECT 1 FROM task_endings e WHERE e.task = c.task AND e.claim = c.request) AS finished
               FROM task_claims c LEFT JOIN claim_confirmations f USING (task, request) WHERE c.task = ?";
    Query::new(sql, row![task], |row| {
        Ok(TaskClaim {
            request: row.get("request")?,
            owner: row.peer("owner", "owner_node")?,
            decided_by: row.get("decided_by")?,
            claimed_at: row.get("claimed_ms")?,
            finished: row.get("finished")?,
        })
    })
}

/// Selects the tasks that a request claimed.
pub fn of_request(request: RequestId) -> Query<Uuid> {
    Query::value("SELECT task AS value FROM task_claims WHERE request = ?", row![request])
}
