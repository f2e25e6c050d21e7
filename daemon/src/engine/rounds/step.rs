//! The engine's part of a round: applying pages, deciding under the head, and taking in the commit's outcome.

use hcc_proto::{Code, Failure, Result};

use crate::{
    domain::{
        cluster::{notices::Numbering, outcome_unknown, progress::Commit},
        hosts::HEARTBEAT_MS,
        ids::{ProjectId, RequestId},
        time::Now,
    },
    engine::{
        commands::{
            cluster::{
                deciding,
                fetching::{self, Fetched},
                heartbeats, queue,
            },
            offers,
        },
        rounds::{Held, InFlight, Queue, Rounds},
        transaction::{Transaction, rehearsal::Rehearsal, resources::Resources},
    },
    store::cluster::{
        database::{IntentMark, LockedHead, Page, Part},
        intents::{self, Outgoing},
        replies,
    },
};

const MAX_COMMANDS: usize = 256;
/// A daemon that was frozen for this long during a commit must not report its grants, which may have ended since.
const ANSWER_WITHIN_MS: i64 = 60_000;

/// What a round does next.
pub enum Decided {
    /// Let go of the head, since there is nothing to write or more to fetch.
    LetGo(Fetched),
    /// Write this. If it is not the last part, ask for the next.
    Write(Part),
}

/// The engine, as one step of a round sees it.
pub struct Step<'e> {
    pub rounds: &'e mut Rounds,
    pub resources: &'e mut Resources,
    pub now: Now,
    /// Whether the exits and the clock have been stored. Nothing is decided otherwise.
    pub caught_up: &'e Result<()>,
}

