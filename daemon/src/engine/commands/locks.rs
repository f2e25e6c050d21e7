//! Holds the commands that acquire, renew, release and take over locks.

use std::collections::{BTreeSet, HashSet};

use hcc_proto::{Code, Failure, Result, limits, pb};
use serde_json::json;

use crate::{
    domain::{
        edits::claims::ClaimFilter,
        ids::PeerId,
        input,
        locks::{
            DEFAULT_TTL_SEC, GrantKey, Lock, LockRequest, LockTerms, checked_scope, lifetime,
            lifetime::{EndReason, ReleaseSpec},
            queue,
            queue::{Obstacle, QueuePosition},
            resource::Resource,
        },
    },
    engine::{
        commands::{Caller, Command, force, grants, task_moves, tasks, waiters, waiters::WAIT_TIMED_OUT},
        state::{describe, view::View},
        transaction::project::ProjectTx,
    },
    store::write,
};

/// The most locks that the reply to a release lists as still held.
const STILL_HELD_SHOWN: usize = 8;

/// A request for locks, with its paths resolved to resources.
#[derive(Clone)]
pub struct ResolvedLockSpec {
    pub resources: Vec<Resource>,
    pub want: pb::Want,
}

/// Acquires locks at once, or fails without waiting.
#[derive(Clone)]
pub struct Acquire {
    pub wanted: ResolvedLockSpec,
    /// Whether this command concludes a wait at the home. A refusal then says that the wait timed out.
    pub has_waited: bool,
}

impl Command for Acquire {
    type Reply = pb::Grant;

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::Grant> {
        let request = checked_request(tx, &self.wanted, caller)?;
        let project = tx.project();
        if let Some(obstacle) = queue::obstacle(&project.locks, &project.queue(), &request, QueuePosition::NotWaiting) {
            let advice = if self.has_waited {
                WAIT_TIMED_OUT
            } else {
                "wait for it (--wait, or wait_seconds in MCP), or ask them"
            };
            let (failure, holder) = (lock_held(&tx.view(), &request, &obstacle, advice), obstacle.peer().clone());
            waiters::remember_refusal(tx, request.into(), holder);
            return Err(failure);
        }
        check_may_grant(tx, &request, caller)?;
        tx.register_caller();
        Ok(grants::grant(tx, &request))
    }
}

/// Acquires one resource. With `force`, it first ends the locks and edit claims that are in the way.
#[derive(Clone)]
pub struct TakeOver {
    pub wanted: ResolvedLockSpec,
    pub force: bool,
    /// The holders that the caller saw, if it says so. Nothing is taken from any other peer.
    pub seen: Option<Vec<PeerId>>,
}

impl TakeOver {
    fn has_seen(&self, holder: &PeerId) -> bool {
        self.seen.as_ref().is_none_or(|seen| seen.contains(holder))
    }
}

impl Command for TakeOver {
    type Reply = pb::Lock;

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::Lock> {
        let request = checked_request(tx, &self.wanted, caller)?;
        let ([resource], Some(reason)) = (&request.resources[..], &request.terms.reason) else {
            return Err(Code::BadArgs.because("a takeover needs one resource and a reason"));
        };
        // The locks of dead and expired owners ended before this batch, so any that is left needs force.
        if let Some((wanted, lock)) = tx.project().locks.blockers(&request).next()
            && !self.force
        {
            let advice = "they are neither dead nor expired, so taking it needs --force";
            return Err(lock_held(&tx.view(), &request, &Obstacle::Held { wanted, lock }, advice));
        }
        check_may_grant(tx, &request, caller)?;
        let taken = lifetime::taken_over_by(&tx.project().locks, &request);
        let within = ClaimFilter { within: Some(resource.clone()), ..ClaimFilter::default() };
        let mut claims = if self.force { force::others_claims(tx, &within) } else { Vec::new() };
        let owners = taken.iter().map(|lock| &lock.terms.owner);
        let holders = BTreeSet::from_iter(owners.chain(claims.iter().map(|claim| &claim.editor.peer)));
        // A grant that the home has made cannot be refused here.
        if caller.check_may_grant().is_ok() && !holders.iter().all(|holder| self.has_seen(holder)) {
            let holders = Vec::from_iter(holders.iter().map(|holder| holder.address()));
            let why = format!("nothing was taken: {} is now held by {}", resource.text, holders.join(" and "));
            return Err(Code::Changed.because(why).with("holders", holders));
        }
        claims.retain(|claim| self.has_seen(&claim.editor.peer));
        tx.register_caller();
        force::take(tx, &taken, &claims, true, Some(reason));
        if self.force {
            tx.end_claims(ClaimFilter { peer: Some(tx.me()), ..within });
        }
        Ok(grants::grant(tx, &request).locks.remove(0))
    }
}

