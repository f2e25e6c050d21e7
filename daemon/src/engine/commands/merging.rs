//! Merges one project into another, or purges one. Each takes a single transaction.

use hcc_proto::{Code, Failure, Result, pb};
use serde_json::json;

use crate::{
    domain::{
        ids::{NodeId, PeerId, ProjectId},
        locks::{Lock, settle, table::LockTable},
        numbers::Clash,
    },
    engine::{
        commands::{Work, settling},
        state::{State, describe, project::Project, shared::EditChange, signals::Topic},
        transaction::Transaction,
    },
    store::{maintenance::moving, read, replication::ledger},
};

pub fn project_ended() -> Failure {
    Code::BadState.because("this directory's project was merged, purged or changed meanwhile; run the command again")
}

/// Moves all of one project's data into another. Without `apply`, it only reports what would happen.
pub struct Merge {
    /// The id or name of the project that ends.
    pub from: String,
    /// The id or name of the project that gets the data.
    pub into: String,
    pub apply: bool,
}

impl Work for Merge {
    type Reply = pb::Merged;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Merged> {
        let before = tx.state().clone();
        let source = before.project(before.project_named(&self.from)?)?;
        let target = before.project(before.project_named(&self.into)?)?;
        check_mergeable(&before, source, target)?;
        let plan = moving::plan_merge(tx.store(), source.id, target.id, &source.name)?;
        let counters = source.counters.at_least(target.counters);
        let mut drawn = counters;
        let mut renumbered = Vec::new();
        for Clash { kind, number, .. } in plan.clashes.iter().copied() {
            let holders = tx.store().one(read::numbers::holders(kind, [source.id, target.id], number))?;
            let new = (0..holders).map(|_| drawn.draw(kind, before.authority(target.id).parity())).collect();
            renumbered.push(pb::NewNumbers { kind: kind.to_string(), old: number, new });
        }
        let report = pb::Merged {
            dry_run: !self.apply,
            from: Some(describe::project(&before, source, None)),
            into: Some(describe::project(&before, target, None)),
            moved: plan.moved.clone(),
            renumbered,
            lost_locks: lost_locks(&source.locks, &target.locks, before.status.nodes.id),
            renamed_notes: plan.renamed_notes.clone(),
        };
        if !self.apply {
            return Ok(report);
        }

        tx.project(target.id)?.raise_counters(counters);
        tx.write_counters();
        moving::move_project(tx.store(), source.id, target.id, &plan)?;
        end_project(tx, source.id, Some(target.id))?;
        settling::renumber(tx, plan.clashes)?;
        let mut tx = tx.project(target.id)?;
        for peer in source.roster.local() {
            if let Some(namesake) = target.roster.get(&peer.id) {
                tx.put_peer(namesake.merged_with(peer));
            }
        }
        tx.record("project.merged", None, json!({"from": source.name, "id": source.id}));
        settling::settle_every_grant(&mut tx)?;
        if target.cluster.is_some() {
            tx.update_progress(|progress| progress.merges += 1);
        }
        Ok(pb::Merged { into: Some(describe::project(tx.view().state, tx.project(), None)), ..report })
    }
}

/// Predicts which locks a merge ends. The arriving ones count as provisional.
fn lost_locks(arriving: &LockTable, present: &LockTable, node: NodeId) -> Vec<pb::Overlap> {
    let provisional = arriving.all().map(|lock| Lock { firm: None, ..lock.clone() });
    let all: LockTable = present.all().cloned().chain(provisional).collect();
    let overlap = |(lock, winner): (Lock, PeerId)| {
        let winning = all.overlapping(&lock.resource).find(|other| other.terms.owner == winner);
        pb::Overlap {
            other_resource: winning.map(|other| other.resource.text.clone()).unwrap_or_default(),
            other_owner: winner.into(),
            resource: lock.resource.text.clone(),
            owner: lock.terms.owner.into(),
            outcome: "it ends, and its owner is told".into(),
        }
    };
    settle::losing_locks(&all, arriving.all().map(|lock| lock.grant), node).into_iter().map(overlap).collect()
}

/// Deletes a project with all its data. While `is_backed_up` is false, it only checks that it could.
pub struct Purge {
    /// The project's id or name.
    pub project: String,
    pub is_backed_up: bool,
}

impl Work for Purge {
    type Reply = pb::Project;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Project> {
        let state = tx.state();
        let id = state.project_named(&self.project)?;
        let (project, is_shared) = (state.project(id)?, state.is_shared(id));
        let described = describe::project(state, project, None);
        let refused = |why: &str| Err(Code::BadState.because(format!("{} {why}", described.name)));
        // A shared project can be deleted without tombstones only by resetting the ledger, which affects all projects.
        let is_last_of_a_former_pair = !state.authority(id).is_paired() && state.shared_projects() == [id];
        if state.is_clustered(id) || (is_shared && !is_last_of_a_former_pair) {
            return Err(still_shared(
                state,
                project,
                "purging it",
                "`hccctl project forget` alone only drops its root",
            ));
        }
        if described.roots.len() > 1 {
            return refused(&format!("has several roots ({}); forget the others first", described.roots.join(", ")));
        }
        if let Some(terminal) = project.terminals.values().find(|terminal| terminal.managed.is_some()) {
            return refused(&format!(
                "has terminals; end them first, as with `hccctl peer stop --kill {}`",
                terminal.peer
            ));
        }
        if self.is_backed_up {
            if is_shared {
                ledger::reset(tx.store())?;
            }
            tx.write_counters();
            moving::delete_project(tx.store(), id)?;
            end_project(tx, id, None)?;
        }
        Ok(described)
    }
}

fn still_shared(state: &State, project: &Project, act: &str, instead: &str) -> Failure {
    let why = if project.cluster.is_some() {
        format!("is shared, so {act} would delete it on every host of the cluster")
    } else if state.authority(project.id).is_paired() {
        format!("is shared, so {act} would delete it on the partner too")
    } else {
        format!("was shared, and {act} would delete it on the former partner too if the two pair again")
    };
    Code::BadState.because(format!("{} {why}; {instead}", project.name))
}

fn check_mergeable(state: &State, source: &Project, target: &Project) -> Result<()> {
    if source.id == target.id {
        return Err(Code::BadArgs.because(format!("{} cannot be merged into itself", source.name)));
    }
    if state.is_shared(source.id) || source.cluster.is_some() {
        return Err(still_shared(state, source, "ending it", "merge the other project into it instead"));
    }
    let pairs = state.roots_of(source.id).flat_map(|a| state.roots_of(target.id).flat_map(move |b| [(a, b), (b, a)]));
    for (inner, outer) in pairs {
        if inner.starts_with(outer) {
            let (inner, outer) = (inner.display(), outer.display());
            let why =
                format!("{inner} is inside {outer}, so one file would have two names; forget the inner root first");
            return Err(Code::BadState.because(why));
        }
    }
    Ok(())
}

/// Drops a project from memory after its rows have been moved or deleted, and tells whoever waits on it.
fn end_project(tx: &mut Transaction, id: ProjectId, heir: Option<ProjectId>) -> Result<()> {
    let mut project = tx.project(id)?;
    project.fail_waiters(|_| true, &project_ended());
    for peer in project.project().roster.clone().local() {
        project.raise(Topic::Inbox, &peer.id);
        project.raise(Topic::Wake, &peer.id);
    }
    tx.raise(Topic::Events(id));
    tx.change_edits(EditChange::EndProject { project: id, heir });
    tx.reload()
}
