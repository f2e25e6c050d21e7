//! Streams the overview that `hccctl top` shows: the needs, and what each agent is doing.

use hcc_proto::{HUMAN, Result, pb};

use crate::{
    domain::{ids::ProjectId, peers::Evidence},
    engine::transaction::resources::ReadTx,
    services::{Daemon, conflicts, needs, off_thread, streams::StreamSender},
    store::{changes::list, read},
};

/// The most needs, and the most agents, in one overview.
const MOST_SHOWN: usize = 500;
const LOCKS_NAMED: usize = 3;

/// Sends the overview of one project or of all, and again whenever it has changed.
pub async fn follow(
    daemon: &Daemon,
    only: Option<ProjectId>,
    may_see_secrets: bool,
    sender: &StreamSender<pb::Overview>,
) -> Result<std::convert::Infallible> {
    let (mut changes, mut sent) = (needs::Changes::follow(daemon), None);
    let mut conflict_changes = daemon.conflicts.subscribe();
    tokio::spawn(conflicts::check_for_overview(daemon.clone(), only));
    loop {
        let needs::NeedList { mut needs, warnings, changes_in, .. } =
            needs::list(daemon, only, may_see_secrets).await?;
        let mut overview = pb::Overview {
            need_count: needs.len() as u32,
            warnings,
            ..daemon.engine.read(move |tx| agents(tx, only)).await?
        };
        needs.truncate(MOST_SHOWN);
        overview.needs = needs;
        add_last_changes(daemon, &mut overview).await;
        conflicts::add_to_overview(daemon, only, &mut overview);
        if sent.as_ref() != Some(&overview) {
            sender.send(Ok(overview.clone())).await;
            sent = Some(overview);
        }
        tokio::select! {
            () = changes.next(changes_in) => {}
            Ok(()) = conflict_changes.changed() => {}
        }
    }
}

/// Describes the active peers. A shell that has merely run a command is left out unless it holds something.
fn agents(tx: &mut ReadTx, only: Option<ProjectId>) -> Result<pb::Overview> {
    let mut projects: Vec<_> = tx.state.one_or_all_projects(only).collect();
    projects.sort_by_key(|project| &project.name);
    let mut overview = pb::Overview::default();
    for project in projects {
        for peer in project.roster.all().filter(|peer| peer.is_active(tx.now.wall) && peer.id.name() != HUMAN) {
            let task = tx.store.optional(read::tasks::current_title(project.id, &peer.id))?;
            let lock_count = project.locks.count_of(&peer.id) as u32;
            if peer.kind == "shell" && peer.evidence() != Evidence::Live && task.is_none() && lock_count == 0 {
                continue;
            }
            overview.agent_count += 1;
            if overview.agents.len() < MOST_SHOWN {
                let locks = project.locks.of_owner(&peer.id).take(LOCKS_NAMED).map(|lock| lock.resource.text.clone());
                let (task_id, task_title) = task.unzip();
                overview.agents.push(pb::AgentSummary {
                    project: project.name.clone(),
                    project_id: project.id.to_string(),
                    peer: peer.id.to_string(),
                    state: peer.attention.map_or(peer.shown_status(), |attention| attention.reason.into()).into(),
                    task_id,
                    task_title: task_title.unwrap_or_default(),
                    branch: peer.branch.clone(),
                    lock_count,
                    locks: locks.collect(),
                    last_change: None,
                });
            }
        }
    }
    Ok(overview)
}

async fn add_last_changes(daemon: &Daemon, overview: &mut pb::Overview) {
    let store = daemon.record.store.clone();
    let reading = move || if store.exists() { store.with(|db| list::last_of_each_author(db)) } else { Ok(Vec::new()) };
    match off_thread(reading).await {
        Ok(last_changes) => {
            for (project, author, change) in last_changes {
                let project = project.to_string();
                if let Some(agent) =
                    overview.agents.iter_mut().find(|it| it.peer == author.address() && it.project_id == project)
                {
                    agent.last_change = Some(change);
                }
            }
        }
        Err(failure) => overview.warnings.push(format!("the record of changes cannot be read: {failure}")),
    }
}
