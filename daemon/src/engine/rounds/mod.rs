//! Holds the commands of a cluster's projects until they are decided, and answers them once their commit is known.
//!
//! A *round* is one turn with a project's head. The engine never waits for the database: a task outside it makes the
//! calls, and hands each result to a [`Step`].

mod step;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use hcc_proto::{Code, Failure};
pub use step::{Decided, Step};

use crate::{
    domain::{
        cluster::{notices::Numbering, outcome_unknown},
        ids::{ProjectId, RequestId},
        time::{Now, Uptime},
    },
    engine::{
        pending::PendingWrite,
        stopping,
        transaction::{rehearsal::Rehearsal, resources::Resources},
    },
    store::cluster::database::Part,
};

/// How long a command waits for its round to begin. Its caller gives up after 10 s.
const PATIENCE_MS: i64 = 7000;

/// A command that waits, and since when.
type Held = (Uptime, Box<dyn PendingWrite>);

/// Commands that have been decided, and whose commit is under way.
struct InFlight {
    writes: Vec<Held>,
    rehearsal: Rehearsal,
    part: Part,
    numbering: Option<Numbering>,
    decided_at: Now,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Held>,
    in_flight: Option<InFlight>,
    /// The requests that may have been committed without their callers hearing of it.
    doubtful: BTreeSet<RequestId>,
    /// How many of the project's merges the open round has settled.
    merges: u32,
}

impl Queue {
    /// Fails the waiting commands that came before `time`. A command that was sent earlier may have been committed.
    fn fail_before(&mut self, time: Uptime, failure: &Failure, resources: &Resources) {
        while let Some((_, write)) = self.waiting.pop_front_if(|(since, _)| *since < time) {
            let was_sent = |request| self.doubtful.contains(&request) || resources.has_kept_reply(request);
            let is_in_flight = |request| {
                self.in_flight.iter().flat_map(|it| &it.writes).any(|(_, it)| it.repeatable_request() == Some(request))
            };
            let is_doubtful =
                write.repeatable_request().is_some_and(|request| was_sent(request) || is_in_flight(request));
            write.answer(Some(if is_doubtful { outcome_unknown(failure) } else { failure.clone() }));
        }
    }

    fn end(self, failure: &Failure) {
        for (_, write) in self.in_flight.into_iter().flat_map(|in_flight| in_flight.writes) {
            write.answer(Some(outcome_unknown(failure)));
        }
        for (_, write) in self.waiting {
            let is_doubtful = write.repeatable_request().is_some_and(|request| self.doubtful.contains(&request));
            write.answer(Some(if is_doubtful { outcome_unknown(failure) } else { failure.clone() }));
        }
    }
}

#[derive(Default)]
pub struct Rounds(BTreeMap<ProjectId, Queue>);

impl Rounds {
    pub fn hold(&mut self, project: ProjectId, write: Box<dyn PendingWrite>, now: Now) {
        self.0.entry(project).or_default().waiting.push_back((now.uptime, write));
    }

    /// Fails the commands that no round will decide, or none in time. It runs after every batch.
    pub fn answer_hopeless(&mut self, resources: &Resources, now: Now) {
        let state = resources.committed();
        for (_, queue) in self.0.extract_if(.., |id, _| !state.is_clustered(*id)) {
            queue.end(&Code::BadState.because("this node has left the cluster meanwhile"));
        }
        for (id, queue) in self.0.iter_mut().filter(|(_, queue)| !queue.waiting.is_empty()) {
            match state.project(*id).ok().and_then(|project| state.cluster_refusal(project)) {
                Some(failure) => queue.fail_before(now.uptime + 1, &failure, resources),
                None if queue.waiting[0].0 < now.uptime - PATIENCE_MS => {
                    let busy = Code::Busy
                        .because("this host is still catching up with the cluster; see `hccctl cluster wait`");
                    queue.fail_before(now.uptime - PATIENCE_MS, &busy, resources);
                }
                None => {}
            }
        }
    }

    /// Answers every command, because the daemon stops.
    pub fn stop(&mut self) {
        std::mem::take(&mut self.0).into_values().for_each(|queue| queue.end(&stopping()));
    }
}
