//! Queries for tasks. A task is written as several rows, and read from the board that a trigger derives from them. Only
//! that trigger, in `migrations/002_board_by_node.sql`, works out a task's status, owner and readiness.

use hcc_proto::{Code, Result, pb};
use uuid::Uuid;

use crate::{
    domain::{
        ids::{PeerId, ProjectId, RequestId},
        numbers::Numbered,
        tasks::{Task, TaskKey, TaskStatus},
    },
    store::{
        by_number::{ByNumber, WantedNumber},
        paging,
        paging::Paged,
        query::{Decoded, Query, Row},
        readers::Readers,
        value::{Param, json_text, node_of, row},
    },
};

/// A task in two forms: the domain's type, and the API's row.
#[derive(Clone)]
pub struct StoredTask {
    pub task: Task,
    pub row: pb::Task,
}

/// Selects whole tasks. `$source` joins the board as `b`, and fixes the order in which tables are visited.
macro_rules! select_tasks {
    ($source:expr, $rest:expr) => {
        select_tasks!("b.rank, b.priority, b.number", $source, $rest)
    };
    ($cursor:literal, $source:expr, $rest:expr) => {
        concat!(
            "SELECT b.*, x.value AS title, y.value AS body, t.team_role, t.created_ms, t.created_by, t.created_by_node,
                    (SELECT number FROM tasks WHERE uuid = t.parent) AS parent_id,
                    (SELECT json_group_array(a.number ORDER BY a.number)
                     FROM task_dependencies d JOIN tasks a ON a.uuid = d.after WHERE d.task = b.uuid) AS after,
                    (SELECT nullif(value, '') FROM task_fields WHERE task = b.uuid AND field = 'summary') AS summary,
                    (SELECT json_group_array(json_array(number, summary))
                     FROM (SELECT a.number, substr(s.value, 1, 500) AS summary
                           FROM (SELECT after AS earlier FROM task_dependencies WHERE task = b.uuid
                                 UNION SELECT uuid FROM tasks WHERE parent = b.uuid
                                 UNION SELECT * FROM (SELECT c.uuid FROM task_dependencies d CROSS JOIN tasks c
                                                      ON c.parent = d.after WHERE d.task = b.uuid LIMIT 50))
                           CROSS JOIN task_board a ON a.uuid = earlier AND a.status = 'done'
                           CROSS JOIN task_fields s ON s.task = earlier AND s.field = 'summary' AND s.value <> ''
                           ORDER BY a.number LIMIT 20)) AS results,
                    json_array(", $cursor, ") AS cursor
             FROM ",
            $source,
            " CROSS JOIN tasks t ON t.uuid = b.uuid
              CROSS JOIN task_fields x ON x.task = b.uuid AND x.field = 'title'
              CROSS JOIN task_fields y ON y.task = b.uuid AND y.field = 'body' ",
            $rest
        )
    };
}

pub fn task_key(row: &Row) -> Decoded<TaskKey> {
    Ok(TaskKey { uuid: row.get("uuid")?, number: row.get("number")? })
}

fn stored_task(row: &Row) -> Decoded<StoredTask> {
    let task = Task {
        key: task_key(row)?,
        status: row.word("status")?,
        claim: row.get("claim")?,
        owner: row.optional_peer("owner", "owner_node")?,
        assignee: row.optional_peer("assignee", "assignee_node")?,
    };
    let results: Vec<(i64, String)> = row.json("results")?;
    let row = pb::Task {
        id: task.key.number,
        uuid: task.key.uuid.to_string(),
        title: row.get("title")?,
        body: row.get("body")?,
        status: task.status.to_string(),
        assignee: task.assignee.clone().map(String::from),
        owner: task.owner.clone().map(String::from),
        parent_id: row.get("parent_id")?,
        team_role: row.get("team_role")?,
        priority: row.get("priority")?,
        created_by: row.peer("created_by", "created_by_node")?.into(),
        claimed_at: row.optional_seconds("claimed_ms")?,
        completed_at: row.optional_seconds("completed_ms")?,
        created_at: row.seconds("created_ms")?,
        updated_at: row.seconds("updated_ms")?,
        after: row.json("after")?,
        ready: row.get("ready")?,
        provisional: row.get("provisional")?,
        standing: None,
        summary: row.get("summary")?,
        results: results.into_iter().map(|(id, summary)| pb::TaskResult { id, summary }).collect(),
        still_held: Vec::new(),
    };
    Ok(StoredTask { task, row })
}

