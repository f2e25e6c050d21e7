//! Finds the needs that follow from the engine's memory: agents that wait for a person, long waits for locks, and
//! owners of tasks that are gone or idle.

use hcc_proto::{Result, pb};

use crate::{
    domain::{
        ids::{PeerId, ProjectId},
        locks::{queue, queue::QueuePosition},
        needs,
        needs::{LONG_WAIT_MS, Reason},
        peers::IDLE,
        tasks::DEFAULT_STALE_AFTER_SEC,
        time::WallTime,
    },
    engine::{
        state::{project::Project, view::View},
        transaction::resources::ReadTx,
    },
    render,
    store::{read, writer::Writer},
};

/// What the engine knows of the needs in some projects.
#[derive(Default)]
pub struct Survey {
    /// The needs that both nodes of a pair can see.
    pub replicated: Vec<pb::Need>,
    /// The needs that only this node knows of.
    pub own: Vec<pb::Need>,
    /// The owners of tasks under way that are gone, and since when. Their tasks can be many, so they are read
    /// elsewhere.
    pub gone_owners: Vec<(ProjectId, PeerId, WallTime)>,
    /// How long until the mere passing of time may add a need.
    pub changes_in_ms: Option<i64>,
}

/// Returns a need without its detail, task or message.
pub fn need(project: &Project, reason: Reason, peer: Option<&PeerId>, since: WallTime) -> pb::Need {
    pb::Need {
        project: project.name.clone(),
        project_id: project.id.to_string(),
        peer: peer.map(PeerId::to_string),
        reason: <&str>::from(reason).into(),
        since: since.seconds(),
        ..pb::Need::default()
    }
}

/// Surveys these projects.
pub fn survey(tx: &mut ReadTx, projects: &[ProjectId]) -> Result<Survey> {
    let mut survey = Survey::default();
    for id in projects {
        // A merge or a purge may have ended the project.
        let Ok(view) = tx.view(*id) else { continue };
        survey.add_waiting_agents(&view);
        survey.add_lock_waits(&view);
        if view.project.counters.task > 0 {
            survey.add_owners(&view, tx.store)?;
        }
    }
    Ok(survey)
}

impl Survey {
    /// Whether `time` has come. If not, the survey is good only until then.
    fn has_come(&mut self, time: WallTime, view: &View) -> bool {
        let left_ms = time - view.now.wall;
        if left_ms > 0 {
            self.changes_in_ms = Some(self.changes_in_ms.map_or(left_ms, |earlier| earlier.min(left_ms)));
        }
        left_ms <= 0
    }

    fn add_waiting_agents(&mut self, view: &View) {
        let (project, transient) = (view.project, &view.project.transient);
        for peer in project.roster.all().filter(|peer| peer.ended.is_none()) {
            if let Some(attention) = peer.attention {
                let detail = transient.attention_details.get(&peer.id).and_then(|it| it.text()).map(String::from);
                self.replicated.push(pb::Need {
                    detail,
                    ..need(project, attention.reason.into(), Some(&peer.id), attention.since)
                });
            }
        }
        for (id, _) in
            transient.wake_states.iter().filter(|(id, it)| it.is_held_by_limit() && project.unread_of(id).new > 0)
        {
            let Some(peer) = project.roster.get(id).filter(|peer| peer.attention.is_none()) else { continue };
            self.own.push(pb::Need {
                detail: Some(render::needs::limit()),
                ..need(project, Reason::Limit, Some(id), peer.last_seen_at)
            });
        }
    }

    /// Adds each peer's longest wait: in the queue, or idle after it was refused.
    fn add_lock_waits(&mut self, view: &View) {
        let (project, waiting) = (view.project, view.project.queue());
        let queued = project.transient.waiters.iter().enumerate().filter(|(_, waiter)| !waiter.answerer.is_closed());
        let queued = queued.map(|(place, waiter)| (&waiter.request, waiter.since, QueuePosition::Behind(place)));
        let is_idle = |peer| project.roster.get(peer).is_some_and(|peer| peer.shown_status() == IDLE);
        let refused = project.transient.refusals.iter().filter(|refusal| is_idle(&refusal.request.terms.owner));
        let refused = refused.map(|refusal| (&refusal.request, refusal.since, QueuePosition::NotWaiting));
        let mut listed = std::collections::BTreeSet::new();
        for (request, since, position) in queued.chain(refused) {
            let peer = &request.terms.owner;
            if !listed.contains(peer)
                && self.has_come(since + LONG_WAIT_MS, view)
                && let Some(obstacle) = queue::obstacle(&project.locks, &waiting, request, position)
            {
                listed.insert(peer);
                self.own.push(pb::Need {
                    detail: Some(render::needs::lock_wait(&request.resources, obstacle.peer())),
                    task_id: request.terms.task.map(|task| task.number),
                    ..need(project, Reason::LockWait, Some(peer), since)
                });
            }
        }
    }

    fn add_owners(&mut self, view: &View, store: &mut Writer) -> Result<()> {
        let project = view.project;
        for id in store.all(read::tasks::active_owners(project.id))? {
            let owner = project.roster.get(&id);
            let gone_at = needs::gone_at(owner);
            if view.is_stale(&id, DEFAULT_STALE_AFTER_SEC) && !view.is_waiting(&id) {
                self.gone_owners.push((project.id, id, gone_at.unwrap_or(view.now.wall)));
                continue;
            }
            if let Some(time) = gone_at {
                self.has_come(time, view);
            }
            if let Some(owner) = owner
                && needs::stalled_at(owner).is_some_and(|time| self.has_come(time, view))
                && let Some((number, title)) = store.all(read::tasks::under_way(project.id, &id))?.first()
            {
                self.own.push(pb::Need {
                    detail: Some(render::needs::about_task(*number, title, Some("its owner has stopped"))),
                    task_id: Some(*number),
                    ..need(project, Reason::Stalled, Some(&id), owner.last_seen_at)
                });
            }
        }
        Ok(())
    }
}
