//! Tracks whose each uncommitted part of a file is.
//!
//! A file's [`Work`] is its diff against the last commit, with owners for each hunk. As in a git merge, changes with no
//! unchanged line between them cannot be told apart, so they become one hunk with several owners.

use std::{
    cell::LazyCell,
    collections::{BTreeSet, HashSet},
    ops::Range,
};

use serde::{Deserialize, Serialize};

use crate::domain::{
    changes::{
        Owner, Owners, Snapshot, lines,
        lines::{Difference, Line, touch},
    },
    ids::PeerId,
    secret::Digest,
};

/// One place where a file differs from the last commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hunk {
    pub committed: Range<usize>,
    pub current: Range<usize>,
    pub owners: Owners,
}

/// The uncommitted changes of one file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub hunks: Vec<Hunk>,
    /// Who made a difference that no hunk shows: a new mode, or an empty file that was added or deleted.
    pub mode_owners: Owners,
    /// The numbers of lines in the committed and the current file.
    lengths: (usize, usize),
}

/// A change of one file, for [`Work::after`].
pub struct Step<'a> {
    pub committed: &'a Option<Snapshot>,
    pub before: &'a Option<Snapshot>,
    pub after: &'a Option<Snapshot>,
    pub authors: &'a Owners,
    /// Whether the authors knowingly edited what was there. Earlier owners then share the new lines. Otherwise they
    /// keep a share only if much of their text is left.
    pub is_deliberate: bool,
    /// Looks up who owned a hunk before it was changed or removed. A hunk that comes back goes to them again.
    pub former_owners: &'a dyn Fn(Digest) -> Option<Owners>,
}

/// What one change did to a file's work.
#[derive(Debug, Default)]
pub struct Outcome {
    pub work: Work,
    pub added: usize,
    pub removed: usize,
    /// Whether the change only reformatted the file.
    pub is_reformat: bool,
    /// The owners of the uncommitted lines that the change removed.
    pub lost: Owners,
    /// The hunks that were changed or removed, each as a fingerprint with its owners.
    pub replaced: Vec<(Digest, Owners)>,
}

/// The three states of a file, split into lines.
struct Texts<'a> {
    committed: Vec<Line<'a>>,
    before: Vec<Line<'a>>,
    after: Vec<Line<'a>>,
}

/// A run of hunks and edits that touch one another, with the lines that it covers.
struct Region<'a> {
    hunks: &'a [Hunk],
    edits: &'a [Difference],
    committed: Range<usize>,
    before: Range<usize>,
    after: Range<usize>,
}

impl Work {
    /// Returns everybody who has a share in the file's uncommitted changes.
    pub fn owners(&self) -> impl Iterator<Item = &Owner> {
        self.hunks.iter().flat_map(|hunk| &hunk.owners).chain(&self.mode_owners)
    }

    /// Whether some of the changes are the work of `peer`.
    pub fn is_partly_by(&self, peer: &PeerId) -> bool {
        self.owners().any(|owner| owner.named_peer() == Some(peer))
    }

    /// Gives the work of the owners that `is_giver` selects to `heir`.
    pub fn pass_on(&mut self, is_giver: impl Fn(&Owner) -> bool, heir: &Owner) {
        for owners in self.hunks.iter_mut().map(|hunk| &mut hunk.owners).chain([&mut self.mode_owners]) {
            *owners = owners.iter().map(|owner| if is_giver(owner) { heir } else { owner }).cloned().collect();
        }
    }

    /// Returns the hunks for these two texts. If a content is no longer stored, the line numbers mean nothing, and the
    /// whole file is one hunk that all owners share.
    pub fn hunks_for(&self, committed: &[Line], current: &[Line]) -> Vec<Hunk> {
        let fits =
            if self.hunks.is_empty() { committed == current } else { self.lengths == (committed.len(), current.len()) };
        if fits {
            return self.hunks.clone();
        }
        vec![Hunk {
            committed: 0..committed.len(),
            current: 0..current.len(),
            owners: self.owners().cloned().collect(),
        }]
    }

