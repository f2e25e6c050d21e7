//! Formats tables, quotations and relative times.

use std::time::{SystemTime, UNIX_EPOCH};

use hcc_proto::text::{one_line, printable};
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

const NONE: &str = "(none)";
const CELL_BYTES: usize = 200;

/// The width of a standard terminal.
pub const WIDTH: usize = 80;
/// The spaces between two columns.
const GAP: usize = 2;

/// Lays out rows in aligned columns, with each cell cut to one line. Returns `(none)` if there are no rows.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    table_within(usize::MAX, headings, rows)
}

/// Like [`table`], but it narrows the widest columns until the lines fit in `width`.
pub fn table_within<const N: usize>(
    width: usize,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let cell =
        |text: String| Some(one_line(&text, CELL_BYTES)).filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into());
    let rows: Vec<_> =
        [headings.map(String::from)].into_iter().chain(rows.into_iter().map(|row| row.map(cell))).collect();
    if rows.len() == 1 {
        return NONE.into();
    }
    let mut widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    for _ in width..widths.iter().sum::<usize>() + GAP * (N - 1) {
        if let Some(widest) = widths.iter_mut().max().filter(|widest| **widest > 1) {
            *widest -= 1;
        }
    }
    let line = |row: &[String; N]| {
        let padded = |(text, width): (&String, usize)| {
            let text =
                if text.width() > width { format!("{}…", text.unicode_truncate(width - 1).0) } else { text.clone() };
            format!("{text}{}", " ".repeat((width + GAP).saturating_sub(text.width())))
        };
        row.iter().zip(widths).map(padded).collect::<String>().trim_end().to_owned()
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

/// Formats a Unix time in seconds as the local time of day, with the date unless it is today's.
pub fn clock(time: i64) -> String {
    let local = |time| jiff::Timestamp::from_second(time).unwrap_or_default().to_zoned(jiff::tz::TimeZone::system());
    let format = if local(time).date() == local(now()).date() { "%H:%M:%S" } else { "%Y-%m-%dT%H:%M:%S" };
    local(time).strftime(format).to_string()
}

/// Breaks each line of `text` between words, so that it fits a standard terminal.
pub fn wrapped(text: &str) -> String {
    let options = textwrap::Options::new(WIDTH).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(text, options)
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
