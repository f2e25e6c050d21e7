//! Creates, assigns and edits tasks.

use std::collections::BTreeSet;

use hcc_proto::{Code, Result, limits, pb};
use serde_json::json;

use crate::{
    domain::{
        ids::PeerId,
        input,
        locks::lifetime::Cause,
        numbers::Numbered,
        tasks::{DEFAULT_PRIORITY, Task, TaskKey, TaskStatus},
    },
    engine::{
        commands::{Caller, Command, grants, mail, mail::Draft, seen_task, task_moves, task_notices, team},
        transaction::project::ProjectTx,
    },
    store::{
        read,
        read::tasks::StoredTask,
        write,
        write::tasks::{NewTask, TaskFields},
    },
};

/// A new task that has passed every check and has no number yet.
pub struct CheckedTask {
    title: String,
    body: String,
    priority: i64,
    team_role: Option<String>,
    assignee: Option<PeerId>,
    pub parent: Option<TaskKey>,
    pub after: Vec<TaskKey>,
}

impl Command for pb::CreateTaskRequest {
    type Reply = pb::CreatedTask;

    fn tasks_in(reply: &mut pb::CreatedTask) -> Vec<&mut pb::Task> {
        reply.task.iter_mut().collect()
    }

    fn run(&self, tx: &mut ProjectTx, _: &Caller) -> Result<pb::CreatedTask> {
        let checked = check_new_task(tx, &self.task.clone().unwrap_or_default())?;
        let created = create(tx, checked)?;
        let wake = tell_assignee(tx, &created, None).and_then(|(sent, _)| sent.wake);
        let assignee_joined = created.task.assignee.map(|assignee| tx.project().roster.get(&assignee).is_some());
        Ok(pb::CreatedTask { task: Some(created.row), assignee_joined, wake })
    }
}

impl Command for pb::DispatchTaskRequest {
    type Reply = pb::Dispatched;

    fn tasks_in(reply: &mut pb::Dispatched) -> Vec<&mut pb::Task> {
        reply.task.iter_mut().collect()
    }

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::Dispatched> {
        let (project, target) = (tx.id(), tx.view().resolve_peer(&self.to)?);
        let message = self.message.as_deref().map(|text| input::filled("message", text, limits::BODY)).transpose()?;
        let held = tx.store().optional(read::tasks::held_by(project, &target))?;
        let (stored, previous_assignee) = match (self.id, &self.task) {
            (Some(number), None) => {
                let task = find_as_seen(tx, number, self.seen.as_ref())?.task;
                reassign(tx, task, &target, self.force, caller)?
            }
            (None, Some(new)) => {
                let checked = check_new_task(tx, &pb::NewTask { assignee: None, ..new.clone() })?;
                (create(tx, CheckedTask { assignee: Some(target.clone()), ..checked })?, None)
            }
            _ => return Err(Code::BadArgs.because("dispatch needs either a task's id or a title")),
        };
        let key = stored.task.key;
        tx.record("task.dispatched", Some(key), json!({"target": target, "previous_assignee": previous_assignee}));
        let (sent, message) = tell_assignee(tx, &stored, message).unwrap_or_default();
        Ok(pb::Dispatched {
            blocked_by_task: held.filter(|held| *held != key.number),
            assignee_joined: tx.project().roster.get(&target).is_some(),
            task: Some(stored.row),
            target: target.into(),
            message_id: sent.message.unwrap_or_default().id,
            wake: sent.wake,
            message,
            previous_assignee: previous_assignee.map(String::from),
        })
    }
}

impl Command for pb::EditTaskRequest {
    type Reply = pb::Task;

    fn tasks_in(reply: &mut pb::Task) -> Vec<&mut pb::Task> {
        vec![reply]
    }

    fn run(&self, tx: &mut ProjectTx, _: &Caller) -> Result<pb::Task> {
        let stored = find_as_seen(tx, self.id, self.seen.as_ref())?;
        let key = stored.task.key;
        let fields = TaskFields {
            title: self.title.as_ref().map(|title| input::filled("title", title.trim(), limits::TITLE)).transpose()?,
            body: self.body.as_ref().map(|body| input::any("task body", body, limits::BODY)).transpose()?,
            priority: self.priority,
        };
        let added = prerequisites(tx, &self.add_after, Some(key))?;
        let removed = prerequisites(tx, &self.remove_after, None)?;
        limits::check_items("dependencies", stored.row.after.len() + added.len())?;

        let (project, now, store) = (tx.id(), tx.now(), tx.task_store());
        write::tasks::put_fields(store, project, key.uuid, fields, now);
        removed.iter().for_each(|after| write::tasks::delete_dependency(store, key.uuid, after.uuid));
        added.iter().for_each(|after| write::tasks::put_dependency(store, project, key.uuid, after.uuid));
        let payload = json!({
            "title": self.title,
            "body_changed": self.body.is_some(),
            "priority": self.priority,
            "after": self.add_after,
            "not_after": self.remove_after,
        });
        tx.record("task.edited", Some(key), payload);
        if !stored.row.ready {
            task_notices::announce_ready(tx, &[], &[key.uuid])?;
        }
        Ok(read_back(tx, key)?.row)
    }
}