    /// Returns the work after one more change.
    pub fn after(&self, step: &Step) -> Outcome {
        let texts = Texts {
            committed: lines::split(step.committed),
            before: lines::split(step.before),
            after: lines::split(step.after),
        };
        let (hunks, edits) =
            (self.hunks_for(&texts.committed, &texts.before), lines::diff(&texts.before, &texts.after));
        let removed = || edits.iter().flat_map(|edit| &texts.before[edit.old.clone()]);
        let added = || edits.iter().flat_map(|edit| &texts.after[edit.new.clone()]);
        let both_exist = step.before.is_some() && step.after.is_some();
        let mut outcome = Outcome {
            added: added().count(),
            removed: removed().count(),
            is_reformat: both_exist && !edits.is_empty() && lines::is_reformat(removed(), added()),
            ..Outcome::default()
        };
        let written: HashSet<_> = added().map(|line| line.trim_ascii()).collect();
        for region in regions(&hunks, &edits) {
            region.rewrite(step, &texts, &written, &mut outcome);
        }
        if texts.committed == texts.after {
            outcome.work.hunks.clear();
        }
        outcome.work.lengths = (texts.committed.len(), texts.after.len());

        let mode_has_changed = mode_of(step.before) != mode_of(step.after);
        if mode_has_changed && !self.mode_owners.is_empty() {
            outcome.replaced.push((mode_fingerprint(step.committed, step.before), self.mode_owners.clone()));
            outcome.lost.extend(self.mode_owners.iter().cloned());
        }
        if outcome.work.needs_mode_owners(step.committed, step.after) {
            let kept = Some(self.mode_owners.clone()).filter(|owners| !mode_has_changed && !owners.is_empty());
            let former = || (step.former_owners)(mode_fingerprint(step.committed, step.after));
            outcome.work.mode_owners = kept.or_else(former).unwrap_or_else(|| step.authors.clone());
        }
        outcome
    }

    /// Returns each hunk's fingerprint with its owners.
    pub fn fingerprints(&self, committed: &Option<Snapshot>, current: &Option<Snapshot>) -> Vec<(Digest, Owners)> {
        let (old, new) = (lines::split(committed), lines::split(current));
        let hunks = self.hunks_for(&old, &new).into_iter();
        hunks.map(|hunk| (fingerprint(&old[hunk.committed], &new[hunk.current]), hunk.owners)).collect()
    }

    /// Returns the work as it stands against another commit. Each hunk keeps the owners of its lines. One that was
    /// committed until now, as before `git reset --soft`, goes to its `former_owners`, or else to `otherwise`.
    pub fn against(
        &self,
        committed: &Option<Snapshot>,
        current: &Option<Snapshot>,
        former_owners: &dyn Fn(Digest) -> Option<Owners>,
        otherwise: &Owners,
    ) -> Self {
        let (committed_lines, current_lines) = (lines::split(committed), lines::split(current));
        let or_otherwise = |owners: Owners| if owners.is_empty() { otherwise.clone() } else { owners };
        let mut earlier = &self.hunks[..];
        let hunk = |Difference { old, new }: Difference| {
            let mut sources = earlier;
            if self.lengths.1 == current_lines.len() {
                earlier = &earlier[earlier.partition_point(|hunk| hunk.current.end < new.start)..];
                sources = &earlier[..earlier.partition_point(|hunk| touch(&hunk.current, &new))];
            }
            let mut owners = owners_of(sources);
            if owners.is_empty() {
                owners = former_owners(fingerprint(&committed_lines[old.clone()], &current_lines[new.clone()]))
                    .unwrap_or_default();
            }
            Hunk { committed: old, current: new, owners: or_otherwise(owners) }
        };
        let mut work = Self {
            hunks: lines::diff(&committed_lines, &current_lines).into_iter().map(hunk).collect(),
            mode_owners: Owners::new(),
            lengths: (committed_lines.len(), current_lines.len()),
        };
        if work.needs_mode_owners(committed, current) {
            work.mode_owners = or_otherwise(self.mode_owners.clone());
        }
        work
    }

