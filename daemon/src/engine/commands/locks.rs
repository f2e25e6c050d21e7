//! Granting, renewing, releasing and taking over locks.

use std::collections::{BTreeSet, HashSet};

use hcc_proto::{Code, Failure, Result, address, limits, pb};
use serde_json::{Value, json};

use crate::{
    domain::{
        input,
        locks::{
            DEFAULT_TTL_SEC, Firm, GrantKey, Lock, LockRequest, LockTerms, queue,
            queue::{Obstacle, QueuePosition},
            resource::Resource,
        },
        tasks::TaskKey,
    },
    engine::{
        job::{Caller, Command},
        turn::Turn,
    },
};

/// A request for locks, with its resources resolved.
#[derive(Clone)]
pub struct ResolvedLockSpec {
    pub resources: Vec<Resource>,
    pub want: pb::Want,
}

#[derive(Clone)]
pub struct Acquire {
    pub wanted: ResolvedLockSpec,
    /// It is the end of a wait at the home.
    pub has_waited: bool,
}

impl Command for Acquire {
    type Reply = pb::Grant;

    async fn run(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<pb::Grant> {
        let ask = turn.ask(&self.wanted, caller).await?;
        if let Some(obstacle) = queue::obstacle(&turn.project.locks, &turn.queue(), &ask, QueuePosition::Passing) {
            let advice = if self.has_waited {
                "the wait timed out"
            } else {
                "wait for it (--wait, or wait_seconds in MCP), or ask them"
            };
            let (refusal, holder) = (turn.refusal(&ask, &obstacle, advice), obstacle.peer().into());
            turn.note_interest(ask, holder);
            return Err(refusal);
        }
        turn.check_may_grant(&ask, caller)?;
        turn.admit();
        Ok(turn.grant(&ask))
    }
}

#[derive(Clone)]
pub struct TakeOver {
    pub wanted: ResolvedLockSpec,
    pub force: bool,
}

impl Command for TakeOver {
    type Reply = pb::Lock;

    async fn run(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<pb::Lock> {
        let ask = turn.ask(&self.wanted, caller).await?;
        let ([_], Some(reason)) = (&ask.resources[..], &ask.terms.reason) else {
            return Err(Code::BadArgs.because("a takeover needs one resource and a reason"));
        };
        // The locks of dead and expired owners were freed before this turn, so any that is left needs force.
        if let Some((wanted, lock)) = turn.project.locks.blockers(&ask).next().filter(|_| !self.force) {
            let advice = "they are neither dead nor expired, so taking it needs --force";
            return Err(turn.refusal(&ask, &Obstacle::Held { wanted, lock }, advice));
        }
        turn.check_may_grant(&ask, caller)?;
        let taken: Vec<_> = turn.project.locks.blockers(&ask).map(|(_, lock)| lock.clone()).collect();
        turn.admit();
        turn.dispossess(&taken, "lock.takeover", Some(reason));
        turn.project.claims.end(|claim| self.force && claim.edit.file.overlaps(&ask.resources[0]));
        Ok(turn.grant(&ask).locks.remove(0))
    }
}

pub struct Renew {
    pub resource: Resource,
    pub scope: String,
    pub ttl_sec: Option<i64>,
}

impl Command for Renew {
    type Reply = pb::Lock;

    async fn run(&self, turn: &mut Turn<'_>, _: &Caller) -> Result<pb::Lock> {
        let ttl_sec = self.ttl_sec.map(|ttl| input::seconds("TTL", ttl, 1)).transpose()?;
        let mut lock = match turn.locks_on(&self.resource, &self.scope) {
            (mut own, _) if !own.is_empty() => own.remove(0),
            (_, others) if !others.is_empty() => return Err(owned_by_another(&others[0], "only they can renew it")),
            _ => {
                let why =
                    format!("there is no lock on {}; it may have expired, so acquire it again", self.resource.text);
                return Err(Code::NotFound.because(why));
            }
        };
        lock.terms.ttl_sec = ttl_sec.unwrap_or(lock.terms.ttl_sec);
        lock.renewed_ms = turn.now_ms();
        turn.record("lock.renewed", lock.terms.task, describe(&lock, json!({"ttl": lock.terms.ttl_sec})));
        let lock = turn.put_lock(lock);
        Ok(turn.view().lock(&lock))
    }
}

pub struct Release {
    pub resource: Resource,
    pub scope: String,
    pub force: bool,
    pub reason: Option<String>,
    pub holder: Option<String>,
}

impl Command for Release {
    type Reply = pb::Released;

