//! Sets a task's status, ends its review, and reopens it.

use hcc_proto::{Code, Result, limits, pb, text};
use serde_json::json;

use crate::{
    domain::{ids::PeerId, input, locks::lifetime::Cause, mail::EVERYONE, tasks::TaskStatus},
    engine::{
        commands::{Caller, Command, grants, mail, mail::Draft, offers, task_moves, task_notices, tasks},
        transaction::project::ProjectTx,
    },
    store::{read, read::tasks::StoredTask, write},
};

/// The most locks that the reply to finishing a task lists as still held.
const STILL_HELD_SHOWN: usize = 50;

/// Sets a task's status.
#[derive(Clone)]
pub struct UpdateTask {
    pub request: pb::UpdateTaskRequest,
    /// Whether the caller's token allows force against another peer.
    pub is_admin: bool,
}

impl Command for UpdateTask {
    type Reply = pb::Task;

    fn tasks_in(reply: &mut pb::Task) -> Vec<&mut pb::Task> {
        vec![reply]
    }

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::Task> {
        let pb::UpdateTaskRequest { id, status, summary, body, to, force, .. } = &self.request;
        let status: TaskStatus = input::word("status", status)?;
        let summary = input::any("summary", summary.as_deref().unwrap_or_default(), limits::BODY)?;
        let body = body.as_deref().map(|body| input::filled("message", body, limits::BODY)).transpose()?;
        let to = mail::recipient(tx, to.as_deref().unwrap_or(EVERYONE))?;
        let stored = tasks::find_as_seen(tx, *id, self.request.seen.as_ref())?;
        let (me, task) = (tx.me(), stored.task.clone());
        let (_, open_children) = tx.store().one(read::tasks::children(task.key.uuid))?;
        let may_override =
            *force && (status.is_finished() || status == TaskStatus::Pending) && self.is_admin && tx.is_a_person();
        let overridden = task.owner_other_than(&me).filter(|_| may_override);
        let owner = task.owner_after_update(overridden.unwrap_or(&me), status, open_children, *force);
        if owner.as_ref().is_err_and(|failure| failure.code == Code::TaskOwned) {
            tx.authority().check_synced_after_restore(Code::PartnerUnreachable, "it may not know of your claim")?;
        }
        let owner = task_moves::tell_owner_if_refused(tx, &task, "update", owner)?;
        if owner.is_some() && owner != task.owner {
            caller.check_may_grant()?;
        }

        let moved = set_status(tx, stored, status, owner, summary, caller)?;
        if let Some(owner) = overridden {
            let body = format!("Task #{id} was set to {status} by {}, so stop working on it", me.name());
            mail::notify(tx, owner, "task.takeover", &body, Some(task.key));
        }
        if let Some(body) = body {
            mail::send(tx, &to, Draft { kind: "task.update", body, task: Some(task.key), answers: None })?;
        }
        Ok(moved)
    }
}

impl Command for pb::ApproveTaskRequest {
    type Reply = pb::Task;

    fn tasks_in(reply: &mut pb::Task) -> Vec<&mut pb::Task> {
        vec![reply]
    }

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::Task> {
        let stored = tasks::find_as_seen(tx, self.id, self.seen.as_ref())?;
        let task = stored.task.clone();
        task.check_in_review()?;
        task.check_subtasks(tx.store().one(read::tasks::children(task.key.uuid))?.1)?;
        tx.record("task.approved", Some(task.key), json!({"owner": task.owner}));
        let approved = set_status(tx, stored, TaskStatus::Done, task.owner.clone(), "", caller)?;
        if let Some(owner) = &task.owner {
            let body = format!("Task #{} was approved by {}", self.id, tx.me().name());
            mail::notify(tx, owner, mail::APPROVED, &body, Some(task.key));
        }
        Ok(approved)
    }
}

impl Command for pb::RejectTaskRequest {
    type Reply = pb::Task;

