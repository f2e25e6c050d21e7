//! Reads the conflict markers in a merged file.

use std::ops::{Range, RangeInclusive};

use hcc_proto::text;

use crate::domain::changes::lines::{self, Line};

/// The start of the names that a trial merge gives its sides. It tells git's markers from any that a file holds.
pub const LABEL: &str = "hcc-merge-side-";
const EXCERPT_BYTES: usize = 16 << 10;
const MOST_PLACES: usize = 100;

/// The numbers of the three marker lines of one conflict, from 0.
struct Markers {
    start: usize,
    middle: usize,
    end: usize,
}

impl Markers {
    fn side(&self, side: usize) -> Range<usize> {
        if side == 0 { self.start + 1..self.middle } else { self.middle + 1..self.end }
    }
}

/// Returns the length of the marker at the start of `line`, if our label follows it.
fn labelled(line: Line, sign: u8) -> Option<usize> {
    let length = line.iter().take_while(|byte| **byte == sign).count();
    (length > 0 && line[length..].strip_prefix(b" ")?.starts_with(LABEL.as_bytes())).then_some(length)
}

fn find(merged: &[Line]) -> Vec<Markers> {
    let (mut found, mut open, mut middle) = (Vec::new(), None, None);
    for (number, line) in merged.iter().enumerate() {
        match open {
            None => open = labelled(line, b'<').map(|length| (number, length)),
            Some((_, length)) if middle.is_none() => {
                let line = line.trim_ascii_end();
                middle = (line.len() == length && line.iter().all(|byte| *byte == b'=')).then_some(number);
            }
            Some((start, length)) if labelled(line, b'>') == Some(length) => {
                found.extend(middle.take().map(|middle| Markers { start, middle, end: number }));
                open = None;
            }
            Some(_) => {}
        }
    }
    found
}

/// Returns where each conflict is in one side's own file. The merged file has other line numbers, since it also holds
/// the other side's changes.
fn lines_in(merged: &[Line], conflicts: &[Markers], side: usize, own: &[Line]) -> Vec<RangeInclusive<u32>> {
    let (mut resolved, mut places, mut copied) = (Vec::new(), Vec::new(), 0);
    for markers in conflicts {
        resolved.extend(&merged[copied..markers.start]);
        places.push(resolved.len()..resolved.len() + markers.side(side).len());
        resolved.extend(&merged[markers.side(side)]);
        copied = markers.end + 1;
    }
    resolved.extend(&merged[copied..]);
    let differences = lines::diff(&resolved, own);
    let in_own = |place: &Range<usize>| {
        let before = differences[..differences.partition_point(|it| it.old.end <= place.start)].last();
        let start = before.map_or(place.start, |it| it.new.end + place.start - it.old.end);
        let last = (start + place.len()).min(own.len()).max(1);
        (start + 1).min(last) as u32..=last as u32
    };
    places.iter().take(MOST_PLACES).map(in_own).collect()
}

/// Returns the lines of each conflict in the two sides' files, and an excerpt whose markers name their `branches`.
pub fn read(merged: &[u8], sides: [&[u8]; 2], branches: [&str; 2]) -> (Vec<[RangeInclusive<u32>; 2]>, String) {
    fn split(bytes: &[u8]) -> Vec<Line<'_>> {
        bytes.split_inclusive(|byte| *byte == b'\n').collect()
    }
    let merged = split(merged);
    let conflicts = find(&merged);
    let [first, second] = [0, 1].map(|side| lines_in(&merged, &conflicts, side, &split(sides[side])));
    let show = |markers: &Markers| {
        let [first, second] =
            [0, 1].map(|side| String::from_utf8_lossy(&merged[markers.side(side)].concat()).into_owned());
        format!("<<<<<<< {}\n{first}=======\n{second}>>>>>>> {}\n", branches[0], branches[1])
    };
    let excerpt = String::from_iter(conflicts.iter().map(show));
    (first.into_iter().zip(second).map(Into::into).collect(), text::clip(&excerpt, EXCERPT_BYTES).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn conflict(first: &str, second: &str) -> String {
        format!("<<<<<<< {LABEL}0\n{first}=======\n{second}>>>>>>> {LABEL}1:renamed\n")
    }

    #[test]
    fn each_side_gets_the_numbers_of_its_own_file() {
        let merged = format!("added\nadded\none\n{}three\n", conflict("A\n", "B\nB\n"));
        let sides = ["one\nA\nthree\n", "added\nadded\none\nB\nB\nthree\n"].map(str::as_bytes);
        let (lines, excerpt) = read(merged.as_bytes(), sides, ["a", "b"]);
        assert_eq!(lines, [[2..=2, 4..=5]]);
        assert_eq!(excerpt, "<<<<<<< a\nA\n=======\nB\nB\n>>>>>>> b\n");
    }

    #[test]
    fn removed_lines_are_placed_at_the_line_before() {
        let merged = format!("one\ntwo\n{}four\n", conflict("", "B\n"));
        let sides = ["one\ntwo\nfour\n", "one\ntwo\nB\nfour\n"].map(str::as_bytes);
        assert_eq!(read(merged.as_bytes(), sides, ["a", "b"]).0, [[2..=2, 3..=3]]);
    }

    #[test]
    fn markers_that_the_file_itself_holds_are_text() {
        let file = b"<<<<<<< HEAD\na\n=======\nb\n>>>>>>> topic\n";
        assert_eq!(read(file, [file, file], ["a", "b"]), (vec![], String::new()));
    }
}
