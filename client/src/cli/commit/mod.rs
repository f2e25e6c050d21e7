//! `commit`: commits one peer's work and nobody else's, with the user's own git.
//!
//! The daemon works out each file's content. The commit is made from a temporary index, so that hooks, signing and
//! identity apply as usual, and what others have staged stays out of it.

mod index;

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use hcc_proto::{Code, Failure, Result, pb, text::one_line};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use self::index::{Entry, IndexLock};
use crate::{
    args::{Actor, Body},
    cli::git::Git,
    ops::client::Client,
    output,
    output::Output,
};

/// The files in a git directory that exist during an operation which a partial commit would corrupt.
const IN_PROGRESS: [(&str, &str); 5] = [
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
];
/// How often the plan is made again because another commit has landed meanwhile.
const ATTEMPTS: usize = 10;

#[derive(clap::Args)]
pub struct Commit {
    /// The commit message, or - for stdin. Several become paragraphs
    #[arg(short, long, value_name = "TEXT", required_unless_present = "dry_run")]
    message: Vec<Body>,
    /// Commit only these files or folders, and take them whole unless another peer has work in them
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    /// Commit this peer's work instead of yours; may be repeated. The peer is told
    #[arg(long, value_name = "PEER")]
    by: Vec<String>,
    /// Only say what would be committed
    #[arg(long)]
    dry_run: bool,
    /// Fail unless the commit is still the one for which --dry-run --json gave this digest
    #[arg(long, value_name = "DIGEST")]
    if_digest: Option<String>,
    #[command(flatten)]
    actor: Actor,
}

/// The files of a commit, by their paths from the repository's top.
struct Plan {
    files: Vec<(PathBuf, pb::CommitFile)>,
    summary: pb::CommitSummary,
}

/// A commit that has been made.
struct Made {
    id: String,
    /// The files that a hook changed in it, with the numbers of lines that it added and removed.
    by_hooks: Vec<(String, u64, u64)>,
    /// The files whose staged content the commit has replaced, each with that content's blob.
    unstaged: Vec<(PathBuf, String)>,
}

impl Commit {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let paragraphs = self.message.into_iter().map(Body::read).collect::<Result<Vec<_>>>()?;
        let git = Git::at(client.root.as_deref().unwrap_or(".".as_ref())).await?;
        if let Some((_, operation)) = IN_PROGRESS.iter().find(|(name, _)| git.git_dir.join(name).exists()) {
            let why = format!(
                "a {operation} is under way, and a partial commit would drop files from it; finish it with git first"
            );
            return Err(Code::BadState.because(why));
        }
        let request =
            pb::PlanCommitRequest { call: None, paths: self.paths, by: self.by.clone(), seen_digest: self.if_digest };
        let client = client.acting(self.actor).patiently();
        if self.dry_run {
            return Ok(outcome(&plan(client, &git, request).await?, None));
        }
        // Two commits at once take turns. The lock is on the folder itself, so it leaves no file behind.
        let turn = fs::File::open(&git.git_dir).and_then(|folder| folder.lock().map(|()| folder));
        let _turn = turn.map_err(|error| Failure::io(git.git_dir.display(), error))?;
        for _ in 0..ATTEMPTS {
            let plan = plan(client, &git, request.clone()).await?;
            let Some(made) = until_interrupted(make(&git, &plan, &paragraphs.join("\n\n"))).await? else { continue };
            let report = pb::ReportCommitRequest { call: None, commit: made.id.clone(), by: self.by };
            if let Err(failure) = client.call(report).await {
                output::remark(&format!("the commit was made, but hccd was not told: {failure}"));
            }
            return Ok(outcome(&plan, Some(made)));
        }
        Err(Code::Busy.because("nothing was committed: other commits keep landing first; try again"))
    }
}

async fn plan(client: &mut Client, git: &Git, request: pb::PlanCommitRequest) -> Result<Plan> {
    let mut files = Vec::new();
    let take = |part: pb::CommitPart| {
        if let Some(file) = part.file {
            let path = Path::new(OsStr::from_bytes(&file.path));
            let outside = |_| {
                Code::BadArgs.because(format!(
                    "{} is not in {}; run this in its repository",
                    path.display(),
                    git.top.display()
                ))
            };
            files.push((path.strip_prefix(&git.top).map_err(outside)?.to_owned(), file));
        }
        Ok(part.summary)
    };
    let summary = client.follow(client.addressed(request)?, take).await?;
    // The caller's git may have ignore rules that the daemon's lacks.
    let ignored = git.ignored_among(files.iter().filter(|(_, file)| !file.is_tracked).map(|(path, _)| path)).await?;
    files.retain(|(path, _)| !ignored.contains(path));
    if files.is_empty() {
        return Err(Code::BadState.because("nothing was committed: git ignores every file of that work"));
    }
    Ok(Plan { files, summary })
}

