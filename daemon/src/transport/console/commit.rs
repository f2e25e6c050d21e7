//! Makes the page's commits by running `hccctl commit`, so that the user's git, hooks and identity apply as usual.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf, process::Stdio};

use hcc_proto::{Code, Failure, HUMAN, Result, limits, pb, text};
use serde::Deserialize;
use serde_json::Value;
use tokio::{io::AsyncWriteExt, process::Command};

use crate::{
    domain::input,
    host::{
        git, pane,
        tree::{self, ProjectLocation},
    },
    services::{Daemon, off_thread},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommitRequest {
    call: pb::Call,
    /// The working tree to commit in.
    tree: PathBuf,
    by: Option<String>,
    /// A file or folder, from the top of the tree.
    path: Option<String>,
    /// Without this, the request is a dry run.
    apply: Option<Apply>,
}

#[derive(Deserialize)]
struct Apply {
    message: String,
    /// The digest that the dry run gave.
    seen_digest: String,
    seen_branch: Option<String>,
}

/// Returns the `data` of the command's JSON, with the tree's `branch` added.
pub async fn run(daemon: &Daemon, hccctl: Option<&pb::Launch>, request: CommitRequest) -> Result<Value> {
    let hccctl = hccctl.ok_or_else(|| Code::BadState.because("only a console that `hccctl web` opened can commit"))?;
    let (project, roots) = (daemon.engine.snapshot().project_named(request.call.project())?, daemon.engine.roots());
    let checking = move || {
        let tree = tree::existing_directory("working tree", &request.tree)?;
        let is_own = ProjectLocation::of(&roots, &tree).is_some_and(|place| place.project == project);
        if is_own { Ok(tree) } else { Err(Code::BadArgs.because(format!("{} is not in this project", tree.display()))) }
    };
    let tree = off_thread(checking).await?;
    let no_repository = |failure| Code::BadState.because(format!("only a git repository takes commits: {failure}"));
    let branch = git::branch(&tree).await.map_err(no_repository)?;
    if request.apply.as_ref().is_some_and(|apply| apply.seen_branch != branch) {
        return Err(Code::Changed.because("nothing was committed: the working tree is on another branch by now"));
    }

    let mut command = Command::new(OsStr::from_bytes(hccctl.argv.first().map_or(&[], Vec::as_slice)));
    command.current_dir(&tree).env_clear().envs(pane::variables(hccctl));
    // The folder alone selects the project, and the commit never starts a daemon.
    command.env_remove("HCC_ROOT").env_remove("HCC_PROJECT").env("HCC_NO_AUTOSTART", "1");
    command.args(["--json", "commit", "--peer", HUMAN]).args(request.by.map(|peer| format!("--by={peer}")));
    let message = match &request.apply {
        Some(Apply { message, seen_digest, .. }) => {
            command.args(["--message=-", &format!("--if-digest={seen_digest}")]);
            input::filled("commit message", message, limits::BODY)?
        }
        None => {
            command.arg("--dry-run");
            ""
        }
    };
    command.args(request.path.map(|path| tree.join(path)));
    let running = async {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // A write error is ignored, because the command's own error says more than a broken pipe.
            let _ = stdin.write_all(message.as_bytes()).await;
        }
        child.wait_with_output().await
    };
    let output = running.await.map_err(|error| Failure::io("cannot run hccctl", error))?;
    let mut data = outcome(&String::from_utf8_lossy(&output.stdout), &String::from_utf8_lossy(&output.stderr))?;
    data["branch"] = branch.into();
    Ok(data)
}

/// Reads what the command printed. On stderr, the output of git and its hooks comes before the failure's JSON.
fn outcome(stdout: &str, stderr: &str) -> Result<Value> {
    if let Ok(mut printed) = serde_json::from_str::<Value>(stdout) {
        return Ok(printed["data"].take());
    }
    let (said, json) = stderr.split_at(stderr.rfind("\n{\n").unwrap_or(0));
    let printed: Value = serde_json::from_str(json).unwrap_or_default();
    let code = printed["error"]["code"].as_str().and_then(|code| code.parse::<Code>().ok());
    Err(match code.zip(printed["error"]["message"].as_str()) {
        Some((code, message)) => code.because(text::printable(format!("{message}\n{said}").trim())),
        None => Code::OutcomeUnknown.because(format!("hccctl commit gave no answer, so see `git log`: {stderr}")),
    })
}
