//! Works out what a commit or an undo of some of a file's changes writes.

use crate::domain::changes::{Owner, Owners, Snapshot, lines, version_of, work::Work};

/// A file's uncommitted changes, divided between the chosen owners and everybody else.
#[derive(Debug)]
pub struct Division {
    /// The committed file with only the chosen owners' changes.
    pub chosen: Option<Snapshot>,
    /// The committed file with only the others' changes.
    pub others: Option<Snapshot>,
}

/// Returns the owners of each hunk, and of the mode.
fn owner_sets(work: &Work) -> impl Iterator<Item = &Owners> {
    work.hunks.iter().map(|hunk| &hunk.owners).chain([&work.mode_owners])
}

/// Returns the others who share a hunk with a chosen owner, so that their lines cannot be told apart.
///
/// A hunk that a chosen peer shares only with its own scripts, such as a linter that fixed it, counts as that peer's.
pub fn sharers(work: &Work, is_chosen: impl Fn(&Owner) -> bool) -> Owners {
    let mut others = Owners::new();
    for owners in owner_sets(work).filter(|owners| owners.iter().any(&is_chosen)) {
        let is_own_script = |owner: &Owner| {
            let is_its_peer = |chosen: &Owner| is_chosen(chosen) && chosen.peer() == owner.peer();
            matches!(owner, Owner::Inferred(_)) && owners.iter().any(is_its_peer)
        };
        others.extend(owners.iter().filter(|owner| !is_chosen(owner) && !is_own_script(owner)).cloned());
    }
    others
}

/// Returns the owners of the hunks in which no chosen owner has a share.
pub fn unshared(work: &Work, is_chosen: impl Fn(&Owner) -> bool) -> Owners {
    owner_sets(work).filter(|owners| !owners.iter().any(&is_chosen)).flatten().cloned().collect()
}

/// Divides a file's changes. A shared hunk goes with the chosen owners.
pub fn divide(
    work: &Work,
    committed: &Option<Snapshot>,
    current: &Option<Snapshot>,
    is_chosen: impl Fn(&Owner) -> bool,
) -> Division {
    let (old, new) = (lines::split(committed), lines::split(current));
    let hunks = work.hunks_for(&old, &new);
    let has_chosen = |owners: &Owners| owners.iter().any(&is_chosen);
    let with_changes_of = |chosen: bool| {
        let taken: Vec<_> = hunks.iter().filter(|hunk| has_chosen(&hunk.owners) == chosen).collect();
        let with_mode = if has_chosen(&work.mode_owners) == chosen { current } else { committed };
        let mut file = if hunks.is_empty() {
            with_mode.clone()
        } else if taken.len() == hunks.len() {
            current.clone()
        } else if taken.is_empty() {
            committed.clone()
        } else {
            let (mut text, mut end) = (Vec::<lines::Line>::new(), 0);
            for hunk in taken {
                text.extend(&old[end..hunk.committed.start]);
                text.extend(&new[hunk.current.clone()]);
                end = hunk.committed.end;
            }
            text.extend(&old[end..]);
            current.as_ref().map(|current| Snapshot::new(text.concat(), current.version.mode))
        };
        if let (Some(file), Some(with_mode), false) = (&mut file, with_mode, work.mode_owners.is_empty()) {
            file.version.mode = with_mode.version.mode;
        }
        file
    };
    Division { chosen: with_changes_of(true), others: with_changes_of(false) }
}

/// A later change is in the way of an undo.
#[derive(Debug, PartialEq)]
pub struct Conflict;

/// Returns `current` without the change from `before` to `after`, by a three-way merge.
pub fn revert(
    before: &Option<Snapshot>,
    after: &Option<Snapshot>,
    current: &Option<Snapshot>,
) -> Result<Option<Snapshot>, Conflict> {
    if version_of(current) == version_of(after) {
        return Ok(before.clone());
    }
    if version_of(current) == version_of(before) {
        return Ok(current.clone());
    }
    let (Some(before), Some(after), Some(current)) = (before, after, current) else { return Err(Conflict) };
    let mut reverted = if before.version.digest == after.version.digest {
        current.clone()
    } else if current.version.digest == after.version.digest {
        before.clone()
    } else {
        let (Some(old), Some(new), Some(now)) = (before.text(), after.text(), current.text()) else {
            return Err(Conflict);
        };
        Snapshot::new(diffy::merge_bytes(new, now, old).map_err(|_| Conflict)?, current.version.mode)
    };
    let changed_the_mode = before.version.git_mode() != after.version.git_mode();
    reverted.version.mode = if changed_the_mode { before.version.mode } else { current.version.mode };
    Ok(Some(reverted))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::changes::{
        REGULAR,
        tests::{file, named},
        work::tests::Tracked,
    };

    fn executable(text: &str) -> Option<Snapshot> {
        Some(Snapshot::new(text.into(), REGULAR | 0o755))
    }

    fn is_a(owner: &Owner) -> bool {
        *owner == named("a")
    }

    #[test]
    fn lines_and_the_mode_go_with_their_owners() {
        let mut tracked = Tracked::new(file("1\r\n2\r\n3"));
        tracked.change(named("a"), file("a\r\n2\r\n3"));
        tracked.change(named("b"), executable("a\r\n2\r\n3\r\nb"));
        let Division { chosen, others } = divide(&tracked.work, &tracked.committed, &tracked.current, is_a);
        assert_eq!(version_of(&chosen), version_of(&file("a\r\n2\r\n3")));
        assert_eq!(version_of(&others), version_of(&executable("1\r\n2\r\n3\r\nb")));
    }

    #[test]
    fn a_shared_hunk_is_divided_only_from_the_peers_own_script() {
        for (second, is_refused) in [(named("b"), true), (Owner::Outside, true), (Owner::Inferred("a".into()), false)] {
            let mut tracked = Tracked::new(None);
            tracked.change(named("a"), file("a\n"));
            tracked.change(second.clone(), file("a\nmore\n"));
            assert_eq!(sharers(&tracked.work, is_a), Owners::from_iter(is_refused.then_some(second)));
        }
    }

    #[test]
    fn a_revert_keeps_later_changes_or_conflicts() {
        let (before, after) = (file("1\n2\n3\n"), file("a\n2\n3\n"));
        let reverted = |current| revert(&before, &after, &current).map(|file| version_of(&file));
        assert_eq!(reverted(executable("a\n2\nb")), Ok(version_of(&executable("1\n2\nb"))));
        assert_eq!(reverted(before.clone()), Ok(version_of(&before)));
        for current in [file("b\n2\n3\n"), file("a\n2\n3\n\0"), None] {
            assert_eq!(reverted(current), Err(Conflict));
        }
    }
}