/// Runs `work`, but drops it at a signal, so that it removes its lock and its temporary files.
async fn until_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let listen = |kind| signal(kind).map_err(|error| Failure::io("a signal handler", error));
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let mut hangup = listen(SignalKind::hangup())?;
    tokio::select! {
        outcome = work => return outcome,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
    }
    Err(Code::BadState
        .because("interrupted; `git log -1` shows whether the commit was made, and `git status` what is staged"))
}

/// Makes the commit and updates the index. Returns `None` if HEAD is no longer where the plan assumes.
async fn make(git: &Git, plan: &Plan, message: &str) -> Result<Option<Made>> {
    // As for git's own commits, this lock keeps any other from landing meanwhile.
    let lock = IndexLock::acquire(git).await?;
    if git.head().await? != plan.summary.parent {
        return Ok(None);
    }
    let index = lock.temporary_copy()?;
    let start = plan
        .summary
        .parent
        .as_deref()
        .map_or(vec!["read-tree", "--empty"], |parent| vec!["read-tree", "--reset", parent]);
    index.run(&start, b"").await?;
    let (old, mut entries) = (index.entries().await?, Vec::new());
    for (path, file) in &plan.files {
        let mode = old.get(path).filter(|_| !file.changes_mode).map_or(file.mode, |entry| entry.mode);
        let entry = if file.mode == 0 { None } else { Some(Entry { mode, id: git.store(path, file).await? }) };
        entries.push((path.clone(), entry));
    }
    index.set(&entries).await?;
    let planned = index.line(&["write-tree"]).await?;
    index.commit(message).await?;

    let id = git.head().await?.ok_or_else(|| Code::Internal.because("git has made no commit"))?;
    let not_updated = |failure: Failure| {
        Code::Io.because(format!(
            "{id} was committed, but the index was not updated, so run `git reset` before any other commit: {failure}"
        ))
    };
    let unstaged = lock.finish(&old, &index).await.map_err(not_updated)?;
    let numbers = git.run(&["diff-tree", "-r", "-z", "--numstat", "--no-renames", &planned, &id], b"").await?;
    let counted = |entry: &str| {
        let [added, removed, path] = entry.splitn(3, '\t').collect::<Vec<_>>()[..] else { return None };
        Some((path.to_owned(), added.parse().unwrap_or(0), removed.parse().unwrap_or(0)))
    };
    Ok(Some(Made {
        id,
        unstaged,
        by_hooks: String::from_utf8_lossy(&numbers).split('\0').filter_map(counted).collect(),
    }))
}

fn outcome(plan: &Plan, made: Option<Made>) -> Output {
    let mut lines = vec![made.as_ref().map_or("would commit".into(), |made| format!("committed {}", &made.id[..12]))];
    let mut files = Vec::new();
    for (path, file) in &plan.files {
        let kind = match (file.mode, file.is_tracked) {
            (0, _) => "deleted",
            (_, true) => "modified",
            (_, false) => "added",
        };
        let path = path.to_string_lossy();
        let is_as_planned = made.iter().flat_map(|made| &made.by_hooks).all(|(changed, ..)| *changed != path);
        let rest = if file.is_partial && is_as_planned { " (other changes in it stay uncommitted)" } else { "" };
        lines.push(format!("  {kind} {}{rest}", one_line(&path, 200)));
        files.push(json!({"path": path, "kind": kind, "partial": file.is_partial}));
    }
    let mut by_hooks = Vec::new();
    for (path, added, removed) in made.iter().flat_map(|made| &made.by_hooks) {
        lines.push(format!("A git hook changed the commit: +{added} -{removed} lines in {}", one_line(path, 200)));
        by_hooks.push(json!({"path": path, "added": added, "removed": removed}));
    }
    let mut unstaged = Vec::new();
    for (path, blob) in made.iter().flat_map(|made| &made.unstaged) {
        let path = path.to_string_lossy();
        lines.push(format!(
            "Another version of {} was staged, and no longer is; `git show {blob}` prints it",
            one_line(&path, 200)
        ));
        unstaged.push(json!({"path": path, "blob": blob}));
    }
    let left_out = &plan.summary.left_out;
    if !left_out.is_empty() {
        lines.push(format!(
            "Left out, since no tool named them; commit them by path: {}",
            one_line(&left_out.join(", "), 2000)
        ));
    }
    let (dry_run, commit) = (made.is_none(), made.map(|made| made.id));
    let data = json!({
        "dry_run": dry_run, "commit": commit, "files": files, "left_out": left_out, "changed_by_hooks": by_hooks,
        "unstaged": unstaged, "digest": plan.summary.digest,
    });
    Output::new(data, lines.join("\n"))
}
