//! Tasks. They are written as separate facts and read through the board that triggers derive from those.

use hcc_proto::{Result, pb};
use sqlx::{Row, sqlite::SqliteRow};
use uuid::Uuid;

use crate::{
    domain::tasks::{Task, TaskKey, TaskStatus},
    store::{
        Db, Writer,
        errors::failed,
        json_column, json_text, node,
        numbers::Numbered,
        paging, word_column,
        writer::{Table, Value, row},
    },
};

const TASKS: Table = Table {
    name: "tasks",
    key: "uuid",
    rest: "project, number, parent, team_role, created_by, created_by_node, created_ms",
};
const FIELDS: Table = Table { name: "task_fields", key: "task, field", rest: "project, updated_ms, value" };
const STATES: Table =
    Table { name: "task_states", key: "task", rest: "project, status, claim, assignee, assignee_node, updated_ms" };
const ENDINGS: Table = Table { name: "task_endings", key: "task, request", rest: "project, status, claim, ended_ms" };
const DEPENDENCIES: Table = Table { name: "task_dependencies", key: "task, after", rest: "project" };

/// Selects whole tasks. `$source` joins the board as `b`, and fixes the order in which tables are visited.
macro_rules! select_tasks {
    ($source:literal, $rest:literal) => {
        concat!(
            "SELECT b.*, x.value AS title, y.value AS body, t.team_role, t.created_ms, ",
            node::address!("t.created_by", "t.created_by_node"),
            " AS created_by,
                    (SELECT number FROM tasks WHERE uuid = t.parent) AS parent_id,
                    (SELECT json_group_array(a.number ORDER BY a.number)
                     FROM task_dependencies d JOIN tasks a ON a.uuid = d.after WHERE d.task = b.uuid) AS after,
                    json_array(b.rank, b.priority, b.number) AS cursor
             FROM ",
            $source,
            " CROSS JOIN tasks t ON t.uuid = b.uuid
              CROSS JOIN task_fields x ON x.task = b.uuid AND x.field = 'title'
              CROSS JOIN task_fields y ON y.task = b.uuid AND y.field = 'body' ",
            $rest
        )
    };
}

fn task(row: &SqliteRow) -> sqlx::Result<Task> {
    let key = TaskKey { uuid: row.try_get("uuid")?, number: row.try_get("number")? };
    let seconds = |column| row.try_get::<Option<i64>, _>(column).map(|ms| ms.map(|ms| ms / 1000));
    let task = pb::Task {
        id: key.number,
        uuid: key.uuid.to_string(),
        title: row.try_get("title")?,
        body: row.try_get("body")?,
        status: row.try_get("status")?,
        assignee: row.try_get("assignee")?,
        owner: row.try_get("owner")?,
        parent_id: row.try_get("parent_id")?,
        team_role: row.try_get("team_role")?,
        priority: row.try_get("priority")?,
        created_by: row.try_get("created_by")?,
        claimed_at: seconds("claimed_ms")?,
        completed_at: seconds("completed_ms")?,
        created_at: seconds("created_ms")?.unwrap_or_default(),
        updated_at: seconds("updated_ms")?.unwrap_or_default(),
        after: json_column(row.try_get("after")?)?,
        ready: row.try_get("ready")?,
        provisional: row.try_get("provisional")?,
        standing: None,
    };
    Ok(Task { key, status: word_column(&task.status)?, claim: row.try_get("claim")?, row: task })
}

/// From the columns `task` and `task_id` of a row that may refer to a task.
pub fn referred_to(row: &SqliteRow) -> sqlx::Result<Option<TaskKey>> {
    let (uuid, number): (Option<_>, Option<_>) = (row.try_get("task")?, row.try_get("task_id")?);
    Ok(uuid.zip(number).map(|(uuid, number)| TaskKey { uuid, number }))
}

pub async fn get(db: &mut Db, project: Uuid, number: i64) -> Result<Task> {
    let sql =
        select_tasks!("tasks n CROSS JOIN task_board b ON b.uuid = n.uuid", "WHERE n.project = ? AND n.number = ?");
    let found = sqlx::query(sql).bind(project).bind(number).try_map(|row| task(&row)).fetch_all(&mut *db);
    let found = found.await.map_err(failed)?;
    Numbered::Task.only(db, (project, number), found, "task list --all").await
}

