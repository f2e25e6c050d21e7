//! Compares files line by line.

use std::{collections::HashSet, ops::Range};

use imara_diff::{Algorithm, Diff, InternedInput};

use crate::domain::changes::Snapshot;

/// A line with its line ending.
pub type Line<'a> = &'a [u8];

/// The punctuation that formatters add, remove and exchange.
const FORMATTING: &[u8] = b",;(){}'\"`\\";

/// One place where two lists of lines differ.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// Splits a file into lines. A missing file has none, and a file that is not text counts as a single line.
pub fn split(file: &Option<Snapshot>) -> Vec<Line<'_>> {
    let Some(file) = file else { return Vec::new() };
    match file.text() {
        Some(text) => text.split_inclusive(|byte| *byte == b'\n').collect(),
        None => vec![&file.version.digest.0],
    }
}

/// Returns the differences in order. At least one equal line lies between two of them.
pub fn diff(old: &[Line], new: &[Line]) -> Vec<Difference> {
    // Most edits touch one place, so the equal start and end are left out before any line is hashed.
    let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let (old, new) = (&old[start..], &new[start..]);
    let end = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    let mut input = InternedInput::default();
    input.update_before(old[..old.len() - end].iter().copied());
    input.update_after(new[..new.len() - end].iter().copied());
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);
    let placed = |lines: Range<u32>| start + lines.start as usize..start + lines.end as usize;
    diff.hunks().map(|hunk| Difference { old: placed(hunk.before), new: placed(hunk.after) }).collect()
}

/// Whether two ranges of lines overlap or have no line between them.
pub fn touch(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start <= b.end && b.start <= a.end
}

fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || *byte == b'_'
}

/// Returns the words and operators in `lines`, without spaces and [`FORMATTING`].
fn tokens<'a>(lines: impl IntoIterator<Item = &'a Line<'a>>) -> impl Iterator<Item = &'a [u8]> {
    let tokens = lines.into_iter().flat_map(|line| line.chunk_by(|a, b| is_word_byte(a) && is_word_byte(b)));
    tokens.filter(|token| !token[0].is_ascii_whitespace() && !FORMATTING.contains(&token[0]))
}

/// Whether `new` differs from `old` only in layout and order, as after a formatter has run.
pub fn is_reformat<'a>(
    old: impl IntoIterator<Item = &'a Line<'a>>,
    new: impl IntoIterator<Item = &'a Line<'a>>,
) -> bool {
    let (mut old, mut new) = (Vec::from_iter(tokens(old)), Vec::from_iter(tokens(new)));
    if old.len() != new.len() {
        return false;
    }
    old.sort_unstable();
    new.sort_unstable();
    old == new
}

pub fn token_set<'a>(lines: &'a [Line<'a>]) -> HashSet<&'a [u8]> {
    tokens(lines).collect()
}

/// Whether more than half of the tokens of `old` are among the `new` ones, or `old` has none.
pub fn resembles(old: &[Line], new: &HashSet<&[u8]>) -> bool {
    let (kept, gone): (Vec<_>, Vec<_>) = tokens(old).partition(|token| new.contains(token));
    gone.is_empty() || kept.len() > gone.len()
}

/// Whether `after` holds `excerpt` more often than `before` does. It is enough that the ASCII letters and digits match,
/// since a formatter may have run, and the tool may have changed quotes or kept another encoding.
pub fn adds_excerpt(before: &[u8], after: &[u8], excerpt: &str) -> bool {
    let letters = |text: &[u8]| Vec::from_iter(text.iter().copied().filter(u8::is_ascii_alphanumeric));
    let adds = |before: &[u8], after: &[u8], part: &[u8]| {
        memchr::memmem::find_iter(after, part).count() > memchr::memmem::find_iter(before, part).count()
    };
    adds(before, after, excerpt.as_bytes()) || adds(&letters(before), &letters(after), &letters(excerpt.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::changes::tests::file;

    #[test]
    fn layout_and_order_are_formatting_and_words_and_operators_are_not() {
        for (old, new, expected) in [
            ("f(a,b)\n", "f(\n    a,\n    b,\n);\n", true),
            ("use b;\nuse a;\n", "use a;\r\nuse b;\r\n", true),
            ("x = 'a'", "x = \"a\"\n", true),
            ("a + b\n", "a - b\n", false),
            ("a b\n", "ab\n", false),
            ("指南\n", "指北\n", false),
        ] {
            assert_eq!(is_reformat(&split(&file(old)), &split(&file(new))), expected, "{old:?} to {new:?}");
        }
    }
}
