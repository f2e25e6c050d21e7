//! Makes and removes the worktrees of `peer start --worktree`, with the user's own git.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use hcc_platform::git::{USUAL_DEFAULT_BRANCHES, is_merging};
use hcc_proto::{Code, Failure, Result, pb};

use crate::{
    cli::git::{self, trimmed_text},
    ops::client::{ALL, Client},
};

/// How many of a branch's commits are tried as the squash merge of a worktree.
const SQUASHES_TRIED: usize = 30;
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
        let is_bare = git_text(root, "rev-parse --is-bare-repository", &[]).await? == "true";
        let checkout = if is_bare { root.into() } else { git::Git::at(root).await?.top };
        let top = checkout.with_added_extension("worktrees").join(peer);
        let project_dir = top.join(root.strip_prefix(&checkout).unwrap_or("".as_ref())).components().collect();
        Ok(Self { peer: peer.into(), checkout, top, project_dir })
    }

    /// Makes the worktree on `branch`, or on a branch named after the peer. A new branch starts at the checkout's head.
    /// A worktree that is there already is used as it is.
    pub async fn make(&self, branch: Option<&str>) -> Result<()> {
        if self.top.exists() {
            self.check_is_ours().await?;
            let present = git_text(&self.top, "branch --show-current", &[]).await?;
            return match branch.filter(|wanted| *wanted != present) {
                Some(wanted) => Err(self.refusal(&format!("is not on {wanted}; switch it there, or name no branch"))),
                None => Ok(()),
            };
        }
        let branch = branch.unwrap_or(&self.peer);
        git::run_in(&self.checkout, &["check-ref-format", "--branch", branch]).await?;
        // Git still lists a worktree whose folder was deleted. This fails if there is no such entry.
        let _ = self.change(&["remove"], &[]).await;
        // `origin/topic` stands for the local branch that follows it.
        let is_remote =
            !git_text(&self.checkout, "for-each-ref", &[&format!("refs/remotes/{branch}")]).await?.is_empty();
        let branch = branch.split_once('/').filter(|_| is_remote).map_or(branch, |(_, name)| name);
        let patterns = [&*format!("refs/heads/{branch}"), &format!("refs/remotes/*/{branch}")];
        let refs = git_text(&self.checkout, "for-each-ref --format=%(refname)", &patterns).await?;
        let is_known = refs.lines().any(|name| name.ends_with(&format!("/{branch}")));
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
        if is_merging(&git_dir) || git_dir.join("BISECT_LOG").exists() {
            return Err(self.refusal("is in the middle of a merge, a rebase or the like"));
        }
        let status = "--no-optional-locks status --porcelain --untracked-files=normal --ignore-submodules=none";
        let changed = git_text(&self.top, status, &[]).await?;
        if !changed.is_empty() {
            let files = Vec::from_iter(changed.lines().filter_map(|line| line.get(3..)).take(FILES_NAMED)).join(", ");
            return Err(self.refusal(&format!("holds uncommitted work, such as {files}; commit or discard it first")));
        }
        if let Some(hidden) = self.hidden_work().await? {
            return Err(self.refusal(&format!(
                "holds work that `git status` does not show, in {hidden}; move or delete that first"
            )));
        }
        if !self.is_merged().await? {
            return Err(self.refusal(
                "has commits that are not merged into the default branch or the checkout's; merge them, or use `git \
                 worktree remove`, which keeps the branch",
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

    /// Returns a repository in an ignored folder, or a changed file that git was told to overlook.
    async fn hidden_work(&self) -> Result<Option<String>> {
        let ignored = git_text(&self.top, "ls-files -z --others --ignored --exclude-standard --directory", &[]).await?;
        for folder in ignored.split_terminator('\0').filter(|path| path.ends_with('/')) {
            for entry in ignore::WalkBuilder::new(self.top.join(folder)).standard_filters(false).build() {
                let entry = entry.map_err(|error| Failure::io(folder, error))?;
                if entry.file_name() == ".git" {
                    return Ok(entry.path().parent().map(|nested| nested.display().to_string()));
                }
            }
        }
        for entry in git_text(&self.top, "ls-files -z -v --stage", &[]).await?.split_terminator('\0') {
            let Some((facts, path)) = entry.split_once('\t').filter(|_| !entry.starts_with('H')) else { continue };
            if self.top.join(path).is_file() && !facts.contains(&git_text(&self.top, "hash-object --", &[path]).await?)
            {
                return Ok(Some(path.into()));
            }
        }
        Ok(None)
    }

    /// Whether the checkout's branch or the default one has all of the worktree's commits, or has had their changes, as
    /// after a squash merge.
    async fn is_merged(&self) -> Result<bool> {
        let (head, checkout) = (git_text(&self.top, "rev-parse HEAD", &[]).await?, &self.checkout);
        let is_on_a_branch = !git_text(&self.top, "branch --show-current", &[]).await?.is_empty();
        let of_origin =
            git_text(checkout, "for-each-ref --format=%(symref:lstrip=3) refs/remotes/origin/HEAD", &[]).await?;
        let names = if of_origin.is_empty() { USUAL_DEFAULT_BRANCHES.to_vec() } else { vec![&*of_origin] };
        let refs = String::from_iter(names.iter().map(|name| format!(" refs/heads/{name} refs/remotes/origin/{name}")));
        for target in git_text(checkout, &format!("rev-list --no-walk --ignore-missing HEAD{refs}"), &[]).await?.lines()
        {
            if git_text(checkout, "rev-list -n1", &[&head, "--not", target]).await?.is_empty() {
                return Ok(true);
            }
            // A failure means that there is no common history.
            let changed = git_text(checkout, "diff -z --name-only --no-renames", &[&format!("{target}...{head}")])
                .await
                .unwrap_or_default();
            let one_file = changed.split('\0').next().filter(|path| !path.is_empty()).unwrap_or(".");
            let later =
                git_text(checkout, "--literal-pathspecs rev-list --reverse", &[target, "--not", &head, "--", one_file])
                    .await?;
            for commit in [target].into_iter().chain(later.lines().take(SQUASHES_TRIED)).filter(|_| is_on_a_branch) {
                // A merge with conflicts fails, and is not one that has been made.
                let merged = git_text(checkout, "merge-tree --write-tree", &[commit, &head]).await.ok();
                if merged == Some(git_text(checkout, "rev-parse", &[&format!("{commit}^{{tree}}")]).await?) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Returns the worktree's own git directory. It fails if something else has its place.
    async fn check_is_ours(&self) -> Result<PathBuf> {
        let common_dir = git_text(&self.checkout, "rev-parse --path-format=absolute --git-common-dir", &[]).await?;
        let own = git::Git::at(&self.top).await.ok();
        let own =
            own.filter(|own| own.top == self.top && own.git_dir.starts_with(Path::new(&common_dir).join("worktrees")));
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

/// Runs git with the words of `line` and then `more`, and returns its text.
async fn git_text(dir: &Path, line: &str, more: &[&str]) -> Result<String> {
    git::run_in(dir, &Vec::from_iter(line.split(' ').chain(more.iter().copied()))).await.map(trimmed_text)
}
