//! When a lock ends. There are four ways, and [`EndReason`] names each in the event log.
//!
//! 1. Its owner releases it, or another peer takes it by force: [`released_by`] and [`taken_over_by`].
//! 2. Something that it depends on ends, such as its owner, its command or its task: [`Cause`].
//! 3. Its lease runs out while its owner is not known to be alive: [`Leases`].
//! 4. It loses to a grant that was made on the other node: [`crate::domain::locks::settle`] picks the winner.
//!
//! A node that was restored from a backup puts off 1 and 3 until it has synced. See [`Fate::Suspend`], and
//! `engine/commands/restoring.rs` for where they then take effect.

use serde_json::{Value, json};
use uuid::Uuid;

use crate::domain::{
    authority::Authority,
    clock::Jump,
    ids::{PeerId, RequestId},
    locks::{Lock, LockRequest, resource::Resource, table::LockTable},
    peers::{Contact, Ending, Evidence, Process, roster::Roster},
    silence::CUT_ALLOWANCE_MS,
    time::WallTime,
};

/// Why a lock ended.
#[derive(Clone, Debug, PartialEq)]
pub enum EndReason {
    Released,
    /// Another peer used force. `details` records the reason, and whether the owner was alive.
    Forced {
        is_takeover: bool,
        details: Value,
    },
    OwnerEnded(Ending),
    /// Something else that the lock depended on ended. The text names the cause, such as `task_finished`.
    Because(&'static str),
    Expired,
    /// The lock lost to a conflicting grant on the other node or in a merged project.
    Lost {
        winner: PeerId,
    },
}

impl EndReason {
    /// Returns the type of the event that records this ending, and the fields that it adds to the payload.
    pub fn event(&self) -> (&'static str, Value) {
        match self {
            Self::Released => ("lock.released", json!({"force": false})),
            Self::Forced { is_takeover: false, details } => ("lock.released", details.clone()),
            Self::Forced { is_takeover: true, details } => ("lock.takeover", details.clone()),
            Self::OwnerEnded(ending) => ("lock.freed", json!({"cause": <&str>::from(ending)})),
            Self::Because(cause) => ("lock.released", json!({"cause": cause})),
            Self::Expired => ("lock.expired", json!({})),
            Self::Lost { winner } => ("lock.lost", json!({"winner": winner})),
        }
    }
}

/// A request to release the locks on one resource and scope.
pub struct ReleaseSpec {
    pub resource: Resource,
    pub scope: String,
    pub force: bool,
    /// If set, force takes the lock only from this peer.
    pub holder: Option<PeerId>,
}

impl ReleaseSpec {
    /// Whether this release takes `peer`'s lock by force.
    pub fn forces(&self, peer: &PeerId) -> bool {
        self.force && self.holder.as_ref().is_none_or(|holder| holder == peer)
    }
}

/// Returns the locks that a release names: first the caller's own, which end, and then other peers', which end only if
/// [`ReleaseSpec::forces`] says so. `lineage` is the calling process and its ancestors.
pub fn released_by(locks: &LockTable, spec: &ReleaseSpec, caller: &PeerId, lineage: &[Process]) -> [Vec<Lock>; 2] {
    let named = locks.exactly(&spec.resource, &spec.scope).cloned();
    let (mut own, others): (Vec<_>, Vec<_>) = named.partition(|lock| lock.terms.is_held_by(caller));
    // The lock of a `lock run` belongs to that command, so its peer's other commands cannot release it.
    own.retain(|lock| spec.force || lock.terms.process.is_none_or(|run| lineage.contains(&run)));
    [own, others]
}

/// Returns the locks that a forced takeover ends.
pub fn taken_over_by(locks: &LockTable, request: &LockRequest) -> Vec<Lock> {
    locks.blockers(request).map(|(_, lock)| lock.clone()).collect()
}

/// An event that ends the locks which depend on it. Tasks are given by their UUIDs.
#[derive(Clone, Copy)]
pub enum Cause<'a> {
    OwnerEnded(&'a PeerId, Ending),
    /// The command of a `lock run` exited.
    CommandExited(Process),
    TaskFinished(Uuid),
    TaskGivenUp(Uuid),
    TaskReassigned(Uuid),
    /// The peer `by` took the task over. Other peers' locks for the task end, and `by` is then granted them.
    TaskTakenOver {
        task: Uuid,
        by: &'a PeerId,
    },
    /// The claim that `by` had on the task lost to one from the other node.
    TaskLost {
        task: Uuid,
        by: &'a PeerId,
    },
    /// The caller left before it heard of the grant.
    WaiterGone(RequestId),
    /// The joiner stopped waiting for the home's answer.
    Withdrawn(RequestId),
}

impl Cause<'_> {
    /// Returns the locks that this cause ends.
    pub fn ends(self, locks: &LockTable) -> Vec<Lock> {
        let of_task = |task| locks.all().filter(move |lock| lock.terms.task.is_some_and(|tied| tied.uuid == task));
        // The lock of a `lock run` lasts as long as that command, whatever happens to its peer.
        let is_not_a_run = |lock: &&Lock| lock.terms.process.is_none();
        let ended: Vec<&Lock> = match self {
            Self::OwnerEnded(owner, _) => locks.of_owner(owner).filter(is_not_a_run).collect(),
            Self::CommandExited(process) => {
                locks.all().filter(|lock| lock.terms.process == Some(process) && lock.terms.owner.is_local()).collect()
            }
            Self::TaskFinished(task) | Self::TaskGivenUp(task) | Self::TaskReassigned(task) => of_task(task).collect(),
            Self::TaskTakenOver { task, by } => {
                of_task(task).filter(|lock| lock.terms.owner != *by).filter(is_not_a_run).collect()
            }
            Self::TaskLost { task, by } => of_task(task).filter(|lock| lock.terms.owner == *by).collect(),
            Self::WaiterGone(request) => {
                locks.of_request(request).chain(locks.of_request(request.provisional())).collect()
            }
            Self::Withdrawn(request) => locks.of_request(request).collect(),
        };
        ended.into_iter().cloned().collect()
    }