impl Command for pb::StartTeamRequest {
    type Reply = pb::Team;

    fn tasks_in(reply: &mut pb::Team) -> Vec<&mut pb::Task> {
        reply.parent.iter_mut().chain(&mut reply.children).collect()
    }

    fn run(&self, tx: &mut ProjectTx, _: &Caller) -> Result<pb::Team> {
        let spec = self.spec.clone().unwrap_or_default();
        let parent = find(tx, spec.parent_id)?;
        let (existing, _) = tx.store().one(read::tasks::children(parent.task.key.uuid))?;
        if existing > 0 && !self.force {
            let why = format!("task #{} has subtasks already; --force adds more", spec.parent_id);
            return Err(Code::TeamExists.because(why).with("parent_id", spec.parent_id).with("children", existing));
        }
        let (items, body) = (team::plan(&parent.row, &spec)?, self.body.clone().unwrap_or_default());
        limits::REQUEST.check("body, times the number of subtasks,", body.len() * items.len())?;
        let mut checked = Vec::new();
        for (item, place) in items.into_iter().zip(0..) {
            let new = pb::NewTask {
                title: item.title,
                body: body.clone(),
                assignee: item.assignee,
                priority: Some(self.priority.unwrap_or(DEFAULT_PRIORITY).saturating_add(place)),
                parent_id: Some(spec.parent_id),
                team_role: Some(item.role),
                after: Vec::new(),
            };
            checked.push(check_new_task(tx, &new)?);
        }
        let mut children = Vec::new();
        for checked in checked {
            let child = create(tx, checked)?;
            tell_assignee(tx, &child, None);
            children.push(child.row);
        }
        let numbers: Vec<_> = children.iter().map(|child| child.id).collect();
        tx.record("team.started", Some(parent.task.key), json!({"child_tasks": numbers}));
        Ok(pb::Team { parent: Some(parent.row), children })
    }
}

/// Looks up a task by its number.
pub fn find(tx: &mut ProjectTx, number: i64) -> Result<StoredTask> {
    let lookup = read::tasks::get(tx.id(), number);
    tx.store().by_number(lookup)
}

/// Looks up a task, and fails if it is no longer as the caller has `seen` it.
pub fn find_as_seen(tx: &mut ProjectTx, number: i64, seen: Option<&pb::SeenTask>) -> Result<StoredTask> {
    let stored = find(tx, number)?;
    seen.map(|seen| seen_task::check(&stored.row, seen)).transpose()?;
    Ok(stored)
}

pub fn find_key(tx: &mut ProjectTx, number: Option<i64>) -> Result<Option<TaskKey>> {
    number.map(|number| Ok(find(tx, number)?.task.key)).transpose()
}

/// Reads back a task that this command has changed. Replies come from the store's task board, so that its rules are not
/// repeated here.
pub fn read_back(tx: &mut ProjectTx, key: TaskKey) -> Result<StoredTask> {
    tx.store().one(read::tasks::by_uuid(key.uuid))
}

pub fn check_new_task(tx: &mut ProjectTx, new: &pb::NewTask) -> Result<CheckedTask> {
    let title = input::filled("title", new.title.trim(), limits::TITLE)?.into();
    let body = input::any("task body", &new.body, limits::BODY)?.into();
    let assignee = new.assignee.as_deref().map(|to| tx.view().resolve_peer(to)).transpose()?;
    let team_role = input::label("role", new.team_role.as_deref())?;
    let mut parent = None;
    if let Some(number) = new.parent_id {
        let task = find(tx, number)?.task;
        task.check_open()?;
        parent = Some(task.key);
    }
    // The parent will wait for the new task, so none of the new task's prerequisites may wait for the parent.
    let after = prerequisites(tx, &new.after, parent)?;
    Ok(CheckedTask {
        title,
        body,
        priority: new.priority.unwrap_or(DEFAULT_PRIORITY),
        team_role,
        assignee,
        parent,
        after,
    })
}