/// Each one's id, whether it is finished, and its owner.
pub async fn standings(db: &mut Db, tasks: &[Uuid]) -> Result<Vec<(Uuid, bool, Option<String>)>> {
    let sql = "SELECT uuid, rank >= 5, owner FROM json_each(?) CROSS JOIN task_board ON uuid = unhex(value, '-')";
    sqlx::query_as(sql).bind(json_text(&tasks)).fetch_all(db).await.map_err(failed)
}

pub async fn current(db: &mut Db, project: Uuid, owner: &str) -> Result<Option<Task>> {
    let sql = select_tasks!(
        "task_board b INDEXED BY task_board_held",
        "WHERE b.project = ? AND b.owner = ? AND b.rank < 5
         ORDER BY iif(b.rank < 2, 1 - b.rank, 9 - b.rank), b.priority, b.number LIMIT 1"
    );
    sqlx::query(sql).bind(project).bind(owner).try_map(|row| task(&row)).fetch_optional(db).await.map_err(failed)
}

/// The numbers of the tasks that can be started, for one assignee or for none, best first.
pub async fn ready(db: &mut Db, project: Uuid, assignee: Option<&str>, limit: usize) -> Result<Vec<i64>> {
    let sql = "SELECT number FROM task_board INDEXED BY task_board_ready
               WHERE project = ? AND assignee IS ? AND rank = 2 AND owner IS NULL AND ready
               ORDER BY priority, number LIMIT ?";
    sqlx::query_scalar(sql).bind(project).bind(assignee).bind(limit as i64).fetch_all(db).await.map_err(failed)
}

/// The number of an open task that one of `owners` holds.
pub async fn one_held_by_any(db: &mut Db, project: Uuid, owners: &[&str]) -> Result<Option<i64>> {
    let sql = "SELECT number FROM json_each(?) CROSS JOIN task_board INDEXED BY task_board_held
               WHERE project = ? AND owner = value AND rank < 5 LIMIT 1";
    sqlx::query_scalar(sql).bind(json_text(&owners)).bind(project).fetch_optional(db).await.map_err(failed)
}

/// Whether the peer owns an open task or is assigned one.
pub async fn any_open_for(db: &mut Db, project: Uuid, peer: &str) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM task_board WHERE project = ?1 AND owner = ?2 AND rank < 5)
                   OR EXISTS (SELECT 1 FROM task_board WHERE project = ?1 AND assignee = ?2 AND rank < 5)";
    sqlx::query_scalar(sql).bind(project).bind(peer).fetch_one(db).await.map_err(failed)
}

pub async fn open_key(db: &mut Db, task: Option<Uuid>) -> Result<Option<TaskKey>> {
    let query = sqlx::query_as("SELECT uuid, number FROM task_board WHERE uuid = ? AND rank < 5").bind(task);
    Ok(query.fetch_optional(db).await.map_err(failed)?.map(|(uuid, number)| TaskKey { uuid, number }))
}

pub struct Filter<'a> {
    pub status: Option<TaskStatus>,
    pub peer: Option<&'a str>,
    pub finished_too: bool,
    pub parent: Option<Uuid>,
}

pub async fn list(db: &mut Db, project: Uuid, filter: &Filter<'_>, page: &pb::Page) -> Result<pb::TaskList> {
    let (rank, priority, number) = paging::cursor(page, (-1, 0i64, 0i64))?;
    let sql = select_tasks!(
        "task_board b INDEXED BY task_board_listed",
        "WHERE b.project = ?1 AND (b.rank, b.priority, b.number) > (?2, ?3, ?4) AND b.rank < ?5
           AND (?6 IS NULL OR b.status = ?6) AND (?7 IS NULL OR ?7 IN (b.owner, b.assignee))
           AND (?8 IS NULL OR t.parent = ?8)
         ORDER BY b.rank, b.priority, b.number LIMIT ?9"
    );
    // In the order of the board's ranks.
    use TaskStatus::*;
    let ranks = [Claimed, Running, Pending, Blocked, Review, Done, Abandoned];
    let only =
        filter.status.and_then(|status| ranks.iter().position(|ranked| *ranked == status)).map(|rank| rank as i32);
    let rank_limit = only.map_or(if filter.finished_too { i32::MAX } else { 5 }, |rank| rank + 1);
    let (rank, priority, number) = (rank, priority, number).max((only.unwrap_or(-1), i64::MIN, 0));
    let query = sqlx::query(sql).bind(project).bind(rank).bind(priority).bind(number).bind(rank_limit);
    let query = query.bind(filter.status.map(<&str>::from)).bind(filter.peer).bind(filter.parent);
    paging::read(db, query, page, |row| Ok(task(row)?.row)).await
}

