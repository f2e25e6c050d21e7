//! Tracks what a node must allow for after it has been restored from a backup.

use crate::domain::time::WallTime;

/// The state of the last restore. A node that was never restored has the default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Restore {
    /// The lowest fence that may be given out. It is above every fence from before the restore.
    pub fence_floor: i64,
    pub stage: Stage,
}

/// How far a node has recovered from a restore.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    /// No daemon has run on the restored database yet.
    New,
    /// The partner may know of grants and releases that this node does not.
    Unsynced,
    /// The node has synced since the restore, has no partner, or was never restored.
    #[default]
    Over,
}

impl Restore {
    /// Returns the state for a restore made at `now`.
    ///
    /// The highest fence may have been lost with the replaced database. Fewer than a million fences are given out in a
    /// second, so the time in microseconds is a safe floor.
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
