//! Tells peers what has become of the tasks that they created or wait for.

use hcc_proto::{Result, limits, text};
use uuid::Uuid;

use crate::{
    domain::{ids::PeerId, mail::WakeSource, tasks::TaskStatus},
    engine::{
        commands::{mail, mail::Draft},
        transaction::project::ProjectTx,
    },
    store::{read, read::tasks::StoredTask},
};

/// Tells a task's creator that it is finished, in review or blocked.
pub fn tell_creator(tx: &mut ProjectTx, moved: &StoredTask) -> Result<()> {
    let (StoredTask { task, row }, creator) = (moved, PeerId::from_address(&moved.row.created_by));
    let state = match task.status {
        TaskStatus::Pending | TaskStatus::Claimed | TaskStatus::Running => return Ok(()),
        _ if creator == tx.me() || tx.project().roster.get(&creator).is_none() => return Ok(()),
        TaskStatus::Review => "in review",
        status => status.into(),
    };
    // A task can be reviewed, blocked or reopened for ever, so those wakes count towards the limit.
    let is_progress = task.status.is_finished() && !tx.store().one(read::tasks::was_reopened(task.key.uuid))?;
    let source = if is_progress { WakeSource::Progress } else { WakeSource::Agent };
    let summary = row.summary.as_ref().map(|summary| format!("\n{}", text::clip(summary, limits::TITLE.bytes)));
    let body = format!("Task #{} is {state}: {}{}", row.id, row.title, summary.unwrap_or_default());
    let kind = format!("task.{}", task.status);
    mail::send_from(tx, source, &creator, Draft { kind: &kind, body: &body, task: Some(task.key), answers: None });
    Ok(())
}

/// Tells the owners or assignees on this node whose tasks have stopped waiting, because other tasks were `finished` or
/// because they themselves were `freed`. The partner does the same for its peers when the rows arrive there.
pub fn announce_ready(tx: &mut ProjectTx, finished: &[Uuid], freed: &[Uuid]) -> Result<()> {
    if finished.is_empty() && freed.is_empty() {
        return Ok(());
    }
    let source = if finished.is_empty() { WakeSource::Agent } else { WakeSource::Progress };
    let query = read::tasks::newly_ready(tx.id(), finished, freed);
    for StoredTask { task, row } in tx.store().all(query)? {
        let Some(worker) = task.owner.or(task.assignee) else { continue };
        let body = format!("Task #{} is ready: {}", row.id, row.title);
        let draft = Draft { kind: "task.ready", body: &body, task: Some(task.key), answers: None };
        mail::send_from(&mut tx.as_daemon(), source, &worker, draft);
    }
    Ok(())
}
