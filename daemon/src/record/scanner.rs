//! Decides which of a tree's files a look has to read. It goes by the watcher's events, and asks git only after the
//! head has moved or when the events are not enough.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use hcc_proto::Result;

use crate::{
    host::{
        repository::{Head, PATHS_AT_ONCE},
        watcher::{Touched, Watcher},
        worktree::Stamp,
    },
    record::{
        files::FileStates,
        history::{History, Move},
        reader::Reader,
        tree::Location,
        wait_for,
    },
};

/// How long a look waits for a checkout that is under way, so as not to list half of it.
const CHECKOUT_WAIT: Duration = Duration::from_secs(10);
const CHECKOUT_POLL: Duration = Duration::from_millis(20);

/// The files that a look reads, with what git has said about them.
#[derive(Default)]
pub struct Survey {
    /// The flag is true for a file that did not exist at the previous look.
    pub files: BTreeMap<PathBuf, bool>,
    /// The files that git found unchanged from the last commit, each with its stamp from before that.
    pub clean: HashMap<PathBuf, Option<Stamp>>,
    /// This is `None` outside git.
    pub head: Option<Head>,
    pub moved: Option<Move>,
    /// Whether the whole tree was gone through.
    pub is_scan: bool,
    /// Whether the record is only now learning of the tree, so that a difference is no change.
    pub is_first: bool,
}

impl Survey {
    /// Whether the file's committed content may have changed since the previous look.
    pub fn has_moved(&self, path: &Path) -> bool {
        self.moved.as_ref().is_some_and(|moved| moved.files.as_ref().is_none_or(|files| files.contains(path)))
    }

    pub fn new_commit(&self) -> Option<&str> {
        self.head.as_ref()?.commit.as_deref()
    }

    /// Returns the commit in which the files without a state were at the previous look.
    pub fn old_commit(&self) -> Option<&str> {
        self.moved.as_ref().map_or(self.new_commit(), |moved| moved.from.as_deref())
    }
}

pub struct Scanner {
    dir: PathBuf,
    pub history: History,
    pub watcher: Watcher,
    /// The tracked files whose changes git has been told to overlook.
    overlooked: BTreeSet<PathBuf>,
    /// The stamps of the ignore files outside the tree.
    exclude_stamps: Vec<Option<Stamp>>,
    /// It is set from the start of a look until its success, since the look has taken events that it may not record.
    pub needs_scan: bool,
}

impl Scanner {
    pub fn new(location: &Location) -> Self {
        Self {
            dir: location.dir.clone(),
            history: History::new(location),
            watcher: Watcher::new(&location.dir),
            overlooked: BTreeSet::new(),
            exclude_stamps: Vec::new(),
            needs_scan: true,
        }
    }

    /// Surveys the tree. `previous` is its head at the previous look, or `None` if there has been no look.
    pub fn survey(&mut self, previous: Option<Option<&Head>>, states: &FileStates, reader: &Reader) -> Result<Survey> {
        let (old, was_due) = (previous.flatten(), std::mem::replace(&mut self.needs_scan, true));
        // The first call opens the repository, whose settings the watcher needs. The second follows the events, so that
        // the head is at least as new as they are.
        if self.history.repository.is_none() && self.history.head(old.is_some())?.is_some() {
            self.learn_settings()?;
        }
        let Touched { mut files, needs_scan } =
            self.touched(|path| states.contains_key(path) || reader.ahead(path).is_some());
        let head = self.history.head(old.is_some())?;
        let moved = previous.and_then(|old| self.history.moved(old, head.as_ref()));
        let mut is_scan = was_due || needs_scan;
        if let Some(moved) = &moved {
            is_scan |= moved.files.is_none();
            files.extend(moved.files.iter().flatten().map(|path| (path.clone(), false)));
        }
        if is_scan || moved.is_some() {
            files.values_mut().for_each(|is_created| *is_created = false);
        }
        let is_first = previous.is_none() || (old.is_some() && head.is_none());
        let mut survey = Survey { files, head, moved, is_scan, is_first, clean: HashMap::new() };
        if is_scan || survey.moved.is_some() {
            self.narrow_with_git(&mut survey, states, reader);
        }
        Ok(survey)
    }