    async fn run(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<pb::Released> {
        let Self { resource, scope, force, reason, holder } = self;
        let is_forced = |peer: &String| *force && holder.as_ref().is_none_or(|holder| holder == peer);
        let (mut own, mut others) = turn.locks_on(resource, scope);
        // The lock of a `lock run` is that command's, not its peer's.
        own.retain(|lock| *force || lock.terms.process.is_none_or(|run| caller.hints.lineage.contains(&run)));
        let (me, is_early) = (turn.me(), turn.node.doubts_its_backup());
        if is_early {
            turn.node.store.put_early_release(turn.project.id, &me, resource, scope);
        } else if let Some(lock) = others.first().filter(|_| own.is_empty() && !force) {
            return Err(owned_by_another(lock, "ask them, or use --force"));
        }
        others.retain(|lock| is_forced(&lock.terms.owner));
        for lock in &own {
            turn.free_lock(lock, "lock.released", json!({"force": false}));
        }
        turn.dispossess(&others, "lock.released", reason.as_deref());
        let unclaimed = turn
            .project
            .claims
            .end(|claim| (is_forced(&claim.peer) || claim.peer == me) && claim.edit.file.overlaps(resource));
        Ok(pb::Released {
            released: !own.is_empty() || !others.is_empty() || unclaimed || is_early,
            resource: resource.text.clone(),
            base_resource: resource.text.clone(),
            scope: scope.clone(),
            still_held: turn
                .project
                .locks
                .overlapping(resource)
                .filter(|lock| lock.terms.admits(&me))
                .take(8)
                .map(|lock| turn.view().lock(lock))
                .collect(),
        })
    }
}

impl Turn<'_> {
    pub async fn ask(&mut self, wanted: &ResolvedLockSpec, caller: &Caller) -> Result<LockRequest> {
        let want = &wanted.want;
        if want.strict {
            self.node.check_backup_is_not_doubted(Code::HomeUnreachable, "it can grant nothing firmly")?;
        }
        let reason = want.reason.as_deref().filter(|reason| !reason.trim().is_empty());
        let mut terms = LockTerms {
            owner: self.me(),
            session_peer: self.actor.as_ref().and_then(|actor| actor.session_peer.clone()),
            process: None,
            scope: input::scope(want.scope.as_deref())?,
            shared: want.shared,
            ttl_sec: input::seconds("TTL", want.ttl_sec.unwrap_or(DEFAULT_TTL_SEC), 1)?,
            reason: reason.map(|reason| input::any("reason", reason, limits::TITLE).map(String::from)).transpose()?,
            task: None,
        };
        if let Some(number) = want.task_id {
            let task = self.task(number).await?;
            task.check_open()?;
            self.tell_owner_if_refused(&task, "lock", task.check_owner(&terms.owner)).await?;
            terms.task = Some(task.key);
        }
        if want.for_process {
            let unseen = || {
                Code::BadState.because(
                    "hccd cannot see the calling process, so no lock can be tied to it; \
                use `lock acquire` and `lock release`",
                )
            };
            let process = *terms.process.insert(*caller.hints.lineage.first().ok_or_else(unseen)?);
            if !self.on_behalf {
                self.watch(process)?;
            }
        }
        let mut seen = HashSet::new();
        let resources = wanted.resources.iter().filter(|resource| seen.insert(&resource.key)).cloned().collect();
        Ok(LockRequest {
            request: caller.request,
            resources,
            terms,
            lineage: caller.hints.lineage.clone(),
            keeps_ttl: want.ttl_sec.is_none(),
        })
    }

