//! The commands on the record of changes. This file has those that only read: `list`, `show` and `diff`.

pub mod commits;
pub mod deletion;
pub mod handover;
pub mod looks;
mod notices;
pub mod recovery;
pub mod status;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use hcc_proto::{Code, Result, pb};

use crate::{
    domain::{
        changes::{MAX_CONTENT_BYTES, Owner, Version, recovery::divide},
        edits::AgentId,
        ids::{PeerId, ProjectId},
        input,
        peers::identity,
    },
    host::{patches::Comparison, tree::ProjectLocation},
    record::tree::{Location, LockedTree, Tree},
    services::{Daemon, off_thread, requests::RequestContext, streams::StreamSender, subagents},
    store::{
        changes::{
            list,
            list::{Filter, StoredChange},
            read,
            read::StoredTree,
        },
        paging,
        read::tasks,
    },
};

/// A patch is sent in parts that each cover about this much content.
const PART_BYTES: usize = 4 << 20;

/// Who runs a command on the record.
#[derive(Clone)]
pub struct Requester {
    pub peer: PeerId,
    /// This is `None` for a person.
    pub agent: Option<AgentId>,
    /// Its peer's other subagents that are running. Their work is not the requester's yet.
    pub siblings: Vec<String>,
}

impl Requester {
    /// Identifies the caller of a command whose shell line has `word` in it.
    pub fn of(daemon: &Daemon, context: &RequestContext, word: &str) -> Result<Self> {
        let (state, hints) = (daemon.engine.snapshot(), &context.caller.hints);
        let roster = &state.project(context.project())?.roster;
        let peer = identity::identify(roster, hints, daemon.engine.now().wall).id;
        let main =
            roster.get(&peer).and_then(|peer| peer.session()).map(|it| AgentId { session: it.clone(), subagent: None });
        let agent = subagents::callers(&daemon.record.activity(), roster, &peer, &[word]).pop().or(main);
        let (own, activity) = (agent.as_ref().and_then(|agent| agent.subagent.as_deref()), daemon.record.activity());
        let running =
            activity.agents.working(roster, &peer, daemon.engine.now().wall).filter_map(|(subagent, _)| subagent);
        let siblings = running.filter(|subagent| Some(*subagent) != own).map(String::from).collect();
        Ok(Self { peer: peer.clone(), agent: agent.clone(), siblings })
    }
}

pub fn check_enabled(daemon: &Daemon) -> Result<()> {
    let why = "the record of changes is turned off; see `[changes] enabled` in hcc's config.toml";
    if daemon.record.settings.enabled { Ok(()) } else { Err(Code::BadState.because(why)) }
}

/// Returns the trees that are stored for a project. It blocks.
fn stored_trees(daemon: &Daemon, project: ProjectId) -> Result<Vec<StoredTree>> {
    if !daemon.record.store.exists() {
        return Ok(Vec::new());
    }
    // A root's present project counts, since it may have been merged into another.
    let (roots, mut trees) = (daemon.engine.roots(), daemon.record.store.with(|db| read::trees(db))?);
    trees.retain(|tree| roots.get(&tree.root).copied().unwrap_or(tree.project) == project);
    Ok(trees)
}

/// Returns a stored tree for recording, if it is still a working tree of its project. It blocks.
fn reopen(daemon: &Daemon, stored: &StoredTree) -> Option<Arc<Tree>> {
    let place = ProjectLocation::of(&daemon.engine.roots(), &stored.dir).filter(|place| place.root == stored.root)?;
    let location = Location::of(&place, &stored.dir.join("any"));
    (stored.dir.is_dir() && location.dir == stored.dir).then(|| daemon.record.open(location))?
}

/// Waits for a tree's recorder, and records what has changed.
async fn lock_and_look(daemon: &Daemon, tree: Arc<Tree>) -> Result<LockedTree> {
    let (daemon, mut tree) = (daemon.clone(), tree.lock().await);
    off_thread(move || looks::look_now(&daemon, &mut tree, &[]).map(|_| tree)).await
}

/// Brings the record of a project's trees up to date, and returns them.
async fn current_trees(daemon: &Daemon, context: &RequestContext) -> Result<Vec<StoredTree>> {
    if !context.caller.place.is_registered() {
        return Err(context.not_a_project());
    }
    let (handle, project) = (daemon.clone(), context.project());
    let finding = move || {
        let stored = stored_trees(&handle, project)?;
        Ok((Vec::from_iter(stored.iter().filter_map(|tree| reopen(&handle, tree))), stored))
    };
    let (open, stored) = off_thread(finding).await?;
    for tree in open {
        // What is stored can be read even if git fails now. `status` shows the failure.
        let _ = lock_and_look(daemon, tree).await;
    }
    Ok(stored)
}

