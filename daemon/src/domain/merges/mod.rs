//! The rules for finding merge conflicts between working trees before anybody merges them.
//!
//! A *trial merge* is git's own merge of two [`Side`]s, with their uncommitted files, whose result is thrown away.

pub mod audience;
pub mod markers;
pub mod overlap;

use std::{collections::BTreeMap, ops::RangeInclusive, path::PathBuf};

use crate::domain::{changes::Version, ids::PeerId};

/// One side of a merge: a working tree, or the default branch. Its paths start at the top of the repository.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Side {
    /// The project's folder in the working tree, or else the branch's ref.
    pub name: String,
    /// The top of the working tree. A mere branch has none.
    pub top: Option<PathBuf>,
    /// The branch's name, or the start of the commit's id.
    pub branch: String,
    pub commit: String,
    /// Whether it is the default branch, or a tree that has a branch of that name checked out.
    pub is_default: bool,
    /// The agent that made its commit, if one did.
    pub committer: Option<PeerId>,
    pub uncommitted: BTreeMap<PathBuf, Uncommitted>,
}

/// A file that differs from its side's commit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Uncommitted {
    pub is_new: bool,
    /// This is `None` for a deleted file.
    pub version: Option<Version>,
}

/// A file that a trial merge could not merge.
#[derive(Clone, Debug, PartialEq)]
pub struct Conflict {
    pub path: PathBuf,
    pub kind: Kind,
    /// For each place that conflicts, its lines in the first and in the second side.
    pub lines: Vec<[RangeInclusive<u32>; 2]>,
    /// Those places, between git's markers.
    pub excerpt: String,
    /// The side that has deleted a file which the other has changed.
    pub deleted_by: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    BothChanged,
    BothAdded,
    ChangedAndDeleted,
    /// The sides disagree about where the file belongs, because one has renamed it or its folder.
    Moved,
    /// One side has a file where the other has a folder.
    FileAndFolder,
}

impl Kind {
    /// Tells the kind from which of the merge base, the first side and the second side have the file.
    pub fn of(stages: [bool; 3]) -> Self {
        match stages {
            [true, true, true] => Self::BothChanged,
            [false, true, true] => Self::BothAdded,
            [true, true, false] | [true, false, true] => Self::ChangedAndDeleted,
            _ => Self::Moved,
        }
    }
}
