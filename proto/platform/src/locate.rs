//! Finds the project roots that a path may belong to. It reads `.git` files and runs no program, since every
//! hook does this.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs,
    path::{Component, Path, PathBuf},
};

const MAX_SYMLINKS: u32 = 40;

/// A directory that would own a path if it were registered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// The path under which the directory would be registered.
    pub root: PathBuf,
    /// The directory that actually holds the path: `root` itself, or its counterpart in a linked worktree.
    pub tree: PathBuf,
}

/// The directories that could be a path's project root, up to its git top level if it has one.
#[derive(Debug)]
pub struct Ancestry {
    /// The candidates, nearest first.
    pub candidates: Vec<Candidate>,
    /// Whether the last candidate is a git top level.
    pub in_git: bool,
}

impl Ancestry {
    /// Finds the candidates for `path`, which must be absolute and have its symlinks resolved.
    pub fn of(path: &Path) -> Self {
        Self::among(path, checkout_at)
    }

    fn among(path: &Path, mut checkout_at: impl FnMut(&Path) -> Option<Checkout>) -> Self {
        let mut candidates: Vec<Candidate> = Vec::new();
        for dir in path.ancestors() {
            candidates.push(Candidate { root: dir.into(), tree: dir.into() });
            match checkout_at(dir) {
                None | Some(Checkout::Submodule) => {}
                Some(Checkout::TopLevel) => return Self { candidates, in_git: true },
                Some(Checkout::Worktree { of }) => {
                    let mapped = |own: Candidate| {
                        let below = own.tree.strip_prefix(dir).unwrap_or(&own.tree);
                        let root = of.join(below).components().collect();
                        [own.clone(), Candidate { root, tree: own.tree }]
                    };
                    return Self { candidates: candidates.into_iter().flat_map(mapped).collect(), in_git: true };
                }
            }
        }
        Self { candidates, in_git: false }
    }

    pub fn nearest(&self, registered: impl Fn(&Path) -> bool) -> Option<&Candidate> {
        self.candidates.iter().find(|candidate| registered(&candidate.root))
    }

    /// Returns the candidate for the path itself. In a linked worktree, its root is the same path in the main tree.
    pub fn itself(&self) -> &Candidate {
        let first = &self.candidates[0];
        self.candidates.get(1).filter(|second| second.tree == first.tree).unwrap_or(first)
    }

    /// Returns the root that first use registers: the git top level, or else the path itself.
    pub fn default_root(&self) -> &Candidate {
        self.candidates.last().filter(|_| self.in_git).unwrap_or(self.itself())
    }
}

/// Resolves many paths at once, and asks the file system about each of their folders only once.
#[derive(Default)]
pub struct Survey {
    links: Answers<Option<PathBuf>>,
    checkouts: Answers<Option<Checkout>>,
}

impl Survey {
    /// Like [`resolve`], but uses the cache.
    pub fn resolve(&mut self, path: &Path) -> PathBuf {
        walk("/".into(), path, &mut MAX_SYMLINKS.clone(), &mut |at| self.links.about(at, read_link))
    }

    /// Like [`Ancestry::of`], but uses the cache.
    pub fn ancestry(&mut self, path: &Path) -> Ancestry {
        Ancestry::among(path, |dir| self.checkouts.about(dir, checkout_at))
    }
}

/// A cache of one fact about each path.
#[derive(Default)]
pub struct Answers<T>(HashMap<OsString, T>);

impl<T: Clone> Answers<T> {
    /// Returns the cached fact about `path`, and calls `ask` if there is none yet.
    pub fn about(&mut self, path: &Path, ask: fn(&Path) -> T) -> T {
        let known = self.0.get(path.as_os_str()).cloned();
        known.unwrap_or_else(|| self.0.entry(path.into()).or_insert(ask(path)).clone())
    }
}

#[derive(Clone)]
enum Checkout {
    TopLevel,
    Submodule,
    Worktree { of: PathBuf },
}

fn checkout_at(dir: &Path) -> Option<Checkout> {
    let dot_git = dir.join(".git");
    if fs::metadata(&dot_git).ok()?.is_dir() {
        return Some(if is_listed_submodule(dir) { Checkout::Submodule } else { Checkout::TopLevel });
    }
    let git_dir = dir.join(fs::read_to_string(&dot_git).ok()?.strip_prefix("gitdir:")?.trim());
    Some(match fs::read_to_string(git_dir.join("commondir")) {
        Ok(common) => {
            let common = resolve(&git_dir.join(common.trim()));
            // A bare repository has no main working tree, so its own folder stands for it.
            let main_tree = common.parent().filter(|_| common.ends_with(".git"));
            Checkout::Worktree { of: main_tree.unwrap_or(&common).into() }
        }
        Err(_) if is_listed_submodule(dir) => Checkout::Submodule,
        Err(_) => Checkout::TopLevel,
    })
}

fn is_listed_submodule(dir: &Path) -> bool {
    let Some(superproject) = dir.parent().and_then(git_top) else {
        return false;
    };
    let listing = fs::read_to_string(superproject.join(".gitmodules")).unwrap_or_default();
    listing
        .lines()
        .filter_map(|line| line.split_once('='))
        .any(|(key, value)| key.trim() == "path" && superproject.join(value.trim().trim_matches('"')) == dir)
}

/// Returns the nearest directory at or above `path` that has a `.git`.
pub fn git_top(path: &Path) -> Option<&Path> {
    path.ancestors().find(|above| above.join(".git").exists())
}

/// Returns the file that writing to the absolute `path` would reach. Neither it nor a symlink's target has to exist.
pub fn resolve(path: &Path) -> PathBuf {
    walk("/".into(), path, &mut MAX_SYMLINKS.clone(), &mut read_link)
}

/// Removes `.`, `..` and repeated slashes from the absolute `path`, without following symlinks.
pub fn tidy(path: &Path) -> PathBuf {
    walk("/".into(), path, &mut 0, &mut read_link)
}

fn read_link(path: &Path) -> Option<PathBuf> {
    fs::read_link(path).ok()
}

fn walk(
    mut at: PathBuf,
    path: &Path,
    symlinks_left: &mut u32,
    read_link: &mut impl FnMut(&Path) -> Option<PathBuf>,
) -> PathBuf {
    for component in path.components() {
        if component == Component::ParentDir {
            at.pop();
        } else if component != Component::CurDir {
            at.push(component);
            if *symlinks_left > 0
                && let Some(target) = read_link(&at)
            {
                *symlinks_left -= 1;
                at.pop();
                at = walk(at, &target, symlinks_left, read_link);
            }
        }
    }
    at
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn resolve_follows_symlinks_before_dots_and_needs_nothing_to_exist() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        fs::create_dir_all(top.join("a/b")).unwrap();
        symlink("a/b", top.join("deep")).unwrap();
        symlink("a/missing", top.join("dangling")).unwrap();
        symlink("loop", top.join("loop")).unwrap();

        assert_eq!(resolve(&top.join("deep/../x//./y/")), top.join("a/x/y"));
        assert_eq!(resolve(&top.join("dangling")), top.join("a/missing"));
        assert_eq!(resolve(&top.join("loop/x")), top.join("loop/x"));
        assert_eq!(tidy(&top.join("deep/../x")), top.join("x"));
    }
}