fn listed_task(row: &Row) -> Decoded<pb::Task> {
    Ok(stored_task(row)?.row)
}

pub fn get(project: ProjectId, number: i64) -> ByNumber<StoredTask> {
    let sql =
        select_tasks!("tasks n CROSS JOIN task_board b ON b.uuid = n.uuid", "WHERE n.project = ? AND n.number = ?");
    ByNumber {
        rows: Query::new(sql, row![project, number], stored_task),
        number: WantedNumber { project, kind: Numbered::Task, number, listed_by: "task list --all" },
    }
}

/// Looks up the UUID of the task with this number, if a number is given.
pub async fn uuid_of(readers: &Readers, project: ProjectId, number: Option<i64>) -> Result<Option<Uuid>> {
    let Some(number) = number else { return Ok(None) };
    Ok(Some(readers.by_number(get(project, number)).await?.task.key.uuid))
}

pub fn by_uuid(task: Uuid) -> Query<StoredTask> {
    Query::new(select_tasks!("task_board b", "WHERE b.uuid = ?"), row![task], stored_task)
}

/// Selects the number of each of `tasks` that still exists.
pub fn numbers_of(tasks: &[Uuid]) -> Query<(Uuid, i64)> {
    let sql = "SELECT uuid, number FROM json_each(?) CROSS JOIN tasks ON uuid = unhex(value, '-')";
    Query::new(sql, row![json_text(&tasks)], |row| Ok((row.get("uuid")?, row.get("number")?)))
}

/// Selects the tasks that `request` claimed, best first, unless the request was withdrawn.
pub fn claimed_by(request: RequestId) -> Query<pb::Task> {
    let sql = select_tasks!(
        "task_claims c CROSS JOIN task_board b ON b.uuid = c.task",
        "WHERE c.request = ?1 AND b.claim = ?1 AND ?1 NOT IN (SELECT request FROM withdrawals)
         ORDER BY b.assignee IS NULL, b.priority, b.number"
    );
    Query::new(sql, row![request], listed_task)
}

/// Selects the id of each of `tasks`, whether it is finished, and its owner.
pub fn owners(tasks: &[Uuid]) -> Query<(Uuid, bool, Option<PeerId>)> {
    let sql = "SELECT uuid, completed_ms IS NOT NULL AS finished, owner, owner_node
               FROM json_each(?) CROSS JOIN task_board ON uuid = unhex(value, '-')";
    Query::new(sql, row![json_text(&tasks)], |row| {
        Ok((row.get("uuid")?, row.get("finished")?, row.optional_peer("owner", "owner_node")?))
    })
}

/// Joins as `b` the most urgent open task of an owner. One in review comes last, since it needs no work.
macro_rules! current_task {
    () => {
        "(SELECT uuid AS current FROM task_board INDEXED BY task_board_held
          WHERE project = ? AND owner = ? AND owner_node = ? AND completed_ms IS NULL
          ORDER BY status = 'review', urgency, priority, number LIMIT 1)
         CROSS JOIN task_board b ON b.uuid = current"
    };
}

/// Selects the most urgent open task that `owner` holds.
pub fn current(project: ProjectId, owner: &PeerId) -> Query<StoredTask> {
    Query::new(select_tasks!(current_task!(), ""), row![project, owner.name(), node_of(owner)], stored_task)
}

