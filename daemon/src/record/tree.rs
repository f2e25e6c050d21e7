//! One recorded working tree: the queue for its recorder, and what the guard may read meanwhile.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use hcc_proto::{Code, Failure, Result};
use tokio::sync::OwnedMutexGuard;

use crate::{
    domain::{edits::calls::Tick, time::WallTime},
    host::{
        repository::{Head, Repository},
        tree::ProjectLocation,
    },
    record::{
        Context,
        files::FileStates,
        recorder::{Findings, MOST_COPIED_BYTES, MOST_FILES, Recorder},
    },
};

/// Where a recorded tree is.
#[derive(Clone, Debug)]
pub struct Location {
    /// The project's working tree, or a submodule in it.
    pub dir: PathBuf,
    pub place: ProjectLocation,
}

impl Location {
    /// Returns the tree that holds `path`, which is in the project at `place`. It blocks.
    pub fn of(place: &ProjectLocation, path: &Path) -> Self {
        let mut folders = path.ancestors().skip(1).take_while(|dir| dir.starts_with(&place.tree) && *dir != place.tree);
        let dir = folders.find(|dir| dir.join(".git").exists()).unwrap_or(&place.tree);
        Self { dir: dir.into(), place: place.clone() }
    }

    pub fn top_of(place: &ProjectLocation) -> Self {
        Self { dir: place.tree.clone(), place: place.clone() }
    }
}

/// A tree as of its last look.
#[derive(Clone, Default)]
pub struct TreeView {
    pub files: FileStates,
    pub repository: Option<Repository>,
    /// This is `None` outside git.
    pub head: Option<Head>,
    /// The repositories inside the tree that have been found since they were last taken from here.
    pub nested: Vec<PathBuf>,
    /// Whether `files` has been loaded from the store.
    pub is_loaded: bool,
    /// When the last finished look began.
    pub looked_at: Tick,
    /// When a commit was last made in the tree.
    pub committed_at: WallTime,
    pub has_pruned_work: bool,
    /// Why the last look failed, so that `files` may lack some.
    pub failure: Option<Failure>,
    /// Why changes are not being kept.
    pub warning: Option<String>,
    /// The ways in which the record of this tree is slower or less complete than usual.
    pub notes: Vec<String>,
}

/// A working tree that is being recorded.
pub struct Tree {
    pub location: Location,
    context: Arc<Context>,
    /// Looks wait here in the order of their hooks. The recorder is loaded by the first.
    recorder: Arc<tokio::sync::Mutex<Option<Recorder>>>,
    view: Mutex<TreeView>,
}

impl Tree {
    pub(super) fn new(location: Location, context: Arc<Context>) -> Self {
        Self { location, context, recorder: Arc::default(), view: Mutex::default() }
    }

    /// Returns the tree as of its last look. It never waits for one that is under way.
    pub fn view(&self) -> MutexGuard<'_, TreeView> {
        self.view.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the looks that came earlier.
    pub async fn lock(self: Arc<Self>) -> LockedTree {
        LockedTree { recorder: self.recorder.clone().lock_owned().await, tree: self }
    }

    /// Returns `None` if a look is under way or waiting.
    pub fn try_lock(self: Arc<Self>) -> Option<LockedTree> {
        Some(LockedTree { recorder: self.recorder.clone().try_lock_owned().ok()?, tree: self })
    }
}

/// A tree whose recorder nobody else can use. Its methods block.
pub struct LockedTree {
    pub tree: Arc<Tree>,
    recorder: OwnedMutexGuard<Option<Recorder>>,
}

impl LockedTree {
    pub fn recorder(&mut self) -> Result<&mut Recorder> {
        if self.recorder.is_none() {
            let recorder = Recorder::load(self.tree.context.clone(), self.tree.location.clone())?;
            // The guard can judge from the stored states while the first scan runs.
            *self.recorder = Some(recorder);
            self.publish();
        }
        self.recorder.as_mut().ok_or_else(|| Code::Internal.because("the recorder is not loaded"))
    }

    /// Records what has changed. `targets` are the absolute paths that a call is about to write, in any tree.
    pub fn look(&mut self, targets: &[PathBuf]) -> (Findings, Result<()>) {
        let Location { dir, place } = self.tree.location.clone();
        let own = targets.iter().filter(|path| Location::of(&place, path).dir == dir);
        let targets: Vec<_> = own.filter_map(|path| Some(path.strip_prefix(&dir).ok()?.into())).collect();
        let mut findings = Findings::default();
        let outcome = self.recorder().and_then(|recorder| recorder.look(&targets, &mut findings));
        self.publish();
        let mut view = self.tree.view();
        view.nested.extend(self.recorder.iter_mut().flat_map(|recorder| recorder.scanner.watcher.nested.drain(..)));
        view.failure = outcome.clone().err();
        if let Some(failure) = view.failure.clone().filter(|_| dir.is_dir()) {
            view.warning = Some(failure.message);
        }
        (findings, outcome)
    }

    /// Whether the tree is watched, and does not ignore `path`.
    pub fn watches(&mut self, path: &Path) -> bool {
        let watcher = self.recorder.as_mut().map(|recorder| &mut recorder.scanner.watcher);
        watcher.is_some_and(|watcher| watcher.why_unwatched().is_none() && !watcher.ignores(path))
    }

    /// Shows the recorder's present state to the guard.
    pub fn publish(&self) {
        let Some(recorder) = &*self.recorder else { return };
        let mut notes = Vec::from_iter(
            recorder.scanner.watcher.why_unwatched().map(|why| format!("it is scanned at each hook: {why}")),
        );
        notes.extend(
            recorder.scanner.history.refusal.iter().map(|it| format!("it is recorded as if it were not in git: {it}")),
        );
        notes.extend(recorder.reader.unreadable.iter().map(|failure| format!("a file cannot be read: {failure}")));
        if recorder.is_partial() {
            notes.push(format!(
                "it has over {MOST_FILES} files or {} MiB that git does not hold, so of the rest only those that a \
                 tool names are covered",
                MOST_COPIED_BYTES >> 20
            ));
        }
        let mut view = self.tree.view();
        view.files = recorder.files.states.clone();
        view.repository = recorder.scanner.history.repository.clone();
        view.warning = recorder.files.failure.as_ref().map(|failure| failure.message.clone());
        view.head = recorder.head().cloned();
        view.notes = notes;
        view.is_loaded = true;
        view.committed_at = recorder.baseline.as_ref().map(|baseline| baseline.committed_at).unwrap_or_default();
        view.looked_at = recorder.last_look;
        view.has_pruned_work = recorder.files.has_pruned_work;
    }
}
