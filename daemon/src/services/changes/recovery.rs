//! `change undo` and `change restore`, which write earlier contents back into working trees.
//!
//! Both work out every file first, and write only if all of them can be written.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use hcc_platform::durable;
use hcc_proto::{Code, Failure, Result, limits, pb};

use super::{
    Requester, author_named, check_enabled, current_trees, find, ids, lock_and_look, looks, not_kept, numbered, reopen,
};
use crate::{
    domain::{
        changes::{Owner, Snapshot, Version, preview, recovery, version_of},
        edits,
        edits::{
            Edit, EditRuling, Effect, Holders, Tool,
            calls::{RECOVERY_TOOLS, Target, ToolCall},
            claims::Editor,
        },
        ids::PeerId,
        locks::resource::ResourceKind,
    },
    host::{repository::Repository, tree::Finder, worktree, worktree::PreparedWrite},
    record::{tree::LockedTree, wait_for},
    render::changes::who,
    services::{Daemon, off_thread, requests::RequestContext, subagents},
    store::{
        changes::{
            TreeId, list,
            list::{Filter, StoredChange},
            read,
            read::StoredTree,
            write,
        },
        read::tasks,
    },
};

/// The most changes that a reply lists as left out.
const LEFT_OUT_LISTED: usize = 50;
const NOT_SYNCED: &str = "the files were written, but that may not outlast a power cut";

/// What to take out of the files, or put back.
enum Selection {
    /// These changes are undone, newest first.
    Changes(Vec<StoredChange>),
    /// This peer's uncommitted work is undone. Its changes come with it, newest first.
    WorkOf(PeerId, Vec<StoredChange>),
    /// One of this change's two versions is restored.
    Version(Box<StoredChange>, Option<Version>),
}

/// One file that is to be written.
struct Write {
    current: Option<Version>,
    content: Option<Snapshot>,
    /// Whether it only takes back the requester's own change, or one that destroyed the requester's work.
    is_own: bool,
}

type Writes = BTreeMap<PathBuf, Write>;

pub async fn undo(daemon: &Daemon, context: RequestContext, request: pb::UndoChangesRequest) -> Result<pb::Recovery> {
    limits::check_items("changes", request.ids.len())?;
    let mut trees = current_trees(daemon, &context).await?;
    if request.only_this_tree {
        let here = context.location().await?.dir;
        trees.retain(|tree| tree.dir == here);
    }
    let task = tasks::uuid_of(&daemon.readers, context.project(), request.task_id).await?;
    let mut filter = Filter { trees: ids(&trees), only_uncommitted: true, task, ..Filter::default() };
    let (mut chosen, mut left_out) = (Vec::new(), Vec::new());
    match (&request.ids[..], &request.by, request.task_id) {
        ([_, ..], None, None) => {
            for id in BTreeSet::from_iter(&request.ids) {
                chosen.push(numbered(daemon, &trees, *id).await?);
            }
        }
        ([], Some(_), None) | ([], None, Some(_)) => {
            if let Some(name) = &request.by {
                filter.by = Some(author_named(daemon, &context, name).await?);
            }
            let mut found = find(daemon, filter.clone(), usize::MAX).await?;
            // A change that removed somebody's lines may have left its file clean. It counts until the next commit.
            for stored in &trees {
                let since =
                    daemon.record.open_trees(|tree| tree.dir == stored.dir).pop().map(|tree| tree.view().committed_at);
                let losses =
                    Filter { trees: vec![stored.id], only_uncommitted: false, losses_since: since, ..filter.clone() };
                found.extend(find(daemon, losses, if since.is_some() { usize::MAX } else { 0 }).await?);
            }
            (chosen, left_out) = found.into_iter().partition(|change| change.row.certainty == "named");
        }
        _ => {
            return Err(Code::BadArgs.because("name changes by their ids, by a peer or by a task, and in only one way"));
        }
    }
    for changes in [&mut chosen, &mut left_out] {
        changes.sort_by_key(|change| Reverse(change.row.id));
        changes.dedup_by_key(|change| change.row.id);
    }
    let selection = match filter.by {
        Some(peer) => Selection::WorkOf(peer, chosen),
        None => Selection::Changes(chosen),
    };
    let recovery = recover(daemon, &context, trees, selection, request.dry_run, request.seen_digest).await?;
    let left_out = left_out.into_iter().take(LEFT_OUT_LISTED).map(|change| change.row).collect();
    Ok(pb::Recovery { left_out, ..recovery })
}

