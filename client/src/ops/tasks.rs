//! Creating, reading, claiming and updating tasks.

use hcc_proto::{Result, pb};
use serde_json::json;

use crate::{
    ops::client::Client,
    output::{Output, with},
    text::{
        mail::wake_fields,
        tasks::{assigned, changed, each_in_full, in_full, task_table},
    },
};

/// How many tasks a list shows by default.
pub const LISTED: usize = 50;

pub async fn create(client: &mut Client, task: pb::NewTask) -> Result<Output> {
    let created = client.call(pb::CreateTaskRequest { call: None, task: Some(task) }).await?;
    let text = assigned(created.task.as_ref(), created.assignee_joined != Some(false), created.wake.as_deref());
    Ok(Output::new(with(&created, wake_fields(created.wake.as_deref())), text))
}

pub async fn show(client: &mut Client, id: i64) -> Result<Output> {
    let task = client.call(pb::GetTaskRequest { call: None, id }).await?;
    Ok(Output::new(&task, in_full(&task)))
}

pub async fn list(client: &mut Client, request: pb::ListTasksRequest, limit: usize) -> Result<Output> {
    let tasks = client.list(request, limit).await?;
    Ok(Output::new(&tasks.rows, task_table(&tasks.rows) + tasks.footer()))
}

pub async fn claim(client: &mut Client, ids: Vec<i64>, force: bool) -> Result<Output> {
    let several = ids.len() > 1;
    let tasks = client.call(pb::ClaimTasksRequest { call: None, ids, force }).await?.rows;
    let text = each_in_full(&tasks);
    Ok(if several { Output::new(tasks, text) } else { Output::new(tasks.first(), text) })
}

/// Claims up to `count` ready tasks. Without `force`, a caller that holds a task gets that one instead.
pub async fn next(client: &mut Client, count: u32, force: bool) -> Result<Output> {
    let next = client.call(pb::NextTasksRequest { call: None, count, force }).await?;
    let current = next.current.is_some();
    let tasks: Vec<_> = next.current.into_iter().chain(next.tasks).collect();
    let text = match (&tasks[..], &next.taken[..]) {
        ([], []) => "no task is ready".into(),
        ([], taken) => format!("no task is ready; others hold:\n{}", task_table(taken)),
        _ => format!("{}{}", if current { "you hold a task already\n" } else { "" }, each_in_full(&tasks)),
    };
    let data = match tasks.first() {
        _ if count > 1 => json!({"current": current, "tasks": tasks}),
        Some(task) if current => with(task, json!({"current": true})),
        task => json!(task),
    };
    Ok(Output::new(data, text))
}

pub async fn take_over(client: &mut Client, request: pb::TakeOverTaskRequest) -> Result<Output> {
    let task = client.call(request).await?;
    Ok(Output::new(&task, in_full(&task)))
}

pub async fn update(client: &mut Client, request: pb::UpdateTaskRequest) -> Result<Output> {
    client.call(request).await.map(changed)
}
