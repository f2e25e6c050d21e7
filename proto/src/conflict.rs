//! Describes a merge conflict in words, for both the daemon's notices and the client's tables.

use crate::pb::MergeConflict;

const RANGES_NAMED: usize = 5;

impl MergeConflict {
    /// Says where the file conflicts in the first or second tree, or how if it conflicts as a whole.
    pub fn place_in(&self, side: usize) -> String {
        if let Some(branch) = &self.deleted_on {
            return format!("deleted on {branch}");
        }
        let own = Vec::from_iter(self.lines.iter().filter(|lines| Some(&lines.tree) == self.trees.get(side)));
        let ranges = own.iter().take(RANGES_NAMED).map(|lines| match lines.first == lines.last {
            true => lines.first.to_string(),
            false => format!("{}-{}", lines.first, lines.last),
        });
        let ranges = Vec::from_iter(ranges).join(", ");
        match own[..] {
            _ if own.is_empty() || self.kind == "both_added" => self.kind.replace('_', " "),
            [only] if only.first == only.last => format!("line {ranges}"),
            _ if own.len() > RANGES_NAMED => format!("lines {ranges} and more"),
            _ => format!("lines {ranges}"),
        }
    }
}