/// Selects the number and title of the task that [`current`] selects.
pub fn current_title(project: ProjectId, owner: &PeerId) -> Query<(i64, String)> {
    let sql = concat!(
        "SELECT number, value FROM ",
        current_task!(),
        " CROSS JOIN task_fields ON task = b.uuid AND field = 'title'"
    );
    Query::new(sql, row![project, owner.name(), node_of(owner)], |row| Ok((row.get("number")?, row.get("value")?)))
}

/// The condition that the task `b` has no open subtask, and so could be finished.
macro_rules! has_no_open_subtask {
    () => {
        "NOT EXISTS (SELECT 1 FROM tasks c CROSS JOIN task_board o ON o.uuid = c.uuid
                     WHERE c.parent = b.uuid AND o.completed_ms IS NULL)"
    };
}

/// Selects the numbers of the tasks that can be started, best first. They are assigned to `assignee`, or to nobody if
/// that is `None`.
pub fn ready(project: ProjectId, assignee: Option<&PeerId>, limit: usize) -> Query<i64> {
    let sql = concat!(
        "SELECT number AS value FROM task_board b INDEXED BY task_board_ready
         WHERE project = ? AND assignee IS ? AND assignee_node IS ? AND status = 'pending' AND owner IS NULL AND ready
           AND ",
        has_no_open_subtask!(),
        " ORDER BY priority, number LIMIT ?"
    );
    Query::value(sql, row![project, assignee.map(PeerId::name), assignee.map(node_of), limit])
}

/// Selects the open tasks that no longer wait for anything, among the `freed` and those that waited for the `finished`.
/// Only tasks whose owner, or else assignee, is of this node are selected.
pub fn newly_ready(project: ProjectId, finished: &[Uuid], freed: &[Uuid]) -> Query<StoredTask> {
    let sql = select_tasks!(
        "(SELECT d.task AS waited FROM json_each(?2) CROSS JOIN task_dependencies d ON d.after = unhex(value, '-')
          UNION SELECT f.parent FROM json_each(?2) CROSS JOIN tasks f ON f.uuid = unhex(value, '-')
          UNION SELECT unhex(value, '-') FROM json_each(?3))
         CROSS JOIN task_board b ON b.uuid = waited",
        concat!(
            "WHERE b.project = ?1 AND b.ready AND b.completed_ms IS NULL AND b.status <> 'review'
               AND coalesce(b.owner_node, b.assignee_node) = ?4 AND ",
            has_no_open_subtask!(),
            " ORDER BY b.priority, b.number"
        )
    );
    Query::new(sql, row![project, json_text(&finished), json_text(&freed), Param::OwnNode], stored_task)
}

/// Selects the peers that own a claimed or running task.
pub fn active_owners(project: ProjectId) -> Query<PeerId> {
    let sql = "SELECT DISTINCT owner, owner_node FROM task_board INDEXED BY task_board_held
               WHERE project = ? AND owner IS NOT NULL AND completed_ms IS NULL
                 AND urgency <= (SELECT urgency FROM task_statuses WHERE status = 'claimed')";
    Query::new(sql, row![project], |row| row.peer("owner", "owner_node"))
}

/// A task that is claimed or running.
pub struct UnderWay {
    pub number: i64,
    pub title: String,
    /// Whether it waits for a prerequisite or a subtask.
    pub waits: bool,
}

/// Selects the claimed and running tasks of `owner`, the most urgent first.
pub fn under_way(project: ProjectId, owner: &PeerId) -> Query<UnderWay> {
    let sql = concat!(
        "SELECT number, value, NOT (ready AND ",
        has_no_open_subtask!(),
        ") AS waits FROM task_board b INDEXED BY task_board_held
         CROSS JOIN task_fields ON task = uuid AND field = 'title'
         WHERE b.project = ? AND owner = ? AND owner_node = ? AND completed_ms IS NULL
           AND status IN ('claimed', 'running')
         ORDER BY urgency, priority, number"
    );
    Query::new(sql, row![project, owner.name(), node_of(owner)], |row| {
        Ok(UnderWay { number: row.get("number")?, title: row.get("value")?, waits: row.get("waits")? })
    })
}

