//! Finds the needs that follow from the engine's memory: agents that wait for a person, long waits for locks, and
//! owners of tasks that are gone or idle.

use std::collections::BTreeSet;

use hcc_proto::{HUMAN, Result, pb};

use crate::{
    domain::{
        ids::{PeerId, ProjectId},
        locks::{queue, queue::QueuePosition},
        needs,
        needs::{LONG_WAIT_MS, Reason, UNCLAIMED_AFTER_MS},
        peers::IDLE,
        tasks::DEFAULT_STALE_AFTER_SEC,
        time::WallTime,
    },
    engine::{
        state::{
            project::{Project, Refusal},
            view::View,
        },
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
            let owners = tx.store.all(read::tasks::active_owners(*id))?;
            let any_is_at_work = survey.add_owners(&view, tx.store, &owners)?;
            survey.add_unclaimed(&view, tx.store, &owners, any_is_at_work)?;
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
        for (id, state) in
            transient.wake_states.iter().filter(|(id, it)| it.is_held_by_limit() && project.unread_of(id).new > 0)
        {
            let Some(peer) = project.roster.get(id).filter(|peer| peer.attention.is_none()) else { continue };
            self.own.push(pb::Need {
                detail: Some(render::needs::limit()),
                ..need(project, Reason::Limit, Some(id), state.last_woken_at.unwrap_or(peer.created_at))
            });
        }
    }

    /// Adds each peer's longest wait: in the queue, or idle after it was refused.
    fn add_lock_waits(&mut self, view: &View) {
        let (project, waiting) = (view.project, view.project.queue());
        let queued = project.transient.waiters.iter().enumerate().filter(|(_, waiter)| waiter.is_open_here());
        let queued = queued.map(|(place, waiter)| (&waiter.request, waiter.since, QueuePosition::Behind(place)));
        // An agent that has had another turn since has gone on to other things.
        let has_stopped_at = |refusal: &&Refusal| {
            let peer = &refusal.request.terms.owner;
            project.roster.get(peer).is_some_and(|peer| peer.shown_status() == IDLE)
                && !project.transient.wake_states.get(peer).is_some_and(|state| state.has_turn_after(refusal.latest))
        };
        let refused = project.transient.refusals.iter().filter(has_stopped_at);
        let refused = refused.map(|refusal| (&refusal.request, refusal.since, QueuePosition::NotWaiting));
        let mut listed = BTreeSet::new();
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

    /// Adds the owners of tasks under way that are gone or have stopped. Returns whether any owner is at work.
    fn add_owners(&mut self, view: &View, store: &mut Writer, owners: &[PeerId]) -> Result<bool> {
        let (project, mut any_is_at_work) = (view.project, false);
        for id in owners {
            let owner = project.roster.get(id);
            let gone_at = needs::gone_at(owner);
            if view.is_stale(id, DEFAULT_STALE_AFTER_SEC) && !view.is_waiting(id) {
                self.gone_owners.push((project.id, id.clone(), gone_at.unwrap_or(view.now.wall)));
                continue;
            }
            if let Some(time) = gone_at {
                self.has_come(time, view);
            }
            let Some((owner, stalled_at)) = owner.zip(owner.and_then(needs::stalled_at)) else {
                any_is_at_work = true;
                continue;
            };
            if self.has_come(stalled_at, view)
                && let Some(task) = store.all(read::tasks::under_way(project.id, id))?.iter().find(|task| !task.waits)
            {
                self.own.push(pb::Need {
                    detail: Some(render::needs::about_task(task.number, &task.title, Some("its owner has stopped"))),
                    task_id: Some(task.number),
                    ..need(project, Reason::Stalled, Some(id), owner.last_seen_at)
                });
            }
        }
        Ok(any_is_at_work)
    }

    /// Adds the first ready task of each assignee of this node that is gone, has never come or has stopped. It also
    /// adds the first unassigned one if a plan has come to a halt.
    fn add_unclaimed(
        &mut self,
        view: &View,
        store: &mut Writer,
        owners: &[PeerId],
        any_is_at_work: bool,
    ) -> Result<()> {
        let (project, owners) = (view.project, BTreeSet::from_iter(owners));
        let mut assignees = store.all(read::tasks::ready_assignees(project.id))?;
        assignees.retain(|id| id.is_local() && id.name() != HUMAN && !owners.contains(id) && !view.is_waiting(id));
        let halted_at =
            project.transient.plan_moved_at.filter(|_| !any_is_at_work).map(|time| time + UNCLAIMED_AFTER_MS);
        for assignee in assignees.iter().map(Some).chain(halted_at.map(|_| None)) {
            let Some(number) = store.optional(read::tasks::ready(project.id, assignee, 1))? else { continue };
            let Some(task) = store.optional(read::tasks::get(project.id, number).rows)?.map(|stored| stored.row) else {
                continue;
            };
            let changed_at = WallTime::from_millis(task.updated_at * 1000);
            let due = assignee.map_or(halted_at, |id| needs::unclaimed_at(project.roster.get(id), changed_at));
            if let Some(since) = due.filter(|time| self.has_come(*time, view)) {
                let why = if assignee.is_some() { "its assignee does not take it" } else { "no worker takes it" };
                self.own.push(pb::Need {
                    detail: Some(render::needs::about_task(number, &task.title, Some(why))),
                    task_id: Some(number),
                    ..need(project, Reason::Unclaimed, assignee, since)
                });
            }
        }
        Ok(())
    }
}
