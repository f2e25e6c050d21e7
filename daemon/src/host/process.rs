//! Identifies running processes and their ancestors.

use std::sync::LazyLock;

pub use hcc_platform::process::shares_our_pids;
use hcc_platform::process::{
    Stat, {self as system},
};
use uuid::Uuid;

use crate::domain::peers::Process;

static BOOT: LazyLock<Uuid> =
    LazyLock::new(|| system::boot_id().and_then(|id| id.trim().parse().ok()).unwrap_or_default());

/// A process that was running when it was looked up.
#[derive(Clone, Debug)]
pub struct Running {
    pub process: Process,
    stat: Stat,
}

impl From<Stat> for Running {
    fn from(stat: Stat) -> Self {
        Self { process: Process { boot: *BOOT, pid: stat.pid, start: stat.start }, stat }
    }
}

/// Looks up a pid. Returns `None` if it is unused or belongs to a zombie.
pub fn find(pid: u32) -> Option<Running> {
    system::stat(pid).map(Running::from)
}

pub fn is_running(process: Process) -> bool {
    find(process.pid).is_some_and(|running| running.process == process)
}

/// Returns the process and then its ancestors. Each is read only when the iterator reaches it.
pub fn lineage(pid: u32) -> impl Iterator<Item = Running> {
    system::lineage(pid).map(Running::from)
}

/// Whether keys typed into the terminal of `pane` go to `process`.
pub fn has_keyboard_of(process: Process, pane: Process) -> bool {
    let stat = |process: Process| find(process.pid).filter(|running| running.process == process).map(|it| it.stat);
    stat(process).zip(stat(pane)).is_some_and(|(own, pane)| own.in_foreground && own.terminal == pane.terminal)
}

/// Returns a label for the terminal that the first process of `lineage` runs in.
pub fn terminal(lineage: &[Running]) -> Option<String> {
    system::terminal(&Vec::from_iter(lineage.iter().map(|running| &running.stat)))
}
