//! Formats merge conflicts as text.

use hcc_proto::pb;

use crate::text::table::{blocks, table_within};

/// The lines are those of the first branch.
pub fn conflict_table(conflicts: &[pb::MergeConflict], width: usize) -> String {
    let row = |it: &pb::MergeConflict| [it.path.clone(), it.place_in(0), it.branches.join(", "), it.peers.join(", ")];
    table_within(width, ["FILE", "WHERE", "BRANCHES", "PEERS"], conflicts.iter().map(row))
}

/// Shows each conflict with both sides' lines.
pub fn with_diffs(conflicts: &[pb::MergeConflict]) -> String {
    let entry = |it: &pb::MergeConflict| {
        let peers = if it.peers.is_empty() { String::new() } else { format!(" ({})", it.peers.join(", ")) };
        let sides = it.trees.iter().enumerate().map(|(side, tree)| format!("  {tree}: {}", it.place_in(side)));
        let heading = [format!("{}{peers}", it.path)].into_iter().chain(sides);
        let heading = Vec::from_iter(heading.map(|line| line.replace('\n', " "))).join("\n");
        format!("{heading}\n{}", it.diff()).trim_end().to_owned()
    };
    blocks(conflicts.iter().map(entry))
}