impl Step<'_> {
    fn queue(&mut self, id: ProjectId) -> &mut Queue {
        self.rounds.0.entry(id).or_default()
    }

    fn check_clustered(&self, id: ProjectId) -> Result<()> {
        self.caught_up.clone()?;
        let left = || Code::BadState.because("this node has left the cluster");
        self.resources.committed().is_clustered(id).then_some(()).ok_or_else(left)
    }

    /// Applies a page that was fetched without the head.
    pub fn take_page(&mut self, id: ProjectId, page: &Page, beat_at: Option<Now>) -> Result<Fetched> {
        self.check_clustered(id)?;
        self.resources.run_unsynced(self.now, |tx| fetching::take_page(tx, id, page, beat_at))
    }

    /// Applies what was still missing when the head was locked, and returns the first part of the commit.
    pub fn begin(
        &mut self,
        id: ProjectId,
        locked: &LockedHead,
        page: Option<&Page>,
        beat_at: Option<Now>,
    ) -> Result<Decided> {
        self.check_clustered(id)?;
        let queue = self.rounds.0.entry(id).or_default();
        let is_asked_again =
            |request| queue.waiting.iter().any(|(_, write)| write.repeatable_request() == Some(request));
        let fetched = self.resources.run_under_head(self.now, |tx| {
            let fetched = page.map_or(Ok(Fetched::Complete), |page| fetching::take_page(tx, id, page, beat_at))?;
            if fetched != Fetched::Complete {
                return Ok(fetched);
            }
            if !locked.pinned.is_empty() {
                heartbeats::note_rows(tx, &locked.pinned, locked.now_us)?;
            }
            // This host holds the head and has every commit, so none is in doubt any more.
            let mut tx = tx.project(id)?;
            let link = &mut tx.transient().link;
            (link.renewals, link.has_held_head) = (Default::default(), true);
            for request in queue.doubtful.iter().filter(|request| !is_asked_again(**request)) {
                deciding::undo_grant(&mut tx, *request);
            }
            if !tx.project().transient.link.has_loaded_waiters {
                queue::reload(&mut tx)?;
            }
            offers::follow_up(tx.node()).map(|()| fetched)
        })?;
        if fetched != Fetched::Complete {
            return Ok(Decided::LetGo(fetched));
        }
        // A request that is asked again stays in doubt until it has been answered.
        queue.doubtful.retain(|request| is_asked_again(*request));
        queue.merges = 0;
        self.next_part(id, locked, IntentMark::default())
    }

    /// Returns the rows of the intents after `after`. The part with the last of them also has the commands' rows.
    pub fn next_part(&mut self, id: ProjectId, locked: &LockedHead, after: IntentMark) -> Result<Decided> {
        self.check_clustered(id)?;
        let (now, merges) = (self.now, self.resources.committed().project(id)?.cluster.unwrap_or_default().merges);
        if self.queue(id).merges != merges {
            let meets_others = locked.head.last.version > 0;
            Transaction::run(self.resources, now, |tx| {
                tx.with_head(id, locked.now_us, |tx| deciding::merge(tx, id, meets_others))
            })?;
            self.queue(id).merges = merges;
        }
        let queue = self.rounds.0.entry(id).or_default();
        let count = queue.waiting.len().min(MAX_COMMANDS);
        let ((mut part, numbering), mut rehearsal) = Rehearsal::run(self.resources, id, now, |tx| {
            tx.with_head(id, locked.now_us, |tx| rehearse(tx, id, locked, after, queue.waiting.iter_mut().take(count)))
        })?;
        if part.counters.is_none() {
            return Ok(Decided::Write(part));
        }

        let (state, kept) = (self.resources.committed(), rehearsal.take_replies());
        // A reply may call a lock firm, which needs a recent heartbeat. A commit counts as one.
        let is_confirmed = state.project(id)?.transient.link.keeps_firm(2 * HEARTBEAT_MS, false, now);
        let has_nothing = part.rows.is_empty() && kept.is_empty() && merges == 0 && (is_confirmed || count == 0);
        if !kept.is_empty() {
            part.rows.push(replies::pack(state.status.nodes.id, part.commit, kept));
        }
        let (has_more, renewals) = (queue.waiting.len() > count, rehearsal.renewals());
        Transaction::run(self.resources, now, |tx| {
            let mut tx = tx.project(id)?;
            let link = &mut tx.transient().link;
            (link.wants_head, link.renewals) = (has_more, renewals);
            Ok(())
        })?;
        let writes = queue.waiting.drain(..count).collect();
        queue.in_flight = Some(InFlight { writes, rehearsal, part: part.clone(), numbering, decided_at: now });
        if has_nothing {
            return self.finish(id, false).map(|()| Decided::LetGo(Fetched::Complete));
        }
        Ok(Decided::Write(part))
    }

    /// Takes in the commands in flight, and answers them. `was_committed` is false if they had nothing to write.
    pub fn finish(&mut self, id: ProjectId, was_committed: bool) -> Result<()> {
        let (now, usable) = (self.now, self.check_clustered(id));
        let queue = self.rounds.0.entry(id).or_default();
        let Some(decided_at) = queue.in_flight.as_ref().map(|in_flight| in_flight.decided_at) else { return Ok(()) };
        usable?;
        if now.most_ms_since(decided_at) > ANSWER_WITHIN_MS {
            return Err(Code::Busy.because("this daemon stood still, or its clock jumped"));
        }
        let InFlight { writes, rehearsal, part, numbering, .. } = queue.in_flight.take().expect("it was seen above");
        let (served, merges) = (rehearsal.served(), queue.merges);
        let applied = self.resources.run_unsynced(now, |tx| {
            let mut tx = tx.project(id)?;
            let unheard = rehearsal.carry_over(&mut tx);
            let link = &mut tx.transient().link;
            (link.renewals, link.failure) = (Default::default(), None);
            if was_committed {
                link.confirm(decided_at);
                numbering.into_iter().for_each(|numbering| link.numberings.add(numbering));
                tx.raise_counters(part.counters.unwrap_or_default());
                tx.update_progress(|progress| {
                    (progress.version, progress.seen) = (part.commit.version, part.commit);
                    progress.merges -= merges;
                    progress.apart_since = None;
                });
                intents::drop_sent(tx.store(), id, part.sent)?;
                fetching::take_rows(&mut tx, &part.rows, true)?;
            }
            unheard.into_iter().for_each(|request| deciding::undo_grant(&mut tx, request));
            offers::follow_up(tx.node())
        });
        if let Err(failure) = &applied {
            return self.put_back(id, writes, served, Some(failure)).and(applied);
        }
        for (_, write) in writes {
            write.repeatable_request().iter().for_each(|request| _ = queue.doubtful.remove(request));
            write.answer(None);
        }
        Ok(())
    }

    /// Ends a round that has failed. Its commands wait for the next. `unknown` is why its commit may have succeeded.
    pub fn abandon(&mut self, id: ProjectId, unknown: Option<&Failure>) -> Result<()> {
        match self.queue(id).in_flight.take() {
            Some(InFlight { writes, rehearsal, .. }) => self.put_back(id, writes, rehearsal.served(), unknown),
            None => Ok(()),
        }
    }

    fn put_back(
        &mut self,
        id: ProjectId,
        writes: Vec<Held>,
        served: Vec<RequestId>,
        unknown: Option<&Failure>,
    ) -> Result<()> {
        let queue = self.rounds.0.entry(id).or_default();
        for (since, write) in writes.into_iter().rev() {
            match (unknown, write.repeatable_request()) {
                (Some(cause), None) => write.answer(Some(outcome_unknown(cause))),
                (_, request) => {
                    queue.doubtful.extend(request.filter(|_| unknown.is_some()));
                    queue.waiting.push_front((since, write));
                }
            }
        }
        queue.doubtful.extend(served.iter().filter(|_| unknown.is_some()));
        // This changes only memory, so that it works on a full disk too.
        Transaction::run(self.resources, self.now, |tx| tx.project(id).map(|mut tx| tx.want_head()))?;
        let Some(cause) = unknown.filter(|_| !served.is_empty()) else { return Ok(()) };
        // If this fails, the waits end when the commit is fetched.
        Transaction::run(self.resources, self.now, |tx| {
            tx.project(id)?.fail_waiters(|request| served.contains(&request.id), &outcome_unknown(cause));
            Ok(())
        })
    }

    /// Fails a project's waiting commands, after its rounds have failed.
    pub fn fail(&mut self, id: ProjectId, failure: &Failure) -> Result<()> {
        self.rounds.0.entry(id).or_default().fail_before(self.now.uptime + 1, failure, self.resources);
        Transaction::run(self.resources, self.now, |tx| {
            if tx.project(id)?.transient().link.failure.replace(failure.clone()).as_ref() != Some(failure) {
                tracing::warn!(project = %id, why = %failure, "the cluster did not take a write");
            }
            Ok(())
        })
    }

    /// Notes that the database cannot be used, so that every command fails at once until the next heartbeat.
    pub fn lose_database(&mut self, failure: &Failure) -> Result<()> {
        Transaction::run(self.resources, self.now, |tx| heartbeats::note_failure(tx, failure))
    }
}

