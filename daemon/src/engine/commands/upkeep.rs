//! Does the engine's background work: it watches the clock, handles process exits and runs the timed chores.

use hcc_proto::Result;
use hcc_replica::Part;
use serde_json::json;

use crate::{
    domain::{
        clock::{GC_CUTOFFS_MS, GRACE_MS, Jump},
        peers::{Evidence, Peer, Process},
        restore::Stage,
        time::{Now, WallTime},
    },
    engine::{
        commands::{cluster::fetching, leases, link, offers, peers, restoring, waiters},
        state::timers::Timer,
        transaction::{Transaction, resources::Resources},
    },
    store::{read, replication::ledger},
};

const TOMBSTONES_PER_SLICE: usize = 2000;
const BETWEEN_SLICES_MS: i64 = 5;
const HOUR_MS: i64 = 3_600_000;

/// Handles what has happened outside any request: clock jumps, a lost link, process exits and expired leases. It runs
/// before every batch of writes.
pub fn catch_up(tx: &mut Transaction, exited: &[Process]) -> Result<()> {
    let now = tx.now();
    let expected = tx.state().clock.expected_wall(now);
    let jump = tx.observe_clock();
    if jump.is_some() && tx.state().status.pairing.has_ledger() {
        tx.timers().set(Timer::PruneTombstones, now.uptime);
    }
    if tx.timers().is_due(Timer::GraceEnd, now) {
        tx.timers().clear(Timer::GraceEnd);
        tx.timers().review_leases_by(now.wall);
        tx.store_clock();
    }
    link::store_loss(tx)?;
    if tx.state().restore.stage == Stage::New {
        fetching::copy_all_again(tx)?;
        restoring::start_from_backup(tx)?;
    }

    // This comes before the exits are handled, so that it sees the peers as they were.
    let jump_needs_grace = match jump {
        Some(Jump::Backward) => true,
        Some(Jump::Forward) => jump_ages_something_out(tx, expected)?,
        None => false,
    };
    for process in exited {
        tx.each_project(|tx| {
            peers::process_exited(tx, *process);
            Ok(())
        })?;
    }
    let review_is_due = jump.is_some() || tx.timers().lease_review_is_due(now);
    let lease_needs_grace = review_is_due && leases::review_all(tx, jump)?;
    if let Some(jump) = jump
        && (jump_needs_grace || lease_needs_grace)
    {
        start_grace(tx, jump, now.wall - expected)?;
    }
    waiters::serve_all(tx);
    if tx.timers().is_due(Timer::OfferWork, now) {
        tx.timers().clear(Timer::OfferWork);
        tx.each_project(|tx| {
            tx.recheck_workers();
            Ok(())
        })?;
    }
    offers::offer_all(tx)
}

fn start_grace(tx: &mut Transaction, jump: Jump, by_ms: i64) -> Result<()> {
    tracing::warn!(%jump, by_ms, "the clock jumped; the grace starts");
    tx.start_grace();
    let payload = json!({"direction": jump.to_string(), "by_sec": by_ms / 1000, "grace_sec": GRACE_MS / 1000});
    tx.each_project(|tx| {
        if tx.project().locks.count() > 0 {
            tx.record("clock.grace", None, payload.clone());
        }
        Ok(())
    })
}

/// Whether a jump forward from `from` carries a row past a GC cutoff, or makes the silent owner of a task look gone.
fn jump_ages_something_out(tx: &mut Transaction, from: WallTime) -> Result<bool> {
    let (state, now) = (tx.state().clone(), tx.now().wall);
    for age_ms in GC_CUTOFFS_MS {
        let crosses =
            |peer: &Peer| peer.evidence() != Evidence::Live && (from + 1..=now).contains(&(peer.last_seen_at + age_ms));
        if state.real_projects().any(|project| project.roster.all().any(crosses))
            || tx.store().one(read::events::any_between(from - age_ms, now - age_ms))?
        {
            return Ok(true);
        }
    }
    for project in state.real_projects() {
        for peer in project.roster.all().filter(|peer| peer.evidence() == Evidence::Unknown && peer.is_active(from)) {
            if tx.store().optional(read::tasks::held_by(project.id, &peer.id))?.is_some() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Runs the chores that are due. One that fails is tried again when its timer is next due.
pub fn run_chores(resources: &mut Resources, now: Now) {
    let is_due = |resources: &Resources, timer| {
        resources.committed().timers.is_due(timer, now) && !resources.committed().has_unstored_link_loss()
    };
    if is_due(resources, Timer::PruneTombstones) {
        let _ = Transaction::run(resources, now, prune_tombstones);
    }
    if is_due(resources, Timer::SaveActivity) {
        let last_write_failed = !*resources.shared().watch_storing().borrow();
        save_activity(resources, now, last_write_failed);
    }
}

/// Stores when peers were last heard from. With `stores_clock` it also stores the clock,
/// so there is always something to write.
pub fn save_activity(resources: &mut Resources, now: Now, stores_clock: bool) {
    // After a failure the timer stays set, so this is tried again.
    let _ = Transaction::run(resources, now, |tx| {
        tx.timers().clear(Timer::SaveActivity);
        if stores_clock {
            tx.store_clock();
        }
        tx.each_project(|tx| {
            tx.save_peers();
            Ok(())
        })
    });
}

/// Prunes one slice of tombstones, and plans the next.
fn prune_tombstones(tx: &mut Transaction) -> Result<()> {
    let (now, retention) = (tx.now(), tx.config().sync.retention());
    let mut rest_ms = tx.state().clock.grace_left_ms(now);
    if rest_ms == 0 {
        let part = Part { after: tx.state().prune_cursor, limit: TOMBSTONES_PER_SLICE, dry_run: false };
        let next = ledger::prune_tombstones(tx.store(), retention, now.wall, part)?.next;
        tx.set_prune_cursor(next.unwrap_or(0));
        rest_ms =
            if next.is_some() { BETWEEN_SLICES_MS } else { (retention.after_delivery_ms / 4).clamp(250, HOUR_MS) };
    }
    let due = tx.shared().clock.now().uptime + rest_ms;
    tx.timers().set(Timer::PruneTombstones, due);
    Ok(())
}
