//! Decides whose work a conflict is.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::domain::{ids::PeerId, merges::Side};

/// Returns the peers that answer for one side of a conflict in `path`.
///
/// `owners` have uncommitted lines in the file there, and `present` work in that tree.
pub fn peers_of(side: &Side, path: &Path, owners: Vec<PeerId>, present: &[PeerId]) -> Vec<PeerId> {
    if !owners.is_empty() {
        owners
    } else if side.is_default && !side.uncommitted.contains_key(path) {
        // What is on the default branch is finished, and the other side has to adapt.
        Vec::new()
    } else {
        present.to_vec()
    }
}

/// One peer's knowledge of one conflict.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Notice {
    /// The names of the two sides, in order.
    pub sides: [String; 2],
    pub path: String,
    pub peer: PeerId,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::merges::Uncommitted;

    #[test]
    fn owners_come_before_bystanders_and_nobody_answers_for_the_default_branch() {
        let [owner, other] = ["owner", "other"].map(PeerId::local);
        let (path, present) = (Path::new("a"), [owner.clone(), other]);
        let mut side = Side::default();
        assert_eq!(peers_of(&side, path, vec![owner.clone()], &present), [owner]);
        assert_eq!(peers_of(&side, path, vec![], &present), present);
        side.is_default = true;
        assert!(peers_of(&side, path, vec![], &present).is_empty());
        side.uncommitted.insert(path.into(), Uncommitted { is_new: false, version: None });
        assert_eq!(peers_of(&side, path, vec![], &present), present);
    }
}
