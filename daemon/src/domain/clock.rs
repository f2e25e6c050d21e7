//! Clock safety: a wall clock that jumps must not cost anybody a lock.

use crate::domain::{gc, peers::Evidence};

const BACKWARD_LIMIT_MS: i64 = 5_000;
pub const FORWARD_LIMIT_MS: i64 = 120_000;
pub const GRACE_MS: i64 = 120_000;

/// The ages at which history and dead peers become garbage.
pub const GC_CUTOFFS_MS: [i64; 2] = [gc::DEFAULT_AGE_MS, gc::AUTOMATIC_AGE_MS];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// Unix time.
    pub wall_ms: i64,
    /// How long this daemon has been running. It does not move during sleep or downtime.
    pub running_ms: i64,
}

impl Reading {
    pub fn seconds(self) -> i64 {
        self.wall_ms.div_euclid(1000)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Jump {
    Backward,
    Forward,
}

/// What is stored of a [`Clock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub wall_ms: i64,
    pub grace_left_ms: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    last: Reading,
    grace_ends_running_ms: i64,
}

impl Clock {
    /// Goes on from a stored mark. The downtime since then shows as a jump if it was long.
    pub fn resume(mark: Mark, running_ms: i64) -> Self {
        Self {
            last: Reading { wall_ms: mark.wall_ms, running_ms },
            grace_ends_running_ms: running_ms + mark.grace_left_ms,
        }
    }

    pub fn mark(&self) -> Mark {
        Mark { wall_ms: self.last.wall_ms, grace_left_ms: self.grace_left_ms(self.last) }
    }

    /// Where the wall clock would be at `now` had it not jumped.
    pub fn expected_wall_ms(&self, now: Reading) -> i64 {
        self.last.wall_ms + (now.running_ms - self.last.running_ms)
    }

    pub fn jump(&self, now: Reading) -> Option<Jump> {
        match now.wall_ms - self.expected_wall_ms(now) {
            drift if drift < -BACKWARD_LIMIT_MS => Some(Jump::Backward),
            drift if drift > FORWARD_LIMIT_MS => Some(Jump::Forward),
            _ => None,
        }
    }

    pub fn observe(&mut self, now: Reading) {
        self.last = now;
    }

    pub fn start_grace(&mut self, now: Reading) {
        self.grace_ends_running_ms = self.grace_ends_running_ms.max(now.running_ms + GRACE_MS);
    }

    pub fn grace_left_ms(&self, now: Reading) -> i64 {
        (self.grace_ends_running_ms - now.running_ms).max(0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Keep,
    Renew,
    Free,
    /// Keep it, and start or extend the grace.
    Grace,
}

pub fn lease_fate(owner: Evidence, lease_ended: bool, jump: Option<Jump>, in_grace: bool) -> Fate {
    let hit_by_jump = jump == Some(Jump::Backward) || (jump.is_some() && lease_ended);
    match owner {
        Evidence::Dead => Fate::Free,
        Evidence::Live if lease_ended || hit_by_jump => Fate::Renew,
        Evidence::Unknown if hit_by_jump => Fate::Grace,
        Evidence::Unknown if lease_ended && !in_grace => Fate::Free,
        Evidence::Live | Evidence::Unknown => Fate::Keep,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Evidence::*, Jump::*, *};
    use crate::domain::gc::DAY_MS;

    const START: i64 = 1_800_000_000_000;

    fn clock() -> Clock {
        Clock::resume(Mark { wall_ms: START, grace_left_ms: 0 }, 0)
    }

    fn at(wall_offset_ms: i64, running_ms: i64) -> Reading {
        Reading { wall_ms: START + wall_offset_ms, running_ms }
    }

    /// The fates under a forward jump that crosses the lease, and under a backward jump.
    fn after_jumps(owner: Evidence) -> [Fate; 2] {
        [lease_fate(owner, true, Some(Forward), false), lease_fate(owner, false, Some(Backward), false)]
    }

    #[test]
    fn a_live_owners_lease_ends_and_is_renewed() {
        assert_eq!(lease_fate(Live, true, None, false), Fate::Renew);
    }

    #[test]
    fn a_live_owner_is_renewed_after_a_jump_with_no_grace() {
        assert_eq!(after_jumps(Live), [Fate::Renew; 2]);
    }

    #[test]
    fn a_dead_owner_is_freed_without_waiting_for_the_lease() {
        assert_eq!(lease_fate(Dead, false, None, false), Fate::Free);
        assert_eq!(lease_fate(Dead, true, None, false), Fate::Free);
    }

    #[test]
    fn a_dead_owner_is_freed_after_a_jump_and_during_a_grace() {
        assert_eq!(after_jumps(Dead), [Fate::Free; 2]);
        assert_eq!(lease_fate(Dead, false, None, true), Fate::Free);
    }

    #[test]
    fn an_unknown_owners_lease_ends_and_is_freed() {
        assert_eq!(lease_fate(Unknown, false, None, false), Fate::Keep);
        assert_eq!(lease_fate(Unknown, true, None, false), Fate::Free);
    }

    #[test]
    fn an_unknown_owner_is_kept_for_the_grace_after_a_jump() {
        assert_eq!(after_jumps(Unknown), [Fate::Grace; 2]);
        assert_eq!(lease_fate(Unknown, true, None, true), Fate::Keep);
    }

    #[test]
    fn a_forward_jump_short_of_the_lease_changes_nothing() {
        assert_eq!([Live, Unknown].map(|owner| lease_fate(owner, false, Some(Forward), false)), [Fate::Keep; 2]);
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
        assert_eq!(Clock::resume(clock.mark(), 0).grace_left_ms(at(DAY_MS, 0)), 90_000);
    }

    proptest! {
        #![proptest_config(crate::domain::seeded(500))]

        #[test]
        fn the_grace_ends_120_s_of_running_time_after_its_last_start(
            steps in prop::collection::vec((0..60_000i64, -DAY_MS..DAY_MS, any::<bool>(), any::<bool>()), 1..30)
        ) {
            let (mut clock, mut running_ms, mut since_start) = (clock(), 0, GRACE_MS);
            for (ran, wall, start, restart) in steps {
                running_ms += ran;
                since_start += ran;
                clock.observe(at(wall, running_ms));
                if start {
                    clock.start_grace(at(wall, running_ms));
                    since_start = 0;
                }
                if restart {
                    running_ms = 0;
                    clock = Clock::resume(clock.mark(), 0);
                }
                prop_assert_eq!(clock.grace_left_ms(at(wall, running_ms)), (GRACE_MS - since_start).max(0));
            }
        }
    }
}
