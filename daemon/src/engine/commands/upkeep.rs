//! The daemon's own work before any decision: observe the clock, free what the dead held, end and renew leases.

use hcc_proto::{Code, Result, address};
use serde_json::json;

use crate::{
    domain::{
        clock::{Fate, GC_CUTOFFS_MS, GRACE_MS, Jump, lease_fate},
        locks::Lock,
        peers::{Contact, Evidence, Peer},
        restore::Stage,
    },
    engine::{core::Core, signals::Topic, turn::Turn},
    store,
};

impl Core {
    /// The running time at which the daemon has work of its own.
    pub fn next_deadline_ms(&self) -> Option<i64> {
        let node = &self.node;
        let now_ms = node.now.running_ms;
        // By where the wall clock should be: a mere read must not make the daemon observe a jump.
        let until_lease_end = node.next_lease_end_ms.saturating_sub(node.clock.expected_wall_ms(node.now));
        [
            (node.next_lease_end_ms < i64::MAX).then(|| now_ms + until_lease_end.max(0)),
            self.grace_end_is_unstored().then(|| now_ms + node.clock.grace_left_ms(node.now)),
            (!self.exited.is_empty() || self.needs_reload).then_some(now_ms),
            node.unsaved.due_ms,
            node.store.has_ledger.then_some(node.prune_due_ms.max(now_ms)),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// In a transaction of its own, so that nothing is decided on an observation that the disk does not have.
    pub async fn catch_up(&mut self) -> Result<()> {
        if self.needs_reload {
            self.reload().await?;
        }
        let clock_before = self.node.clock;
        let jump = clock_before.jump(self.node.now);
        let stored = async {
            self.observe(jump).await?;
            self.commit().await
        };
        let Err(failure) = stored.await else {
            self.exited.clear();
            return Ok(());
        };
        self.node.clock = clock_before;
        self.abandon(&failure).await;
        Err(match jump {
            Some(jump) => Code::ClockSafetyUnavailable.because(format!(
                "the clock jumped {jump}, and hccd decides nothing until it has stored that: {failure}"
            )),
            None => failure,
        })
    }

    async fn observe(&mut self, jump: Option<Jump>) -> Result<()> {
        let now = self.node.now;
        let expected_ms = self.node.clock.expected_wall_ms(now);
        self.node.clock.observe(now);
        let grace_ended = self.grace_end_is_unstored() && self.node.clock.grace_left_ms(now) == 0;
        self.node.batch.clock |= jump.is_some() || grace_ended;

        if jump == Some(Jump::Forward) {
            self.node.last_jump_forward = Some((expected_ms, now));
        }
        if jump.is_some() {
            self.node.prune_due_ms = now.running_ms;
            self.node.partner.heard_ms = self.node.partner.heard_ms.min(now.wall_ms);
        }

        if self.node.restore.stage == Stage::New {
            self.start_from_backup().await?;
        }
        let exited = self.exited.clone();
        let leases_are_due = jump.is_some() || grace_ended || now.wall_ms >= self.node.next_lease_end_ms;
        if exited.is_empty() && !leases_are_due {
            return Ok(());
        }
        let mut starts_grace = match jump {
            Some(Jump::Backward) => true,
            Some(Jump::Forward) => self.jump_ages_something_out(expected_ms).await?,
            None => false,
        };
        if leases_are_due {
            self.node.next_lease_end_ms = i64::MAX;
        }
        self.each_project(|turn| {
            exited.iter().for_each(|process| turn.process_exited(*process));
            starts_grace |= leases_are_due && turn.review_leases(jump);
        });
        if let Some(jump) = jump.filter(|_| starts_grace) {
            tracing::warn!(%jump, by_ms = now.wall_ms - expected_ms, "the clock jumped; the grace starts");
            self.node.clock.start_grace(now);
            let payload = json!({
                "direction": jump.to_string(),
                "by_sec": (now.wall_ms - expected_ms) / 1000,
                "grace_sec": GRACE_MS / 1000,
            });
            self.each_project(|turn| {
                if turn.project.locks.count() > 0 {
                    turn.record("clock.grace", None, payload.clone());
                }
            });
        }
        Ok(())
    }

    /// Whether a jump forward from `from_ms` carries a row past a GC cutoff, or makes the silent owner of a task
    /// look gone.
    async fn jump_ages_something_out(&mut self, from_ms: i64) -> Result<bool> {
        let now_ms = self.node.now.wall_ms;
        let db = self.node.store.db().await?;
        for cutoff_ms in GC_CUTOFFS_MS {
            let crosses = |peer: &Peer| {
                peer.evidence() != Evidence::Live && (from_ms + 1..=now_ms).contains(&(peer.last_seen_ms + cutoff_ms))
            };
            if self.live.projects.values().any(|project| project.roster.all().any(crosses))
                || store::events::any_between(db, from_ms - cutoff_ms, now_ms - cutoff_ms).await?
            {
                return Ok(true);
            }
        }
        for project in self.live.projects.values() {
            let silent =
                project.roster.all().filter(|peer| peer.evidence() == Evidence::Unknown && peer.is_active(from_ms));
            let names: Vec<_> = silent.map(|peer| peer.name.as_str()).collect();
            if store::tasks::one_held_by_any(db, project.id, &names).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Turn<'_> {
    /// Returns whether a lease needs the grace.
    fn review_leases(&mut self, jump: Option<Jump>) -> bool {
        let now_ms = self.now_ms();
        if jump == Some(Jump::Backward) {
            self.take_the_future_out_of_leases();
        }
        let (view, in_grace) = (self.view(), self.node.clock.grace_left_ms(self.node.now) > 0);
        let fate = |lock: &Lock| {
            let Some(ended) = view.review_ms(lock).map(|end_ms| end_ms <= now_ms) else { return Fate::Keep };
            // A start reads it from the disk again.
            let had_lapsed = view
                .lapse_ms(lock)
                .zip(self.node.last_jump_forward)
                .is_some_and(|(end_ms, (from_ms, _))| end_ms <= from_ms);
            if had_lapsed && ended {
                return Fate::Free;
            }
            let evidence = match view.evidence_for(lock) {
                Evidence::Unknown if ended && self.is_waiting(&lock.terms.owner) => Evidence::Live,
                evidence => evidence,
            };
            lease_fate(evidence, ended, jump, in_grace)
        };
        let fates = self.project.locks.all().map(|lock| (fate(lock), lock));
        let due: Vec<_> =
            fates.filter(|(fate, _)| *fate != Fate::Keep).map(|(fate, lock)| (fate, lock.clone())).collect();

        let needs_grace = due.iter().any(|(fate, _)| *fate == Fate::Grace);
        for (fate, lock) in due {
            match fate {
                Fate::Free
                    if matches!(self.node.contact(&lock.terms.owner), Contact::Cut { .. })
                        || self.node.doubts_its_backup() =>
                {
                    self.let_lapse(lock)
                }
                Fate::Renew if lock.terms.process.is_some() => drop(self.put_lock(Lock { renewed_ms: now_ms, ..lock })),
                Fate::Renew => self.renew_leases_of(&lock.terms.owner),
                Fate::Free => self.free_lock(&lock, "lock.expired", json!({})),
                Fate::Keep | Fate::Grace => {}
            }
        }
        let view = self.view();
        let next_end_ms =
            self.project.locks.all().filter_map(|lock| view.review_ms(lock)).filter(|end_ms| *end_ms > now_ms).min();
        self.node.next_lease_end_ms = self.node.next_lease_end_ms.min(next_end_ms.unwrap_or(i64::MAX));
        needs_grace
    }

    /// An open wait is a call that is still going on.
    fn is_waiting(&self, peer: &str) -> bool {
        self.project.waiters.iter().any(|waiter| waiter.ask.terms.owner == peer)
            || [Topic::Inbox, Topic::WaitAtHome]
                .iter()
                .any(|topic| self.node.signals.is_heard(&topic(self.project.id, peer.into())))
    }

    fn take_the_future_out_of_leases(&mut self) {
        let now_ms = self.now_ms();
        let peers: Vec<_> = self.project.roster.local().filter(|peer| peer.renewed_ms > now_ms).cloned().collect();
        for peer in peers {
            self.put_peer(Peer { last_seen_ms: peer.last_seen_ms.min(now_ms), renewed_ms: now_ms, ..peer });
        }
        let own = self.project.locks.all().filter(|lock| address::is_local(&lock.terms.owner));
        let locks: Vec<_> = own.filter(|lock| lock.renewed_ms > now_ms).cloned().collect();
        for lock in locks {
            self.put_lock(Lock { renewed_ms: now_ms, ..lock });
        }
    }
}
