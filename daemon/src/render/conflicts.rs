//! The notice of merge conflicts. It names files and lines, and never quotes them.

use hcc_proto::pb;

use crate::{
    domain::ids::PeerId,
    render::context::{LISTED, list, named, quoted},
};

/// The most trees that one notice describes.
const TREES_NAMED: usize = 3;

/// Conflicts between the same two trees, as seen from `side`.
pub struct Group<'a> {
    pub conflicts: Vec<&'a pb::MergeConflict>,
    pub side: usize,
    /// The peers that answer for the other side.
    pub others: Vec<&'a PeerId>,
}

pub fn notice(groups: &[Group]) -> String {
    let mut parts = Vec::from_iter(groups.iter().take(TREES_NAMED).map(describe));
    parts.extend(
        (groups.len() > TREES_NAMED).then(|| format!("It conflicts with {} more.", groups.len() - TREES_NAMED)),
    );
    parts.push("Nothing is lost. hcc's status shows what still conflicts.".into());
    parts.join("\n")
}

fn describe(Group { conflicts, side, others }: &Group) -> String {
    let files = conflicts.iter().take(LISTED).map(|it| format!("{} ({})", quoted(&it.path), it.place_in(*side)));
    let (files, branch) = (list(files, conflicts.len()), quoted(&conflicts[0].branches[1 - side]));
    let (other, advice) = if conflicts[0].trees[1 - side].starts_with("refs/") {
        (format!("the branch {branch}"), "Take that version into account before you finish")
    } else if others.is_empty() {
        (
            format!("another worktree, on the branch {branch}"),
            "No other agent answers for that, so leave it, and tell your user",
        )
    } else {
        let who = list(others.iter().take(LISTED).map(|peer| named(peer.address())), others.len());
        (
            format!("that of {who}, in another worktree on the branch {branch}"),
            "Both of you were told. Agree on who changes these lines",
        )
    };
    format!("Your work will not merge cleanly with {other}: {files}. {advice}.")
}
