//! Gathers the facts from which `render::advice` says what a peer should do next.

use hcc_proto::{Result, pb};

use crate::{
    domain::{
        ids::PeerId,
        locks::{LockTerms, resource::Resource},
        tasks::{DEFAULT_STALE_AFTER_SEC, TaskStatus},
    },
    engine::{
        commands::Caller,
        state::{describe, view::View},
        transaction::resources::ReadTx,
    },
    render::advice::{Availability, Intent, Situation},
    store::{read, read::tasks::StoredTask, writer::Writer},
};

const UNREAD_CONSIDERED: usize = 50;

/// A request for advice on what the caller should do next.
pub struct AdviceRequest {
    pub caller: Caller,
    /// The resources that the caller wants to work on, each with the caller's spelling of it.
    pub resources: Vec<(String, Resource)>,
    pub scope: String,
    pub intent: Intent,
}

/// Returns the caller's next action, the actions that would finish its work, and any warnings.
pub fn advise(tx: &mut ReadTx, request: &AdviceRequest) -> Result<pb::Advice> {
    let AdviceRequest { caller, resources, scope, intent } = request;
    let view = tx.view(caller.place.project)?;
    let (me, locks) = (view.who(&caller.hints), &view.project.locks);
    let options = task_options(&view, tx.store, &me)?;
    let unread = tx.store.all(read::mail::oldest_unread(view.project.id, &me, true, UNREAD_CONSIDERED))?;
    let unread: Vec<_> =
        unread.into_iter().map(|it| it.message).filter(|message| message.sender != me.address()).collect();

    let wanted = LockTerms { scope: scope.clone(), ..LockTerms::exclusive(me.clone()) };
    let availability = |resource| {
        let in_scope = locks.overlapping(resource).filter(|lock| lock.terms.scopes_overlap(&wanted));
        match in_scope.min_by_key(|lock| lock.terms.is_held_by(&me)) {
            Some(lock) if lock.terms.is_held_by(&me) => Availability::Mine,
            Some(lock) => Availability::HeldBy(lock.terms.owner.address()),
            None => Availability::Free,
        }
    };
    let root = caller.place.root.to_string_lossy();
    let situation = Situation {
        intent: *intent,
        resources: resources.iter().map(|(spelled, resource)| (spelled.as_str(), availability(resource))).collect(),
        scope: Some(scope),
        unread: &unread,
        own_locks: locks.of_owner(&me).collect(),
        root: &root,
        ..options.situation("hccctl")
    };
    let (phase, next_action) = situation.next();
    let held = situation.resources.iter().filter_map(|(resource, availability)| match availability {
        Availability::HeldBy(owner) => Some(format!("{resource} is locked by {owner}")),
        _ => None,
    });
    let resources: Vec<_> = resources.iter().map(|(_, resource)| resource.clone()).collect();
    let peer = view.project.roster.get(&me);
    Ok(pb::Advice {
        schema_version: 1,
        peer: Some(pb::AdvisedPeer {
            id: me.to_string(),
            known: peer.is_some(),
            active: peer.is_some_and(|peer| peer.is_active(view.now.wall)),
            age_sec: peer.map(|peer| peer.age_sec(view.now.wall)),
        }),
        current_task: options.held.clone(),
        phase: phase.into(),
        actions: if next_action.argv.is_empty() { Vec::new() } else { vec![next_action.clone()] },
        next_action: Some(next_action),
        finish_actions: situation.finish_actions(),
        warnings: held.chain(describe::claim_warnings(&view, &me, &resources, |_| false)).collect(),
    })
}

/// The task that a peer holds, or else the numbers of those that it could take.
#[derive(Default)]
pub struct TaskOptions {
    pub held: Option<pb::Task>,
    has_open_children: bool,
    assigned: Option<i64>,
    orphaned: Option<i64>,
    unassigned: Option<i64>,
}

impl TaskOptions {
    /// Returns a [`Situation`] with only the program and the facts about tasks filled in.
    pub fn situation<'a>(&'a self, program: &'a str) -> Situation<'a> {
        Situation {
            program,
            task: self.held.as_ref(),
            has_open_children: self.has_open_children,
            assigned_task: self.assigned,
            orphaned_task: self.orphaned,
            unassigned_task: self.unassigned,
            ..Situation::default()
        }
    }
}

/// Looks up the task that `peer` holds, and unless it has work to do on that one, the tasks that it could take.
pub fn task_options(view: &View, store: &mut Writer, peer: &PeerId) -> Result<TaskOptions> {
    let project = view.project.id;
    if view.project.counters.task == 0 {
        return Ok(TaskOptions::default());
    }
    let held = store.optional(read::tasks::current(project, peer))?;
    if let Some(held) = held.clone().filter(|held| held.task.status != TaskStatus::Review) {
        let (_, open_children) = store.one(read::tasks::children(held.task.key.uuid))?;
        return Ok(TaskOptions {
            held: Some(held.row),
            has_open_children: open_children > 0,
            ..TaskOptions::default()
        });
    }
    let needs_work =
        |held: Option<StoredTask>| Some(held.filter(|held| held.task.status != TaskStatus::Review)?.row.id);
    let is_gone = |id: &&PeerId| view.is_stale(id, DEFAULT_STALE_AFTER_SEC) && view.project.locks.count_of(id) == 0;
    let mut gone = view.project.roster.all().map(|peer| &peer.id).filter(is_gone);
    Ok(TaskOptions {
        held: held.map(|held| held.row),
        assigned: store.optional(read::tasks::ready(project, Some(peer), 1))?,
        orphaned: gone
            .find_map(|owner| store.optional(read::tasks::current(project, owner)).map(needs_work).transpose())
            .transpose()?,
        unassigned: store.optional(read::tasks::ready(project, None, 1))?,
        ..TaskOptions::default()
    })
}