    pub fn reason(self) -> EndReason {
        EndReason::Because(match self {
            Self::OwnerEnded(_, ending) => return EndReason::OwnerEnded(ending),
            Self::CommandExited(_) => "command_exited",
            Self::TaskFinished(_) => "task_finished",
            Self::TaskGivenUp(_) => "task_given_up",
            Self::TaskReassigned(_) => "task_reassigned",
            Self::TaskTakenOver { .. } => "task_taken_over",
            Self::TaskLost { .. } => "task_lost",
            Self::WaiterGone(_) => "waiter_gone",
            Self::Withdrawn(_) => "withdrawn",
        })
    }
}

/// What a review of the leases decides for one lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Keep,
    Renew,
    /// Keep the lock, and start or extend the grace period that follows a clock jump.
    Grace,
    Expire,
    /// Set the lock aside: it has run out as far as this node knows, but the partner may know better. Its owner gets it
    /// back at the next sync, unless it has been granted to another peer.
    Suspend,
}

/// The state of the clock during a review of the leases.
#[derive(Clone, Copy, Default)]
pub struct Review {
    pub now: WallTime,
    /// The jump that this review is the first to see.
    pub jump: Option<Jump>,
    pub in_grace: bool,
    /// The wall time just before the last forward jump.
    pub jumped_from: Option<WallTime>,
}

/// Works out when one project's leases run out, and what then happens to their locks.
#[derive(Clone, Copy)]
pub struct Leases<'a> {
    roster: &'a Roster,
    authority: Authority<'a>,
}

impl<'a> Leases<'a> {
    pub fn new(roster: &'a Roster, authority: Authority<'a>) -> Self {
        Self { roster, authority }
    }

    /// Returns what is known of whether the holder of `lock` is alive.
    pub fn evidence(self, lock: &Lock) -> Evidence {
        match self.authority.contact(&lock.terms.owner) {
            // A lock that is tied to a process ends with it, so the process of an existing lock is running.
            Contact::Up if lock.terms.process.is_some() => Evidence::Live,
            Contact::Up => self.roster.evidence(&lock.terms.owner),
            Contact::Cut { .. } => Evidence::Unknown,
            Contact::Replaced => Evidence::Dead,
        }
    }

    /// Returns when the lease runs out, unless it is renewed first.
    pub fn expires_at(self, lock: &Lock) -> WallTime {
        if let Contact::Cut { since } = self.authority.contact(&lock.terms.owner) {
            return since + lock.ttl_ms() + CUT_ALLOWANCE_MS;
        }
        // Any call renews all of a peer's leases. The session that took a lock under another name renews it too.
        let callers = lock.terms.session_peer.iter().chain([&lock.terms.owner]);
        let renewals = callers.filter_map(|peer| self.roster.get(peer)).map(|peer| peer.renewed_at);
        renewals.fold(lock.renewed_at, WallTime::max) + lock.ttl_ms()
    }

