//! Reads facts about processes on macOS, from libproc or else from sysinfo. `linux.rs` documents each function.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use libproc::{
    bsd_info::BSDInfo,
    proc_pid::{pidinfo, pidpath},
    processes::{ProcFilter, pids_by_type},
};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::Stat;

/// These constants come from `sys/proc.h` and `sys/proc_info.h`.
const ZOMBIE: u32 = 5;
const HAS_CALLED_EXEC: u32 = 0x4000;
const NO_DEVICE: u32 = u32::MAX;

/// Returns `None`. A process's start time is a date on macOS, so it tells boots apart by itself.
pub fn boot_id() -> Option<String> {
    None
}

pub fn stat(pid: u32) -> Option<Stat> {
    let info = pidinfo::<BSDInfo>(i32::try_from(pid).ok()?, 0).ok().filter(|info| info.pbi_status != ZOMBIE)?;
    let name: Vec<u8> = info.pbi_comm.iter().map(|byte| *byte as u8).take_while(|byte| *byte != 0).collect();
    Some(Stat {
        pid,
        parent: info.pbi_ppid,
        name: String::from_utf8_lossy(&name).into_owned(),
        start: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
        terminal: if info.e_tdev == NO_DEVICE { 0 } else { info.e_tdev as i32 },
        is_subshell: info.pbi_flags & HAS_CALLED_EXEC == 0,
        in_foreground: info.pbi_pgid == info.e_tpgid,
    })
}

fn look<T>(pid: u32, wanted: ProcessRefreshKind, take: impl FnOnce(&Process) -> Option<T>) -> Option<T> {
    let (mut system, pid) = (System::new(), Pid::from_u32(pid));
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    system.process(pid).and_then(take)
}

pub fn command_line(pid: u32) -> Vec<String> {
    let words =
        |process: &Process| Some(process.cmd().iter().map(|word| word.to_string_lossy().into_owned()).collect());
    look(pid, ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always), words).unwrap_or_default()
}

pub fn program(pid: u32) -> Option<PathBuf> {
    pidpath(i32::try_from(pid).ok()?).ok().map(PathBuf::from)
}

pub fn directory(pid: u32) -> Option<PathBuf> {
    look(pid, ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always), |process| process.cwd().map(PathBuf::from))
}

pub fn environment(pid: u32) -> Vec<String> {
    let entries =
        |process: &Process| Some(process.environ().iter().map(|it| it.to_string_lossy().into_owned()).collect());
    look(pid, ProcessRefreshKind::nothing().with_environ(UpdateKind::Always), entries).unwrap_or_default()
}

pub fn pids() -> Vec<u32> {
    pids_by_type(ProcFilter::All).unwrap_or_default()
}

pub fn pids_of_user(uid: u32) -> Vec<u32> {
    pids_by_type(ProcFilter::ByUID { uid }).unwrap_or_default()
}

/// Returns true, because macOS has no pid namespaces.
pub fn shares_our_pids(_pid: u32) -> bool {
    true
}

pub fn started_at(stat: &Stat) -> Option<SystemTime> {
    Some(SystemTime::UNIX_EPOCH + Duration::from_micros(stat.start))
}