pub async fn restore(
    daemon: &Daemon,
    context: RequestContext,
    request: pb::RestoreChangeRequest,
) -> Result<pb::Recovery> {
    let trees = current_trees(daemon, &context).await?;
    let change = numbered(daemon, &trees, request.id).await?;
    let version = if request.before { change.before } else { change.after };
    let selection = Selection::Version(change.into(), version);
    recover(daemon, &context, trees, selection, request.dry_run, request.seen_digest).await
}

impl Selection {
    fn changes(&self) -> &[StoredChange] {
        match self {
            Self::Changes(changes) | Self::WorkOf(_, changes) => changes,
            Self::Version(change, _) => std::slice::from_ref(change),
        }
    }
}

async fn recover(
    daemon: &Daemon,
    context: &RequestContext,
    trees: Vec<StoredTree>,
    selection: Selection,
    is_dry_run: bool,
    seen_digest: Option<String>,
) -> Result<pb::Recovery> {
    check_enabled(daemon)?;
    let (requester, mut locked) = (Requester::of(daemon, context, "change")?, Vec::new());
    for stored in trees {
        let change = selection.changes().iter().find(|change| change.tree == stored.id).map(|change| change.row.id);
        let is_of_peer = matches!(selection, Selection::WorkOf(..));
        if change.is_none() && !is_of_peer {
            continue;
        }
        let (handle, id, dir) = (daemon.clone(), stored.id, stored.dir.clone());
        match (off_thread(move || Ok(reopen(&handle, &stored))).await?, change.filter(|_| !is_of_peer)) {
            (Some(tree), _) => locked.push((id, lock_and_look(daemon, tree).await?)),
            (None, Some(change)) => {
                let hint = format!("`hccctl change show {change} --before` and `--after` print its contents");
                return Err(Code::BadState.because(format!("{} is no longer a working tree; {hint}", dir.display())));
            }
            (None, None) => {}
        }
    }
    let daemon = daemon.clone();
    off_thread(move || {
        let (mut plans, mut planned) = (Vec::new(), Vec::new());
        for (id, tree) in &mut locked {
            let writes = plan(&daemon, &requester, *id, tree, &selection)?;
            check_guard(&daemon, &requester, tree, &writes)?;
            for (path, write) in &writes {
                planned.push((tree.tree.location.dir.join(path), [write.current, version_of(&write.content)]));
            }
            plans.push(writes);
        }
        let digest = preview::checked_digest(planned, seen_digest.as_deref())?;
        let tool = RECOVERY_TOOLS[usize::from(matches!(selection, Selection::Version(..)))];
        let mut files = Vec::new();
        for ((_, tree), writes) in locked.iter_mut().zip(plans) {
            let (mut changes, mut still_staged) = (BTreeMap::new(), BTreeSet::new());
            if !is_dry_run && !writes.is_empty() {
                let staged = Staged::among(tree, writes.keys());
                changes = apply(&daemon, &requester, tool, tree, &writes)?;
                still_staged = staged.map(Staged::update).unwrap_or_default();
            }
            let dir = &tree.tree.location.dir;
            files.extend(writes.iter().map(|(path, write)| pb::RecoveredFile {
                path: path.to_string_lossy().into(),
                tree: dir.to_string_lossy().into(),
                kind: list::kind(write.current, version_of(&write.content)).into(),
                is_still_staged: still_staged.contains(path),
                change_id: changes.get(&dir.join(path)).copied(),
            }));
        }
        let is_undone = |change: &&StoredChange| !matches!(selection, Selection::Version(_, it) if it != change.before);
        for change in selection.changes().iter().filter(is_undone).filter(|_| !is_dry_run) {
            daemon.record.store.with(|db| write::mark_undone(db, change.row.id))?;
        }
        if !is_dry_run && !files.is_empty() {
            daemon.record.store.sync().map_err(|failure| failure.code.because(format!("{NOT_SYNCED}: {failure}")))?;
        }
        Ok(pb::Recovery { dry_run: is_dry_run, files, left_out: Vec::new(), digest })
    })
    .await
}

