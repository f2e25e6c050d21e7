//! Asks git about a working tree.

use std::{collections::HashMap, path::Path, process::Stdio, time::Duration};

use hcc_proto::{Failure, Result};
use tokio::process::Command;

const TIMEOUT: Duration = Duration::from_secs(8);

/// Runs git in `dir` and returns its output, or what it said if it exited with an error.
async fn run(dir: &Path, args: &[&str]) -> Result<Result<String, Failure>> {
    let mut git = Command::new("git");
    // The daemon may have been started from a git hook, whose variables point at one repository.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GIT_")) {
        git.env_remove(name);
    }
    // The fsmonitor is off because an agent chooses the directory, and that setting could name a program to run.
    git.args(["-c", "core.fsmonitor=false", "--no-optional-locks", "-C"])
        .arg(dir)
        .args(args)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let failed = |error: &dyn std::fmt::Display| Failure::io(format!("git {} in {}", args[0], dir.display()), error);
    let output = tokio::time::timeout(TIMEOUT, git.output()).await.map_err(|e| failed(&e))?.map_err(|e| failed(&e))?;
    if !output.status.success() {
        return Ok(Err(failed(&String::from_utf8_lossy(&output.stderr).trim())));
    }
    Ok(Ok(String::from_utf8_lossy(&output.stdout).into_owned()))
}

/// Asks a question to which git says no by exiting with an error. The answer is then `None`.
async fn ask(dir: &Path, args: &[&str]) -> Result<Option<String>> {
    Ok(run(dir, args).await?.ok())
}

pub async fn origin_url(dir: &Path) -> Option<String> {
    ask(dir, &["config", "--get", "remote.origin.url"]).await.ok()?
}

pub async fn branch(dir: &Path) -> Option<String> {
    Some(ask(dir, &["symbolic-ref", "--short", "--quiet", "HEAD"]).await.ok()??.trim().into())
}

/// Runs a git command on `pathspecs`, and fails if git does.
async fn ask_about(dir: &Path, args: &[&str], pathspecs: &[String]) -> Result<String> {
    let args: Vec<_> = args.iter().copied().chain(["--"]).chain(pathspecs.iter().map(String::as_str)).collect();
    run(dir, &args).await?
}

/// A file that differs from the last commit, relative to the top level.
pub struct Change {
    pub path: String,
    pub tracked: bool,
}

/// Lists the staged, unstaged and untracked files that match `pathspecs`.
pub async fn changes(dir: &Path, pathspecs: &[String]) -> Result<Vec<Change>> {
    let status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty"];
    let listing = ask_about(dir, &status, pathspecs).await?;
    let change = |entry: &str| Some(Change { path: entry.get(3..)?.into(), tracked: !entry.starts_with("??") });
    Ok(listing.split('\0').filter_map(change).collect())
}

pub async fn tracks_any(dir: &Path, pathspecs: &[String]) -> Result<bool> {
    Ok(!ask_about(dir, &["ls-files"], pathspecs).await?.is_empty())
}

/// Lists the staged, unstaged and untracked files below `dir`, relative to it.
pub async fn changed_files(dir: &Path) -> Result<Vec<String>> {
    let Some(prefix) = ask(dir, &["rev-parse", "--show-prefix"]).await? else { return Ok(Vec::new()) };
    let changes = changes(dir, &[".".into()]).await?;
    Ok(changes
        .iter()
        .filter_map(|change| change.path.strip_prefix(prefix.trim_end_matches('\n')))
        .map(String::from)
        .collect())
}

pub async fn names_a_commit(dir: &Path, name: &str) -> Result<bool> {
    Ok(ask(dir, &["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")])
        .await?
        .is_some())
}

/// Returns the Unix time of each file's newest commit, among the commits after `since`. Paths start at the top level.
pub async fn commit_times(dir: &Path, since: i64, pathspecs: &[String]) -> Result<HashMap<String, i64>> {
    let since = format!("--max-age={since}");
    let log = [
        "log",
        // A branch with no commit yet has an empty log.
        "--ignore-missing",
        "HEAD",
        &since,
        "--format=%x01%ct",
        "--name-only",
        "--no-renames",
        "--no-show-signature",
        "--no-relative",
        "-z",
    ];
    let log = ask_about(dir, &log, pathspecs).await?;
    let commits = log
        .rsplit('\x01')
        .filter_map(|commit| commit.split_once("\0\n"))
        .filter_map(|(time, files)| Some((time.parse().ok()?, files)));
    Ok(commits.flat_map(|(time, files)| files.split_terminator('\0').map(move |file| (file.into(), time))).collect())
}
