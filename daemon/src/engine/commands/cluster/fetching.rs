//! Applies the rows that come from the cluster, and brings memory up to date with them.

use hcc_proto::{Code, Result};
use uuid::Uuid;

use crate::{
    domain::{
        cluster::progress::{Copying, Cursor, Progress, Verdict},
        ids::ProjectId,
        time::{Now, WallTime},
    },
    engine::{
        commands::{
            cluster::{heartbeats, queue},
            mail, offers, replication, task_notices,
        },
        state::signals::Topic,
        transaction::{Transaction, project::ProjectTx},
    },
    store::{
        cluster::{
            apply,
            database::{Page, SharedRow},
            intents::{self, Hold},
            replies,
        },
        replication::changes::ReplicatedChanges,
    },
};

/// What came of a page.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fetched {
    /// This host has all that the database had.
    Complete,
    More,
    /// The database has lost commits. `must_mark` says that its head does not show that yet.
    WentBack {
        must_mark: bool,
    },
}

/// Applies a page. `beat_at` is when the last heartbeat before the fetch was sent.
pub fn take_page(tx: &mut Transaction, id: ProjectId, page: &Page, beat_at: Option<Now>) -> Result<Fetched> {
    heartbeats::note_rows(tx, &page.hosts, page.now_us)?;
    let (own_node, mut tx) = (tx.state().status.nodes.id, tx.project(id)?);
    let (head, cursor) = (&page.head, tx.transient().link.cursor.take());
    let progress = tx.project().cluster.unwrap_or_default();
    let needs_deletes_after = cursor.as_ref().map_or(progress.needs_deletes_after(head), |it| it.needs_deletes_after);
    let membership = page.members.iter().find(|member| member.node == own_node);

    let verdict = progress.judge(head, page.id_at_seen, needs_deletes_after);
    let link = &mut tx.transient().link;
    (link.went_back, link.is_behind) = (verdict == Verdict::WentBack, false);
    link.failure.take_if(|_| !link.wants_head);
    if link.went_back {
        link.confirmed_at = None;
        return Ok(Fetched::WentBack { must_mark: !head.went_back });
    }
    if let Some(member) = membership {
        intents::drop_sent(tx.store(), id, member.sent)?;
    }
    if verdict == Verdict::ShareAgain {
        let (apart_since, notices) = (Some(tx.now()), progress.notices);
        tx.update_progress(|progress| *progress = Progress { apart_since, notices, ..Progress::first() });
        intents::drop_all(tx.store(), id, false)?;
        intents::hold_all(tx.store(), id, Hold::ForMerge)?;
        tx.want_head();
        return Ok(Fetched::More);
    }
    if let Verdict::Copy(reason) = verdict {
        start_copy(&mut tx, reason, true)?;
        return Ok(Fetched::More);
    }
    if progress.copying == Some(Copying::First) && membership.is_some() {
        // This host has merged before, and has forgotten that. Merging again would bring deleted rows back.
        tx.update_progress(|progress| progress.merges = 0);
        start_copy(&mut tx, Copying::WithLosses, false)?;
        return Ok(Fetched::More);
    }
    if progress.copying.is_some() && cursor.is_none() {
        intents::hold_all(tx.store(), id, Hold::ForCopy)?;
    }

    tx.transient().link.cursor = page.next.clone().map(|after| Cursor { after, needs_deletes_after });
    tx.raise_counters(head.counters);
    tx.update_progress(|progress| (progress.seen, progress.resynced_us) = (head.last, head.resynced_us));
    take_rows(&mut tx, &page.rows, false)?;
    if page.next.is_none() {
        if progress.copying.is_some() {
            finish_copy(&mut tx, progress, page)?;
        }
        if progress.copying.is_some() || cursor.is_some() {
            replication::reload_shared_locks(tx.node())?;
            tx.node().timers().review_leases_by(WallTime::EPOCH);
        }
        tx.update_progress(|progress| (progress.version, progress.copying) = (head.last.version, None));
        beat_at.into_iter().for_each(|beat_at| tx.transient().link.confirm(beat_at));
    }
    offers::follow_up(tx.node())?;
    Ok(if page.next.is_none() { Fetched::Complete } else { Fetched::More })
}

/// Makes a host that was restored from a backup copy every project again.
pub fn copy_all_again(tx: &mut Transaction) -> Result<()> {
    tx.state()
        .status
        .clustered
        .clone()
        .iter()
        .try_for_each(|id| start_copy(&mut tx.project(*id)?, Copying::Again, false))
}

