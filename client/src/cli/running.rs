//! Finds the agent CLIs that run on this host, and those among them whose edits are not guarded.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use hcc_platform::{locate::Ancestry, process};
use hcc_proto::{Result, pb};

use crate::{
    ancestors::Running,
    environment::variable,
    ops::client::{ALL, Client},
    providers::{Obstacle, PROVIDERS, Provider},
};

/// How far off a process's start time may be.
const START_PRECISION: Duration = Duration::from_secs(2);

/// An agent that works in the project, and whose hooks do not run.
#[derive(serde::Serialize)]
pub struct Unguarded {
    pub kind: &'static str,
    pub pid: u32,
    pub cause: String,
    pub fix: String,
}

/// Returns this user's running agent CLIs, each with its working directory. Shared servers are left out.
pub fn agents() -> Vec<(&'static dyn Provider, Running, PathBuf)> {
    let agent = |pid| {
        let process = Running::find(pid)?;
        let provider =
            PROVIDERS.into_iter().find(|provider| provider.recognize(&process).is_some_and(|host| !host.shared))?;
        Some((provider, process, hcc_platform::process::directory(pid)?))
    };
    let mut agents: Vec<_> = hcc_platform::process::pids_of_user(rustix::process::geteuid().as_raw())
        .into_iter()
        .filter_map(agent)
        .collect();
    // If a CLI has started itself again as a child, as Gemini does, only the child counts.
    let wrappers: Vec<_> = agents.iter().map(|(provider, process, _)| (provider.name(), process.parent)).collect();
    agents.retain(|(provider, process, _)| !wrappers.contains(&(provider.name(), process.pid)));
    agents
}

/// Returns the agents in the caller's project that have sent no hook, and have a reason not to. Some CLIs send their
/// first hook only at their first prompt.
pub async fn unguarded(client: &mut Client) -> Result<Vec<Unguarded>> {
    let Ok(roots) = client.connection.target.roots() else { return Ok(Vec::new()) };
    let root_of = |dir: &Path| Some(Ancestry::of(dir).nearest(|root| roots.contains(root))?.root.clone());
    let mut found = Vec::new();
    for (provider, process, dir) in agents() {
        let Some((root, Obstacle { problem, fix })) =
            root_of(&dir).and_then(|root| Some((root, obstacle(provider, &process, &dir)?)))
        else {
            continue;
        };
        found.push((root, Unguarded { kind: provider.name(), pid: process.pid, cause: problem, fix }));
    }
    if found.is_empty() {
        return Ok(Vec::new());
    }
    let own_root = PathBuf::from(client.call(pb::IdentifyRequest::default()).await?.root);
    let peers = client.list(pb::ListPeersRequest { only_active: true, ..Default::default() }, ALL).await?.rows;
    let has_hooks = |pid| peers.iter().any(|peer| peer.pid == Some(pid) && peer.session_id.is_some());
    found.retain(|(root, agent)| Some(root) == root_of(&own_root).as_ref() && !has_hooks(agent.pid));
    Ok(found.into_iter().map(|(_, agent)| agent).collect())
}

/// Returns what keeps a process from running hcc's hooks, as far as it and its settings tell.
fn obstacle(provider: &'static dyn Provider, agent: &Running, dir: &Path) -> Option<Obstacle> {
    let entries = process::environment(agent.pid);
    let environment = |name: &str| {
        let own = || entries.iter().find_map(|entry| entry.strip_prefix(name)?.strip_prefix('=')).map(String::from);
        // A program that sets its title may have overwritten its environment.
        if entries.iter().any(|entry| entry.starts_with("PATH=")) {
            own().filter(|it| !it.is_empty())
        } else {
            variable(name)
        }
    };
    let folder = dir.join(provider.folder_in(&environment)?);
    let hooks = provider.settings(&folder, "hccctl").swap_remove(0);
    let found = |problem: String, fix: &str| Some(Obstacle { problem, fix: fix.into() });
    let started = process::stat(agent.pid).and_then(|stat| process::started_at(&stat));
    let changed = hooks.path.metadata().and_then(|file| file.modified()).ok();
    if let Some(switch) = provider.switched_off(&agent.arguments(), &environment) {
        Some(switch)
    } else if !hooks.is_present() {
        found(
            format!("{} has no hooks of hcc's", hooks.path.display()),
            "run `hccctl up` with its variables, and restart it",
        )
    } else if !provider.reloads_hooks()
        && started.zip(changed).is_some_and(|(started, changed)| started + START_PRECISION < changed)
    {
        found(format!("it has sent no hook, and is older than {}", hooks.path.display()), "restart it")
    } else {
        provider.obstacle(&folder, dir)
    }
}
