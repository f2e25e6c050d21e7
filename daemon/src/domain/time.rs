//! Defines the two kinds of time: wall time and uptime. Durations are plain milliseconds.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

/// A time on the wall clock, which can jump. It is stored as Unix milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WallTime(i64);

/// How long this daemon has been running. It never jumps, and stands still during sleep and downtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Uptime(i64);

/// One reading of both clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    pub wall: WallTime,
    pub uptime: Uptime,
}

impl WallTime {
    /// The Unix epoch. As a deadline, it means "at once".
    pub const EPOCH: Self = Self(0);

    pub const fn from_millis(unix_ms: i64) -> Self {
        Self(unix_ms)
    }

    pub fn from_seconds(unix_seconds: i64) -> Self {
        Self(unix_seconds * 1000)
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    pub fn seconds(self) -> i64 {
        self.0.div_euclid(1000)
    }
}

impl Now {
    /// Returns the longest time that can have passed since `earlier`. The wall clock counts sleep, and uptime cannot be
    /// set back.
    pub fn most_ms_since(self, earlier: Self) -> i64 {
        (self.wall - earlier.wall).max(self.uptime - earlier.uptime)
    }
}

impl Uptime {
    pub const fn from_millis(ms: i64) -> Self {
        Self(ms)
    }
}

macro_rules! arithmetic {
    ($time:ident) => {
        impl Add<i64> for $time {
            type Output = Self;

            fn add(self, ms: i64) -> Self {
                Self(self.0 + ms)
            }
        }

        impl Sub<i64> for $time {
            type Output = Self;

            fn sub(self, ms: i64) -> Self {
                Self(self.0 - ms)
            }
        }

        /// The difference is in milliseconds.
        impl Sub for $time {
            type Output = i64;

            fn sub(self, earlier: Self) -> i64 {
                self.0 - earlier.0
            }
        }
    };
}

arithmetic!(WallTime);
arithmetic!(Uptime);

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn wall(ms: i64) -> WallTime {
        WallTime::from_millis(ms)
    }

    pub fn up(ms: i64) -> Uptime {
        Uptime::from_millis(ms)
    }
}
