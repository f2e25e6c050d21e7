//! The notice of merge conflicts. It names files and lines, and never quotes them.

use hcc_proto::pb;

use crate::{
    domain::ids::PeerId,
    render::context::{LISTED, list, named, quoted},
};

/// Tells the agent on `side` of conflicts between the same two trees. `others` answer for the other side.
pub fn notice(conflicts: &[&pb::MergeConflict], side: usize, others: &[&PeerId]) -> String {
    let Some(first) = conflicts.first() else { return String::new() };
    let files = conflicts.iter().take(LISTED).map(|it| format!("{} ({})", quoted(&it.path), it.place_in(side)));
    let (files, branch) = (list(files, conflicts.len()), quoted(&first.branches[1 - side]));
    if others.is_empty() {
        return format!(
            "Your work will not merge cleanly with the branch {branch}: {files}. Nothing is lost. Take that branch's \
             version into account, or bring it in and resolve this, before you finish."
        );
    }
    let who = list(others.iter().take(LISTED).map(|peer| named(peer.address())), others.len());
    format!(
        "Your work will not merge cleanly with that of {who}, in another worktree on the branch {branch}: {files}. \
         Nothing is lost, and both of you were told. Agree on who changes these lines, or keep yours apart."
    )
}