    fn needs_mode_owners(&self, committed: &Option<Snapshot>, current: &Option<Snapshot>) -> bool {
        let both_exist = committed.is_some() && current.is_some();
        mode_of(committed) != mode_of(current) && (both_exist || self.hunks.is_empty())
    }
}

fn mode_of(file: &Option<Snapshot>) -> Option<u32> {
    file.as_ref().map(|file| file.version.git_mode())
}

fn owners_of<'a>(hunks: impl IntoIterator<Item = &'a Hunk>) -> Owners {
    hunks.into_iter().flat_map(|hunk| &hunk.owners).cloned().collect()
}

/// Identifies a hunk by its text, wherever it is in the file.
fn fingerprint(committed: &[Line], current: &[Line]) -> Digest {
    Digest::of(&[committed.concat(), current.concat()].join(&0))
}

fn mode_fingerprint(committed: &Option<Snapshot>, current: &Option<Snapshot>) -> Digest {
    Digest::of(format!("{:?} {:?}", mode_of(committed), mode_of(current)).as_bytes())
}

/// Groups the hunks and the edits that touch. Both lists have line numbers of the file before the edits.
fn regions<'a>(mut hunks: &'a [Hunk], mut edits: &'a [Difference]) -> Vec<Region<'a>> {
    let mut regions = Vec::new();
    // These are the line numbers in each of the three texts at which the previous region ended.
    let (mut before_end, mut committed_end, mut after_end) = (0, 0, 0);
    loop {
        let starts = hunks.first().map(|hunk| hunk.current.start).into_iter();
        let Some(start) = starts.chain(edits.first().map(|edit| edit.old.start)).min() else { return regions };
        let (mut end, mut hunk_count, mut edit_count) = (start, 0, 0);
        loop {
            if let Some(hunk) = hunks.get(hunk_count).filter(|hunk| hunk.current.start <= end) {
                end = end.max(hunk.current.end);
                hunk_count += 1;
            } else if let Some(edit) = edits.get(edit_count).filter(|edit| edit.old.start <= end) {
                end = end.max(edit.old.end);
                edit_count += 1;
            } else {
                break;
            }
        }
        let (own_hunks, own_edits) = (&hunks[..hunk_count], &edits[..edit_count]);
        let (committed_start, after_start) = (committed_end + start - before_end, after_end + start - before_end);
        let unchanged = end - start;
        committed_end =
            own_hunks.last().map_or(committed_start + unchanged, |it| it.committed.end + end - it.current.end);
        after_end = own_edits.last().map_or(after_start + unchanged, |edit| edit.new.end + end - edit.old.end);
        before_end = end;
        regions.push(Region {
            hunks: own_hunks,
            edits: own_edits,
            committed: committed_start..committed_end,
            before: start..end,
            after: after_start..after_end,
        });
        hunks = &hunks[hunk_count..];
        edits = &edits[edit_count..];
    }
}