/// Builds one part of a commit, in a transaction that is rolled back.
fn rehearse<'w>(
    tx: &mut Transaction,
    id: ProjectId,
    locked: &LockedHead,
    after: IntentMark,
    writes: impl Iterator<Item = &'w mut Held>,
) -> Result<(Part, Option<Numbering>)> {
    let (now, mut outgoing, commit_id) = (tx.now(), Outgoing::default(), tx.new_id());
    let mut project = tx.project(id)?;
    let numbering = deciding::number_notices(&mut project)?;
    let is_last = outgoing.add_intents(project.store(), id, after)?;
    if is_last {
        // The replies describe the project as it will be after the commit.
        project.transient().link.confirm(now);
        project.update_progress(|progress| progress.merges = 0);
        deciding::end_silent_hosts_locks(&mut project, &locked.pinned);
        project.recheck_waiters();
        offers::follow_up(tx)?;
        writes.into_iter().try_for_each(|(_, write)| write.attempt(tx))?;
    }
    outgoing.add_changed(tx.store())?;
    let (commit, sent) = (Commit { version: locked.head.last.version + 1, commit_id }, outgoing.sent);
    let counters = is_last.then_some(tx.state().project(id)?.counters);
    Ok((Part { commit, rows: outgoing.into_rows(), sent, counters }, numbering))
}
