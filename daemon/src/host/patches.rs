//! Has git write patches, so that binary files, modes and unusual names come out as `git apply` expects them.

use std::{fs, path::Path};

use hcc_proto::{Failure, Result};
use tempfile::TempDir;

use crate::{
    domain::changes::Snapshot,
    host::{git::Git, worktree::PreparedWrite},
};

/// The old and new contents of some files, in a private temporary folder.
pub struct Comparison(TempDir);

impl Comparison {
    pub fn new(parent: &Path) -> Result<Self> {
        let create = || {
            let folder = tempfile::tempdir_in(parent)?;
            ["a", "b"].iter().try_for_each(|side| fs::create_dir(folder.path().join(side)))?;
            Ok(Self(folder))
        };
        create().map_err(|error: std::io::Error| Failure::io(parent.display(), error))
    }

    /// Adds a file. Returns false, and adds nothing, if one of its contents was not kept.
    pub fn add(&self, path: &Path, old: &Option<Snapshot>, new: &Option<Snapshot>) -> Result<bool> {
        if old.iter().chain(new).any(|file| file.bytes.is_none()) {
            return Ok(false);
        }
        for (side, file) in [("a", old), ("b", new)] {
            let content = file.as_ref().and_then(|file| Some((file.bytes.as_deref()?, file.version.git_mode())));
            PreparedWrite::new(&self.0.path().join(side), path, content)
                .and_then(PreparedWrite::complete)
                .map_err(|error| Failure::io(format!("the copy of {} for its diff", path.display()), error))?;
        }
        Ok(true)
    }

    /// Returns the patch. With `is_for_apply`, it has the data of binary files too.
    pub async fn patch(self, is_for_apply: bool) -> Result<Vec<u8>> {
        let line = "diff --no-index --no-prefix --no-color --no-ext-diff --no-textconv --no-renames --unified=3";
        // Naming a git directory that does not exist keeps any repository above the folder out of it.
        let git = Git::new(self.0.path(), "--git-dir=none -c core.quotePath=false -c core.autocrlf=false");
        let git = git.with(line.split(' ')).with(is_for_apply.then_some("--binary")).with(["a", "b"]);
        Ok(git.run(&[0, 1]).await?.1)
    }
}
