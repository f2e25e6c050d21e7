//! Offers ready tasks to the agents of this node that have asked for work, so that a plan goes on by itself.
//!
//! An offer is a message, and claims nothing. It uses up the agent's request, so one that ignores it gets no other.

use hcc_proto::{Result, pb};

use crate::{
    domain::{
        agents::offers::{OFFER_MS, Offers},
        ids::PeerId,
        peers::{Evidence, Peer},
        tasks::TaskStatus,
    },
    engine::{
        commands::{Caller, Command, briefing, mail, mail::Draft, tasks, waiters, wakes},
        state::{signals::Topic, timers::Timer, view::View},
        transaction::{Transaction, project::ProjectTx},
    },
    store::{read, writer::Writer},
};

/// Notes that the caller asks for a task. It is for the requests that this node's engine does not decide.
pub struct AskForWork {
    /// Whether it asks for any task, and not for a certain one.
    pub takes_any: bool,
}

impl Command for AskForWork {
    type Reply = pb::Identity;

    fn run(&self, tx: &mut ProjectTx, _: &Caller) -> Result<pb::Identity> {
        tx.register_caller();
        note_request(tx, self.takes_any);
        Ok(pb::Identity { peer: tx.me().into(), ..pb::Identity::default() })
    }
}

/// Notes that the acting peer asks for a task. If it `takes_any`, or answers an offer, it is a worker from now on.
pub fn note_request(tx: &mut ProjectTx, takes_any: bool) {
    let me = tx.me();
    if tx.project().has_session(&me) {
        let answers_an_offer = of(tx, &me).answer();
        if takes_any || answers_an_offer {
            set_wants_work(tx, &me, true);
            note_activity(tx);
        }
        tx.recheck_workers();
    }
}

/// Notes that a plan is being worked on. Ready tasks that nobody takes after that become a need.
pub fn note_activity(tx: &mut ProjectTx) {
    tx.transient().plan_moved_at = Some(tx.now());
}

/// Notes that the acting peer has finished a task or its part in one. The limits on wakes and on blocked stops then
/// start afresh.
pub fn note_progress(tx: &mut ProjectTx) {
    let me = tx.me();
    if tx.project().transient.plan_moved_at.is_some() {
        note_activity(tx);
    }
    if tx.project().has_session(&me) {
        of(tx, &me).has_finished_a_task = true;
        wakes::wake_state(tx, &me).note_progress();
        briefing::of_caller(tx).count_stop(false);
    }
}

/// Forgets that the acting agent asked for work, since its conversation has started afresh.
pub fn start_over(tx: &mut ProjectTx) {
    let me = tx.me();
    tx.transient().offers.remove(&me);
    set_wants_work(tx, &me, false);
    tx.recheck_workers();
}

/// Lets the task that was offered to `peer` go to another worker.
pub fn withdraw(tx: &mut ProjectTx, peer: &PeerId) {
    if let Some(offers) = tx.transient().offers.get_mut(peer) {
        offers.release();
    }
    tx.recheck_workers();
}

/// Whether `peer` will be woken when a task is ready for it.
pub fn will_be_woken(view: &View, peer: &PeerId) -> bool {
    view.project.roster.get(peer).is_some_and(|peer| peer.wants_work) && view.listens_to(Topic::Wake, peer)
}

/// Offers the acting agent a task as it stops. That also reaches an agent that cannot be woken.
pub fn offer_at_stop(tx: &mut ProjectTx) -> Result<()> {
    let me = tx.me();
    withdraw(tx, &me);
    offer(tx, &me, &mut None)
}

/// Does what follows every write: it serves the queues for locks, and then offers work.
pub fn follow_up(tx: &mut Transaction) -> Result<()> {
    waiters::serve_all(tx);
    offer_all(tx)
}

/// Offers tasks to the idle workers of each marked project, starting with the one that has waited longest. It runs
/// after every write job.
pub fn offer_all(tx: &mut Transaction) -> Result<()> {
    for id in tx.take_work_to_offer() {
        // A merge or a purge may have ended the project.
        let Ok(mut tx) = tx.project(id) else { continue };
        let view = tx.view();
        let mut idle = Vec::from_iter(
            view.project.roster.all().filter(|peer| is_idle_worker(&view, peer)).map(|peer| peer.id.clone()),
        );
        idle.sort_by_key(|peer| view.project.transient.offers.get(peer).and_then(Offers::latest_at));
        let mut orphans = None;
        idle.iter().try_for_each(|peer| offer(&mut tx, peer, &mut orphans))?;
    }
    Ok(())
}