    fn learn_settings(&mut self) -> Result<()> {
        let Some(repository) = self.history.repository.take() else { return Ok(()) };
        let overlooked = wait_for(repository.overlooked())?.into_iter();
        self.overlooked = overlooked.filter(|path| self.dir.join(path).exists()).collect();
        self.watcher.start_over_with(repository.excludes_file.clone());
        self.watcher.note_tracked(&wait_for(repository.tracked_but_ignored())?);
        self.history.repository = Some(repository);
        Ok(())
    }

    /// Returns the watcher's events. If a checkout is under way, it waits for its end.
    fn touched(&mut self, is_known: impl Fn(&Path) -> bool) -> Touched {
        let Some(repository) = &self.history.repository else { return self.watcher.look() };
        let stamps = repository.exclude_stamps();
        if std::mem::replace(&mut self.exclude_stamps, stamps) != self.exclude_stamps {
            self.watcher.start_over_with(repository.excludes_file.clone());
        }
        let mut touched = self.watcher.look();
        let has_committed_files = |touched: &Touched| touched.files.keys().any(|path| !is_known(path));
        let mut is_checkout = touched.files.len() > PATHS_AT_ONCE;
        // A commit holds the index too, while its hooks run. Only a checkout goes on changing files.
        if !is_checkout && has_committed_files(&touched) && repository.is_writing() {
            std::thread::sleep(CHECKOUT_POLL);
            let more = self.watcher.look();
            is_checkout = has_committed_files(&more);
            touched.add(more);
        }
        // Git writes the files, then the index, and moves the head last.
        let is_under_way = || repository.is_writing() || (self.history.is_current() && repository.has_new_index());
        let started = Instant::now();
        while is_checkout && is_under_way() && started.elapsed() < CHECKOUT_WAIT {
            touched.needs_scan = true;
            std::thread::sleep(CHECKOUT_POLL);
        }
        touched
    }

    /// Leaves only the files that git finds uncommitted or that the record knows. A scan asks about the whole tree.
    fn narrow_with_git(&mut self, survey: &mut Survey, states: &FileStates, reader: &Reader) {
        let known = states.keys().chain(reader.paths_ahead());
        let known = known.filter(|path| survey.is_scan || survey.files.contains_key(*path));
        let stamps: HashMap<_, _> = known.map(|path| (path.clone(), Stamp::of(&self.dir.join(path)))).collect();
        let among = (!survey.is_scan).then(|| BTreeSet::from_iter(survey.files.keys().cloned()));
        let status = self.history.repository.as_ref().map(|repository| wait_for(repository.status(among.as_ref())));
        let Some(Ok(mut uncommitted)) = status else {
            // Without git's help, as when one of its filters cannot run here, every file is compared.
            if survey.is_scan {
                survey.files.extend(self.all_files().chain(stamps.into_keys()).map(|path| (path, false)));
                survey.files.retain(|path, _| !states.contains_key(path) || survey.moved.is_some());
            }
            return;
        };
        uncommitted.extend(self.overlooked.iter().cloned());
        let moved = survey.moved.iter().flat_map(|moved| moved.files.iter().flatten());
        self.watcher.note_tracked(moved.filter(|path| self.dir.join(path).exists()));
        survey.files.retain(|path, _| stamps.contains_key(path));
        for (path, stamp) in stamps {
            let is_ignored = self.watcher.ignores(&path);
            if !uncommitted.contains(&path) && !is_ignored {
                survey.files.insert(path.clone(), false);
                survey.clean.insert(path, stamp);
            } else if survey.has_moved(&path) || states.get(&path).is_none_or(|state| state.is_ignored != is_ignored) {
                survey.files.insert(path, false);
            }
        }
        let new = uncommitted.into_iter().filter(|path| !states.contains_key(path));
        survey.files.extend(new.map(|path| (path, false)));
    }

    /// Lists the tree's files, without ignored ones and those of repositories inside it.
    fn all_files(&mut self) -> impl Iterator<Item = PathBuf> {
        let dir = self.dir.clone();
        hcc_platform::walk::unignored_files(&dir).filter_map(move |file| {
            let mut folders = file.ancestors().skip(1).take_while(|folder| *folder != dir);
            let path = file.strip_prefix(&dir).ok()?;
            (folders.all(|folder| !folder.join(".git").exists()) && !self.watcher.ignores(path)).then(|| path.into())
        })
    }
}
