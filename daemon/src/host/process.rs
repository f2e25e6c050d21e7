//! Who a process is, from `/proc`.

use std::{fs, sync::LazyLock};

use procfs::{
    FromRead,
    process::{Stat, StatFlags},
};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use uuid::Uuid;

use crate::rules::peers::Process;

const MAX_ANCESTORS: usize = 64;

static BOOT: LazyLock<Uuid> = LazyLock::new(|| {
    procfs::sys::kernel::random::boot_id().ok().and_then(|id| id.trim().parse().ok()).unwrap_or_default()
});

#[derive(Clone, Debug)]
pub struct Running {
    pub process: Process,
    name: String,
    parent: u32,
    /// The device number of its controlling terminal, or 0.
    terminal: i32,
    /// Forked and never given another program, as a shell's `$(…)` is.
    is_subshell: bool,
    in_foreground: bool,
}

/// `None` for a pid that is free or a zombie's.
pub fn find(pid: u32) -> Option<Running> {
    let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok().filter(|stat| !matches!(stat.state, 'Z' | 'X'))?;
    let process = Process { boot: *BOOT, pid, start: stat.starttime };
    let is_subshell = stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0;
    Some(Running {
        process,
        is_subshell,
        in_foreground: stat.pgrp == stat.tpgid,
        name: stat.comm,
        parent: stat.ppid as u32,
        terminal: stat.tty_nr,
    })
}

pub fn is_running(process: Process) -> bool {
    find(process.pid).is_some_and(|running| running.process == process)
}

/// To this very process, or to none.
pub fn signal(process: Process, signal: Signal) {
    let pidfd = Pid::from_raw(process.pid as i32).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
    if let Some(pidfd) = pidfd.filter(|_| is_running(process)) {
        // It may have exited since.
        let _ = pidfd_send_signal(pidfd, signal);
    }
}

/// The process, then its ancestors. Each is read only when it is asked for.
pub fn lineage(pid: u32) -> impl Iterator<Item = Running> {
    let mut next = Some(pid);
    let step = move || find(next.take()?).inspect(|running| next = Some(running.parent));
    std::iter::from_fn(step).take(MAX_ANCESTORS)
}

/// Whether keys typed into the terminal of `pane` go to `process`.
pub fn has_keyboard_of(process: Process, pane: Process) -> bool {
    let running = |process: Process| find(process.pid).filter(|running| running.process == process);
    running(process).zip(running(pane)).is_some_and(|(own, pane)| own.in_foreground && own.terminal == pane.terminal)
}

/// Tells the caller's terminal from others; without one, the script or program that ran it stands in.
pub fn terminal(lineage: &[Running]) -> Option<String> {
    let (caller, ancestors) = lineage.split_first()?;
    if caller.terminal != 0 {
        return Some(format!("tty:{}", caller.terminal));
    }
    let in_a_shell = |ancestor: &&Running| {
        ancestor.is_subshell
            && ancestors.iter().any(|other| other.process.pid == ancestor.parent && other.name == ancestor.name)
    };
    let Process { pid, start, .. } = ancestors.iter().find(|ancestor| !in_a_shell(ancestor))?.process;
    Some(format!("parent:{pid}:{start}"))
}

/// Whether the pids that this process speaks of are the ones that the daemon sees.
pub fn shares_our_pids(pid: u32) -> bool {
    let namespace = |of: &str| fs::read_link(format!("/proc/{of}/ns/pid")).ok();
    namespace(&pid.to_string()) == namespace("self")
}
