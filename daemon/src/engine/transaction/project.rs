//! Gives a transaction access to one project. A method that changes stored data updates memory, writes the row, and
//! plans the timers and notifications that follow, so that a command cannot forget one of those steps.

use std::sync::Arc;

use hcc_proto::{Failure, Result, pb};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    domain::{
        authority::Authority,
        cluster::progress::Progress,
        edits::claims::{ClaimFilter, EditClaim},
        events,
        ids::{PeerId, ProjectId},
        locks::{Firm, GrantKey, Lock, LockRequest, lifetime::EndReason},
        mail::{Delivery, Unread},
        numbers::{Counters, Numbered},
        peers::{Evidence, Peer, Process, identity::Actor, roster::Roster},
        tasks::TaskKey,
        terminals::Terminal,
        time::{Uptime, WallTime},
    },
    engine::{
        state::{
            project::{GrantSender, Project, Transient, Waiter},
            shared::EditChange,
            signals::Topic,
            view::View,
        },
        transaction::Transaction,
    },
    metrics::METRICS,
    store::{
        cluster::{settings, waiters},
        write,
        write::board::NewEvent,
        writer::Writer,
    },
};

/// After this much silence, a call from a peer with no known process is stored at once, or a crash could make the peer
/// look gone.
const STORE_CALL_AFTER_SILENCE_MS: i64 = 60_000;
/// The sender of a notice that no peer caused.
const DAEMON: &str = "hcc";

/// A [`Transaction`] narrowed to one project, with the peer that is acting in it.
pub struct ProjectTx<'t, 'r> {
    tx: &'t mut Transaction<'r>,
    id: ProjectId,
    /// The acting peer. It is `None` when the daemon acts by itself.
    actor: Option<Actor>,
    /// Whether the daemon acts in the name of a peer that is not calling this node.
    is_on_behalf: bool,
}

impl<'t, 'r> ProjectTx<'t, 'r> {
    pub(super) fn new(tx: &'t mut Transaction<'r>, id: ProjectId) -> Self {
        Self { tx, id, actor: None, is_on_behalf: false }
    }

    pub fn id(&self) -> ProjectId {
        self.id
    }

    pub fn now(&self) -> WallTime {
        self.tx.now.wall
    }

    pub fn uptime(&self) -> Uptime {
        self.tx.now.uptime
    }

