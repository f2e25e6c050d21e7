//! The wall clock, and the time for which this daemon has been running.

use std::{
    sync::atomic::{AtomicI64, Ordering::Relaxed},
    time::{Instant, SystemTime, UNIX_EPOCH},
};

use crate::domain::{
    clock::FORWARD_LIMIT_MS,
    time::{Now, Uptime, WallTime},
};

pub fn wall_time() -> WallTime {
    WallTime::from_millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64)
}

/// Where the engine gets its time.
pub trait Clock: Send + Sync {
    fn now(&self) -> Now;

    /// Tells the clock that the engine has woken, and when its timer was due.
    fn woke_for(&self, due: Uptime);
}

/// The real clock. Its uptime leaves out long stalls.
pub struct SystemClock {
    started: Instant,
    stalled_ms: AtomicI64,
}

impl SystemClock {
    pub fn start() -> Self {
        Self { started: Instant::now(), stalled_ms: AtomicI64::new(0) }
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Now {
        let running_ms = self.started.elapsed().as_millis() as i64 - self.stalled_ms.load(Relaxed);
        Now { wall: wall_time(), uptime: Uptime::from_millis(running_ms) }
    }

    /// Detects a stall. The monotonic clock keeps running while a process is stopped or a virtual machine is paused, so
    /// when a wake-up is far too late, the missed time is taken out of the uptime.
    fn woke_for(&self, due: Uptime) {
        let late_ms = self.now().uptime - due;
        if late_ms > FORWARD_LIMIT_MS {
            self.stalled_ms.fetch_add(late_ms, Relaxed);
        }
    }
}
