//! Runs git. [`super::repository`] has the questions that the record of changes and the guard ask it.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use hcc_proto::{Failure, Result};
use tokio::{io::AsyncWriteExt, process::Command};

const TIMEOUT: Duration = Duration::from_secs(8);

/// One run of git.
pub struct Git {
    dir: PathBuf,
    arguments: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
    input: Vec<u8>,
    timeout: Duration,
}

impl Git {
    /// Prepares a run in `dir`. `line` has the first arguments, separated by spaces.
    pub fn new(dir: &Path, line: &str) -> Self {
        let arguments = line.split(' ').map(OsString::from).collect();
        Self { dir: dir.into(), arguments, variables: Vec::new(), input: Vec::new(), timeout: TIMEOUT }
    }

    pub fn with(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    /// Sets an environment variable.
    pub fn setting(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().into()));
        self
    }

    pub fn fed(self, input: Vec<u8>) -> Self {
        Self { input, ..self }
    }

    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Returns git's output, and fails if git does.
    pub async fn output(self) -> Result<Vec<u8>> {
        self.run(&[0]).await.map(|(_, output)| output)
    }

    /// Asks a question to which git says no with exit code 1. The answer is then `None`.
    pub async fn answer(self) -> Result<Option<String>> {
        let (code, output) = self.run(&[0, 1]).await?;
        Ok((code == 0).then(|| String::from_utf8_lossy(&output).trim_end_matches('\n').into()))
    }

    /// Returns the paths that git prints with `-z`.
    pub async fn paths(self) -> Result<Vec<PathBuf>> {
        Ok(fields(&self.output().await?).map(path).collect())
    }

    /// Returns git's exit code and output. It fails, with what git said, for a code that is not `expected`.
    pub async fn run(self, expected: &[i32]) -> Result<(i32, Vec<u8>)> {
        let mut git = Command::new("git");
        // The daemon may have been started from a git hook, whose variables point at one repository.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GIT_")) {
            git.env_remove(name);
        }
        // The fsmonitor is off because an agent chooses the directory, and that setting could name a program to run.
        git.args(["-c", "core.fsmonitor=false", "--no-optional-locks", "-C"]).arg(&self.dir).args(&self.arguments);
        git.envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_NO_LAZY_FETCH", "1")]).envs(self.variables.clone());
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let running = async {
            let mut child = git.spawn()?;
            let mut stdin = child.stdin.take().expect("stdin is piped");
            let input = &self.input;
            // If git stops reading, its exit code says why.
            let feeding = async move { drop(stdin.write_all(input).await) };
            tokio::join!(child.wait_with_output(), feeding).0
        };
        let failed = |error: &dyn std::fmt::Display| {
            let verb = self
                .arguments
                .iter()
                .find(|word| !word.as_bytes().starts_with(b"-") && !word.as_bytes().contains(&b'='));
            Failure::io(format!("git {} in {}", verb.cloned().unwrap_or_default().display(), self.dir.display()), error)
        };
        let finished = tokio::time::timeout(self.timeout, running).await.map_err(|_| failed(&"it took too long"))?;
        let output = finished.map_err(|error| failed(&error))?;
        match output.status.code().filter(|code| expected.contains(code)) {
            Some(code) => Ok((code, output.stdout)),
            None => Err(failed(&String::from_utf8_lossy(&output.stderr).trim())),
        }
    }
}

/// Splits output whose fields each end in a NUL byte.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|byte| *byte == 0).map(|field| field.strip_suffix(&[0]).unwrap_or(field))
}

pub fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Returns the origin's URL after any `insteadOf` has been applied.
pub async fn expanded_origin_url(dir: &Path) -> Option<String> {
    Git::new(dir, "ls-remote --get-url origin").answer().await.ok()?
}

pub async fn origin_url(dir: &Path) -> Option<String> {
    Git::new(dir, "config --get remote.origin.url").answer().await.ok()?
}

/// Returns the branch that is checked out, or `None` if HEAD is detached.
pub async fn branch(dir: &Path) -> Result<Option<String>> {
    Git::new(dir, "symbolic-ref --short --quiet HEAD").answer().await
}
