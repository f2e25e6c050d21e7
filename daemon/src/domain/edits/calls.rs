//! Tracks the tool calls that are open: from the hook before a tool until the hook after it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::domain::{
    edits::{AgentId, Edit, Effect, authors::OpenCall},
    ids::PeerId,
    time::WallTime,
};

/// A call that has not reported its end after this long counts as closed.
pub const CALL_MS: i64 = 600_000;
/// The tool names under which an undo and a restore are recorded.
pub const RECOVERY_TOOLS: [&str; 2] = ["change undo", "change restore"];

/// A point in the order of events. Two hooks can come in the same millisecond, so this is a counter.
pub type Tick = u64;

/// What a call means to do to a file, or to everything in a directory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    pub effect: Effect,
    /// A piece of the text that an edit tool writes.
    pub excerpt: Option<String>,
    /// Whether the guard let it pass only because it was repeated or overridden.
    pub is_forced: bool,
}

impl Target {
    pub fn new(effect: Effect) -> Self {
        Self { effect, excerpt: None, is_forced: false }
    }
}

/// One call of a tool that can write.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolCall {
    /// Pairs the call's two hooks. It is unique for one agent.
    pub id: String,
    /// This is `None` for a person's undo or restore.
    pub agent: Option<AgentId>,
    pub peer: PeerId,
    pub task: Option<Uuid>,
    pub tool: String,
    pub command: Option<String>,
    /// The working trees that the call may change.
    pub trees: Vec<PathBuf>,
    /// The targets by absolute path. They are stored as a list, since a path need not be text.
    #[serde(with = "as_list")]
    pub targets: BTreeMap<PathBuf, Target>,
    /// The files that it has claimed, each with its project's root.
    #[serde(skip)]
    pub claimed: Vec<(PathBuf, Edit)>,
    /// Whether it may also write files that it does not name, as a script does.
    pub may_write_anywhere: bool,
    pub makes_a_commit: bool,
    pub makes_a_stash: bool,
    pub opened_at: WallTime,
}

impl ToolCall {
    /// Returns the target for the file at `path`, or for a directory above it.
    pub fn target(&self, path: &Path) -> Option<&Target> {
        path.ancestors().find_map(|above| self.targets.get(above))
    }

    pub fn is_recovery(&self) -> bool {
        RECOVERY_TOOLS.contains(&self.tool.as_str())
    }
}

mod as_list {
    use std::ffi::OsString;

    use serde::{Deserializer, Serializer};

    use super::*;

