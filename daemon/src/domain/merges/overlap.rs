//! Decides from file names alone whether two sides can conflict, so that most edits need no trial merge.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    path::{Path, PathBuf},
};

use crate::domain::merges::Side;

/// What a side has done to a file since the merge base. With neither flag, it has only modified the file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Touch {
    pub adds: bool,
    pub deletes: bool,
}

/// The files that differ between two commits.
pub type Committed = BTreeMap<PathBuf, Touch>;
/// The files that a side has touched since the merge base, committed or not.
pub type Touched<'a> = BTreeMap<&'a Path, Touch>;

pub fn touched<'a>(side: &'a Side, committed: &'a Committed) -> Touched<'a> {
    let mut all: Touched = committed.iter().map(|(path, touch)| (path.as_path(), *touch)).collect();
    for (path, file) in &side.uncommitted {
        let touch = all.entry(path).or_default();
        touch.adds |= file.is_new;
        touch.deletes |= file.version.is_none();
    }
    all
}

/// The uncommitted files that a trial merge has to include.
#[derive(Debug, PartialEq)]
pub enum Overlap {
    /// The sides cannot conflict.
    None,
    Files(BTreeSet<PathBuf>),
    /// Renames may matter, and any file may be the other end of one.
    All,
}

pub fn overlap(a: &Touched, b: &Touched) -> Overlap {
    let common =
        Vec::from_iter(a.iter().filter_map(|(path, touch)| Some((*path, b.get(path)?.deletes || touch.deletes))));
    let may_be_renamed = common.iter().any(|(_, is_deleted)| *is_deleted);
    if may_be_renamed || [(a, b), (b, a)].iter().any(|(a, b)| has_file_for_folder(a, b) || may_move_folder(a, b)) {
        Overlap::All
    } else if common.is_empty() {
        Overlap::None
    } else {
        Overlap::Files(common.into_iter().map(|(path, _)| path.into()).collect())
    }
}

/// Whether `a` has added a file where `b` has touched something in a folder of that name.
fn has_file_for_folder(a: &Touched, b: &Touched) -> bool {
    let next =
        |path: &Path| Some(b.range::<&Path, _>((Bound::Excluded(&path), Bound::Unbounded)).next()?.0.starts_with(path));
    a.iter().any(|(path, touch)| touch.adds && next(path) == Some(true))
}

/// Whether `a` may have renamed a folder to which `b` has added a file. Git asks where that file belongs.
fn may_move_folder(a: &Touched, b: &Touched) -> bool {
    fn top_folder(path: &Path) -> Option<&std::ffi::OsStr> {
        path.parent()?.iter().next()
    }
    let emptied =
        BTreeSet::from_iter(a.iter().filter(|(_, touch)| touch.deletes).filter_map(|(path, _)| top_folder(path)));
    a.values().any(|touch| touch.adds)
        && b.iter().any(|(path, touch)| touch.adds && top_folder(path).is_some_and(|top| emptied.contains(top)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each side is a list of paths. `+` in front marks an added file, and `-` a deleted one.
    fn of(a: &str, b: &str) -> Overlap {
        fn parse(text: &str) -> Touched<'_> {
            let touch = |word: &str| Touch { adds: word.starts_with('+'), deletes: word.starts_with('-') };
            text.split(' ').map(|word| (Path::new(word.trim_start_matches(['+', '-'])), touch(word))).collect()
        }
        let found = overlap(&parse(a), &parse(b));
        assert_eq!(found, overlap(&parse(b), &parse(a)));
        found
    }

    #[test]
    fn different_files_need_no_merge() {
        assert_eq!(of("src/a +src/new -old", "src/b +src/newer +other"), Overlap::None);
        assert_eq!(of("-src/a", "+src/b"), Overlap::None);
    }

    #[test]
    fn files_that_both_wrote_are_merged_alone() {
        assert_eq!(of("a +b c", "a +b d"), Overlap::Files(["a".into(), "b".into()].into()));
    }

    #[test]
    fn a_possible_rename_or_a_folder_in_the_way_needs_every_file() {
        for (a, b) in [("-a +b", "a"), ("+a", "+a/b +a.txt"), ("-src/a +lib/a", "+src/deep/b")] {
            assert_eq!(of(a, b), Overlap::All, "{a} and {b}");
        }
    }
}