/// Selects the peers to whom a ready task is assigned that nobody has claimed.
pub fn ready_assignees(project: ProjectId) -> Query<PeerId> {
    let sql = "SELECT DISTINCT assignee, assignee_node FROM task_board INDEXED BY task_board_ready
               WHERE project = ? AND assignee IS NOT NULL AND status = 'pending' AND owner IS NULL AND ready";
    Query::new(sql, row![project], |row| row.peer("assignee", "assignee_node"))
}

/// Whether the task has been finished and reopened before.
pub fn was_reopened(task: Uuid) -> Query<bool> {
    Query::value("SELECT EXISTS (SELECT 1 FROM task_fields WHERE task = ? AND field = 'reopened') AS value", row![task])
}

/// Selects the number of the most urgent open task that `owner` holds.
pub fn held_by(project: ProjectId, owner: &PeerId) -> Query<i64> {
    let sql = "SELECT number AS value FROM task_board INDEXED BY task_board_held
               WHERE project = ? AND owner = ? AND owner_node = ? AND completed_ms IS NULL
               ORDER BY urgency, priority, number LIMIT 1";
    Query::value(sql, row![project, owner.name(), node_of(owner)])
}

/// Whether the peer owns an open task or is assigned one.
pub fn any_open_for(project: ProjectId, peer: &PeerId) -> Query<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM task_board
                              WHERE project = ?1 AND owner = ?2 AND owner_node = ?3 AND completed_ms IS NULL)
                   OR EXISTS (SELECT 1 FROM task_board
                              WHERE project = ?1 AND assignee = ?2 AND assignee_node = ?3 AND completed_ms IS NULL)
                   AS value";
    Query::value(sql, row![project, peer.name(), node_of(peer)])
}

/// Selects the task's key, if it is open.
pub fn open_key(task: Option<Uuid>) -> Query<TaskKey> {
    Query::new("SELECT uuid, number FROM task_board WHERE uuid = ? AND completed_ms IS NULL", row![task], task_key)
}

/// The conditions on a list of tasks.
#[derive(Default)]
pub struct TaskFilter {
    pub status: Option<TaskStatus>,
    /// A peer that must be the task's owner or its assignee.
    pub peer: Option<PeerId>,
    pub finished_too: bool,
    pub parent: Option<Uuid>,
}

/// Lists tasks by status, priority and number.
pub fn list(project: ProjectId, filter: &TaskFilter, page: &pb::Page) -> Result<Paged<pb::TaskList>> {
    // The wanted statuses become a range of ranks, so that an index skips all other tasks.
    macro_rules! first_wanted {
        () => {
            "b.project = ?1
             AND (b.rank, b.priority, b.number)
                 > (coalesce(?2, (SELECT rank FROM task_statuses WHERE status = ?5), 0), ?3, ?4)
             AND b.rank <= (SELECT max(rank) FROM task_statuses WHERE coalesce(status = ?5, ?6 OR urgency IS NOT NULL))
             AND (?5 IS NULL OR b.status = ?5)
             AND (?7 IS NULL OR (?7, ?8) = (b.owner, b.owner_node) OR (?7, ?8) = (b.assignee, b.assignee_node))
             ORDER BY b.rank, b.priority, b.number LIMIT ?10"
        };
    }
    let sql = match filter {
        TaskFilter { parent: Some(_), .. } => select_tasks!(
            "tasks c CROSS JOIN task_board b ON b.uuid = c.uuid",
            concat!("WHERE c.parent = ?9 AND ", first_wanted!())
        ),
        TaskFilter { peer: Some(_), .. } => select_tasks!(
            concat!(
                "(SELECT * FROM (SELECT uuid AS chosen FROM task_board b INDEXED BY task_board_by_owner
                                 WHERE owner = ?7 AND owner_node = ?8 AND ",
                first_wanted!(),
                ") UNION SELECT * FROM (SELECT uuid FROM task_board b INDEXED BY task_board_by_assignee
                                        WHERE assignee = ?7 AND assignee_node = ?8 AND ",
                first_wanted!(),
                ")) CROSS JOIN task_board b ON b.uuid = chosen"
            ),
            "ORDER BY b.rank, b.priority, b.number LIMIT ?10"
        ),
        _ => select_tasks!("task_board b INDEXED BY task_board_listed", concat!("WHERE ", first_wanted!())),
    };
    let (rank, priority, number) = paging::cursor(page, (None::<i64>, i64::MIN, 0i64))?;
    let TaskFilter { status, peer, finished_too, parent } = filter;
    let (status, peer) = (status.map(<&str>::from), peer.as_ref());
    let params = row![
        project,
        rank,
        priority,
        number,
        status,
        *finished_too,
        peer.map(PeerId::name),
        peer.map(node_of),
        *parent
    ];
    Ok(Paged::new(sql, params, page, listed_task))
}

