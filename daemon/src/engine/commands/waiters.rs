//! Manages the queue of callers that wait for locks, and tells agents when a lock that they were refused is free.

use std::{collections::BTreeMap, sync::Arc};

use hcc_proto::{Code, Result, Rpc, limits, pb, text};
use serde_json::json;

use crate::{
    domain::{
        ids::PeerId,
        locks::{LockRequest, lifetime::Cause, queue, queue::QueuePosition},
    },
    engine::{
        commands::{Caller, Command, grants, locks, locks::ResolvedLockSpec, mail},
        state::project::{GrantSender, Refusal, Waiter},
        transaction::{Transaction, project::ProjectTx},
    },
};

pub const WAIT_TIMED_OUT: &str = "the wait timed out";
const REFUSALS_PER_PEER: usize = 16;

/// Grants the locks at once if it can. Otherwise it queues the request and replies with the peer that it waits for, and
/// the grant goes to `answerer` later.
pub struct Wait {
    pub wanted: ResolvedLockSpec,
    pub answerer: GrantSender,
}

impl Command for Wait {
    type Reply = pb::Grant;

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::Grant> {
        let request = locks::checked_request(tx, &self.wanted, caller)?;
        let (table, waiting) = (&tx.project().locks, tx.project().queue());
        // A caller that reconnects with the same request keeps its place in the queue.
        let place = waiting.iter().position(|earlier| earlier.id == request.id);
        let position = QueuePosition::Behind(place.unwrap_or(waiting.len()));
        let Some(obstacle) = queue::obstacle(table, &waiting, &request, position) else {
            tx.take_waiters(|waiter| waiter.request.id == request.id);
            tx.register_caller();
            return Ok(grants::grant(tx, &request));
        };
        if let Some(chain) = queue::deadlock(table, &waiting, &request) {
            let chain: Vec<_> = chain.into_iter().map(PeerId::address).collect();
            let why = format!(
                "you would wait for {}, who waits for you; release a lock first",
                chain.join(", who waits for ")
            );
            return Err(Code::Deadlock.because(why).with("owner", chain[0]).with("chain", chain));
        }
        let awaited = obstacle.peer().to_string();

        if let Some(process) = request.lineage.first()
            && !tx.is_on_behalf()
        {
            tx.watch(*process)?;
        }
        tx.register_caller();
        if place.is_none() {
            announce(tx, &request, &awaited)?;
        }
        tx.put_waiter(request.into(), self.answerer.clone());
        // The holder has gained a waiter, so a request of its own may be able to skip the queue.
        tx.recheck_waiters();
        Ok(pb::Grant { waiting_for: Some(awaited), ..pb::Grant::default() })
    }

    fn is_final(reply: &pb::Grant) -> bool {
        reply.waiting_for.is_none()
    }
}

/// Records a new wait, and asks each holder to release its lock when it is done.
fn announce(tx: &mut ProjectTx, request: &LockRequest, awaited: &str) -> Result<()> {
    tx.record("lock.waiting", request.terms.task, json!({"resource": request.resources[0].text, "for": awaited}));
    let blockers = tx.project().locks.blockers(request);
    let holders: BTreeMap<_, _> =
        blockers.map(|(wanted, lock)| (lock.terms.owner.clone(), wanted.text.clone())).collect();
    for (holder, resource) in holders {
        let body = format!("{} is waiting for {resource}; release your lock when you are done", tx.me().name());
        mail::notify_once(tx, &holder, "lock.wait", &body, None)?;
    }
    Ok(())
}

/// Ends a wait that has timed out. Afterwards its channel holds the grant, if that came first, or else the refusal.
pub struct GiveUp(pub GrantSender);

impl Command for GiveUp {
    type Reply = pb::Done;

    fn needs_head(&self) -> bool {
        false
    }

    fn run(&self, tx: &mut ProjectTx, _: &Caller) -> Result<pb::Done> {
        let is_it = |waiter: &Waiter| waiter.answers_on(&self.0);
        let view = tx.view();
        let Some(place) = view.project.transient.waiters.iter().position(is_it) else { return Ok(pb::Done {}) };
        let waiting = view.project.queue();
        let obstacle = queue::obstacle(&view.project.locks, &waiting, waiting[place], QueuePosition::Behind(place));
        let holder = obstacle.as_ref().map(|obstacle| obstacle.peer().clone());
        let failure = match obstacle {
            Some(obstacle) => locks::lock_held(&view, waiting[place], &obstacle, WAIT_TIMED_OUT),
            None => Code::LockHeld.because(WAIT_TIMED_OUT),
        };
        for waiter in tx.take_waiters(is_it) {
            if let Some(holder) = &holder {
                remember_refusal(tx, waiter.request.clone(), holder.clone());
            }
            tx.answer(waiter, Err(failure.clone()));
        }
        Ok(pb::Done {})
    }
}

