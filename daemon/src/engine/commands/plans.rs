//! Creates all the tasks of a plan, or none.

use std::collections::{BTreeMap, BTreeSet};

use hcc_proto::{Code, Failure, HUMAN, Result, limits, pb};
use serde_json::json;

use crate::{
    domain::{
        ids::PeerId,
        tasks::{
            TaskKey, plan,
            plan::{Entry, Plan, TaskRef},
        },
    },
    engine::{
        commands::{Caller, Command, offers, tasks},
        transaction::project::ProjectTx,
    },
    store::read,
};

impl Command for pb::LoadTasksRequest {
    type Reply = pb::LoadedTasks;

    fn run(&self, tx: &mut ProjectTx, _: &Caller) -> Result<pb::LoadedTasks> {
        limits::check_items("tasks", self.tasks.len())?;
        if self.tasks.is_empty() {
            return Err(Code::BadArgs.because("the plan has no tasks"));
        }
        let entries =
            self.tasks.iter().map(|it| Entry { key: &it.key, after: &it.after, parent: it.parent.as_deref() });
        let plan = Plan::new(&Vec::from_iter(entries))?;
        let (on_board, waits) = find_on_board(tx, &plan)?;
        let order = plan.order(&waits)?;
        let mut checked = BTreeMap::new();
        for (place, task) in self.tasks.iter().enumerate() {
            let pb::PlannedTask { title, body, to: assignee, priority, .. } = task.clone();
            let new = pb::NewTask { title, body, assignee, priority, ..pb::NewTask::default() };
            let in_task = |failure: Failure| Failure {
                message: format!("{}: {failure}", plan::name_of(place, &task.key)),
                ..failure
            };
            limits::check_items("dependencies", plan.prerequisites[place].len()).map_err(in_task)?;
            checked.insert(place, tasks::check_new_task(tx, &new).map_err(in_task)?);
        }

        let keys: Vec<_> = self.tasks.iter().map(|_| tasks::new_key(tx)).collect();
        let key_of = |task: &TaskRef| match task {
            TaskRef::New(place) => keys[*place],
            TaskRef::Existing(number) => on_board[number],
        };
        let parents: BTreeSet<_> = plan.parents.iter().flatten().collect();
        let mut loaded = vec![pb::LoadedTask::default(); keys.len()];
        for (place, mut task) in order.into_iter().filter_map(|place| checked.remove_entry(&place)) {
            task.parent = plan.parents[place].as_ref().map(key_of);
            task.after = plan.prerequisites[place].iter().map(key_of).collect();
            let parent_id = task.parent.map(|parent| parent.number);
            let created = tasks::create_as(tx, keys[place], task)?;
            let ready = created.row.ready && !parents.contains(&TaskRef::New(place));
            // The assignee of any other task is told when that becomes ready.
            if ready {
                tasks::tell_assignee(tx, &created, None);
            }
            let has_joined = |peer: PeerId| peer.name() == HUMAN || tx.project().roster.get(&peer).is_some();
            let assignee_joined = created.task.assignee.map(has_joined);
            let pb::Task { id, title, assignee, after, .. } = created.row;
            loaded[place] = pb::LoadedTask {
                key: self.tasks[place].key.clone(),
                id,
                title,
                assignee,
                parent_id,
                after,
                ready,
                assignee_joined,
            };
        }
        offers::note_activity(tx);
        tx.record("plan.loaded", None, json!({"tasks": keys.len(), "first": loaded[0].id}));
        Ok(pb::LoadedTasks { tasks: loaded })
    }
}

/// The tasks on the board that a plan names, and the pairs there in which the first task waits for the second.
type OnBoard = (BTreeMap<i64, TaskKey>, Vec<(i64, i64)>);

fn find_on_board(tx: &mut ProjectTx, plan: &Plan) -> Result<OnBoard> {
    let number = |task: &TaskRef| if let TaskRef::Existing(number) = task { Some(*number) } else { None };
    let parents: BTreeSet<_> = plan.parents.iter().flatten().filter_map(number).collect();
    let prerequisites: BTreeSet<_> = plan.prerequisites.iter().flatten().filter_map(number).collect();
    limits::check_items("tasks on the board", parents.len() + prerequisites.len())?;
    let mut keys = BTreeMap::new();
    for number in parents.union(&prerequisites) {
        let task = tasks::find(tx, *number)?.task;
        if parents.contains(number) {
            task.check_open()?;
        }
        keys.insert(*number, task.key);
    }
    // Only a new subtask makes a task on the board wait for the plan, and so can close a cycle.
    let all = Vec::from_iter(prerequisites.iter().map(|number| keys[number].uuid));
    let waits = if parents.is_empty() { Vec::new() } else { tx.store().all(read::tasks::waits_from(&all))? };
    Ok((keys, waits))
}
