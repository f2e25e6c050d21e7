//! Peers' terminals, and what starting one does to the one that is there.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::domain::{ids::PeerId, peers::Process, time::WallTime};

/// These differ from one terminal or directory to the next, and no agent needs a restart for them.
const PASSING_VARIABLES: [&str; 12] = [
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

/// A tmux pane. Its id may come to mean another pane, but its process never does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pane {
    pub socket: PathBuf,
    pub id: String,
    pub process: Process,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terminal {
    pub id: Uuid,
    pub peer: PeerId,
    /// An agent's session has started in it, and has settled whose it is.
    pub has_had_session: bool,
    pub kind: String,
    pub role: Option<String>,
    pub command: String,
    pub cwd: String,
    pub pane: Pane,
    /// Of a terminal that hcc started, and so may kill: the digest of its environment.
    pub managed: Option<String>,
    /// Its user has told hcc to leave it alone.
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
    /// No agent has its keyboard.
    UnsupportedSessionKind,
    TargetBusy,
    /// Mail reaches it through its own channel, and keys are never needed.
    WokenInstead,
}

pub fn tmux_session(id: Uuid) -> String {
    format!("hcc-{}", id.simple())
}

/// The program and the names of its options. Every peer sees this, and a value may be a secret.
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

pub fn environment_digest(environment: &[Vec<u8>]) -> String {
    let lasting = |entry: &&Vec<u8>| !PASSING_VARIABLES.iter().any(|start| entry.starts_with(start.as_bytes()));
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
