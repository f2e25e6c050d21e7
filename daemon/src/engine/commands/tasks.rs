//! Creating, assigning and editing tasks.

use std::collections::BTreeSet;

use hcc_proto::{Code, Result, limits, pb};
use serde_json::json;
use uuid::Uuid;

use crate::{
    domain::{
        input,
        tasks::{DEFAULT_PRIORITY, Task, TaskKey, TaskStatus},
    },
    engine::{
        job::{Caller, Command},
        mail::Draft,
        team,
        turn::Turn,
    },
    store,
    store::numbers::Numbered,
};

/// A new task that passed every check and has no number yet.
struct Checked {
    row: pb::Task,
    parent: Option<Uuid>,
    after: Vec<Uuid>,
}

impl Command for pb::CreateTaskRequest {
    type Reply = pb::CreatedTask;

    async fn run(&self, turn: &mut Turn<'_>, _: &Caller) -> Result<pb::CreatedTask> {
        let checked = turn.check_new_task(&self.task.clone().unwrap_or_default()).await?;
        let task = turn.create_task(checked);
        let wake = turn.tell_assignee(&task, None).and_then(|(sent, _)| sent.wake);
        let assignee_joined = task.row.assignee.as_ref().map(|name| turn.project.roster.get(name).is_some());
        Ok(pb::CreatedTask { task: Some(task.row), assignee_joined, wake })
    }
}

impl Command for pb::DispatchTaskRequest {
    type Reply = pb::Dispatched;

    async fn run(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<pb::Dispatched> {
        let target = turn.view().address(&self.to)?;
        let message = self.message.as_deref().map(|text| input::filled("message", text, limits::BODY)).transpose()?;
        let project = turn.project.id;
        let held = store::tasks::current(turn.db().await?, project, &target).await?;
        let (task, previous_assignee) = match (self.id, &self.task) {
            (Some(id), None) => turn.reassign(id, &target, self.force, caller).await?,
            (None, Some(new)) => {
                let checked =
                    turn.check_new_task(&pb::NewTask { assignee: Some(target.clone()), ..new.clone() }).await?;
                (turn.create_task(checked), None)
            }
            _ => return Err(Code::BadArgs.because("dispatch needs either a task's id or a title")),
        };
        turn.record(
            "task.dispatched",
            Some(task.key),
            json!({"target": target, "previous_assignee": previous_assignee}),
        );
        let (sent, message) = turn.tell_assignee(&task, message).unwrap_or_default();
        Ok(pb::Dispatched {
            blocked_by_task: held.map(|held| held.key.number).filter(|held| *held != task.key.number),
            assignee_joined: turn.project.roster.get(&target).is_some(),
            task: Some(task.row),
            target,
            message_id: sent.message.unwrap_or_default().id,
            wake: sent.wake,
            message,
            previous_assignee,
        })
    }
}

impl Command for pb::EditTaskRequest {
    type Reply = pb::Task;

    async fn run(&self, turn: &mut Turn<'_>, _: &Caller) -> Result<pb::Task> {
        let task = turn.task(self.id).await?;
        let fields = store::tasks::Fields {
            title: self.title.as_ref().map(|title| input::filled("title", title.trim(), limits::TITLE)).transpose()?,
            body: self.body.as_ref().map(|body| input::any("task body", body, limits::BODY)).transpose()?,
            priority: self.priority,
        };
        let added = turn.prerequisites(&self.add_after, Some(task.key)).await?;
        let removed = turn.prerequisites(&self.remove_after, None).await?;
        limits::check_items("dependencies", task.row.after.len() + added.len())?;

        let (project, uuid) = (turn.project.id, task.key.uuid);
        turn.node.store.put_task_fields(project, uuid, fields, turn.node.now.wall_ms);
        removed.iter().for_each(|after| turn.node.store.delete_dependency(uuid, after.key.uuid));
        added.iter().for_each(|after| turn.node.store.put_dependency(project, uuid, after.key.uuid));
        turn.project.version += 1;
        let payload = json!({
            "title": self.title,
            "body_changed": self.body.is_some(),
            "priority": self.priority,
            "after": self.add_after,
            "not_after": self.remove_after,
        });
        turn.record("task.edited", Some(task.key), payload);
        Ok(turn.task(self.id).await?.row)
    }
}

impl Command for pb::StartTeamRequest {
    type Reply = pb::Team;

    async fn run(&self, turn: &mut Turn<'_>, _: &Caller) -> Result<pb::Team> {
        let spec = self.spec.clone().unwrap_or_default();
        let parent = turn.task(spec.parent_id).await?;
        let (existing, _) = store::tasks::children(turn.db().await?, parent.key.uuid).await?;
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
            checked.push(turn.check_new_task(&new).await?);
        }
        let mut children = Vec::new();
        for checked in checked {
            let child = turn.create_task(checked);
            turn.tell_assignee(&child, None);
            children.push(child.row);
        }
        let numbers: Vec<_> = children.iter().map(|child| child.id).collect();
        turn.record("team.started", Some(parent.key), json!({"child_tasks": numbers}));
        Ok(pb::Team { parent: Some(parent.row), children })
    }
}

