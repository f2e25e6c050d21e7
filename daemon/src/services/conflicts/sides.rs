//! Gathers what is compared in a project: its working trees on this host, and its default branch.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use hcc_proto::{Code, Failure, Result};

use crate::{
    domain::{
        ids::ProjectId,
        merges::{Side, Uncommitted},
    },
    host::{
        default_branch::{DefaultBranch, refs_of},
        repository::Repository,
        tree::ProjectLocation,
    },
    record::{
        files::FileStates,
        tree::{Location, Tree, TreeView},
        wait_for,
    },
    services::{Daemon, changes::looks},
    store::changes::read,
};

/// The most trees that are compared. Each takes one of the few inotify instances.
const MOST_TREES: usize = 32;
const SHORT_ID: usize = 8;

/// Which trees are looked at before a check.
#[derive(Clone, Copy, PartialEq)]
pub enum Looks {
    /// Only those in which no agent is in a turn. The others' hooks keep them current, and must not wait.
    Idle,
    All,
}

/// A project's sides at one moment.
#[derive(Default)]
pub struct Sides {
    /// They are in the order of their names. A side that has not changed since the last check is the same `Arc`.
    pub all: Vec<Arc<Side>>,
    /// The files with their owners, by the name of each working tree's side.
    pub files: HashMap<String, FileStates>,
    /// The path from the top of the repository to the project.
    pub prefix: PathBuf,
    pub git_dirs: Vec<PathBuf>,
    /// The trees that are left out, each with the reason. Its code is `Busy` unless something has failed.
    pub left_out: BTreeMap<String, Failure>,
}

/// Finds a project's sides, and keeps what git has said between checks. Its methods block.
#[derive(Default)]
pub struct SideFinder {
    repositories: HashMap<PathBuf, Repository>,
    default_branches: HashMap<PathBuf, DefaultBranch>,
    last: HashMap<String, (Arc<Side>, FileStates)>,
}

impl SideFinder {
    /// Returns the project's working trees in git, with those that have an agent first.
    pub fn trees(&mut self, daemon: &Daemon, project: ProjectId) -> Result<Vec<ProjectLocation>> {
        let roots = daemon.engine.roots();
        let open = daemon.record.open_trees(|tree| tree.place.project == project);
        let open = BTreeSet::from_iter(open.iter().map(|tree| &tree.location.place.tree));
        let mut dirs = BTreeSet::from_iter(open.iter().copied().cloned());
        for root in roots.iter().filter(|(_, id)| **id == project).map(|(root, _)| root) {
            let is_bare = root.join("HEAD").is_file() && root.join("objects").is_dir();
            if !root.is_dir() || !(is_bare || root.ancestors().any(|dir| dir.join(".git").exists())) {
                continue;
            }
            if !self.repositories.get(root).is_some_and(|known| known.common_dir.exists()) {
                self.repositories.insert(root.clone(), wait_for(Repository::open(root))?);
            }
            dirs.extend(self.repositories[root].linked_trees().into_iter().chain((!is_bare).then(|| root.clone())));
        }
        let place =
            |dir: &PathBuf| ProjectLocation::of(&roots, dir).filter(|it| it.project == project && it.tree == *dir);
        let mut places = Vec::from_iter(dirs.iter().filter(|dir| dir.is_dir()).filter_map(place));
        let mut activity = daemon.record.activity();
        places
            .sort_by_key(|place| (activity.agents.in_tree(&place.tree).next().is_none(), !open.contains(&place.tree)));
        Ok(places)
    }

