//! Runs garbage collection in short slices. A slice judges some rows and deletes them in the same job, so they cannot
//! change in between.

use std::{
    ffi::CString,
    sync::Arc,
    time::{Duration, Instant},
};

use hcc_proto::{Failure, Result, pb};
use hcc_replica::{Part, Swept};
use uuid::Uuid;

use crate::{
    domain::{
        clock::GRACE_MS,
        gc,
        gc::{Category, Conditions, Plan, Sharing, Verdict},
        ids::{PeerId, ProjectId},
        peers::{Contact, Peer},
        time::WallTime,
    },
    engine::{
        commands::{Work, mail, peers},
        state::view::View,
        transaction::{Transaction, project::ProjectTx},
    },
    host::buffers::Buffers,
    store::{maintenance::garbage, read, replication::ledger, replies, writer::Writer},
};

/// How long one slice works. With its commit, a slice takes about 20 ms.
const SLICE: Duration = Duration::from_millis(12);
const ROWS_PER_STEP: usize = 64;

/// Starts a run. The reply is its plan, and the projects to go through.
pub struct BeginGc {
    pub request: pb::CollectGarbageRequest,
    pub project: ProjectId,
    pub is_caught_up: bool,
}

impl Work for BeginGc {
    type Reply = (Plan, Vec<ProjectId>);

    fn run(&self, tx: &mut Transaction) -> Result<Self::Reply> {
        let (now, age_ms) = (tx.now(), self.request.older_than_ms.unwrap_or(gc::DEFAULT_AGE_MS));
        let started_at = self.request.seen.as_ref().map_or(now.wall, |seen| WallTime::from_millis(seen.started_at_ms));
        gc::check_preview_age(started_at, now.wall)?;
        // A jump may have crossed this run's cutoff without starting the grace period, which looks only at the usual
        // cutoffs. So the run checks its own.
        let follows_a_jump = match tx.state().clock.last_jump_forward() {
            Some((from, to)) if now.uptime - to.uptime < GRACE_MS => {
                tx.store().one(read::events::any_between(from - age_ms, to.wall - age_ms))?
            }
            _ => false,
        };
        let plan = Plan {
            started_at,
            cutoff: started_at - age_ms,
            history: self.request.history,
            apply: self.request.apply,
            follows_a_jump,
            is_caught_up: self.is_caught_up,
        };
        let ids = tx.state().real_projects().map(|project| project.id);
        Ok((plan, ids.filter(|id| self.request.all || *id == self.project).collect()))
    }
}

/// Decides whether a run may delete old changes. They are in a database of their own, so the caller deletes them.
pub struct MayDeleteChanges(pub Plan);

impl Work for MayDeleteChanges {
    type Reply = Verdict;

    fn run(&self, tx: &mut Transaction) -> Result<Verdict> {
        let in_grace = tx.project(ProjectId::NONE)?.view().clock_recently_jumped();
        Ok(self.0.verdict(Category::Changes, Verdict::Delete, Conditions { in_grace, shared: None }))
    }
}

/// Adds `rows` items with this verdict to a tally.
pub fn count(tally: &mut pb::GarbageCount, verdict: Verdict, rows: u64) {
    let (total, reason) = match verdict {
        Verdict::Delete => (&mut tally.deleted, None),
        Verdict::Protect(reason) => (&mut tally.protected, Some(reason)),
        Verdict::Defer(reason) => (&mut tally.deferred, Some(reason)),
    };
    *total += rows;
    if let Some(reason) = reason
        && rows > 0
    {
        *tally.reasons.entry(reason.into()).or_default() += rows;
    }
}

/// Collects one slice of one category. The reply is the next slice.
#[derive(Clone)]
pub struct GcSlice {
    plan: Plan,
    category: Category,
    /// The project to collect in, or [`ProjectId::NONE`] for all that the node has of the category.
    project: ProjectId,
    /// The folder of the terminals' buffers and the names in it, listed before the job was queued.
    buffers: Option<Arc<(Buffers, Vec<CString>)>>,
    /// The most items that the tally may count as deleted.
    most: u64,
    /// The position from which the next step continues.
    cursor: i64,
    last_peer: Option<PeerId>,
    pub tally: pb::GarbageCount,
    pub is_done: bool,
}

