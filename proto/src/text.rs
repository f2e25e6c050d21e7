//! Makes what a peer wrote safe to show.

use std::borrow::Cow;

/// Cuts `text` to at most `bytes`, and ends it with an ellipsis if it was cut.
pub fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()))]).into()
}

/// Drops escape sequences, control characters and direction overrides. Tabs stay, and every kind of line break
/// becomes `\n`.
pub fn printable(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace(['\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}'], "\n");
    let reorders = |c: &char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // Each line is stripped separately, so that an unclosed escape sequence hides no more than the rest of its line.
    let lines = text.split('\n').map(|line| {
        anstream::adapter::strip_str(line)
            .flat_map(str::chars)
            .filter(|c| (*c == '\t' || !c.is_control()) && !reorders(c))
            .collect::<String>()
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// Returns `text` as one printable line of at most `bytes`.
pub fn one_line(text: &str, bytes: usize) -> String {
    let start = &text[..text.ceil_char_boundary(bytes.saturating_mul(4))];
    clip(printable(start).replace(['\n', '\t'], " ").trim(), bytes).into_owned()
}

/// Quotes `word` as one word of a POSIX shell command.
pub fn shell_word(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', "")).map(Cow::into_owned).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clip_keeps_characters_whole_and_stays_in_bounds() {
        assert_eq!(clip("短文", 6), "短文");
        assert_eq!(clip("解析器拆好了", 10), "解析…");
    }

    #[test]
    fn printable_drops_sequences_and_keeps_text() {
        assert_eq!(printable("\x1b[31mred\x1b[0m\x07 \x1b]0;title\x07好\tx"), "red 好\tx");
        assert_eq!(printable("a\r\nb\rc\u{2028}d\u{9b}\u{202e}"), "a\nb\nc\nd");
        assert_eq!(printable("\x1b]never closed\nnext"), "\nnext");
    }

    #[test]
    fn one_line_has_no_breaks() {
        assert_eq!(one_line(" a\nb\tc\n", 80), "a b c");
    }

    #[test]
    fn a_shell_word_splits_back_to_itself() {
        for word in ["plain", "it's $(x) `y`", "", "a\nb", "指南"] {
            assert_eq!(shlex::split(&shell_word(word)), Some(vec![word.to_owned()]));
        }
    }
}
