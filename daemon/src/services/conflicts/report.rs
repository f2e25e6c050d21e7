//! Turns the compared pairs into the list of conflicts, each with the peers that it concerns.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
    sync::Arc,
};

use hcc_proto::{Code, Failure, pb};

use crate::{
    domain::{
        ids::PeerId,
        merges::{Conflict, audience},
        peers::roster::Roster,
        time::WallTime,
    },
    services::conflicts::{pairs::Pair, sides::Sides},
};

/// The outcome of a check.
#[derive(Default, PartialEq)]
pub struct Report {
    /// They are in the order of their paths.
    pub conflicts: Vec<Listed>,
    /// The comparisons that failed.
    pub failures: Vec<String>,
    /// The trees that are left out for now.
    pub left_out: Vec<String>,
    /// The sides that cannot be merged at all.
    pub notes: Vec<String>,
}

#[derive(PartialEq)]
pub struct Listed {
    pub row: pb::MergeConflict,
    /// The peers that answer for each side.
    pub peers: [Vec<PeerId>; 2],
    /// Whether one side merely has those lines from the default branch, and the conflict with that branch is listed
    /// too.
    pub is_inherited: bool,
}

impl Report {
    pub fn of(sides: &Sides, pairs: &[Arc<Pair>], roster: &Roster, now: WallTime) -> Self {
        let mut present = HashMap::<_, Vec<_>>::new();
        for peer in roster.all().filter(|peer| peer.id.is_local() && peer.session().is_some() && peer.is_active(now)) {
            present.entry(peer.worktree.as_deref()).or_default().push(peer.id.clone());
        }
        let (mut report, defaults) = (Self::default(), AgainstDefault::of(pairs));
        for (tree, why) in &sides.left_out {
            let list = if why.code == Code::Busy { &mut report.left_out } else { &mut report.failures };
            list.push(format!("{tree} was not compared: {why}"));
        }
        for pair in pairs {
            let [a, b] = pair.names();
            match &pair.conflicts {
                Err(why) if why.code == Code::Busy => {
                    report.left_out.push(format!("{a} and {b} were not compared: {why}"))
                }
                Err(failure) => report.failures.push(format!("{a} and {b} could not be compared: {failure}")),
                Ok(_) if pair.committed.is_none() => {
                    report.notes.push(format!("{a} and {b} have no common history here"))
                }
                Ok(_) => {}
            }
            for conflict in pair.conflicts.iter().flatten() {
                let Ok(path) = conflict.path.strip_prefix(&sides.prefix) else { continue };
                let mut peers = pair.sides.each_ref().map(|side| {
                    let owners = sides.files[&side.name].get(path).into_iter().flat_map(|file| file.work.owners());
                    let owners = Vec::from_iter(BTreeSet::from_iter(owners.filter_map(|it| it.peer()).cloned()));
                    audience::peers_of(
                        side,
                        &conflict.path,
                        owners,
                        present.get(&Some(&*side.name)).map_or(&[], Vec::as_slice),
                    )
                });
                let inheriting_side = [0, 1].into_iter().find(|side| defaults.inherits(pair, *side, conflict));
                match inheriting_side {
                    // The row with the default branch says the same.
                    Some(side) if pair.sides[side].is_default => continue,
                    Some(side) => peers[side].clear(),
                    None => {}
                }
                report.conflicts.push(Listed {
                    row: row(pair, conflict, path, &peers),
                    peers,
                    is_inherited: inheriting_side.is_some(),
                });
            }
        }
        report.conflicts.sort_by(|a, b| (&a.row.path, &a.row.trees).cmp(&(&b.row.path, &b.row.trees)));
        report.failures.sort();
        report.notes.sort();
        report
    }

    /// Returns the report of a check that failed as a whole.
    pub fn of_failure(failure: Failure) -> Arc<Self> {
        Self { failures: vec![format!("the working trees could not be compared: {failure}")], ..Self::default() }.into()
    }

    /// Returns the conflicts without the lines' content.
    pub fn rows(&self) -> impl Iterator<Item = pb::MergeConflict> {
        self.conflicts.iter().map(|listed| pb::MergeConflict { diff: None, ..listed.row.clone() })
    }
}

/// Each tree's conflicts with the default branch, by the tree's name and the file, with the tree's side in them.
struct AgainstDefault<'a>(HashMap<(&'a str, &'a Path), Vec<(&'a Conflict, usize)>>);

impl<'a> AgainstDefault<'a> {
    fn of(pairs: &'a [Arc<Pair>]) -> Self {
        let mut found = HashMap::<_, Vec<_>>::new();
        for (pair, side) in pairs.iter().flat_map(|pair| [(pair, 0), (pair, 1)]) {
            for conflict in pair.conflicts.iter().flatten().filter(|_| pair.sides[1 - side].top.is_none()) {
                found.entry((&*pair.sides[side].name, &*conflict.path)).or_default().push((conflict, side));
            }
        }
        Self(found)
    }

    /// Whether a side of `pair` merges with the default branch where the other conflicts with both.
    fn inherits(&self, pair: &Pair, side: usize, conflict: &Conflict) -> bool {
        let is_covered = |side: usize| {
            let mut with_default = self.0.get(&(&*pair.sides[side].name, &*conflict.path)).into_iter().flatten();
            with_default.any(|other| audience::is_covered_by((conflict, side), *other))
        };
        pair.sides[side].top.is_some() && is_covered(1 - side) && !is_covered(side)
    }
}

fn row(pair: &Pair, conflict: &Conflict, path: &Path, peers: &[Vec<PeerId>; 2]) -> pb::MergeConflict {
    let lines_of = |side: usize| {
        conflict.lines.iter().map(move |place| pb::ConflictLines {
            tree: pair.sides[side].name.clone(),
            first: *place[side].start(),
            last: *place[side].end(),
        })
    };
    let second = peers[1].iter().filter(|peer| !peers[0].contains(peer));
    pb::MergeConflict {
        path: path.to_string_lossy().into(),
        trees: pair.names().into(),
        peers: peers[0].iter().chain(second).map(ToString::to_string).collect(),
        lines: lines_of(0).chain(lines_of(1)).collect(),
        branches: pair.sides.iter().map(|side| side.branch.clone()).collect(),
        kind: conflict.kind.to_string(),
        diff: Some(conflict.excerpt.clone()),
        deleted_on: conflict.deleted_by.map(|side| pair.sides[side].branch.clone()),
    }
}
