//! Changes of a task's status and owner.

use std::collections::HashSet;

use hcc_proto::{Code, Result, address, limits, pb};
use serde_json::{Value, json};

use crate::{
    domain::{
        input,
        input::EVERYONE,
        locks::settle::TaskClaim,
        tasks::{DEFAULT_STALE_AFTER_SEC, Policy, Task, TaskStatus},
    },
    engine::{
        job::{Caller, Command},
        mail::Draft,
        turn::Turn,
    },
    store,
    store::tasks::Filter,
};

/// The most tasks that one call claims.
const MAX_CLAIMED: usize = 50;
const TAKEN_SHOWN: u32 = 20;

impl Command for pb::ClaimTasksRequest {
    type Reply = pb::TaskList;

    async fn run(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<pb::TaskList> {
        check_count(self.ids.len())?;
        let (mut tasks, mut seen) = (Vec::new(), HashSet::new());
        for id in self.ids.iter().filter(|id| seen.insert(**id)) {
            let task = turn.task(*id).await?;
            turn.tell_owner_if_refused(&task, "claim", task.check_claim(&turn.me(), self.force)).await?;
            tasks.push(task);
        }
        caller.check_may_grant()?;
        let rows = tasks.into_iter().map(|task| {
            let mut payload = json!({"force": self.force});
            if let Some(owner) = task.row.owner.as_ref().filter(|owner| **owner != turn.me()) {
                let evidence = turn.project.roster.get(owner).map(|owner| owner.evidence().to_string());
                payload["owner_evidence_state"] = evidence.into();
            }
            turn.claim(task, "task.claimed", payload, caller)
        });
        Ok(pb::TaskList { rows: rows.collect(), next: String::new() })
    }
}

impl Command for pb::NextTasksRequest {
    type Reply = pb::NextTasksReply;

    async fn run(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<pb::NextTasksReply> {
        let (project, me, count) = (turn.project.id, turn.me(), check_count(self.count as usize)?);
        turn.admit();
        let db = turn.db().await?;
        let mut reply = pb::NextTasksReply::default();
        if !self.force
            && let Some(held) = store::tasks::current(db, project, &me).await?
        {
            let provisional = held.row.provisional || turn.node.doubts_its_backup();
            return Ok(pb::NextTasksReply { current: Some(pb::Task { provisional, ..held.row }), ..reply });
        }
        let mut numbers = store::tasks::ready(db, project, Some(&me), count).await?;
        numbers.extend(store::tasks::ready(db, project, None, count - numbers.len()).await?);
        if numbers.is_empty() {
            let open = Filter { status: None, peer: None, finished_too: false, parent: None };
            let listed = store::tasks::list(db, project, &open, &pb::Page::first(TAKEN_SHOWN)).await?.rows.into_iter();
            reply.taken = listed
                .filter(|task| task.owner.is_some())
                .map(|task| pb::Task { body: String::new(), ..task })
                .collect();
        }
        for number in numbers {
            let task = turn.task(number).await?;
            reply.tasks.push(turn.claim(task, "task.claimed", json!({"force": false}), caller));
        }
        Ok(reply)
    }
}

impl Command for pb::TakeOverTaskRequest {
    type Reply = pb::Task;

    async fn run(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<pb::Task> {
        let reason = input::filled("reason", &self.reason, limits::TITLE)?;
        let policy =
            self.policy.as_deref().map(|policy| input::word("policy", policy)).transpose()?.unwrap_or_default();
        let policy = if self.force { Policy::Any } else { policy };
        let stale_after_sec =
            input::seconds("stale-after time", self.stale_after_sec.unwrap_or(DEFAULT_STALE_AFTER_SEC), 0)?;
        let task = turn.task(self.id).await?;

        let owner_stale = task.row.owner.as_ref().is_some_and(|owner| turn.view().is_stale(owner, stale_after_sec));
        let owner = task.row.owner.as_ref().and_then(|owner| turn.project.roster.get(owner));
        let mut evidence = json!({
            "owner_stale": owner_stale,
            "owner_age_sec": owner.map(|owner| owner.age_sec(turn.now_ms())),
            "owner_evidence_state": owner.map(|owner| owner.evidence().to_string()),
            "owner_evidence_reason": owner.map(|owner| owner.evidence_reason()),
            "stale_after_sec": stale_after_sec,
        });
        if let Err(mut failure) = task.check_takeover(&turn.me(), policy, owner_stale) {
            failure.extras.extend(evidence.as_object().cloned().unwrap_or_default());
            return Err(failure);
        }
        caller.check_may_grant()?;
        let is_partners = task.row.owner.as_deref().is_some_and(|owner| !address::is_local(owner));
        if is_partners && turn.decider().is_none() && policy != Policy::Any {
            let why = "its owner is on the other node, which is cut off, and may be at work on it; --force takes it";
            return Err(Code::HomeUnreachable.because(format!("task #{} stays where it is: {why}", self.id)));
        }
        (evidence["reason"], evidence["policy"]) = (reason.into(), policy.to_string().into());
        Ok(turn.claim(task, "task.takeover", evidence, caller))
    }
}

impl Command for pb::UpdateTaskRequest {
    type Reply = pb::Task;