/// Takes back a grant whose caller left before it heard of it.
pub struct UndoGrant;

impl Command for UndoGrant {
    type Reply = pb::Done;

    fn needs_head(&self) -> bool {
        false
    }

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::Done> {
        grants::end_for(&mut tx.as_daemon(), Cause::WaiterGone(caller.request));
        tx.node().forget_reply(caller.request);
        Ok(pb::Done {})
    }
}

/// Serves each wait queue in which a request may have become grantable. It runs after every write job.
pub fn serve_all(tx: &mut Transaction) {
    for id in tx.take_queues_to_serve() {
        // A merge or a purge may have ended the project.
        if let Ok(mut tx) = tx.project(id) {
            serve(&mut tx);
            notify_lock_freed(&mut tx);
        }
    }
    // Serving marks the same queues again, so those marks are dropped.
    tx.take_queues_to_serve();
}

/// Grants the request of each waiter whose turn has come.
fn serve(tx: &mut ProjectTx) {
    tx.take_waiters(|waiter| waiter.answerer.is_some() && !waiter.is_open_here());
    loop {
        let (project, waiting) = (tx.project(), tx.project().queue());
        let is_next = |place: &usize| {
            project.transient.waiters[*place].answerer.is_some()
                && queue::obstacle(&project.locks, &waiting, waiting[*place], QueuePosition::Behind(*place)).is_none()
        };
        let Some(request) = (0..waiting.len()).find(is_next).map(|place| waiting[place].id) else { return };
        if tx.authority().lacks_head() {
            return tx.want_head();
        }
        let waiter = tx.take_waiters(|waiter| waiter.request.id == request).remove(0);
        tx.heard_from(&waiter.request.terms.owner);
        let grant = grants::grant(tx, &waiter.request);
        tx.node().keep_reply(waiter.request.id, pb::WaitRequest::PATH, &grant);
        tx.answer(waiter, Ok(grant));
    }
}

/// Remembers that an agent was refused, so that it gets mail when the resources are free. A peer with no session is
/// skipped, because a script retries or waits by itself.
pub fn remember_refusal(tx: &mut ProjectTx, request: Arc<LockRequest>, holder: PeerId) {
    let peer = request.terms.owner.clone();
    if !tx.project().has_session(&peer) {
        return;
    }
    let is_own = |old: &Refusal| old.request.terms.owner == peer;
    let (now, latest) = (tx.now(), tx.uptime());
    let refusals = Arc::make_mut(&mut tx.transient().refusals);
    let earlier = refusals.iter().position(|old| is_own(old) && old.request.resources == request.resources);
    let since = earlier.map_or(now, |place| refusals.remove(place).since);
    if refusals.iter().filter(|old| is_own(old)).count() >= REFUSALS_PER_PEER
        && let Some(oldest) = refusals.iter().position(is_own)
    {
        refusals.remove(oldest);
    }
    refusals.push(Refusal { request, holder, since, latest });
}

/// Tells each agent whose refused request would now be granted.
fn notify_lock_freed(tx: &mut ProjectTx) {
    let project = tx.project();
    if project.transient.refusals.is_empty() {
        return;
    }
    let (table, waiting) = (&project.locks, project.queue());
    let is_free =
        |refusal: &Refusal| queue::obstacle(table, &waiting, &refusal.request, QueuePosition::NotWaiting).is_none();
    let (mut freed, blocked): (Vec<_>, Vec<_>) = project.transient.refusals.iter().cloned().partition(is_free);
    // An agent that has got the lock meanwhile needs no mail.
    freed.retain(|Refusal { request, .. }| {
        let is_held = |resource| table.overlapping(resource).any(|lock| lock.terms.is_held_by(&request.terms.owner));
        !request.resources.iter().all(is_held)
    });
    tx.transient().refusals = Arc::new(blocked);
    for Refusal { request, holder, .. } in freed {
        let resources: Vec<_> = request.resources.iter().map(|resource| resource.text.as_str()).collect();
        let body = format!("{} is free now", text::clip(&resources.join(", "), limits::TITLE.bytes));
        mail::notify_on_behalf_of(tx, holder, &request.terms.owner, "lock.free", &body, None);
    }
}
