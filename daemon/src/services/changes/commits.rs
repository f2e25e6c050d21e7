//! Plans a commit that holds only some peers' work. `hccctl commit` then makes it with the user's own git.

use std::{
    collections::BTreeSet,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use hcc_proto::{Code, Failure, Result, limits, pb, text::shell_word};

use super::{Requester, author_named, callers_tree, current_trees, locate, lock_and_look, not_kept};
use crate::{
    domain::{
        changes::{FileState, Owner, Owners, Version, preview, recovery, version_of},
        edits::{Edit, Tool},
        ids::PeerId,
        input,
        locks::resource::ResourceKind,
    },
    engine::commands::losses::ReportCommit,
    host::tree::Finder,
    record::tree::Tree,
    render::{changes::who, context::LISTED},
    services::{Daemon, commit_check, off_thread, requests::RequestContext, streams::StreamSender},
    store::changes::{read, write},
};

/// Whose changes go into a commit.
#[derive(Clone)]
struct Choice {
    peers: Vec<PeerId>,
    /// The subagent that asks, whose own work alone is taken.
    subagent: Option<String>,
    /// The caller's other subagents that are running. Their work is not the caller's yet.
    running: Vec<String>,
    /// The files and folders that the caller named.
    paths: Vec<PathBuf>,
}

impl Choice {
    /// Whether the changes of `owner` in `file` go in.
    fn takes(&self, file: &FileState, owner: &Owner) -> bool {
        let is_others = |owner: &Owner| match owner {
            Owner::Named { peer, subagent } => {
                !self.peers.contains(peer) || subagent.as_ref().is_some_and(|subagent| self.running.contains(subagent))
            }
            _ => false,
        };
        match owner {
            _ if is_others(owner) => false,
            Owner::Named { subagent, .. } => {
                self.subagent.is_none() || self.subagent == *subagent || !self.paths.is_empty()
            }
            _ if self.paths.is_empty() => false,
            _ => !file.work.owners().any(is_others) || owner.peer().is_some_and(|peer| self.peers.contains(peer)),
        }
    }

    fn conflict(&self, path: &Path, others: &Owners) -> Failure {
        let names = Vec::from_iter(BTreeSet::from_iter(others.iter().map(who))).join(" and ");
        let peers = BTreeSet::from_iter(self.peers.iter().chain(others.iter().filter_map(Owner::named_peer)));
        let mut command = peers
            .iter()
            .fold("hccctl commit -m TEXT".to_owned(), |line, peer| line + " --by " + &shell_word(peer.address()));
        // Only a path takes the lines that no tool named.
        let needs_path = self.paths.is_empty() && others.iter().any(|owner| owner.named_peer().is_none());
        for path in self.paths.iter().map(PathBuf::as_path).chain(needs_path.then_some(path)) {
            command += &format!(" {}", shell_word(&Path::new(".").join(path).to_string_lossy()));
        }
        Code::Conflict
            .because(format!(
                "nothing was committed: in {}, the lines to commit cannot be told apart from those of {names}. To \
                 commit both, run `{command}` at the top of the tree",
                path.display()
            ))
            .with("path", path.to_string_lossy().as_ref())
            .with("author", others.iter().find_map(Owner::peer).map(PeerId::address))
            .with("command", command)
    }
}

/// Sends the files of the commit, and returns the item that ends the plan.
pub async fn plan(
    daemon: &Daemon,
    context: RequestContext,
    request: pb::PlanCommitRequest,
    sender: &StreamSender<pb::CommitPart>,
) -> Result<pb::CommitPart> {
    if context.is_remote {
        return Err(
            Code::BadState.because("a remote caller's changes are not recorded, so use `git commit` with paths")
        );
    }
    limits::check_items("paths and peers", request.paths.len() + request.by.len())?;
    let (tree, requester) = (callers_tree(daemon, &context).await?, Requester::of(daemon, &context, "commit")?);
    let (location, choice) =
        (tree.location.clone(), choose(daemon, &context, &request, &requester, &tree.location.dir).await?);
    let mut locked = lock_and_look(daemon, tree).await?;
    let recorder = locked.recorder()?;
    let Some(parent) = recorder.head().map(|head| head.commit.clone()) else {
        let why = recorder
            .scanner
            .history
            .refusal
            .as_ref()
            .map_or("it is not in a git repository", |failure| &failure.message);
        return Err(Code::BadState.because(format!("hccd cannot plan a commit in {}: {why}", location.dir.display())));
    };
    let mut files: Vec<_> = recorder.files.states.clone().into_iter().collect();
    drop(locked);

    let is_asked_for =
        |path: &Path| choice.paths.is_empty() || choice.paths.iter().any(|asked| path.starts_with(asked));
    files.retain(|(path, file)| file.is_uncommitted() && !file.is_ignored && is_asked_for(path));
    if let Some(unused) = choice.paths.iter().position(|asked| !files.iter().any(|(path, _)| path.starts_with(asked))) {
        let why = "has no uncommitted changes, or git ignores it";
        return Err(Code::NotFound.because(format!("nothing was committed: {} {why}", request.paths[unused])));
    }
    let may_be_theirs = |file: &FileState| {
        let is_left = |owner: &&Owner| owner.named_peer().is_none() && !choice.takes(file, owner);
        let peers = recovery::unshared(&file.work, |owner| choice.takes(file, owner));
        peers.iter().filter(is_left).any(|owner| owner.peer().is_some_and(|peer| choice.peers.contains(peer)))
    };
    let left_out = files.iter().filter(|(_, file)| may_be_theirs(file)).map(|(path, _)| path.to_string_lossy().into());
    let left_out: Vec<String> = left_out.take(limits::ITEMS).collect();
    files.retain(|(_, file)| file.work.owners().any(|owner| choice.takes(file, owner)));
    if files.is_empty() {
        let has_work = |tree: &&Arc<Tree>| {
            let is_theirs = |file: &FileState| choice.peers.iter().any(|peer| file.work.is_partly_by(peer));
            tree.view().files.values().any(|file| !file.is_ignored && is_theirs(file))
        };
        // This opens the project's other trees, in which the work may be.
        current_trees(daemon, &context).await?;
        let others = daemon.record.open_trees(|it| it.place.project == context.project() && it.dir != location.dir);
        let elsewhere = others.iter().find(has_work).map(|tree| tree.location.dir.as_path());
        return Err(nothing_to_commit(&choice, &left_out, elsewhere));
    }
    for (path, file) in &files {
        let others = recovery::sharers(&file.work, |owner| choice.takes(file, owner));
        if !others.is_empty() {
            return Err(choice.conflict(path, &others));
        }
    }
    if requester.agent.is_some() {
        let (place, paths) = (location.place.clone(), Vec::from_iter(files.iter().map(|it| location.dir.join(&it.0))));
        let resolving = move || {
            let mut finder = Finder::default();
            let edit = |path| Edit {
                file: finder.relative(&place, path, ResourceKind::File),
                tree: place.tree.clone(),
                tool: Tool::Shell,
            };
            Ok(Vec::from_iter(paths.iter().map(PathBuf::as_path).map(edit).map(|edit| (place.root.clone(), edit))))
        };
        commit_check::check_locks(&daemon.engine, &context.caller.hints, &off_thread(resolving).await?, &choice.peers)
            .await?;
    }
    let mut planned = Vec::new();
    for (path, file) in files {
        let (daemon, choice, path) = (daemon.clone(), choice.clone(), location.dir.join(path));
        let (listed, committed) = (path.clone(), file.committed);
        let (file, version) = off_thread(move || planned_file(&daemon, &choice, path, file)).await?;
        planned.push((listed, [committed, version]));
        sender.send(Ok(pb::CommitPart { file: Some(file), summary: None })).await;
    }
    let digest = preview::checked_digest(planned, request.seen_digest.as_deref())?;
    Ok(pb::CommitPart { file: None, summary: Some(pb::CommitSummary { parent, left_out, digest }) })
}

async fn choose(
    daemon: &Daemon,
    context: &RequestContext,
    request: &pb::PlanCommitRequest,
    requester: &Requester,
    dir: &Path,
) -> Result<Choice> {
    let mut choice = Choice { peers: Vec::new(), subagent: None, running: Vec::new(), paths: Vec::new() };
    for name in &request.by {
        choice.peers.push(author_named(daemon, context, name).await?);
    }
    if choice.peers.is_empty() {
        choice.peers.push(requester.peer.clone());
        choice.subagent = requester.agent.as_ref().and_then(|agent| agent.subagent.clone());
        choice.running = requester.siblings.clone();
    }
    for spelled in &request.paths {
        let (location, path) = locate(context, spelled).await?;
        if location.dir != dir {
            return Err(Code::BadArgs.because(format!("{spelled} is not in the working tree {}", dir.display())));
        }
        choice.paths.push(path);
    }
    Ok(choice)
}

fn nothing_to_commit(choice: &Choice, left_out: &[String], elsewhere: Option<&Path>) -> Failure {
    let peers = Vec::from_iter(choice.peers.iter().map(PeerId::address)).join(" or ");
    let way = if choice.paths.is_empty() { "--by or a path" } else { "--by" };
    let hint = match (left_out, elsewhere) {
        ([], Some(tree)) => format!("there is some in {}, so run the command there", tree.display()),
        ([], None) => format!("`hccctl change list --uncommitted` shows whose the changes are, and {way} takes them"),
        (files, _) => {
            format!("no tool named {}, so give the path to commit it", files[..files.len().min(LISTED)].join(", "))
        }
    };
    Code::BadState.because(format!("nothing was committed: there is no uncommitted work of {peers} here; {hint}"))
}

/// Works out one file's content in the commit, and returns it with its version. It blocks.
fn planned_file(
    daemon: &Daemon,
    choice: &Choice,
    path: PathBuf,
    file: Arc<FileState>,
) -> Result<(pb::CommitFile, Option<Version>)> {
    let loading =
        |db: &mut rusqlite::Connection| Ok((read::snapshot(db, file.committed)?, read::snapshot(db, file.current)?));
    let (committed, current) = daemon.record.store.with(loading)?;
    let chosen = recovery::divide(&file.work, &committed, &current, |owner| choice.takes(&file, owner)).chosen;
    let (version, is_partial) = (version_of(&chosen), version_of(&chosen) != file.current);
    let lacks_content = committed.iter().chain(&current).any(|file| file.bytes.is_none());
    if lacks_content && !recovery::unshared(&file.work, |owner| choice.takes(&file, owner)).is_empty() {
        return Err(not_kept(&path));
    }
    let mode = version.map(|version| version.git_mode());
    let planned = pb::CommitFile {
        path: path.into_os_string().into_vec(),
        mode: mode.unwrap_or(0),
        content: chosen.and_then(|file| file.bytes),
        is_partial,
        is_tracked: file.is_tracked(),
        changes_mode: mode != file.committed.map(|version| version.git_mode()),
    };
    Ok((planned, version))
}

/// Notes who made a commit, and tells the peers whose work it holds.
pub async fn report(daemon: &Daemon, context: RequestContext, request: pb::ReportCommitRequest) -> Result<pb::Done> {
    let commit = input::line("commit", &request.commit, limits::NAME)?.to_owned();
    let by = request.by.iter().map(|name| input::local_peer(name)).collect::<Result<_>>()?;
    let (tree, peer) = (callers_tree(daemon, &context).await?, Requester::of(daemon, &context, "commit")?.peer);
    let (mut tree, handle, id) = (tree.lock().await, daemon.clone(), commit.clone());
    let noting = move || {
        let number = tree.recorder()?.files.tree;
        handle.record.store.with(|db| write::put_maker(db, number, &id, &peer, handle.engine.now().wall, true))?;
        super::looks::look_now(&handle, &mut tree, &[])
    };
    let noted = off_thread(noting).await;
    daemon.engine.command(context.caller, ReportCommit { commit, by }).await?;
    noted.map(|_| pb::Done {})
}