    pub fn serialize<S: Serializer>(targets: &BTreeMap<PathBuf, Target>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(targets.iter().map(|(path, target)| (path.as_os_str(), target)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<PathBuf, Target>, D::Error> {
        let targets = Vec::<(OsString, Target)>::deserialize(from)?;
        Ok(targets.into_iter().map(|(path, target)| (path.into(), target)).collect())
    }
}

struct Entry {
    call: Arc<ToolCall>,
    opened: Tick,
    ended: Option<Tick>,
    /// Whether the changes from before the call were recorded by the time that it opened.
    opened_cleanly: bool,
    /// Whether it may not have run at all lately: it was closed without its own hook, or it dates from before a
    /// restart, which its second hook may have missed.
    is_unconfirmed: bool,
    /// The trees that it turned out to concern, besides its own.
    more_trees: Vec<PathBuf>,
}

/// The open calls of all agents. A call that has ended stays until its changes are recorded.
#[derive(Default)]
pub struct Calls {
    entries: Vec<Entry>,
    clock: Tick,
}

impl Calls {
    pub fn tick(&mut self) -> Tick {
        self.clock += 1;
        self.clock
    }

    /// Opens a call. A hook that is sent again replaces its earlier call.
    pub fn open(&mut self, call: Arc<ToolCall>, opened_cleanly: bool) {
        self.entries.retain(|old| old.ended.is_some() || old.call.id != call.id || old.call.agent != call.agent);
        let opened = self.tick();
        self.entries.push(Entry {
            call,
            opened,
            ended: None,
            opened_cleanly,
            is_unconfirmed: false,
            more_trees: Vec::new(),
        });
    }

    /// Opens a call that was open when the daemon last stored its calls.
    pub fn reopen(&mut self, call: Arc<ToolCall>) {
        self.open(call, true);
        if let Some(entry) = self.entries.last_mut() {
            entry.is_unconfirmed = true;
        }
    }

    /// Ends the open calls that `selects` picks, and returns them. `has_run` is true if their own hook reported that.
    pub fn end(&mut self, has_run: bool, selects: impl Fn(&ToolCall) -> bool) -> Vec<Arc<ToolCall>> {
        let now = self.tick();
        let open = self.entries.iter_mut().filter(|entry| entry.ended.is_none() && selects(&entry.call));
        open.map(|entry| {
            entry.ended = Some(now);
            entry.is_unconfirmed = !has_run;
            entry.call.clone()
        })
        .collect()
    }

    /// Makes `call` count for the changes in `tree` too.
    pub fn extend_to(&mut self, call: &Arc<ToolCall>, tree: &Path) {
        for entry in self.entries.iter_mut().filter(|entry| Arc::ptr_eq(call, &entry.call)) {
            entry.more_trees.push(tree.into());
        }
    }

    /// Forgets calls that have ended, once their changes are recorded.
    pub fn forget(&mut self, recorded: &[Arc<ToolCall>]) {
        self.entries.retain(|entry| !recorded.iter().any(|call| Arc::ptr_eq(call, &entry.call)));
    }

    /// Forgets the calls that have been open for over [`CALL_MS`].
    pub fn expire(&mut self, now: WallTime) {
        self.entries.retain(|entry| entry.ended.is_some() || now - entry.call.opened_at <= CALL_MS);
    }

    /// Returns the calls that have not ended, oldest first.
    pub fn still_open(&self) -> impl Iterator<Item = &Arc<ToolCall>> {
        self.entries.iter().filter(|entry| entry.ended.is_none()).map(|entry| &entry.call)
    }

    /// Returns the calls that can have made the changes in `tree` which a look that began at `began` finds. The
    /// previous look began at `since`.
    pub fn during(&self, tree: &Path, since: Tick, began: Tick) -> Vec<OpenCall> {
        let was_open = |entry: &&Entry| {
            entry.ended.is_none_or(|ended| ended > since)
                && entry.call.trees.iter().chain(&entry.more_trees).any(|own| own == tree)
        };
        let described = |entry: &Entry| OpenCall {
            call: entry.call.clone(),
            is_doubtful: entry.is_unconfirmed
                || entry.opened > began
                || (!entry.opened_cleanly && entry.opened > since),
        };
        self.entries.iter().filter(was_open).map(described).collect()
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::domain::{edits::tests::agent, time::tests::wall};

    pub fn call(peer: &str) -> ToolCall {
        ToolCall { agent: Some(agent(peer, None)), peer: peer.into(), trees: vec!["/".into()], ..ToolCall::default() }
    }

    #[test]
    fn a_call_counts_until_one_look_after_its_end_and_is_doubted_if_a_look_overlaps_its_start() {
        let mut calls = Calls::default();
        let doubts = |calls: &Calls, since, began| {
            Vec::from_iter(calls.during(Path::new("/"), since, began).iter().map(|open| open.is_doubtful))
        };
        let first = calls.tick();
        calls.open(call("a").into(), true);
        calls.open(call("b").into(), false);
        assert_eq!(doubts(&calls, 0, first), [true, true]);
        let second = calls.tick();
        assert_eq!(doubts(&calls, first, second), [false, true]);
        calls.end(true, |call| call.peer == "a");
        let third = calls.tick();
        assert_eq!(doubts(&calls, second, third), [false, false]);
        assert_eq!(doubts(&calls, third, third + 1), [false]);
        calls.expire(wall(CALL_MS + 1));
        assert_eq!(calls.still_open().count(), 0);
    }
}
