//! Runs the user's notify command once for each new need.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use hcc_proto::{Failure, pb};
use tokio::sync::Semaphore;

use crate::{
    host::{files, notify_command},
    services::{Daemon, needs, off_thread},
};

/// The most commands that run at once. More wait for their turn.
const AT_ONCE: usize = 64;
/// How long to wait before listing the needs again, after that has failed.
const RETRY: Duration = Duration::from_secs(5);

/// Identifies a need. One that ends and comes back has another `since`, and so is new.
fn key(need: &pb::Need) -> String {
    let pb::Need { project_id, reason, peer, since, task_id, message_id, .. } = need;
    serde_json::json!([project_id, reason, peer, since, task_id, message_id]).to_string()
}

/// Follows the needs for as long as the daemon runs.
pub async fn run(daemon: Daemon, command: Vec<String>) {
    let (command, running) = (Arc::new(command), Arc::new(Semaphore::new(AT_ONCE)));
    let (mut changes, mut notified) = (needs::Changes::follow(&daemon), load(&daemon));
    loop {
        let list = match needs::list(&daemon, None, true).await {
            Ok(list) => list,
            Err(failure) => {
                tracing::warn!(%failure, "the needs could not be listed for the notify command");
                changes.next(Some(RETRY)).await;
                continue;
            }
        };
        let mut present: BTreeSet<_> = list.needs.iter().map(key).collect();
        // The partner's needs are only out of sight, and are not new when the link is back.
        if list.lacks_partner {
            present.extend(notified.iter().cloned());
        }
        for need in list.needs.into_iter().filter(|need| !notified.contains(&key(need))) {
            tokio::spawn(notify(daemon.clone(), command.clone(), running.clone(), need));
        }
        if present != notified {
            notified = present;
            save(&daemon, &notified).await;
        }
        changes.next(list.changes_in).await;
    }
}

async fn notify(daemon: Daemon, command: Arc<Vec<String>>, running: Arc<Semaphore>, need: pb::Need) {
    let _turn = running.acquire().await;
    let outcome = notify_command::run(&command, format!("{}\n", serde_json::json!(need)).as_bytes()).await;
    let failure = outcome.err().map(|error| format!("the notify command {:?} failed: {error}", command[0]));
    if let Some(failure) = &failure {
        tracing::warn!("{failure}");
    }
    daemon.notify_failure.send_if_modified(|old| std::mem::replace(old, failure.clone()) != failure);
}

/// Returns the keys that an earlier run of the daemon has notified. Without them, the present needs are notified again.
fn load(daemon: &Daemon) -> BTreeSet<String> {
    std::fs::read_to_string(daemon.data_dir.notified()).unwrap_or_default().lines().map(String::from).collect()
}

async fn save(daemon: &Daemon, notified: &BTreeSet<String>) {
    let (data_dir, lines) = (daemon.data_dir.clone(), String::from_iter(notified.iter().flat_map(|key| [key, "\n"])));
    let write = move || {
        files::replace(&data_dir, &data_dir.notified(), lines.as_bytes())
            .map_err(|error| Failure::io("notified", error))
    };
    if let Err(failure) = off_thread(write).await {
        tracing::warn!(%failure, "after a restart, the notify command may run again for some needs");
    }
}
