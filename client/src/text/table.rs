//! Formats tables, quotations and relative times.

use std::time::{SystemTime, UNIX_EPOCH};

use hcc_proto::text::{one_line, printable};
use unicode_width::UnicodeWidthStr;

const NONE: &str = "(none)";
const CELL_BYTES: usize = 200;

/// Lays out rows in aligned columns, with each cell cut to one line. Returns `(none)` if there are no rows.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let cell =
        |text: String| Some(one_line(&text, CELL_BYTES)).filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into());
    let rows: Vec<_> =
        [headings.map(String::from)].into_iter().chain(rows.into_iter().map(|row| row.map(cell))).collect();
    if rows.len() == 1 {
        return NONE.into();
    }
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let padded =
            row.iter().zip(widths).map(|(text, width)| format!("{text}{}", " ".repeat(width + 2 - text.width())));
        padded.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Joins entries of one or more lines each. Returns `(none)` if there are none.
pub fn blocks(entries: impl Iterator<Item = String>) -> String {
    entries.reduce(|all, entry| all + "\n" + &entry).unwrap_or_else(|| NONE.into())
}

/// Quotes a peer's text with `>` on each line, so that it cannot pass for hccctl's own output.
pub fn quote(text: &str) -> String {
    format!("  > {}", printable(text).trim_end().replace('\n', "\n  > "))
}

pub fn or_blank(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

pub fn numbered(number: Option<i64>) -> String {
    number.map(|number| format!("#{number}")).unwrap_or_default()
}

/// Formats a Unix time in seconds as, for example, `5m ago`.
pub fn ago(time: i64) -> String {
    format!("{} ago", span(now() - time))
}

/// Formats a Unix time in seconds as, for example, `in 5m`, or as `overdue` if it has passed.
pub fn from_now(time: i64) -> String {
    if time < now() { "overdue".into() } else { format!("in {}", span(time - now())) }
}

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64
}

fn span(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", (seconds + 30) / 60),
        seconds @ ..172_800 => format!("{}h", (seconds + 1800) / 3600),
        seconds => format!("{}d", (seconds + 43_200) / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_align_and_a_cell_stays_on_its_line() {
        let rows = [["指南", "a\nb"], ["abcde", ""]].map(|row| row.map(String::from));
        assert_eq!(table(["X", "Y"], rows), "X      Y\n指南   a b\nabcde  -");
        assert_eq!(table(["X"], []), "(none)");
    }
}
