//! Lets a second thread serve the connections while the engine is busy.
//!
//! Waking another thread costs more than a small call does. So the engine's thread also runs the daemon's tasks,
//! between its batches. When a batch is large or takes long, the standby thread takes those tasks over. That keeps the
//! edit guard answering, and lets the next requests be read during a commit.

use std::{
    io,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio::{runtime::Runtime, sync::watch};

/// While batches run, the standby looks this often. It takes over when it finds the same batch running twice.
const LOOK_EVERY: Duration = Duration::from_millis(5);
/// A batch of this many jobs means that more callers are waiting, so the standby takes over at once.
const LARGE_BATCH: usize = 4;
/// After this many small and quick batches in a row, the engine's thread takes the tasks back.
const SMALL_BATCHES_TO_RESUME: u32 = 16;
/// The stack of each thread that runs tasks. It is that of a main thread, and only what is used takes memory.
pub const STACK_BYTES: usize = 8 << 20;

pub struct Standby {
    /// It has one set of tasks, which whichever thread is first in `block_on` runs.
    runtime: Runtime,
    progress: Mutex<Progress>,
    needed: Condvar,
    /// It is changed only while `progress` is locked.
    is_serving: watch::Sender<bool>,
}

#[derive(Default)]
struct Progress {
    batches: u64,
    is_in_batch: bool,
    small_in_a_row: u32,
    /// Whether the standby has stopped looking, so that an idle daemon has no timer.
    standby_sleeps: bool,
}

impl Standby {
    /// Starts the standby thread, which lasts as long as the process. It serves until the engine has run some batches.
    pub fn start(runtime: Runtime) -> io::Result<Arc<Self>> {
        let is_serving = watch::Sender::new(true);
        let standby = Arc::new(Self { runtime, progress: Mutex::default(), needed: Condvar::new(), is_serving });
        let own = standby.clone();
        std::thread::Builder::new().name("standby".into()).stack_size(STACK_BYTES).spawn(move || {
            loop {
                drop(own.runtime.block_on(own.is_serving.subscribe().wait_for(|is_serving| !is_serving)));
                own.wait_until_needed();
            }
        })?;
        Ok(standby)
    }

    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Runs one of the engine's batches of `jobs` jobs, under the standby's watch.
    pub fn cover(&self, jobs: usize, batch: impl FnOnce()) {
        let mut progress = self.progress();
        progress.batches += 1;
        progress.is_in_batch = true;
        let wakes_it = std::mem::take(&mut progress.standby_sleeps);
        drop(progress);
        if jobs >= LARGE_BATCH {
            self.take_over();
        } else if wakes_it {
            self.needed.notify_one();
        }

        let started = Instant::now();
        batch();
        let was_slow = started.elapsed() >= LOOK_EVERY;

        let mut progress = self.progress();
        progress.is_in_batch = false;
        progress.small_in_a_row = if was_slow { 0 } else { progress.small_in_a_row.saturating_add(1) };
        if progress.small_in_a_row > SMALL_BATCHES_TO_RESUME {
            self.set_serving(false);
        }
    }

    /// Has the standby serve from now on. If no more batches follow, that is for good.
    pub fn take_over(&self) {
        let mut progress = self.progress();
        progress.small_in_a_row = 0;
        if self.set_serving(true) {
            self.needed.notify_one();
        }
    }

    fn wait_until_needed(&self) {
        let mut progress = self.progress();
        while !*self.is_serving.borrow() {
            let batches = progress.batches;
            progress = self.needed.wait_timeout(progress, LOOK_EVERY).unwrap_or_else(PoisonError::into_inner).0;
            if progress.batches != batches || *self.is_serving.borrow() {
                continue;
            }
            if progress.is_in_batch {
                self.set_serving(true);
            } else {
                progress.standby_sleeps = true;
                progress = self.needed.wait(progress).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }

    /// Returns whether that is a change.
    fn set_serving(&self, is_serving: bool) -> bool {
        self.is_serving.send_if_modified(|old| std::mem::replace(old, is_serving) != is_serving)
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, thread};

    use super::*;

    #[test]
    fn tasks_run_on_the_engines_thread_between_small_batches_and_go_on_during_one_that_hangs() {
        let standby = Standby::start(tokio::runtime::Builder::new_current_thread().build().unwrap()).unwrap();
        let (runtime, own_thread) = (standby.runtime(), thread::current().id());
        for _ in 0..3 {
            while runtime.block_on(runtime.spawn(async { thread::current().id() })).unwrap() != own_thread {
                standby.cover(1, || {});
            }
            while !standby.progress().standby_sleeps && !*standby.is_serving.borrow() {
                thread::yield_now();
            }
            // This batch ends only once a task has run.
            standby.cover(1, || {
                let (ran, has_run) = mpsc::channel();
                runtime.spawn(async move { ran.send(()) });
                has_run.recv_timeout(Duration::from_secs(60)).unwrap();
            });
        }
    }
}
