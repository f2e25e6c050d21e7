//! Claims tasks and takes them over, and writes any change of a task's status or owner.

use std::collections::HashSet;

use hcc_proto::{Code, Result, limits, pb};
use serde_json::{Value, json};

use crate::{
    domain::{
        ids::{PeerId, RequestId},
        input,
        locks::LockRequest,
        peers::Peer,
        tasks::{DEFAULT_STALE_AFTER_SEC, Policy, Task, TaskStatus, claims::TaskClaim},
    },
    engine::{
        commands::{Caller, Command, grants, mail, mail::OWNER_CONFLICT, offers, tasks},
        transaction::project::ProjectTx,
    },
    store::{read, read::tasks::StoredTask, write},
};

/// The most tasks that one call claims.
const MAX_CLAIMED: usize = 50;
/// When no task is ready, `task next` looks at this many open tasks to say who has them.
const TAKEN_SHOWN: usize = 20;

/// Returns the tasks that this request has already claimed, so that it never claims twice. On a joiner, the home's
/// grant may have arrived even though its answer did not.
fn already_claimed(tx: &mut ProjectTx, caller: &Caller) -> Result<Vec<pb::Task>> {
    let mut tasks = tx.store().all(read::tasks::claimed_by(caller.request))?;
    tasks.iter_mut().for_each(|task| task.provisional |= tx.authority().awaits_sync_after_restore());
    Ok(tasks)
}

impl Command for pb::ClaimTasksRequest {
    type Reply = pb::TaskList;

    fn tasks_in(reply: &mut pb::TaskList) -> Vec<&mut pb::Task> {
        reply.rows.iter_mut().collect()
    }

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::TaskList> {
        check_count(self.ids.len())?;
        let claimed = already_claimed(tx, caller)?;
        let (me, mut seen, mut wanted) = (tx.me(), HashSet::new(), Vec::new());
        for number in self.ids.iter().filter(|number| seen.insert(**number)) {
            let task = tasks::find(tx, *number)?.task;
            // A worker that loses a race stays a worker, so this counts even if the claim is refused.
            offers::note_request(tx, false);
            tell_owner_if_refused(tx, &task, "claim", task.check_claim(&me, self.force))?;
            wanted.push(task);
        }
        caller.check_may_grant()?;
        let mut rows = Vec::new();
        for task in wanted {
            if let Some(row) = claimed.iter().find(|row| row.id == task.key.number) {
                rows.push(row.clone());
                continue;
            }
            let mut payload = json!({"force": self.force});
            if let Some(owner) = task.owner_other_than(&me) {
                payload["owner_evidence_state"] =
                    tx.project().roster.get(owner).map(|it| it.evidence().to_string()).into();
            }
            rows.push(claim(tx, task, "task.claimed", payload, caller)?);
        }
        Ok(pb::TaskList { rows, next: String::new() })
    }
}

impl Command for pb::NextTasksRequest {
    type Reply = pb::NextTasksReply;

    fn tasks_in(reply: &mut pb::NextTasksReply) -> Vec<&mut pb::Task> {
        reply.current.iter_mut().chain(&mut reply.tasks).chain(&mut reply.taken).collect()
    }

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::NextTasksReply> {
        let (project, me, count) = (tx.id(), tx.me(), check_count(self.count as usize)?);
        tx.register_caller();
        offers::note_request(tx, true);
        let mut reply = pb::NextTasksReply { tasks: already_claimed(tx, caller)?, ..pb::NextTasksReply::default() };
        if !reply.tasks.is_empty() {
            return Ok(reply);
        }
        if !self.force
            && let Some(held) = tx.store().optional(read::tasks::current(project, &me))?
            && held.task.status != TaskStatus::Review
        {
            let provisional = held.row.provisional || tx.authority().awaits_sync_after_restore();
            return Ok(pb::NextTasksReply { current: Some(pb::Task { provisional, ..held.row }), ..reply });
        }
        let mut numbers = tx.store().all(read::tasks::ready(project, Some(&me), count))?;
        numbers.extend(tx.store().all(read::tasks::ready(project, None, count - numbers.len()))?);
        if numbers.is_empty() {
            let open = tx.store().all(read::tasks::first_open(project, TAKEN_SHOWN))?;
            let taken = open.into_iter().filter(|task| task.owner.is_some());
            reply.taken = taken.map(|task| pb::Task { body: String::new(), ..task }).collect();
        }
        for number in numbers {
            let task = tasks::find(tx, number)?.task;
            reply.tasks.push(claim(tx, task, "task.claimed", json!({"force": false}), caller)?);
        }
        Ok(reply)
    }
}

impl Command for pb::TakeOverTaskRequest {
    type Reply = pb::Task;

