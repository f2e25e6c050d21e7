//! Carries out the `cluster` commands, each of which takes several steps in the database and the engine.

use std::time::Duration;

use hcc_proto::{Code, Failure, Result, pb};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    domain::{peers::Contact, time::WallTime},
    engine::{
        commands::cluster::{
            deciding::Barrier,
            membership::{Enter, Leave, check_is_member, check_may_join},
        },
        state::signals::Topic,
    },
    host::files,
    services::{Daemon, copies, off_thread},
    store::{
        cluster::{intents, losses},
        postgres::{address::Address, membership},
    },
};

const DATABASE_ANSWERS_WITHIN: Duration = Duration::from_secs(15);
/// How long a command waits for something that it can do without, such as the first copies after a join.
const SHORT_WAIT: Duration = Duration::from_secs(5);
/// The longest wait, which is less than any call may take.
const LONGEST_WAIT: Duration = Duration::from_secs(100);
const BETWEEN_TRIES: Duration = Duration::from_millis(250);

async fn within_deadline<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Code::ClusterUnreachable.because("the database did not answer in 15 s");
    timeout(DATABASE_ANSWERS_WITHIN, call).await.map_err(late)?
}

pub async fn join(daemon: &Daemon, url: String) -> Result<pb::ClusterStatus> {
    let (_one_at_a_time, status) = (daemon.membership_changes.lock().await, daemon.engine.status());
    check_may_join(&status)?;
    let address = Address::parse(&url)?;
    // A machine that has a member's data but not its URL has been restored from a backup, and may be another.
    let known = status.cluster().filter(|_| daemon.data_dir.cluster_url().exists());
    let machine = known.map_or_else(uuid::Uuid::new_v4, |membership| membership.machine);
    let joined = within_deadline(membership::join(
        address,
        status.nodes.id,
        &status.nodes.name,
        machine,
        status.membership.as_ref(),
    ))
    .await?;
    // Joining may replace this host's rows, so they are kept first.
    if status.cluster().is_none() {
        copies::keep_backup(daemon, "before-join").await?;
    }
    let data_dir = daemon.data_dir.clone();
    let store_url = move || files::replace(&data_dir, &data_dir.cluster_url(), url.as_bytes());
    off_thread(move || store_url().map_err(|error| Failure::io("cannot store the URL", error))).await?;
    daemon
        .engine
        .submit(Enter { cluster: joined.cluster, address: joined.address.shown, machine, name: joined.node_name })
        .await?;
    daemon.cluster.restart()?;
    // The status shows whatever keeps this from succeeding.
    let _ = wait(daemon, SHORT_WAIT).await;
    describe(daemon).await
}

/// Waits until the database and this host each have all that the other had.
pub async fn wait(daemon: &Daemon, patience: Duration) -> Result<()> {
    check_is_member(&daemon.engine.status())?;
    let deadline = Instant::now() + patience.min(LONGEST_WAIT);
    let mut why = Code::Busy.because("this host has not caught up with the cluster yet");
    while let Ok(outcome) = timeout_at(deadline, catch_up(daemon)).await {
        match outcome {
            Err(failure) if matches!(failure.code, Code::ClusterUnreachable | Code::Busy | Code::OutcomeUnknown) => {
                why = if failure.code == Code::OutcomeUnknown { why } else { failure };
                sleep(BETWEEN_TRIES).await;
            }
            outcome => return outcome,
        }
    }
    Err(why)
}

async fn catch_up(daemon: &Daemon) -> Result<()> {
    daemon.cluster.beat().await?;
    for project in daemon.engine.status().clustered.iter() {
        // The first round may bring rows that cause changes here, and the second carries those.
        for _ in 0..2 {
            daemon.engine.submit(Barrier(*project)).await?;
        }
    }
    Ok(())
}

pub async fn resync(daemon: &Daemon) -> Result<pb::Resynced> {
    let _one_at_a_time = daemon.membership_changes.lock().await;
    let postgres = daemon.cluster.postgres()?;
    check_reachable(daemon).await?;
    let (mut backup, deadline) = (None, Instant::now() + LONGEST_WAIT);
    // Each pass finds the projects that are known to have gone back by then.
    loop {
        let mut changes = daemon.engine.listen(Topic::Published);
        let outcome = wait(daemon, DATABASE_ANSWERS_WITHIN).await;
        let went_back = || {
            let state = daemon.engine.snapshot();
            Vec::from_iter(
                state.real_projects().filter(|it| it.cluster.is_some() && it.transient.link.went_back).map(|it| it.id),
            )
        };
        match outcome {
            Ok(()) => break,
            Err(failure) if Instant::now() >= deadline => return Err(failure),
            Err(failure) if failure.code == Code::Busy => continue,
            Err(failure) if failure.code != Code::ClusterWentBack => return Err(failure),
            Err(_) => {}
        }
        if backup.is_none() {
            backup = Some(copies::keep_backup(daemon, "before-resync").await?);
        }
        let projects = went_back();
        within_deadline(membership::resync(&postgres, &projects)).await?;
        daemon.cluster.beat().await?;
        let noticed = async {
            while went_back().iter().any(|project| projects.contains(project)) && changes.changed().await.is_ok() {}
        };
        // If the news is late, the next pass repeats the step.
        let _ = timeout(SHORT_WAIT, noticed).await;
    }
    Ok(pb::Resynced { backup })
}

