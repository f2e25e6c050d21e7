//! Works out what a shell line would do to the files of registered projects. Nothing in the line is ever run.

mod arguments;
mod budget;
mod call;
mod file_commands;
mod find;
mod git_commands;
mod git_settings;
mod grammar;
mod line;
mod listings;
mod paths;
mod readers;
mod state;
mod words;
mod wrappers;

use std::path::{Path, PathBuf};

use hcc_platform::locate;
use hcc_proto::{limits, pb};

use self::line::ShellLine;
use crate::{caller, caller::Roots};

/// The most other directories that are reported for one line.
const MOST_DIRS: usize = 16;

/// Returns what `command` would do if it ran in `dir`. Returns `None` if it only reads, and runs no hccctl.
pub fn effects(command: &str, dir: &Path, roots: &Roots) -> Option<pb::ToolCall> {
    let line = ShellLine::parse(command, dir, true);
    // The system refuses a longer path. So would the daemon, which would leave the rest of the line unguarded.
    let is_usable = |path: &Path| path.as_os_str().len() <= limits::PATH.bytes;
    let is_in_project =
        |path: &Path| is_usable(path) && !path.starts_with("/dev") && caller::is_in_project(roots, path);
    let holds_a_project = |dir: &Path| {
        let resolved = locate::resolve(dir);
        is_usable(dir) && roots.iter().flatten().any(|root| root.starts_with(&resolved))
    };

    let mut call = git_commands::effects(&line, dir, Path::exists);
    call.git.retain(|effect| is_in_project(effect.dir.as_ref()) || holds_a_project(effect.dir.as_ref()));
    call.files = file_commands::effects(&line, &is_in_project);
    call.files.retain(|file| {
        is_in_project(file.path.as_ref())
            || (file.effect() == pb::Effect::Discard && holds_a_project(file.path.as_ref()))
    });
    let writers: Vec<_> = line.calls.iter().filter(|call| !readers::only_reads(call)).collect();
    let is_unknown = |redirect: &call::Redirect| redirect.target.is_none() || !redirect.dir.is_certain;
    call.may_write_anywhere = line.is_incomplete || !writers.is_empty() || line.redirects.iter().any(is_unknown);
    let mut dirs: Vec<PathBuf> =
        writers.iter().map(|call| git_commands::working_dir(call)).filter(|own| own != dir).collect();
    dirs.dedup();
    call.dirs = dirs.iter().filter(|dir| is_in_project(dir)).take(MOST_DIRS).map(|dir| paths::text(dir)).collect();

    // The daemon tells which subagent runs hccctl from the calls that are open.
    let own_commands: Vec<_> = line.calls.iter().filter(|call| call.program == "hccctl").collect();
    call.makes_a_commit |= own_commands.iter().any(|call| call.arguments.contains(&Some("commit".into())));
    (call.may_write_anywhere || !call.files.is_empty() || !own_commands.is_empty()).then_some(call)
}

/// Returns the files that `command` has printed in `dir`.
pub fn reads(command: &str, dir: &Path) -> Vec<String> {
    if !command.split(|letter: char| !letter.is_alphanumeric()).any(readers::may_print_files) {
        return Vec::new();
    }
    let line = ShellLine::parse(command, dir, false);
    line.calls.iter().flat_map(|call| readers::printed_files(call)).map(|path| paths::text(&path)).collect()
}