    /// Refreshing what is held needs nobody's leave.
    fn check_may_grant(&self, ask: &LockRequest, caller: &Caller) -> Result<()> {
        let is_held = |wanted| {
            self.project.locks.refreshed_by(ask, wanted).is_some_and(|held| held.terms.shared == ask.terms.shared)
        };
        if ask.resources.iter().all(is_held) { Ok(()) } else { caller.check_may_grant() }
    }

    fn grant_one(&mut self, ask: &LockRequest, resource: &Resource) -> Lock {
        let (held, mut terms) = (self.project.locks.refreshed_by(ask, resource).cloned(), ask.terms.clone());
        if let Some(held) = &held {
            terms.ttl_sec = if ask.keeps_ttl { held.terms.ttl_sec } else { terms.ttl_sec };
            terms.task = terms.task.or(held.terms.task);
            terms.reason = terms.reason.or(held.terms.reason.clone());
            terms.session_peer = terms.session_peer.or(held.terms.session_peer.clone());
        }
        let (resource, now_ms) = (resource.clone(), self.now_ms());
        // The home leaves that to the owner's node, since a request that is withdrawn must cost its owner nothing.
        if address::is_local(&terms.owner) {
            let outdated = self.project.locks.held_for(ask, &resource).find(|old| old.terms.shared != terms.shared);
            outdated.cloned().inspect(|old| self.remove_lock(old));
        }
        let lock = match held {
            Some(held) if held.terms.shared == terms.shared => {
                // The home has just granted it. Or else only its owner's node rewrites a lock, lest a release be undone.
                if held.grant.0 == ask.request || !address::is_local(&terms.owner) {
                    return held;
                }
                Lock { resource, terms, renewed_ms: now_ms, ..held }
            }
            _ => {
                self.end_lapsed_rivals(&resource, &terms);
                let request = self.grant_id(ask.request);
                let ordinal = self.project.locks.of_request(request).next_back().map_or(0, |last| last.grant.1 + 1);
                let firm = self.decider().map(|decided_by| Firm { fence: self.next_fence(), decided_by });
                Lock { grant: (request, ordinal), firm, resource, terms, created_ms: now_ms, renewed_ms: now_ms }
            }
        };
        let lock = self.put_lock(lock);
        let payload = describe(&lock, json!({"ttl": lock.terms.ttl_sec, "shared": lock.terms.shared}));
        self.record_for(Some(&ask.terms.owner), "lock.acquired", lock.terms.task, payload);
        lock
    }

    pub fn grant(&mut self, ask: &LockRequest) -> pb::Grant {
        let granted: Vec<_> = ask.resources.iter().map(|resource| self.grant_one(ask, resource)).collect();
        let locks = granted.iter().map(|lock| self.view().lock(lock)).collect();
        // The new holder may now be awaited, and so pass the queue with another request.
        self.queue_may_move |= !self.project.waiters.is_empty();
        let warnings = self.view().claim_warnings(&ask.terms.owner, &ask.resources);
        pb::Grant { locks, waiting_for: None, warnings }
    }

    /// Returns it as it is stored.
    pub fn put_lock(&mut self, mut lock: Lock) -> Lock {
        let outgrows = |old: &Lock| old.firm.is_some() && lock.terms.ttl_sec > old.terms.ttl_sec;
        if self.view().defers() && self.project.locks.get(lock.grant).is_some_and(outgrows) {
            lock = self.extend_on_joiner(lock);
        }
        self.node.next_lease_end_ms = self.node.next_lease_end_ms.min(self.view().review_ms(&lock).unwrap_or(i64::MAX));
        self.node.store.put_lock(self.project.id, &lock);
        self.project.locks.put(lock.clone());
        self.project.version += 1;
        lock
    }

    pub(super) fn remove_lock(&mut self, lock: &Lock) {
        self.node.store.delete_lock(lock.grant);
        self.project.locks.remove(lock.grant);
        self.project.version += 1;
        self.queue_may_move = true;
    }

    /// From memory alone. The holder's edit claims under the lock end with it, or they would go on blocking others.
    pub fn forget_lock(&mut self, grant: GrantKey) {
        let Some(lock) = self.project.locks.remove(grant) else { return };
        self.project.claims.end(|claim| lock.terms.admits(&claim.peer) && claim.edit.file.overlaps(&lock.resource));
        self.project.version += 1;
        self.queue_may_move = true;
    }

