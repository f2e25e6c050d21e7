//! Garbage collection in slices. Each looks at its subjects and deletes them in the same turn of the queue.

use std::{
    ffi::CString,
    sync::Arc,
    time::{Duration, Instant},
};

use hcc_proto::{Failure, Result, pb};
use hcc_replica::Part;
use uuid::Uuid;

use crate::{
    domain::{
        clock::GRACE_MS,
        gc,
        gc::{Category, Conditions, Plan, Sharing, Verdict},
        peers::{Contact, Evidence, Peer},
    },
    engine::{core::Core, job::Work, live::Unread, turn::Turn},
    host::buffers::Buffers,
    store,
};

/// With its commit, a slice takes about 20 ms.
const SLICE: Duration = Duration::from_millis(12);
const ROWS_PER_STEP: usize = 64;

/// Fixes the cutoff. The reply also has the projects to go through.
pub struct Begin {
    pub request: pb::CollectGarbageRequest,
    pub project: Uuid,
    pub is_caught_up: bool,
}

impl Work for Begin {
    type Reply = (Plan, Vec<Uuid>);

    async fn run(&self, core: &mut Core) -> Result<Self::Reply> {
        let (now, age_ms) = (core.node.now, self.request.older_than_ms.unwrap_or(gc::DEFAULT_AGE_MS));
        // The grace knows the usual cutoffs alone.
        let follows_a_jump =
            match core.node.last_jump_forward.filter(|(_, to)| now.running_ms - to.running_ms < GRACE_MS) {
                Some((from_ms, to)) => {
                    store::events::any_between(core.node.store.db().await?, from_ms - age_ms, to.wall_ms - age_ms)
                        .await?
                }
                None => false,
            };
        let plan = Plan {
            started_ms: now.wall_ms,
            cutoff_ms: now.wall_ms - age_ms,
            history: self.request.history,
            apply: self.request.apply,
            follows_a_jump,
            is_caught_up: self.is_caught_up,
        };
        let projects =
            core.live.projects.keys().filter(|id| !id.is_nil() && (self.request.all || **id == self.project));
        Ok((plan, projects.copied().collect()))
    }
}

#[derive(Clone)]
pub struct Slice {
    pub plan: Plan,
    pub category: Category,
    /// Nil for a category of the node's.
    pub project: Uuid,
    /// As they were listed before the queue.
    pub buffers: Option<Arc<(Buffers, Vec<CString>)>>,
    pub tally: pb::GarbageCount,
    pub place: i64,
    pub last_peer: String,
    pub is_done: bool,
}

impl Work for Slice {
    /// The next.
    type Reply = Self;

    async fn run(&self, core: &mut Core) -> Result<Self> {
        let (mut slice, started) = (self.clone(), Instant::now());
        // A merge may have taken the project.
        slice.is_done = !core.live.projects.contains_key(&slice.project);
        while !slice.is_done && started.elapsed() < SLICE {
            slice.is_done = match slice.category {
                Category::Tombstones | Category::Conflicts if !core.node.store.has_ledger => true,
                Category::Tombstones => slice.tombstones(core).await?,
                Category::Conflicts => slice.conflicts(core).await?,
                Category::Requests => slice.requests(core).await?,
                Category::Buffers => slice.buffer(core)?,
                Category::Peers => slice.peer(core).await?,
                _ => slice.history(&mut core.turn(slice.project)?).await?,
            };
        }
        Ok(slice)
    }
}

/// Each step returns whether it was the last.
impl Slice {
    fn verdict(&self, turn: &Turn, own: Verdict) -> Verdict {
        let (partner, in_grace) = (&turn.node.partner, turn.node.clock.grace_left_ms(turn.node.now) > 0);
        let sharing = Sharing { is_home: partner.pairing.is_home(), is_synced: partner.is_synced };
        let shared = (turn.project.shared && partner.pairing.role().is_some()).then_some(sharing);
        self.plan.verdict(self.category, own, Conditions { in_grace, shared })
    }

    /// Counts one subject, and returns whether to delete it.
    fn dooms(&mut self, turn: &Turn, own: Verdict) -> bool {
        let verdict = self.verdict(turn, own);
        gc::count(&mut self.tally, verdict, 1);
        self.plan.apply && verdict == Verdict::Delete
    }

    async fn history(&mut self, turn: &mut Turn<'_>) -> Result<bool> {
        let (category, project, cutoff_ms) = (self.category, self.project, self.plan.cutoff_ms);
        let mut subjects =
            turn.node.store.history_after(category, (project, self.place), cutoff_ms, ROWS_PER_STEP).await?;
        let is_last = subjects.len() < ROWS_PER_STEP;
        self.place = subjects.last().map_or(self.place, |last| last.place);
        subjects.retain(|subject| match subject.dated_ms {
            None => category == Category::Events && self.plan.apply,
            Some(dated_ms) => {
                let owner = subject.ties.owner.as_ref().map(|owner| turn.view().evidence_of(owner));
                dated_ms <= cutoff_ms && self.dooms(turn, gc::history(&subject.ties, owner))
            }
        });
        turn.node.store.delete_history(category, project, &subjects).await?;
        if is_last && category == Category::Messages && self.plan.apply {
            turn.recount_mail_of_the_absent().await?;
        }
        Ok(is_last)
    }

