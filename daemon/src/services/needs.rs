//! Lists what waits for a person, from the engine's memory, the database and the partner.

use std::{collections::HashSet, time::Duration};

use futures_util::future::OptionFuture;
use hcc_proto::{Result, pb};
use tokio::sync::watch;

use crate::{
    cluster::reports,
    domain::{ids::ProjectId, needs::Reason},
    engine::{
        commands::needs,
        state::{State, signals::Topic},
    },
    render,
    services::Daemon,
    store::{
        read,
        read::{needs::StoredNeed, tasks::UnderWay},
    },
    sync::forwarding,
};

/// How long the partner has to report the needs that only it knows.
const PARTNER_TIMEOUT: Duration = Duration::from_millis(500);
/// The least time between two lists for one follower, so that a busy daemon spends little on them.
const PACE: Duration = Duration::from_millis(200);

/// The needs at one moment.
pub struct NeedList {
    /// The most urgent reason comes first, and within it the oldest.
    pub needs: Vec<pb::Need>,
    /// Whether the partner of a shared project could not be asked.
    pub lacks_partner: bool,
    pub warnings: Vec<String>,
    /// How long until the mere passing of time may add a need.
    pub changes_in: Option<Duration>,
}

/// Lists the needs of one project, or of all. Secret details are left out unless the caller `may_see_secrets`.
pub async fn list(daemon: &Daemon, only: Option<ProjectId>, may_see_secrets: bool) -> Result<NeedList> {
    let state = daemon.engine.snapshot();
    let projects: Vec<_> = state.one_or_all_projects(only).map(|it| it.id).collect();
    let partner =
        projects.iter().find_map(|id| state.status.nodes.others.get(&state.authority(*id).sharing_partner()?));
    let clustered = Vec::from_iter(projects.iter().copied().filter(|id| state.is_clustered(*id)));
    let (survey, stored, theirs) = tokio::join!(
        daemon.engine.read(move |tx| needs::survey(tx, &projects)),
        daemon.readers.all(read::needs::stored(only)),
        OptionFuture::from(partner.map(|_| ask_partner(daemon))),
    );
    let (survey, lacks_partner, theirs) = (survey?, theirs == Some(None), theirs.flatten().unwrap_or_default());
    let mut found = [survey.replicated, survey.own].concat();
    found.extend(stored?.into_iter().filter_map(|stored| describe(&state, stored)));
    found.extend(theirs.needs.into_iter().filter_map(|need| {
        let project = state.project(need.project_id.parse::<uuid::Uuid>().ok()?.into()).ok()?;
        let peer = need.peer.as_deref().map(|peer| forwarding::translate(&daemon.pair, peer));
        only.is_none_or(|only| only == project.id).then(|| pb::Need { project: project.name.clone(), peer, ..need })
    }));
    for project in &clustered {
        found.extend(reports::needs_elsewhere(&state, &daemon.readers, *project).await?);
    }
    for (id, owner, since) in survey.gone_owners {
        let Ok(project) = state.project(id) else { continue };
        for UnderWay { number, title, .. } in daemon.readers.all(read::tasks::under_way(id, &owner)).await? {
            let detail = Some(render::needs::about_task(number, &title, None));
            found.push(pb::Need {
                detail,
                task_id: Some(number),
                ..needs::need(project, Reason::OwnerGone, Some(&owner), since)
            });
        }
    }

    let unreachable = partner
        .filter(|_| lacks_partner)
        .map(|node| format!("{node} does not answer, so its needs may be missing or out of date"));
    let cut_off = (!clustered.is_empty() && state.hosts.failure.is_some())
        .then(|| "the cluster cannot be reached, so the other hosts' needs may be missing or out of date".into());
    let changes_in_ms = survey.changes_in_ms.into_iter().chain(theirs.changes_in_ms).min();
    Ok(NeedList {
        needs: arrange(found, may_see_secrets),
        lacks_partner,
        warnings: unreachable.into_iter().chain(cut_off).chain(daemon.notify_failure.borrow().clone()).collect(),
        changes_in: changes_in_ms.map(|ms| Duration::from_millis(ms.max(0) as u64)),
    })
}

async fn ask_partner(daemon: &Daemon) -> Option<pb::PartnerNeeds> {
    let mut answers = daemon.pair.ask_if_responsive(pb::question::About::Needs(pb::Done {}))?;
    tokio::time::timeout(PARTNER_TIMEOUT, answers.next()).await.ok()??.ok()
}

fn describe(state: &State, stored: StoredNeed) -> Option<pb::Need> {
    let StoredNeed { project, reason, peer, since, task, number, title, text } = stored;
    let need = pb::Need { task_id: task, ..needs::need(state.project(project).ok()?, reason, peer.as_ref(), since) };
    let remark = match (reason, number) {
        (Reason::Question | Reason::Mail, _) => return Some(pb::Need { detail: text, message_id: number, ..need }),
        (_, Some(prerequisite)) => Some(render::needs::abandoned_prerequisite(prerequisite, text.as_deref())),
        (_, None) => text,
    };
    Some(pb::Need { detail: Some(render::needs::about_task(task?, &title?, remark.as_deref())), ..need })
}

/// Sorts the needs and hides secrets. An agent whose question or wait explains why it has stopped is not listed twice.
fn arrange(mut needs: Vec<pb::Need>, may_see_secrets: bool) -> Vec<pb::Need> {
    let reason = |need: &pb::Need| need.reason.parse::<Reason>().ok();
    let agent = |need: &pb::Need| (need.project_id.clone(), need.peer.clone());
    let explains = |need: &&pb::Need| matches!(reason(need), Some(Reason::Question | Reason::Limit | Reason::LockWait));
    let explained: HashSet<_> = needs.iter().filter(explains).map(agent).collect();
    needs.retain(|need| reason(need) != Some(Reason::Stalled) || !explained.contains(&agent(need)));
    needs.sort_by_cached_key(|need| (reason(need), need.since, need.message_id, need.task_id));
    for need in &mut needs {
        if !may_see_secrets && reason(need).is_none_or(Reason::has_secret_detail) {
            need.detail = None;
        }
    }
    needs
}

/// Tells a follower of the needs when to list them again.
pub struct Changes {
    published: watch::Receiver<()>,
    notify_failure: watch::Receiver<Option<String>>,
}

impl Changes {
    pub fn follow(daemon: &Daemon) -> Self {
        Self { published: daemon.engine.listen(Topic::Published), notify_failure: daemon.notify_failure.subscribe() }
    }

    /// Waits until anything has happened since the last list, or until `changes_in` has passed.
    pub async fn next(&mut self, changes_in: Option<Duration>) {
        let due = OptionFuture::from(changes_in.map(tokio::time::sleep));
        tokio::time::sleep(PACE).await;
        tokio::select! {
            Ok(()) = self.published.changed() => {}
            Ok(()) = self.notify_failure.changed() => {}
            Some(()) = due => {}
            else => std::future::pending().await,
        }
    }
}