/// Works out the new content of each file in one tree. It blocks.
fn plan(
    daemon: &Daemon,
    requester: &Requester,
    id: TreeId,
    tree: &mut LockedTree,
    selection: &Selection,
) -> Result<Writes> {
    let (dir, files) = (tree.tree.location.dir.clone(), tree.recorder()?.files.states.clone());
    let load = |version| daemon.record.store.with(|db| read::snapshot(db, version));
    let on_disk =
        |path: &Path| worktree::read(&dir, path).map_err(|error| Failure::io(dir.join(path).display(), error));
    let mut writes = Writes::new();
    let changes = || selection.changes().iter().filter(|change| change.tree == id);
    let is_siblings = |subagent: &Option<String>| subagent.as_ref().is_some_and(|it| requester.siblings.contains(it));
    // A peer's hunks can simply be dropped, unless they are shared or have replaced somebody's lines. Then its changes
    // are merged out one by one, like any others.
    if let Selection::WorkOf(peer, _) = selection {
        let is_chosen = |owner: &Owner| owner.named_peer() == Some(peer);
        let paths_of = |only_losses: bool| {
            BTreeSet::from_iter(
                changes().filter(|change| !only_losses || !change.lost.is_empty()).map(|change| &change.path),
            )
        };
        let (changed, with_losses) = (paths_of(false), paths_of(true));
        for (path, file) in
            files.iter().filter(|(path, file)| file.work.owners().any(is_chosen) && !with_losses.contains(path))
        {
            match recovery::sharers(&file.work, is_chosen).first() {
                None => {}
                Some(_) if changed.contains(path) => continue,
                other => return Err(conflict(path, &format!("{peer}'s lines"), other, "edit the file instead")),
            }
            let (committed, current) = (load(file.committed)?, load(file.current)?);
            let lacks_content = committed.iter().chain(&current).any(|file| file.bytes.is_none());
            if lacks_content && !recovery::unshared(&file.work, is_chosen).is_empty() {
                return Err(not_kept(path));
            }
            let content = recovery::divide(&file.work, &committed, &current, is_chosen).others;
            let has_siblings =
                file.work.owners().any(|it| matches!(it, Owner::Named { subagent, .. } if is_siblings(subagent)));
            writes.insert(
                path.clone(),
                Write { current: file.current, content, is_own: *peer == requester.peer && !has_siblings },
            );
        }
    }
    let divided = BTreeSet::from_iter(writes.keys().cloned());
    for change in changes().filter(|change| !divided.contains(&change.path)) {
        let (path, me) = (&change.path, requester.peer.address());
        let mut write = match writes.remove(path) {
            Some(write) => write,
            None => on_disk(path).map(|content| Write { current: version_of(&content), content, is_own: true })?,
        };
        let is_mine = change.row.author.iter().chain(&change.row.candidates).any(|author| author == me);
        write.is_own &= (is_mine && !is_siblings(&change.row.subagent))
            || change.lost.iter().any(|owner| owner.named_peer() == Some(&requester.peer));
        if let Selection::Version(_, version) = selection {
            write.content = load(*version)?;
            write.is_own = false;
        } else {
            let (before, after) = (load(change.before)?, load(change.after)?);
            if before.as_ref().is_some_and(|file| file.bytes.is_none()) {
                return Err(not_kept(path));
            }
            write.content = recovery::revert(&before, &after, &write.content)
                .map_err(|_| later_conflict(daemon, change, selection))?;
        }
        writes.insert(path.clone(), write);
    }
    writes.retain(|_, write| write.current != version_of(&write.content));
    if let Some((path, _)) = writes.iter().find(|(_, it)| it.content.as_ref().is_some_and(|file| file.bytes.is_none()))
    {
        return Err(not_kept(path));
    }
    for path in writes.keys() {
        if on_disk(path)?.is_some_and(|file| file.bytes.is_none()) {
            return Err(no_copy(path));
        }
    }
    Ok(writes)
}

fn no_copy(path: &Path) -> Failure {
    let why = "hcc has no copy of what is in it now, so move it away first";
    Code::BadState.because(format!("nothing was changed: {} would be overwritten, and {why}", path.display()))
}

