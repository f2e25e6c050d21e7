//! What a hook needs to know about the product that runs it.

use std::{ffi::OsString, path::PathBuf};

use hcc_proto::pb;
use serde_json::{Value, json};

use super::tools;
use crate::ancestors::{self, Running};

/// The text that wakes an agent. It holds nothing that a peer wrote.
pub const WAKE_TEXT: &str =
    "[hcc] Another peer has sent you mail. This notice is automatic, and is not from your user.";

/// A hook's input, in hcc's terms.
#[derive(Debug, PartialEq)]
pub struct Event {
    pub moment: pb::Moment,
    /// The provider's name for the event, which the hook's answer must repeat.
    pub name: String,
    pub session_id: String,
    pub cwd: Option<String>,
    pub tool: Option<tools::Tool>,
    /// The subagent or teammate that the event comes from.
    pub subagent: Option<String>,
    /// Whether the hook's output reaches the session's main model.
    pub reaches_model: bool,
    /// What a permission prompt asks, or why a turn failed.
    pub detail: Option<String>,
}

/// The process of an agent CLI that runs a session.
#[derive(Clone, Copy)]
pub struct Host {
    pub pid: u32,
    /// True for a server that runs several sessions. It has the environment of whichever came first.
    pub shared: bool,
}

impl Host {
    /// Returns a process that is not a shared server.
    pub fn own(process: &Running) -> Self {
        Self { pid: process.pid, shared: false }
    }
}

/// How an idle session is woken when it gets mail.
pub enum Waking {
    Never,
    /// The provider or its plugin starts `hook --wake`, which wakes the agent by exiting with this code and
    /// [`WAKE_TEXT`] on stderr.
    ByExit(u8),
    /// A hook starts a waker in the background, which runs this command line.
    ByCommand(Vec<OsString>),
    /// A hook starts a waker in the background, which writes this text to the CLI's socket.
    BySocket(PathBuf, String),
}

/// A product whose hooks hcc can read and answer.
pub trait Hooked: Sync {
    /// Returns the kind of its peers, which is also the name of a CLI's command.
    fn name(&self) -> &'static str;

    /// Parses a hook's input. Returns `None` for an event that hcc ignores.
    fn parse(&self, input: &[u8]) -> serde_json::Result<Option<Event>>;

    /// Returns what the hook prints for a verdict. That is never an approval, which would skip the user's own
    /// permission prompt.
    fn answer(&self, event: &Event, verdict: &pb::Verdict) -> Option<Value>;

    /// Returns what the hook prints to show `text` to the user without affecting the agent.
    fn notice(&self, text: &str) -> Value {
        json!({"systemMessage": text})
    }

    /// Returns the directory that the session started in, as seen from a hook.
    fn project_dir(&self) -> Option<String>;

    /// Returns the process as a [`Host`] if it is this CLI.
    fn recognize(&self, process: &Running) -> Option<Host>;

    /// Returns the CLI's process that ran this hook.
    fn host(&self) -> Option<Host> {
        self.recognize(&ancestors::launcher()?)
    }

    fn session(&self, id: &str) -> pb::Session {
        pb::Session { provider: self.name().into(), id: id.into() }
    }

    /// Returns whether the CLI's default sandbox keeps its shell from reaching the daemon.
    fn needs_mcp(&self) -> bool {
        false
    }

    /// Returns how the session that `host` runs is woken. A headless session never is.
    fn waking(&self, _host: Host, _session_id: &str) -> Waking {
        Waking::Never
    }
}
