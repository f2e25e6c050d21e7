//! Reads facts about processes from Linux's `/proc`.

use std::{
    fs,
    io::Read,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use procfs::{FromRead, process::StatFlags};

use super::Stat;

/// Returns an id that changes with each boot.
pub fn boot_id() -> Option<String> {
    procfs::sys::kernel::random::boot_id().ok()
}

/// Reads a process's status. Returns `None` if the pid is unused or belongs to a zombie.
pub fn stat(pid: u32) -> Option<Stat> {
    // The file is read in one call, since the kernel builds the whole line again for each read.
    let mut line = [0; 2048];
    let size = fs::File::open(format!("/proc/{pid}/stat")).and_then(|mut file| file.read(&mut line)).ok()?;
    let stat = procfs::process::Stat::from_read(&line[..size]).ok()?;
    (!matches!(stat.state, 'Z' | 'X')).then(|| Stat {
        pid,
        parent: stat.ppid as u32,
        start: stat.starttime,
        terminal: stat.tty_nr,
        is_subshell: stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0,
        in_foreground: stat.pgrp == stat.tpgid,
        name: stat.comm,
    })
}

/// Returns the name that a process was called by, and then its arguments.
pub fn command_line(pid: u32) -> Vec<String> {
    strings_in(pid, "cmdline")
}

/// Returns the `NAME=VALUE` entries that a process was started with. Those of another user's cannot be read.
pub fn environment(pid: u32) -> Vec<String> {
    strings_in(pid, "environ")
}

fn strings_in(pid: u32, file: &str) -> Vec<String> {
    let line = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&line).split_terminator('\0').map(String::from).collect()
}

/// Returns the path of a process's executable.
pub fn program(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

/// Returns a process's working directory.
pub fn directory(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

pub fn pids() -> Vec<u32> {
    fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

pub fn pids_of_user(uid: u32) -> Vec<u32> {
    let is_own = |pid: &u32| fs::metadata(format!("/proc/{pid}")).is_ok_and(|process| process.uid() == uid);
    pids().into_iter().filter(is_own).collect()
}

/// Whether the process `pid` is in the same pid namespace as this one.
pub fn shares_our_pids(pid: u32) -> bool {
    let namespace = |of: &str| fs::read_link(format!("/proc/{of}/ns/pid")).ok();
    namespace(&pid.to_string()) == namespace("self")
}

/// Returns when a process started, to about a second.
pub fn started_at(stat: &Stat) -> Option<SystemTime> {
    let since_boot = Duration::from_millis(stat.start * 1000 / procfs::ticks_per_second());
    Some(SystemTime::UNIX_EPOCH + Duration::from_secs(procfs::boot_time_secs().ok()?) + since_boot)
}
