//! What a handoff or a task's takeover needs from the record: a peer's files, and passing its work on.

use std::{
    collections::{BTreeSet, HashSet},
    path::PathBuf,
};

use hcc_proto::Result;
use uuid::Uuid;

use super::{callers_tree, current_trees, find, reopen};
use crate::{
    domain::{ids::PeerId, time::WallTime},
    services::{Daemon, off_thread, requests::RequestContext},
    store::changes::{list, list::Filter},
};

/// Returns the files that `peer` has changed in the caller's tree since `since`, committed or not. Ignored files are
/// left out.
pub async fn files_changed_by(
    daemon: &Daemon,
    context: &RequestContext,
    peer: &PeerId,
    since: WallTime,
) -> Result<Vec<String>> {
    let (trees, tree) = (current_trees(daemon, context).await?, callers_tree(daemon, context).await?);
    let Some(stored) = trees.into_iter().find(|stored| stored.dir == tree.location.dir) else { return Ok(Vec::new()) };
    let (store, author) = (daemon.record.store.clone(), peer.clone());
    let made = off_thread(move || store.with(|db| list::paths_changed_by(db, stored.id, &author, since))).await?;
    let files = tree.view().files.clone();
    let owned = files.iter().filter(|(_, file)| file.work.is_partly_by(peer));
    let paths: BTreeSet<_> = made.into_iter().chain(owned.map(|(path, _)| path.clone())).collect();
    let unignored = paths.iter().filter(|path| files.get(*path).is_none_or(|file| !file.is_ignored));
    Ok(unignored.map(|path| path.to_string_lossy().into()).collect())
}

/// Makes uncommitted work `heir`'s: the work of `giver`, or of whoever did it for `task`, or of `giver` for `task`.
/// A failure is logged, since the handoff or takeover has been made by then.
pub async fn pass_on(
    daemon: &Daemon,
    context: &RequestContext,
    giver: Option<PeerId>,
    task: Option<Uuid>,
    heir: PeerId,
) {
    let passing = async {
        for stored in current_trees(daemon, context).await? {
            let filter =
                Filter { trees: vec![stored.id], by: giver.clone(), task, only_uncommitted: true, ..Filter::default() };
            let changes = find(daemon, filter, usize::MAX).await?;
            let givers: BTreeSet<_> = changes
                .iter()
                .filter_map(|it| it.row.author.as_deref())
                .map(PeerId::local)
                .chain(giver.clone())
                .collect();
            let paths: HashSet<PathBuf> = changes.into_iter().map(|change| change.path).collect();
            let (handle, heir) = (daemon.clone(), heir.clone());
            let Some(tree) = off_thread(move || Ok(reopen(&handle, &stored))).await? else { continue };
            let mut tree = tree.lock().await;
            off_thread(move || {
                for giver in givers {
                    tree.recorder()?.files.pass_on(&giver, &heir, |path| task.is_none() || paths.contains(path))?;
                }
                tree.publish();
                Ok(())
            })
            .await?;
        }
        Result::<()>::Ok(())
    };
    if let Err(failure) = passing.await {
        tracing::warn!(%failure, "uncommitted work was not passed on");
    }
}
