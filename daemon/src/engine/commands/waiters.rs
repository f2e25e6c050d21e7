//! Callers that wait for locks.

use std::{collections::BTreeMap, time::Instant};

use hcc_proto::{Code, Failure, Result, Rpc, pb};
use serde_json::json;
use tokio::sync::mpsc;
use uuid::Uuid;

use crate::{
    domain::locks::{LockRequest, queue, queue::QueuePosition},
    engine::{
        job::{Caller, Command},
        live::Live,
        locks::ResolvedLockSpec,
        partner::provisional_id,
        turn::Turn,
    },
};

/// Takes the one answer that ends a wait.
pub type Answerer = mpsc::Sender<Result<pb::Grant>>;

pub struct Waiter {
    pub ask: LockRequest,
    answerer: Answerer,
    arrived: Instant,
}

/// A waiter that has left the queue in a batch that is not committed yet.
pub struct Served {
    project: Uuid,
    waiter: Waiter,
    answer: Result<pb::Grant>,
}

impl Served {
    pub fn answer(self) {
        // The caller may have gone.
        let _ = self.waiter.answerer.try_send(self.answer);
    }

    pub fn put_back(self, live: &mut Live) {
        let waiters = &mut live.project(self.project).waiters;
        waiters.insert(waiters.partition_point(|other| other.arrived < self.waiter.arrived), self.waiter);
    }
}

/// Grants at once, or says whom the caller waits for and answers later.
pub struct Wait {
    pub wanted: ResolvedLockSpec,
    pub answerer: Answerer,
}

impl Command for Wait {
    type Reply = pb::Grant;

    async fn run(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<pb::Grant> {
        let ask = turn.ask(&self.wanted, caller).await?;
        // A caller that lost its connection keeps its place.
        let place = turn.project.waiters.iter().position(|waiter| waiter.ask.request == ask.request);
        let (locks, queue) = (&turn.project.locks, turn.queue());
        let Some(obstacle) = queue::obstacle(locks, &queue, &ask, QueuePosition::Behind(place.unwrap_or(queue.len())))
        else {
            turn.project.waiters.retain(|waiter| waiter.ask.request != ask.request);
            turn.admit();
            return Ok(turn.grant(&ask));
        };
        if let Some(chain) = queue::deadlock(locks, &queue, &ask) {
            let why = format!(
                "you would wait for {}, who waits for you; release a lock first",
                chain.join(", who waits for ")
            );
            return Err(Code::Deadlock.because(why).with("owner", chain[0]).with("chain", chain));
        }
        let reply = pb::Grant { waiting_for: Some(obstacle.peer().into()), ..pb::Grant::default() };
        let holders: BTreeMap<_, _> =
            locks.blockers(&ask).map(|(wanted, lock)| (lock.terms.owner.clone(), wanted.text.clone())).collect();

        if let Some(process) = ask.lineage.first().filter(|_| !turn.on_behalf) {
            turn.watch(*process)?;
        }
        turn.admit();
        if place.is_none() {
            turn.record(
                "lock.waiting",
                ask.terms.task,
                json!({"resource": ask.resources[0].text, "for": reply.waiting_for}),
            );
            for (holder, resource) in holders {
                let body = format!("{} is waiting for {resource}; release your lock when you are done", turn.my_name());
                turn.notify_once(&holder, "lock.wait", &body, None).await?;
            }
        }
        let answerer = self.answerer.clone();
        match place {
            Some(place) => turn.project.waiters[place] = Waiter { ask, answerer, ..turn.project.waiters[place] },
            None => turn.project.waiters.push(Waiter { ask, answerer, arrived: Instant::now() }),
        }
        // The holder is awaited now, and so may pass the queue with a request of its own.
        turn.queue_may_move = true;
        Ok(reply)
    }

    fn is_final(reply: &pb::Grant) -> bool {
        reply.waiting_for.is_none()
    }
}

/// Ends a wait. Afterwards its answerer holds the grant, if that came first, or else the refusal.
pub struct GiveUp(pub Answerer);

impl Command for GiveUp {
    type Reply = pb::Done;

    async fn run(&self, turn: &mut Turn<'_>, _: &Caller) -> Result<pb::Done> {
        let is_it = |waiter: &Waiter| waiter.answerer.same_channel(&self.0);
        if let Some(place) = turn.project.waiters.iter().position(is_it) {
            let queue = turn.queue();
            let failure = match queue::obstacle(&turn.project.locks, &queue, queue[place], QueuePosition::Behind(place))
            {
                Some(obstacle) => turn.refusal(queue[place], &obstacle, "the wait timed out"),
                None => Code::LockHeld.because("the wait timed out"),
            };
            let (ask, holder) = (queue[place].clone(), failure.extras.get("owner").and_then(|owner| owner.as_str()));
            turn.note_interest(ask, holder.unwrap_or_default().into());
            turn.drop_waiters(is_it, &failure);
        }
        Ok(pb::Done {})
    }
}

/// Takes back a grant that its caller was no longer there to hear of.
pub struct Undo;

impl Command for Undo {
    type Reply = pb::Done;

    async fn run(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<pb::Done> {
        let requests = [caller.request, provisional_id(caller.request)].into_iter();
        let unheard: Vec<_> = requests.flat_map(|request| turn.project.locks.of_request(request)).cloned().collect();
        turn.actor = None;
        for lock in unheard {
            turn.free_lock(&lock, "lock.released", json!({"cause": "waiter_gone"}));
        }
        turn.node.replies.forget(&mut turn.node.store, caller.request);
        Ok(pb::Done {})
    }
}

impl Turn<'_> {
    /// In arrival order.
    pub fn queue(&self) -> Vec<&LockRequest> {
        self.project.waiters.iter().map(|waiter| &waiter.ask).collect()
    }

    /// Grants to each waiter whose turn has come.
    pub fn serve_waiters(&mut self) {
        if !self.queue_may_move {
            return;
        }
        self.project.waiters.retain(|waiter| !waiter.answerer.is_closed());
        loop {
            let queue = self.queue();
            let is_free = |place: &usize| {
                queue::obstacle(&self.project.locks, &queue, queue[*place], QueuePosition::Behind(*place)).is_none()
            };
            let Some(place) = (0..queue.len()).find(is_free) else { break };
            let waiter = self.project.waiters.remove(place);
            self.heard_from(&waiter.ask.terms.owner);
            let grant = self.grant(&waiter.ask);
            self.node.keep_reply(waiter.ask.request, pb::WaitRequest::PATH, &grant);
            self.node.batch.served.push(Served { project: self.project.id, waiter, answer: Ok(grant) });
        }
        self.queue_may_move = false;
        self.tell_the_interested();
    }

    pub fn drop_waiters(&mut self, drops: impl Fn(&Waiter) -> bool, why: &Failure) {
        for waiter in self.project.waiters.extract_if(.., |waiter| drops(waiter)) {
            self.node.batch.served.push(Served { project: self.project.id, waiter, answer: Err(why.clone()) });
            self.queue_may_move = true;
        }
    }
}
