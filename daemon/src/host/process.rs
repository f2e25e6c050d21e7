//! Who a process is, from `/proc`.

use std::{fs, sync::LazyLock};

use procfs::{
    FromRead,
    process::{Stat, StatFlags},
};
use uuid::Uuid;

use crate::rules::peers::Process;

const MAX_ANCESTORS: usize = 64;
/// What a provider may put between itself and a hook.
const SHELLS: [&str; 5] = ["sh", "dash", "bash", "zsh", "fish"];

static BOOT: LazyLock<Uuid> = LazyLock::new(|| {
    procfs::sys::kernel::random::boot_id().ok().and_then(|id| id.trim().parse().ok()).unwrap_or_default()
});

#[derive(Clone, Debug)]
pub struct Running {
    pub process: Process,
    pub name: String,
    parent: u32,
    /// The device number of its controlling terminal, or 0.
    terminal: i32,
    /// Forked and never given another program, as a shell's `$(…)` is.
    is_subshell: bool,
}

/// `None` for a pid that is free or a zombie's.
pub fn find(pid: u32) -> Option<Running> {
    let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok().filter(|stat| !matches!(stat.state, 'Z' | 'X'))?;
    let process = Process { boot: *BOOT, pid, start: stat.starttime };
    let is_subshell = stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0;
    Some(Running { process, is_subshell, name: stat.comm, parent: stat.ppid as u32, terminal: stat.tty_nr })
}

pub fn is_running(process: Process) -> bool {
    find(process.pid).is_some_and(|running| running.process == process)
}

/// The process, then its ancestors. Each is read only when it is asked for.
pub fn lineage(pid: u32) -> impl Iterator<Item = Running> {
    let mut next = Some(pid);
    let step = move || find(next.take()?).inspect(|running| next = Some(running.parent));
    std::iter::from_fn(step).take(MAX_ANCESTORS)
}

/// The agent CLI that ran the hook with this pid: the ancestor that it says it is, else the hook's parent behind
/// any shell, if that has the provider's name.
pub fn provider_of_hook(hook_pid: u32, provider: &str, claimed_pid: Option<u32>) -> Option<Process> {
    let mut ancestors = lineage(hook_pid).skip(1);
    let mut behind_shells_only = true;
    let is_provider = |ancestor: &Running| {
        let by_name = behind_shells_only && ancestor.name.split('.').next() == Some(provider);
        behind_shells_only &= SHELLS.contains(&ancestor.name.as_str());
        by_name || claimed_pid == Some(ancestor.process.pid)
    };
    ancestors.find(is_provider).map(|ancestor| ancestor.process)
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