    pub fn find(&mut self, daemon: &Daemon, places: &[ProjectLocation], looks: Looks) -> Result<Sides> {
        let (mut sides, mut trees) = (Sides::default(), Vec::new());
        for (number, place) in places.iter().enumerate() {
            let name = place.tree.display().to_string();
            let tree = (number < MOST_TREES).then(|| daemon.record.open(Location::top_of(place))).flatten();
            let Some(view) = tree.map(|tree| current_view(daemon, tree, looks)) else {
                sides
                    .left_out
                    .insert(name, Code::Busy.because(format!("only {MOST_TREES} working trees are compared")));
                continue;
            };
            match (&view.repository, &view.failure) {
                _ if !place.tree.is_dir() => {}
                (_, Some(failure)) => drop(sides.left_out.insert(name, failure.clone())),
                (Some(it), _) if it.is_merging() => {
                    drop(sides.left_out.insert(name, Code::Busy.because("it is in a merge or a rebase")))
                }
                (Some(it), _) if trees.is_empty() || it.prefix == sides.prefix => {
                    sides.prefix = it.prefix.clone();
                    sides.git_dirs.extend((!sides.git_dirs.contains(&it.common_dir)).then(|| it.common_dir.clone()));
                    trees.push((place, view));
                }
                (None, _) if view.looked_at == 0 => {
                    drop(sides.left_out.insert(name, Code::Busy.because("it is still being read")))
                }
                _ => {}
            }
        }
        sides.git_dirs.sort();
        for dir in &sides.git_dirs {
            wait_for(self.default_branches.entry(dir.clone()).or_default().update(dir))?;
        }
        let mut found = Vec::from_iter(
            trees
                .iter()
                .filter_map(|(place, view)| Some((self.of_tree(daemon, &place.tree, view)?, view.files.clone()))),
        );
        let branches = sides.git_dirs.first().map(|dir| of_default_branch(&self.default_branches[dir]));
        for branch in branches.into_iter().flatten() {
            // The branch stands for a tree that has it checked out and unchanged.
            found.retain(|(it, _)| {
                it.top.is_none() || !(it.is_default && it.commit == branch.commit && it.uncommitted.is_empty())
            });
            found.push((self.same_as_last(branch), FileStates::new()));
        }
        found.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        sides.all = found.iter().map(|(side, _)| side.clone()).collect();
        sides.files = found.iter().map(|(side, files)| (side.name.clone(), files.clone())).collect();
        self.last = found.into_iter().map(|(side, files)| (side.name.clone(), (side, files))).collect();
        Ok(sides)
    }

    /// Returns `None` for a tree that has no commit yet.
    fn of_tree(&self, daemon: &Daemon, dir: &Path, view: &TreeView) -> Option<Arc<Side>> {
        let (head, repository, name) = (view.head.as_ref()?, view.repository.as_ref()?, dir.display().to_string());
        let commit = head.commit.clone()?;
        let branch = head.branch.clone().unwrap_or_else(|| commit.chars().take(SHORT_ID).collect());
        let is_default = self.default_branches[&repository.common_dir].name == branch;
        if let Some((last, files)) = self.last.get(&name)
            && files.ptr_eq(&view.files)
            && (&last.commit, &last.branch, last.is_default) == (&commit, &branch, is_default)
        {
            return Some(last.clone());
        }
        let files = view.files.iter().filter(|(_, file)| file.is_uncommitted() && !file.is_ignored);
        let uncommitted = files.map(|(path, file)| {
            (repository.prefix.join(path), Uncommitted { is_new: file.committed.is_none(), version: file.current })
        });
        let top = dir.ancestors().nth(repository.prefix.components().count()).map(PathBuf::from);
        let committer = match self.last.get(&name).filter(|(last, _)| last.commit == commit) {
            Some((last, _)) => last.committer.clone(),
            None if is_default => None,
            // Without the store, only the peers in the tree are told.
            None => daemon.record.store.with(|db| read::maker(db, &commit)).unwrap_or_default(),
        };
        Some(self.same_as_last(Side {
            name,
            top,
            branch,
            commit,
            is_default,
            committer,
            uncommitted: uncommitted.collect(),
        }))
    }

    fn same_as_last(&self, side: Side) -> Arc<Side> {
        let last = self.last.get(&side.name).map(|(last, _)| last).filter(|last| ***last == side);
        last.cloned().unwrap_or_else(|| side.into())
    }
}

/// Returns the default branch as it is here and at the origin, without one that is a part of the other.
fn of_default_branch(branch: &DefaultBranch) -> Vec<Side> {
    let names = [branch.name.clone(), format!("origin/{}", branch.name)];
    let commits = [branch.local.clone().filter(|_| !branch.is_behind), branch.fetched.clone()];
    let side = |((name, branch), commit): (_, Option<String>)| {
        Some(Side { name, branch, commit: commit?, is_default: true, ..Side::default() })
    };
    refs_of(&branch.name).into_iter().zip(names).zip(commits).filter_map(side).collect()
}

/// Looks at a tree if `looks` says so, and returns its view, which keeps any failure.
fn current_view(daemon: &Daemon, tree: Arc<Tree>, looks: Looks) -> TreeView {
    let is_in_use = || {
        let (mut activity, dir) = (daemon.record.activity(), &tree.location.dir);
        activity.calls.still_open().any(|call| call.trees.contains(dir))
            || activity.agents.in_tree(dir).any(|(_, agent)| agent.is_in_turn)
    };
    let is_unread = tree.view().looked_at == 0;
    let locked = match looks {
        Looks::All => Some(wait_for(tree.clone().lock())),
        Looks::Idle => (is_unread || !is_in_use()).then(|| tree.clone().try_lock()).flatten(),
    };
    if let Some(mut locked) = locked {
        let _ = looks::look_now(daemon, &mut locked, &[]);
    }
    tree.view().clone()
}
