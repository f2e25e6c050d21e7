//! Reads one tree's files for its recorder, and remembers enough to read as few as possible.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use hcc_proto::Failure;

use crate::{
    domain::changes::Snapshot,
    host::{clock::wall_time, worktree, worktree::Stamp},
};

/// How long a file that was read ahead is kept for a call that has yet to open.
const READ_AHEAD_FOR: Duration = Duration::from_secs(2);
/// An ignored file of this size that only grows, such as a log, is not copied again at each hook.
const LOG_BYTES: u64 = 1 << 20;

pub struct Reader {
    dir: PathBuf,
    /// The committed files that calls are about to write. Reading them ahead saves asking git afterwards.
    ahead: HashMap<PathBuf, (Option<Snapshot>, Instant)>,
    /// The stamp of each file when it was last read, and whether a later change would show in it.
    stamps: HashMap<PathBuf, (Option<Stamp>, bool)>,
    /// A file that could not be read.
    pub unreadable: Option<Failure>,
}

impl Reader {
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.into(), ahead: HashMap::new(), stamps: HashMap::new(), unreadable: None }
    }

    /// Returns a file's content, which is `None` if there is no file. The outer `None` is for one that cannot be read.
    pub fn read(&mut self, path: &Path) -> Option<Option<Snapshot>> {
        let failed = |error| Failure::io(self.dir.join(path).display(), error);
        worktree::read(&self.dir, path).map_err(|error| self.unreadable = Some(failed(error))).ok()
    }

    /// Like [`Self::read`], but also notes the file's stamp for [`Self::may_have_changed`].
    pub fn read_and_stamp(&mut self, path: &Path) -> Option<Option<Snapshot>> {
        let (stamp, now) = (Stamp::of(&self.dir.join(path)), wall_time());
        let content = self.read(path)?;
        self.stamps.insert(path.into(), (stamp, stamp.is_none_or(|stamp| stamp.is_settled_at(now))));
        Some(content)
    }

    /// Whether a file has to be read again, going by its stamp. With `skips_logs`, a large one that has grown does not.
    pub fn may_have_changed(&self, path: &Path, skips_logs: bool) -> bool {
        let (Some((earlier, is_reliable)), now) = (self.stamps.get(path), Stamp::of(&self.dir.join(path))) else {
            return true;
        };
        let is_a_log = now.zip(*earlier).is_some_and(|(now, earlier)| now.has_grown_from(earlier, LOG_BYTES));
        !((*is_reliable && now == *earlier) || (skips_logs && is_a_log))
    }

    pub fn retain_stamps(&mut self, keeps: impl Fn(&Path) -> bool) {
        self.stamps.retain(|path, _| keeps(path));
    }

    pub fn ahead(&self, path: &Path) -> Option<&Option<Snapshot>> {
        self.ahead.get(path).map(|(content, _)| content)
    }

    pub fn paths_ahead(&self) -> impl ExactSizeIterator<Item = &PathBuf> {
        self.ahead.keys()
    }

    pub fn keep_ahead(&mut self, path: PathBuf, content: Option<Snapshot>) {
        self.ahead.insert(path, (content, Instant::now()));
    }

    pub fn drop_ahead(&mut self, selects: impl Fn(&Path) -> bool) {
        self.ahead.retain(|path, _| !selects(path));
    }

    /// Drops what was read ahead a while ago, unless it `is_target` of an open call.
    pub fn expire_ahead(&mut self, is_target: impl Fn(&Path) -> bool) {
        self.ahead.retain(|path, (_, read_at)| read_at.elapsed() < READ_AHEAD_FOR || is_target(path));
    }
}
