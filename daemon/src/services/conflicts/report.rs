//! Turns the compared pairs into the list of conflicts, each with the peers that it concerns.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::Path,
    sync::Arc,
};

use hcc_proto::pb;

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
    /// What was not compared for another reason.
    pub notes: Vec<String>,
}

#[derive(PartialEq)]
pub struct Listed {
    pub row: pb::MergeConflict,
    /// The peers that answer for each side.
    pub peers: [Vec<PeerId>; 2],
    /// Whether one side merely has the file from the default branch, and the conflict with that branch is listed too.
    pub is_inherited: bool,
}

impl Report {
    pub fn of(sides: &Sides, pairs: &[Arc<Pair>], roster: &Roster, now: WallTime) -> Self {
        let mut present = HashMap::<_, Vec<_>>::new();
        for peer in roster.all().filter(|peer| peer.id.is_local() && peer.session().is_some() && peer.is_active(now)) {
            present.entry(peer.worktree.as_deref()).or_default().push(peer.id.clone());
        }
        let (mut report, defaults) = (Self::default(), AgainstDefault::of(pairs));
        report.notes.extend(sides.left_out.iter().map(|(tree, why)| format!("{tree} was not compared: {why}")));
        for pair in pairs {
            let [a, b] = pair.names();
            match &pair.conflicts {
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
                    let owners = Vec::from_iter(BTreeSet::from_iter(owners.filter_map(|it| it.named_peer()).cloned()));
                    audience::peers_of(
                        side,
                        &conflict.path,
                        owners,
                        present.get(&Some(&*side.name)).map_or(&[], Vec::as_slice),
                    )
                });
                let heir = [0, 1].into_iter().find(|side| defaults.inherits(pair, *side, &conflict.path));
                if let Some(side) = heir {
                    peers[side].clear();
                }
                report.conflicts.push(Listed {
                    row: row(pair, conflict, path, &peers),
                    peers,
                    is_inherited: heir.is_some(),
                });
            }
        }
        report.conflicts.sort_by(|a, b| (&a.row.path, &a.row.trees).cmp(&(&b.row.path, &b.row.trees)));
        report.failures.sort();
        report.notes.sort();
        report
    }

    /// Returns the conflicts without the lines' content.
    pub fn rows(&self) -> impl Iterator<Item = pb::MergeConflict> {
        self.conflicts.iter().map(|listed| pb::MergeConflict { diff: None, ..listed.row.clone() })
    }
}

/// How the other sides stand to the default branch.
#[derive(Default)]
struct AgainstDefault<'a> {
    /// Each side's pairs with the default branch, and its place in them.
    pairs: HashMap<&'a str, Vec<(&'a Pair, usize)>>,
    /// The names of the default side and of the other, with the file that conflicts.
    conflicts: HashSet<(&'a str, &'a str, &'a Path)>,
}

impl<'a> AgainstDefault<'a> {
    fn of(pairs: &'a [Arc<Pair>]) -> Self {
        let mut found = Self::default();
        for (pair, place) in pairs.iter().flat_map(|pair| [(pair, 0), (pair, 1)]) {
            let (own, default) = (&pair.sides[place], &pair.sides[1 - place]);
            if default.is_default && !own.is_default {
                found.pairs.entry(&own.name).or_default().push((pair, place));
                let conflicts = pair.conflicts.iter().flatten();
                found.conflicts.extend(conflicts.map(|it| (&*default.name, &*own.name, &*it.path)));
            }
        }
        found
    }

    /// Whether a side of `pair` has `path` unchanged from a default branch with which the other side conflicts.
    fn inherits(&self, pair: &Pair, side: usize, path: &Path) -> bool {
        self.pairs.get(&*pair.sides[side].name).into_iter().flatten().any(|(with_default, place)| {
            let (default, other) = (&with_default.sides[1 - place].name, &pair.sides[1 - side].name);
            !with_default.has_changed(*place, path) && self.conflicts.contains(&(default, other, path))
        })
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
    }
}
