//! Waits until `task next` has something for a peer. The caller then claims it, so one that has gone gets no task.

use hcc_proto::{Result, pb};
use tokio::time::{Instant, timeout_at};

use crate::{
    domain::{
        ids::{PeerId, ProjectId},
        tasks::TaskStatus,
    },
    engine::state::signals::Topic,
    host::tree::ProjectLocation,
    services::{Daemon, streams},
    store::read,
};

/// Waits for a ready task until `deadline`. Without `force`, a task that `peer` holds ends the wait too.
pub async fn wait(
    daemon: &Daemon,
    place: &ProjectLocation,
    peer: PeerId,
    force: bool,
    deadline: Instant,
) -> Result<pb::TaskWaitEnd> {
    let mut changes = daemon.engine.listen(Topic::Tasks(place.project));
    let _keeps_its_leases = daemon.engine.listen(Topic::OpenWait(place.project, peer.clone()));
    while !has_work(daemon, place.project, &peer, force).await? {
        streams::check_still_there(daemon, place)?;
        if timeout_at(deadline, changes.changed()).await.is_err() {
            return Ok(pb::TaskWaitEnd { timed_out: true });
        }
    }
    Ok(pb::TaskWaitEnd { timed_out: false })
}

async fn has_work(daemon: &Daemon, project: ProjectId, peer: &PeerId, force: bool) -> Result<bool> {
    for assignee in [None, Some(peer)] {
        if daemon.readers.optional(read::tasks::ready(project, assignee, 1)).await?.is_some() {
            return Ok(true);
        }
    }
    let held = daemon.readers.optional(read::tasks::current(project, peer)).await?;
    Ok(!force && held.is_some_and(|held| held.task.status != TaskStatus::Review))
}
