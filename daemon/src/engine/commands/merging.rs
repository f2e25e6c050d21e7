//! Merging one project into another, and purging one. Each is a single decision.

use hcc_proto::{Code, Failure, Result, pb};
use serde_json::json;
use uuid::Uuid;

use crate::{
    domain::{
        locks::{Lock, LockTable, settle},
        peers::Peer,
    },
    engine::{core::Core, job::Work, live::Project, signals::Topic},
    store::numbers::Clash,
};

pub struct Merge {
    /// Each an id or a name.
    pub from: String,
    pub into: String,
    pub apply: bool,
}

impl Work for Merge {
    type Reply = pb::Merged;

    async fn run(&self, core: &mut Core) -> Result<pb::Merged> {
        let (from, into) = (core.project_named(&self.from)?, core.project_named(&self.into)?);
        core.check_mergeable(from, into)?;
        let [source, target] = [from, into].map(|id| &core.live.projects[&id]);
        let plan = core.node.store.plan_merge(from, into, &source.name).await?;
        let counters = source.counters.at_least(target.counters);
        let mut numbering = Project { counters, shared: target.shared, ..Project::default() };
        let mut renumbered = Vec::new();
        for Clash { kind, number, .. } in &plan.clashes {
            let holders = core.node.store.holders_of(*kind, [from, into], *number).await?;
            let new = (0..holders).map(|_| numbering.draw(*kind, &core.node.partner.pairing)).collect();
            renumbered.push(pb::NewNumbers { kind: kind.to_string(), old: *number, new });
        }
        let mut merged = pb::Merged {
            dry_run: !self.apply,
            from: Some(core.describe(from, None)),
            into: Some(core.describe(into, None)),
            moved: plan.moved.clone(),
            renumbered,
            lost_locks: lost_locks(&source.locks, &target.locks, core.node.store.nodes.id),
            renamed_notes: plan.renamed_notes.clone(),
        };
        if !self.apply {
            return Ok(merged);
        }

        let namesakes: Vec<_> =
            source.roster.local().filter_map(|peer| Some(both(target.roster.get(&peer.name)?, peer))).collect();
        let name = source.name.clone();
        core.turn(into)?.raise_counters(counters);
        core.write_counters();
        core.node.store.move_project(from, into, &plan).await?;
        core.end_project(from, Some(into)).await?;
        core.renumber(plan.clashes).await?;
        let mut turn = core.turn(into)?;
        namesakes.into_iter().for_each(|peer| turn.put_peer(peer));
        turn.record("project.merged", None, json!({"from": name, "id": from}));
        turn.settle_every_grant().await?;
        merged.into = Some(core.describe(into, None));
        Ok(merged)
    }
}

/// Two peers of one name become one, with the sessions and processes of both.
fn both(kept: &Peer, other: &Peer) -> Peer {
    let mut peer = kept.clone();
    peer.bindings.extend(other.bindings.iter().filter(|binding| !kept.bindings.contains(binding)).cloned());
    peer.last_seen_ms = kept.last_seen_ms.max(other.last_seen_ms);
    peer.renewed_ms = kept.renewed_ms.max(other.renewed_ms);
    peer.ended = kept.ended.filter(|_| other.ended.is_some());
    peer
}

fn lost_locks(arriving: &LockTable, present: &LockTable, node: Uuid) -> Vec<pb::Overlap> {
    let mut all = LockTable::default();
    present
        .all()
        .cloned()
        .chain(arriving.all().map(|lock| Lock { firm: None, ..lock.clone() }))
        .for_each(|lock| all.put(lock));
    let overlap = |(lock, winner): (Lock, String)| pb::Overlap {
        other_resource: (all.overlapping(&lock.resource).find(|other| other.terms.owner == winner))
            .map_or_else(String::new, |other| other.resource.text.clone()),
        other_owner: winner,
        resource: lock.resource.text.clone(),
        owner: lock.terms.owner,
        outcome: "it ends, and its owner is told".into(),
    };
    settle::losing_locks(&all, arriving.all().map(|lock| lock.grant), node).into_iter().map(overlap).collect()
}