fn conflict(path: &Path, what: &str, other: Option<&Owner>, advice: &str) -> Failure {
    let (path, whose) =
        (path.to_string_lossy(), other.map_or("a later change".into(), |other| format!("a change by {}", who(other))));
    Code::Conflict
        .because(format!("nothing was changed: in {path}, {what} overlap {whose}; {advice}"))
        .with("path", path.as_ref())
        .with("author", other.and_then(Owner::peer).map(PeerId::address))
}

/// Builds the error for a change that cannot be merged out, naming the latest other change of its file.
fn later_conflict(daemon: &Daemon, change: &StoredChange, selection: &Selection) -> Failure {
    let filter = Filter { trees: vec![change.tree], path: Some(change.path.clone()), ..Filter::default() };
    let later = daemon.record.store.with(|db| list::find(db, &filter, limits::ITEMS)).unwrap_or_default();
    let is_other = |other: &&StoredChange| selection.changes().iter().all(|chosen| chosen.row.id != other.row.id);
    let later: Vec<_> = later.iter().take_while(|other| other.row.id > change.row.id).filter(is_other).collect();
    let other = later.iter().find(|other| other.row.author != change.row.author).or(later.first());
    let owner = other.map(|other| match &other.row.author {
        Some(peer) => Owner::Named { peer: PeerId::local(peer), subagent: other.row.subagent.clone() },
        None => other.row.candidates.first().map_or(Owner::Outside, |peer| Owner::Candidate(PeerId::local(peer))),
    });
    let id = change.row.id;
    let also = other.map(|other| format!("undo #{} with it, or ", other.row.id)).unwrap_or_default();
    let advice = format!("{also}put back the whole earlier file with `hccctl change restore {id} --before`");
    conflict(&change.path, &format!("the lines of change #{id}"), owner.as_ref(), &advice)
}

/// Fails if an agent would write a file that another has locked or claimed. A person is never stopped. It blocks.
fn check_guard(daemon: &Daemon, requester: &Requester, tree: &LockedTree, writes: &Writes) -> Result<()> {
    let (state, now, location) = (daemon.engine.snapshot(), daemon.engine.now(), &tree.tree.location);
    let (Some(agent), Some(project)) = (&requester.agent, state.project_at(&location.place.root)) else {
        return Ok(());
    };
    let editor = Editor { peer: requester.peer.clone(), agent: agent.clone(), process: None, has_joined: true };
    let siblings_locks =
        subagents::siblings_locks(&daemon.record.activity(), &project.roster, agent, &editor.peer, now.wall);
    let holders = Holders {
        locks: &project.locks,
        roster: &project.roster,
        root: &location.place.root,
        siblings_locks: &siblings_locks,
    };
    let (mut finder, shared) = (Finder::default(), daemon.engine.shared());
    for path in writes.iter().filter(|(_, write)| !write.is_own).map(|(path, _)| path) {
        let file = finder.relative(&location.place, &location.dir.join(path), ResourceKind::File);
        let edit = Edit { file, tree: location.place.tree.clone(), tool: Tool::Editor };
        let held = shared.with_claims(project.id, |claims| {
            match edits::judge(shared.guard_mode, holders, claims, &editor, &edit, now) {
                EditRuling::Locked(lock) => Some((lock.terms.owner.clone(), "has locked")),
                EditRuling::Claimed(claim) => Some((claim.editor.peer.clone(), "is editing")),
                EditRuling::Free => None,
            }
        });
        if let Some((holder, how)) = held {
            let why = format!("nothing was changed: {holder} {how} {}; ask them or your user", edit.file.text);
            return Err(Code::LockHeld.because(why).with("resource", edit.file.text).with("owner", holder.address()));
        }
    }
    Ok(())
}

