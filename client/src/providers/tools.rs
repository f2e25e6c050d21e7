//! Describes a provider's tool calls in hcc's terms.

use std::{cmp::Reverse, collections::HashSet};

use hcc_proto::{pb, pb::Effect};

/// The most bytes of an edit's new text that the daemon is told.
const EXCERPT_BYTES: usize = 200;
/// How many of the longest new lines are tried as the excerpt.
const LINES_TRIED: usize = 8;

/// One call of a tool.
#[derive(Debug, PartialEq)]
pub struct Tool {
    /// Pairs the hooks before and after the call.
    pub id: String,
    pub name: String,
    pub action: Action,
}

/// What a tool does.
#[derive(Debug, PartialEq)]
pub enum Action {
    Edit(Vec<pb::FileEffect>),
    Shell(ShellCall),
    /// It shows these files to the model.
    Read(Vec<String>),
    /// It writes no file.
    Harmless,
    /// It takes or releases locks through hcc's MCP server.
    Lock,
    /// It may write any file.
    Unknown,
}

impl Action {
    /// Returns the shell line or the files that a person is asked to allow.
    pub fn subject(&self) -> Option<String> {
        match self {
            Self::Edit(files) => Some(Vec::from_iter(files.iter().map(|file| file.path.as_str())).join(", ")),
            Self::Shell(shell) => Some(shell.command.clone()),
            Self::Read(files) => Some(files.join(", ")),
            Self::Harmless | Self::Lock | Self::Unknown => None,
        }
    }
}

/// The input of a provider's shell tool.
#[derive(Debug, PartialEq)]
pub struct ShellCall {
    pub command: String,
    /// The directory that it runs in, if that is not the event's `cwd`.
    pub dir_path: Option<String>,
}

/// Describes an edit that puts `new` text in the place of `old` in the file at `path`.
pub fn edit(path: String, effect: Effect, old: &str, new: &str) -> pb::FileEffect {
    let old_lines: HashSet<_> = old.lines().map(str::trim).collect();
    let is_added = |line: &&str| !old_lines.contains(line) && line.contains(char::is_alphanumeric);
    let mut added: Vec<_> = new.lines().map(str::trim).filter(is_added).collect();
    added.sort_by_key(|line| Reverse(line.len()));
    // A line that was only shortened is in the old text too, and would prove nothing.
    let starts = added.iter().take(LINES_TRIED).map(|line| &line[..line.floor_char_boundary(EXCERPT_BYTES)]);
    let excerpt = starts.map(String::from).find(|start| !old.contains(start));
    pb::FileEffect { path, effect: effect.into(), excerpt, ..pb::FileEffect::default() }
}

/// Describes a write of a whole file. Before the write, its excerpt is a line that the file does not have yet.
pub fn write(path: String, content: &str, is_before: bool) -> pb::FileEffect {
    let is_small_file = || std::fs::metadata(&path).is_ok_and(|found| found.is_file() && found.len() < 1 << 20);
    let old = (is_before && is_small_file()).then(|| std::fs::read_to_string(&path).ok()).flatten();
    edit(path, Effect::Replace, &old.unwrap_or_default(), content)
}
