//! Looks at one working tree at each hook, and records what has changed since the previous look.
//!
//! The recorder knows a *baseline* commit, and the state of each file that differs from it. Every other file has its
//! committed content. So the memory and the work of a look follow what has changed, and not the size of the tree.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use hcc_proto::Result;
use serde::{Deserialize, Serialize};

use crate::{
    domain::{
        changes::{FileState, Snapshot, version_of},
        edits::{
            authors::OpenCall,
            calls::{Tick, ToolCall},
        },
        ids::PeerId,
        time::WallTime,
    },
    host::{
        clock::wall_time,
        repository::{Blob, Head, PATHS_AT_ONCE, Repository},
        worktree::Stamp,
    },
    record::{
        Context,
        files::{Files, Recorded, Sighting},
        history::maker,
        reader::Reader,
        scanner::{Scanner, Survey},
        tree::Location,
        wait_for,
    },
    store::changes::{read, write},
};

/// The most files that have a state in one tree, and the most bytes that one look copies of files that are new to it.
/// Past either, only the files that calls name are added.
pub const MOST_FILES: usize = 20_000;
pub const MOST_COPIED_BYTES: usize = 256 << 20;
/// Files are stored in batches of about this size.
const BATCH_BYTES: usize = 1 << 20;
/// The most committed files that are read ahead for open calls.
const MOST_READ_AHEAD: usize = 256;
/// How long a look waits, in all, for files that seem to be half written.
const REWRITE_WAIT: Duration = Duration::from_millis(40);

/// What the stored states of a tree's files are relative to.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    /// This is `None` outside git.
    pub head: Option<Head>,
    /// When a look last found that a commit had been made in the tree.
    pub committed_at: WallTime,
    /// Whether some files were left out for [`MOST_FILES`] or [`MOST_COPIED_BYTES`].
    pub is_partial: bool,
}

/// What a look found.
#[derive(Default)]
pub struct Findings {
    pub changes: Vec<Recorded>,
    /// The earlier and the present branch, if it has changed. A detached head has none.
    pub new_branch: Option<(Option<String>, Option<String>)>,
    pub sweep: Option<Sweep>,
    /// The calls that were open.
    pub calls: Vec<OpenCall>,
    /// Whether git was in the middle of something that changes files, such as a merge.
    pub is_git_busy: bool,
    /// Whether files were left out for the limits.
    has_skipped: bool,
}

/// Commits that took the uncommitted work of other peers than the one that made them.
pub struct Sweep {
    pub maker: PeerId,
    /// The commit that they were made on.
    pub parent: Option<String>,
    /// The files, by the peer whose work they held.
    pub files: BTreeMap<PeerId, Vec<PathBuf>>,
}

/// A file that has been read. The flag is true if it did not exist at the previous look.
type ReadFile<'a> = (&'a Path, bool, Option<Snapshot>);

/// Records one working tree. All of its methods block.
pub struct Recorder {
    context: Arc<Context>,
    location: Location,
    pub files: Files,
    pub scanner: Scanner,
    pub reader: Reader,
    /// This is `None` until the first look has succeeded.
    pub baseline: Option<Baseline>,
    /// When the latest look began.
    pub last_look: Tick,
}

impl Recorder {
    /// Loads what is stored of a tree.
    pub fn load(context: Arc<Context>, location: Location) -> Result<Self> {
        let Location { dir, place } = &location;
        let (tree, baseline) = context.store.with(|db| {
            let is_it =
                |tree: &read::StoredTree| (&tree.dir, &tree.root, tree.project) == (dir, &place.root, place.project);
            let tree = match read::trees(db)?.into_iter().find(is_it) {
                Some(known) => known.id,
                None => write::put_tree(db, dir, &place.root, place.project)?,
            };
            Ok((tree, read::baseline(db, tree)?))
        })?;
        Ok(Self {
            files: Files::load(context.store.clone(), tree, dir, context.settings.max_size.0)?,
            scanner: Scanner::new(&location),
            reader: Reader::new(dir),
            baseline,
            last_look: 0,
            context,
            location,
        })
    }

    pub fn head(&self) -> Option<&Head> {
        self.baseline.as_ref()?.head.as_ref()
    }

    pub fn is_partial(&self) -> bool {
        self.baseline.as_ref().is_some_and(|baseline| baseline.is_partial)
    }

