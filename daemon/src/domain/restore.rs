//! What a node must allow for after it has gone back to a backup.

use crate::domain::time::WallTime;

/// The last restore. A node that never had one has the default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Restore {
    /// Above every fence from before it.
    pub fence_floor: i64,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    /// No daemon has run on it yet.
    New,
    /// The partner may know of grants and releases that this node does not.
    Unsynced,
    #[default]
    Over,
}

impl Restore {
    /// The highest fence may be lost with the replaced database. But fewer than a million are given out in a
    /// second, so none has passed the time in microseconds.
    pub fn at(now: WallTime, highest_known_fence: i64) -> Self {
        Self { fence_floor: (now.millis() * 1000).max(highest_known_fence + 1), stage: Stage::New }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::time::tests::wall;

    #[test]
    fn the_floor_passes_lost_fences_and_on_a_clock_that_went_back_the_known_ones() {
        let first = Restore::at(wall(5_000), 7).fence_floor;
        assert!(Restore::at(wall(6_000), 7).fence_floor > first + 100_000);
        assert!(Restore::at(wall(1_000), first + 9).fence_floor > first + 9);
    }
}