    /// Returns when this node must review the lease. It is `None` for a partner's lock while the link is up, because
    /// the partner reviews that. Another host of a cluster is judged by its heartbeats instead.
    pub fn review_at(self, lock: &Lock) -> Option<WallTime> {
        let cluster = self.authority.cluster();
        match self.authority.contact(&lock.terms.owner) {
            // The row of the lock's owner may be on a later page.
            _ if cluster.is_some_and(|cluster| cluster.is_partial) => None,
            Contact::Cut { .. } | Contact::Replaced if cluster.is_some() => None,
            Contact::Up if !lock.terms.owner.is_local() => None,
            Contact::Replaced => Some(WallTime::EPOCH),
            Contact::Up | Contact::Cut { .. } => Some(self.expires_at(lock)),
        }
    }

    /// Decides what happens to `lock`. `owner_is_waiting` says whether its owner has a wait open.
    pub fn fate(self, lock: &Lock, review: Review, owner_is_waiting: impl FnOnce() -> bool) -> Fate {
        let Some(due) = self.review_at(lock) else { return Fate::Keep };
        let has_run_out = due <= review.now;
        let is_cut_off = matches!(self.authority.contact(&lock.terms.owner), Contact::Cut { .. });
        let partner_may_know_better = is_cut_off || self.authority.awaits_sync_after_restore();
        let end = if partner_may_know_better && self.authority.is_paired() { Fate::Suspend } else { Fate::Expire };
        // A restart loads suspended locks again. One that had run out before the jump gets no grace period.
        if is_cut_off && has_run_out && review.jumped_from.is_some_and(|before| due <= before) {
            return end;
        }
        let is_hit_by_jump = review.jump == Some(Jump::Backward) || (review.jump.is_some() && has_run_out);
        match self.evidence(lock) {
            Evidence::Dead => end,
            Evidence::Live if has_run_out || is_hit_by_jump => Fate::Renew,
            Evidence::Unknown if has_run_out && owner_is_waiting() => Fate::Renew,
            Evidence::Unknown if is_hit_by_jump => Fate::Grace,
            Evidence::Unknown if has_run_out && !review.in_grace => end,
            Evidence::Live | Evidence::Unknown => Fate::Keep,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{
        authority::tests::TestNode,
        locks::{
            WHOLE,
            resource::tests::resource,
            tests::{granted, request, table},
        },
        peers::{Peer, tests::process},
        tasks::TaskKey,
        time::tests::wall,
    };

    const RUNNING: i64 = 9_999;
    const RUN_OUT: i64 = 10_000;

    /// Returns a firm lock with a TTL of ten seconds.
    fn firm_lock(owner: &str) -> Lock {
        let mut lock = table(&[&format!("{owner} x")]).all().next().unwrap().clone();
        lock.terms.ttl_sec = 10;
        lock
    }

    /// Returns a roster of the peers `live`, `dead` and `unknown`, which last called at time 0.
    fn roster() -> Roster {
        let mut roster = Roster::default();
        for name in ["live", "dead", "unknown"] {
            let mut peer = Peer::new(name.into(), "shell", wall(0));
            if name != "unknown" {
                peer.bind(None, Some(process(1)));
            }
            peer.close(Ending::ProcessExited, |_| name == "dead");
            roster.put(peer);
        }
        roster
    }

    fn at(ms: i64) -> Review {
        Review { now: wall(ms), ..Review::default() }
    }

    fn fate(node: &TestNode, owner: &str, review: Review) -> Fate {
        Leases::new(&roster(), node.authority()).fate(&firm_lock(owner), review, || false)
    }

    /// Returns the fates of the locks of a live, a dead and an unknown owner.
    fn fates(review: Review) -> [Fate; 3] {
        ["live", "dead", "unknown"].map(|owner| fate(&TestNode::new(None), owner, review))
    }

    #[test]
    fn only_a_dead_owner_loses_a_running_lease() {
        assert_eq!(fates(at(RUNNING)), [Fate::Keep, Fate::Expire, Fate::Keep]);
    }

    #[test]
    fn only_a_live_owner_keeps_a_lease_that_has_run_out() {
        assert_eq!(fates(at(RUN_OUT)), [Fate::Renew, Fate::Expire, Fate::Expire]);
    }

    #[test]
    fn a_jump_that_hits_a_lease_renews_the_live_and_gives_the_unknown_a_grace() {
        for (ms, jump) in [(RUN_OUT, Jump::Forward), (RUNNING, Jump::Backward)] {
            assert_eq!(fates(Review { jump: Some(jump), ..at(ms) }), [Fate::Renew, Fate::Expire, Fate::Grace]);
        }
    }

    #[test]
    fn a_jump_forward_short_of_the_lease_changes_nothing() {
        assert_eq!(fates(Review { jump: Some(Jump::Forward), ..at(RUNNING) }), fates(at(RUNNING)));
    }

    #[test]
    fn the_grace_keeps_the_unknown_but_not_the_dead() {
        assert_eq!(fates(Review { in_grace: true, ..at(RUN_OUT) }), [Fate::Renew, Fate::Expire, Fate::Keep]);
    }

    #[test]
    fn an_open_wait_and_a_call_of_the_session_each_renew_a_lease() {
        let (mut roster, node, mut lock) = (roster(), TestNode::new(None), firm_lock("unknown"));
        assert_eq!(Leases::new(&roster, node.authority()).fate(&lock, at(RUN_OUT), || true), Fate::Renew);
        lock.terms.session_peer = Some("live".into());
        roster.set_times(&"live".into(), wall(7), wall(7));
        assert_eq!(Leases::new(&roster, node.authority()).expires_at(&lock), wall(RUN_OUT + 7));
    }

    #[test]
    fn a_partners_lock_is_left_to_it_and_is_suspended_two_minutes_past_its_lease_in_a_cut() {
        assert_eq!(fate(&TestNode::home(), "a@other", at(1_000_000)), Fate::Keep);
        let cut_off = TestNode::home().cut_off();
        assert_eq!([129_999, 130_000].map(|ms| fate(&cut_off, "a@other", at(ms))), [Fate::Keep, Fate::Suspend]);
    }

    #[test]
    fn a_jump_gives_no_grace_to_a_partners_lock_that_had_run_out_before_it() {
        let after = |before| Review { jump: Some(Jump::Forward), jumped_from: Some(wall(before)), ..at(900_000) };
        let cut_off = TestNode::home().cut_off();
        assert_eq!([129_999, 130_000].map(|ms| fate(&cut_off, "a@other", after(ms))), [Fate::Grace, Fate::Suspend]);
    }

    #[test]
    fn the_locks_of_a_replaced_or_removed_partner_end_for_good() {
        assert_eq!(fate(&TestNode::home(), "a@old", at(0)), Fate::Expire);
        let mut unpaired = TestNode::home().cut_off();
        unpaired.pairing.partner.as_mut().unwrap().role = None;
        assert_eq!(fate(&unpaired, "a@other", at(130_000)), Fate::Expire);
    }

    #[test]
    fn a_restored_node_only_suspends() {
        let restored = TestNode::home().restored();
        assert_eq!(["dead", "unknown"].map(|owner| fate(&restored, owner, at(RUN_OUT))), [Fate::Suspend; 2]);
    }

    /// Returns a table in which `a` holds `plain`, and holds `run` for a command. For one task, `a` holds `tied` and
    /// `b` holds `other`.
    fn held() -> LockTable {
        let mut requests = ["a plain", "a run", "a tied", "b other"].map(request);
        requests[1].terms.process = Some(process(9));
        for tied in &mut requests[2..] {
            tied.terms.task = Some(TaskKey { uuid: Uuid::max(), number: 1 });
        }
        granted(requests)
    }

    fn names(locks: Vec<Lock>) -> String {
        Vec::from_iter(locks.into_iter().map(|lock| lock.resource.text)).join(" ")
    }

    #[test]
    fn each_cause_ends_the_locks_that_depend_on_it() {
        let (a, b, task) = (&"a".into(), &"b".into(), Uuid::max());
        for (cause, ended) in [
            (Cause::OwnerEnded(a, Ending::ProcessExited), "plain tied"),
            (Cause::CommandExited(process(9)), "run"),
            (Cause::CommandExited(process(8)), ""),
            (Cause::TaskFinished(task), "tied other"),
            (Cause::TaskGivenUp(Uuid::nil()), ""),
            (Cause::TaskTakenOver { task, by: b }, "tied"),
            (Cause::TaskLost { task, by: b }, "other"),
            (Cause::Withdrawn(RequestId::default()), "plain run tied other"),
            (Cause::WaiterGone(Uuid::max().into()), ""),
        ] {
            assert_eq!(names(cause.ends(&held())), ended, "{:?}", cause.reason());
        }
    }

    #[test]
    fn the_lock_of_a_run_is_released_only_from_inside_it_or_by_force() {
        let own = |force, lineage: &[Process]| {
            let spec = ReleaseSpec { resource: resource("run"), scope: WHOLE.into(), force, holder: None };
            let [own, _] = released_by(&held(), &spec, &"a".into(), lineage);
            names(own)
        };
        assert_eq!([own(false, &[]), own(false, &[process(9)]), own(true, &[])], ["", "run", "run"]);
    }
}
