//! Provides the only way to change the engine's state. A [`Transaction`] changes memory and rows together, collects the
//! notifications that follow, and commits either all of it or none.

pub mod project;
pub mod rehearsal;
pub mod resources;

use std::{collections::BTreeSet, path::Path, sync::Arc};

use hcc_proto::{Failure, Result, pb};
use uuid::Uuid;

use crate::{
    config::Config,
    domain::{
        authority::LinkStatus,
        clock::Jump,
        cluster::Membership,
        edits::claims::EditClaim,
        hosts::Hosts,
        ids::{PeerId, ProjectId, RequestId},
        nodes::Nodes,
        pairing::Pairing,
        restore::Stage,
        secret::Digest,
        time::Now,
        tokens::Token,
    },
    engine::{
        state::{
            State, load,
            project::Waiter,
            shared::{EditChange, Shared},
            signals::Topic,
            status::NodeStatus,
            timers::{SAVE_ACTIVITY_WITHIN_MS, Timer, Timers},
        },
        transaction::{
            project::ProjectTx,
            resources::{OpenLink, Resources},
        },
    },
    metrics::METRICS,
    store::{
        cluster::{replies::Reply, settings},
        replication::ledger,
        write,
        writer::Writer,
    },
};

/// How far the stored clock mark may fall behind while there are writes.
const STORE_CLOCK_EVERY_MS: i64 = 1000;

#[cfg(test)]
thread_local! {
    /// Plants a fault for the simulation to find: a failed write closes the link, but leaves it counted as synced.
    pub static FORGETS_LINK_LOSS: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// A set of changes to memory and the database that are committed together. [`Transaction::run`] creates one.
pub struct Transaction<'r> {
    resources: &'r mut Resources,
    /// A clone of the committed state, with this transaction's changes.
    state: State,
    effects: Effects,
    /// One reading of the clocks serves the whole transaction.
    now: Now,
}

/// What a transaction has yet to write, or to make known once it has committed.
#[derive(Default)]
struct Effects {
    changed_counters: BTreeSet<ProjectId>,
    stores_clock: bool,
    publishes_roots: bool,
    checkpoints: bool,
    /// The projects in which a waiting lock request may have become grantable.
    queues_to_serve: BTreeSet<ProjectId>,
    /// The projects in which a ready task and an idle worker may have come together.
    work_to_offer: BTreeSet<ProjectId>,
    /// The peers that called. Their leases are renewed even if the commit fails.
    callers: Vec<(ProjectId, PeerId)>,
    edit_changes: Vec<EditChange>,
    topics: BTreeSet<Topic>,
    answers: Vec<(Waiter, Result<pb::Grant>)>,
    /// The replies that go into a cluster's commit.
    replies: Vec<Reply>,
    counters: Vec<prometheus::IntCounter>,
}

impl<'r> Transaction<'r> {
    /// Runs `work` and commits it. If either step fails, its changes are rolled back and the link to the partner is
    /// closed.
    pub fn run<T>(
        resources: &'r mut Resources,
        now: Now,
        work: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let state = State::clone(&resources.committed);
        let mut tx = Self { resources, state, effects: Effects::default(), now };
        tx.update_write_context();
        let outcome = work(&mut tx).and_then(|value| tx.write_to_disk().map(|()| value));
        match &outcome {
            Ok(_) => tx.publish(),
            Err(failure) => tx.roll_back(failure),
        }
        outcome
    }

    fn update_write_context(&mut self) {
        self.resources.store.set_context(self.state.status.write_context(self.now.wall));
    }

    fn write_to_disk(&mut self) -> Result<()> {
        self.write_counters();
        let mark = self.state.clock.mark();
        let clock_lags = mark.wall - self.state.stored_clock.wall >= STORE_CLOCK_EVERY_MS;
        if self.effects.stores_clock || (clock_lags && self.resources.store.has_changes()) {
            write::node::put_own(&mut self.resources.store, &self.state.status.nodes.name, mark);
            self.state.stored_clock = mark;
        }
        // The list of roots is written before the commit, because a hook that does not find its root there stays
        // silent.
        if self.effects.publishes_roots {
            self.resources.host.publish_roots(&self.state.roots)?;
        }
        if self.resources.store.has_changes() {
            for project in self.resources.store.commit()? {
                ProjectTx::new(self, project).want_head();
            }
            self.resources.shared.set_storing(true);
            self.raise(Topic::Committed);
        }
        Ok(())
    }