    /// Records what has changed, and adds it to `findings`. `targets` are the files that a call is about to write.
    ///
    /// If git fails, the files that have a state are still recorded, and the next look scans the tree.
    pub fn look(&mut self, targets: &[PathBuf], findings: &mut Findings) -> Result<()> {
        self.context.activity().calls.expire(wall_time());
        let began = self.context.activity().calls.tick();
        self.reader.unreadable = None;
        // The targets are read before the events, so that a change in between is not taken for committed content.
        let ahead = self.read_ahead(targets);
        let previous = self.baseline.as_ref().map(|baseline| baseline.head.as_ref());
        let outcome = self.scanner.survey(previous, &self.files.states, &self.reader).and_then(|mut survey| {
            self.files.keeps_all = survey.head.is_none();
            self.add_unwatched(&mut survey, targets, began);
            self.examine(&survey, began, findings)?;
            self.keep_ahead(ahead, &survey)?;
            self.advance(survey, findings);
            Ok(())
        });
        if outcome.is_err() {
            let known = self.files.states.keys().chain(self.reader.paths_ahead());
            let survey = Survey { files: known.map(|path| (path.clone(), false)).collect(), ..Survey::default() };
            self.examine(&survey, began, findings)?;
        }
        self.last_look = began;
        self.reader.expire_ahead(|path| is_target(&findings.calls, &self.location.dir.join(path)));
        outcome
    }

    /// Reads the targets that have no state. All ignored ones are read, since git could not give them back.
    fn read_ahead(&mut self, targets: &[PathBuf]) -> Vec<(PathBuf, Option<Snapshot>)> {
        let (mut ahead, mut bytes) = (Vec::new(), 0);
        for path in targets.iter().filter(|path| !self.files.states.contains_key(*path)) {
            let has_room = self.reader.paths_ahead().len() + ahead.len() < MOST_READ_AHEAD && bytes < BATCH_BYTES;
            if bytes < MOST_COPIED_BYTES
                && (has_room || self.files.keeps_all || self.scanner.watcher.ignores(path))
                && let Some(content) = self.reader.read(path)
            {
                bytes += size(&content);
                ahead.push((path.clone(), content));
            }
        }
        ahead
    }

    /// Keeps what was read ahead, unless the look has shown that it may be out of date. A file that git does not hold
    /// is stored at once.
    fn keep_ahead(&mut self, ahead: Vec<(PathBuf, Option<Snapshot>)>, survey: &Survey) -> Result<()> {
        self.reader.drop_ahead(|path| survey.has_moved(path));
        for (path, content) in ahead {
            if self.files.states.contains_key(&path) || survey.files.contains_key(&path) {
                continue;
            }
            let is_ignored = self.scanner.watcher.ignores(&path);
            if is_ignored || (self.files.keeps_all && content.is_some()) {
                let first = Sighting {
                    path,
                    earlier: content.clone(),
                    content,
                    is_ignored,
                    is_first: true,
                    ..Sighting::default()
                };
                self.files.record(vec![first], &[], wall_time())?;
            } else if survey.moved.is_none() {
                self.reader.keep_ahead(path, content);
            }
        }
        Ok(())
    }

    /// Adds the known files whose changes no event would report, and those that could not be stored.
    fn add_unwatched(&self, survey: &mut Survey, targets: &[PathBuf], began: Tick) {
        let (calls, targets) = (self.open_calls(began), BTreeSet::from_iter(targets));
        for (path, state) in self.files.states.iter().filter(|(_, state)| state.is_ignored || survey.is_scan) {
            let is_wanted = targets.contains(path) || is_target(&calls, &self.location.dir.join(path));
            if self.reader.may_have_changed(path, state.is_ignored && !is_wanted) {
                survey.files.entry(path.clone()).or_default();
            }
        }
        survey.files.extend(self.files.unsaved.iter().map(|path| (path.clone(), false)));
    }

    fn open_calls(&self, began: Tick) -> Vec<OpenCall> {
        self.context.activity().calls.during(&self.location.place.tree, self.last_look, began)
    }

    fn is_known(&self, path: &Path) -> bool {
        self.files.states.contains_key(path) || self.reader.ahead(path).is_some()
    }

