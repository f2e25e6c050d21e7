//! The home's work when grants arrive: undo what was withdrawn, keep one holder, tell the losers, confirm the rest.

use std::collections::{BTreeMap, BTreeSet};

use hcc_proto::{Code, Result, address, limits, text};
use serde_json::json;

use crate::{
    domain::{
        locks::{Firm, Lock, settle},
        tasks::TaskKey,
    },
    engine::{core::Core, turn::Turn},
    store,
    store::numbers::Clash,
};

/// The sender of a notice that no peer caused.
const NOBODY: &str = "hcc";

impl Core {
    /// For a node that has just become the one that decides.
    pub(super) async fn settle_everything(&mut self) -> Result<()> {
        if self.node.partner.pairing.is_joiner() || self.node.doubts_its_backup() {
            return Ok(());
        }
        let clashes = self.node.store.all_clashes().await?;
        self.renumber(clashes).await?;
        for id in self.shared_projects() {
            let mut turn = self.turn(id)?;
            turn.settle_every_grant().await?;
            turn.serve_waiters();
        }
        Ok(())
    }

    pub(super) async fn renumber(&mut self, mut clashes: Vec<Clash>) -> Result<()> {
        clashes.retain(|clash| self.live.projects.contains_key(&clash.project));
        if clashes.is_empty() {
            return Ok(());
        }
        let (live, pairing) = (&mut self.live, &self.node.partner.pairing);
        self.node.store.renumber(&clashes, |clash| live.project(clash.project).draw(clash.kind, pairing)).await?;
        for clashes in clashes.chunk_by(|a, b| (a.project, a.kind) == (b.project, b.kind)) {
            let mut turn = self.turn(clashes[0].project)?;
            turn.node.batch.counters.insert(turn.project.id);
            turn.project.version += 1;
            let payload = json!({"count": clashes.len(), "first": clashes[0].number});
            turn.record(&format!("{}.renumbered", clashes[0].kind), None, payload);
        }
        self.reload_shared_locks().await
    }
}