/// Lists the finished tasks of one status, the most recently finished first.
pub fn latest(project: ProjectId, filter: &TaskFilter, page: &pb::Page) -> Result<Paged<pb::TaskList>> {
    let sql = select_tasks!(
        "b.completed_ms, b.number",
        "task_board b INDEXED BY task_board_finished",
        "WHERE b.project = ?1 AND b.status = ?2 AND b.completed_ms IS NOT NULL AND (b.completed_ms, b.number) < (?3, ?4)
           AND (?5 IS NULL OR (?5, ?6) = (b.owner, b.owner_node) OR (?5, ?6) = (b.assignee, b.assignee_node))
           AND (?7 IS NULL OR t.parent = ?7)
         ORDER BY b.completed_ms DESC, b.number DESC LIMIT ?8"
    );
    let status = filter.status.filter(|status| status.is_finished()).map(<&str>::from);
    let status = status.ok_or_else(|| Code::BadArgs.because("only done or abandoned tasks are listed latest first"))?;
    let ((completed_ms, number), peer) = (paging::cursor(page, (i64::MAX, 0i64))?, filter.peer.as_ref());
    let params = row![project, status, completed_ms, number, peer.map(PeerId::name), peer.map(node_of), filter.parent];
    Ok(Paged::new(sql, params, page, listed_task))
}

/// Selects up to `limit` tasks that are linked with `task` through prerequisites and subtasks, the nearest first.
pub fn linked(task: Uuid, limit: usize) -> Query<pb::PlanEntry> {
    let sql = "
        WITH RECURSIVE linked (uuid) AS (
            SELECT ?1
            UNION SELECT after FROM linked JOIN task_dependencies ON task = linked.uuid
            UNION SELECT task FROM linked JOIN task_dependencies ON after = linked.uuid
            UNION SELECT tasks.uuid FROM linked JOIN tasks ON parent = linked.uuid
            UNION SELECT parent FROM linked JOIN tasks USING (uuid) WHERE parent IS NOT NULL
            LIMIT ?2)
        SELECT b.number, b.status, x.value AS title, (SELECT number FROM tasks WHERE uuid = t.parent) AS parent_id,
               (SELECT json_group_array(a.number) FROM task_dependencies d JOIN tasks a ON a.uuid = d.after
                WHERE d.task = b.uuid) AS after
        FROM linked CROSS JOIN task_board b USING (uuid) CROSS JOIN tasks t ON t.uuid = b.uuid
        CROSS JOIN task_fields x ON x.task = b.uuid AND x.field = 'title'";
    Query::new(sql, row![task, limit], |row| {
        Ok(pb::PlanEntry {
            id: row.get("number")?,
            title: row.get("title")?,
            status: row.get("status")?,
            parent_id: row.get("parent_id")?,
            after: row.json("after")?,
        })
    })
}