    /// Reads the surveyed files, and records them in batches.
    fn examine(&mut self, survey: &Survey, began: Tick, findings: &mut Findings) -> Result<()> {
        let (mut batch, mut batch_bytes, mut copied_bytes, mut waited) = (Vec::new(), 0, 0, Duration::ZERO);
        findings.calls = self.open_calls(began);
        for (path, is_created) in &survey.files {
            let is_new = !self.is_known(path);
            let is_full = self.files.states.len() + batch.len() >= MOST_FILES || copied_bytes > MOST_COPIED_BYTES;
            let is_named = |open: &OpenCall| open.call.targets.contains_key(&self.location.dir.join(path));
            if is_new && is_full && !findings.calls.iter().any(is_named) {
                findings.has_skipped = true;
                continue;
            }
            let Some(mut content) = self.reader.read_and_stamp(path) else { continue };
            while size(&content) == 0 && waited < REWRITE_WAIT && self.may_be_half_written(path, &content) {
                std::thread::sleep(REWRITE_WAIT / 20);
                waited += REWRITE_WAIT / 20;
                content = self.reader.read_and_stamp(path).unwrap_or(content);
            }
            copied_bytes += if is_new { size(&content) } else { 0 };
            batch_bytes += size(&content);
            batch.push((path.as_path(), *is_created, content));
            if batch.len() == PATHS_AT_ONCE || batch_bytes >= BATCH_BYTES {
                self.record(std::mem::take(&mut batch), survey, began, findings)?;
                batch_bytes = 0;
            }
        }
        self.record(batch, survey, began, findings)
    }

    /// Whether a file with uncommitted changes that has become empty or is gone may be in the middle of being
    /// rewritten, as by a formatter. Recording that moment would report its lines as lost.
    fn may_be_half_written(&self, path: &Path, content: &Option<Snapshot>) -> bool {
        let is_running = |call: &Arc<ToolCall>| call.trees.contains(&self.location.place.tree);
        let had_lines = |state: &Arc<FileState>| state.current != version_of(content) && !state.work.hunks.is_empty();
        content.as_ref().is_none_or(|file| file.bytes.is_some())
            && self.files.states.get(path).is_some_and(had_lines)
            && self.context.activity().calls.still_open().any(is_running)
    }

    /// Adds the committed contents to files that have been read, and records those that have changed.
    fn record(&mut self, batch: Vec<ReadFile>, survey: &Survey, began: Tick, findings: &mut Findings) -> Result<()> {
        let (mut clean, mut unknown, mut moved) = (BTreeSet::new(), Vec::new(), Vec::new());
        for (path, is_created, _) in &batch {
            let was_ignored = self.files.states.get(*path).is_some_and(|state| state.is_ignored);
            if survey.clean.get(*path).is_some_and(|stamp| *stamp == Stamp::of(&self.location.dir.join(path))) {
                clean.insert(*path);
            } else if (survey.has_moved(path) || was_ignored)
                && survey.head.is_some()
                && !self.scanner.watcher.ignores(path)
            {
                moved.push(*path);
            }
            if !self.is_known(path) && !is_created {
                unknown.push(*path);
            }
        }
        let repository = self.scanner.history.repository.clone();
        let mut old = Committed::look_up(repository.as_ref(), survey.old_commit(), &unknown)?;
        let mut new = Committed::look_up(repository.as_ref(), survey.new_commit(), &moved)?;

        // The calls are fetched after the files were read, because one may have opened and written meanwhile.
        findings.calls = self.open_calls(began);
        let (mut sightings, mut bytes) = (Vec::new(), 0);
        for (path, is_created, content) in batch {
            // Without a full baseline, a file that is seen for the first time may be an old one.
            let may_be_old = self.is_partial() && !is_created && !self.is_known(path) && !old.blobs.contains_key(path);
            let mut seen = Sighting {
                path: path.into(),
                is_ignored: self.scanner.watcher.ignores(path),
                is_first: !self.files.states.contains_key(path) && (survey.is_first || may_be_old),
                was_committed: survey.moved.as_ref().is_some_and(|moved| moved.committed_files.contains(path)),
                earlier: self.reader.ahead(path).cloned().map_or_else(|| old.take(path), Ok)?,
                committed: moved.contains(&path).then(|| new.take(path)).transpose()?,
                content,
            };
            if clean.contains(path) {
                seen.committed = Some(seen.content.clone());
            }
            let Some(seen) = self.files.news_in(seen) else { continue };
            self.reader.drop_ahead(|other| other == path);
            bytes += size(&seen.earlier) + seen.committed.as_ref().map_or(0, size);
            sightings.push(seen);
            if bytes >= BATCH_BYTES {
                findings.changes.extend(self.files.record(
                    std::mem::take(&mut sightings),
                    &findings.calls,
                    wall_time(),
                )?);
                bytes = 0;
            }
        }
        findings.changes.extend(self.files.record(sightings, &findings.calls, wall_time())?);
        Ok(())
    }

