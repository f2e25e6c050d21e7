//! Who owns a task: its claims, and the home's confirmations of provisional ones.

use hcc_proto::Result;
use sqlx::{Row, sqlite::SqliteRow};
use uuid::Uuid;

use crate::{
    domain::{
        locks::settle::TaskClaim,
        tasks::{TaskKey, TaskStatus},
    },
    store::{
        Db, Writer,
        errors::failed,
        node,
        writer::{Table, row},
    },
};

const CLAIMS: Table =
    Table { name: "task_claims", key: "task, request", rest: "project, owner, owner_node, decided_by, claimed_ms" };
const STATES: Table = Table { name: "claim_states", key: "task, request", rest: "project, status, updated_ms" };
const CONFIRMATIONS: Table = Table { name: "claim_confirmations", key: "task, request", rest: "project, decided_by" };

/// The tasks with a claim to confirm or to end, each with whether it is finished.
pub async fn unsettled(db: &mut Db, project: Uuid) -> Result<Vec<(TaskKey, bool)>> {
    let sql = "SELECT uuid, number, rank >= 5 FROM task_board INDEXED BY task_board_unsettled
               WHERE project = ? AND unsettled";
    let rows = sqlx::query_as(sql).bind(project).fetch_all(db).await.map_err(failed)?;
    Ok(rows.into_iter().map(|(uuid, number, finished)| (TaskKey { uuid, number }, finished)).collect())
}

pub async fn of_task(db: &mut Db, task: Uuid) -> Result<Vec<TaskClaim>> {
    let sql = concat!(
        "SELECT c.request, ",
        node::address!("c.owner", "c.owner_node"),
        ", coalesce(c.decided_by, f.decided_by), c.claimed_ms,
         EXISTS (SELECT 1 FROM task_endings e WHERE e.task = c.task AND e.claim = c.request)
         FROM task_claims c LEFT JOIN claim_confirmations f USING (task, request) WHERE c.task = ?"
    );
    let claim = |(request, owner, decided_by, claimed_ms, finished)| TaskClaim {
        request,
        owner,
        decided_by,
        claimed_ms,
        finished,
    };
    Ok(sqlx::query_as(sql).bind(task).fetch_all(db).await.map_err(failed)?.into_iter().map(claim).collect())
}

/// The tasks that a request claimed.
pub async fn of_request(db: &mut Db, request: Uuid) -> Result<Vec<Uuid>> {
    let query = sqlx::query("SELECT task FROM task_claims WHERE request = ?").bind(request);
    query.try_map(|row: SqliteRow| row.try_get(0)).fetch_all(db).await.map_err(failed)
}

impl Writer {
    pub fn put_claim(&mut self, project: Uuid, task: Uuid, claim: &TaskClaim) {
        let (owner, node) = self.nodes.locate(&claim.owner);
        self.put(&CLAIMS, row![task, claim.request, project, owner, node, claim.decided_by, claim.claimed_ms]);
    }

    pub fn put_claim_state(&mut self, project: Uuid, task: Uuid, request: Uuid, status: TaskStatus, now_ms: i64) {
        self.put(&STATES, row![task, request, project, <&str>::from(status), now_ms]);
    }

    pub fn put_claim_confirmation(&mut self, project: Uuid, task: Uuid, request: Uuid) {
        self.put(&CONFIRMATIONS, row![task, request, project, self.nodes.id]);
    }

    pub fn delete_claims(&mut self, task: Uuid) {
        self.delete(&CLAIMS, row![task]);
        self.delete(&STATES, row![task]);
        if self.has_ledger {
            self.delete(&CONFIRMATIONS, row![task]);
        }
    }

    pub fn delete_claim(&mut self, task: Uuid, request: Uuid) {
        self.delete(&CLAIMS, row![task, request]);
        self.delete(&STATES, row![task, request]);
        self.delete_claim_confirmation(task, request);
    }

    pub fn delete_claim_confirmation(&mut self, task: Uuid, request: Uuid) {
        self.delete(&CONFIRMATIONS, row![task, request]);
    }
}