/// Selects the first open tasks in the order of [`list`], whether they have an owner or not.
pub fn first_open(project: ProjectId, limit: usize) -> Query<pb::Task> {
    let sql = select_tasks!(
        "task_board b INDEXED BY task_board_listed",
        "WHERE b.project = ? AND b.rank <= (SELECT max(rank) FROM task_statuses WHERE urgency IS NOT NULL)
         ORDER BY b.rank, b.priority, b.number LIMIT ?"
    );
    Query::new(sql, row![project, limit], listed_task)
}

pub fn counts(project: ProjectId) -> Query<pb::TaskCount> {
    let sql = "SELECT status, n FROM task_counts WHERE project = ? AND n > 0";
    Query::new(sql, row![project], |row| Ok(pb::TaskCount { status: row.get("status")?, n: row.get("n")? }))
}

/// Counts a task's subtasks, and those of them that are open.
pub fn children(parent: Uuid) -> Query<(i64, i64)> {
    let sql = "SELECT count(*) AS total, count(*) - count(b.completed_ms) AS open
               FROM tasks t CROSS JOIN task_board b ON b.uuid = t.uuid WHERE t.parent = ?";
    Query::new(sql, row![parent], |row| Ok((row.get("total")?, row.get("open")?)))
}

/// Defines `needed` as the tasks in the JSON list `?1` and all that they wait for, through dependencies and subtasks.
macro_rules! with_needed {
    ($select:literal) => {
        concat!(
            "WITH RECURSIVE needed (uuid) AS (
                 SELECT unhex(value, '-') FROM json_each(?1)
                 UNION SELECT after FROM needed JOIN task_dependencies ON task = needed.uuid
                 UNION SELECT tasks.uuid FROM needed JOIN tasks ON parent = needed.uuid) ",
            $select
        )
    };
}

/// Selects each pair of numbers in which the first task waits for the second, starting from `tasks`.
pub fn waits_from(tasks: &[Uuid]) -> Query<(i64, i64)> {
    let sql = with_needed!(
        "SELECT w.number AS waiter, a.number AS awaited FROM needed CROSS JOIN tasks w USING (uuid)
         CROSS JOIN task_dependencies d ON d.task = w.uuid CROSS JOIN tasks a ON a.uuid = d.after
         UNION ALL SELECT w.number, c.number FROM needed CROSS JOIN tasks w USING (uuid)
         CROSS JOIN tasks c ON c.parent = w.uuid"
    );
    Query::new(sql, row![json_text(&tasks)], |row| Ok((row.get("waiter")?, row.get("awaited")?)))
}

/// Whether one of `tasks` is `other`, or cannot finish before it.
pub fn any_waits_for(tasks: &[Uuid], other: Uuid) -> Query<bool> {
    let sql = with_needed!("SELECT EXISTS (SELECT 1 FROM needed WHERE uuid = ?2) AS value");
    Query::value(sql, row![json_text(&tasks), other])
}

#[cfg(test)]
mod tests {
    use strum::VariantNames;

    use crate::{
        domain::{ids::NodeId, tasks::TaskStatus, time::WallTime},
        store::maintenance::schema,
    };

    #[test]
    fn the_schema_and_the_domain_agree_on_which_statuses_are_finished() {
        let mut db = rusqlite::Connection::open_in_memory().unwrap();
        schema::initialize(&mut db, NodeId::default(), "n", WallTime::EPOCH).unwrap();
        let mut query = db.prepare("SELECT urgency IS NULL FROM task_statuses WHERE status = ?").unwrap();
        for name in TaskStatus::VARIANTS {
            let is_finished: bool = query.query_row([name], |row| row.get(0)).unwrap();
            assert_eq!(is_finished, name.parse::<TaskStatus>().unwrap().is_finished(), "{name}");
        }
    }
}
