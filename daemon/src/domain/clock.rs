//! Detects jumps of the wall clock, so that a jump never costs anybody a lock.

use crate::domain::{
    gc,
    time::{Now, Uptime, WallTime},
};

/// The wall clock has jumped backward if it is more than this far behind the expected time.
const BACKWARD_LIMIT_MS: i64 = 5_000;
/// The wall clock has jumped forward if it is more than this far ahead of the expected time.
pub const FORWARD_LIMIT_MS: i64 = 120_000;
/// The length of the grace period after a jump.
pub const GRACE_MS: i64 = 120_000;

/// The ages at which GC collects history and dead peers, by default and in its automatic runs.
pub const GC_CUTOFFS_MS: [i64; 2] = [gc::DEFAULT_AGE_MS, gc::AUTOMATIC_AGE_MS];

/// The direction in which the wall clock jumped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Jump {
    Backward,
    Forward,
}

/// The part of a [`ClockWatch`] that is stored, so that it survives a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClockMark {
    pub wall: WallTime,
    pub grace_left_ms: i64,
}

/// Detects jumps of the wall clock by comparing it with uptime. A jump that matters starts a *grace period*: for two
/// minutes, nothing is taken from a silent peer or deleted for its age.
#[derive(Clone, Copy, Debug)]
pub struct ClockWatch {
    last: Now,
    /// Whether `last` is from before the daemon started.
    is_resuming: bool,
    grace_ends_at: Uptime,
    /// The last forward jump: the wall time that was expected, and the reading that was seen instead.
    last_jump_forward: Option<(WallTime, Now)>,
}

impl ClockWatch {
    /// Resumes from a stored mark. A long downtime since then shows as a forward jump.
    pub fn resume(mark: ClockMark, uptime: Uptime) -> Self {
        Self {
            last: Now { wall: mark.wall, uptime },
            is_resuming: true,
            grace_ends_at: uptime + mark.grace_left_ms,
            last_jump_forward: None,
        }
    }

    pub fn mark(&self) -> ClockMark {
        ClockMark { wall: self.last.wall, grace_left_ms: self.grace_left_ms(self.last) }
    }

    /// Returns the time that the wall clock would show at `now` had it not jumped.
    pub fn expected_wall(&self, now: Now) -> WallTime {
        self.last.wall + (now.uptime - self.last.uptime)
    }

    /// Returns the jump between the last observation and `now`, if there was one.
    pub fn jump(&self, now: Now) -> Option<Jump> {
        match now.wall - self.expected_wall(now) {
            drift if drift < -BACKWARD_LIMIT_MS => Some(Jump::Backward),
            drift if drift > FORWARD_LIMIT_MS => Some(Jump::Forward),
            _ => None,
        }
    }

    /// Makes `now` the reading that later ones are compared with.
    pub fn observe(&mut self, now: Now) {
        if self.jump(now) == Some(Jump::Forward) {
            self.last_jump_forward = Some((self.expected_wall(now), now));
        }
        self.last = now;
        self.is_resuming = false;
    }

    /// Returns by how much the wall clock has moved against uptime, if that is more than a few seconds. Unlike
    /// [`Self::jump`] it reports a small step forward too, and it leaves out the daemon's downtime.
    pub fn step_ms(&self, now: Now) -> Option<i64> {
        let step_ms = now.wall - self.expected_wall(now);
        let is_downtime = self.is_resuming && step_ms > 0;
        (step_ms.abs() > BACKWARD_LIMIT_MS && !is_downtime).then_some(step_ms)
    }

    /// Returns the expected wall time and the actual reading at the last forward jump.
    pub fn last_jump_forward(&self) -> Option<(WallTime, Now)> {
        self.last_jump_forward
    }

    pub fn start_grace(&mut self, now: Now) {
        self.grace_ends_at = self.grace_ends_at.max(now.uptime + GRACE_MS);
    }

    pub fn grace_left_ms(&self, now: Now) -> i64 {
        (self.grace_ends_at - now.uptime).max(0)
    }

    pub fn in_grace(&self, now: Now) -> bool {
        self.grace_left_ms(now) > 0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Jump::*, *};
    use crate::domain::{
        gc::DAY_MS,
        time::tests::{up, wall},
    };

    const START: i64 = 1_800_000_000_000;

    fn clock() -> ClockWatch {
        ClockWatch::resume(ClockMark { wall: wall(START), grace_left_ms: 0 }, up(0))
    }

    fn at(wall_offset_ms: i64, running_ms: i64) -> Now {
        Now { wall: wall(START + wall_offset_ms), uptime: up(running_ms) }
    }

    #[test]
    fn a_jump_is_measured_against_running_time() {
        assert_eq!(clock().jump(at(-5_000, 0)), None);
        assert_eq!(clock().jump(at(-5_001, 0)), Some(Backward));
        assert_eq!(clock().jump(at(120_000, 0)), None);
        assert_eq!(clock().jump(at(120_001, 0)), Some(Forward));
        assert_eq!(clock().jump(at(DAY_MS, DAY_MS)), None);
        assert_eq!(clock().jump(at(10_000, 60_000)), Some(Backward));
    }

    #[test]
    fn a_restart_keeps_what_was_left_of_the_grace() {
        let mut clock = clock();
        clock.start_grace(at(0, 0));
        clock.observe(at(30_000, 30_000));
        assert_eq!(ClockWatch::resume(clock.mark(), up(0)).grace_left_ms(at(DAY_MS, 0)), 90_000);
    }

    proptest! {
        #![proptest_config(crate::domain::seeded(500))]

        #[test]
        fn the_grace_ends_120_s_of_running_time_after_its_last_start(
            steps in prop::collection::vec((0..60_000i64, -DAY_MS..DAY_MS, any::<bool>(), any::<bool>()), 1..30)
        ) {
            let (mut clock, mut running_ms, mut since_start) = (clock(), 0, GRACE_MS);
            for (ran, offset, start, restart) in steps {
                running_ms += ran;
                since_start += ran;
                clock.observe(at(offset, running_ms));
                if start {
                    clock.start_grace(at(offset, running_ms));
                    since_start = 0;
                }
                if restart {
                    running_ms = 0;
                    clock = ClockWatch::resume(clock.mark(), up(0));
                }
                prop_assert_eq!(clock.grace_left_ms(at(offset, running_ms)), (GRACE_MS - since_start).max(0));
            }
        }
    }
}
