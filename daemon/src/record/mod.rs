//! The record of changes: what each file in the agents' working trees held at each hook, and who changed it.
//!
//! It works outside the engine and has its own database. Each [`tree::Tree`] has a [`recorder::Recorder`], which looks
//! at the tree when a hook or a command asks. One *look* has three steps:
//!
//! 1. [`scanner`] makes a *survey*, which lists the files that may have changed.
//! 2. [`reader`] reads them. One file's content, with what git knows of it, is a *sighting*.
//! 3. [`files`] compares each sighting with the file's state, and stores the change.

pub mod files;
pub mod history;
mod reader;
pub mod recorder;
mod scanner;
pub mod tree;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, Once, PoisonError},
};

use hcc_platform::data_dir::DataDir;
use hcc_proto::Result;

use crate::{
    config::ChangesConfig,
    domain::edits::{
        AgentId,
        activity::{Agent, Agents},
        calls::{Calls, ToolCall},
    },
    record::tree::{Location, Tree},
    store::changes::{ChangeStore, read, write},
};

const ACTIVITY_MEMO: &str = "activity";

/// The agents and their open calls. The guard keeps it even when no changes are recorded.
#[derive(Default)]
pub struct Activity {
    pub agents: Agents,
    pub calls: Calls,
}

/// What the recorders of all trees share.
pub struct Context {
    pub settings: ChangesConfig,
    pub store: Arc<ChangeStore>,
    activity: Mutex<Activity>,
}

impl Context {
    /// Locks the activity. Release it quickly, because every hook needs it.
    pub fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The record of all trees on this host.
pub struct Record {
    context: Arc<Context>,
    trees: Mutex<BTreeMap<PathBuf, Arc<Tree>>>,
    restored: Once,
}

impl std::ops::Deref for Record {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl Record {
    pub fn new(data_dir: &DataDir, settings: ChangesConfig) -> Self {
        let store = Arc::new(ChangeStore::new(data_dir.clone()));
        let context = Arc::new(Context { settings, store, activity: Mutex::default() });
        Self { context, trees: Mutex::default(), restored: Once::new() }
    }

    fn trees(&self) -> MutexGuard<'_, BTreeMap<PathBuf, Arc<Tree>>> {
        self.trees.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns a tree, and starts to record it if it is new. Returns `None` if the record is turned off.
    pub fn open(&self, location: Location) -> Option<Arc<Tree>> {
        if !self.settings.enabled {
            return None;
        }
        let (mut trees, new) = (self.trees(), || Arc::new(Tree::new(location.clone(), self.context.clone())));
        let tree = trees.entry(location.dir.clone()).or_insert_with(new);
        // A merge or a link has moved the tree to another project. One that is in use is replaced the next time.
        if tree.location.place.project != location.place.project && Arc::strong_count(tree) == 1 {
            *tree = new();
        }
        Some(tree.clone())
    }

    /// Returns the open trees that `selects` picks, in the order of their paths.
    pub fn open_trees(&self, selects: impl Fn(&Location) -> bool) -> Vec<Arc<Tree>> {
        self.trees().values().filter(|tree| selects(&tree.location)).cloned().collect()
    }

    /// Whether the tree at `dir` is watched, and its file `path` was not ignored at the last look. It is false if the
    /// tree is busy. It blocks.
    pub fn watches(&self, dir: &Path, path: &Path) -> bool {
        let tree = self.trees().get(dir).cloned();
        tree.and_then(Tree::try_lock).is_some_and(|mut tree| tree.watches(path))
    }

    /// Stops watching the trees that `selects` picks, unless they are in use. What is stored of them stays.
    pub fn close(&self, selects: impl Fn(&Location) -> bool) {
        self.trees().retain(|_, tree| Arc::strong_count(tree) > 1 || !selects(&tree.location));
    }

    /// Takes the trees that `selects` picks out of the record, and returns them.
    pub fn remove(&self, selects: impl Fn(&Location) -> bool) -> Vec<Arc<Tree>> {
        self.trees().extract_if(.., |_, tree| selects(&tree.location)).map(|(_, tree)| tree).collect()
    }

    /// Stores the agents and their open calls, so that a crash in the middle of a call loses no author. It blocks.
    pub fn save_activity(&self) -> Result<()> {
        self.store.with(|db| {
            let activity = self.activity();
            let agents: Vec<_> = activity.agents.all().map(|(id, agent)| (id.clone(), agent.stored())).collect();
            let calls: Vec<_> = activity.calls.still_open().cloned().collect();
            drop(activity);
            write::put_memo(db, ACTIVITY_MEMO, &(agents, Vec::from_iter(calls.iter().map(Arc::as_ref))))
        })
    }

    /// Loads what [`Self::save_activity`] stored, the first time that it is called. It blocks.
    pub fn restore_activity(&self) {
        self.restored.call_once(|| {
            type Stored = (Vec<(AgentId, Agent)>, Vec<ToolCall>);
            let stored = (self.settings.enabled && self.store.exists())
                .then(|| self.store.with(|db| read::memo::<Stored>(db, ACTIVITY_MEMO)));
            // Without it, the agents count as idle until their next hooks. A look reports what is wrong with the store.
            let Some(Ok(Some((agents, calls)))) = stored else { return };
            let mut activity = self.activity();
            for (id, agent) in agents {
                let last_hook = agent.last_hook;
                *activity.agents.enter(&id, last_hook) = agent;
            }
            for call in calls {
                activity.calls.reopen(call.into());
            }
        });
    }
}

/// Waits for git from a thread that may block.
pub fn wait_for<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Handle::current().block_on(work)
}