impl Work for GcSlice {
    type Reply = Self;

    fn needs_head_of(&self) -> Option<ProjectId> {
        Some(self.project).filter(|_| {
            self.plan.apply && self.plan.history && self.category.is_history() && self.category.is_per_project()
        })
    }

    fn run(&self, tx: &mut Transaction) -> Result<Self> {
        let (mut slice, started) = (self.clone(), Instant::now());
        let has_ledger = tx.state().status.pairing.has_ledger();
        // A merge may have taken the project.
        let Ok(mut tx) = tx.project(slice.project) else { return Ok(Self { is_done: true, ..slice }) };
        while !slice.is_done && started.elapsed() < SLICE {
            slice.is_done = match slice.category {
                Category::Tombstones | Category::Conflicts if !has_ledger => true,
                Category::Changes => true,
                Category::Tombstones => slice.tombstones(&mut tx)?,
                Category::Conflicts => slice.conflicts(&mut tx)?,
                Category::Requests => slice.requests(&mut tx)?,
                Category::Buffers => slice.buffer(&tx)?,
                Category::Peers => slice.peer(&mut tx)?,
                Category::Events | Category::Handoffs | Category::Messages | Category::Tasks => {
                    slice.history(&mut tx)?
                }
            };
        }
        Ok(slice)
    }
}

/// Each category has a method that does one step, and returns whether the category is finished.
impl GcSlice {
    /// Returns the first slice of a category. It adds its counts to `tally`.
    pub fn first(
        plan: Plan,
        category: Category,
        project: ProjectId,
        buffers: Option<Arc<(Buffers, Vec<CString>)>>,
        most: u64,
        tally: pb::GarbageCount,
    ) -> Self {
        Self { plan, category, project, buffers, most, cursor: 0, last_peer: None, tally, is_done: false }
    }

    /// Returns the final verdict on a row, given `own`, the verdict on that row alone.
    fn verdict(&self, view: &View, own: Verdict) -> Verdict {
        let sharing = Sharing { is_home: view.state.status.pairing.is_home(), is_synced: view.state.link.is_synced() };
        let shared = view.authority().sharing_partner().map(|_| sharing);
        self.plan.verdict(self.category, own, Conditions { in_grace: view.clock_recently_jumped(), shared })
    }

    /// Counts one row, and returns whether to delete it.
    fn should_delete(&mut self, view: &View, own: Verdict) -> bool {
        self.should_delete_all(self.verdict(view, own), 1)
    }

    /// Counts `rows` rows that share a verdict, and returns whether to delete them.
    fn should_delete_all(&mut self, verdict: Verdict, rows: u64) -> bool {
        let verdict = gc::within(self.most.saturating_sub(self.tally.deleted), rows, verdict);
        count(&mut self.tally, verdict, rows);
        self.plan.apply && verdict == Verdict::Delete
    }

    fn history(&mut self, tx: &mut ProjectTx) -> Result<bool> {
        let (category, cutoff) = (self.category, self.plan.cutoff);
        let (view, store) = tx.view_and_store();
        let mut rows = store.all(garbage::history_after(category, self.project, self.cursor, cutoff, ROWS_PER_STEP))?;
        let is_last = rows.len() < ROWS_PER_STEP;
        self.cursor = rows.last().map_or(self.cursor, |last| last.place);
        rows.retain(|row| match row.dated_at {
            None => category == Category::Events && self.plan.apply,
            Some(dated_at) => {
                let owner = row.ties.owner.as_ref().map(|owner| view.project.roster.evidence(owner));
                dated_at <= cutoff && self.should_delete(&view, gc::history(&row.ties, owner))
            }
        });
        garbage::delete_history(store, category, self.project, &rows)?;
        if is_last && category == Category::Messages && self.plan.apply {
            // GC deletes unread mail only for peers that are not registered, so only their counts can change.
            for peer in tx.project().unread.clone().keys() {
                if tx.project().roster.get(peer).is_none() {
                    mail::recount(tx, peer)?;
                }
            }
        }
        Ok(is_last)
    }

