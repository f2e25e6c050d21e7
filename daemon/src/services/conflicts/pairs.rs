//! Compares each two sides, and keeps the result for as long as neither changes.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::{StreamExt, stream};
use hcc_proto::{Code, Result};

use crate::{
    domain::merges::{
        Conflict, Side,
        overlap::{self, Committed, Overlap},
    },
    host::trial_merge::Scratch,
    record::wait_for,
    services::conflicts::sides::Sides,
};

/// The most runs of git at once.
const AT_ONCE: usize = 4;

/// Two sides that have been compared.
pub struct Pair {
    pub sides: [Arc<Side>; 2],
    /// What each has committed since their merge base. This is `None` if they have no common history.
    pub committed: Option<[Arc<Committed>; 2]>,
    pub conflicts: Result<Vec<Conflict>>,
}

impl Pair {
    pub fn names(&self) -> [String; 2] {
        self.sides.each_ref().map(|side| side.name.clone())
    }

    /// Whether a file was being changed, so that the next check may succeed.
    pub fn was_disturbed(&self) -> bool {
        self.conflicts.as_ref().is_err_and(|failure| failure.code == Code::Busy)
    }

    fn commits(&self) -> [&str; 2] {
        self.sides.each_ref().map(|side| side.commit.as_str())
    }
}

/// The temporary repository of one check. It is made only if git has to be asked.
struct Workspace<'a> {
    parent: &'a Path,
    sides: &'a Sides,
    scratch: Option<Scratch>,
    /// The answers of this check so far, by the old and the new commit.
    changed: HashMap<[String; 2], Arc<Committed>>,
}

impl Workspace<'_> {
    fn scratch(&mut self) -> Result<&Scratch> {
        let scratch = match self.scratch.take() {
            Some(scratch) => scratch,
            None => wait_for(Scratch::new(self.parent, &self.sides.git_dirs, &self.sides.all[0].commit))?,
        };
        Ok(self.scratch.insert(scratch))
    }

    /// Returns what each of two commits has changed since their merge bases, if they have any.
    fn committed(&mut self, commits: [&str; 2]) -> Result<Option<[Arc<Committed>; 2]>> {
        if commits[0] == commits[1] {
            return Ok(Some(Default::default()));
        }
        let bases = wait_for(self.scratch()?.merge_bases(commits))?;
        if bases.is_empty() {
            return Ok(None);
        }
        Ok(Some([self.changed_since(&bases, commits[0])?, self.changed_since(&bases, commits[1])?]))
    }

    fn changed_since(&mut self, bases: &[String], commit: &str) -> Result<Arc<Committed>> {
        let key = [bases.concat(), commit.into()];
        if let Some(known) = self.changed.get(&key) {
            return Ok(known.clone());
        }
        let mut changed = Committed::new();
        for base in bases.iter().filter(|base| *base != commit) {
            for (path, touch) in wait_for(self.scratch()?.changed_between(base, commit))? {
                let all = changed.entry(path).or_default();
                (all.adds, all.deletes) = (all.adds || touch.adds, all.deletes || touch.deletes);
            }
        }
        Ok(self.changed.entry(key).or_insert(changed.into()).clone())
    }
}

/// Compares all sides that can be merged. `earlier` is the result of the last check, and `parent` the folder for the
/// temporary repository. It blocks.
pub fn compare(sides: &Sides, earlier: &[Arc<Pair>], parent: &Path) -> Vec<Arc<Pair>> {
    let mut workspace = Workspace { parent, sides, scratch: None, changed: HashMap::new() };
    let undisturbed = earlier.iter().filter(|pair| !pair.was_disturbed());
    let by_sides: HashMap<_, _> = undisturbed.map(|pair| (pair.sides.each_ref().map(Arc::as_ptr), pair)).collect();
    let answered = earlier.iter().filter(|pair| pair.conflicts.is_ok() || pair.committed.is_some());
    let mut by_commits: HashMap<_, _> = answered.map(|pair| (pair.commits(), pair.committed.clone())).collect();
    let (mut pairs, mut to_merge, mut needed) = (Vec::new(), Vec::new(), BTreeMap::<usize, BTreeSet<PathBuf>>::new());
    let count = sides.all.len();
    for numbers in (0..count).flat_map(|a| (a + 1..count).map(move |b| [a, b])) {
        let both = numbers.map(|number| &sides.all[number]);
        if both.iter().all(|side| side.top.is_none()) {
            continue;
        }
        if let Some(&pair) = by_sides.get(&both.map(Arc::as_ptr)) {
            pairs.push(pair.clone());
            continue;
        }
        let (commits, mut pair) = (
            both.map(|side| side.commit.as_str()),
            Pair { sides: both.map(Arc::clone), committed: None, conflicts: Ok(Vec::new()) },
        );
        match by_commits.get(&commits).cloned().map_or_else(|| workspace.committed(commits), Ok) {
            Ok(committed) => pair.committed = by_commits.entry(commits).or_insert(committed).clone(),
            Err(failure) => pair.conflicts = Err(failure),
        }
        let touched = |committed: &[Arc<Committed>; 2]| {
            overlap::overlap(&overlap::touched(both[0], &committed[0]), &overlap::touched(both[1], &committed[1]))
        };
        let overlap = pair.committed.as_ref().map_or(Overlap::None, touched);
        if overlap == Overlap::None {
            pairs.push(pair.into());
            continue;
        }
        for number in numbers {
            let is_needed = |path: &&PathBuf| !matches!(&overlap, Overlap::Files(files) if !files.contains(*path));
            needed.entry(number).or_default().extend(sides.all[number].uncommitted.keys().filter(is_needed).cloned());
        }
        to_merge.push((numbers, pair));
    }
    if !to_merge.is_empty() {
        let outcomes = workspace.scratch().and_then(|scratch| wait_for(merge(scratch, sides, &needed, &to_merge)));
        let outcomes = outcomes.unwrap_or_else(|failure| vec![Err(failure); to_merge.len()]);
        pairs
            .extend(to_merge.into_iter().zip(outcomes).map(|((_, pair), conflicts)| Pair { conflicts, ..pair }.into()));
    }
    pairs
}

/// Commits the `needed` files of each side, and merges the pairs. A side that cannot be read fails only its own pairs.
async fn merge(
    scratch: &Scratch,
    sides: &Sides,
    needed: &BTreeMap<usize, BTreeSet<PathBuf>>,
    pairs: &[([usize; 2], Pair)],
) -> Result<Vec<Result<Vec<Conflict>>>> {
    let staging = needed.iter().map(|(number, files)| async {
        (*number, scratch.stage(*number, &sides.all[*number], files.iter().map(PathBuf::as_path).collect()).await)
    });
    let staged: BTreeMap<_, _> = stream::iter(staging).buffered(AT_ONCE).collect().await;
    scratch.commit(staged.values().flatten().flatten().copied().collect()).await?;
    let merging = pairs.iter().map(|(numbers, pair)| async {
        match numbers.iter().find_map(|number| staged[number].as_ref().err()) {
            Some(failure) => Err(failure.clone()),
            None => scratch.merge(*numbers, pair.sides.each_ref().map(Arc::as_ref)).await,
        }
    });
    Ok(stream::iter(merging).buffered(AT_ONCE).collect().await)
}
