//! Finds out which files of a working tree may have changed.
//!
//! Events wait in the kernel until a hook asks for them, so a watched tree costs no CPU time. Without events, as on
//! macOS, at the watch limit or on a network file system, every look asks for a scan.

#[cfg(target_os = "linux")]
#[path = "linux.rs"]
mod events;
#[cfg(not(target_os = "linux"))]
#[path = "elsewhere.rs"]
mod events;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use hcc_platform::walk::IgnoreRules;

use self::events::Events;

/// Past this many touched files, a scan is cheaper than looking at each.
const MOST_TOUCHED: usize = 1000;

/// What the kernel reports. Paths are relative to the tree.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
enum Event {
    File {
        path: PathBuf,
        is_created: bool,
    },
    FolderAdded(PathBuf),
    FolderMovedAway,
    /// Events were dropped, or the tree itself was moved or deleted.
    Lost,
}

/// What has happened in a tree since the previous look.
#[derive(Default)]
pub struct Touched {
    /// The files that may have changed. The flag is true for one that surely did not exist at the previous look.
    pub files: BTreeMap<PathBuf, bool>,
    /// Whether other files may have changed too.
    pub needs_scan: bool,
}

impl Touched {
    /// Adds what a later look has found.
    pub fn add(&mut self, later: Self) {
        self.needs_scan |= later.needs_scan;
        for path in later.files.into_keys() {
            self.files.entry(path).or_insert(false);
        }
    }
}

/// A watch on the folders of one working tree that git does not ignore.
pub struct Watcher {
    tree: PathBuf,
    rules: IgnoreRules,
    /// The files that git tracks although a rule ignores them.
    tracked: BTreeSet<PathBuf>,
    events: io::Result<Events>,
    is_stale: bool,
    /// The repositories inside the tree, which are not watched. The owner of the watcher takes them from here.
    pub nested: Vec<PathBuf>,
    /// The files of the previous look, or `None` if that was a scan.
    previous: Option<BTreeSet<PathBuf>>,
}

impl Watcher {
    /// Prepares a watch. It starts at the first look, which asks for a scan.
    pub fn new(tree: &Path) -> Self {
        Self {
            tree: tree.into(),
            rules: IgnoreRules::default(),
            tracked: BTreeSet::new(),
            events: Err(io::Error::other("it has not started")),
            is_stale: true,
            nested: Vec::new(),
            previous: None,
        }
    }

    /// Makes the next look set up the watches afresh, with the ignore rules of `excludes_file` too.
    pub fn start_over_with(&mut self, excludes_file: Option<PathBuf>) {
        self.rules = IgnoreRules::with_excludes(excludes_file);
        self.is_stale = true;
    }

    /// Says why the tree is scanned at each hook instead of watched, if it is.
    pub fn why_unwatched(&self) -> Option<String> {
        self.events.as_ref().err().map(io::Error::to_string)
    }

    pub fn ignores(&mut self, path: &Path) -> bool {
        !self.tracked.contains(path) && self.rules.ignores(&self.tree, &self.tree.join(path), false)
    }

    /// Notes that git tracks these files, so that they are watched even if a rule ignores them.
    pub fn note_tracked<'a>(&mut self, files: impl IntoIterator<Item = &'a PathBuf>) {
        for file in files {
            if self.ignores(file) {
                self.tracked.insert(file.clone());
                self.watch(file.parent().unwrap_or(file));
            }
        }
    }

    /// Returns what has happened since the previous look.
    pub fn look(&mut self) -> Touched {
        let mut touched = Touched::default();
        let events = self.events.as_mut().map_or(Vec::new(), Events::drain);
        for event in events {
            match event {
                _ if self.is_stale => break,
                // A `.git` file makes its folder a submodule.
                Event::File { path, .. } if path.ends_with(".gitignore") || path.ends_with(".git") => {
                    self.is_stale = true
                }
                Event::File { path, is_created } => self.note(&mut touched, path, is_created),
                Event::FolderAdded(folder) => self.watch_below(folder, Some(&mut touched)),
                Event::FolderMovedAway => touched.needs_scan = true,
                Event::Lost => self.is_stale = true,
            }
        }
        if self.is_stale {
            self.rules.reload();
            self.events = Events::open(&self.tree);
            self.watch_below(PathBuf::new(), None);
            for file in self.tracked.clone() {
                self.watch(file.parent().unwrap_or(&file));
            }
            // This frees the rules of the folders in which nothing will happen.
            self.rules.reload();
            self.is_stale = !self.tree.is_dir();
            touched.needs_scan = true;
        }
        if self.events.is_err() {
            self.rules.reload();
            touched.needs_scan = true;
        }
        // A file that the previous look read may have been created again just before that, with the event coming now.
        for (path, is_created) in &mut touched.files {
            *is_created &= !touched.needs_scan && self.previous.as_ref().is_some_and(|files| !files.contains(path));
        }
        self.previous = (!touched.needs_scan).then(|| touched.files.keys().cloned().collect());
        touched
    }

    fn note(&mut self, touched: &mut Touched, path: PathBuf, is_created: bool) {
        if touched.needs_scan || touched.files.contains_key(&path) || path.ends_with(".git") || self.ignores(&path) {
            return;
        }
        touched.files.insert(path, is_created);
        touched.needs_scan = touched.files.len() > MOST_TOUCHED;
    }

    /// Watches a folder and those below it, except ignored ones and other repositories. With `touched`, their files
    /// are noted as new.
    fn watch_below(&mut self, top: PathBuf, mut touched: Option<&mut Touched>) {
        let mut folders = vec![top];
        while let Some(folder) = folders.pop().filter(|_| self.events.is_ok()) {
            let full = self.tree.join(&folder);
            let is_top = folder.as_os_str().is_empty();
            if !is_top && (folder.ends_with(".git") || self.rules.ignores(&self.tree, &full, true)) {
                // A folder of tracked but ignored files may have been deleted and made again.
                self.is_stale |= touched.is_some() && self.tracked.iter().any(|file| file.starts_with(&folder));
                continue;
            }
            if !is_top && full.join(".git").exists() {
                self.nested.push(full);
                continue;
            }
            // The watch comes before the listing, so that no file can slip in between them.
            self.watch(&folder);
            for entry in fs::read_dir(&full).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(folder.join(entry.file_name()));
                } else if let Some(touched) = &mut touched {
                    self.note(touched, folder.join(entry.file_name()), true);
                }
            }
        }
    }

    fn watch(&mut self, folder: &Path) {
        if let Ok(events) = &mut self.events
            && let Err(error) = events.watch(&self.tree, folder)
        {
            self.events = Err(error);
        }
    }
}
