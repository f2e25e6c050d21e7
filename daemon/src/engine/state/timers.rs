//! Tracks when the engine's background work is due.

use strum::EnumCount;

use crate::domain::{
    clock::ClockWatch,
    time::{Now, Uptime, WallTime},
};

/// How long the times of a peer's last call may stay unsaved.
pub const SAVE_ACTIVITY_WITHIN_MS: i64 = 5000;

/// The timers that run on uptime.
#[derive(Clone, Copy, Debug, PartialEq, EnumCount)]
pub enum Timer {
    /// End the grace period after a clock jump, so that leases can expire again.
    GraceEnd,
    /// Store when peers were last heard from. After a failed write, this also finds out whether the store works again.
    SaveActivity,
    /// Prune a slice of the replica's old tombstones.
    PruneTombstones,
    /// Offer to other workers the tasks whose offers have not been answered.
    OfferWork,
}

/// When each [`Timer`] and the next review of the leases are due.
#[derive(Clone, Debug, Default)]
pub struct Timers {
    due: [Option<Uptime>; Timer::COUNT],
    /// When the leases are next reviewed. It is a wall time, because leases run on the wall clock.
    lease_review: Option<WallTime>,
}

impl Timers {
    pub fn set(&mut self, timer: Timer, due: Uptime) {
        self.due[timer as usize] = Some(due);
    }

    pub fn set_unless_set(&mut self, timer: Timer, due: Uptime) {
        self.due[timer as usize].get_or_insert(due);
    }

    pub fn due(&self, timer: Timer) -> Option<Uptime> {
        self.due[timer as usize]
    }

    pub fn is_due(&self, timer: Timer, now: Now) -> bool {
        self.due[timer as usize].is_some_and(|due| due <= now.uptime)
    }

    pub fn clear(&mut self, timer: Timer) {
        self.due[timer as usize] = None;
    }

    /// Makes the next review of the leases happen at `time`, or earlier.
    pub fn review_leases_by(&mut self, time: WallTime) {
        self.lease_review = Some(self.lease_review.map_or(time, |planned| planned.min(time)));
    }

    pub fn lease_review_is_due(&self, now: Now) -> bool {
        self.lease_review.is_some_and(|time| time <= now.wall)
    }

    /// Clears the planned review. A review calls this when it starts, and then plans the next one.
    pub fn clear_lease_review(&mut self) {
        self.lease_review = None;
    }

    /// Returns the earliest time at which a timer or the review of the leases is due.
    pub fn next_due(&self, clock: &ClockWatch, now: Now) -> Option<Uptime> {
        // This uses the expected wall time, so that a clock jump alone does not wake the engine.
        let lease_review = self.lease_review.map(|time| now.uptime + (time - clock.expected_wall(now)).max(0));
        self.due.into_iter().chain([lease_review]).flatten().min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{
        clock::ClockMark,
        time::tests::{up, wall},
    };

    #[test]
    fn the_earliest_timer_counts_and_a_jump_of_the_wall_clock_moves_none() {
        let clock = ClockWatch::resume(ClockMark { wall: wall(1000), grace_left_ms: 0 }, up(0));
        let after_a_jump = Now { wall: wall(9_000_000), uptime: up(10) };
        let mut timers = Timers::default();
        assert_eq!(timers.next_due(&clock, after_a_jump), None);
        timers.review_leases_by(wall(1500));
        timers.review_leases_by(wall(1900));
        assert_eq!(timers.next_due(&clock, after_a_jump), Some(up(500)));
        timers.set_unless_set(Timer::SaveActivity, up(200));
        timers.set_unless_set(Timer::SaveActivity, up(300));
        assert_eq!(timers.next_due(&clock, after_a_jump), Some(up(200)));
    }
}
