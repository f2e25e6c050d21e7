//! Runs garbage collection in short slices, on request and on a schedule.

use std::{sync::Arc, time::Duration};

use hcc_proto::{Code, Failure, Result, limits, pb};
use strum::VariantArray;

use crate::{
    domain::{
        gc::{AUTOMATIC_AGE_MS, Category, Plan},
        ids::ProjectId,
    },
    engine::commands::{
        gc::{BeginGc, Checkpoint, GcSlice},
        terminals::{FindStaleTerminals, StopTerminal},
    },
    host::buffers::Buffers,
    metrics::METRICS,
    services::{Daemon, changes::deletion, off_thread, requests::RequestContext, terminals},
    sync::status,
};

/// The pause between slices. A call takes several steps, and without a pause each step would wait for a slice.
pub const BETWEEN_SLICES: Duration = Duration::from_millis(4);
const CAUGHT_UP_WITHIN: Duration = Duration::from_secs(5);
const FIRST_RUN_AFTER: Duration = Duration::from_secs(300);
const RUN_EVERY: Duration = Duration::from_secs(3600);

pub fn check_age(age_ms: i64) -> Result<()> {
    if !(0..=limits::DURATION_SEC * 1000).contains(&age_ms) {
        return Err(Code::BadArgs.because("the age must be from 0 to ten years"));
    }
    Ok(())
}

/// Collects the garbage in `categories`, and calls `progress` between slices.
pub async fn collect(
    daemon: &Daemon,
    request: pb::CollectGarbageRequest,
    project: ProjectId,
    categories: &[Category],
    progress: impl Fn(&pb::GarbageReport),
) -> Result<pb::GarbageReport> {
    let is_caught_up = request.history
        && matches!(
            tokio::time::timeout(CAUGHT_UP_WITHIN, status::exchange_rounds(&daemon.pair)).await,
            Ok(Some(Ok(())))
        );
    let mut categories = categories.to_vec();
    categories.retain(|category| !(request.only_project && category.belongs_to_node()));
    let (plan, projects) = daemon.engine.submit(BeginGc { request: request.clone(), project, is_caught_up }).await?;
    if let Some(seen) = &request.seen {
        let dry_run =
            Run { plan: Plan { apply: false, ..plan }, projects: &projects, is_for_all: request.all, seen: None };
        check_preview(seen, &dry_run.through(daemon, &categories, |_| {}).await?)?;
    }
    let run = Run { plan, projects: &projects, is_for_all: request.all, seen: request.seen.as_ref() };
    let report = run.through(daemon, &categories, progress).await?;
    if plan.apply && report.categories.values().any(|tally| tally.deleted > 0) {
        daemon.engine.submit(Checkpoint).await?;
    }
    Ok(pb::GarbageReport { done: true, ..report })
}

/// Returns how many items of a category the preview has shown.
fn previewed_count(seen: &pb::GarbagePreview, category: &str) -> u64 {
    seen.deleted.get(category).copied().unwrap_or(0)
}

/// Fails if a new dry run would delete more of any category than the preview has shown.
fn check_preview(seen: &pb::GarbagePreview, now: &pb::GarbageReport) -> Result<()> {
    for (category, tally) in &now.categories {
        let shown = previewed_count(seen, category);
        if tally.deleted > shown {
            let why = format!("nothing was deleted: {} {category} would go now, not {shown}", tally.deleted);
            return Err(Code::Changed.because(why).with("category", category.as_str()));
        }
    }
    Ok(())
}

/// One pass over the garbage.
struct Run<'a> {
    plan: Plan,
    projects: &'a [ProjectId],
    is_for_all: bool,
    /// The preview whose counts limit what goes, even if more becomes garbage during the pass.
    seen: Option<&'a pb::GarbagePreview>,
}

