//! Chooses the daemon and the project that a command is for.

use std::{
    io,
    path::Path,
    process::{Command, Stdio},
};

use hcc_platform::{data_dir::DataDir, locate::Ancestry, process, process::Stat};
use hcc_proto::{Result, pb};

use crate::{ancestors::Running, caller::Roots, environment::variable, providers::PROVIDERS, remote::Remote};

/// The daemon that a command calls, and the project if one was named.
#[derive(Clone)]
pub struct Target {
    /// This host's data folder.
    pub home: DataDir,
    /// The remote daemon, or `None` for this host's.
    pub remote: Option<Remote>,
    /// The name or id of the project, if one was named.
    pub project: Option<String>,
}

impl Target {
    pub fn local(home: DataDir) -> Self {
        Self { home, remote: None, project: None }
    }

    pub fn from_env() -> Result<Self> {
        Self::select(None, None)
    }

    /// Chooses the target from `--context` and `--project`, or else from the environment and the saved contexts.
    pub fn select(context: Option<&str>, project: Option<String>) -> Result<Self> {
        let home = DataDir::from_env()?;
        let remote = Remote::selected(&home, context)?;
        let project = project.or_else(|| variable("HCC_PROJECT")).or_else(|| remote.as_ref()?.project.clone());
        Ok(Self { home, remote, project })
    }

    /// Reads this host's registered project roots. Fails for a remote daemon or a named project, where any directory
    /// may be in a project.
    pub fn roots(&self) -> Roots {
        if self.remote.is_some() || self.project.is_some() {
            Err(io::ErrorKind::Unsupported.into())
        } else {
            self.home.read_roots()
        }
    }

    /// Returns `path` as it is sent to the daemon. For a remote daemon it is resolved first, since that cannot follow
    /// this host's symlinks.
    pub fn spelled(&self, cwd: &str, path: &str) -> String {
        let resolved = |_| hcc_platform::locate::resolve(&Path::new(cwd).join(path)).display().to_string();
        self.remote.as_ref().map_or(path.into(), resolved)
    }

    /// Adds the named project to `call`. For a remote daemon it also describes the caller's working tree, terminal and
    /// agent, which that daemon cannot see.
    pub fn complete(&self, call: pb::Call) -> pb::Call {
        let call = pb::Call { project: self.project.clone(), ..call };
        if self.remote.is_none() {
            return call;
        }
        let cwd = hcc_platform::locate::resolve(call.root.as_ref().unwrap_or(&call.cwd).as_ref());
        let ancestry = Ancestry::of(&cwd);
        let tree = &ancestry.default_root().tree;
        let origin = (ancestry.in_git && self.project.is_none()).then(|| origin_of(tree)).flatten().unwrap_or_default();
        let terminal =
            call.terminal.clone().or_else(|| process::terminal(&Vec::from_iter(process::lineage(std::process::id()))));
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        pb::Call {
            cwd: cwd.display().to_string(),
            checkout: Some(pb::Checkout { tree: tree.display().to_string(), origin, is_git: ancestry.in_git }),
            agent_process: agent_process(|it| {
                PROVIDERS.iter().any(|provider| provider.recognize(it).is_some_and(|host| !host.shared))
            }),
            terminal: Some(format!("{host}:{}", terminal.unwrap_or_default())),
            ..call
        }
    }
}

/// Names the nearest ancestor that `is_agent`, for a remote daemon. No other process on any host has that name.
pub fn agent_process(is_agent: impl Fn(&Running) -> bool) -> Option<String> {
    let mut ancestors = process::lineage(std::os::unix::process::parent_id());
    let Stat { pid, start, .. } = ancestors.find(|stat| is_agent(&stat.clone().into()))?;
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    Some(format!("{host}:{}:{pid}:{start}", process::boot_id().unwrap_or_default().trim()))
}

/// Returns the URL of the git remote `origin`, without any credentials that it holds.
fn origin_of(tree: &Path) -> Option<String> {
    let git = Command::new("git")
        .arg("-C")
        .arg(tree)
        .args(["config", "--get", "remote.origin.url"])
        .stdin(Stdio::null())
        .output();
    let url = String::from_utf8(git.ok()?.stdout).ok()?;
    Some(match url.trim().split_once("://") {
        Some((scheme, rest)) => {
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default())
        }
        None => url.trim().into(),
    })
}