impl Turn<'_> {
    pub async fn task(&mut self, number: i64) -> Result<Task> {
        let project = self.project.id;
        store::tasks::get(self.db().await?, project, number).await
    }

    pub async fn task_key(&mut self, number: Option<i64>) -> Result<Option<TaskKey>> {
        let Some(number) = number else { return Ok(None) };
        Ok(Some(self.task(number).await?.key))
    }

    async fn check_new_task(&mut self, new: &pb::NewTask) -> Result<Checked> {
        let mut row = pb::Task {
            title: input::filled("title", new.title.trim(), limits::TITLE)?.into(),
            body: input::any("task body", &new.body, limits::BODY)?.into(),
            status: TaskStatus::Pending.to_string(),
            assignee: new.assignee.as_deref().map(|to| self.view().address(to)).transpose()?,
            parent_id: new.parent_id,
            team_role: input::label("role", new.team_role.as_deref())?,
            priority: new.priority.unwrap_or(DEFAULT_PRIORITY),
            created_by: self.me(),
            created_at: self.node.now.seconds(),
            updated_at: self.node.now.seconds(),
            ..pb::Task::default()
        };
        let mut parent = None;
        if let Some(number) = new.parent_id {
            let task = self.task(number).await?;
            task.check_open()?;
            parent = Some(task.key);
        }
        // The parent will wait for the new task, so whatever that waits for must not wait for the parent.
        let after = self.prerequisites(&new.after, parent).await?;
        row.after = after.iter().map(|task| task.key.number).collect();
        row.ready = after.iter().all(|task| task.status == TaskStatus::Done);
        Ok(Checked {
            row,
            parent: parent.map(|parent| parent.uuid),
            after: after.iter().map(|task| task.key.uuid).collect(),
        })
    }

    /// The tasks with these numbers, none of which may wait for `dependent`.
    async fn prerequisites(&mut self, numbers: &[i64], dependent: Option<TaskKey>) -> Result<Vec<Task>> {
        limits::check_items("dependencies", numbers.len())?;
        let mut tasks = Vec::new();
        for number in numbers.iter().collect::<BTreeSet<_>>() {
            let mut task = self.task(*number).await?;
            task.row.body = String::new();
            tasks.push(task);
        }
        let uuids: Vec<_> = tasks.iter().map(|task| task.key.uuid).collect();
        if let Some(dependent) = dependent
            && store::tasks::any_waits_for(self.db().await?, &uuids, dependent.uuid).await?
        {
            let why = format!("that --after would make a cycle through task #{}", dependent.number);
            return Err(Code::BadState.because(why).with("task_id", dependent.number));
        }
        Ok(tasks)
    }

    fn create_task(&mut self, Checked { row, parent, after }: Checked) -> Task {
        let key = TaskKey { uuid: Uuid::now_v7(), number: self.next_number(Numbered::Task) };
        let task = Task {
            key,
            status: TaskStatus::Pending,
            claim: None,
            row: pb::Task { id: key.number, uuid: key.uuid.to_string(), ..row },
        };
        self.node.store.put_new_task(self.project.id, &task, parent, self.node.now.wall_ms, self.node.now.wall_ms);
        after.into_iter().for_each(|after| self.node.store.put_dependency(self.project.id, key.uuid, after));
        self.project.version += 1;
        let pb::Task { title, assignee, priority, parent_id, team_role, after, .. } = &task.row;
        let payload = json!({
            "title": title,
            "assignee": assignee,
            "priority": priority,
            "parent_id": parent_id,
            "team_role": team_role,
            "after": after,
        });
        self.record("task.created", Some(key), payload);
        task
    }

    /// Returns the task and its assignee until now.
    async fn reassign(
        &mut self,
        number: i64,
        target: &str,
        force: bool,
        caller: &Caller,
    ) -> Result<(Task, Option<String>)> {
        let mut task = self.task(number).await?;
        task.check_open()?;
        let rival = task.owner_other_than(target).map(String::from);
        if rival.is_some() && !force {
            self.tell_owner_if_refused(&task, "dispatch", task.check_owner(&self.me())).await?;
        }
        let previous_assignee = task.row.assignee.replace(target.into());
        let (status, owner) = if task.row.owner.as_deref() == Some(target) {
            (task.status, Some(target.into()))
        } else {
            (TaskStatus::Pending, None)
        };
        self.move_task(&mut task, status, owner, caller);
        if task.claim.is_some() {
            self.node.store.put_task_state(self.project.id, &task, self.node.now.wall_ms);
        }
        if let Some(rival) = rival {
            self.free_locks_of_task(task.key, "task_reassigned");
            self.notify(
                &rival,
                "task.takeover",
                &format!("Task #{number} was given to {} by {}", hcc_proto::address::name(target), self.my_name()),
                Some(task.key),
            );
        }
        Ok((task, previous_assignee))
    }

    /// Returns the message and its text.
    fn tell_assignee(&mut self, task: &Task, message: Option<&str>) -> Option<(pb::Sent, String)> {
        let to = task.row.assignee.as_deref()?;
        let body =
            message.map_or_else(|| format!("Task #{} assigned: {}", task.key.number, task.row.title), String::from);
        let sent = self.post(Draft { to, kind: "task", body: &body, task: Some(task.key), answers: None });
        Some((sent, body))
    }
}
