//! Reads git's settings, for its aliases and for what else changes the meaning of a command.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use hcc_platform::locate;

use super::{
    arguments::{Word, is_among},
    call::Call,
    git_commands, paths,
    paths::Dir,
};

/// The usual commands, which no alias can replace. git is not asked about these.
const BUILT_IN: &str = "add am apply blame branch cat-file checkout cherry-pick clean clone commit config describe diff \
                        fetch grep init log ls-files merge merge-base mv pull push rebase reflog remote reset restore \
                        rev-list rev-parse revert rm show stash status submodule switch tag worktree";

/// What an alias stands for.
pub enum Alias {
    /// Another git command, with `git` in front.
    Words(Vec<Word>),
    /// A shell script, which git runs at the top of the working tree.
    Script { text: String, arguments: Vec<Word>, dir: Dir },
}

/// Runs a git command that only reads, and returns its output if it succeeds.
pub fn ask_git<'a>(dir: &Path, words: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let mut git = Command::new("git");
    // The fsmonitor is off because the agent chooses the directory, and that setting could name a program to run.
    git.args(["-c", "core.fsmonitor=false", "-c", "core.quotePath=false", "--no-optional-locks", "-C"]).arg(dir);
    let output = git.args(words).stdin(Stdio::null()).stderr(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
}

/// Whether the repository's own settings have a filter, which git would run to tell whether a file is modified.
pub fn has_own_filters(dir: &Path) -> bool {
    let listing = ask_git(dir, ["config", "--show-scope", "--name-only", "--list"]);
    let is_own_filter =
        |line: &str| !line.starts_with("global") && !line.starts_with("system") && line.contains("\tfilter.");
    listing.is_none_or(|listing| listing.lines().any(is_own_filter))
}

/// Returns the value of a setting for this call of git, in `dir`. One given with `-c` comes first.
pub fn setting(call: &Call, dir: &Dir, name: &str) -> Option<String> {
    let given = call.arguments.windows(2).rev().find_map(|pair| {
        let (key, value) = pair[1].as_ref().filter(|_| pair[0].as_deref() == Some("-c"))?.split_once('=')?;
        key.eq_ignore_ascii_case(name).then(|| value.to_owned())
    });
    given.or_else(|| Some(ask_git(&dir.path, ["config", "--get", name])?.trim_end().into()))
}

/// Returns what a call of git stands for, if its command is an alias.
pub fn resolve(call: &Call) -> Option<Alias> {
    let (mut dir, verb, rest) = git_commands::subcommand(call)?;
    if is_among(&verb, BUILT_IN) {
        return None;
    }
    let (value, arguments) = (setting(call, &dir, &format!("alias.{verb}"))?, Vec::from_iter(rest));
    if let Some(script) = value.strip_prefix('!') {
        dir.enter(&locate::git_top(&locate::resolve(&dir.path)).map(paths::text));
        let text = if arguments.is_empty() { script.into() } else { format!("{script} \"$@\"") };
        return Some(Alias::Script { text, arguments, dir });
    }
    let options = call.arguments[..call.arguments.len() - arguments.len() - 1].iter().cloned();
    let words = [Some("git".into())].into_iter().chain(options).chain(shlex::split(&value)?.into_iter().map(Some));
    Some(Alias::Words(words.chain(arguments).collect()))
}
