//! Puts the conflicts into the answers of `conflicts`, `status` and `top`.

use std::time::Duration;

use hcc_proto::{Result, pb};

use super::{check, check_if_in_use, report::Report, sides::Looks};
use crate::{
    domain::ids::ProjectId,
    services::{Daemon, changes, requests::RequestContext, streams::StreamSender},
};

/// How long `status` waits for a check.
const STATUS_WAIT: Duration = Duration::from_millis(300);
/// How many conflicts `status` and `top` get.
const SHOWN: usize = 12;
const PART_ROWS: usize = 50;

/// Adds a project's conflicts to its status.
pub async fn add_to_status(daemon: &Daemon, project: ProjectId, status: &mut pb::ProjectStatus) {
    let report = match tokio::time::timeout(STATUS_WAIT, check_if_in_use(daemon, project)).await {
        Ok(outcome) => outcome.unwrap_or_else(Report::of_failure),
        Err(_) => {
            status
                .conflict_warnings
                .push("the working trees are still being compared; `hccctl conflicts` waits for that".into());
            daemon.conflicts.of(project).latest.borrow().clone()
        }
    };
    status.conflicts = report.rows().take(SHOWN).collect();
    status.conflict_count = report.conflicts.len() as u32;
    status.conflict_warnings.extend(report.failures.iter().chain(&report.left_out).next().cloned());
}

/// Adds the conflicts that the last checks found to an overview of one project or of all.
pub fn add_to_overview(daemon: &Daemon, only: Option<ProjectId>, overview: &mut pb::Overview) {
    let state = daemon.engine.snapshot();
    for project in state.one_or_all_projects(only) {
        let report = daemon.conflicts.of(project.id).latest.borrow().clone();
        let has_others = only.is_none() && state.real_projects().nth(1).is_some();
        let prefix = if has_others { format!("{}: ", project.name) } else { String::new() };
        let rows = report.rows().map(|row| pb::MergeConflict { path: prefix.clone() + &row.path, ..row });
        overview.conflicts.extend(rows.take(SHOWN - overview.conflicts.len()));
        overview.conflict_count += report.conflicts.len() as u32;
        overview.warnings.extend(report.failures.first().cloned());
    }
}

/// Checks the projects of an overview that has just been opened.
pub async fn check_for_overview(daemon: Daemon, only: Option<ProjectId>) {
    let projects = Vec::from_iter(daemon.engine.snapshot().one_or_all_projects(only).map(|project| project.id));
    for project in projects {
        // The latest report keeps any failure.
        let _ = check_if_in_use(&daemon, project).await;
    }
}

/// Checks the caller's project, sends its conflicts, and returns the last part.
pub async fn list(
    daemon: &Daemon,
    context: RequestContext,
    with_diff: bool,
    sender: &StreamSender<pb::MergeConflictsPart>,
) -> Result<pb::MergeConflictsPart> {
    changes::check_enabled(daemon)?;
    if !context.caller.place.is_registered() {
        return Err(context.not_a_project());
    }
    let report = check(daemon, context.project(), Looks::All).await?;
    for part in report.conflicts.chunks(PART_ROWS) {
        let rows = part
            .iter()
            .map(|it| it.row.clone())
            .map(|row| pb::MergeConflict { diff: row.diff.filter(|_| with_diff), ..row });
        sender.send(Ok(pb::MergeConflictsPart { conflicts: rows.collect(), ..Default::default() })).await;
    }
    // A list that lacks a comparison must not pass for a whole one.
    if let Some(failure) = report.failures.first().filter(|_| report.conflicts.is_empty()) {
        return Err(hcc_proto::Code::BadState.because(failure.clone()));
    }
    let warnings = report.failures.iter().chain(&report.left_out).chain(&report.notes).cloned().collect();
    Ok(pb::MergeConflictsPart { conflicts: Vec::new(), warnings, is_last: true })
}
