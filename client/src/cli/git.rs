//! Runs the user's own git in the caller's environment.

use std::{
    collections::HashSet,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use hcc_proto::{Failure, Result, pb};
use tokio::{io::AsyncWriteExt, process::Command};

const SYMLINK: u32 = 0o120_000;

/// git at the top of one working tree.
#[derive(Clone)]
pub struct Git {
    pub top: PathBuf,
    pub git_dir: PathBuf,
    /// The index that its commands use.
    pub index: PathBuf,
}

impl Git {
    pub async fn at(dir: &Path) -> Result<Self> {
        let mut command = Command::new("git");
        command
            .current_dir(dir)
            .args("rev-parse --path-format=absolute --show-toplevel --git-dir --git-path index".split(' '));
        let output = finish(command, "rev-parse", b"").await?;
        let mut lines = output.split(|byte| *byte == b'\n').map(|line| PathBuf::from(OsStr::from_bytes(line)));
        let [top, git_dir, index] = [(); 3].map(|()| lines.next().unwrap_or_default());
        Ok(Self { top, git_dir, index })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new("git");
        command.current_dir(&self.top).env("GIT_INDEX_FILE", &self.index);
        command
    }

    /// Runs git with `input`, and returns its output.
    pub async fn run(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        let mut command = self.command();
        command.args(arguments);
        finish(command, &arguments[0].as_ref().to_string_lossy(), input).await
    }

    /// Runs a command that prints one line.
    pub async fn line(&self, arguments: &[&str]) -> Result<String> {
        self.run(arguments, b"").await.map(trimmed_text)
    }

    /// Returns the commit at HEAD, or `None` before the first.
    pub async fn head(&self) -> Result<Option<String>> {
        let id = trimmed_text(self.run(&["cat-file", "--batch-check=%(objectname)"], b"HEAD\n").await?);
        Ok((!id.ends_with("missing")).then_some(id))
    }

    /// Returns those of `paths` that git ignores.
    pub async fn ignored_among(&self, paths: impl Iterator<Item = &PathBuf>) -> Result<HashSet<PathBuf>> {
        let mut command = self.command();
        command.args(["check-ignore", "--stdin", "-z"]);
        // The prefix keeps a name that starts with a colon from being read as a pattern.
        let input: Vec<_> = paths.flat_map(|path| [b"./", path.as_os_str().as_bytes(), &[0]].concat()).collect();
        let ignored = finish(command, "check-ignore", &input).await?;
        Ok(ignored
            .split(|byte| *byte == 0)
            .filter_map(|path| Some(OsStr::from_bytes(path.strip_prefix(b"./")?).into()))
            .collect())
    }

    /// Stores a file's content as `git add` would, through its filters, and returns the blob's id.
    pub async fn store(&self, path: &Path, file: &pb::CommitFile) -> Result<String> {
        let mut as_path = OsString::from("--path=");
        as_path.push(path);
        let last: [&OsStr; 2] = match &file.content {
            Some(_) if file.mode == SYMLINK => ["--stdin".as_ref(), "--no-filters".as_ref()],
            Some(_) => ["--stdin".as_ref(), &as_path],
            None => ["--".as_ref(), path.as_ref()],
        };
        self.run(&[&["hash-object".as_ref(), "-w".as_ref()], &last[..]].concat(), file.content())
            .await
            .map(trimmed_text)
    }

    /// Commits this index. What git and its hooks say is part of any error.
    pub async fn commit(&self, message: &str) -> Result<()> {
        let committed = self.run(&["commit", "--quiet", "--file=-"], message.as_bytes()).await;
        committed.map(drop).map_err(|failure| failure.code.because(format!("nothing was committed: {failure}")))
    }
}

/// Runs git in `dir`, and returns its output.
pub async fn run_in(dir: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
    let mut command = Command::new("git");
    command.current_dir(dir).args(arguments);
    finish(command, &arguments[0].as_ref().to_string_lossy(), b"").await
}

pub fn trimmed_text(output: Vec<u8>) -> String {
    String::from_utf8_lossy(&output).trim_end().into()
}

async fn finish(mut command: Command, verb: &str, input: &[u8]) -> Result<Vec<u8>> {
    let failed = |error: &dyn std::fmt::Display| Failure::io(format!("git {verb}"), error);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(|error| failed(&error))?;
    let mut stdin = child.stdin.take().expect("stdin is piped");
    // If git stops reading, its exit code says why.
    let feeding = async move { drop(stdin.write_all(input).await) };
    let output = tokio::join!(child.wait_with_output(), feeding).0.map_err(|error| failed(&error))?;
    // check-ignore exits with 1 if nothing is ignored.
    if output.status.success() || (verb == "check-ignore" && output.status.code() == Some(1)) {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).trim().to_owned();
    Err(if said.is_empty() {
        failed(&format!("it or one of its hooks ended with {}", output.status))
    } else {
        failed(&said)
    })
}

/// Runs git with the words of `line`, for a caller that is not async, and returns its text.
pub fn run_blocking(dir: &Path, line: &str) -> Result<String> {
    let output = std::process::Command::new("git")
        .current_dir(dir)
        .args(line.split(' '))
        .output()
        .map_err(|error| Failure::io("git", error))?;
    if !output.status.success() {
        return Err(Failure::io("git", String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