pub async fn counts(db: &mut Db, project: Uuid) -> Result<Vec<pb::TaskCount>> {
    let query = sqlx::query_as("SELECT status, n FROM task_counts WHERE project = ? AND n > 0").bind(project);
    Ok(query.fetch_all(db).await.map_err(failed)?.into_iter().map(|(status, n)| pb::TaskCount { status, n }).collect())
}

/// How many subtasks a task has in all, and how many of them are open.
pub async fn children(db: &mut Db, parent: Uuid) -> Result<(i64, i64)> {
    let sql = "SELECT count(*), count(*) FILTER (WHERE b.rank < 5)
               FROM tasks t CROSS JOIN task_board b ON b.uuid = t.uuid WHERE t.parent = ?";
    sqlx::query_as(sql).bind(parent).fetch_one(db).await.map_err(failed)
}

/// Whether one of `tasks` is `other`, or cannot finish before it, through dependencies and subtasks.
pub async fn any_waits_for(db: &mut Db, tasks: &[Uuid], other: Uuid) -> Result<bool> {
    let sql = "WITH RECURSIVE needed (uuid) AS (
                   SELECT unhex(value, '-') FROM json_each(?1)
                   UNION SELECT after FROM needed JOIN task_dependencies ON task = needed.uuid
                   UNION SELECT tasks.uuid FROM needed JOIN tasks ON parent = needed.uuid)
               SELECT EXISTS (SELECT 1 FROM needed WHERE uuid = ?2)";
    sqlx::query_scalar(sql).bind(json_text(&tasks)).bind(other).fetch_one(db).await.map_err(failed)
}

pub struct Fields<'a> {
    pub title: Option<&'a str>,
    pub body: Option<&'a str>,
    pub priority: Option<i64>,
}

impl Writer {
    pub fn put_new_task(&mut self, project: Uuid, task: &Task, parent: Option<Uuid>, created_ms: i64, updated_ms: i64) {
        let (TaskKey { uuid, number }, role) = (task.key, task.row.team_role.as_ref());
        self.put(&TASKS, row![uuid, project, number, parent, role, &task.row.created_by, self.nodes.id, created_ms]);
        let pb::Task { title, body, priority, .. } = &task.row;
        let fields = Fields { title: Some(title), body: Some(body), priority: Some(*priority) };
        self.put_task_fields(project, uuid, fields, created_ms);
        self.put_task_state(project, task, updated_ms);
    }

    /// Only those that are given, so that the partner's edit of another one stands.
    pub fn put_task_fields(&mut self, project: Uuid, task: Uuid, fields: Fields, now_ms: i64) {
        let values = row![fields.title, fields.body, fields.priority];
        for (field, value) in ["title", "body", "priority"].into_iter().zip(values) {
            if !matches!(value, Value::Null) {
                self.put(&FIELDS, row![task, field, project, now_ms, value]);
            }
        }
    }

    pub fn put_task_state(&mut self, project: Uuid, task: &Task, now_ms: i64) {
        let (assignee, node) = task.row.assignee.as_deref().map(|assignee| self.nodes.locate(assignee)).unzip();
        self.put(&STATES, row![task.key.uuid, project, &task.row.status, task.claim, assignee, node, now_ms]);
    }

    pub fn put_task_ending(&mut self, project: Uuid, task: &Task, request: Uuid, now_ms: i64) {
        self.put(&ENDINGS, row![task.key.uuid, request, project, &task.row.status, task.claim, now_ms]);
    }

    pub fn delete_task_endings(&mut self, task: Uuid) {
        self.delete(&ENDINGS, row![task]);
    }

    pub fn put_dependency(&mut self, project: Uuid, task: Uuid, after: Uuid) {
        self.put(&DEPENDENCIES, row![task, after, project]);
    }

    pub fn delete_dependency(&mut self, task: Uuid, after: Uuid) {
        self.delete(&DEPENDENCIES, row![task, after]);
    }
}
