//! Creating, reading, claiming and updating tasks.

use std::time::{Duration, Instant};

use hcc_proto::{Result, pb};
use serde_json::json;

use crate::{
    ops::{client::Client, plan::Plan},
    output::{Output, with},
    progress::show_progress,
    text::{
        mail::wake_fields,
        tasks::{assigned, changed, claim_warning, each_in_full, in_full, loaded_table, task_table},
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
    Ok(tasks.output(&tasks.rows, task_table(&tasks.rows)))
}

pub async fn claim(client: &mut Client, ids: Vec<i64>, force: bool) -> Result<Output> {
    let several = ids.len() > 1;
    let tasks = client.call(pb::ClaimTasksRequest { call: None, ids, force }).await?.rows;
    let warnings = tasks.iter().filter_map(claim_warning).map(|warning| format!("\nwarning: {warning}"));
    let text = each_in_full(&tasks) + &String::from_iter(warnings);
    let rows: Vec<_> = tasks.iter().map(|task| with(task, json!({"warning": claim_warning(task)}))).collect();
    Ok(if several { Output::new(rows, text) } else { Output::new(rows.first(), text) })
}

/// Claims up to `count` ready tasks, and waits up to `wait` for one. Without `force`, a caller that holds a task gets
/// that one instead.
pub async fn next(client: &mut Client, count: u32, force: bool, wait: Option<Duration>) -> Result<Output> {
    let (request, end) = (pb::NextTasksRequest { call: None, count, force }, Instant::now() + wait.unwrap_or_default());
    let mut next = client.call(request.clone()).await?;
    if wait.is_some() && next.current.is_none() && next.tasks.is_empty() {
        show_progress("waiting for a task");
    }
    // Another worker may be quicker to claim the task that ended the wait.
    while next.current.is_none() && next.tasks.is_empty() && Instant::now() < end {
        let waiting = |timeout_ms| pb::WaitForTaskRequest { call: None, timeout_ms, force };
        let ended = client.wait(end.saturating_duration_since(Instant::now()), waiting, Some).await?;
        next = client.call(request.clone()).await?;
        if ended.timed_out {
            break;
        }
    }
    let later = if next.will_be_woken { "\nyou will be woken when one is, so you may end your turn" } else { "" };
    let current = next.current.is_some();
    let tasks: Vec<_> = next.current.into_iter().chain(next.tasks).collect();
    let text = match (&tasks[..], &next.taken[..]) {
        ([], []) => format!("no task is ready{later}"),
        ([], taken) => format!("no task is ready; others hold:\n{}{later}", task_table(taken)),
        ([held], _) if current && held.status == "blocked" => {
            format!("you hold a blocked task; `task next --force` claims another\n{}", in_full(held))
        }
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

/// Ends a review. A `reason` rejects the task, and without one it is approved.
pub async fn review(client: &mut Client, id: i64, reason: Option<String>) -> Result<Output> {
    match reason {
        Some(reason) => client.call(pb::RejectTaskRequest { call: None, id, reason, seen: None }).await.map(changed),
        None => client.call(pb::ApproveTaskRequest { call: None, id, seen: None }).await.map(changed),
    }
}

pub async fn load(client: &mut Client, plan: Plan) -> Result<Output> {
    let tasks = client.call(plan.into_request()).await?.tasks;
    Ok(Output::new(&tasks, loaded_table(&tasks)))
}