impl Turn<'_> {
    /// Only where this node decides.
    pub(super) async fn settle_every_grant(&mut self) -> Result<()> {
        if self.decider().is_none() {
            return Ok(());
        }
        self.project.unsettled_locks = self.project.locks.all().map(|lock| lock.grant).collect();
        self.settle(true).await
    }

    /// Unless `thoroughly`, only what has come since the last time.
    pub(super) async fn settle(&mut self, thoroughly: bool) -> Result<()> {
        if std::mem::take(&mut self.project.has_withdrawals) || thoroughly {
            self.undo_withdrawn_requests().await?;
        }
        let tasks_changed = std::mem::take(&mut self.project.claims_are_unsettled) || thoroughly;
        if tasks_changed {
            let project = self.project.id;
            for (task, is_finished) in store::claims::unsettled(self.db().await?, project).await? {
                self.settle_claims(task, is_finished).await?;
            }
        }
        if tasks_changed || !self.project.unsettled_locks.is_empty() {
            self.free_locks_that_lost_their_task().await?;
            self.settle_locks();
        }
        Ok(())
    }

    async fn undo_withdrawn_requests(&mut self) -> Result<()> {
        let project = self.project.id;
        for (id, request) in store::pairing::withdrawals(self.db().await?, project).await? {
            self.drop_waiters(|waiter| waiter.ask.request == request, &Code::BadState.because("it was withdrawn"));
            for lock in self.project.locks.of_request(request).cloned().collect::<Vec<_>>() {
                self.free_lock(&lock, "lock.released", json!({"cause": "withdrawn"}));
            }
            self.node.store.delete_locks_of_request(request);
            for task in store::claims::of_request(self.db().await?, request).await? {
                self.node.store.delete_claim(task, request);
                self.project.version += 1;
            }
            self.node.replies.forget(&mut self.node.store, request);
            self.node.store.delete_withdrawal(id);
        }
        Ok(())
    }

    async fn settle_claims(&mut self, task: TaskKey, is_finished: bool) -> Result<()> {
        let claims = store::claims::of_task(self.db().await?, task.uuid).await?;
        let winner = settle::winning_claim(&claims, is_finished, self.node.store.nodes.id);
        let owner = winner.map(|claim| claim.owner.as_str());
        if let Some(claim) = winner.filter(|claim| claim.decided_by.is_none()) {
            self.node.store.put_claim_confirmation(self.project.id, task.uuid, claim.request);
            self.record_for(owner, "task.confirmed", Some(task), json!({}));
        }
        for claim in claims.iter().filter(|claim| Some(*claim) != winner) {
            self.node.store.delete_claim(task.uuid, claim.request);
            if Some(claim.owner.as_str()) == owner {
                continue;
            }
            let is_the_losers = |lock: &&Lock| lock.terms.task.is_some_and(|tied| tied.uuid == task.uuid);
            for lock in self.project.locks.of_owner(&claim.owner).filter(is_the_losers).cloned().collect::<Vec<_>>() {
                self.free_lock(&lock, "lock.released", json!({"cause": "task_lost"}));
            }
            self.record_for(
                Some(&claim.owner),
                "task.lost",
                Some(task),
                json!({"owner": owner, "finished": is_finished}),
            );
            let what = if is_finished { "was finished" } else { "was also claimed" };
            let by = owner.map(|owner| format!(" by {}", address::name(owner))).unwrap_or_default();
            let body = format!(
                "Task #{} is no longer yours: it {what}{by} while the two nodes were apart. Stop working on it",
                task.number
            );
            self.notify_on_behalf_of(owner.unwrap_or(NOBODY).into(), &claim.owner, "task.lost", &body, Some(task));
        }
        self.project.version += 1;
        Ok(())
    }

    async fn free_locks_that_lost_their_task(&mut self) -> Result<()> {
        let tied: BTreeMap<_, _> =
            self.project.locks.all().filter_map(|lock| lock.terms.task).map(|task| (task.uuid, task)).collect();
        if tied.is_empty() {
            return Ok(());
        }
        let mut owners = BTreeMap::new();
        for (task, is_finished, owner) in
            store::tasks::standings(self.db().await?, &Vec::from_iter(tied.keys().copied())).await?
        {
            if is_finished {
                self.free_locks_of_task(tied[&task], "task_finished");
            }
            owners.extend(owner.map(|owner| (task, owner)));
        }
        let lost = |lock: &Lock| {
            let owner = owners.get(&lock.terms.task?.uuid).filter(|owner| **owner != lock.terms.owner)?;
            lock.firm.is_none().then(|| (lock.clone(), owner.clone()))
        };
        self.take_lost_locks(self.project.locks.all().filter_map(lost).collect());
        Ok(())
    }

    /// Each comes with the peer that it was lost to.
    pub(super) fn take_lost_locks(&mut self, locks: Vec<(Lock, String)>) {
        let mut lost: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (lock, winner) in locks {
            self.free_lock(&lock, "lock.lost", json!({"winner": winner}));
            lost.entry((lock.terms.owner, winner)).or_default().insert(lock.resource.text);
        }
        for ((loser, winner), resources) in lost {
            let body = format!(
                "You lost your lock on {} to {}, who got it or its task on the other node or in a project merged \
                 since. Stop changing it, and compare your work with theirs",
                text::clip(&Vec::from_iter(resources).join(", "), limits::PATH.bytes),
                address::name(&winner)
            );
            self.notify_on_behalf_of(winner, &loser, "lock.lost", &body, None);
        }
    }

    fn settle_locks(&mut self) {
        let (arrived, home) = (std::mem::take(&mut self.project.unsettled_locks), self.node.store.nodes.id);
        self.take_lost_locks(settle::losing_locks(&self.project.locks, arrived.iter().copied(), home));
        let standing = arrived.iter().filter_map(|grant| self.project.locks.get(*grant));
        for lock in standing.filter(|lock| self.node.restore.needs_a_fence(lock)).cloned().collect::<Vec<_>>() {
            let firm = Firm { fence: self.next_fence(), decided_by: home };
            let lock = Lock { firm: Some(firm), ..lock };
            if self.project.shared {
                self.node.store.put_lock_confirmation(self.project.id, lock.grant, firm);
            } else {
                self.node.store.put_lock(self.project.id, &lock);
            }
            let payload = json!({"resource": lock.resource.text, "scope": lock.terms.scope, "fence": firm.fence});
            self.record_for(Some(&lock.terms.owner), "lock.confirmed", lock.terms.task, payload);
            self.project.locks.put(lock);
            self.project.version += 1;
        }
    }
}
