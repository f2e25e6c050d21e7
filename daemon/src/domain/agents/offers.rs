//! Tracks the tasks that were offered to an agent, so that each ready task wakes one worker and no more.

use std::collections::BTreeSet;

use crate::domain::{mail::WakeSource, time::Uptime};

/// How long an agent has to act on an offer, before the task is offered to another.
pub const OFFER_MS: i64 = 60_000;

/// The offers of work to one agent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offers {
    /// Since when an offer has kept one task from other workers.
    reserves_since: Option<Uptime>,
    /// Whether the agent has asked for no task since the latest offer.
    is_unanswered: bool,
    /// When the latest offer was made. The worker that has waited longest gets the next.
    latest_at: Option<Uptime>,
    /// How many of the project's tasks were done at the latest offer.
    done_at_latest: Option<i64>,
    /// The tasks of dead owners that were offered. `task next` leaves those alone, so each is offered only once.
    orphans: BTreeSet<i64>,
    /// Whether the agent has finished a task since the latest offer, and so would go on with one that is assigned to
    /// it.
    pub has_finished_a_task: bool,
}

impl Offers {
    /// Notes an offer, made when `done` tasks are done, and returns how it counts towards the limit of wakes. Offers
    /// reset that count only while the plan advances, since an agent could claim and give up one task for ever.
    pub fn make(&mut self, orphan: Option<i64>, done: i64, now: Uptime) -> WakeSource {
        self.reserves_since = Some(now);
        self.is_unanswered = true;
        self.latest_at = Some(now);
        self.orphans.extend(orphan);
        self.has_finished_a_task = false;
        if self.done_at_latest.replace(done) == Some(done) { WakeSource::Agent } else { WakeSource::Progress }
    }

    /// Lets the offered task go to another worker.
    pub fn release(&mut self) {
        self.reserves_since = None;
    }

    /// Notes that the agent asks for a task, and returns whether that answers an offer.
    pub fn answer(&mut self) -> bool {
        self.release();
        std::mem::take(&mut self.is_unanswered)
    }

    /// Returns when the open offer stops keeping its task from other workers, if that is still to come.
    pub fn reserves_until(&self, now: Uptime) -> Option<Uptime> {
        self.reserves_since.map(|since| since + OFFER_MS).filter(|until| *until > now)
    }

    pub fn latest_at(&self) -> Option<Uptime> {
        self.latest_at
    }

    pub fn has_had(&self, orphan: i64) -> bool {
        self.orphans.contains(&orphan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::time::tests::up;

    #[test]
    fn offers_count_towards_the_limit_unless_a_task_was_done_meanwhile() {
        let mut offers = Offers::default();
        let sources = [0, 0, 1, 1].map(|done| offers.make(None, done, up(0)));
        assert_eq!(sources, [WakeSource::Progress, WakeSource::Agent, WakeSource::Progress, WakeSource::Agent]);
    }

    #[test]
    fn an_unanswered_offer_reserves_its_task_for_a_minute() {
        let mut offers = Offers::default();
        offers.make(None, 0, up(0));
        assert_eq!([59_999, 60_000].map(|time| offers.reserves_until(up(time))), [Some(up(60_000)), None]);
        assert_eq!((offers.answer(), offers.reserves_until(up(0)), offers.answer()), (true, None, false));
    }
}
