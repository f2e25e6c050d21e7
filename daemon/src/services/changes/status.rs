//! Describes the state of the record, for `status` and `doctor`.

use futures_util::TryFutureExt;
use hcc_proto::pb;

use super::{ids, stored_trees, with_task_numbers};
use crate::{
    domain::{changes::Owner, gc::DAY_MS, ids::ProjectId, time::WallTime},
    render::context::LISTED,
    services::{Daemon, off_thread},
    store::changes::{list, list::Filter, pruning, read},
};

/// How many of the last day's losses are searched for the person's.
const LOSSES_SEARCHED: usize = 200;

/// Describes the record of a project, as of its last look.
pub async fn describe(daemon: &Daemon, project: ProjectId) -> pb::RecordStatus {
    let mut status = pb::RecordStatus { enabled: daemon.record.settings.enabled, ..pb::RecordStatus::default() };
    for tree in daemon.record.open_trees(|tree| tree.place.project == project) {
        let (dir, view) = (tree.location.dir.display(), tree.view());
        status.warnings.extend(view.warning.iter().map(|why| format!("changes in {dir} are not being kept: {why}")));
        status.notes.extend(view.notes.iter().map(|note| format!("{dir}: {note}")));
    }
    let (handle, since) = (daemon.clone(), daemon.engine.now().wall - DAY_MS);
    let reading = move || {
        let trees = stored_trees(&handle, project)?;
        if trees.is_empty() {
            return Ok((Vec::new(), None));
        }
        let filter = Filter { trees: ids(&trees), losses_since: Some(since), ..Filter::default() };
        handle.record.store.with(|db| {
            let losses = list::find(db, &filter, LOSSES_SEARCHED)?;
            Ok((losses, read::memo::<WallTime>(db, pruning::WORK_PRUNED_AT)?))
        })
    };
    let numbered = async |(losses, pruned_at)| Ok((with_task_numbers(daemon, losses).await?, pruned_at));
    match off_thread(reading).and_then(numbered).await {
        Ok((losses, pruned_at)) => {
            let of_person = losses.into_iter().filter(|change| change.lost.contains(&Owner::Outside)).take(LISTED);
            status.losses = of_person.map(|change| pb::Change { command: None, ..change.row }).collect();
            status.warnings.extend(pruned_at.filter(|time| *time > since).map(|_| pruning::WORK_PRUNED.into()));
        }
        Err(failure) => status.warnings.push(format!("the record of changes cannot be read: {failure}")),
    }
    status
}