    fn tasks_in(reply: &mut pb::Task) -> Vec<&mut pb::Task> {
        vec![reply]
    }

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::Task> {
        let reason = input::filled("reason", &self.reason, limits::TITLE)?;
        let policy =
            self.policy.as_deref().map(|policy| input::word("policy", policy)).transpose()?.unwrap_or_default();
        let policy = if self.force { Policy::Any } else { policy };
        let stale_after_sec =
            input::seconds("stale-after time", self.stale_after_sec.unwrap_or(DEFAULT_STALE_AFTER_SEC), 0)?;
        if let Some(claimed) = already_claimed(tx, caller)?.pop() {
            return Ok(claimed);
        }
        let task = tasks::find(tx, self.id)?.task;
        offers::note_request(tx, false);

        let owner_stale = task.owner.as_ref().is_some_and(|owner| tx.view().is_stale(owner, stale_after_sec));
        let owner = task.owner.as_ref().and_then(|owner| tx.project().roster.get(owner));
        let mut evidence = json!({
            "owner_stale": owner_stale,
            "owner_age_sec": owner.map(|owner| owner.age_sec(tx.now())),
            "owner_evidence_state": owner.map(|owner| owner.evidence().to_string()),
            "owner_evidence_reason": owner.map(Peer::evidence_reason),
            "stale_after_sec": stale_after_sec,
        });
        if let Err(mut failure) = task.check_takeover(&tx.me(), policy, owner_stale) {
            failure.extras.extend(evidence.as_object().cloned().unwrap_or_default());
            return Err(failure);
        }
        caller.check_may_grant()?;
        let is_partners = task.owner.as_ref().is_some_and(|owner| !owner.is_local());
        if is_partners && tx.authority().decider().is_none() && policy != Policy::Any {
            let why = "its owner is on the other node, which is cut off, and may be at work on it; --force takes it";
            return Err(Code::HomeUnreachable.because(format!("task #{} stays where it is: {why}", self.id)));
        }
        evidence["reason"] = reason.into();
        evidence["policy"] = policy.to_string().into();
        claim(tx, task, "task.takeover", evidence, caller)
    }
}

/// Writes the rows that give a task this status and owner, and fails the lock waits that this makes pointless. Returns
/// the updated task.
pub fn move_task(
    tx: &mut ProjectTx,
    old: Task,
    status: TaskStatus,
    owner: Option<PeerId>,
    request: RequestId,
) -> Result<StoredTask> {
    let (project, now, key) = (tx.id(), tx.now(), old.key);
    let (claim_id, decided_by) = (tx.authority().grant_id(request), tx.authority().decider());
    let changes_hands = old.owner != owner;
    let mut task = Task { status, owner, ..old.clone() };

    let store = tx.task_store();
    if old.status.is_finished() {
        write::tasks::delete_endings(store, key.uuid);
    }
    if changes_hands {
        if old.claim.is_some() {
            write::tasks::delete_claims(store, key.uuid);
        }
        task.claim = None;
        if let Some(owner) = task.owner.clone() {
            let claim = TaskClaim { request: claim_id, owner, decided_by, claimed_at: now, finished: false };
            write::tasks::put_claim(store, project, key.uuid, &claim);
            task.claim = Some(claim_id);
        }
    }
    match status {
        _ if status.is_finished() => write::tasks::put_ending(store, project, &task, request, now),
        // A new claim implies the status `claimed`, so it needs no row for that.
        TaskStatus::Claimed if changes_hands => {}
        _ if task.claim.is_some() => write::tasks::put_claim_state(store, project, &task, now),
        _ => write::tasks::put_state(store, project, &task, now),
    }

    let waits_in_vain = |request: &LockRequest| {
        request.terms.task == Some(key)
            && (status.is_finished() || task.owner_other_than(&request.terms.owner).is_some())
    };
    let why = format!("task #{} finished or changed hands during the wait", key.number);
    tx.fail_waiters(waits_in_vain, &Code::BadState.because(why));

    let mut moved = tasks::read_back(tx, key)?;
    moved.row.provisional |=
        task.claim.is_some() && !status.is_finished() && tx.authority().awaits_sync_after_restore();
    Ok(moved)
}

/// Makes the acting peer the task's owner. A previous owner is told, and the task's locks go to the new one.
fn claim(tx: &mut ProjectTx, task: Task, event: &str, mut payload: Value, caller: &Caller) -> Result<pb::Task> {
    let (me, key) = (tx.me(), task.key);
    let previous = task.owner_other_than(&me).cloned();
    let why = payload["reason"].as_str().map(|reason| format!(": {reason}")).unwrap_or_default();
    payload["previous_owner"] = json!(previous);
    payload["previous_assignee"] = json!(task.assignee);
    if !task.status.keeps_summary_in(TaskStatus::Claimed) {
        let (project, now) = (tx.id(), tx.now());
        write::tasks::put_summary(tx.task_store(), project, key.uuid, "", now);
    }
    let claimed = move_task(tx, task, TaskStatus::Claimed, Some(me.clone()), caller.request)?;
    tx.record(event, Some(key), payload);
    if let Some(previous) = previous {
        grants::move_locks_of_task(tx, key.uuid, caller.request);
        let body = format!("Task #{} taken over by {}{why}", key.number, me.name());
        mail::notify(tx, &previous, "task.takeover", &body, Some(key));
    }
    Ok(claimed.row)
}

/// Passes on the outcome of a check. If the check failed because another peer owns the task, that owner is told.
pub fn tell_owner_if_refused<T>(tx: &mut ProjectTx, task: &Task, action: &str, outcome: Result<T>) -> Result<T> {
    match (outcome, &task.owner) {
        (Err(failure), Some(owner)) if failure.code == Code::TaskOwned => {
            let body = format!("{} tried to {action} task #{}, which you own", tx.me().name(), task.key.number);
            mail::notify_once(tx, owner, OWNER_CONFLICT, &body, Some(task.key))?;
            Err(failure.with("action", action).with("notify_owner", true).with("notified", true))
        }
        (outcome, _) => outcome,
    }
}

fn check_count(count: usize) -> Result<usize> {
    match count {
        0 => Err(Code::BadArgs.because("name at least one task")),
        1..=MAX_CLAIMED => Ok(count),
        _ => Err(Code::TooLarge
            .because(format!("{count} tasks are over the limit of {MAX_CLAIMED} at once"))
            .with("limit", MAX_CLAIMED)),
    }
}
