//! Finds the merge conflicts between a project's working trees while they are being written.
//!
//! One *check* gathers the [`sides`], compares them in [`pairs`], makes a [`report`] and sends the [`notices`]. Checks
//! run after hooks, but never as a part of one, and when somebody asks.

mod notices;
mod pairs;
mod replies;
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

use hcc_proto::Result;
use tokio::sync::watch;

pub use self::replies::{add_to_overview, add_to_status, check_for_overview, list};
use self::{
    pairs::Pair,
    report::Report,
    sides::{Looks, SideFinder},
};
use crate::{
    domain::{ids::ProjectId, merges::audience::Told},
    services::{Daemon, off_thread},
};

/// The pause between two checks after hooks is four times as long as a check took, within these limits.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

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

    /// Makes `report` the project's latest, and returns it.
    fn publish(&self, project: ProjectId, report: Arc<Report>) -> Arc<Report> {
        if self.of(project).latest.send_replace(report.clone()) != report {
            self.changed.send_replace(());
        }
        report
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
    told: Option<Told>,
}

impl Checker {
    /// It blocks.
    fn check(&mut self, daemon: &Daemon, project: ProjectId, looks: Looks) -> Result<Report> {
        let places = self.finder.trees(daemon, project)?;
        let mut sides = self.finder.find(daemon, &places, looks)?;
        if looks == Looks::All {
            // Somebody has asked, and may have mended a failure or fetched more history.
            self.pairs.retain(|pair| pair.conflicts.is_ok() && pair.committed.is_some());
        }
        self.pairs = pairs::compare(&sides, &self.pairs, &daemon.record.store.scratch());
        if looks == Looks::All && self.pairs.iter().any(|pair| pair.was_disturbed()) {
            sides = self.finder.find(daemon, &places, looks)?;
            self.pairs = pairs::compare(&sides, &self.pairs, &daemon.record.store.scratch());
        }
        let state = daemon.engine.snapshot();
        let mut report = Report::of(&sides, &self.pairs, &state.project(project)?.roster, daemon.engine.now().wall);
        let failed = BTreeSet::from_iter(
            self.pairs.iter().filter(|it| it.conflicts.is_err()).map(|it| notices::lasting_names(&it.names())),
        );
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
        let report = outcome.clone().unwrap_or_else(Report::of_failure);
        daemon.conflicts.publish(project, report);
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
            return Ok(daemon.conflicts.publish(project, Arc::default()));
        }
    }
    check(daemon, project, Looks::Idle).await
}
