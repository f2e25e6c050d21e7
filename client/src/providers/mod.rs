//! The agent CLIs that hcc hooks into. A provider translates its own events and answers; it decides nothing.

mod claude;
mod hook_entries;
pub mod settings;

use std::path::PathBuf;

use hcc_proto::pb;
use serde_json::Value;

pub const PROVIDERS: [&dyn Provider; 1] = [&claude::Claude];

/// A hook's input, in hcc's terms.
#[derive(Debug, PartialEq)]
pub struct Event {
    pub moment: pb::Moment,
    /// The provider's name for it, which its answer must repeat.
    pub name: String,
    pub session_id: String,
    pub cwd: Option<String>,
    pub paths: Vec<String>,
    /// Whether the hook's output reaches the session's main model.
    pub reaches_model: bool,
}

/// An event to hook, and the tools to hook it for.
pub struct Subscription {
    pub event: &'static str,
    pub matcher: Option<&'static str>,
}

pub trait Provider: Sync {
    /// Its command, and the kind of its peers.
    fn name(&self) -> &'static str;
    fn title(&self) -> &'static str;
    /// Holds the session id in the agent's shell.
    fn session_variable(&self) -> &'static str;

    /// The user's settings file.
    fn settings_path(&self) -> Option<PathBuf>;
    fn subscriptions(&self) -> &'static [Subscription];

    /// `None` for an event that is no concern of hcc's.
    fn parse(&self, input: &[u8]) -> serde_json::Result<Option<Event>>;
    /// Its own process, as a hook's environment gives it.
    fn pid(&self) -> Option<u32>;
    /// Where the session started, as a hook's environment gives it.
    fn project_dir(&self) -> Option<String>;
    /// What the hook prints. Never an approval: that would skip the user's own permission prompt.
    fn answer(&self, event: &Event, verdict: &pb::Verdict) -> Option<Value>;
    /// What the hook prints to show `text` to the user and change nothing.
    fn notice(&self, text: &str) -> Value;

    fn is_present(&self) -> bool {
        which::which(self.name()).is_ok()
            || self.settings_path().is_some_and(|path| path.parent().is_some_and(|dir| dir.exists()))
    }
}
