//! Gathers what the advice rules need.

use hcc_proto::{Result, pb};

use crate::{
    domain::{
        locks::{WHOLE, resource::Resource},
        tasks::{DEFAULT_STALE_AFTER_SEC, Task},
    },
    engine::{
        job::{Caller, Command},
        turn::Turn,
    },
    render::advice::{Availability, Intent, Situation},
    store,
};

const UNREAD_CONSIDERED: usize = 50;

pub struct Advise {
    /// Each as the caller spelled it.
    pub resources: Vec<(String, Resource)>,
    pub scope: String,
    pub intent: Intent,
}

impl Command for Advise {
    type Reply = pb::Advice;
    const READ_ONLY: bool = true;

    async fn run(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<pb::Advice> {
        let me = turn.me();
        let prospects = turn.prospects().await?;
        let letters = turn.inbox(&me).letters(turn.db().await?, true, UNREAD_CONSIDERED).await?;
        let unread: Vec<_> =
            letters.into_iter().map(|letter| letter.message).filter(|message| message.sender != me).collect();

        let locks = &turn.project.locks;
        let standing = |resource| {
            let in_scope = locks.overlapping(resource).filter(|lock| {
                [&self.scope, &lock.terms.scope].iter().any(|scope| *scope == WHOLE) || lock.terms.scope == self.scope
            });
            match in_scope.min_by_key(|lock| lock.terms.admits(&me)) {
                Some(lock) if lock.terms.admits(&me) => Availability::Mine,
                Some(lock) => Availability::HeldBy(&lock.terms.owner),
                None => Availability::Free,
            }
        };
        let root = caller.place.root.to_string_lossy();
        let situation = Situation {
            intent: self.intent,
            resources: self
                .resources
                .iter()
                .map(|(spelled, resource)| (spelled.as_str(), standing(resource)))
                .collect(),
            scope: Some(&self.scope),
            unread: &unread,
            own_locks: locks.of_owner(&me).collect(),
            root: &root,
            ..prospects.situation("hccctl")
        };
        let (phase, next_action) = situation.next();
        let held = situation.resources.iter().filter_map(|(resource, standing)| match standing {
            Availability::HeldBy(owner) => Some(format!("{resource} is locked by {owner}")),
            _ => None,
        });
        let wanted: Vec<_> = self.resources.iter().map(|(_, resource)| resource.clone()).collect();
        let (peer, now_ms) = (turn.project.roster.get(&me), turn.now_ms());
        Ok(pb::Advice {
            schema_version: 1,
            peer: Some(pb::AdvisedPeer {
                id: me.clone(),
                known: peer.is_some(),
                active: peer.is_some_and(|peer| peer.is_active(now_ms)),
                age_sec: peer.map(|peer| peer.age_sec(now_ms)),
            }),
            current_task: prospects.task.as_ref().map(|task| task.row.clone()),
            phase: phase.into(),
            actions: Some(next_action.clone()).filter(|action| !action.argv.is_empty()).into_iter().collect(),
            next_action: Some(next_action),
            finish_actions: situation.finish_actions(),
            warnings: held.chain(turn.view().claim_warnings(&me, &wanted)).collect(),
        })
    }
}

/// The task that a peer holds, or else those that it could take.
#[derive(Default)]
pub struct Prospects {
    pub task: Option<Task>,
    has_open_children: bool,
    assigned: Option<i64>,
    orphaned: Option<i64>,
    unassigned: Option<i64>,
}

impl Prospects {
    pub fn situation<'a>(&'a self, program: &'a str) -> Situation<'a> {
        Situation {
            program,
            task: self.task.as_ref(),
            has_open_children: self.has_open_children,
            assigned_task: self.assigned,
            orphaned_task: self.orphaned,
            unassigned_task: self.unassigned,
            ..Situation::default()
        }
    }
}

impl Turn<'_> {
    pub async fn prospects(&mut self) -> Result<Prospects> {
        let (project, me) = (self.project.id, self.me());
        if self.project.counters.task == 0 {
            return Ok(Prospects::default());
        }
        let view = self.view();
        let is_gone =
            |name: &&str| view.is_stale(name, DEFAULT_STALE_AFTER_SEC) && self.project.locks.count_of(name) == 0;
        let gone: Vec<_> = self.project.roster.all().map(|peer| peer.name.as_str()).filter(is_gone).collect();

        let db = self.node.store.db().await?;
        if let Some(task) = store::tasks::current(db, project, &me).await? {
            let (_, open_children) = store::tasks::children(db, task.key.uuid).await?;
            return Ok(Prospects { task: Some(task), has_open_children: open_children > 0, ..Prospects::default() });
        }
        Ok(Prospects {
            assigned: store::tasks::ready(db, project, Some(&me), 1).await?.pop(),
            orphaned: store::tasks::one_held_by_any(db, project, &gone).await?,
            unassigned: store::tasks::ready(db, project, None, 1).await?.pop(),
            ..Prospects::default()
        })
    }
}
