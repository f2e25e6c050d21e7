//! Finds the merge conflicts between a project's working trees while they are being written.
//!
//! One *check* gathers the [`sides`], compares them in [`pairs`], makes a [`report`] and sends the [`notices`]. Checks
//! run after hooks, but never as a part of one, and when somebody asks.

mod notices;
mod pairs;
mod report;
mod sides;

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use hcc_proto::{Result, pb};
use tokio::sync::watch;

use self::{
    pairs::Pair,
    report::Report,
    sides::{Looks, SideFinder},
};
use crate::{
    domain::{ids::ProjectId, merges::audience::Notice},
    services::{Daemon, changes, off_thread, requests::RequestContext, streams::StreamSender},
};

/// The pause between two checks after hooks is four times as long as a check took, within these limits.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How long `status` waits for a check.
const STATUS_WAIT: Duration = Duration::from_millis(300);
/// How many conflicts `status` and `top` get.
const SHOWN: usize = 12;
const PART_ROWS: usize = 50;

/// The checks of all projects.
#[derive(Default)]
pub struct Conflicts {
    projects: Mutex<HashMap<ProjectId, Arc<ProjectChecks>>>,
    /// It changes whenever a report does.
    changed: watch::Sender<()>,
}

impl Conflicts {
    fn of(&self, project: ProjectId) -> Arc<ProjectChecks> {
        self.projects.lock().unwrap_or_else(PoisonError::into_inner).entry(project).or_default().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }
}

#[derive(Default)]
struct ProjectChecks {
    /// The number of hooks that have asked for a check. It is zero while no task serves them.
    requests: AtomicUsize,
    checker: Arc<tokio::sync::Mutex<Checker>>,
    latest: watch::Sender<Arc<Report>>,
}

/// What one check leaves for the next.
#[derive(Default)]
struct Checker {
    finder: SideFinder,
    pairs: Vec<Arc<Pair>>,
    told: Option<BTreeSet<Notice>>,
}

impl Checker {
    /// It blocks.
    fn check(&mut self, daemon: &Daemon, project: ProjectId, looks: Looks) -> Result<Report> {
        let places = self.finder.trees(daemon, project)?;
        let mut sides = self.finder.find(daemon, &places, looks)?;
        self.pairs = pairs::compare(&sides, &self.pairs, &daemon.record.store.scratch());
        // A file may have been moved or deleted since its tree's last look.
        if self.pairs.iter().any(|pair| pair.conflicts.is_err()) {
            sides = self.finder.find(daemon, &places, looks)?;
            self.pairs = pairs::compare(&sides, &self.pairs, &daemon.record.store.scratch());
        }
        let state = daemon.engine.snapshot();
        let mut report = Report::of(&sides, &self.pairs, &state.project(project)?.roster, daemon.engine.now().wall);
        let failed = BTreeSet::from_iter(self.pairs.iter().filter(|it| it.conflicts.is_err()).map(|it| it.names()));
        let is_unknown =
            |names: &[String; 2]| failed.contains(names) || names.iter().any(|name| sides.left_out.contains_key(name));
        if let Err(failure) = notices::announce(daemon, project, &report, &mut self.told, is_unknown) {
            report.failures.push(format!("agents may not have been told of their conflicts: {failure}"));
        }
        Ok(report)
    }
}

/// Checks a project, after any check that is under way. The check goes on if its caller stops waiting.
async fn check(daemon: &Daemon, project: ProjectId, looks: Looks) -> Result<Arc<Report>> {
    let (daemon, checks) = (daemon.clone(), daemon.conflicts.of(project));
    let mut checker = checks.checker.clone().lock_owned().await;
    off_thread(move || {
        let outcome = checker.check(&daemon, project, looks).map(Arc::new);
        let failed = |failure| Report {
            failures: vec![format!("the working trees could not be compared: {failure}")],
            ..Report::default()
        };
        let report = outcome.clone().unwrap_or_else(|failure| failed(failure).into());
        if checks.latest.send_replace(report.clone()) != report {
            daemon.conflicts.changed.send_replace(());
        }
        outcome
    })
    .await
}

/// Has a project checked in the background. Many calls in a row lead to few checks.
pub fn check_soon(daemon: &Daemon, project: ProjectId) {
    let checks = daemon.conflicts.of(project);
    if !daemon.record.settings.enabled || checks.requests.fetch_add(1, Ordering::SeqCst) > 0 {
        return;
    }
    let daemon = daemon.clone();
    tokio::spawn(async move {
        loop {
            let (served, started) = (checks.requests.load(Ordering::SeqCst), Instant::now());
            // The latest report keeps any failure.
            let _ = check(&daemon, project, Looks::Idle).await;
            tokio::time::sleep((started.elapsed() * 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
            if checks.requests.fetch_sub(served, Ordering::SeqCst) == served {
                break;
            }
        }
    });
}

/// Checks a project unless it has only one tree and no agent, so that a mere look at it starts no recording.
async fn check_if_in_use(daemon: &Daemon, project: ProjectId) -> Result<Arc<Report>> {
    if daemon.record.open_trees(|tree| tree.place.project == project).is_empty() {
        let (handle, mut checker) = (daemon.clone(), daemon.conflicts.of(project).checker.clone().lock_owned().await);
        if !daemon.record.settings.enabled
            || off_thread(move || checker.finder.trees(&handle, project)).await?.len() < 2
        {
            return Ok(Arc::default());
        }
    }
    check(daemon, project, Looks::All).await
}

/// Adds a project's conflicts to its status.
pub async fn add_to_status(daemon: &Daemon, project: ProjectId, status: &mut pb::ProjectStatus) {
    let report = match tokio::time::timeout(STATUS_WAIT, check_if_in_use(daemon, project)).await {
        Ok(Ok(report)) => report,
        Ok(Err(failure)) => {
            return status.conflict_warnings.push(format!("the working trees could not be compared: {failure}"));
        }
        Err(_) => {
            status
                .conflict_warnings
                .push("the working trees are still being compared; `hccctl conflicts` waits for that".into());
            daemon.conflicts.of(project).latest.borrow().clone()
        }
    };
    status.conflicts = report.rows().take(SHOWN).collect();
    status.conflict_count = report.conflicts.len() as u32;
    status.conflict_warnings.extend(report.failures.first().cloned());
}

/// Adds the conflicts that the last checks found to an overview of one project or of all.
pub fn add_to_overview(daemon: &Daemon, only: Option<ProjectId>, overview: &mut pb::Overview) {
    let state = daemon.engine.snapshot();
    for project in state.real_projects().filter(|project| only.is_none_or(|only| only == project.id)) {
        let report = daemon.conflicts.of(project.id).latest.borrow().clone();
        overview.conflicts.extend(report.rows().take(SHOWN - overview.conflicts.len()));
        overview.conflict_count += report.conflicts.len() as u32;
        overview.warnings.extend(report.failures.first().cloned());
    }
}

/// Checks the projects of an overview that has just been opened.
pub async fn check_for_overview(daemon: Daemon, only: Option<ProjectId>) {
    let projects = Vec::from_iter(daemon.engine.snapshot().real_projects().map(|project| project.id));
    for project in projects.into_iter().filter(|project| only.is_none_or(|only| only == *project)) {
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
    let warnings = report.failures.iter().chain(&report.notes).cloned().collect();
    Ok(pb::MergeConflictsPart { conflicts: Vec::new(), warnings, is_last: true })
}
