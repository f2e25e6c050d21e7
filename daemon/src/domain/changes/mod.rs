//! The rules of the record of changes. A *change* is one file going from one content to another.
//!
//! [`work`] tracks whose each uncommitted line is, and [`recovery`] works out what a commit or an undo writes.

pub mod lines;
pub mod preview;
pub mod recovery;
pub mod work;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::domain::{changes::work::Work, ids::PeerId, secret::Digest, time::WallTime};

/// A larger file is listed without its content.
pub const MAX_CONTENT_BYTES: u64 = 8 << 20;
/// git's mode for a symbolic link.
pub const SYMLINK: u32 = 0o120_000;
/// git's mode for a regular file, without the permission bits.
pub const REGULAR: u32 = 0o100_000;

/// Identifies one state of a file that exists.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Version {
    /// The digest of the content. For a file that is too large to read, it is made from the size and times.
    pub digest: Digest,
    /// The file's type and permissions.
    pub mode: u32,
}

impl Version {
    /// Returns the mode as git stores it, which keeps only the owner's permission to execute.
    pub fn git_mode(self) -> u32 {
        match self.mode {
            SYMLINK => SYMLINK,
            mode if mode & 0o100 != 0 => REGULAR | 0o755,
            _ => REGULAR | 0o644,
        }
    }
}

/// Two versions are equal if git would see no difference.
impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest && self.git_mode() == other.git_mode()
    }
}

/// A version of a file with its content. A symlink's content is its target.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub version: Version,
    /// This is `None` if the file was too large, or its content is no longer stored.
    pub bytes: Option<Vec<u8>>,
}

impl Snapshot {
    pub fn new(bytes: Vec<u8>, mode: u32) -> Self {
        Self { version: Version { digest: Digest::of(&bytes), mode }, bytes: Some(bytes) }
    }

    /// Returns the content if it can be compared and merged line by line.
    pub fn text(&self) -> Option<&[u8]> {
        self.bytes.as_deref().filter(|bytes| self.version.mode != SYMLINK && !bytes.contains(&0))
    }
}

pub fn version_of(snapshot: &Option<Snapshot>) -> Option<Version> {
    snapshot.as_ref().map(|snapshot| snapshot.version)
}

/// Who made some uncommitted lines, as far as that is known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Owner {
    /// A tool call of this agent named the file. Only such lines count as a peer's *work*.
    Named { peer: PeerId, subagent: Option<String> },
    /// Only this peer had a call open that could write.
    Inferred(PeerId),
    /// This peer was one of several that had such a call open.
    Candidate(PeerId),
    /// No call was open, so it was the person, an editor or a background job.
    Outside,
}

impl Owner {
    /// Returns the peer whose work the lines are.
    pub fn named_peer(&self) -> Option<&PeerId> {
        if let Self::Named { peer, .. } = self { Some(peer) } else { None }
    }

    /// Returns the peer that made the lines or may have.
    pub fn peer(&self) -> Option<&PeerId> {
        match self {
            Self::Named { peer, .. } | Self::Inferred(peer) | Self::Candidate(peer) => Some(peer),
            Self::Outside => None,
        }
    }
}

pub type Owners = BTreeSet<Owner>;

/// What the record knows of a file whose content git does not hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileState {
    /// The file in the last commit. For an ignored file, or outside git, it is the file as it was first seen.
    pub committed: Option<Version>,
    pub current: Option<Version>,
    pub work: Work,
    pub is_ignored: bool,
    pub changed_at: WallTime,
}

impl FileState {
    pub fn is_uncommitted(&self) -> bool {
        self.committed != self.current
    }

    /// Whether the last commit has the file.
    pub fn is_tracked(&self) -> bool {
        self.committed.is_some() && !self.is_ignored
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn file(text: &str) -> Option<Snapshot> {
        Some(Snapshot::new(text.into(), REGULAR | 0o644))
    }

    pub fn named(peer: &str) -> Owner {
        Owner::Named { peer: peer.into(), subagent: None }
    }
}
