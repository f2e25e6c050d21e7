//! Decides whose work a conflict is, and who has still to be told.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};

use crate::domain::{
    ids::PeerId,
    merges::{Conflict, Side},
    time::WallTime,
};

/// How long a conflict must have been gone to be news again. A `git stash` or a change of branch ends one for a moment.
const NEWS_AGAIN_MS: i64 = 5 * 60_000;

/// Returns the peers that answer for one side of a conflict in `path`.
///
/// `owners` have uncommitted lines in the file there, and `present` work in that tree.
pub fn peers_of(side: &Side, path: &Path, owners: Vec<PeerId>, present: &[PeerId]) -> Vec<PeerId> {
    // What is on the default branch is finished, and the other side has to adapt.
    if !owners.is_empty() || side.is_default {
        return owners;
    }
    // No agent answers for a person's uncommitted edit.
    let present = if side.uncommitted.contains_key(path) { &[] } else { present };
    present.iter().chain(side.committer.iter().filter(|it| !present.contains(it))).cloned().collect()
}

/// Whether one tree's conflict with another is at places where it conflicts with the default branch as well. Each
/// conflict comes with that tree's side in it.
pub fn is_covered_by((own, side): (&Conflict, usize), (with_default, its_side): (&Conflict, usize)) -> bool {
    let is_covered = |place: &[std::ops::RangeInclusive<u32>; 2]| {
        let mut others = with_default.lines.iter().map(|other| &other[its_side]);
        others.any(|other| other.start() <= place[side].end() && place[side].start() <= other.end())
    };
    with_default.lines.is_empty() || own.lines.iter().all(is_covered)
}

/// One peer's knowledge of one conflict.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Notice {
    /// The names of the two sides, in order.
    pub sides: [String; 2],
    pub path: String,
    pub peer: PeerId,
}

/// The notices that have been given, each with the time since which its conflict is gone.
#[derive(Clone, Default, PartialEq)]
pub struct Told(pub BTreeMap<Notice, Option<WallTime>>);

impl Told {
    /// Notes which conflicts may still stand, and forgets those that have been gone for long.
    pub fn update(&mut self, may_stand: impl Fn(&Notice) -> bool, now: WallTime) {
        self.0.retain(|_, gone| gone.is_none_or(|gone| now.millis() - gone.millis() < NEWS_AGAIN_MS));
        for (notice, gone) in &mut self.0 {
            *gone = (!may_stand(notice)).then(|| gone.unwrap_or(now));
        }
    }

    /// Adds a notice, and returns whether it is news.
    pub fn add(&mut self, notice: Notice) -> bool {
        self.0.insert(notice, None).is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{merges::Uncommitted, time::tests::wall};

    #[test]
    fn owners_come_before_bystanders_and_nobody_answers_for_a_person_or_the_default_branch() {
        let [owner, other] = ["owner", "other"].map(PeerId::local);
        let (path, present) = (Path::new("a"), [owner.clone(), other]);
        let mut side = Side::default();
        assert_eq!(peers_of(&side, path, vec![owner.clone()], &present), [owner]);
        assert_eq!(peers_of(&side, path, vec![], &present), present);
        assert!(peers_of(&Side { is_default: true, ..Side::default() }, path, vec![], &present).is_empty());
        side.uncommitted.insert(path.into(), Uncommitted { is_new: false, version: None });
        assert!(peers_of(&side, path, vec![], &present).is_empty());
    }

    #[test]
    fn a_conflict_is_news_again_only_after_a_long_absence() {
        let notice = Notice { sides: Default::default(), path: "a".into(), peer: PeerId::local("a") };
        for (absence, is_news) in [(NEWS_AGAIN_MS - 1, false), (NEWS_AGAIN_MS, true)] {
            let mut told = Told::default();
            assert!(told.add(notice.clone()));
            told.update(|_| false, wall(0));
            told.update(|_| true, wall(absence));
            assert_eq!(told.add(notice.clone()), is_news);
        }
    }
}
