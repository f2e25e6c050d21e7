//! Watches for process exits on macOS, with one kqueue. `linux.rs` documents each function.

use std::{collections::HashMap, io, mem::MaybeUninit, os::fd::OwnedFd, ptr, time::Duration};

use hcc_proto::Result;
use rustix::{
    event::kqueue::{Event, EventFilter, EventFlags, ProcessEvents, kevent, kqueue},
    io::Errno,
    process::{Pid, Signal, kill_process},
};
use tokio::io::unix::AsyncFd;

use crate::{domain::peers::Process, host::process};

pub struct Exits {
    queue: AsyncFd<OwnedFd>,
    by_pid: HashMap<u32, Process>,
    exited: Vec<Process>,
}

impl Exits {
    pub fn new() -> io::Result<Self> {
        let queue = crate::host::readable(kqueue()?)?;
        Ok(Self { queue, by_pid: HashMap::new(), exited: Vec::new() })
    }

    /// Submits `changes` to the kqueue and returns the pids that have exited, without waiting.
    fn exchange(&self, changes: &[Event], room: &mut [MaybeUninit<Event>]) -> Result<Vec<u32>, Errno> {
        // SAFETY: these events name processes, and no descriptor that could be closed.
        #[expect(unsafe_code)]
        let (events, _) = unsafe { kevent(self.queue.get_ref(), changes, room, Some(Duration::ZERO)) }?;
        let pid = |event: &Event| match event.filter() {
            EventFilter::Proc { pid, .. } => Some(pid.as_raw_nonzero().get() as u32),
            _ => None,
        };
        Ok(events.iter().filter_map(pid).collect())
    }

    pub fn watch(&mut self, process: Process) -> io::Result<()> {
        if self.by_pid.get(&process.pid) == Some(&process) {
            return Ok(());
        }
        let filter = EventFilter::Proc {
            pid: Pid::from_raw(process.pid as i32).ok_or(Errno::INVAL)?,
            flags: ProcessEvents::EXIT,
        };
        let added =
            self.exchange(&[Event::new(filter, EventFlags::ADD | EventFlags::ONESHOT, ptr::null_mut())], &mut []);
        // This check comes after adding, so the event cannot belong to a newer process with the same pid.
        if added == Err(Errno::SRCH) || !process::is_running(process) {
            self.exited.push(process);
            return Ok(());
        }
        added?;
        self.exited.extend(self.by_pid.insert(process.pid, process));
        Ok(())
    }

    pub fn take(&mut self) -> Vec<Process> {
        let mut room = [const { MaybeUninit::uninit() }; 64];
        while let Some(pids) = self.exchange(&[], &mut room).ok().filter(|pids| !pids.is_empty()) {
            self.exited.extend(pids.iter().filter_map(|pid| self.by_pid.remove(pid)));
        }
        std::mem::take(&mut self.exited)
    }

    pub async fn any(&self) {
        if self.exited.is_empty()
            && let Ok(mut ready) = self.queue.readable().await
        {
            ready.clear_ready();
        }
    }
}

/// Sends a signal to `process`. Without a process handle, its pid could be reused between the check and the signal.
pub fn signal(process: Process, signal: Signal) {
    if let Some(pid) = Pid::from_raw(process.pid as i32).filter(|_| process::is_running(process)) {
        // The process may have exited since the check.
        let _ = kill_process(pid, signal);
    }
}