    /// Makes the new state visible, and then sends the notifications and answers.
    fn publish(self) {
        let Self { resources, state, effects, .. } = self;
        resources.replies.commit();
        resources.committed = Arc::new(state);
        resources.shared.publish(resources.committed.clone(), effects.edit_changes);
        effects.counters.iter().for_each(|counter| counter.inc());
        resources.shared.signals.raise(effects.topics.into_iter().chain([Topic::Published]));
        for (waiter, answer) in effects.answers {
            // The caller may have gone.
            let _ = waiter.answerer.map(|answerer| answerer.try_send(answer));
        }
        if effects.checkpoints
            && let Err(failure) = resources.store.checkpoint()
        {
            tracing::warn!(%failure, "the WAL was not checkpointed");
        }
    }

    fn roll_back(mut self, failure: &Failure) {
        tracing::error!(%failure, "a batch was not stored");
        METRICS.storage_failures.inc();
        self.resources.store.roll_back();
        self.resources.replies.roll_back();
        self.resources.shared.set_storing(false);
        self.state = State::clone(&self.resources.committed);
        self.update_write_context();
        let failed = std::mem::take(&mut self.effects);
        if failed.publishes_roots
            && let Err(failure) = self.resources.host.publish_roots(&self.state.roots)
        {
            tracing::warn!(%failure, "the list of roots may name one that was not stored");
        }

        // The link may have counted rows as received that were just rolled back.
        self.drop_link();
        #[cfg(test)]
        if FORGETS_LINK_LOSS.get() {
            self.state.link = self.resources.committed.link;
        }
        // A peer that keeps calling must not lose its locks because the disk is full.
        for (project, peer) in failed.callers {
            self.state.renew_leases(project, &peer, self.now.wall, self.now);
        }
        let retry_at = self.resources.now().uptime + SAVE_ACTIVITY_WITHIN_MS;
        self.state.timers.set(Timer::SaveActivity, retry_at);
        if self.state.timers.is_due(Timer::PruneTombstones, self.now) {
            self.state.timers.set(Timer::PruneTombstones, retry_at);
        }
        self.publish();
    }