    async fn peer(&mut self, core: &mut Core) -> Result<bool> {
        let mut turn = core.turn(self.project)?;
        let Some(peer) = turn.project.roster.after(&self.last_peer).next().cloned() else { return Ok(true) };
        self.last_peer.clone_from(&peer.name);
        let is_ours = peer.remote.is_none() || turn.node.contact(&peer.name) == Contact::Replaced;
        if !is_ours || peer.last_seen_ms.max(peer.renewed_ms) > self.plan.cutoff_ms {
            return Ok(false);
        }
        let owns_something = peer.evidence() == Evidence::Dead && turn.owns_something(&peer.name).await?;
        if self.dooms(&turn, gc::peer(peer.evidence(), owns_something)) {
            turn.node.store.delete_peer(self.project, &peer.name);
            turn.project.roster.remove(&peer.name);
            core.forget_edits(|editor| (editor.project, &editor.peer) == (self.project, &peer.name));
        }
        Ok(false)
    }

    fn buffer(&mut self, core: &mut Core) -> Result<bool> {
        let listing = self.buffers.clone();
        let Some((folder, name)) = listing.as_ref().and_then(|it| Some((&it.0, it.1.get(self.place as usize)?))) else {
            return Ok(true);
        };
        self.place += 1;
        let Some(buffer) = folder.look(name).filter(|buffer| buffer.modified_ms <= self.plan.cutoff_ms) else {
            return Ok(false);
        };
        let id = name.to_string_lossy().split('.').next().and_then(|id| id.parse::<Uuid>().ok());
        let found = core.live.projects.values().find_map(|project| Some((project, project.terminals.get(&id?)?)));
        let runs = found.is_some_and(|(_, terminal)| terminal.exited_ms.is_none());
        let owner = found.and_then(|(project, terminal)| project.roster.get(&terminal.peer)).map(Peer::evidence);
        if self.dooms(&core.turn(self.project)?, gc::buffer(buffer.is_file_or_fifo, runs, owner)) {
            folder.remove(name).map_err(|error| Failure::io(format!("cannot remove the buffer {name:?}"), error))?;
        }
        Ok(false)
    }

    async fn requests(&mut self, core: &mut Core) -> Result<bool> {
        let mut turn = core.turn(self.project)?;
        let mut old = store::requests::until(turn.db().await?, self.plan.cutoff_ms, self.place, ROWS_PER_STEP).await?;
        let is_last = old.len() < ROWS_PER_STEP;
        self.place = old.last().map_or(self.place, |(serial, ..)| *serial);
        old.retain(|(.., created_ms)| self.dooms(&turn, self.plan.request(*created_ms)));
        old.into_iter().for_each(|(_, request, _)| turn.node.replies.forget(&mut turn.node.store, request));
        Ok(is_last)
    }

    /// With what is to happen to those in it that are due.
    fn part(&self, core: &mut Core) -> Result<(Part, Verdict)> {
        let verdict = self.verdict(&core.turn(self.project)?, Verdict::Delete);
        let dry_run = !self.plan.apply || verdict != Verdict::Delete;
        Ok((Part { after: self.place, limit: 4 * ROWS_PER_STEP, dry_run }, verdict))
    }

    async fn tombstones(&mut self, core: &mut Core) -> Result<bool> {
        let (part, verdict) = self.part(core)?;
        let swept =
            core.node.store.prune_tombstones(core.node.config.sync.retention(), self.plan.started_ms, part).await?;
        for (verdict, count) in
            [(verdict, swept.due), (gc::UNDELIVERED, swept.undelivered), (gc::RETAINED, swept.retained)]
        {
            gc::count(&mut self.tally, verdict, count);
        }
        self.place = swept.next.unwrap_or_default();
        Ok(swept.next.is_none())
    }

    async fn conflicts(&mut self, core: &mut Core) -> Result<bool> {
        let (part, verdict) = self.part(core)?;
        let swept = core.node.store.expire_conflicts(self.plan.cutoff_ms, part).await?;
        gc::count(&mut self.tally, verdict, swept.due);
        self.place = swept.next.unwrap_or_default();
        Ok(swept.next.is_none())
    }
}

impl Turn<'_> {
    async fn owns_something(&mut self, peer: &str) -> Result<bool> {
        let project = self.project.id;
        Ok(self.project.locks.count_of(peer) > 0
            || self.project.terminals.values().any(|terminal| terminal.peer == peer && terminal.exited_ms.is_none())
            || store::tasks::any_open_for(self.db().await?, project, peer).await?)
    }

    /// Only their unread mail can have been deleted.
    async fn recount_mail_of_the_absent(&mut self) -> Result<()> {
        let absent = self.project.unread.keys().filter(|peer| self.project.roster.get(peer).is_none());
        for peer in absent.cloned().collect::<Vec<_>>() {
            let (all, new) = self.inbox(&peer).count_unread(self.db().await?).await?;
            self.project.unread.insert(peer, Unread { all, new });
        }
        Ok(())
    }
}

/// Gives the WAL's space back.
pub struct Checkpoint;

impl Work for Checkpoint {
    type Reply = ();

    async fn run(&self, core: &mut Core) -> Result<()> {
        core.node.batch.checkpoint = true;
        Ok(())
    }
}
