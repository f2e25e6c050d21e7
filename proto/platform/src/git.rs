//! The facts about git repositories that both programs rely on.

use std::path::Path;

/// The names that are tried for the default branch if the origin names none.
pub const USUAL_DEFAULT_BRANCHES: [&str; 3] = ["main", "master", "trunk"];
/// The files in a git directory that exist during a merge, a rebase or the like.
const IN_PROGRESS: [&str; 5] = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];

/// Whether a merge, rebase, cherry-pick or revert is under way in the working tree of `git_dir`.
pub fn is_merging(git_dir: &Path) -> bool {
    IN_PROGRESS.iter().any(|name| git_dir.join(name).exists())
}