    /// Returns the transaction on the whole node.
    pub fn node(&mut self) -> &mut Transaction<'r> {
        self.tx
    }

    pub fn store(&mut self) -> &mut Writer {
        self.tx.store()
    }

    /// Returns the database connection for writing tasks, and notes that the tasks have changed.
    pub fn task_store(&mut self) -> &mut Writer {
        self.tasks_changed();
        self.store()
    }

    /// Notes that the tasks have changed, so that agents' briefings are rebuilt and waiting workers hear of it.
    pub fn tasks_changed(&mut self) {
        self.project_mut().tasks_revision += 1;
        self.tx.raise(Topic::Tasks(self.id));
        self.recheck_workers();
    }

    /// Marks the project's ready tasks to be offered to its idle workers at the end of this job.
    pub fn recheck_workers(&mut self) {
        self.tx.effects.work_to_offer.insert(self.id);
    }

    pub fn project(&self) -> &Project {
        &self.tx.state.projects[&self.id]
    }

    fn project_mut(&mut self) -> &mut Project {
        self.tx.state.project_mut(self.id)
    }

    /// Returns the part of the project that is never stored.
    pub fn transient(&mut self) -> &mut Transient {
        &mut self.project_mut().transient
    }

    pub fn view(&self) -> View<'_> {
        View { state: &self.tx.state, project: self.project(), shared: self.tx.shared(), now: self.tx.now }
    }

    pub fn view_and_store(&mut self) -> (View<'_>, &mut Writer) {
        let Transaction { state, resources, now, .. } = &mut *self.tx;
        (View { state, project: &state.projects[&self.id], shared: &resources.shared, now: *now }, &mut resources.store)
    }

    pub fn authority(&self) -> Authority<'_> {
        self.tx.state.authority(self.id)
    }

    /// Wakes the listeners of one of `peer`'s topics after the commit.
    pub fn raise(&mut self, topic: fn(ProjectId, PeerId) -> Topic, peer: &PeerId) {
        self.tx.raise(topic(self.id, peer.clone()));
    }

    // These methods set and return the acting peer.

    pub fn act_as(&mut self, actor: Actor) {
        self.actor = Some(actor);
    }

    /// Acts for a peer that is not calling here, such as one of the partner's.
    pub fn act_on_behalf_of(&mut self, actor: Actor) {
        self.actor = Some(actor);
        self.is_on_behalf = true;
    }

    /// Returns the same project with no acting peer.
    pub fn as_daemon(&mut self) -> ProjectTx<'_, 'r> {
        ProjectTx::new(self.tx, self.id)
    }

    pub fn actor(&self) -> Option<&Actor> {
        self.actor.as_ref()
    }

    pub fn is_on_behalf(&self) -> bool {
        self.is_on_behalf
    }

    /// Whether the acting peer is a person or a script, and not an agent.
    pub fn is_a_person(&self) -> bool {
        self.actor.as_ref().is_some_and(|actor| actor.session_peer.is_none() && !self.project().has_session(&actor.id))
    }

    /// Returns the acting peer, or `hcc` when the daemon acts by itself.
    pub fn me(&self) -> PeerId {
        self.actor.as_ref().map_or_else(|| PeerId::local(DAEMON), |actor| actor.id.clone())
    }

    // These methods record events and give out numbers.

    /// Records an event by the acting peer, and first registers that peer if it is new or was dead.
    pub fn record(&mut self, kind: &str, task: Option<TaskKey>, payload: Value) {
        self.register_caller();
        let actor = self.actor.as_ref().map(|actor| actor.id.clone());
        self.record_for(actor.as_ref(), kind, task, payload);
    }

    /// Records an event by `actor`, without registering anybody.
    pub fn record_for(&mut self, actor: Option<&PeerId>, kind: &str, task: Option<TaskKey>, payload: Value) {
        debug_assert!(events::has_known_group(kind), "{kind} is in none of the groups");
        self.tx.effects.counters.extend(METRICS.counter_of(kind, &payload));
        let (id, task) = (self.tx.new_id(), task.map(|task| task.uuid));
        self.put_event(NewEvent { id, kind, actor, task, payload: &payload, created_at: self.now() });
    }

    pub fn put_event(&mut self, event: NewEvent) {
        write::board::put_event(self.tx.store(), self.id, event);
        self.tx.raise(Topic::Events(self.id));
    }

    /// Gives out the next number. Without a cluster's head only notices are written, and they get a temporary one.
    pub fn next_number(&mut self, kind: Numbered) -> i64 {
        if self.authority().lacks_head() {
            return -self.update_progress(|progress| progress.notices += 1).notices;
        }
        let mut counters = self.project().counters;
        let number = counters.draw(kind, self.authority().parity());
        self.raise_counters(counters);
        number
    }

    /// Gives out the next fence for a firm lock, or returns `None` if this node's grants are provisional.
    pub fn next_firm(&mut self) -> Option<Firm> {
        let authority = self.authority();
        let firm =
            Firm { decided_by: authority.decider()?, fence: authority.next_fence(self.project().counters.fence) };
        self.raise_counters(Counters { fence: firm.fence, ..Counters::default() });
        Some(firm)
    }

    /// Raises each of the project's counters to at least its value in `to`.
    pub fn raise_counters(&mut self, to: Counters) {
        let raised = self.project().counters.at_least(to);
        if raised != self.project().counters {
            self.project_mut().counters = raised;
            self.tx.effects.changed_counters.insert(self.id);
        }
    }

    // These methods are for a project that is shared with a cluster.

    /// Changes and stores how far this node has the project, and returns the result.
    pub fn update_progress(&mut self, change: impl FnOnce(&mut Progress)) -> Progress {
        let mut progress = self.project().cluster.unwrap_or_default();
        change(&mut progress);
        if self.project_mut().cluster.replace(progress) != Some(progress) {
            settings::put_progress(self.tx.store(), self.id, &progress);
        }
        progress
    }

    /// Asks for the project's head to be taken, after the commit.
    pub fn want_head(&mut self) {
        self.transient().link.wants_head = true;
        self.tx.raise(Topic::Cluster(self.id));
    }

    // These methods change peers.

    /// Starts watching for the exit of `process`.
    pub fn watch(&mut self, process: Process) -> Result<()> {
        let watched = self.tx.resources.host.watch(process);
        watched.map_err(|error| Failure::io(format!("cannot watch pid {}", process.pid), error))
    }

    /// Registers the acting peer if it is new, and revives it if it was dead. It does nothing after
    /// [`Self::act_on_behalf_of`].
    pub fn register_caller(&mut self) {
        let Some(actor) = &self.actor else { return };
        match self.project().roster.get(&actor.id) {
            _ if self.is_on_behalf => {}
            Some(peer) if peer.ended.is_none() => {}
            Some(peer) => self.join(peer.clone()),
            None => self.join(Peer::new(actor.id.clone(), &actor.kind, self.now())),
        }
    }

    /// Stores a local peer as present and just seen, and records a `peer.joined` event.
    pub fn join(&mut self, peer: Peer) {
        let peer = Peer { ended: None, last_seen_at: self.now(), renewed_at: self.now(), ..peer };
        let pid = peer.processes().last().map(|process| process.pid);
        let payload =
            json!({"kind": peer.kind, "role": peer.role, "evidence": peer.evidence().to_string(), "pid": pid});
        self.record_for(Some(&peer.id), "peer.joined", None, payload);
        self.put_peer(peer);
    }

    pub fn put_peer(&mut self, peer: Peer) {
        write::peers::put(self.tx.store(), self.id, &peer);
        write::peers::put_bindings(self.tx.store(), self.id, &peer);
        self.project_mut().roster.put(peer);
    }

    pub fn delete_peer(&mut self, peer: &PeerId) {
        write::peers::delete(self.tx.store(), self.id, peer);
        self.project_mut().roster.remove(peer);
    }

    /// Returns the roster for a change that must not be written: a row that came from the partner, or a temporary
    /// state.
    pub fn unstored_roster(&mut self) -> &mut Roster {
        &mut self.project_mut().roster
    }

    /// Notes a call from the peer `id`, which renews its leases.
    pub fn heard_from(&mut self, id: &PeerId) {
        let (now, project) = (self.now(), self.project());
        let Some(peer) = project.roster.get(id).filter(|peer| peer.ended.is_none() && id.is_local()) else { return };
        // A peer with no known process keeps what it holds only by calling. So its call is stored at once, to the
        // second, where losing it in a crash would matter.
        let matters = project.locks.count_of(id) > 0 || now - peer.last_seen_at > STORE_CALL_AFTER_SILENCE_MS;
        if matters && peer.evidence() == Evidence::Unknown && now.seconds() != peer.last_seen_at.seconds() {
            let heard = Peer { last_seen_at: now, renewed_at: now, ..peer.clone() };
            write::peers::put(self.tx.store(), self.id, &heard);
        }
        self.tx.state.renew_leases(self.id, id, now, self.tx.now);
        self.tx.effects.callers.push((self.id, id.clone()));
    }

    /// Renews a peer's leases without counting that as a call.
    pub fn renew_leases_of(&mut self, id: &PeerId) {
        if let Some(last_seen_at) = self.project().roster.get(id).map(|peer| peer.last_seen_at) {
            self.tx.state.renew_leases(self.id, id, last_seen_at, self.tx.now);
        }
    }

    /// Stores the peers whose latest call or renewal is only in memory.
    pub fn save_peers(&mut self) {
        if self.project().unsaved_peers.is_empty() {
            return;
        }
        let unsaved = std::mem::take(&mut self.project_mut().unsaved_peers);
        let (view, store) = self.view_and_store();
        for peer in unsaved.iter().filter_map(|id| view.project.roster.get(id)) {
            write::peers::put(store, view.project.id, peer);
        }
    }

    // These methods change locks.

    /// Stores a lock that is new or changed. To change a TTL use `commands::grants::rewrite`.
    pub fn put_lock(&mut self, lock: Lock) {
        write::locks::put(self.tx.store(), self.id, &lock);
        self.load_lock(lock);
    }

    /// Puts a lock that is already stored into memory, and plans the review of its lease.
    pub fn load_lock(&mut self, lock: Lock) {
        self.raise_counters(Counters { fence: lock.fence().unwrap_or(0), ..Counters::default() });
        if let Some(time) = self.view().leases().review_at(&lock) {
            self.tx.timers().review_leases_by(time);
        }
        let project = self.project_mut();
        project.suspended_locks.remove(lock.grant);
        project.locks.put(lock);
    }

    /// Makes a lock firm, with the fence in `firm`.
    pub fn confirm_lock(&mut self, lock: Lock, firm: Firm) {
        let lock = Lock { firm: Some(firm), ..lock };
        if self.tx.state.is_shared(self.id) {
            // Rewriting the lock's own row could undo a release on the other node.
            write::locks::put_confirmation(self.tx.store(), self.id, lock.grant, firm);
            self.load_lock(lock);
        } else {
            self.put_lock(lock);
        }
    }

    /// Deletes a lock and records why.
    pub fn end_lock(&mut self, lock: &Lock, reason: &EndReason) {
        write::locks::delete(self.tx.store(), lock.grant);
        self.unload_lock(lock.grant);
        let (kind, details) = reason.event();
        self.record(kind, lock.terms.task, lock.event_payload(details));
    }

    /// Deletes a lock whose owner is about to get it again in another form. The owner's edit claims stay.
    pub fn replace_lock(&mut self, grant: GrantKey) {
        write::locks::delete(self.tx.store(), grant);
        self.remove_lock(grant);
    }

    /// Removes a lock from memory. Its holder's edit claims on the resource end too, or they would go on blocking
    /// others.
    pub fn unload_lock(&mut self, grant: GrantKey) {
        let Some(lock) = self.remove_lock(grant) else { return };
        for holder in lock.terms.session_peer.iter().chain([&lock.terms.owner]) {
            self.end_claims(ClaimFilter { within: Some(lock.resource.clone()), ..ClaimFilter::of_peer(holder) });
        }
    }

    /// Sets a lock aside until the next sync. It blocks nobody meanwhile, but its row stays.
    pub fn suspend_lock(&mut self, lock: Lock) {
        self.unload_lock(lock.grant);
        self.project_mut().suspended_locks.put(lock);
    }

    fn remove_lock(&mut self, grant: GrantKey) -> Option<Arc<Lock>> {
        self.recheck_waiters();
        let project = self.project_mut();
        project.suspended_locks.remove(grant);
        project.transient.raised_ttls.remove(&grant);
        project.transient.wanted_locks.remove(&grant);
        project.locks.remove(grant)
    }

    /// Ends edit claims once this transaction has committed.
    pub fn end_claims(&mut self, filter: ClaimFilter) {
        self.tx.change_edits(EditChange::EndClaims(self.id, filter.into()));
    }

    /// Whether this transaction ends `claim`.
    pub fn ends_claim(&self, claim: &EditClaim) -> bool {
        self.tx.ends_claim(self.id, claim)
    }

    // These methods change the queue of callers that wait for locks.

    /// Marks the wait queue to be served at the end of this job.
    pub fn recheck_waiters(&mut self) {
        self.tx.effects.queues_to_serve.insert(self.id);
    }

    /// Takes the selected waiters out of the queue.
    pub fn take_waiters(&mut self, selects: impl Fn(&Waiter) -> bool) -> Vec<Waiter> {
        if !self.project().transient.waiters.iter().any(&selects) {
            return Vec::new();
        }
        self.recheck_waiters();
        let taken =
            Vec::from_iter(Arc::make_mut(&mut self.transient().waiters).extract_if(.., |waiter| selects(waiter)));
        if self.project().cluster.is_some() {
            taken.iter().for_each(|waiter| waiters::delete(self.tx.store(), waiter.request.id));
        }
        taken
    }

    /// Puts a request at the end of the queue. If it is there already, it keeps its place.
    pub fn put_waiter(&mut self, request: Arc<LockRequest>, answerer: GrantSender) {
        let (project, queue) = (self.project(), &self.project().transient.waiters);
        let known = queue.iter().position(|earlier| earlier.request.id == request.id);
        // The version keeps a new waiter behind those of a silent host, which memory leaves out.
        let last_place =
            queue.last().map_or(0, |last| last.place).max(project.cluster.map_or(0, |it| it.version * 1000));
        let (since, place) = known.map_or((self.now(), last_place + 1), |at| (queue[at].since, queue[at].place));
        if project.cluster.is_some() {
            waiters::put(self.tx.store(), self.id, &request, place, since);
        }
        let (waiter, queue) =
            (Waiter { request, answerer: Some(answerer), since, place }, Arc::make_mut(&mut self.transient().waiters));
        match known {
            Some(at) => queue[at] = waiter,
            None => queue.push(waiter),
        }
    }

    /// Sends a waiter its answer after the commit.
    pub fn answer(&mut self, waiter: Waiter, answer: Result<pb::Grant>) {
        self.tx.effects.answers.push((waiter, answer));
    }

    /// Ends the selected waits with a failure.
    pub fn fail_waiters(&mut self, selects: impl Fn(&LockRequest) -> bool, why: &Failure) {
        for waiter in self.take_waiters(|waiter| waiter.answerer.is_some() && selects(&waiter.request)) {
            self.answer(waiter, Err(why.clone()));
        }
    }

    // These methods change inboxes and terminals.

    /// Stores a delivery and updates the unread counts. `old` is the delivery that it replaces, if any.
    pub fn put_delivery(&mut self, peer: &PeerId, delivery: Delivery, old: Option<Delivery>) {
        write::mail::put_delivery(self.tx.store(), self.id, peer, delivery);
        if peer.is_local() {
            let unread = self.project().unread_of(peer).plus(delivery.unread());
            self.set_unread(peer, unread.minus(old.map(|old| old.unread()).unwrap_or_default()));
            if old.is_none() {
                self.raise(Topic::Inbox, peer);
            }
        }
    }

    pub fn set_unread(&mut self, peer: &PeerId, unread: Unread) {
        self.project_mut().unread.insert(peer.clone(), unread);
    }

    pub fn put_terminal(&mut self, terminal: Terminal) {
        write::peers::put_terminal(self.tx.store(), self.id, &terminal);
        Arc::make_mut(&mut self.project_mut().terminals).insert(terminal.id, terminal);
    }

    pub fn delete_terminal(&mut self, id: Uuid) {
        write::peers::delete_terminal(self.tx.store(), id);
        Arc::make_mut(&mut self.project_mut().terminals).remove(&id);
    }
}