/// Finds the tasks with these numbers, and checks that none of them waits for `dependent`.
fn prerequisites(tx: &mut ProjectTx, numbers: &[i64], dependent: Option<TaskKey>) -> Result<Vec<TaskKey>> {
    limits::check_items("dependencies", numbers.len())?;
    let numbers: BTreeSet<_> = numbers.iter().copied().collect();
    let keys = numbers.into_iter().map(|number| Ok(find(tx, number)?.task.key)).collect::<Result<Vec<_>>>()?;
    let uuids: Vec<_> = keys.iter().map(|key| key.uuid).collect();
    if let Some(dependent) = dependent
        && tx.store().one(read::tasks::any_waits_for(&uuids, dependent.uuid))?
    {
        let why = format!("that prerequisite would make a cycle through task #{}", dependent.number);
        return Err(Code::BadState.because(why).with("task_id", dependent.number));
    }
    Ok(keys)
}

pub fn new_key(tx: &mut ProjectTx) -> TaskKey {
    TaskKey { uuid: tx.node().new_id(), number: tx.next_number(Numbered::Task) }
}

fn create(tx: &mut ProjectTx, checked: CheckedTask) -> Result<StoredTask> {
    let key = new_key(tx);
    create_as(tx, key, checked)
}

pub fn create_as(tx: &mut ProjectTx, key: TaskKey, checked: CheckedTask) -> Result<StoredTask> {
    let CheckedTask { title, body, priority, team_role, assignee, parent, after } = checked;
    let task = Task { key, status: TaskStatus::Pending, claim: None, owner: None, assignee };
    let (project, me, now, store) = (tx.id(), tx.me(), tx.now(), tx.task_store());
    let new = NewTask {
        parent: parent.map(|parent| parent.uuid),
        team_role: team_role.as_deref(),
        created_by: &me,
        created_at: now,
        fields: TaskFields { title: Some(&title), body: Some(&body), priority: Some(priority) },
    };
    write::tasks::put_new(store, project, key, new);
    // The state comes last. Until then the task is not on the board, so each dependency costs no refresh.
    after.iter().for_each(|after| write::tasks::put_dependency(store, project, key.uuid, after.uuid));
    write::tasks::put_state(store, project, &task, now);
    let payload = json!({
        "title": title,
        "assignee": task.assignee,
        "priority": priority,
        "parent_id": parent.map(|parent| parent.number),
        "team_role": team_role,
        "after": Vec::from_iter(after.iter().map(|after| after.number)),
    });
    tx.record("task.created", Some(key), payload);
    read_back(tx, key)
}

/// Assigns a task to `target`, and takes it from any other owner. Returns the task and its previous assignee.
fn reassign(
    tx: &mut ProjectTx,
    mut task: Task,
    target: &PeerId,
    force: bool,
    caller: &Caller,
) -> Result<(StoredTask, Option<PeerId>)> {
    task.check_open()?;
    let rival = task.owner_other_than(target).cloned();
    if rival.is_some() && !force {
        task_moves::tell_owner_if_refused(tx, &task, "dispatch", task.check_owner(&tx.me()))?;
    }
    let previous_assignee = task.assignee.replace(target.clone());
    let key = task.key;
    let moved = if task.owner.as_ref() == Some(target) {
        let (project, now) = (tx.id(), tx.now());
        write::tasks::put_state(tx.task_store(), project, &task, now);
        task_moves::move_task(tx, task.clone(), task.status, task.owner, caller.request)?
    } else {
        task_moves::move_task(tx, task, TaskStatus::Pending, None, caller.request)?
    };
    if let Some(rival) = rival {
        grants::end_for(tx, Cause::TaskReassigned(key.uuid));
        let body = format!("Task #{} was given to {} by {}", key.number, target.name(), tx.me().name());
        mail::notify(tx, &rival, "task.takeover", &body, Some(key));
    }
    Ok((moved, previous_assignee))
}

/// Mails the assignee, if there is one. Returns the message and its text.
pub fn tell_assignee(tx: &mut ProjectTx, stored: &StoredTask, message: Option<&str>) -> Option<(pb::Sent, String)> {
    let (to, key) = (stored.task.assignee.as_ref()?, stored.task.key);
    let body = message.map_or_else(|| format!("Task #{} assigned: {}", key.number, stored.row.title), String::from);
    let sent = mail::send_to_peer(tx, to, Draft { kind: "task", body: &body, task: Some(key), answers: None });
    Some((sent, body))
}