/// Restarts the lease of one of the caller's locks, and optionally changes its TTL.
pub struct Renew {
    pub resource: Resource,
    pub scope: String,
    pub ttl_sec: Option<i64>,
}

impl Command for Renew {
    type Reply = pb::Lock;

    fn run(&self, tx: &mut ProjectTx, _: &Caller) -> Result<pb::Lock> {
        let ttl_sec = self.ttl_sec.map(|ttl| input::seconds("TTL", ttl, 1)).transpose()?;
        let me = tx.me();
        let own_first =
            tx.project().locks.exactly(&self.resource, &self.scope).min_by_key(|lock| !lock.terms.is_held_by(&me));
        let mut lock = match own_first {
            Some(own) if own.terms.is_held_by(&me) => own.clone(),
            Some(other) => return Err(owned_by_another(other, "only they can renew it")),
            None => {
                let why =
                    format!("there is no lock on {}; it may have expired, so acquire it again", self.resource.text);
                return Err(Code::NotFound.because(why));
            }
        };
        lock.terms.ttl_sec = ttl_sec.unwrap_or(lock.terms.ttl_sec);
        lock.renewed_at = tx.now();
        tx.record("lock.renewed", lock.terms.task, lock.event_payload(json!({"ttl": lock.terms.ttl_sec})));
        let lock = grants::rewrite(tx, lock);
        Ok(describe::lock(&tx.view(), &lock))
    }
}

/// Releases the caller's locks and edit claims on one resource, and with force those of other peers.
pub struct Release {
    pub spec: ReleaseSpec,
    pub reason: Option<String>,
}

impl Command for Release {
    type Reply = pb::Released;

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::Released> {
        let (spec, me, project) = (&self.spec, tx.me(), tx.id());
        let [mut own, mut others] = lifetime::released_by(&tx.project().locks, spec, &me, &caller.hints.lineage);
        let covers_own = spec.holder.as_ref().is_none_or(|holder| *holder == me);
        own.retain(|_| covers_own);
        // After a restore, the partner may know of a lock that the backup lacks. So the release is also stored, and is
        // applied again at the next sync.
        let is_early = covers_own && tx.authority().awaits_sync_after_restore();
        if is_early {
            write::locks::put_early_release(tx.store(), project, &me, &spec.resource, &spec.scope);
        } else if own.is_empty()
            && !spec.force
            && let Some(lock) = others.first()
        {
            return Err(owned_by_another(lock, "ask them, or use --force"));
        }
        others.retain(|lock| spec.forces(&lock.terms.owner));
        let within = |peer| ClaimFilter { peer, within: Some(spec.resource.clone()), ..ClaimFilter::default() };
        let claims = if spec.force { force::others_claims(tx, &within(spec.holder.clone())) } else { Vec::new() };
        let mut ended_a_claim = !claims.is_empty();
        if covers_own {
            let filter = within(Some(me.clone()));
            ended_a_claim |= tx.view().shared.with_claims(project, |claims| claims.selected(&filter).next().is_some());
            tx.end_claims(filter);
        }
        for lock in &own {
            tx.end_lock(lock, &EndReason::Released);
        }
        force::take(tx, &others, &claims, false, self.reason.as_deref());
        let view = tx.view();
        let still_held = view.project.locks.overlapping(&spec.resource).filter(|lock| lock.terms.is_held_by(&me));
        Ok(pb::Released {
            released: !own.is_empty() || !others.is_empty() || ended_a_claim || is_early,
            resource: spec.resource.text.clone(),
            base_resource: spec.resource.text.clone(),
            scope: spec.scope.clone(),
            still_held: still_held.take(STILL_HELD_SHOWN).map(|lock| describe::lock(&view, lock)).collect(),
        })
    }
}

/// Releases the caller's locks, except those that last as long as a command.
pub struct ReleaseAll {
    /// The locks that a subagent took, if it is the caller. The others are its parent's or its siblings'.
    pub only: Option<Vec<GrantKey>>,
}

impl Command for ReleaseAll {
    type Reply = pb::AllReleased;