/// Resolves a path that the caller gave to its tree, and its path in that tree.
async fn locate(context: &RequestContext, spelled: &str) -> Result<(Location, PathBuf)> {
    let (place, path) = context.entry(spelled).await?;
    off_thread(move || {
        let location = Location::of(&place, &path);
        let below = path.strip_prefix(&location.dir).unwrap_or(&path).into();
        Ok((location, below))
    })
    .await
}

/// Narrows `trees` to those in which `spelled` can be, and returns its path in them. That is the same path in every
/// worktree.
async fn narrow(context: &RequestContext, trees: &mut Vec<StoredTree>, spelled: &str) -> Result<PathBuf> {
    let (location, path) = locate(context, spelled).await?;
    if location.dir != location.place.tree {
        trees.retain(|tree| tree.dir == location.dir);
    }
    Ok(path)
}

/// Checks a peer's name. It fails for one that is unknown and has made no change, since that is a typing mistake.
async fn author_named(daemon: &Daemon, context: &RequestContext, name: &str) -> Result<PeerId> {
    let (peer, project, state) = (input::local_peer(name)?, context.project(), daemon.engine.snapshot());
    let roster = &state.project(project)?.roster;
    let filter = |trees: Vec<StoredTree>| Filter { trees: ids(&trees), by: Some(peer.clone()), ..Filter::default() };
    if roster.get(&peer).is_none() {
        let handle = daemon.clone();
        if find(daemon, filter(off_thread(move || stored_trees(&handle, project)).await?), 1).await?.is_empty() {
            return Err(roster.no_such_peer(peer.address()));
        }
    }
    Ok(peer)
}

fn ids(trees: &[StoredTree]) -> Vec<i64> {
    trees.iter().map(|tree| tree.id).collect()
}

async fn find(daemon: &Daemon, filter: Filter, limit: usize) -> Result<Vec<StoredChange>> {
    if filter.trees.is_empty() {
        return Ok(Vec::new());
    }
    let store = daemon.record.store.clone();
    with_task_numbers(daemon, off_thread(move || store.with(|db| list::find(db, &filter, limit))).await?).await
}

/// Gives each change the number that its task has now.
async fn with_task_numbers(daemon: &Daemon, mut found: Vec<StoredChange>) -> Result<Vec<StoredChange>> {
    let tasks = Vec::from_iter(BTreeSet::from_iter(found.iter().filter_map(|change| change.task)));
    if !tasks.is_empty() {
        let numbers = BTreeMap::from_iter(daemon.readers.all(tasks::numbers_of(&tasks)).await?);
        found.iter_mut().for_each(|it| it.row.task_id = it.task.and_then(|task| numbers.get(&task).copied()));
    }
    Ok(found)
}

async fn numbered(daemon: &Daemon, trees: &[StoredTree], id: i64) -> Result<StoredChange> {
    let found = find(daemon, Filter { trees: ids(trees), id: Some(id), ..Filter::default() }, 1).await?.pop();
    found.ok_or_else(|| {
        Code::NotFound.because(format!("there is no change #{id} in this project; see `hccctl change list`"))
    })
}

/// Lists changes. Their shell lines are left out unless the caller `may_see_contents`.
pub async fn list(
    daemon: &Daemon,
    context: RequestContext,
    request: pb::ListChangesRequest,
    may_see_contents: bool,
) -> Result<pb::ChangeList> {
    let (mut trees, page) = (current_trees(daemon, &context).await?, request.page.unwrap_or_default());
    if trees.is_empty() {
        check_enabled(daemon)?;
    }
    let mut filter = Filter {
        below_id: paging::cursor(&page, None)?,
        id: request.id,
        recorded_with: request.recorded_with,
        task: tasks::uuid_of(&daemon.readers, context.project(), request.task_id).await?,
        only_uncommitted: request.uncommitted,
        ..Filter::default()
    };
    if let Some(path) = &request.path {
        filter.path = Some(narrow(&context, &mut trees, path).await?);
    }
    if let Some(by) = &request.by {
        filter.by = Some(author_named(daemon, &context, by).await?);
    }
    let found = find(daemon, Filter { trees: ids(&trees), ..filter }, page.rows() + 1).await?;
    let next = found.get(page.rows()).map(|next| (next.row.id + 1).to_string()).unwrap_or_default();
    let row = |found: StoredChange| pb::Change { command: found.row.command.filter(|_| may_see_contents), ..found.row };
    Ok(pb::ChangeList { rows: found.into_iter().take(page.rows()).map(row).collect(), next })
}

fn not_kept(path: &Path) -> hcc_proto::Failure {
    Code::NotFound.because(format!(
        "that content of {} was not kept: it is over {} MiB, was forgotten or pruned, or needs a git filter that \
         hccd cannot run",
        path.display(),
        MAX_CONTENT_BYTES >> 20
    ))
}