    pub fn now(&self) -> Now {
        self.now
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn config(&self) -> &Config {
        &self.resources.config
    }

    pub fn shared(&self) -> &Shared {
        &self.resources.shared
    }

    /// Returns the database connection, for queries and for the rows that memory has no copy of.
    pub fn store(&mut self) -> &mut Writer {
        &mut self.resources.store
    }

    pub fn new_id(&mut self) -> Uuid {
        self.resources.host.new_id()
    }

    /// Opens one project, with no acting peer yet.
    pub fn project(&mut self, id: ProjectId) -> Result<ProjectTx<'_, 'r>> {
        self.state.project(id)?;
        Ok(ProjectTx::new(self, id))
    }

    /// Runs `act` on every project but [`ProjectId::NONE`], and stops at the first error.
    pub fn each_project(&mut self, mut act: impl FnMut(&mut ProjectTx) -> Result<()>) -> Result<()> {
        let ids: Vec<_> = self.state.real_projects().map(|project| project.id).collect();
        ids.into_iter().try_for_each(|id| act(&mut ProjectTx::new(self, id)))
    }

    /// Returns the projects that [`ProjectTx::recheck_waiters`] has marked, and clears the marks.
    pub fn take_queues_to_serve(&mut self) -> BTreeSet<ProjectId> {
        std::mem::take(&mut self.effects.queues_to_serve)
    }

    /// Returns the projects that [`ProjectTx::recheck_workers`] has marked, and clears the marks.
    pub fn take_work_to_offer(&mut self) -> BTreeSet<ProjectId> {
        std::mem::take(&mut self.effects.work_to_offer)
    }

    /// Wakes the listeners of `topic` after the commit.
    pub fn raise(&mut self, topic: Topic) {
        self.effects.topics.insert(topic);
    }

    /// Changes the guard's edit claims or edit history after the commit.
    pub fn change_edits(&mut self, change: EditChange) {
        self.effects.edit_changes.push(change);
    }

    /// Whether this transaction ends `claim`, which the guard still has until the commit.
    pub fn ends_claim(&self, project: ProjectId, claim: &EditClaim) -> bool {
        self.effects.edit_changes.iter().any(|change| match change {
            EditChange::EndClaims(of, filter) => *of == project && filter.selects(claim),
            _ => false,
        })
    }

    pub fn checkpoint_after_commit(&mut self) {
        self.effects.checkpoints = true;
    }

    /// Reloads memory from the database, after rows were changed in bulk.
    pub fn reload(&mut self) -> Result<()> {
        self.write_counters();
        load::reload(&mut self.state, &mut self.resources.store, self.now)?;
        self.effects.publishes_roots = true;
        resources::watch_processes(&self.state, &mut *self.resources.host)
    }

    /// Writes the changed counters. They change with nearly every write, so this normally happens once, at the commit.
    /// Work that changes rows in bulk must call it first.
    pub fn write_counters(&mut self) {
        for id in std::mem::take(&mut self.effects.changed_counters) {
            write::projects::put_counters(&mut self.resources.store, id, self.state.projects[&id].counters);
        }
    }

    // These methods keep replies, so that a retried request does not act twice.

    pub fn kept_reply<R: prost::Message + Default>(&mut self, request: RequestId, method: &str) -> Result<Option<R>> {
        self.resources.replies.find(&mut self.resources.store, request, method)
    }

    pub fn keep_reply(&mut self, request: RequestId, method: &str, reply: &impl prost::Message) {
        self.keep_encoded_reply(request, method, reply.encode_to_vec());
    }

    pub fn keep_encoded_reply(&mut self, request: RequestId, method: &str, reply: Vec<u8>) {
        if let Some((project, _)) = self.state.held_head {
            let grants_locks = self.state.projects[&project].locks.of_request(request).next().is_some();
            let request = Uuid::from(request).into_bytes().into();
            self.effects.replies.push(Reply { request, method: method.into(), reply: reply.clone(), grants_locks });
        }
        self.resources.replies.keep(&mut self.resources.store, request, method, reply);
    }

    pub fn has_kept_reply(&self, request: RequestId) -> bool {
        self.resources.replies.has(request)
    }

    pub fn forget_reply(&mut self, request: RequestId) {
        self.resources.replies.forget(&mut self.resources.store, request);
    }

    // These methods handle the clock and the timers.

    pub fn timers(&mut self) -> &mut Timers {
        &mut self.state.timers
    }

    /// Records this transaction's reading of the clock, and returns the jump since the last one, if any.
    pub fn observe_clock(&mut self) -> Option<Jump> {
        let jump = self.state.clock.jump(self.now);
        if let Some(step_ms) = self.state.clock.step_ms(self.now) {
            let pairing = &self.state.status.pairing;
            self.state.link = self.state.link.after_clock_step(step_ms, pairing.is_home());
            if pairing.partner.as_ref().is_some_and(|partner| partner.cut_at.is_some()) {
                let since = self.state.link.heard_at();
                self.update_pairing(|pairing| pairing.set_cut(Some(since)));
            }
        }
        self.state.clock.observe(self.now);
        if jump.is_some() {
            self.store_clock();
        }
        jump
    }

    /// Starts or extends the grace period that follows a clock jump.
    pub fn start_grace(&mut self) {
        self.state.clock.start_grace(self.now);
        self.state.timers.set(Timer::GraceEnd, self.now.uptime + self.state.clock.grace_left_ms(self.now));
        self.store_clock();
    }

    /// Makes the commit store the clock mark.
    pub fn store_clock(&mut self) {
        self.effects.stores_clock = true;
    }

    pub fn set_prune_cursor(&mut self, cursor: i64) {
        self.state.prune_cursor = cursor;
    }

    // These methods change projects, roots and tokens.

    pub fn add_project_if_new(&mut self, id: ProjectId, name: &str) {
        if !self.state.projects.contains_key(&id) {
            write::projects::put(&mut self.resources.store, id, name, self.now.wall);
            self.state.project_mut(id).name = name.into();
        }
    }

    pub fn put_root(&mut self, path: &Path, project: ProjectId) {
        write::projects::put_root(&mut self.resources.store, path, project, self.now.wall);
        Arc::make_mut(&mut self.state.roots).insert(path.into(), project);
        self.state.roots_seen_at.insert(path.into(), self.now.wall);
        self.publish_roots();
    }

    pub fn delete_root(&mut self, path: &Path) {
        write::projects::delete_root(&mut self.resources.store, path);
        Arc::make_mut(&mut self.state.roots).remove(path);
        self.state.roots_seen_at.remove(path);
        self.publish_roots();
    }

    /// Makes the commit rewrite the list of roots that hooks read without calling the daemon.
    pub fn publish_roots(&mut self) {
        self.effects.publishes_roots = true;
    }

    pub fn put_token(&mut self, digest: Digest, token: Token) {
        write::node::put_token(&mut self.resources.store, digest, &token);
        self.status_mut().tokens.insert(digest, token);
    }

    pub fn delete_token(&mut self, id: Uuid) {
        write::node::delete_token(&mut self.resources.store, id);
        self.status_mut().tokens.retain(|_, token| token.id != id);
    }

    // These methods change this node's place in a cluster.

    pub fn set_membership(&mut self, membership: Membership) {
        settings::put_membership(&mut self.resources.store, &membership);
        self.status_mut().membership = Some(membership);
    }

    /// Adds a project to those whose changes become intents. Its progress must be stored too.
    pub fn add_clustered(&mut self, project: ProjectId) {
        Arc::make_mut(&mut self.status_mut().clustered).insert(project);
        self.update_write_context();
    }

    pub fn hosts(&mut self) -> &mut Hosts {
        Arc::make_mut(&mut self.state.hosts)
    }

    /// Runs `work` as the holder of a project's head, whose database has the time `now_us`.
    pub fn with_head<T>(&mut self, project: ProjectId, now_us: i64, work: impl FnOnce(&mut Self) -> T) -> T {
        self.state.held_head = Some((project, now_us));
        let outcome = work(self);
        self.state.held_head = None;
        outcome
    }

    // These methods change the pairing and the link.

    fn status_mut(&mut self) -> &mut NodeStatus {
        Arc::make_mut(&mut self.state.status)
    }

    pub fn update_pairing(&mut self, change: impl FnOnce(&mut Pairing)) {
        change(&mut self.status_mut().pairing);
        write::node::put_pairing(&mut self.resources.store, &self.state.status.pairing);
        self.update_write_context();
    }

    pub fn update_nodes(&mut self, change: impl FnOnce(&mut Nodes)) {
        change(Arc::make_mut(&mut self.status_mut().nodes));
        let nodes = &self.state.status.nodes;
        write::node::put_own(&mut self.resources.store, &nodes.name, self.state.stored_clock);
        write::node::put_others(&mut self.resources.store, nodes);
        self.update_write_context();
    }

    /// Shares a project, and stamps its rows before any of the partner's can arrive.
    pub fn share(&mut self, project: ProjectId) -> Result<()> {
        let name = self.state.project(project)?.name.clone();
        self.status_mut().shared.insert(project, name);
        write::projects::put_shared(&mut self.resources.store, project);
        ledger::capture_project(&mut self.resources.store, project)
    }

    pub fn unshare(&mut self, project: ProjectId) {
        self.status_mut().shared.remove(&project);
        write::projects::delete_shared(&mut self.resources.store, project);
    }

    pub fn set_restore_stage(&mut self, stage: Stage) {
        self.state.restore.stage = stage;
        write::node::put_restore(&mut self.resources.store, self.state.restore);
    }

    pub fn link(&self) -> Option<&OpenLink> {
        self.resources.link.as_ref()
    }

    /// Returns the open link, if it has this id, together with the database connection.
    pub fn link_and_store(&mut self, id: Uuid) -> Option<(&mut OpenLink, &mut Writer)> {
        let link = self.resources.link.as_mut().filter(|link| link.id == id)?;
        Some((link, &mut self.resources.store))
    }

    pub fn open_link(&mut self, link: OpenLink) {
        self.status_mut().link = Some(link.id);
        self.resources.link = Some(link);
    }

    /// Closes the link in memory. Commands use `commands::link::close`, which also stores the consequences.
    pub fn drop_link(&mut self) {
        self.resources.link = None;
        if self.state.status.link.is_some() {
            self.status_mut().link = None;
        }
        self.lose_sync();
    }

    /// Marks the link as not synced, without closing it. See [`State::lose_sync`].
    pub fn lose_sync(&mut self) {
        self.state.lose_sync();
    }

    /// Marks the link as synced, after a full round of the partner's rows has arrived.
    pub fn mark_synced(&mut self) {
        self.state.link = LinkStatus::synced(self.now.wall);
        self.update_pairing(|pairing| pairing.set_cut(None));
    }

    pub fn heard_from_partner(&mut self) {
        self.state.link = self.state.link.heard(self.now.wall);
    }

    /// Marks the link as down since this moment, for a new partner.
    pub fn reset_link_status(&mut self) {
        self.state.link = LinkStatus::down_since(self.now.wall);
    }
}