pub async fn forget(daemon: &Daemon, name: &str) -> Result<pb::ClusterStatus> {
    let postgres = daemon.cluster.postgres()?;
    daemon.cluster.beat().await?;
    let state = daemon.engine.snapshot();
    let found = state.status.nodes.others.iter().find(|(_, other)| *other == name).map(|(node, _)| *node);
    let node = found.ok_or_else(|| {
        Code::NotFound.because(format!("there is no other host {name:?}; see `hccctl cluster status`"))
    })?;
    if state.hosts.contact(node, WallTime::EPOCH) == Contact::Up {
        return Err(Code::BadState.because(format!("{name} is up; run `hccctl cluster leave` there")));
    }
    within_deadline(membership::forget(&postgres, node)).await?;
    wait(daemon, DATABASE_ANSWERS_WITHIN).await?;
    describe(daemon).await
}

/// Fails unless the database can be reached, if this node is in a cluster.
pub async fn check_reachable(daemon: &Daemon) -> Result<()> {
    if daemon.engine.status().cluster().is_some() { daemon.cluster.beat().await } else { Ok(()) }
}

/// Catches up with the cluster in a project that it shares, so that what follows is judged by all of its rows.
pub async fn catch_up_with(daemon: &Daemon, project: &str) -> Result<()> {
    let state = daemon.engine.snapshot();
    match state.project_named(project)? {
        id if state.is_clustered(id) => daemon.engine.submit(Barrier(id)).await.map(drop),
        _ => Ok(()),
    }
}

pub async fn leave(daemon: &Daemon, force: bool) -> Result<pb::ClusterStatus> {
    let _one_at_a_time = daemon.membership_changes.lock().await;
    check_is_member(&daemon.engine.status())?;
    let patience = if force { SHORT_WAIT } else { LONGEST_WAIT };
    if let Err(failure) = async {
        check_reachable(daemon).await?;
        wait(daemon, patience).await
    }
    .await
        && !force
    {
        return Err(failure
            .code
            .because(format!("{failure}. This host has not left; --force leaves with the copy as it is")));
    }
    let postgres = daemon.cluster.postgres();
    daemon.engine.submit(Leave).await?;
    daemon.cluster.restart()?;
    let told = async {
        timeout(SHORT_WAIT, membership::leave(&postgres?))
            .await
            .map_err(|_| Code::ClusterUnreachable.because("no answer"))?
    };
    let untold =
        told.await.err().map(|why| format!("the other hosts were not told, and will see this one as silent: {why}"));
    files::remove_if_present(&daemon.data_dir.cluster_url())
        .map_err(|error| Failure::io("this host has left, but its URL stays", error))?;
    Ok(pb::ClusterStatus { last_error: untold, ..describe(daemon).await? })
}

pub async fn describe(daemon: &Daemon) -> Result<pb::ClusterStatus> {
    let state = daemon.engine.snapshot();
    let (nodes, hosts) = (&state.status.nodes, &state.hosts);
    let mut status = pb::ClusterStatus { node: nodes.name.clone(), ..Default::default() };
    let Some(membership) = state.status.cluster() else { return Ok(status) };
    status.joined = true;
    status.losses = daemon.readers.all(losses::count_unlisted()).await?.into_iter().sum();
    status.connected = hosts.beat_at.is_some();
    status.address = Some(membership.address.clone());
    status.last_error = hosts.failure.as_ref().map(|failure| failure.message.clone());
    for (node, name) in hosts.all().filter_map(|node| Some((node, nodes.others.get(&node)?))) {
        let shown = match hosts.contact(node, WallTime::EPOCH) {
            Contact::Replaced => "left",
            _ if !status.connected => "unknown",
            Contact::Cut { .. } => "silent",
            Contact::Up => "up",
        };
        status.hosts.push(pb::ClusterHost { name: name.clone(), state: shown.into() });
    }
    status.hosts.sort_by(|a, b| a.name.cmp(&b.name));
    for (project, progress) in state.real_projects().filter_map(|project| Some((project, project.cluster?))) {
        let link = &project.transient.link;
        let shown = match () {
            _ if link.went_back => "went_back",
            _ if progress.copying.is_some() => "copying",
            _ if progress.merges > 0 => "merging",
            _ => "shared",
        };
        status.projects.push(pb::ClusterProject {
            id: project.id.to_string(),
            name: project.name.clone(),
            state: shown.into(),
            version: progress.version,
            backlog: daemon.readers.all(intents::count(project.id)).await?.into_iter().sum(),
            last_error: link.failure.as_ref().map(|failure| failure.message.clone()),
        });
    }
    let offered = membership.projects.iter().filter(|(id, _)| !state.is_clustered(**id));
    status.offered = offered.map(|(id, name)| pb::OfferedProject { id: id.to_string(), name: name.clone() }).collect();
    Ok(status)
}
