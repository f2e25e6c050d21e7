//! Applies git's ignore rules to the files of a working tree.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use ignore::{IncrementalIgnore, WalkBuilder};

/// Returns a walk of the repository that `path` is in, or outside git of `path` itself. The path must be resolved.
fn walk_around(path: &Path) -> WalkBuilder {
    let mut walk = WalkBuilder::new(top_of(path));
    walk.hidden(false).ignore(false);
    walk
}

fn top_of(path: &Path) -> &Path {
    crate::locate::git_top(path).unwrap_or(path)
}

/// Returns the files and symlinks below `dir` that are not ignored. There are none if `dir` itself is ignored. A folder
/// that cannot be read is left out, since a command could not empty it either.
pub fn unignored_files(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let (given, real) = (dir.to_owned(), dir.canonicalize().unwrap_or_else(|_| dir.into()));
    let wanted = real.clone();
    let is_on_the_way = move |entry: &ignore::DirEntry| {
        entry.file_name() != ".git" && (wanted.starts_with(entry.path()) || entry.path().starts_with(&wanted))
    };
    // The walk starts at the top of the repository, because the rules are not applied to where it starts.
    let walk = walk_around(&real).filter_entry(is_on_the_way).build();
    let files = walk.flatten().filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    files.filter_map(move |file| Some(given.join(file.path().strip_prefix(&real).ok()?)))
}

/// The ignore rules of working trees. They are read once, so keep one only briefly.
#[derive(Default)]
pub struct IgnoreRules {
    /// The file that a repository's own `core.excludesFile` names. The library reads only the user's setting.
    excludes_file: Option<PathBuf>,
    by_tree: HashMap<PathBuf, (PathBuf, IncrementalIgnore)>,
}

impl IgnoreRules {
    pub fn with_excludes(excludes_file: Option<PathBuf>) -> Self {
        Self { excludes_file, by_tree: HashMap::new() }
    }

    /// Makes later questions read the rules again.
    pub fn reload(&mut self) {
        self.by_tree.clear();
    }

    /// Whether `path` in `tree`, or a folder above it, is ignored. It need not exist. Both paths must be resolved.
    pub fn ignores(&mut self, tree: &Path, path: &Path, is_dir: bool) -> bool {
        let load = || {
            let mut walk = walk_around(tree);
            if let Some(file) = &self.excludes_file {
                // As for git, a file that cannot be read has no rules.
                walk.current_dir(top_of(tree)).add_ignore(file);
            }
            (top_of(tree).to_owned(), walk.build_matchers().remove(0))
        };
        let (top, rules) = self.by_tree.entry(tree.into()).or_insert_with(load);
        path.strip_prefix(top).is_ok_and(|below| rules.matched(below, is_dir).is_ignore())
    }
}
