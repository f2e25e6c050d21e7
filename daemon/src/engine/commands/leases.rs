//! Reviews the locks' leases, and carries out what [`Leases::fate`](crate::domain::locks::lifetime::Leases::fate)
//! decides for each.

use hcc_proto::Result;

use crate::{
    domain::{
        clock::Jump,
        locks::{
            Lock,
            lifetime::{EndReason, Fate, Review},
        },
        peers::Peer,
    },
    engine::transaction::{Transaction, project::ProjectTx},
};

/// Reviews the leases of all projects, and plans the next review. Returns whether a lease needs the grace period.
pub fn review_all(tx: &mut Transaction, jump: Option<Jump>) -> Result<bool> {
    let (clock, now) = (tx.state().clock, tx.now());
    let jumped_from = clock.last_jump_forward().map(|(from, _)| from);
    let review = Review { now: now.wall, jump, in_grace: clock.in_grace(now), jumped_from };
    let mut needs_grace = false;
    tx.timers().clear_lease_review();
    tx.each_project(|tx| {
        if jump == Some(Jump::Backward) {
            clamp_lease_times(tx);
        }
        needs_grace |= review_project(tx, review);
        plan_next_review(tx);
        Ok(())
    })?;
    Ok(needs_grace)
}

fn review_project(tx: &mut ProjectTx, review: Review) -> bool {
    let view = tx.view();
    let is_being_renewed = |lock: &Lock| view.project.transient.link.renewals.contains_key(&lock.grant);
    let fate =
        |lock: &Lock| view.leases().fate(lock, review, || view.is_waiting(&lock.terms.owner) || is_being_renewed(lock));
    let fates = view.project.locks.all().map(|lock| (fate(lock), lock));
    let due: Vec<_> = fates.filter(|(fate, _)| *fate != Fate::Keep).map(|(fate, lock)| (fate, lock.clone())).collect();

    let mut needs_grace = false;
    for (fate, lock) in due {
        match fate {
            Fate::Keep => {}
            Fate::Grace => needs_grace = true,
            // The peer of a `lock run` may be dead while the command runs, so the lock itself is renewed.
            Fate::Renew if lock.terms.process.is_some() => tx.put_lock(Lock { renewed_at: review.now, ..lock }),
            Fate::Renew => tx.renew_leases_of(&lock.terms.owner),
            Fate::Expire => tx.end_lock(&lock, &EndReason::Expired),
            Fate::Suspend => tx.suspend_lock(lock),
        }
    }
    needs_grace
}

/// Plans a review for when the next lease runs out. Leases that ran out during a grace period are left out, because the
/// end of that period triggers a review.
fn plan_next_review(tx: &mut ProjectTx) {
    let view = tx.view();
    let times = view.project.locks.all().filter_map(|lock| view.leases().review_at(lock));
    if let Some(next) = times.filter(|time| *time > view.now.wall).min() {
        tx.node().timers().review_leases_by(next);
    }
}

/// Moves renewal times that lie in the future back to the present, after the clock has jumped backward.
fn clamp_lease_times(tx: &mut ProjectTx) {
    let (project, now) = (tx.project().clone(), tx.now());
    for peer in project.roster.local().filter(|peer| peer.renewed_at > now) {
        tx.put_peer(Peer { last_seen_at: peer.last_seen_at.min(now), renewed_at: now, ..peer.clone() });
    }
    for lock in project.locks.all().filter(|lock| lock.terms.owner.is_local() && lock.renewed_at > now) {
        tx.put_lock(Lock { renewed_at: now, ..lock.clone() });
    }
}
