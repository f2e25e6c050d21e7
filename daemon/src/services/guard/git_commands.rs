//! Finds out which files, commits and stash entries a git command would affect.
//!
//! The uncommitted files come from the record, so a slow or broken git cannot hide anybody's work. git is asked only
//! about the index and the history.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use hcc_platform::locate;
use hcc_proto::{Result, pb::GitAction};

use crate::{
    domain::{
        edits::{Effect, Tool, pathspec::Pathspecs},
        ids::PeerId,
    },
    host::{
        git::Git,
        repository::{PATHS_AT_ONCE, Repository},
        tree::{Finder, ProjectLocation},
    },
    record::tree::Location,
    services::{
        Daemon,
        guard::targets::{GitCommand, Target},
        off_thread,
    },
    store::changes::read,
};

/// What a git command would affect.
#[derive(Default)]
pub struct Reach {
    pub targets: Vec<Target>,
    /// The commits or stash entries that it would remove, each with the peer that made it.
    pub makers: Vec<(String, PeerId)>,
}

/// A file that a command may affect.
struct Candidate {
    place: ProjectLocation,
    is_committed: bool,
    is_ignored: bool,
    exists: bool,
    /// Whether it holds some peer's work.
    is_work: bool,
}

type Candidates = BTreeMap<PathBuf, Candidate>;

/// Returns what `command` would affect in `trees`.
pub async fn reach(daemon: &Daemon, command: &GitCommand, trees: &[Location]) -> Result<Reach> {
    let (trees, top) = (trees.to_vec(), command.top.clone());
    let in_repository = move |tree: &Location| locate::git_top(&tree.dir) == Some(&top);
    let trees: Vec<_> = off_thread(move || Ok(trees.into_iter().filter(in_repository).collect())).await?;
    let (dir, revision) = (&command.dir, command.effect.revision.as_deref());
    let commits = match command.effect.action() {
        _ if trees.is_empty() => None,
        GitAction::Discard => return discarded(daemon, command, &trees).await,
        GitAction::Commit | GitAction::CommitStaged => return committed(daemon, command, &trees).await,
        GitAction::Amend => commit_named(dir, "HEAD").await?,
        GitAction::DropCommits => match commit_named(dir, revision.unwrap_or("HEAD")).await? {
            Some(kept) => {
                Git::new(dir, "rev-list -n1000 --ignore-missing HEAD --not").with([&kept, "--"]).answer().await?
            }
            None => None,
        },
        GitAction::DropStash => match revision {
            Some(entry) => commit_named(dir, entry).await?,
            None => Git::new(dir, "rev-list --walk-reflogs --ignore-missing refs/stash --").answer().await?,
        },
        GitAction::Unspecified => None,
    };
    let (Some(commits), true) = (commits, daemon.record.settings.enabled) else { return Ok(Reach::default()) };
    let store = daemon.record.store.clone();
    let makers = move || {
        store.with(|db| {
            let with_maker = |id: &str| read::maker(db, id).map(|maker| Some((id.to_owned(), maker?))).transpose();
            commits.lines().filter_map(with_maker).collect()
        })
    };
    Ok(Reach { makers: off_thread(makers).await?, ..Reach::default() })
}

async fn commit_named(dir: &Path, name: &str) -> Result<Option<String>> {
    let asking = Git::new(dir, "cat-file --batch-check=%(objectname)").fed(format!("{name}^{{commit}}\n").into());
    // git exits with an error for a reflog entry that does not exist.
    let (_, answer) = asking.run(if name.contains("@{") { &[0, 128] } else { &[0] }).await?;
    Ok(Some(String::from_utf8_lossy(answer.trim_ascii()).into_owned()).filter(|id| !id.is_empty() && !id.contains(' ')))
}

/// Returns the uncommitted files of `trees` that match.
async fn uncommitted(daemon: &Daemon, trees: &[Location], pathspecs: &Pathspecs) -> Result<Candidates> {
    let mut found = Candidates::new();
    for location in trees {
        let (Location { dir, place }, tree) = (location, daemon.record.open(location.clone()));
        let Some(view) = tree.map(|tree| tree.view().clone()).filter(|view| view.is_loaded) else {
            for path in Repository::open(dir).await?.status(None).await? {
                let file = Candidate {
                    place: place.clone(),
                    is_committed: false,
                    is_ignored: false,
                    exists: true,
                    is_work: false,
                };
                found.insert(dir.join(path), file);
            }
            continue;
        };
        for (path, state) in view.files.iter().filter(|(_, state)| state.is_uncommitted()) {
            let file = Candidate {
                place: place.clone(),
                is_committed: state.is_tracked(),
                is_ignored: state.is_ignored,
                exists: state.current.is_some(),
                is_work: state.work.owners().any(|owner| owner.named_peer().is_some()),
            };
            found.insert(dir.join(path), file);
        }
    }
    found.retain(|path, _| pathspecs.matches(path));
    Ok(found)
}

/// Returns the absolute paths of the files that `git` lists when it runs at the top of the working tree.
async fn listed(command: &GitCommand, git: impl FnOnce(&Path) -> Git) -> Result<HashSet<PathBuf>> {
    Ok(git(&command.top).paths().await?.iter().map(|path| command.top.join(path)).collect())
}