impl Run<'_> {
    async fn through(
        &self,
        daemon: &Daemon,
        categories: &[Category],
        progress: impl Fn(&pb::GarbageReport),
    ) -> Result<pb::GarbageReport> {
        let Self { plan, projects, is_for_all, seen } = *self;
        let mut report = pb::GarbageReport {
            dry_run: !plan.apply,
            cutoff: plan.cutoff.seconds(),
            started_at_ms: plan.started_at.millis(),
            ..Default::default()
        };
        for category in categories.iter().copied() {
            let name = category.to_string();
            let most = seen.map_or(u64::MAX, |seen| previewed_count(seen, &name));
            let mut tally = report.categories.entry(name.clone()).or_default().clone();
            if category == Category::Changes {
                tally = deletion::collect_garbage(daemon, plan, (!is_for_all).then_some(projects), most).await?;
            }
            // A run over all projects also takes the conflicts whose project is not known.
            let goes_by_project = category.is_per_project() || (category == Category::Conflicts && !is_for_all);
            for project in if goes_by_project { projects } else { &[ProjectId::NONE] } {
                let buffers = if category == Category::Buffers { list_buffers(daemon).await? } else { None };
                let mut slice = GcSlice::first(plan, category, *project, buffers, most, tally);
                loop {
                    slice = daemon.engine.submit(slice).await?;
                    report.categories.insert(name.clone(), slice.tally.clone());
                    if slice.is_done {
                        break;
                    }
                    progress(&report);
                    tokio::time::sleep(BETWEEN_SLICES).await;
                }
                tally = slice.tally;
            }
            if plan.apply {
                METRICS.gc_deleted.with_label_values(&[name]).inc_by(tally.deleted);
            }
        }
        Ok(report)
    }
}

async fn list_buffers(daemon: &Daemon) -> Result<Option<Arc<(Buffers, Vec<std::ffi::CString>)>>> {
    // A terminal that is starting has a buffer before it has a record. Holding this mutex rules that state out.
    let (_no_terminal_starts, data_dir) = (daemon.terminal_changes.lock().await, daemon.data_dir.clone());
    off_thread(move || {
        let list = |folder: Buffers| folder.names().map(|names| Arc::new((folder, names)));
        let listed = Buffers::open(&data_dir).and_then(|folder| folder.map(list).transpose());
        listed.map_err(|error| Failure::io(data_dir.buffers().display(), error))
    })
    .await
}

/// Collects garbage every hour, in every category except history.
pub async fn collect_periodically(daemon: Daemon) {
    let technical: Vec<_> = Category::VARIANTS.iter().copied().filter(|category| !category.is_history()).collect();
    tokio::time::sleep(FIRST_RUN_AFTER).await;
    loop {
        let older_than_ms = Some(AUTOMATIC_AGE_MS);
        let request = pb::CollectGarbageRequest { older_than_ms, apply: true, all: true, ..Default::default() };
        if let Err(failure) = collect(&daemon, request, ProjectId::NONE, &technical, |_| {}).await {
            tracing::warn!(%failure, "garbage was not collected");
        }
        tokio::time::sleep(RUN_EVERY).await;
    }
}

/// Finds the stale terminals, and removes them if the request says `apply`.
pub async fn close_stale_terminals(
    daemon: &Daemon,
    context: RequestContext,
    request: pb::CollectTerminalsRequest,
) -> Result<pb::CollectedTerminals> {
    let (_one_at_a_time, apply) = (daemon.terminal_changes.lock().await, request.apply);
    let (mut collected, stale) =
        daemon.engine.submit(FindStaleTerminals { place: context.caller.place.clone(), request }).await?;
    for terminal in stale.iter().filter(|_| apply) {
        // A pane that hcc did not start is only forgotten.
        if terminal.managed.is_some() {
            terminals::kill(daemon, terminal).await?;
        }
        let stop = StopTerminal { id: terminal.id, killed: true };
        collected.removed.push(daemon.engine.command(context.caller.without_kept_reply(), stop).await?);
    }
    Ok(collected)
}
