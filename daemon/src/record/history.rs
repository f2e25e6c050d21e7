//! Follows where a working tree stands in git's history, and notes which peer makes each commit and stash entry.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    time::{Duration, Instant},
};

use hcc_platform::locate;
use hcc_proto::{Failure, Result};

use crate::{
    domain::{
        edits::{authors::OpenCall, calls::ToolCall},
        ids::PeerId,
    },
    host::{
        repository::{Head, Repository},
        worktree::Stamp,
    },
    record::{tree::Location, wait_for},
};

/// How long a repository that git could not open is left alone.
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// How a tree's last commit has changed since the previous look.
#[derive(Default)]
pub struct Move {
    /// The commit in which the files without a state were at the previous look.
    pub from: Option<String>,
    /// The files that differ between the two commits, or `None` if any may.
    pub files: Option<BTreeSet<PathBuf>>,
    /// The commits that were made in this tree meanwhile, and the files that they changed.
    pub commits: Vec<String>,
    pub committed_files: BTreeSet<PathBuf>,
}

/// A tree's repository, if it has one that git can read.
pub struct History {
    location: Location,
    pub repository: Option<Repository>,
    /// Why git cannot open the repository. The tree is then recorded like a folder outside git.
    pub refusal: Option<Failure>,
    refused_at: Instant,
    /// The last answer about the head, with the state of its files from just before git was asked.
    known: Option<(Head, Vec<Option<Stamp>>)>,
}

impl History {
    pub fn new(location: &Location) -> Self {
        Self { location: location.clone(), repository: None, refusal: None, refused_at: Instant::now(), known: None }
    }

    /// Opens the repository. A submodule must keep its git directory in its parent's. Any other could have been made
    /// by an agent inside its sandbox, with filters that git would run outside it.
    fn open(&self) -> Result<Repository> {
        let Location { dir, place } = &self.location;
        let repository = wait_for(Repository::open(dir))?;
        if *dir != place.tree && !repository.common_dir.starts_with(wait_for(Repository::open(&place.tree))?.common_dir)
        {
            let why = "its git directory is not in its parent's; `git submodule absorbgitdirs` moves it there";
            return Err(Failure::io(dir.display(), why));
        }
        Ok(repository)
    }

    /// Returns the tree's head, or `None` outside git. It asks git only if that may have changed.
    ///
    /// `was_in_git` makes a repository that git cannot open an error, so that a passing failure loses no state.
    pub fn head(&mut self, was_in_git: bool) -> Result<Option<Head>> {
        if let Some((head, _)) = self.known.as_ref().filter(|_| self.repository.is_some() && self.is_current()) {
            return Ok(Some(head.clone()));
        }
        self.refusal.take_if(|_| self.refused_at.elapsed() > RETRY_AFTER);
        let dir = &self.location.dir;
        if self.refusal.is_some() || (dir.is_dir() && locate::git_top(dir).is_none()) {
            self.repository = None;
            self.known = None;
            return Ok(None);
        }
        let repository = match self.repository.take().map_or_else(|| self.open(), Ok) {
            Err(failure) if !was_in_git => {
                self.refusal = Some(failure);
                self.refused_at = Instant::now();
                return Ok(None);
            }
            opened => opened?,
        };
        let mut branch = self.known.take().and_then(|(head, _)| head.branch);
        loop {
            let stamps = repository.head_stamps(branch.as_deref());
            let head = wait_for(repository.head())?;
            if head.branch == branch {
                self.known = Some((head.clone(), stamps));
                self.repository = Some(repository);
                return Ok(Some(head));
            }
            branch = head.branch;
        }
    }

    /// Whether the head is still where [`Self::head`] last found it.
    pub fn is_current(&self) -> bool {
        match (&self.repository, &self.known) {
            (Some(repository), Some((head, stamps))) => repository.head_stamps(head.branch.as_deref()) == *stamps,
            (repository, _) => repository.is_none(),
        }
    }

    /// Describes the move from `old` to `new`, or returns `None` if the commit is the same.
    pub fn moved(&self, old: Option<&Head>, new: Option<&Head>) -> Option<Move> {
        if old.map(|head| &head.commit) == new.map(|head| &head.commit) {
            return None;
        }
        let from = old.and_then(|head| head.commit.clone());
        let (Some(repository), Some(to)) = (&self.repository, new.and_then(|head| head.commit.as_deref())) else {
            return Some(Move { from: from.filter(|_| new.is_some()), ..Move::default() });
        };
        // A repository need not keep a reflog. Its commits then have no known maker.
        let commits = wait_for(repository.commits_made_since(from.as_deref())).unwrap_or_default();
        let committed_files =
            if commits.is_empty() { Ok(Vec::new()) } else { wait_for(repository.changed_by(&commits)) };
        let committed_files = committed_files.unwrap_or_default().into_iter().collect();
        Some(match from.as_deref().map(|from| wait_for(repository.changed_between(from, to))) {
            Some(Ok(files)) => Move { from, files: Some(files.into_iter().collect()), commits, committed_files },
            // The old commit is gone, as after a new clone in the same place.
            Some(Err(_)) => Move { from: Some(to.into()), files: None, commits, committed_files },
            None => Move { from, files: None, commits, committed_files },
        })
    }
}

/// Returns the peer whose open call made a commit or a stash entry, if only one peer's `could`.
pub fn maker(open: &[OpenCall], could: impl Fn(&ToolCall) -> bool) -> Option<&PeerId> {
    let peers: BTreeSet<_> = open.iter().filter(|open| could(&open.call)).map(|open| &open.call.peer).collect();
    peers.first().copied().filter(|_| peers.len() == 1)
}