async fn discarded(daemon: &Daemon, command: &GitCommand, trees: &[Location]) -> Result<Reach> {
    let GitCommand { effect, dir, top } = command;
    let (mut texts, mut source) = (&effect.pathspecs[..], effect.revision.clone());
    // If git cannot say whether the word is a commit, it is taken for a path.
    if let (Some(first), true) = (texts.first(), effect.may_be_revision)
        && (first == "-" || commit_named(dir, first).await.is_ok_and(|commit| commit.is_some()))
    {
        if effect.may_be_switch && texts.len() == 1 {
            return Ok(Reach::default());
        }
        (texts, source) = (&texts[1..], Some(first.clone()));
    }
    let pathspecs = Pathspecs::new(texts, dir, top);
    let mut files = uncommitted(daemon, trees, &pathspecs).await?;

    // A new file counts as tracked once it is staged. If git cannot say, it counts as both.
    let new: Vec<_> = files.iter().filter(|(_, file)| !file.is_committed && !file.is_ignored).map(|it| it.0).collect();
    let mut staged = None;
    if !new.is_empty() && effect.tracked != effect.untracked {
        let asked = new.iter().filter(|_| new.len() <= PATHS_AT_ONCE);
        staged = listed(command, |top| Git::new(top, "--literal-pathspecs ls-files -z --").with(asked)).await.ok();
    }
    files.retain(|path, file| match staged.as_ref().map(|staged| staged.contains(path)) {
        _ if file.is_ignored => effect.ignored && file.exists,
        _ if file.is_committed => effect.tracked,
        Some(is_staged) => {
            if is_staged {
                effect.tracked
            } else {
                effect.untracked
            }
        }
        None => effect.tracked || effect.untracked,
    });

    leave_out_merged(daemon, trees, &mut files).await?;

    // Files from another commit also overwrite clean ones, which matters only if somebody has locked them.
    let state = daemon.engine.snapshot();
    let has_locks = trees.iter().any(|tree| state.project_at(&tree.place.root).is_some_and(|it| it.locks.count() > 0));
    if let Some(source) = source.filter(|source| has_locks && source != "HEAD")
        && let Some(source) = commit_named(dir, &source).await?
    {
        let line = "diff-index --cached -z --name-only --no-renames";
        for path in listed(command, |top| Git::new(top, line).with([&source, "--"])).await? {
            if let Some(tree) = trees.iter().rfind(|tree| path.starts_with(&tree.dir) && pathspecs.matches(&path)) {
                let place = tree.place.clone();
                files.entry(path).or_insert(Candidate {
                    place,
                    is_committed: true,
                    is_ignored: false,
                    exists: true,
                    is_work: false,
                });
            }
        }
    }
    as_targets(command, files, Effect::Discard, pathspecs).await
}

async fn committed(daemon: &Daemon, command: &GitCommand, trees: &[Location]) -> Result<Reach> {
    let GitCommand { effect, dir, top } = command;
    let pathspecs = Pathspecs::new(&effect.pathspecs, dir, top);
    let mut files = uncommitted(daemon, trees, &pathspecs).await?;
    files.retain(|_, file| !file.is_ignored || effect.ignored);
    let is_known = |file: &Candidate| if file.is_committed { effect.tracked } else { effect.untracked };
    if !files.values().all(is_known) {
        // Without the record, a modified file looks like a new one, so git is asked about those too.
        let line =
            if effect.tracked { "ls-files -z" } else { "diff --cached -z --name-only --no-renames --no-relative" };
        let doubtful: Vec<_> = files.iter().filter(|(_, file)| !is_known(file)).map(|(path, _)| path).collect();
        let asked = doubtful.iter().filter(|_| doubtful.len() <= PATHS_AT_ONCE);
        let git = |top: &Path| Git::new(top, "--literal-pathspecs").with(line.split(' ')).with(["--"]).with(asked);
        let staged = listed(command, git).await?;
        files.retain(|path, file| is_known(file) || staged.contains(path));
    }
    leave_out_merged(daemon, trees, &mut files).await?;
    as_targets(command, files, Effect::Commit, pathspecs).await
}

/// During a merge or a rebase, leaves only the files with some peer's work. What git has brought in must be free to be
/// committed or aborted, even under another's lock.
async fn leave_out_merged(daemon: &Daemon, trees: &[Location], files: &mut Candidates) -> Result<()> {
    let repository = |tree: &Location| daemon.record.open(tree.clone())?.view().repository.clone();
    let repositories: Vec<_> = trees.iter().filter_map(repository).collect();
    if !files.is_empty() && off_thread(move || Ok(repositories.iter().any(Repository::is_merging))).await? {
        files.retain(|_, file| file.is_work);
    }
    Ok(())
}

async fn as_targets(command: &GitCommand, files: Candidates, effect: Effect, pathspecs: Pathspecs) -> Result<Reach> {
    let (name, is_overridden) = (command.effect.command.clone(), command.effect.is_overridden);
    off_thread(move || {
        let mut finder = Finder::default();
        let target = |(path, file): (PathBuf, Candidate)| {
            let is_named = pathspecs.names(&path);
            let mut target = Target::reached(&mut finder, &file.place, path, effect);
            target.edit.tool = if file.is_ignored { Tool::ShellOnIgnored } else { Tool::Shell };
            Target { is_named, is_overridden, git_command: Some(name.clone()), ..target }
        };
        Ok(Reach { targets: files.into_iter().map(target).collect(), ..Reach::default() })
    })
    .await
}

/// Returns those of `files` that have a merge conflict. Resolving one is not stopped by a lock.
pub async fn in_conflict(files: Vec<&Target>) -> HashSet<PathBuf> {
    let mut found = HashSet::new();
    for target in files.into_iter().take(8) {
        let (Some(folder), Some(name)) = (target.path.parent(), target.path.file_name()) else { continue };
        let entries = Git::new(folder, "--literal-pathspecs ls-files --unmerged --").with([name]).output().await;
        if !entries.is_ok_and(|entries| !entries.is_empty()) {
            break;
        }
        found.insert(target.path.clone());
    }
    found
}