    pub fn free_lock(&mut self, lock: &Lock, event: &str, details: Value) {
        self.node.store.delete_lock(lock.grant);
        self.forget_lock(lock.grant);
        self.record(event, lock.terms.task, describe(lock, details));
    }

    /// Takes locks by force, records the evidence, and tells each owner.
    fn dispossess(&mut self, locks: &[Lock], event: &str, reason: Option<&str>) {
        for lock in locks {
            let details = json!({
                "force": true,
                "reason": reason,
                "previous_owner": lock.terms.owner,
                "owner_evidence_state": self.view().evidence_for(lock).to_string(),
                "owner_evidence_reason":
                    self.project.roster.get(&lock.terms.owner).map(|owner| owner.evidence_reason()),
            });
            self.free_lock(lock, event, details);
        }
        for owner in locks.iter().map(|lock| &lock.terms.owner).collect::<BTreeSet<_>>() {
            let lost: Vec<_> = locks
                .iter()
                .filter(|lock| lock.terms.owner == *owner)
                .map(|lock| lock.resource.text.as_str())
                .collect();
            let why = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
            let lost = hcc_proto::text::clip(&lost.join(", "), limits::PATH.bytes).into_owned();
            self.notify(
                owner,
                "lock.takeover",
                &format!("{} took your lock on {lost} by force{why}", self.my_name()),
                None,
            );
        }
    }

    pub fn free_locks_of_task(&mut self, task: TaskKey, cause: &str) {
        for lock in self.locks_of_task(task) {
            self.free_lock(&lock, "lock.released", json!({"cause": cause}));
        }
    }

    /// Hands a task's locks to the acting peer. One that overlaps a lock that stays behind ends instead.
    pub fn move_locks_of_task(&mut self, task: TaskKey, caller: &Caller) {
        let me = self.me();
        let mut locks = self.locks_of_task(task);
        locks.retain(|lock| lock.terms.owner != me && lock.terms.process.is_none());
        for lock in &locks {
            self.free_lock(lock, "lock.released", json!({"cause": "task_taken_over"}));
        }
        for Lock { resource, terms, .. } in locks {
            let session_peer = self.actor.as_ref().and_then(|actor| actor.session_peer.clone());
            let terms = LockTerms { owner: me.clone(), session_peer, ..terms };
            let ask = LockRequest {
                request: caller.request,
                resources: vec![resource],
                terms,
                lineage: Vec::new(),
                keeps_ttl: false,
            };
            if self.project.locks.blockers(&ask).next().is_none() {
                self.grant(&ask);
            }
        }
    }

    fn locks_of_task(&self, task: TaskKey) -> Vec<Lock> {
        self.project.locks.all().filter(|lock| lock.terms.task == Some(task)).cloned().collect()
    }

    /// The acting peer's, and others'.
    fn locks_on(&self, resource: &Resource, scope: &str) -> (Vec<Lock>, Vec<Lock>) {
        let me = self.me();
        self.project.locks.exactly(resource, scope).cloned().partition(|lock| lock.terms.admits(&me))
    }

    pub fn refusal(&self, ask: &LockRequest, obstacle: &Obstacle, advice: &str) -> Failure {
        let (wanted, failure) = match obstacle {
            Obstacle::Held { wanted, lock } => {
                let held = self.view().lock(lock);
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
            .with("scope", ask.terms.scope.as_str())
            .with("owner", obstacle.peer())
    }
}

fn owned_by_another(lock: &Lock, advice: &str) -> Failure {
    let owner = lock.terms.owner.as_str();
    Code::LockOwned.because(format!("the lock on {} is {owner}'s; {advice}", lock.resource.text)).with("owner", owner)
}

fn describe(lock: &Lock, details: Value) -> Value {
    let mut payload = json!({
        "resource": lock.resource.text,
        "scope": lock.terms.scope,
        "owner": lock.terms.owner,
        "fence": lock.fence(),
    });
    if let (Some(payload), Value::Object(details)) = (payload.as_object_mut(), details) {
        payload.extend(details);
    }
    payload
}
