//! Looks up running processes, above all the ancestors of this one.

use std::path::Path;

use hcc_platform::{process, process::Stat};

const SHELLS: [&str; 5] = ["sh", "dash", "bash", "zsh", "fish"];

/// A process that was running when it was looked up.
pub struct Running {
    pub pid: u32,
    pub parent: u32,
    pub name: String,
}

impl From<Stat> for Running {
    fn from(Stat { pid, parent, name, .. }: Stat) -> Self {
        Self { pid, parent, name }
    }
}

impl Running {
    pub fn find(pid: u32) -> Option<Self> {
        process::stat(pid).map(Self::from)
    }

    /// Returns the command-line arguments, without the program's own name.
    pub fn arguments(&self) -> Vec<String> {
        process::arguments(self.pid)
    }

    /// Returns whether this is the program `name`, or Node.js with a script of that name or from the npm `package`.
    pub fn is_node_program(&self, name: &str, package: &str) -> bool {
        let is_it = |script: String| {
            Path::new(&script).file_stem().is_some_and(|stem| stem == name) || script.contains(&format!("/{package}/"))
        };
        let is_node = ["node", "MainThread"].iter().any(|name| self.name.starts_with(name));
        self.name == name
            || (is_node && self.arguments().into_iter().find(|it| !it.starts_with('-')).is_some_and(is_it))
    }

    pub fn is_shell(&self) -> bool {
        SHELLS.contains(&self.name.as_str())
    }

    /// Returns whether the executable is a shell. Unlike `is_shell`, this also matches a shell script, whose process
    /// has the script's name.
    pub fn is_shell_or_script(&self) -> bool {
        process::program(self.pid).is_some_and(|program| SHELLS.iter().any(|shell| program.ends_with(shell)))
    }
}

/// Returns the nearest ancestor that is not a shell.
pub fn launcher() -> Option<Running> {
    ancestors().find(|ancestor| !ancestor.is_shell())
}

/// Returns this process's ancestors, nearest first.
pub fn ancestors() -> impl Iterator<Item = Running> {
    process::lineage(std::os::unix::process::parent_id()).map(Running::from)
}

/// Waits until a process has exited.
pub async fn wait_for_exit(pid: u32) {
    let (sender, exited) = tokio::sync::oneshot::channel();
    // The runtime would wait for a blocking task before this program could end, but not for a thread.
    std::thread::spawn(move || {
        process::wait_for_exit(pid);
        sender.send(())
    });
    let _ = exited.await;
}