/// Returns the diff between two stored versions of the file at `path`.
pub async fn diff_of(daemon: &Daemon, path: PathBuf, old: Option<Version>, new: Option<Version>) -> Result<Vec<u8>> {
    let store = daemon.record.store.clone();
    let comparing = move || {
        let (old, new) = store.with(|db| Ok((read::snapshot(db, old)?, read::snapshot(db, new)?)))?;
        let comparison = Comparison::new(&store.scratch())?;
        if comparison.add(&path, &old, &new)? { Ok(comparison) } else { Err(not_kept(&path)) }
    };
    off_thread(comparing).await?.patch(false).await
}

pub async fn show(daemon: &Daemon, context: RequestContext, request: pb::ShowChangeRequest) -> Result<pb::ShownChange> {
    let (handle, project) = (daemon.clone(), context.project());
    let trees = off_thread(move || stored_trees(&handle, project)).await?;
    let StoredChange { row, path, before, after, .. } = numbered(daemon, &trees, request.id).await?;
    let (version, when) = match request.side() {
        pb::Side::Unspecified => {
            return Ok(pb::ShownChange { change: Some(row), content: diff_of(daemon, path, before, after).await? });
        }
        pb::Side::Before => (before, "before"),
        pb::Side::After => (after, "after"),
    };
    let store = daemon.record.store.clone();
    let Some(file) = off_thread(move || store.with(|db| read::snapshot(db, version))).await? else {
        return Err(Code::NotFound.because(format!("{} did not exist {when} change #{}", row.path, row.id)));
    };
    Ok(pb::ShownChange { change: Some(row), content: file.bytes.ok_or_else(|| not_kept(&path))? })
}

/// Returns the caller's working tree for recording.
async fn callers_tree(daemon: &Daemon, context: &RequestContext) -> Result<Arc<Tree>> {
    check_enabled(daemon)?;
    if !context.caller.place.is_registered() {
        return Err(context.not_a_project());
    }
    let location = context.location().await?;
    daemon.record.open(location).ok_or_else(|| Code::Internal.because("the record is turned off"))
}

/// Sends the uncommitted changes of the caller's tree as a patch, and returns its last part. If only one peer's work is
/// asked for and it has none there, the first tree in which it has some is taken.
pub async fn diff(
    daemon: &Daemon,
    context: RequestContext,
    request: pb::DiffWorkRequest,
    sender: &StreamSender<pb::PatchPart>,
) -> Result<pb::PatchPart> {
    let (mut tree, mut below, mut by) = (callers_tree(daemon, &context).await?, PathBuf::new(), None);
    if let Some(path) = &request.path {
        let (location, path) = locate(&context, path).await?;
        tree = daemon.record.open(location).unwrap_or(tree);
        below = path;
    }
    drop(lock_and_look(daemon, tree.clone()).await?);
    if let Some(name) = &request.by {
        let peer = author_named(daemon, &context, name).await?;
        current_trees(daemon, &context).await?;
        let has_work = |tree: &Arc<Tree>| tree.view().files.values().any(|file| file.work.is_partly_by(&peer));
        let others =
            daemon.record.open_trees(|other| other.place.project == context.project() && !request.only_this_tree);
        tree = [tree.clone()].into_iter().chain(others).find(has_work).unwrap_or(tree);
        by = Some(peer);
    }
    let view = tree.view().clone();
    let prefix = view.repository.map(|repository| repository.prefix).unwrap_or_default();
    let mut files: Vec<_> = view.files.into_iter().rev().collect();
    files.retain(|(path, file)| path.starts_with(&below) && file.is_uncommitted() && !file.is_ignored);
    loop {
        let (store, by, prefix) = (daemon.record.store.clone(), by.clone(), prefix.clone());
        let comparing = move || {
            let is_chosen = |owner: &Owner| by.is_none() || owner.named_peer() == by.as_ref();
            let (mut comparison, mut too_large, mut bytes) = (None, Vec::new(), 0);
            while bytes < PART_BYTES
                && let Some((path, file)) = files.pop()
            {
                if !file.work.owners().any(is_chosen) {
                    continue;
                }
                let (old, new) =
                    store.with(|db| Ok((read::snapshot(db, file.committed)?, read::snapshot(db, file.current)?)))?;
                let new = divide(&file.work, &old, &new, is_chosen).chosen;
                bytes += old.iter().chain(&new).filter_map(|file| file.bytes.as_ref()).map(Vec::len).sum::<usize>();
                let folder = match comparison.take() {
                    Some(folder) => folder,
                    None => Comparison::new(&store.scratch())?,
                };
                if !comparison.insert(folder).add(&prefix.join(&path), &old, &new)? {
                    too_large.push(path.to_string_lossy().into());
                }
            }
            Ok((comparison, too_large, files))
        };
        let (comparison, too_large, rest) = off_thread(comparing).await?;
        let patch = match comparison {
            Some(comparison) => comparison.patch(true).await?,
            None => Vec::new(),
        };
        let part = pb::PatchPart { patch, too_large, is_last: rest.is_empty() };
        if part.is_last {
            return Ok(part);
        }
        sender.send(Ok(part)).await;
        files = rest;
    }
}
