//! Makes and removes the worktrees of `peer start --worktree`, with the user's own git.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use hcc_proto::{Code, Failure, Result, pb};

use crate::{
    cli::git::{self, first_line},
    ops::client::{ALL, Client},
};

/// The refs that finished work is merged into, besides the checkout's own head.
const MERGE_TARGETS: [&str; 4] =
    ["refs/heads/main", "refs/heads/master", "refs/heads/trunk", "refs/remotes/origin/HEAD"];
/// The files in a git directory that exist during a merge, a rebase or the like.
const IN_PROGRESS: [&str; 6] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG", "rebase-merge", "rebase-apply"];
const FILES_NAMED: usize = 5;

/// A peer's worktree, which need not exist yet. It is `NAME` in the folder `CHECKOUT.worktrees`, beside the checkout.
pub struct Worktree {
    peer: String,
    checkout: PathBuf,
    pub top: PathBuf,
    /// The project's folder in it.
    pub project_dir: PathBuf,
}

impl Worktree {
    pub async fn of(root: &Path, peer: &str) -> Result<Self> {
        if peer.starts_with(['.', '-'])
            || peer.contains(['/', '@'])
            || peer.trim() != peer
            || ["", "all"].contains(&peer)
        {
            return Err(Code::BadArgs.because(format!("{peer:?} cannot name both a peer and a worktree's folder")));
        }
        let checkout = git::Git::at(root).await?.top;
        let top = checkout.with_added_extension("worktrees").join(peer);
        let project_dir = top.join(root.strip_prefix(&checkout).unwrap_or("".as_ref())).components().collect();
        Ok(Self { peer: peer.into(), checkout, top, project_dir })
    }

    /// Makes the worktree on `branch`, or on a branch named after the peer. A new branch starts at the checkout's head.
    /// A worktree that is there already is used as it is.
    pub async fn make(&self, branch: Option<&str>) -> Result<()> {
        if self.top.exists() {
            self.check_is_ours().await?;
            let present = first_line(git::run_in(&self.top, &["branch", "--show-current"]).await?);
            return match branch.filter(|wanted| *wanted != present) {
                Some(wanted) => Err(self.refusal(&format!("is not on {wanted}; switch it there, or name no branch"))),
                None => Ok(()),
            };
        }
        let branch = branch.unwrap_or(&self.peer);
        git::run_in(&self.checkout, &["check-ref-format", "--branch", branch]).await?;
        // Git still lists a worktree whose folder was deleted. This fails if there is no such entry.
        let _ = self.change(&["remove"], &[]).await;
        let refs = [
            "for-each-ref",
            "--format=%(refname)",
            &format!("refs/heads/{branch}"),
            &format!("refs/remotes/*/{branch}"),
        ];
        let is_known = first_line(git::run_in(&self.checkout, &refs).await?)
            .lines()
            .any(|name| name.ends_with(&format!("/{branch}")));
        if is_known {
            self.change(&["add", "--quiet"], &[branch]).await
        } else {
            self.change(&["add", "--quiet", "-b", branch], &[]).await
        }
    }

    /// Fails if removing the worktree would lose work, or take it from under a peer. If `will_be_stopped`, its own peer
    /// does not count.
    pub async fn check_removable(&self, client: &mut Client, will_be_stopped: bool) -> Result<()> {
        if !self.top.exists() {
            return Err(Code::NotFound.because(format!("{} has no worktree at {}", self.peer, self.top.display())));
        }
        let git_dir = self.check_is_ours().await?;
        if git_dir.join("locked").exists() {
            return Err(self.refusal("is locked; `git worktree unlock` ends that"));
        }
        if IN_PROGRESS.iter().any(|name| git_dir.join(name).exists()) {
            return Err(self.refusal("is in the middle of a merge, a rebase or the like"));
        }
        let status =
            ["--no-optional-locks", "status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"];
        let changed = first_line(git::run_in(&self.top, &status).await?);
        if !changed.is_empty() {
            let files = Vec::from_iter(changed.lines().filter_map(|line| line.get(3..)).take(FILES_NAMED)).join(", ");
            return Err(self.refusal(&format!("holds uncommitted work, such as {files}; commit or discard it first")));
        }
        if !self.is_merged().await? {
            return Err(self.refusal(
                "has commits that are not merged into the default branch or the checkout's; merge them first",
            ));
        }
        let peers = client.list(pb::ListPeersRequest { only_active: true, ..Default::default() }, ALL).await?.rows;
        let works_here =
            |peer: &&pb::Peer| peer.session_id.is_some() && Path::new(peer.worktree()).starts_with(&self.top);
        match peers.iter().filter(works_here).find(|peer| !will_be_stopped || peer.id != self.peer) {
            Some(other) => Err(self.refusal(&format!("is in use by {}", other.id))),
            None => Ok(()),
        }
    }

    /// Deletes the worktree with its ignored files. Its branch stays.
    pub async fn remove(&self) -> Result<()> {
        self.change(&["remove"], &[]).await?;
        // The folder of all worktrees goes with the last of them.
        let _ = self.top.parent().map(std::fs::remove_dir);
        Ok(())
    }

    /// Whether one of the targets has all of the worktree's commits, or their changes, as after a squash merge.
    async fn is_merged(&self) -> Result<bool> {
        let head = first_line(git::run_in(&self.top, &["rev-parse", "HEAD"]).await?);
        let is_on_a_branch = !first_line(git::run_in(&self.top, &["branch", "--show-current"]).await?).is_empty();
        let targets = git::run_in(
            &self.checkout,
            &[&["rev-list", "--no-walk", "--ignore-missing", "HEAD"], &MERGE_TARGETS[..]].concat(),
        )
        .await?;
        for target in first_line(targets).lines() {
            if git::run_in(&self.checkout, &["rev-list", "-n1", &head, "--not", target]).await?.is_empty() {
                return Ok(true);
            }
            // A merge with conflicts fails, and is not one that has been made.
            let merged = git::run_in(&self.checkout, &["merge-tree", "--write-tree", target, &head]).await.ok();
            if is_on_a_branch
                && merged == Some(git::run_in(&self.checkout, &["rev-parse", &format!("{target}^{{tree}}")]).await?)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the worktree's own git directory. It fails if something else has its place.
    async fn check_is_ours(&self) -> Result<PathBuf> {
        let (own, main) = (git::Git::at(&self.top).await.ok(), git::Git::at(&self.checkout).await?);
        let own = own.filter(|own| own.top == self.top && own.git_dir.starts_with(main.git_dir.join("worktrees")));
        own.map(|own| own.git_dir).ok_or_else(|| self.refusal("is not a worktree of this repository"))
    }

    /// Runs `git worktree`, with this worktree's path between the two lists of arguments.
    async fn change(&self, before: &[&str], after: &[&str]) -> Result<()> {
        let words = ["worktree"]
            .iter()
            .chain(before)
            .map(OsStr::new)
            .chain([self.top.as_os_str()])
            .chain(after.iter().map(OsStr::new));
        git::run_in(&self.checkout, &Vec::from_iter(words)).await.map(drop)
    }

    fn refusal(&self, why: &str) -> Failure {
        Code::BadState.because(format!("{} {why}", self.top.display()))
    }
}
