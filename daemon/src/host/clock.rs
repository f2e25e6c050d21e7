//! The wall clock, and the time for which this daemon has been running.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::domain::clock::{FORWARD_LIMIT_MS, Reading};

pub fn unix_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

pub struct HostClock {
    started: Instant,
    stalled_ms: i64,
}

impl HostClock {
    pub fn start() -> Self {
        Self { started: Instant::now(), stalled_ms: 0 }
    }

    pub fn now(&self) -> Reading {
        Reading { wall_ms: unix_ms(), running_ms: self.started.elapsed().as_millis() as i64 - self.stalled_ms }
    }

    pub fn instant_of(&self, running_ms: i64) -> Instant {
        self.started + Duration::from_millis((running_ms + self.stalled_ms).max(0) as u64)
    }

    /// The monotonic clock goes on while a process is stopped or a virtual machine paused. A wake-up that is far
    /// too late gives that away, and the missed time does not count as running.
    pub fn woke_for(&mut self, due_running_ms: i64) {
        let late_ms = self.now().running_ms - due_running_ms;
        if late_ms > FORWARD_LIMIT_MS {
            self.stalled_ms += late_ms;
        }
    }
}