impl Region<'_> {
    /// Returns the index of the hunk that a line was in before the change, or `None` for a committed line.
    fn hunk_at(&self, line: usize) -> Option<usize> {
        let index = self.hunks.partition_point(|hunk| hunk.current.end <= line);
        self.hunks.get(index).filter(|hunk| hunk.current.contains(&line)).map(|_| index)
    }

    /// Returns, for each of the region's lines after the change, the index of the hunk that it was in before. That is
    /// `None` for a committed line and for a new one.
    fn origins(&self) -> Vec<Option<usize>> {
        let hunk_at = |line| self.hunk_at(line);
        let (mut origins, mut line) = (Vec::new(), self.before.start);
        for edit in self.edits {
            origins.extend((line..edit.old.start).map(hunk_at).chain(edit.new.clone().map(|_| None)));
            line = edit.old.end;
        }
        origins.extend((line..self.before.end).map(hunk_at));
        origins
    }

    /// Adds the region's hunks after the change to `outcome`, and notes what became of its earlier ones. `written` has
    /// the lines that the change added anywhere in the file.
    fn rewrite(&self, step: &Step, texts: &Texts, written: &HashSet<Line>, outcome: &mut Outcome) {
        if let ([hunk], []) = (self.hunks, self.edits) {
            outcome.work.hunks.push(Hunk { current: self.after.clone(), ..hunk.clone() });
            return;
        }
        let (committed, after) = (&texts.committed[self.committed.clone()], &texts.after[self.after.clone()]);
        let removed = self.edits.iter().flat_map(|edit| &texts.before[edit.old.clone()]);
        let added = self.edits.iter().flat_map(|edit| &texts.after[edit.new.clone()]);
        let is_reformat = outcome.is_reformat || (step.after.is_some() && lines::is_reformat(removed, added));
        let shifted = |lines: Range<usize>, by: &Range<usize>| by.start + lines.start..by.start + lines.end;
        let text_of = |hunk: &Hunk| &texts.before[hunk.current.clone()];

        // An earlier hunk's owners lose their share if an unforeseen change has left little of their text.
        let tokens = LazyCell::new(|| lines::token_set(after));
        let keeps_share = |hunk: &Hunk| {
            step.is_deliberate
                || is_reformat
                || hunk.owners.iter().all(|owner| step.authors.iter().any(|it| it.peer() == owner.peer()))
                || lines::resembles(text_of(hunk), &tokens)
        };
        let (shares, origins) = (Vec::from_iter(self.hunks.iter().map(keeps_share)), self.origins());

        // A script that only reformats gets no share. But a person or an agent that indents a committed line may
        // mean something by it, and that must not go with the work beside it.
        let is_by_hand = step.is_deliberate || step.authors.contains(&Owner::Outside);
        let gives_share = |edit: &Difference| {
            !is_reformat || (is_by_hand && edit.old.clone().any(|line| self.hunk_at(line).is_none()))
        };

        let first_new = outcome.work.hunks.len();
        let mut is_intact = vec![false; self.hunks.len()];
        for Difference { old, new } in lines::diff(committed, after) {
            let survivors = BTreeSet::from_iter(origins[new.clone()].iter().flatten().copied());
            let (old, new) = (shifted(old, &self.committed), shifted(new, &self.after));
            let text = &texts.after[new.clone()];
            let first = self.hunks.partition_point(|hunk| hunk.committed.end < old.start);
            let count = self.hunks[first..].partition_point(|hunk| touch(&hunk.committed, &old));
            let owners = match &self.hunks[first..first + count] {
                [same] if same.committed == old && text_of(same) == text => {
                    is_intact[first] = true;
                    same.owners.clone()
                }
                _ => (step.former_owners)(fingerprint(&texts.committed[old.clone()], text)).unwrap_or_else(|| {
                    let sources = (first..first + count).filter(|index| shares[*index]).chain(survivors);
                    let mut owners = owners_of(sources.map(|index| &self.hunks[index]));
                    let later = &self.edits[self.edits.partition_point(|edit| edit.new.end < new.start)..];
                    let mut edits = later.iter().take_while(|edit| touch(&edit.new, &new));
                    if owners.is_empty() || edits.any(gives_share) {
                        owners.extend(step.authors.iter().cloned());
                    }
                    owners
                }),
            };
            outcome.work.hunks.push(Hunk { committed: old, current: new, owners });
        }

        let rewritten = &outcome.work.hunks[first_new..];
        for (hunk, _) in self.hunks.iter().zip(is_intact).filter(|(_, is_intact)| !is_intact) {
            let committed = &texts.committed[hunk.committed.clone()];
            outcome.replaced.push((fingerprint(committed, text_of(hunk)), hunk.owners.clone()));
            let is_gone = |line: &Line| !line.trim_ascii().is_empty() && !written.contains(line.trim_ascii());
            let edits = &self.edits[self.edits.partition_point(|edit| edit.old.end <= hunk.current.start)..];
            let mut removed = edits.iter().take_while(|edit| edit.old.start < hunk.current.end).flat_map(|edit| {
                &texts.before[edit.old.start.max(hunk.current.start)..edit.old.end.min(hunk.current.end)]
            });
            let next = rewritten.get(rewritten.partition_point(|new| new.committed.end < hunk.committed.start));
            let is_reverted = !next.is_some_and(|new| touch(&new.committed, &hunk.committed));
            if !is_reformat && (removed.any(is_gone) || (hunk.current.is_empty() && is_reverted)) {
                outcome.lost.extend(hunk.owners.iter().cloned());
            }
        }
    }
}

