//! Reads facts about other processes from the operating system.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

use std::borrow::Borrow;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;

const MAX_ANCESTORS: usize = 64;

/// The status of a running process.
#[derive(Clone, Debug)]
pub struct Stat {
    pub pid: u32,
    pub parent: u32,
    pub name: String,
    /// The process's start time. Together with [`boot_id`], it tells this process from any other that has its pid.
    pub start: u64,
    /// The device number of its controlling terminal, or 0.
    pub terminal: i32,
    /// Whether the process was forked and has not called `exec`, like a shell's `$(…)`.
    pub is_subshell: bool,
    pub in_foreground: bool,
}

/// Returns a process's arguments, without the program's own name.
pub fn arguments(pid: u32) -> Vec<String> {
    command_line(pid).into_iter().skip(1).collect()
}

/// Returns the name that a process was called by, or has given itself since.
pub fn title(pid: u32) -> Option<String> {
    command_line(pid).into_iter().next()
}

/// Blocks until a process has exited. Where the kernel cannot report that, as in some containers, it polls.
pub fn wait_for_exit(pid: u32) {
    let start = || stat(pid).map(|stat| stat.start);
    let first = start();
    #[cfg(target_os = "linux")]
    {
        use rustix::{event, process};
        if let Some(Ok(pidfd)) =
            process::Pid::from_raw(pid as i32).map(|pid| process::pidfd_open(pid, process::PidfdFlags::empty()))
        {
            let _ = event::poll(&mut [event::PollFd::new(&pidfd, event::PollFlags::IN)], None);
        }
    }
    while first.is_some() && start() == first {
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
}

/// Returns the process and then its ancestors. Each is read only when the iterator reaches it.
pub fn lineage(pid: u32) -> impl Iterator<Item = Stat> {
    let mut next = Some(pid);
    std::iter::from_fn(move || stat(next.take()?).inspect(|stat| next = Some(stat.parent))).take(MAX_ANCESTORS)
}

/// Returns a label for the first process's terminal. If it has none, the label names the script or program that ran it.
pub fn terminal(lineage: &[impl Borrow<Stat>]) -> Option<String> {
    let (caller, ancestors) = lineage.split_first()?;
    if caller.borrow().terminal != 0 {
        return Some(format!("tty:{}", caller.borrow().terminal));
    }
    let stats = || ancestors.iter().map(Borrow::<Stat>::borrow);
    let in_a_shell =
        |own: &&Stat| own.is_subshell && stats().any(|other| other.pid == own.parent && other.name == own.name);
    let Stat { pid, start, .. } = stats().find(|ancestor| !in_a_shell(ancestor))?;
    Some(format!("parent:{pid}:{start}"))
}