    async fn run(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<pb::Task> {
        let status: TaskStatus = input::word("status", &self.status)?;
        let summary = input::any("summary", self.summary.as_deref().unwrap_or_default(), limits::BODY)?;
        let body = self.body.as_deref().map(|body| input::filled("message", body, limits::BODY)).transpose()?;
        let to = turn.recipient(self.to.as_deref().unwrap_or(EVERYONE))?;
        let mut task = turn.task(self.id).await?;
        let (_, open_children) = store::tasks::children(turn.db().await?, task.key.uuid).await?;
        let owner = task.owner_after_update(&turn.me(), status, open_children, self.force);
        if owner.as_ref().is_err_and(|failure| failure.code == Code::TaskOwned) {
            turn.node.check_backup_is_not_doubted(Code::PartnerUnreachable, "it may not know of your claim")?;
        }
        let owner = turn.tell_owner_if_refused(&task, "update", owner).await?;
        if owner.is_some() && owner != task.row.owner {
            caller.check_may_grant()?;
        }

        turn.move_task(&mut task, status, owner, caller);
        turn.record(&format!("task.{status}"), Some(task.key), json!({"summary": summary}));
        if status.is_finished() {
            turn.free_locks_of_task(task.key, "task_finished");
        } else if status == TaskStatus::Pending {
            turn.free_locks_of_task(task.key, "task_given_up");
        }
        if let Some(body) = body {
            turn.post(Draft { to: &to, kind: "task.update", body, task: Some(task.key), answers: None });
        }
        Ok(task.row)
    }
}

impl Command for pb::ReopenTaskRequest {
    type Reply = pb::Task;

    async fn run(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<pb::Task> {
        let reason = self.reason.as_deref().map(|reason| input::any("reason", reason, limits::TITLE)).transpose()?;
        let mut task = turn.task(self.id).await?;
        if !task.status.is_finished() {
            return Err(Code::BadState.because(format!("task #{} is {}, not finished", self.id, task.status)));
        }
        let payload = json!({"reason": reason, "previous_status": task.row.status, "previous_owner": task.row.owner});
        turn.move_task(&mut task, TaskStatus::Pending, None, caller);
        turn.record("task.reopened", Some(task.key), payload);
        Ok(task.row)
    }
}

impl Turn<'_> {
    pub fn move_task(&mut self, task: &mut Task, status: TaskStatus, owner: Option<String>, caller: &Caller) {
        let (project, now, key) = (self.project.id, self.node.now, task.key);
        if task.status.is_finished() {
            self.node.store.delete_task_endings(key.uuid);
        }
        (task.status, task.row.status, task.row.updated_at) = (status, status.to_string(), now.seconds());
        task.row.completed_at = status.is_finished().then(|| now.seconds());
        let changes_hands = task.row.owner != owner;
        if changes_hands {
            let (request, decided_by) = (self.grant_id(caller.request), self.decider());
            let claim = owner.clone().map(|owner| TaskClaim {
                request,
                owner,
                decided_by,
                claimed_ms: now.wall_ms,
                finished: false,
            });
            if task.claim.is_some() {
                self.node.store.delete_claims(key.uuid);
            }
            claim.iter().for_each(|claim| self.node.store.put_claim(project, key.uuid, claim));
            (task.claim, task.row.provisional) =
                (claim.map(|claim| claim.request), owner.is_some() && decided_by.is_none());
            (task.row.claimed_at, task.row.owner) = (owner.as_ref().map(|_| now.seconds()), owner);
        }
        task.row.provisional |= task.claim.is_some() && !status.is_finished() && self.node.doubts_its_backup();
        let store = &mut self.node.store;
        match (status, task.claim) {
            (TaskStatus::Done | TaskStatus::Abandoned, _) => {
                store.put_task_ending(project, task, caller.request, now.wall_ms)
            }
            // The new claim says as much.
            (TaskStatus::Claimed, _) if changes_hands => {}
            (_, Some(claim)) => store.put_claim_state(project, key.uuid, claim, status, now.wall_ms),
            (_, None) => store.put_task_state(project, task, now.wall_ms),
        }
        self.project.version += 1;
        self.drop_waiters(
            |waiter| {
                waiter.ask.terms.task == Some(key)
                    && (status.is_finished() || task.owner_other_than(&waiter.ask.terms.owner).is_some())
            },
            &Code::BadState.because(format!("task #{} finished or changed hands during the wait", key.number)),
        );
    }

    /// Makes the acting peer the owner. A previous owner is told, and the task's locks follow it.
    fn claim(&mut self, mut task: Task, event: &str, mut payload: Value, caller: &Caller) -> pb::Task {
        let (me, key) = (self.me(), task.key);
        let previous = task.owner_other_than(&me).map(String::from);
        let why = payload["reason"].as_str().map(|reason| format!(": {reason}")).unwrap_or_default();
        (payload["previous_owner"], payload["previous_assignee"]) =
            (previous.clone().into(), task.row.assignee.clone().into());
        task.row.assignee = task.row.assignee.take().map(|_| me.clone());
        self.move_task(&mut task, TaskStatus::Claimed, Some(me.clone()), caller);
        self.record(event, Some(key), payload);
        if let Some(previous) = previous {
            self.move_locks_of_task(key, caller);
            self.notify(
                &previous,
                "task.takeover",
                &format!("Task #{} taken over by {}{why}", key.number, self.my_name()),
                Some(key),
            );
        }
        task.row
    }

    /// Passes on the outcome of a check. An owner learns that another peer wanted its task.
    pub async fn tell_owner_if_refused<T>(&mut self, task: &Task, action: &str, outcome: Result<T>) -> Result<T> {
        match (outcome, &task.row.owner) {
            (Err(failure), Some(owner)) if failure.code == Code::TaskOwned => {
                let body = format!("{} tried to {action} task #{}, which you own", self.my_name(), task.key.number);
                self.notify_once(owner, "task.owner-conflict", &body, Some(task.key)).await?;
                Err(failure.with("action", action).with("notify_owner", true).with("notified", true))
            }
            (outcome, _) => outcome,
        }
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