/// Writes the files as a call of the requester, and returns the change of each by its absolute path. It blocks.
fn apply(
    daemon: &Daemon,
    requester: &Requester,
    tool: &str,
    tree: &mut LockedTree,
    writes: &Writes,
) -> Result<BTreeMap<PathBuf, i64>> {
    let location = tree.tree.location.clone();
    let paths: Vec<_> = writes.keys().map(|path| location.dir.join(path)).collect();
    // This covers any file that the record does not follow yet, so that the write can be undone in turn.
    looks::look_now(daemon, tree, &paths)?;
    let mut prepared = Vec::new();
    for (path, write) in writes {
        let failed = |error| Failure::io(format!("nothing was changed: {}", location.dir.join(path).display()), error);
        if tree.recorder()?.files.unsaved.contains(path) {
            return Err(no_copy(path));
        }
        // The record sees only what git does of a mode, so the file's other permissions stay as they are now.
        let mode = |new: Version| write.current.filter(|old| old.git_mode() == new.git_mode()).unwrap_or(new).mode;
        let content = write.content.as_ref().and_then(|file| Some((file.bytes.as_deref()?, mode(file.version))));
        prepared.push(PreparedWrite::new(&location.dir, path, content).map_err(failed)?);
    }
    // From here on the record has the only copy of what is overwritten.
    daemon.record.store.sync().map_err(|failure| failure.code.because(format!("nothing was changed: {failure}")))?;
    // The syncs take a while, and an editor may save a file at any time. So each is checked now, and again at its turn.
    let check_unchanged = |path: &Path, outcome: &str| match worktree::read(&location.dir, path) {
        Ok(current) if version_of(&current) == writes[path].current => Ok(()),
        Ok(_) => Err(Code::Conflict.because(format!("{outcome}: {} has just changed; try again", path.display()))),
        Err(error) => Err(Failure::io(format!("{outcome}: {}", path.display()), error)),
    };
    writes.keys().try_for_each(|path| check_unchanged(path, "nothing was changed"))?;
    // A restore writes a whole file, so whoever loses lines by it is told.
    let target = Target { is_forced: tool == RECOVERY_TOOLS[1], ..Target::new(Effect::Patch) };
    let call = Arc::new(ToolCall {
        agent: requester.agent.clone(),
        peer: requester.peer.clone(),
        tool: tool.into(),
        trees: vec![location.place.tree.clone()],
        targets: paths.iter().map(|path| (path.clone(), target.clone())).collect(),
        opened_at: daemon.engine.now().wall,
        ..ToolCall::default()
    });
    daemon.record.activity().calls.open(call.clone(), true);
    let written = prepared.into_iter().zip(writes.keys()).try_for_each(|(write, path)| {
        let outcome = format!("only the files before {} were written", path.display());
        check_unchanged(path, &outcome)?;
        write.complete().map_err(|error| Failure::io(outcome, error))
    });
    let ended = daemon.record.activity().calls.end(true, |open| std::ptr::eq(open, &*call));
    let changes = looks::look_now(daemon, tree, &[]);
    daemon.record.activity().calls.forget(&ended);
    written?;
    let folders = BTreeSet::from_iter(paths.iter().filter_map(|path| path.parent()));
    folders.into_iter().try_for_each(durable::sync_folder).map_err(|error| Failure::io(NOT_SYNCED, error))?;
    // The files are written even if that could not be recorded. They then have no change's number.
    Ok(changes.unwrap_or_default().into_iter().filter_map(|change| Some((change.path, change.id?))).collect())
}

/// The files that are about to be written and have staged changes. The next commit would bring their old content back.
struct Staged {
    repository: Repository,
    /// The flag is true if the index has the file as it is on disk, so that updating it loses nothing.
    files: Vec<(PathBuf, bool)>,
}

impl Staged {
    /// Returns `None` outside git, and where git cannot read the index.
    fn among<'a>(tree: &LockedTree, paths: impl Iterator<Item = &'a PathBuf>) -> Option<Self> {
        let repository = tree.tree.view().repository.clone()?;
        let files = wait_for(repository.staged_among(&Vec::from_iter(paths.map(PathBuf::as_path)))).ok()?;
        Some(Self { repository, files })
    }

    /// Stages the new contents in the place of the old, and returns the files for which that was not done.
    fn update(self) -> BTreeSet<PathBuf> {
        let whole: Vec<_> = self.files.iter().filter(|(_, is_whole)| *is_whole).map(|(path, _)| path.clone()).collect();
        let is_updated = whole.is_empty() || wait_for(self.repository.stage(&whole)).is_ok();
        self.files.into_iter().filter(|(_, is_whole)| !(*is_whole && is_updated)).map(|(path, _)| path).collect()
    }
}
