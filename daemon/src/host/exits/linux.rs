//! Watches for process exits on Linux, with one pidfd for each process.

use std::{collections::HashMap, io, mem::MaybeUninit, os::fd::OwnedFd};

use rustix::{
    event::{Timespec, epoll},
    io::Errno,
    process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal},
};
use tokio::io::unix::AsyncFd;

use crate::{domain::peers::Process, host::process};

/// The processes that are watched, and the exits that have not been collected yet.
pub struct Exits {
    epoll: AsyncFd<OwnedFd>,
    by_pid: HashMap<u32, (Process, OwnedFd)>,
    exited: Vec<Process>,
}

impl Exits {
    pub fn new() -> io::Result<Self> {
        let epoll = crate::host::readable(epoll::create(epoll::CreateFlags::CLOEXEC)?)?;
        Ok(Self { epoll, by_pid: HashMap::new(), exited: Vec::new() })
    }

    /// Starts watching a process. One that is gone already is reported like one that exits later.
    pub fn watch(&mut self, process: Process) -> io::Result<()> {
        if self.by_pid.get(&process.pid).is_some_and(|(watched, _)| *watched == process) {
            return Ok(());
        }
        let pid = Pid::from_raw(process.pid as i32).ok_or(Errno::INVAL)?;
        let opened = pidfd_open(pid, PidfdFlags::empty());
        // This check comes after opening, so the descriptor cannot belong to a newer process with the same pid.
        if !process::is_running(process) {
            self.exited.push(process);
            return Ok(());
        }
        let pidfd = opened?;
        epoll::add(&self.epoll, &pidfd, epoll::EventData::new_u64(process.pid.into()), epoll::EventFlags::IN)?;
        self.exited.extend(self.by_pid.insert(process.pid, (process, pidfd)).map(|(earlier, _)| earlier));
        Ok(())
    }

    /// Returns the processes that have exited since the last call. The kernel marks a pidfd before the parent's `wait`
    /// returns, so a script that has seen an exit can rely on the daemon knowing of it.
    pub fn take(&mut self) -> Vec<Process> {
        let mut space = [const { MaybeUninit::uninit() }; 64];
        while !self.by_pid.is_empty() {
            let Ok((ready @ [_, ..], _)) = epoll::wait(&self.epoll, &mut space, Some(&Timespec::default())) else {
                break;
            };
            for event in ready {
                if let Some((process, pidfd)) = self.by_pid.remove(&({ event.data }.u64() as u32)) {
                    // Closing is not enough while a child that is being spawned shares the descriptor.
                    let _ = epoll::delete(&self.epoll, &pidfd);
                    self.exited.push(process);
                }
            }
        }
        std::mem::take(&mut self.exited)
    }

    /// Returns when [`Self::take`] may have something.
    pub async fn any(&self) {
        if self.exited.is_empty()
            && let Ok(mut ready) = self.epoll.readable().await
        {
            ready.clear_ready();
        }
    }
}

/// Sends a signal to `process`, and never to a newer process that has reused its pid.
pub fn signal(process: Process, signal: Signal) {
    let pidfd = Pid::from_raw(process.pid as i32).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
    if let Some(pidfd) = pidfd.filter(|_| process::is_running(process)) {
        // The process may have exited since the check.
        let _ = pidfd_send_signal(pidfd, signal);
    }
}
