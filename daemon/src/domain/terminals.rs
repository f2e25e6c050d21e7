//! Describes the tmux terminals in which peers run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::domain::{ids::PeerId, peers::Process, time::WallTime};

/// The prefixes of environment entries that differ from one terminal or directory to the next. No agent needs a restart
/// when they change.
const VOLATILE_VARIABLES: [&str; 12] = [
    "_=",
    "PWD=",
    "OLDPWD=",
    "SHLVL=",
    "TERM",
    "TMUX",
    "SSH_",
    "COLUMNS=",
    "LINES=",
    "WINDOWID=",
    "GPG_TTY=",
    "XDG_SESSION_",
];

/// A tmux pane. tmux may reuse its id for another pane, so its process is what identifies it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pane {
    pub socket: PathBuf,
    pub id: String,
    pub process: Process,
}

/// A tmux pane in which a peer runs. hcc either started it or was attached to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terminal {
    pub id: Uuid,
    pub peer: PeerId,
    /// Whether an agent's session has started in the terminal, which settles the peer that it belongs to.
    pub has_had_session: bool,
    pub kind: String,
    pub role: Option<String>,
    pub command: String,
    pub cwd: String,
    pub pane: Pane,
    /// The digest of the terminal's environment. It is set only if hcc started the terminal, and so may kill it.
    pub managed: Option<String>,
    /// Whether the user has told hcc to leave the terminal alone.
    pub detached: bool,
    #[serde(rename = "created_ms")]
    pub created_at: WallTime,
    #[serde(rename = "exited_ms")]
    pub exited_at: Option<WallTime>,
}

impl Terminal {
    pub fn status(&self) -> &'static str {
        match self.exited_at {
            Some(_) => "exited",
            None if self.detached => "detached",
            None => "running",
        }
    }
}

/// Why mail was not typed into a terminal.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Skipped {
    SessionNotRunning,
    /// No agent is known to be running in the terminal.
    UnsupportedSessionKind,
    TargetBusy,
    /// A waker process delivers the agent's mail, so typing is not needed.
    WokenInstead,
}

/// Returns the name of the tmux session for a terminal that hcc started.
pub fn tmux_session(id: Uuid) -> String {
    format!("hcc-{}", id.simple())
}

/// Returns the program and the names of its options. Values are hidden, because every peer sees this text and a value
/// may be a secret.
pub fn shown_command(argv: &[Vec<u8>]) -> String {
    let word = |(place, word): (usize, &Vec<u8>)| match String::from_utf8_lossy(word) {
        word if place == 0 => word.into_owned(),
        word if word.starts_with('-') && !word.contains(char::is_whitespace) => {
            word.split('=').next().unwrap_or_default().into()
        }
        _ => "…".into(),
    };
    argv.iter().enumerate().map(word).collect::<Vec<_>>().join(" ")
}

/// Hashes an environment, ignoring its order and the variables that vary between terminals.
pub fn environment_digest(environment: &[Vec<u8>]) -> String {
    let lasting = |entry: &&Vec<u8>| !VOLATILE_VARIABLES.iter().any(|start| entry.starts_with(start.as_bytes()));
    let mut entries: Vec<&[u8]> = environment.iter().filter(lasting).map(Vec::as_slice).collect();
    entries.sort();
    sha1_smol::Sha1::from(entries.join(&0)).digest().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_ignores_order_and_what_changes_with_the_terminal() {
        let digest = |entries: &[&str]| {
            environment_digest(&entries.iter().map(|entry| entry.as_bytes().to_vec()).collect::<Vec<_>>())
        };
        assert_eq!(digest(&["A=1", "B=2", "PWD=/x"]), digest(&["TMUX_PANE=%1", "B=2", "A=1"]));
        assert_ne!(digest(&["A=1", "B=2"]), digest(&["A=1", "B=3"]));
    }
}