    fn run(&self, tx: &mut ProjectTx, _: &Caller) -> Result<pb::AllReleased> {
        let (me, project, mut locks) = (tx.me(), tx.id(), Vec::new());
        let is_meant = |lock: &&Lock| self.only.as_ref().is_none_or(|only| only.contains(&lock.grant));
        for lock in Vec::from_iter(tx.view().releasable_locks(&me).filter(is_meant).cloned()) {
            if tx.authority().awaits_sync_after_restore() {
                write::locks::put_early_release(tx.store(), project, &me, &lock.resource, &lock.terms.scope);
            }
            tx.end_lock(&lock, &EndReason::Released);
            let (resource, scope) = (lock.resource.text, lock.terms.scope);
            locks.push(pb::Released {
                released: true,
                base_resource: resource.clone(),
                resource,
                scope,
                still_held: Vec::new(),
            });
        }
        Ok(pb::AllReleased { locks })
    }
}

/// Validates what a caller asks for, and builds a lock request in the acting peer's name.
pub fn checked_request(tx: &mut ProjectTx, wanted: &ResolvedLockSpec, caller: &Caller) -> Result<LockRequest> {
    let want = &wanted.want;
    if want.strict {
        tx.authority().check_synced_after_restore(Code::HomeUnreachable, "it can grant nothing firmly")?;
    }
    let reason = want.reason.as_deref().filter(|reason| !reason.trim().is_empty());
    let mut terms = LockTerms {
        owner: tx.me(),
        session_peer: tx.actor().and_then(|actor| actor.session_peer.clone()),
        process: None,
        scope: checked_scope(want.scope.as_deref())?,
        shared: want.shared,
        ttl_sec: input::seconds("TTL", want.ttl_sec.unwrap_or(DEFAULT_TTL_SEC), 1)?,
        reason: reason.map(|reason| input::any("reason", reason, limits::TITLE).map(String::from)).transpose()?,
        task: None,
    };
    if let Some(number) = want.task_id {
        let task = tasks::find(tx, number)?.task;
        task.check_open()?;
        task_moves::tell_owner_if_refused(tx, &task, "lock", task.check_owner(&terms.owner))?;
        terms.task = Some(task.key);
    }
    if want.for_process {
        let unseen = "hccd cannot see the calling process, so no lock can be tied to it; \
                      use `lock acquire` and `lock release`";
        let process = *caller.hints.lineage.first().ok_or_else(|| Code::BadState.because(unseen))?;
        if !tx.is_on_behalf() {
            tx.watch(process)?;
        }
        terms.process = Some(process);
    }
    let mut seen = HashSet::new();
    Ok(LockRequest {
        id: caller.request,
        resources: wanted.resources.iter().filter(|resource| seen.insert(&resource.key)).cloned().collect(),
        terms,
        lineage: caller.hints.lineage.clone(),
        keeps_ttl: want.ttl_sec.is_none(),
    })
}

/// Fails if the home has decided and the request would grant something new. Renewing a held lock is always allowed.
fn check_may_grant(tx: &ProjectTx, request: &LockRequest, caller: &Caller) -> Result<()> {
    let is_held = |wanted| {
        tx.project().locks.renewed_by(request, wanted).is_some_and(|held| held.terms.shared == request.terms.shared)
    };
    if request.resources.iter().all(is_held) { Ok(()) } else { caller.check_may_grant() }
}

/// Builds the `LockHeld` error for a request that `obstacle` blocks. `advice` ends the message.
pub fn lock_held(view: &View, request: &LockRequest, obstacle: &Obstacle, advice: &str) -> Failure {
    let (wanted, failure) = match obstacle {
        Obstacle::Held { wanted, lock } => {
            let held = describe::lock(view, lock);
            let through =
                if held.resource == wanted.text { String::new() } else { format!(" through {}", held.resource) };
            let why = held.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
            let failure = Code::LockHeld
                .because(format!("{} is locked by {}{through}{why}; {advice}", wanted.text, held.owner))
                .with("lock_resource", held.resource)
                .with("lock_scope", held.scope)
                .with("reason", held.reason)
                .with("expires_at", jiff::Timestamp::from_second(held.expires_at).unwrap_or_default().to_string())
                .with("evidence_state", held.evidence_state);
            (wanted, failure)
        }
        Obstacle::Queued { wanted, waiter } => {
            let why = format!("{} is next in line for {}; {advice}", waiter.terms.owner, wanted.text);
            (wanted, Code::LockHeld.because(why).with("queued", true))
        }
    };
    failure
        .with("resource", wanted.text.as_str())
        .with("scope", request.terms.scope.as_str())
        .with("owner", obstacle.peer().address())
}

fn owned_by_another(lock: &Lock, advice: &str) -> Failure {
    let owner = lock.terms.owner.address();
    Code::LockOwned.because(format!("the lock on {} is {owner}'s; {advice}", lock.resource.text)).with("owner", owner)
}
