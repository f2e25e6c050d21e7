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

pub struct Offspring {
    mark: String,
    /// The processes that were running at the last search, with their names.
    found: Vec<(Process, String)>,
}

impl Offspring {
    /// Returns the entry of the environment that a terminal's processes inherit.
    pub fn mark(terminal: Uuid) -> String {
        format!("HCC_TERMINAL={terminal}")
    }

    pub async fn of(terminal: Uuid, command: Process) -> Result<Self> {
        Self { mark: Self::mark(terminal), found: vec![(command, String::new())] }.searched().await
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
        Ok(self.searched().await?.found.iter().map(|(process, name)| format!("{name} (pid {})", process.pid)).collect())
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
        let belongs = |stat: &&system::Stat| {
            let lineage = std::iter::successors(Some(*stat), |child| all.get(&child.parent)).take(all.len());
            let lineage = Vec::from_iter(lineage.map(|it| it.pid));
            lineage.iter().any(|pid| roots.contains(pid)) && !lineage.contains(&std::process::id())
        };
        Self { found: all.values().filter(belongs).map(|stat| (id(stat), stat.name.clone())).collect(), ..self }
    }
}
