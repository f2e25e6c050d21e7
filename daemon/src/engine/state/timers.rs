//! When the engine has work of its own.

use strum::EnumCount;

use crate::domain::{
    clock::ClockWatch,
    time::{Now, Uptime, WallTime},
};

/// How long the time of a peer's last call and of its last edits may be only in memory.
pub const SAVE_ACTIVITY_WITHIN_MS: i64 = 5000;

#[derive(Clone, Copy, Debug, PartialEq, EnumCount)]
pub enum Timer {
    /// The grace after a jump of the clock is over, so leases can expire again.
    GraceEnd,
    /// Store when peers were last heard from and who last edited each file. After a failed write, this also finds out
    /// whether the store works again.
    SaveActivity,
    /// Prune a slice of the replica's old tombstones.
    PruneTombstones,
}

#[derive(Clone, Debug, Default)]
pub struct Timers {
    due: [Option<Uptime>; Timer::COUNT],
    /// No lease needs a review before this. It is a wall time, as leases are.
    lease_review: Option<WallTime>,
}

impl Timers {
    pub fn set(&mut self, timer: Timer, due: Uptime) {
        self.due[timer as usize] = Some(due);
    }

    pub fn set_unless_set(&mut self, timer: Timer, due: Uptime) {
        self.due[timer as usize].get_or_insert(due);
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

    /// For a review that is starting, and will plan the next one.
    pub fn clear_lease_review(&mut self) {
        self.lease_review = None;
    }

    /// The earliest time at which a timer is due.
    pub fn next_due(&self, clock: &ClockWatch, now: Now) -> Option<Uptime> {
        // This goes by where the wall clock should be, so that a jump alone does not wake the engine.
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
