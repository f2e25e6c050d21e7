//! Sums up what a shell tool's line would do to the files of registered projects.

use std::path::{Path, PathBuf};

use hcc_platform::locate;
use hcc_proto::pb;

use super::{file_commands, git_commands, shell_line};
use crate::{caller, caller::Roots, providers::ShellCall};

#[derive(Default)]
pub struct ShellEffects {
    pub discards: Vec<pb::Discard>,
    pub writes: Vec<String>,
    pub removals: Vec<String>,
}

impl ShellEffects {
    pub fn of(shell: &ShellCall, cwd: &str, roots: &Roots) -> Self {
        let dir = Path::new(cwd).join(shell.dir_path.as_deref().unwrap_or(""));
        let line = shell_line::parse(&shell.command, &dir, &file_commands::PROGRAMS);
        let is_in_project = |path: &Path| path != "/dev/null" && caller::is_in_project(roots, path);
        let holds_a_project = |dir: &Path| {
            let dir = locate::resolve(dir);
            roots.iter().flatten().any(|root| root.starts_with(&dir))
        };

        let mut discards = git_commands::discards(&line, &dir, Path::exists);
        discards.retain(|discard| is_in_project(discard.dir.as_ref()));
        let mut changes = file_commands::changes(&line, &is_in_project);
        changes.written.retain(|file| is_in_project(file));
        changes.removed.retain(|path| is_in_project(path) || holds_a_project(path));
        let texts = |paths: Vec<PathBuf>| paths.iter().map(|path| path.to_string_lossy().into()).collect();
        Self { discards, writes: texts(changes.written), removals: texts(changes.removed) }
    }

    pub fn is_empty(&self) -> bool {
        self.discards.is_empty() && self.writes.is_empty() && self.removals.is_empty()
    }
}
