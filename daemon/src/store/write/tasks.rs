//! Writes tasks and their claims. Each fact that can change by itself is a row, so that two nodes can change different
//! facts without a conflict.

use uuid::Uuid;

use crate::{
    domain::{
        ids::{PeerId, ProjectId, RequestId},
        tasks::{Task, TaskKey, claims::TaskClaim},
        time::WallTime,
    },
    store::{
        value::{Param, node_of, row},
        writer::{Table, Writer},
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
const CLAIMS: Table =
    Table { name: "task_claims", key: "task, request", rest: "project, owner, owner_node, decided_by, claimed_ms" };
const CLAIM_STATES: Table = Table { name: "claim_states", key: "task, request", rest: "project, status, updated_ms" };
const CONFIRMATIONS: Table = Table { name: "claim_confirmations", key: "task, request", rest: "project, decided_by" };

/// What a task is created with, besides its state.
pub struct NewTask<'a> {
    pub parent: Option<Uuid>,
    pub team_role: Option<&'a str>,
    pub created_by: &'a PeerId,
    pub created_at: WallTime,
    pub fields: TaskFields<'a>,
}

/// A task's editable fields. A field that is `None` is not written.
pub struct TaskFields<'a> {
    pub title: Option<&'a str>,
    pub body: Option<&'a str>,
    pub priority: Option<i64>,
}

/// Stores a new task. It becomes visible only after [`put_state`].
pub fn put_new(store: &mut Writer, project: ProjectId, key: TaskKey, new: NewTask) {
    let NewTask { parent, team_role, created_by, created_at, fields } = new;
    let row =
        row![key.uuid, project, key.number, parent, team_role, created_by.name(), node_of(created_by), created_at];
    store.put(&TASKS, row);
    put_fields(store, project, key.uuid, fields, created_at);
}

/// Writes only the fields that are given, so that the partner's edit of another one stands.
pub fn put_fields(store: &mut Writer, project: ProjectId, task: Uuid, fields: TaskFields, now: WallTime) {
    let given = [
        ("title", fields.title.map(Param::from)),
        ("body", fields.body.map(Param::from)),
        ("priority", fields.priority.map(Param::from)),
    ];
    for (field, value) in given {
        if let Some(value) = value {
            store.put(&FIELDS, row![task, field, project, now, value]);
        }
    }
}

/// Stores the task's result or reason. An empty one stands for none.
pub fn put_summary(store: &mut Writer, project: ProjectId, task: Uuid, summary: &str, now: WallTime) {
    store.put(&FIELDS, row![task, "summary", project, now, summary]);
}

pub fn put_reopened(store: &mut Writer, project: ProjectId, task: Uuid, now: WallTime) {
    store.put(&FIELDS, row![task, "reopened", project, now, true]);
}

/// Stores the assignee, and the status that counts while the task has no claim.
pub fn put_state(store: &mut Writer, project: ProjectId, task: &Task, now: WallTime) {
    let (status, assignee) = (<&str>::from(task.status), task.assignee.as_ref());
    let row = row![task.key.uuid, project, status, task.claim, assignee.map(PeerId::name), assignee.map(node_of), now];
    store.put(&STATES, row);
}

/// Records that `request` finished the task.
pub fn put_ending(store: &mut Writer, project: ProjectId, task: &Task, request: RequestId, now: WallTime) {
    store.put(&ENDINGS, row![task.key.uuid, request, project, <&str>::from(task.status), task.claim, now]);
}

pub fn delete_endings(store: &mut Writer, task: Uuid) {
    store.delete(&ENDINGS, row![task]);
}

pub fn put_dependency(store: &mut Writer, project: ProjectId, task: Uuid, after: Uuid) {
    store.put(&DEPENDENCIES, row![task, after, project]);
}

pub fn delete_dependency(store: &mut Writer, task: Uuid, after: Uuid) {
    store.delete(&DEPENDENCIES, row![task, after]);
}

pub fn put_claim(store: &mut Writer, project: ProjectId, task: Uuid, claim: &TaskClaim) {
    let TaskClaim { request, owner, decided_by, claimed_at, .. } = claim;
    store.put(&CLAIMS, row![task, *request, project, owner.name(), node_of(owner), *decided_by, *claimed_at]);
}

/// Stores the task's status as that of its current claim.
pub fn put_claim_state(store: &mut Writer, project: ProjectId, task: &Task, now: WallTime) {
    store.put(&CLAIM_STATES, row![task.key.uuid, task.claim, project, <&str>::from(task.status), now]);
}

pub fn put_claim_confirmation(store: &mut Writer, project: ProjectId, task: Uuid, request: RequestId) {
    store.put(&CONFIRMATIONS, row![task, request, project, Param::OwnNode]);
}

pub fn delete_claims(store: &mut Writer, task: Uuid) {
    store.delete(&CLAIMS, row![task]);
    store.delete(&CLAIM_STATES, row![task]);
    if store.context().may_have_confirmations() {
        store.delete(&CONFIRMATIONS, row![task]);
    }
}

pub fn delete_claim(store: &mut Writer, task: Uuid, request: RequestId) {
    store.delete(&CLAIMS, row![task, request]);
    store.delete(&CLAIM_STATES, row![task, request]);
    delete_claim_confirmation(store, task, request);
}

pub fn delete_claim_confirmation(store: &mut Writer, task: Uuid, request: RequestId) {
    store.delete(&CONFIRMATIONS, row![task, request]);
}