/// Without a backup it only checks.
pub struct Purge {
    /// An id or a name.
    pub project: String,
    pub is_backed_up: bool,
}

impl Work for Purge {
    type Reply = pb::Project;

    async fn run(&self, core: &mut Core) -> Result<pb::Project> {
        let id = core.project_named(&self.project)?;
        let (project, described) = (&core.live.projects[&id], core.describe(id, None));
        let refused = |why: &str| Err(Code::BadState.because(format!("{} {why}", described.name)));
        // Forgetting what was synced is the only way to delete without tombstones, and it is for all projects.
        let is_last_of_a_former_pair = core.node.partner.pairing.role().is_none() && core.shared_projects() == [id];
        if project.shared && !is_last_of_a_former_pair {
            return Err(core.still_shared(id, "purging it", "`hccctl project forget` alone only drops its root"));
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
            if project.shared {
                core.node.store.forget_what_was_synced().await?;
            }
            core.write_counters();
            core.node.store.delete_project(id).await?;
            core.end_project(id, None).await?;
        }
        Ok(described)
    }
}

impl Core {
    fn still_shared(&self, project: Uuid, act: &str, instead: &str) -> Failure {
        let why = match self.node.partner.pairing.role() {
            Some(_) => format!("is shared, so {act} would delete it on the partner too"),
            None => format!("was shared, and {act} would delete it on the former partner too if the two pair again"),
        };
        Code::BadState.because(format!("{} {why}; {instead}", self.live.projects[&project].name))
    }

    fn check_mergeable(&self, from: Uuid, into: Uuid) -> Result<()> {
        let name = &self.live.projects[&from].name;
        if from == into {
            return Err(Code::BadArgs.because(format!("{name} cannot be merged into itself")));
        }
        if self.live.projects[&from].shared {
            return Err(self.still_shared(from, "ending it", "merge the other project into it instead"));
        }
        let roots_of = |id| self.live.roots.iter().filter(move |(_, root)| root.project == id).map(|(path, _)| path);
        for pair in roots_of(from).flat_map(|a| roots_of(into).flat_map(move |b| [[a, b], [b, a]])) {
            if pair[0].starts_with(pair[1]) {
                let [inner, outer] = pair.map(|path| path.display());
                let why =
                    format!("{inner} is inside {outer}, so one file would have two names; forget the inner root first");
                return Err(Code::BadState.because(why));
            }
        }
        Ok(())
    }

    /// Its rows have been moved or deleted. Whoever waits on it is told.
    async fn end_project(&mut self, id: Uuid, heir: Option<Uuid>) -> Result<()> {
        let mut turn = self.turn(id)?;
        turn.drop_waiters(|_| true, &super::project_ended());
        let names: Vec<_> = turn.project.roster.local().map(|peer| peer.name.clone()).collect();
        let topics = names.into_iter().flat_map(|name| [Topic::Inbox(id, name.clone()), Topic::Alarm(id, name)]);
        self.node.batch.topics.extend(topics.chain([Topic::Events(id)]));
        for editors in self.live.last_edits.values_mut() {
            editors
                .iter_mut()
                .filter(|editor| editor.project == id)
                .for_each(|editor| editor.project = heir.unwrap_or(id));
            editors.retain(|editor| editor.project != id);
        }
        if let Some(heir) = heir {
            let (claims, now) = (std::mem::take(&mut self.live.project(id).claims), self.node.now);
            claims
                .current(now)
                .for_each(|claim| self.live.project(heir).claims.take(&claim.peer, &claim.edit, claim.last_edit));
        }
        (self.node.batch.roots, self.node.batch.standing) = (true, true);
        self.reload_within_batch().await
    }
}