fn is_idle_worker(view: &View, peer: &Peer) -> bool {
    // Only a peer of this node has a wake state, and only one that can be woken has had a waker.
    peer.wants_work
        && peer.attention.is_none()
        && view
            .project
            .transient
            .wake_states
            .get(&peer.id)
            .is_some_and(|it| it.waker().is_some() && it.is_between_turns())
}

/// Why a task is offered.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Assigned,
    Ready,
    Orphaned,
}

/// Mails `worker` the best task for it, unless it has one to work on. `orphans` keeps the tasks of dead owners from one
/// call to the next.
fn offer(tx: &mut ProjectTx, worker: &PeerId, orphans: &mut Option<Vec<i64>>) -> Result<()> {
    let Some((number, cause)) = choose(tx, worker, orphans)? else { return Ok(()) };
    let is_orphan = cause == Cause::Orphaned;
    let (project, now, stored) = (tx.id(), tx.uptime(), tasks::find(tx, number)?);
    let counts = tx.store().all(read::tasks::counts(project))?;
    let done = counts.iter().find(|count| count.status.parse() == Ok(TaskStatus::Done)).map_or(0, |count| count.n);
    let source = of(tx, worker).make(is_orphan.then_some(number), done, now);
    if cause == Cause::Assigned {
        of(tx, worker).release();
    }
    set_wants_work(tx, worker, false);
    note_activity(tx);
    tx.node().timers().set_unless_set(Timer::OfferWork, now + OFFER_MS);
    let (kind, state) = if is_orphan { ("task.orphaned", "has lost its owner") } else { ("task.ready", "is ready") };
    let body = format!("Task #{number} {state}: {}", stored.row.title);
    mail::send_from(
        &mut tx.as_daemon(),
        source,
        worker,
        Draft { kind, body: &body, task: Some(stored.task.key), answers: None },
    );
    Ok(())
}

/// Returns the number of the task to offer `worker`, and why.
fn choose(tx: &mut ProjectTx, worker: &PeerId, orphans: &mut Option<Vec<i64>>) -> Result<Option<(i64, Cause)>> {
    let (project, now) = (tx.id(), tx.uptime());
    let (view, store) = tx.view_and_store();
    let (own, wants_work) =
        (view.project.transient.offers.get(worker), view.project.roster.get(worker).is_some_and(|it| it.wants_work));
    if !(wants_work || own.is_some_and(|own| own.has_finished_a_task))
        || store.optional(read::tasks::current(project, worker))?.is_some_and(|it| it.task.status != TaskStatus::Review)
    {
        return Ok(None);
    }
    let assigned = store.optional(read::tasks::ready(project, Some(worker), 1))?;
    if assigned.is_some() || !wants_work {
        return Ok(assigned.map(|number| (number, Cause::Assigned)));
    }
    let reserved = Vec::from_iter(view.project.transient.offers.values().filter_map(|it| it.reserves_until(now)));
    let mut tasks = Vec::from_iter(
        store.all(read::tasks::ready(project, None, reserved.len() + 1))?.into_iter().map(|it| (it, Cause::Ready)),
    );
    if tasks.len() <= reserved.len() {
        if orphans.is_none() {
            *orphans = Some(find_orphans(&view, store)?);
        }
        let new = orphans.iter().flatten().filter(|number| !own.is_some_and(|own| own.has_had(**number)));
        tasks.extend(new.take(reserved.len() + 1).map(|number| (*number, Cause::Orphaned)));
    }
    if let Some(first_to_end) = reserved.iter().min() {
        tx.node().timers().set_unless_set(Timer::OfferWork, *first_to_end);
    }
    // Each open offer stands for one of these tasks.
    Ok(tasks.get(reserved.len()).copied())
}

/// Returns the numbers of the tasks under way whose owners are dead.
fn find_orphans(view: &View, store: &mut Writer) -> Result<Vec<i64>> {
    let (project, mut numbers) = (view.project, Vec::new());
    for owner in store.all(read::tasks::active_owners(project.id))? {
        if project.roster.evidence(&owner) == Evidence::Dead {
            numbers.extend(store.all(read::tasks::under_way(project.id, &owner))?.iter().map(|task| task.number));
        }
    }
    Ok(numbers)
}

fn of<'t>(tx: &'t mut ProjectTx, peer: &PeerId) -> &'t mut Offers {
    tx.transient().offers.entry(peer.clone()).or_default()
}

fn set_wants_work(tx: &mut ProjectTx, id: &PeerId, wants_work: bool) {
    if let Some(peer) = tx.project().roster.get(id).filter(|peer| peer.wants_work != wants_work) {
        tx.put_peer(Peer { wants_work, ..peer.clone() });
    }
}
