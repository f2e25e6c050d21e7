//! Finds a repository's default branch.

use std::{collections::HashMap, path::Path};

use hcc_platform::git::USUAL_DEFAULT_BRANCHES;
use hcc_proto::Result;

use crate::host::{git::Git, worktree::Stamp};

const ORIGIN_HEAD: &str = "refs/remotes/origin/HEAD";

/// The branch that finished work is merged into.
#[derive(Clone, Default)]
pub struct DefaultBranch {
    pub name: String,
    /// Its commit here. This is `None` if the branch does not exist.
    pub local: Option<String>,
    /// Its commit at the origin, if that has been fetched and is not part of the local branch yet.
    pub fetched: Option<String>,
    /// Whether the local branch has nothing that the origin lacks.
    pub is_behind: bool,
    stamps: Vec<Option<Stamp>>,
}

impl DefaultBranch {
    /// Asks git again if one of the refs may have changed. `git_dir` is the one that all worktrees share.
    pub async fn update(&mut self, git_dir: &Path) -> Result<()> {
        let stamps = self.stamps_in(git_dir);
        if stamps == self.stamps {
            return Ok(());
        }
        let git = |line| Git::new(git_dir, line).setting("GIT_DIR", git_dir);
        let of_origin = git("symbolic-ref --quiet").with([ORIGIN_HEAD]).answer().await?;
        let of_origin = of_origin.as_deref().and_then(|name| name.strip_prefix("refs/remotes/origin/"));
        let names = of_origin.map_or(USUAL_DEFAULT_BRANCHES.to_vec(), |name| vec![name]);
        let listing =
            git("for-each-ref --format=%(refname):%(objectname)").with(names.iter().copied().flat_map(refs_of));
        let listing = String::from_utf8_lossy(&listing.output().await?).into_owned();
        let commits: HashMap<_, _> = listing.lines().filter_map(|line| line.split_once(':')).collect();
        let commits_of = |name| refs_of(name).map(|full| commits.get(&*full).map(|id| id.to_string()));
        let name = names.iter().find(|name| commits_of(name) != [None, None]).unwrap_or(&names[0]);
        let [local, mut fetched] = commits_of(name);
        let mut is_behind = false;
        if let (Some(local), Some(remote)) = (&local, fetched.clone()) {
            let base = git("merge-base").with([local, &remote]).answer().await?;
            fetched.take_if(|_| base.as_ref() == Some(&remote));
            is_behind = fetched.is_some() && base.as_ref() == Some(local);
        }
        *self = Self { name: name.to_string(), local, fetched, is_behind, stamps };
        Ok(())
    }

    fn stamps_in(&self, git_dir: &Path) -> Vec<Option<Stamp>> {
        let refs = USUAL_DEFAULT_BRANCHES.into_iter().chain([self.name.as_str()]).flat_map(refs_of);
        let others = [ORIGIN_HEAD, "packed-refs", "reftable/tables.list"].map(String::from);
        refs.chain(others).map(|file| Stamp::of(&git_dir.join(file))).collect()
    }
}

/// Returns a branch's ref here and at the origin.
pub fn refs_of(name: &str) -> [String; 2] {
    [format!("refs/heads/{name}"), format!("refs/remotes/origin/{name}")]
}
