//! The bodies of the MCP tools. Each turns its parameters into an operation, and returns the text for the model.

use std::time::Duration;

use hcc_proto::{Code, Result, pb};

use crate::{
    mcp::parameters::*,
    ops::{changes, client::Client, handoffs, locks, mail, notes, plan::Plan, tasks},
    output::Output,
};

/// The longest wait, because providers give up on a tool after about a minute.
const MAX_WAIT_SEC: u32 = 50;

fn wait(seconds: Option<u32>) -> Option<Duration> {
    seconds.map(|seconds| Duration::from_secs(seconds.min(MAX_WAIT_SEC).into()))
}

pub async fn lock_acquire(client: &mut Client, given: LockAcquire) -> Result<String> {
    let LockAcquire { resources, reason, task, scope, shared, wait_seconds } = given;
    let want = pb::Want { resources, reason, task_id: task, scope, shared, ..Default::default() };
    locks::acquire(client, want, wait(wait_seconds)).await.map(Output::into_text)
}

pub async fn lock_release(client: &mut Client, LockRelease { resources, scope, all }: LockRelease) -> Result<String> {
    let output = match (resources.is_empty(), all) {
        (true, true) => locks::release_all(client).await,
        (false, false) => locks::release(client, resources, pb::ReleaseRequest { scope, ..Default::default() }).await,
        _ => Err(Code::BadArgs.because("give either `resources` or `all`")),
    };
    output.map(Output::into_text)
}

pub async fn change_list(client: &mut Client, ChangeList { path, by, uncommitted }: ChangeList) -> Result<String> {
    let request = pb::ListChangesRequest { path, by, uncommitted, ..Default::default() };
    changes::list(client, request, changes::LISTED, false).await.map(Output::into_text)
}

pub async fn task_list(client: &mut Client, TaskList { id, all }: TaskList) -> Result<String> {
    let Some(id) = id else {
        let request = pb::ListTasksRequest { all, ..Default::default() };
        return tasks::list(client, request, tasks::LISTED).await.map(Output::into_text);
    };
    let task = tasks::show(client, id).await?.into_text();
    Ok(task + &handoffs::list(client, Some(id), handoffs::LISTED).await?.into_text())
}

pub async fn task_create(client: &mut Client, given: TaskCreate) -> Result<String> {
    let TaskCreate { title, body, to, priority, parent, after } = given;
    let body = body.unwrap_or_default();
    let task = pb::NewTask { title, body, assignee: to, priority, parent_id: parent, after, team_role: None };
    tasks::create(client, task).await.map(Output::into_text)
}

pub async fn task_claim(client: &mut Client, given: TaskClaim) -> Result<String> {
    let output = match (given.id, given.takeover_reason) {
        (None, None) => tasks::next(client, 1, false, wait(given.wait_seconds)).await,
        (Some(id), None) => tasks::claim(client, vec![id], false).await,
        (Some(id), Some(reason)) => {
            tasks::take_over(client, pb::TakeOverTaskRequest { id, reason, ..Default::default() }).await
        }
        (None, Some(_)) => Err(Code::BadArgs.because("`takeover_reason` needs the task's `id`")),
    };
    output.map(Output::into_text)
}

pub async fn task_update(client: &mut Client, TaskUpdate { id, status, summary }: TaskUpdate) -> Result<String> {
    let request = pb::UpdateTaskRequest { id, status, summary, ..Default::default() };
    tasks::update(client, request).await.map(Output::into_text)
}

pub async fn task_load(client: &mut Client, plan: Plan) -> Result<String> {
    tasks::load(client, plan).await.map(Output::into_text)
}

pub async fn task_review(client: &mut Client, TaskReview { id, approve, reason }: TaskReview) -> Result<String> {
    tasks::review(client, id, (!approve).then(|| reason.unwrap_or_default())).await.map(Output::into_text)
}

pub async fn send_message(client: &mut Client, given: SendMessage) -> Result<String> {
    let SendMessage { to, body, reply_to, wants_reply, wait_seconds, task } = given;
    if to.is_none() && reply_to.is_none() {
        return Err(Code::BadArgs.because("give `to` or `reply_to`"));
    }
    let kind = (wants_reply || wait_seconds.is_some()).then(|| "ask".into());
    let (sent, mut text) =
        mail::send(client, pb::SendRequest { call: None, to, body, kind, task_id: task, reply_to }).await?;
    if let Some((timeout, question)) = wait(wait_seconds).zip(sent.message.as_ref()) {
        text = format!("{text}\n{}", mail::await_reply(client, question.id, timeout).await?.1);
    }
    Ok(Output::new(sent, text).into_text())
}

pub async fn handoff_create(client: &mut Client, given: HandoffCreate) -> Result<String> {
    let HandoffCreate { summary, task, to, tests, risks } = given;
    let request = pb::CreateHandoffRequest {
        summary,
        task_id: task,
        to,
        tests,
        risks,
        changed_files_from_git: true,
        ..Default::default()
    };
    handoffs::create(client, request).await.map(Output::into_text)
}

pub async fn note_get(client: &mut Client, given: NoteGet) -> Result<String> {
    let output = match given.key {
        Some(key) => notes::get(client, key).await,
        None => notes::list(client, notes::LISTED).await,
    };
    output.map(Output::into_text)
}

pub async fn note_set(client: &mut Client, NoteSet { key, value }: NoteSet) -> Result<String> {
    notes::set(client, key, value).await.map(Output::into_text)
}
