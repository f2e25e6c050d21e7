//! Formats tasks as text.

use std::collections::BTreeSet;

use hcc_proto::{address, limits, pb, text::one_line};

use crate::{
    output::Output,
    text::table::{ago, blocks, numbered, or_blank, quote, table},
};

/// Describes a task in one line: its number, status, owner or assignee, and title.
pub fn headline(task: &pb::Task) -> String {
    let who = match (&task.owner, &task.assignee) {
        (Some(owner), _) if task.provisional => format!(", provisionally owned by {owner}"),
        (Some(owner), _) => format!(", owned by {owner}"),
        (None, Some(assignee)) => format!(", assigned to {assignee}"),
        (None, None) => String::new(),
    };
    format!("task #{} ({}{who}): {}", task.id, status(task), one_line(&task.title, limits::TITLE.bytes))
}

pub fn status(task: &pb::Task) -> String {
    if task.ready || task.completed_at.is_some() {
        task.status.clone()
    } else {
        format!("{} after {}", task.status, after(task))
    }
}

fn after(task: &pb::Task) -> String {
    task.after.iter().map(|id| format!("#{id}")).collect::<Vec<_>>().join(" ")
}

/// Returns the output of a command that changed `task`.
pub fn changed(task: pb::Task) -> Output {
    let mut text = headline(&task);
    if !task.still_held.is_empty() {
        let holder = task.owner.as_ref().map_or("you still hold".into(), |owner| format!("{owner} still holds"));
        text += &format!("\n{holder} {}; release what is no longer needed", task.still_held.join(", "));
    }
    Output::new(&task, text)
}

/// Describes a new or dispatched task, and whether its assignee has been told.
pub fn assigned(task: Option<&pb::Task>, assignee_joined: bool, wake: Option<&str>) -> String {
    let Some(task) = task else { return String::new() };
    match wake {
        _ if !assignee_joined => {
            let node = address::split(task.assignee()).1.unwrap_or("this machine");
            format!(
                "{}\n{} has not joined yet; the task waits for that name on {node}",
                headline(task),
                task.assignee()
            )
        }
        Some(wake) => format!("{}\nmail for {}: {}", headline(task), task.assignee(), super::mail::wake_text(wake)),
        None => headline(task),
    }
}

pub fn in_full(task: &pb::Task) -> String {
    let mut facts =
        vec![format!("priority {}", task.priority), format!("created by {} {}", task.created_by, ago(task.created_at))];
    facts.extend(task.parent_id.map(|parent| format!("subtask of #{parent}")));
    facts.extend(task.team_role.as_ref().map(|role| format!("role {role}")));
    facts.extend((!task.after.is_empty()).then(|| format!("after {}", after(task))));
    let body = if task.body.is_empty() { String::new() } else { format!("\n{}", quote(&task.body)) };
    let label = if ["blocked", "abandoned"].contains(&task.status.as_str()) { "reason" } else { "summary" };
    let summary = task.summary.iter().map(|summary| format!("\n  {label}:\n{}", quote(summary)));
    let results = task.results.iter().map(|it| format!("\n  result of #{}:\n{}", it.id, quote(&it.summary)));
    format!("{}\n  {}{body}{}", headline(task), facts.join(", "), String::from_iter(summary.chain(results)))
}

/// Warns whoever has claimed `task` if it is not ready.
pub fn claim_warning(task: &pb::Task) -> Option<String> {
    (!task.ready)
        .then(|| format!("task #{} is not ready: it comes after {}, and not all of that is done", task.id, after(task)))
}

pub fn loaded_table(tasks: &[pb::LoadedTask]) -> String {
    let row = |task: &pb::LoadedTask| {
        let after = Vec::from_iter(task.after.iter().map(|id| format!("#{id}"))).join(" ");
        [
            task.id.to_string(),
            task.key.clone(),
            numbered(task.parent_id),
            after,
            or_blank(&task.assignee),
            task.title.clone(),
        ]
    };
    let ready = tasks.iter().filter(|task| task.ready).count();
    let rows = table(["ID", "KEY", "PARENT", "AFTER", "ASSIGNEE", "TITLE"], tasks.iter().map(row));
    let absent: BTreeSet<_> =
        tasks.iter().filter(|it| it.assignee_joined == Some(false)).map(|it| it.assignee()).collect();
    let warnings =
        absent.iter().map(|peer| format!("\nwarning: {peer} has not joined yet, and its tasks wait for that name"));
    format!("{rows}\nTasks created: {}. Ready now: {ready}.{}", tasks.len(), String::from_iter(warnings))
}

pub fn each_in_full(tasks: &[pb::Task]) -> String {
    blocks(tasks.iter().map(in_full))
}

pub fn task_table(tasks: &[pb::Task]) -> String {
    let row = |task: &pb::Task| {
        let gone = task.completed_at.is_none() && task.standing.as_ref().is_some_and(|standing| standing.owner_stale);
        [
            task.id.to_string(),
            status(task),
            task.priority.to_string(),
            or_blank(&task.owner)
                + if gone {
                    " (gone)"
                } else if task.provisional {
                    " (provisional)"
                } else {
                    ""
                },
            or_blank(&task.assignee),
            ago(task.updated_at),
            task.title.clone(),
        ]
    };
    table(["ID", "STATUS", "PRIORITY", "OWNER", "ASSIGNEE", "UPDATED", "TITLE"], tasks.iter().map(row))
}