/// Makes this host copy the project again. It drops the intents, unless they include rows that were never merged.
/// With `keeps_peers`, those about this host's peers stay.
fn start_copy(tx: &mut ProjectTx, reason: Copying, keeps_peers: bool) -> Result<()> {
    let id = tx.id();
    let progress = tx.update_progress(|progress| {
        // A first copy stays one, so that a host that has merged before is still found out.
        progress.copying =
            Some(progress.copying.filter(|it| *it == Copying::First && progress.merges > 0).unwrap_or(reason));
        if reason == Copying::WithLosses {
            progress.seen = Default::default();
        }
    });
    if progress.merges == 0 {
        intents::drop_all(tx.store(), id, keeps_peers)?;
    }
    if reason == Copying::WithLosses {
        tracing::warn!(project = %id, "the cluster's rows replace this host's; `hccctl cluster resync` lists losses");
    }
    let link = &mut tx.transient().link;
    (link.confirmed_at, link.cursor) = (None, None);
    tx.want_head();
    Ok(())
}

fn finish_copy(tx: &mut ProjectTx, progress: Progress, page: &Page) -> Result<()> {
    let (id, locks_before) = (tx.id(), tx.project().locks.clone());
    let swept = apply::sweep(tx.store(), id, progress)?;
    adopt(tx, &swept, false)?;
    let members = Vec::from_iter(page.members.iter().map(|member| member.node));
    let dropped = apply::drop_unmerged_of(tx.store(), id, &members)?;
    adopt(tx, &dropped, false)?;
    for lock in swept.locks.iter().filter_map(|grant| locks_before.get(*grant)).filter(|it| it.terms.owner.is_local()) {
        tx.node().forget_reply(lock.grant.0);
        let body = format!(
            "You lost your lock on {}, because the cluster no longer has it. Stop changing it, or lock it again",
            lock.resource.text
        );
        mail::notify(tx, &lock.terms.owner, "lock.lost", &body, None);
    }
    Ok(())
}

/// Applies rows, and keeps the replies among them. `are_own` says that they are this host's commit, just made.
pub fn take_rows(tx: &mut ProjectTx, rows: &[SharedRow], are_own: bool) -> Result<()> {
    let damaged =
        |why: &dyn std::fmt::Display| Code::ClusterRefused.because(format!("the cluster has a damaged reply: {why}"));
    let (id, progress) = (tx.id(), tx.project().cluster.unwrap_or_default());
    let copying = progress.copying;
    for row in rows {
        for reply in replies::unpack(row).map_err(|why| damaged(&why))? {
            let request = Uuid::from_slice(&reply.request).map_err(|why| damaged(&why))?.into();
            // A copy has no delete mark to say that a lock has ended. Asking for a held lock again is harmless.
            if !(tx.node().has_kept_reply(request) || (reply.grants_locks && copying.is_some())) {
                tx.node().keep_encoded_reply(request, &reply.method, reply.reply);
            }
        }
    }
    // A request that is sent again must not be told of a grant that another host has ended since.
    let ended_locks = rows.iter().filter(|row| !are_own && row.table == "locks" && row.value.is_none());
    for (request, _) in ended_locks.filter_map(|row| intents::grant_of(&row.key)) {
        tx.node().forget_reply(request);
    }
    let changes = apply::rows(tx.store(), id, rows, progress)?;
    // This host's commands have sent their notices themselves, and the rows of a copy are no news.
    adopt(tx, &changes, !are_own && copying.is_none())
}

fn adopt(tx: &mut ProjectTx, changes: &ReplicatedChanges, is_news: bool) -> Result<()> {
    replication::adopt_peers_and_locks(tx.node(), changes, false)?;
    replication::note_changes(tx, changes)?;
    if changes.touch("lock_waiters") || !tx.project().transient.link.has_loaded_waiters {
        queue::reload(tx)?;
    }
    if !is_news {
        return Ok(());
    }
    for ((_, peer), _) in changes.inboxes.iter().filter(|(_, inbox)| inbox.wakes.is_some()) {
        let highest = tx.project().counters.message;
        tx.transient().link.rung.insert(peer.clone(), highest);
        tx.node().raise(Topic::Rung);
    }
    task_notices::announce_ready(tx, &changes.finished_tasks, &changes.freed_tasks)
}
