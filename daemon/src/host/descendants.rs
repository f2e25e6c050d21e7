//! Finds and ends the processes that a managed terminal's command has started, also those that have left it.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use hcc_platform::process as system;
use hcc_proto::{Failure, Result};
use rustix::process::Signal;
use uuid::Uuid;

use crate::{
    domain::peers::Process,
    host::{exits, process, process::Running},
};

/// How long they get to exit after each signal.
const EXIT_WITHIN: Duration = Duration::from_secs(2);
/// Servers that a person may have come to use although an agent started them. They stay, with all below them.
const SHARED_SERVERS: [&str; 6] = ["tmux", "tmux: server", "screen", "zellij", "emacs", "code"];

pub struct Descendants {
    mark: String,
    /// The processes that were running at the last search, with their names.
    found: Vec<(Process, String)>,
    /// The shared servers, which are not in `found`.
    spared: Vec<(Process, String)>,
}

impl Descendants {
    /// Returns the entry of the environment that a terminal's processes inherit.
    pub fn mark(terminal: Uuid) -> String {
        format!("HCC_TERMINAL={terminal}")
    }

    pub async fn of(terminal: Uuid, command: Process) -> Result<Self> {
        Self { mark: Self::mark(terminal), found: vec![(command, String::new())], spared: Vec::new() }.searched().await
    }

    /// Ends them, and returns the names of those that still run.
    pub async fn end(mut self) -> Result<Vec<String>> {
        // The last round is for any that were started during the one before.
        for signal in [Signal::TERM, Signal::KILL, Signal::KILL] {
            self = self.searched().await?;
            self.found.iter().for_each(|(process, _)| exits::signal(*process, signal));
            let _ = tokio::time::timeout(EXIT_WITHIN, async {
                while self.found.iter().any(|(process, _)| process::is_running(*process)) {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            })
            .await;
        }
        let Self { found, spared, .. } = self.searched().await?;
        Ok(found.iter().chain(&spared).map(|(process, name)| format!("{name} (pid {})", process.pid)).collect())
    }

    async fn searched(self) -> Result<Self> {
        tokio::task::spawn_blocking(move || self.search())
            .await
            .map_err(|error| Failure::io("the list of processes", error))
    }

    /// Finds the processes that have the mark or were found before, and all below them. The daemon may be among them,
    /// if the agent's hook has started it, and is left out with all below it.
    fn search(self) -> Self {
        let all: HashMap<_, _> = system::pids().into_iter().filter_map(|pid| Some((pid, system::stat(pid)?))).collect();
        let id = |stat: &system::Stat| Running::from(stat.clone()).process;
        let is_root = |stat: &&system::Stat| {
            self.found.iter().any(|(known, _)| *known == id(stat)) || system::environment(stat.pid).contains(&self.mark)
        };
        let roots: HashSet<_> = all.values().filter(is_root).map(|stat| stat.pid).collect();
        let (mut found, mut spared) = (Vec::new(), Vec::new());
        for stat in all.values() {
            let lineage = Vec::from_iter(std::iter::successors(Some(stat), |it| all.get(&it.parent)).take(all.len()));
            if lineage.iter().any(|it| it.pid == std::process::id()) {
                continue;
            }
            let Some(root) = lineage.iter().rposition(|it| roots.contains(&it.pid)) else { continue };
            match lineage[..=root].iter().rposition(|it| SHARED_SERVERS.contains(&it.name.as_str())) {
                None => found.push((id(stat), stat.name.clone())),
                Some(0) => spared.push((id(stat), stat.name.clone())),
                Some(_) => {}
            }
        }
        Self { found, spared, ..self }
    }
}