    /// Makes the surveyed head the baseline, after all files have been brought up to date with it.
    fn advance(&mut self, survey: Survey, findings: &mut Findings) {
        self.scanner.needs_scan = false;
        if !survey.files.is_empty() {
            self.reader.retain_stamps(|path| self.files.states.contains_key(path));
        }
        let (old, history) = (self.baseline.clone().unwrap_or_default(), &self.scanner.history);
        let is_merging = || history.repository.as_ref().is_some_and(Repository::is_merging);
        let is_partial = findings.has_skipped || (old.is_partial && !survey.is_scan);
        let mut new = Baseline { head: survey.head, is_partial, committed_at: old.committed_at };
        if old.head != new.head || !findings.changes.is_empty() {
            findings.is_git_busy =
                is_merging() || history.repository.iter().any(Repository::is_writing) || !history.is_current();
        }
        let (mut made, committed) = (Vec::new(), std::mem::take(&mut self.files.committed));
        if let (Some(old), Some(head)) = (&old.head, &mut new.head) {
            // A rebase detaches the head only while it runs.
            if head.branch.is_none() && old.branch.is_some() && is_merging() {
                head.branch = old.branch.clone();
            }
            findings.new_branch = (old.branch != head.branch).then(|| (old.branch.clone(), head.branch.clone()));
            let new_stash = head.stash.clone().filter(|_| head.stash != old.stash);
            made.extend(new_stash.zip(maker(&findings.calls, |call| call.makes_a_stash)));
        }
        if let Some(moved) = survey.moved.filter(|moved| !moved.commits.is_empty()) {
            new.committed_at = wall_time();
            let committer = maker(&findings.calls, |call| call.makes_a_commit);
            if let Some(maker) = committer.or_else(|| maker(&findings.calls, |call| call.may_write_anywhere)) {
                let mut files = BTreeMap::<_, Vec<_>>::new();
                for (path, owner) in committed.into_iter().filter(|(path, _)| moved.committed_files.contains(path)) {
                    files.entry(owner).or_default().push(path);
                }
                files.remove(maker);
                findings.sweep = Some(Sweep { maker: maker.clone(), parent: moved.from, files });
                made.extend(moved.commits.into_iter().map(|id| (id, maker)));
            }
        }
        if self.baseline.as_ref() != Some(&new) {
            // If this fails, the next start works out the same from the older baseline.
            let _ = self.context.store.with(|db| {
                made.iter()
                    .try_for_each(|(id, peer)| write::put_maker(db, self.files.tree, id, peer, wall_time(), false))?;
                if self.files.unsaved.is_empty() { write::put_baseline(db, self.files.tree, &new) } else { Ok(()) }
            });
            self.baseline = Some(new);
        }
    }
}

/// Some files of one commit, whose contents are fetched as they are taken.
struct Committed<'a> {
    repository: Option<&'a Repository>,
    blobs: HashMap<PathBuf, Blob>,
}

impl<'a> Committed<'a> {
    fn look_up(repository: Option<&'a Repository>, commit: Option<&str>, paths: &[&Path]) -> Result<Self> {
        let blobs = match repository.zip(commit).filter(|_| !paths.is_empty()) {
            Some((repository, commit)) => wait_for(repository.blobs(commit, paths))?,
            None => HashMap::new(),
        };
        Ok(Self { repository, blobs })
    }

    fn take(&mut self, path: &Path) -> Result<Option<Snapshot>> {
        let found = self.repository.zip(self.blobs.remove(path));
        found.map(|(repository, blob)| wait_for(repository.checked_out(path, blob))).transpose()
    }
}

fn size(content: &Option<Snapshot>) -> usize {
    content.as_ref().and_then(|content| content.bytes.as_ref()).map_or(0, Vec::len)
}

fn is_target(calls: &[OpenCall], path: &Path) -> bool {
    calls.iter().any(|open| open.call.target(path).is_some())
}
