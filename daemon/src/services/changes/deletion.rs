//! Deletes from the record: for `change forget`, for a purge, and for GC. A merged project's trees stay deletable.

use std::path::PathBuf;

use hcc_proto::{Code, Result, pb};

use super::{current_trees, ids, looks, narrow, stored_trees};
use crate::{
    domain::{
        gc,
        gc::{Plan, Verdict},
        ids::ProjectId,
    },
    engine::commands::gc::{MayDeleteChanges, count},
    services::{Daemon, off_thread, requests::RequestContext},
    store::changes::{pruning, read, write},
};

/// Deletes the changes and stored contents of a file or folder, in all of the project's trees.
pub async fn forget(
    daemon: &Daemon,
    context: RequestContext,
    request: pb::ForgetChangesRequest,
) -> Result<pb::Forgotten> {
    let mut trees = current_trees(daemon, &context).await?;
    let path = narrow(&context, &mut trees, &request.path).await?;
    // Whoever mistypes a path must not think that the secret is gone.
    let unknown = Code::NotFound.because(format!(
        "nothing was forgotten: the record has nothing of {}; `hccctl change list` shows its paths",
        request.path
    ));
    if trees.is_empty() {
        return Err(unknown);
    }
    let mut locked = Vec::new();
    for tree in daemon.record.open_trees(|tree| trees.iter().any(|stored| stored.dir == tree.dir)) {
        locked.push(tree.lock().await);
    }
    let daemon = daemon.clone();
    off_thread(move || {
        let was_known = daemon.record.store.with(|db| pruning::has_any_of(db, &ids(&trees), &path))?;
        for tree in &mut locked {
            tree.recorder()?.files.drop_ignored(|file, _| file.starts_with(&path))?;
            tree.publish();
        }
        // This runs in any case, to finish an earlier attempt that failed before it had overwritten the contents.
        let (changes, copies) = daemon.record.store.with(|db| pruning::forget(db, &ids(&trees), &path))?;
        if !was_known {
            return Err(unknown);
        }
        Ok(pb::Forgotten { changes, also_in: copies.iter().map(|path| path.to_string_lossy().into()).collect() })
    })
    .await
}

/// Gives the recorded trees of a project that has been merged to the one that took it in. Those whose root is
/// forgotten would otherwise belong to no project, and nobody could delete their contents.
pub async fn move_trees(daemon: &Daemon, from: ProjectId, into: ProjectId) -> Result<()> {
    let store = daemon.record.store.clone();
    let moving = move || store.with(|db| write::move_trees(db, from, into)).and_then(|()| store.sync());
    if daemon.record.store.exists() { off_thread(moving).await } else { Ok(()) }
}

/// Returns the numbers of a project's stored trees, for [`purge`].
pub async fn trees_of(daemon: &Daemon, project: ProjectId) -> Result<Vec<i64>> {
    let daemon = daemon.clone();
    off_thread(move || Ok(ids(&stored_trees(&daemon, project)?))).await
}

/// Deletes everything about the trees of a project that has been purged.
pub async fn purge(daemon: &Daemon, project: ProjectId, trees: Vec<i64>) -> Result<()> {
    let mut locked = Vec::new();
    for tree in daemon.record.remove(|tree| tree.place.project == project) {
        locked.push(tree.lock().await);
    }
    let store = daemon.record.store.clone();
    off_thread(move || if trees.is_empty() { Ok(()) } else { store.with(|db| pruning::delete_trees(db, &trees)) }).await
}

/// Collects the changes that are past their retention. With `--history`, the run's own age applies if it is shorter.
/// `projects` is `None` for a run over all of them. Nothing goes if more than `most` would.
pub async fn collect_garbage(
    daemon: &Daemon,
    plan: Plan,
    projects: Option<&[ProjectId]>,
    most: u64,
) -> Result<pb::GarbageCount> {
    looks::close_unused_trees(daemon);
    let retained_from = plan.started_at - daemon.record.settings.retention.0;
    let cutoff = if plan.history { retained_from.max(plan.cutoff) } else { retained_from };
    let verdict = daemon.engine.submit(MayDeleteChanges(plan)).await?;
    let (handle, projects) = (daemon.clone(), projects.map(Vec::from));
    let counting = move || {
        let store = &handle.record.store;
        let trees = match projects {
            _ if !store.exists() => return Ok((Vec::new(), (0, 0))),
            Some(projects) => {
                projects.iter().map(|id| stored_trees(&handle, *id)).collect::<Result<Vec<_>>>()?.concat()
            }
            None => store.with(|db| read::trees(db))?,
        };
        let counts = store.with(|db| pruning::count_old(db, &ids(&trees), cutoff))?;
        Ok((trees, counts))
    };
    let (trees, (old, uncommitted)) = off_thread(counting).await?;
    let (mut tally, verdict) = (pb::GarbageCount::default(), gc::within(most, old, verdict));
    count(&mut tally, Verdict::Protect("it is not committed yet"), uncommitted);
    count(&mut tally, verdict, old);
    if !plan.apply || verdict != Verdict::Delete || trees.is_empty() {
        return Ok(tally);
    }
    for tree in daemon.record.open_trees(|tree| trees.iter().any(|stored| stored.dir == tree.dir)) {
        let mut tree = tree.lock().await;
        let dropping = move || {
            tree.recorder()?.files.drop_ignored(|_, file| file.changed_at < retained_from).map(|()| tree.publish())
        };
        off_thread(dropping).await?;
    }
    let handle = daemon.clone();
    off_thread(move || {
        let is_open = |dir: &PathBuf| !handle.record.open_trees(|tree| tree.dir == *dir).is_empty();
        let gone: Vec<_> =
            trees.iter().filter(|tree| !tree.dir.exists() && !is_open(&tree.dir)).map(|tree| tree.id).collect();
        handle.record.store.with(|db| {
            pruning::delete_old(db, &ids(&trees), cutoff)?;
            for tree in gone {
                if !pruning::has_changes_since(db, tree, cutoff)? {
                    pruning::delete_trees(db, &[tree])?;
                }
            }
            Ok(tally)
        })
    })
    .await
}
