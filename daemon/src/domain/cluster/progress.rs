//! Tracks how much of a project this host has from the database, and judges each page that it fetches.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::domain::{ids::ProjectId, numbers::Counters, time::WallTime};

/// Names one commit. A database that has gone back reuses versions, but never ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub version: i64,
    pub commit_id: Uuid,
}

/// A project's head row.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Head {
    pub project: ProjectId,
    pub name: String,
    #[serde(flatten)]
    pub last: Commit,
    #[serde(flatten)]
    pub counters: Counters,
    /// The version up to which delete marks are gone.
    pub pruned: i64,
    /// Whether a host has found that the database lost commits.
    pub went_back: bool,
    /// The database's time of the last `cluster resync`.
    pub resynced_us: i64,
}

/// Why a host copies a whole project.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Copying {
    /// It has just shared the project, or joined it.
    First,
    /// It may have missed deletes, or was restored from a backup.
    Again,
    /// It has rows that the database will never get, as after a resync. What the copy replaces is listed as lost.
    WithLosses,
}

/// What this host has stored of one project.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The version up to which it has every row.
    pub version: i64,
    /// The latest commit of which it may have rows.
    pub seen: Commit,
    pub resynced_us: i64,
    pub copying: Option<Copying>,
    /// How many times rows of its own have been added that are still to be merged under the head.
    pub merges: u32,
    /// When it last stopped sharing the project with anybody, if those rows are from then.
    pub apart_since: Option<WallTime>,
    /// How many notices it has given a temporary number.
    pub notices: i64,
}

/// A row's place in the order of fetching.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub version: i64,
    pub table: String,
    pub key: Vec<u8>,
}

/// Where a fetch of several pages goes on.
#[derive(Clone, Debug, PartialEq)]
pub struct Cursor {
    pub after: Position,
    /// The fetch needs the delete marks of all versions after this one.
    pub needs_deletes_after: i64,
}

/// What to do with a fetched page.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Apply,
    /// Drop the page, and copy the project from its first row.
    Copy(Copying),
    /// The database has nothing of the project any more, so share it anew.
    ShareAgain,
    /// Drop the page, and stop writing until `cluster resync`.
    WentBack,
}

impl Progress {
    /// Returns the progress of a project that has just been shared.
    pub fn first() -> Self {
        Self { copying: Some(Copying::First), merges: 1, ..Self::default() }
    }

    /// Returns the position after which a new fetch starts.
    pub fn start(&self) -> Position {
        Position { version: if self.copying.is_some() { 0 } else { self.version + 1 }, ..Position::default() }
    }

    /// Returns the version after which a new fetch needs all delete marks. A copy starts with no rows to delete.
    pub fn needs_deletes_after(&self, head: &Head) -> i64 {
        if self.copying.is_some() { head.last.version } else { self.version }
    }

    /// Whether this host has all that the database has.
    pub fn is_at(&self, head: &Head) -> bool {
        self.copying.is_none()
            && !head.went_back
            && (self.version, self.seen, self.resynced_us) == (head.last.version, head.last, head.resynced_us)
    }

    /// Judges a page. `id_at_seen` is the id that the database has for the version that this host saw last.
    pub fn judge(&self, head: &Head, id_at_seen: Option<Uuid>, needs_deletes_after: i64) -> Verdict {
        let is_checkable = self.seen.version >= head.pruned.max(1);
        let has_lost_commits = is_checkable && id_at_seen != Some(self.seen.commit_id);
        if head.went_back || (has_lost_commits && head.resynced_us <= self.resynced_us) {
            Verdict::WentBack
        } else if has_lost_commits && head.last.version == 0 {
            Verdict::ShareAgain
        } else if has_lost_commits {
            Verdict::Copy(Copying::WithLosses)
        } else if needs_deletes_after < head.pruned {
            Verdict::Copy(self.copying.unwrap_or(Copying::Again))
        } else {
            Verdict::Apply
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_applied_only_if_it_continues_what_this_host_has() {
        let [mine, other] = [1, 2].map(Uuid::from_u128);
        let progress = Progress { version: 5, seen: Commit { version: 5, commit_id: mine }, ..Progress::default() };
        let head = Head { last: Commit { version: 9, commit_id: other }, ..Head::default() };
        let judge = |head: Head, id| progress.judge(&head, id, progress.needs_deletes_after(&head));

        assert_eq!(judge(head.clone(), Some(mine)), Verdict::Apply);
        assert_eq!(judge(Head { pruned: 5, ..head.clone() }, Some(mine)), Verdict::Apply);
        assert_eq!(judge(Head { pruned: 6, ..head.clone() }, None), Verdict::Copy(Copying::Again));
        for lost in [None, Some(other)] {
            assert_eq!(judge(head.clone(), lost), Verdict::WentBack);
            assert_eq!(judge(Head { resynced_us: 1, ..head.clone() }, lost), Verdict::Copy(Copying::WithLosses));
        }
        assert_eq!(judge(Head { resynced_us: 1, ..Head::default() }, None), Verdict::ShareAgain);
        assert_eq!(judge(Head { went_back: true, ..head.clone() }, Some(mine)), Verdict::WentBack);
        assert_eq!(judge(Head { resynced_us: 1, ..head }, Some(mine)), Verdict::Apply);
    }

    #[test]
    fn a_copy_starts_again_only_if_pruning_passes_its_first_version() {
        let head = Head { last: Commit { version: 9, ..Commit::default() }, pruned: 7, ..Head::default() };
        let first = Progress::first();
        assert_eq!(first.judge(&head, None, first.needs_deletes_after(&head)), Verdict::Apply);
        assert_eq!(first.judge(&head, None, 6), Verdict::Copy(Copying::First));
    }
}