#[cfg(test)]
pub mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;

    use super::*;
    use crate::domain::changes::tests::{file, named};

    /// One file with its work, to which a test applies changes.
    pub struct Tracked {
        pub committed: Option<Snapshot>,
        pub current: Option<Snapshot>,
        pub work: Work,
        former: HashMap<Digest, Owners>,
    }

    impl Tracked {
        pub fn new(committed: Option<Snapshot>) -> Self {
            Self { current: committed.clone(), committed, work: Work::default(), former: HashMap::new() }
        }

        /// Applies a change, and returns who lost lines by it.
        pub fn change(&mut self, author: Owner, after: Option<Snapshot>) -> Vec<Owner> {
            let is_deliberate = author.named_peer().is_some();
            let outcome = self.work.after(&Step {
                committed: &self.committed,
                before: &self.current,
                after: &after,
                authors: &Owners::from([author]),
                is_deliberate,
                former_owners: &|hunk| self.former.get(&hunk).filter(|_| !is_deliberate).cloned(),
            });
            self.former.extend(outcome.replaced);
            self.work = outcome.work;
            self.current = after;
            Vec::from_iter(outcome.lost)
        }

        fn owners(&self) -> Vec<Vec<Owner>> {
            self.work.hunks.iter().map(|hunk| hunk.owners.iter().cloned().collect()).collect()
        }
    }

    fn edited_by_a_and_b() -> Tracked {
        let mut tracked = Tracked::new(file("1\n2\n3\n4\n5\n"));
        tracked.change(named("a"), file("1\nf(x,y)\n3\n4\n5\n"));
        tracked.change(named("b"), file("1\nf(x,y)\n3\n4\n5\nby b\n"));
        tracked
    }

    fn script_of(peer: &str) -> Owner {
        Owner::Inferred(peer.into())
    }

    #[test]
    fn separate_hunks_keep_their_owners_and_touching_ones_are_shared() {
        let mut tracked = edited_by_a_and_b();
        assert_eq!(tracked.owners(), [[named("a")], [named("b")]]);
        assert_eq!(tracked.change(named("b"), file("1\nf(x,y)\nthree\n4\n5\nby b\n")), []);
        assert_eq!(tracked.owners(), [vec![named("a"), named("b")], vec![named("b")]]);
    }

    #[test]
    fn reformatted_lines_keep_their_owner() {
        let mut tracked = edited_by_a_and_b();
        assert_eq!(tracked.change(script_of("c"), file("1\nf(\n  x,\n  y,\n)\n3\n  4\n5\nby  b\n")), []);
        assert_eq!(tracked.owners(), [[named("a")], [script_of("c")], [named("b")]]);
    }

    #[test]
    fn whoever_respaces_a_committed_line_by_hand_shares_the_hunk_that_it_touches() {
        let (indented, crlf, own_line) = ("1\nx\n  3\n", "1\r\nx\r\n3\r\n", "1\n  x\n3\n");
        for (author, is_by_hand) in [(Owner::Outside, true), (named("b"), true), (script_of("b"), false)] {
            for text in [indented, crlf, own_line] {
                let mut tracked = Tracked::new(file("1\n2\n3\n"));
                tracked.change(named("a"), file("1\nx\n3\n"));
                assert_eq!(tracked.change(author.clone(), file(text)), []);
                let sharer = (is_by_hand && text != own_line).then(|| author.clone());
                assert_eq!(tracked.owners(), [Vec::from_iter([named("a")].into_iter().chain(sharer))], "{text:?}");
            }
        }
    }

    #[test]
    fn lines_that_a_script_destroyed_are_their_owners_again_when_they_come_back() {
        for wreck in [file("1\n2\n3\n4\n5\n"), file("other text\n"), None] {
            let mut tracked = edited_by_a_and_b();
            let earlier = tracked.current.clone();
            assert_eq!(tracked.change(script_of("c"), wreck), [named("a"), named("b")]);
            assert!(tracked.work.owners().all(|owner| *owner == script_of("c")));
            tracked.change(Owner::Outside, earlier);
            assert_eq!(tracked.owners(), [[named("a")], [named("b")]]);
        }
    }

    #[test]
    fn a_reverted_deletion_and_a_deleted_empty_file_are_losses() {
        for (committed, edited) in [(file("1\n2\n"), file("1\n")), (None, file(""))] {
            let mut tracked = Tracked::new(committed.clone());
            tracked.change(named("a"), edited);
            assert_eq!(tracked.change(script_of("b"), committed), [named("a")]);
            assert_eq!(tracked.work.owners().count(), 0);
        }
    }

    #[test]
    fn a_content_that_is_no_longer_stored_makes_the_file_one_hunk() {
        for (committed, edited) in [(None, file("")), (file("1\n2\n3\n"), file("a\n2\n3\n"))] {
            let mut tracked = Tracked::new(committed);
            tracked.change(named("a"), edited);
            tracked.current.iter_mut().for_each(|file| file.bytes = None);
            tracked.change(named("b"), file("a\n2\nb\n"));
            assert!(tracked.owners().iter().all(|owners| owners.contains(&named("a"))), "{:?}", tracked.work);
        }
    }

    #[test]
    fn a_commit_of_one_hunk_leaves_the_other_with_its_owner() {
        let tracked = edited_by_a_and_b();
        let left =
            tracked.work.against(&file("1\nf(x,y)\n3\n4\n5\n"), &tracked.current, &|_| None, &[Owner::Outside].into());
        assert_eq!(left.hunks, [Hunk { committed: 5..5, current: 5..6, owners: [named("b")].into() }]);
    }

    proptest! {
        #![proptest_config(crate::domain::seeded(5000))]

        /// Each edit removes some lines, and adds common lines and one that names its author.
        #[test]
        fn the_hunks_give_the_file_and_each_line_is_in_a_hunk_of_its_author(
            start in prop::collection::vec("[xy}]\n", 0..12),
            edits in prop::collection::vec((0..3usize, 0..14usize, 0..3usize, prop::collection::vec("[xy}]\n", 0..3)), 1..8),
        ) {
            let (mut tracked, mut text) = (Tracked::new(file(&start.concat())), start.clone());
            for (number, (author, at, removed, mut added)) in edits.into_iter().enumerate() {
                let at = at.min(text.len());
                added.insert(0, format!("by {author} n{number}\n"));
                text.splice(at..text.len().min(at + removed), added);
                tracked.change(named(&author.to_string()), file(&text.concat()));

                let mut rebuilt = start.clone();
                for hunk in tracked.work.hunks.iter().rev() {
                    rebuilt.splice(hunk.committed.clone(), text[hunk.current.clone()].iter().cloned());
                    for line in text[hunk.current.clone()].iter().filter(|line| line.starts_with("by")) {
                        prop_assert!(hunk.owners.contains(&named(&line[3..4])), "{line} in {hunk:?}");
                    }
                }
                prop_assert_eq!(&rebuilt, &text);
                prop_assert!(tracked.work.hunks.windows(2).all(|pair| !touch(&pair[0].current, &pair[1].current)));
            }
        }
    }
}