    fn peer(&mut self, tx: &mut ProjectTx) -> Result<bool> {
        let (view, store) = tx.view_and_store();
        let Some(peer) = view.project.roster.after(self.last_peer.take()).next() else { return Ok(true) };
        let id = peer.id.clone();
        self.last_peer = Some(id.clone());
        // A partner collects its own peers.
        let is_ours = id.is_local() || view.authority().contact(&id) == Contact::Replaced;
        if !is_ours || peer.last_seen_at.max(peer.renewed_at) > self.plan.cutoff {
            return Ok(false);
        }
        let holds_something = peers::holds_something(&view, store, &id)?;
        // Mail that was sent to a silent peer by name waits for it. GC keeps unread mail only while its peer exists.
        let is_gone = view.is_long_silent(peer) && !store.one(read::mail::has_unread_direct(view.project.id, &id))?;
        if self.should_delete(&view, gc::peer(peer.evidence(), is_gone, holds_something)) {
            tx.delete_peer(&id);
        }
        Ok(false)
    }

    fn buffer(&mut self, tx: &ProjectTx) -> Result<bool> {
        let Some(listing) = self.buffers.clone() else { return Ok(true) };
        let (folder, names) = &*listing;
        let Some(name) = names.get(self.cursor as usize) else { return Ok(true) };
        self.cursor += 1;
        let Some(buffer) = folder.look(name).filter(|buffer| buffer.modified_ms <= self.plan.cutoff.millis()) else {
            return Ok(false);
        };
        let view = tx.view();
        let id = name.to_string_lossy().split('.').next().and_then(|id| id.parse::<Uuid>().ok());
        let found = view.state.real_projects().find_map(|project| Some((project, project.terminals.get(&id?)?)));
        let runs = found.is_some_and(|(_, terminal)| terminal.exited_at.is_none());
        let owner = found.and_then(|(project, terminal)| project.roster.get(&terminal.peer)).map(Peer::evidence);
        if self.should_delete(&view, gc::buffer(buffer.is_file_or_fifo, runs, owner)) {
            folder.remove(name).map_err(|error| Failure::io(format!("cannot remove the buffer {name:?}"), error))?;
        }
        Ok(false)
    }

    fn requests(&mut self, tx: &mut ProjectTx) -> Result<bool> {
        let old = tx.store().all(replies::kept_until(self.plan.cutoff, self.cursor, ROWS_PER_STEP))?;
        for reply in &old {
            self.cursor = reply.serial;
            if self.should_delete(&tx.view(), self.plan.request(reply.created_at)) {
                tx.node().forget_reply(reply.request);
            }
        }
        Ok(old.len() < ROWS_PER_STEP)
    }

    /// Counts what is due in the next part of one of the replica's tables, and then deletes that if it may.
    fn sweep(&mut self, tx: &mut ProjectTx, sweep: impl Fn(&mut Writer, Part) -> Result<Swept>) -> Result<bool> {
        let part = Part { after: self.cursor, limit: 4 * ROWS_PER_STEP, dry_run: true };
        let swept = sweep(tx.store(), part)?;
        if self.should_delete_all(self.verdict(&tx.view(), Verdict::Delete), swept.due) {
            sweep(tx.store(), Part { dry_run: false, ..part })?;
        }
        count(&mut self.tally, gc::UNDELIVERED, swept.undelivered);
        count(&mut self.tally, gc::RETAINED, swept.retained);
        self.cursor = swept.next.unwrap_or_default();
        Ok(swept.next.is_none())
    }

    fn tombstones(&mut self, tx: &mut ProjectTx) -> Result<bool> {
        let (retention, now) = (tx.node().config().sync.retention(), self.plan.started_at);
        self.sweep(tx, |store, part| ledger::prune_tombstones(store, retention, now, part))
    }

    fn conflicts(&mut self, tx: &mut ProjectTx) -> Result<bool> {
        let (cutoff, only) = (self.plan.cutoff, Some(self.project).filter(|id| *id != ProjectId::NONE));
        self.sweep(tx, |store, part| ledger::expire_conflicts(store, only, cutoff, part))
    }
}

/// Checkpoints the write-ahead log after the commit, to free its disk space.
pub struct Checkpoint;

impl Work for Checkpoint {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        tx.checkpoint_after_commit();
        Ok(())
    }
}