    fn tasks_in(reply: &mut pb::Task) -> Vec<&mut pb::Task> {
        vec![reply]
    }

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::Task> {
        let reason = input::filled("reason", &self.reason, limits::BODY)?;
        let stored = tasks::find_as_seen(tx, self.id, self.seen.as_ref())?;
        let task = stored.task.clone();
        task.check_in_review()?;
        tx.record("task.rejected", Some(task.key), json!({"owner": task.owner}));
        let status = if task.owner.is_some() { TaskStatus::Running } else { TaskStatus::Pending };
        let before =
            stored.row.summary.as_ref().map(|summary| format!("\nThe result was: {summary}")).unwrap_or_default();
        let summary = format!("Rejected: {reason}{before}");
        let summary = text::clip(&summary, limits::BODY.bytes);
        let rejected = set_status(tx, stored, status, task.owner.clone(), &summary, caller)?;
        if let Some(owner) = &task.owner {
            let body = format!("Task #{} was rejected by {}, and is yours again: {reason}", self.id, tx.me().name());
            mail::notify(tx, owner, "task.rejected", &text::clip(&body, limits::BODY.bytes), Some(task.key));
        }
        Ok(rejected)
    }
}

impl Command for pb::ReopenTaskRequest {
    type Reply = pb::Task;

    fn tasks_in(reply: &mut pb::Task) -> Vec<&mut pb::Task> {
        vec![reply]
    }

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::Task> {
        let reason = self.reason.as_deref().map(|reason| input::any("reason", reason, limits::TITLE)).transpose()?;
        let stored = tasks::find_as_seen(tx, self.id, self.seen.as_ref())?;
        let task = stored.task.clone();
        if !task.status.is_finished() {
            return Err(Code::BadState.because(format!("task #{} is {}, not finished", self.id, task.status)));
        }
        let payload =
            json!({"reason": reason, "previous_status": task.status.to_string(), "previous_owner": task.owner});
        write_summary(tx, &stored, TaskStatus::Pending, reason.unwrap_or_default());
        let (project, now) = (tx.id(), tx.now());
        write::tasks::put_reopened(tx.task_store(), project, task.key.uuid, now);
        let reopened = task_moves::move_task(tx, task, TaskStatus::Pending, None, caller.request)?;
        tx.record("task.reopened", Some(reopened.task.key), payload);
        task_notices::announce_ready(tx, &[], &[reopened.task.key.uuid])?;
        Ok(reopened.row)
    }
}

/// Moves a task that has passed every check, frees its locks if it is over, and tells those who wait for it.
fn set_status(
    tx: &mut ProjectTx,
    old: StoredTask,
    status: TaskStatus,
    owner: Option<PeerId>,
    summary: &str,
    caller: &Caller,
) -> Result<pb::Task> {
    let (key, has_moved) = (old.task.key, old.task.status != status);
    write_summary(tx, &old, status, summary);
    let mut moved = task_moves::move_task(tx, old.task, status, owner, caller.request)?;
    tx.record(&format!("task.{status}"), Some(key), json!({"summary": summary}));
    if status.is_finished() {
        grants::end_for(tx, Cause::TaskFinished(key.uuid));
        task_notices::announce_ready(tx, &[key.uuid], &[])?;
        let holder = moved.task.owner.clone().unwrap_or(tx.me());
        let locks = tx.project().locks.of_owner(&holder).take(STILL_HELD_SHOWN);
        moved.row.still_held = locks.map(|lock| lock.resource.text.clone()).collect();
    } else if status == TaskStatus::Pending {
        grants::end_for(tx, Cause::TaskGivenUp(key.uuid));
    }
    if has_moved {
        task_notices::tell_creator(tx, &moved)?;
    }
    if has_moved && (status.is_finished() || status == TaskStatus::Review) {
        offers::note_progress(tx);
    }
    Ok(moved.row)
}

/// Stores a new summary, or removes the old one if it will not hold in the `next` status.
fn write_summary(tx: &mut ProjectTx, old: &StoredTask, next: TaskStatus, summary: &str) {
    let is_outdated = old.row.summary.is_some() && !old.task.status.keeps_summary_in(next);
    if !summary.trim().is_empty() || is_outdated {
        let (project, now) = (tx.id(), tx.now());
        write::tasks::put_summary(tx.task_store(), project, old.task.key.uuid, summary.trim(), now);
    }
}
