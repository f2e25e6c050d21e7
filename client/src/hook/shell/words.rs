//! Expands a word of a shell line as the shell would: its quotes, braces, variables and command substitutions.

use std::collections::HashMap;

use tree_sitter::Node;

use super::arguments::Word;

/// While a word is put together, these stand for its unquoted braces and commas, and for where it splits.
const OPEN: char = '\u{1}';
const COMMA: char = '\u{2}';
const CLOSE: char = '\u{3}';
const SPLIT: char = '\0';
/// A word that expands to more than this counts as unknown.
const MOST_WORDS: usize = 10_000;
const MOST_BYTES: usize = 1 << 20;

/// The variables that a line has set, each as a list. One that is no array has one item.
pub type Variables = HashMap<String, Vec<String>>;

/// What a word can refer to.
pub struct Scope<'a> {
    /// The text that the nodes were parsed from.
    pub source: &'a str,
    pub variables: &'a Variables,
    /// The working directory, if it is known.
    pub dir: Option<&'a std::path::Path>,
    /// Returns what a script prints, if that can be told without running it.
    pub output_of: &'a dyn Fn(&str) -> Option<String>,
}

impl Scope<'_> {
    /// Returns the words that `node` expands to. If it is only known when the line runs, that is one `None`.
    pub fn words(&self, node: Node) -> Vec<Word> {
        let Some(words) = self.joined(node, false).and_then(|text| with_braces_expanded(&text)) else {
            // For `NAME=$VALUE` and `--option=$VALUE` the name is still known, so it is kept with an empty value.
            let name = self.text(node).split_once('=').map(|(name, _)| name).filter(|name| {
                let is_variable = name.chars().all(|letter| letter.is_ascii_uppercase() || letter == '_');
                is_variable
                    || node.kind() == "variable_assignment"
                    || (name.starts_with("--") && *name != "--work-tree")
            });
            return vec![name.map(|name| format!("{name}="))];
        };
        let split = |word: &String| {
            let parts = word.split(SPLIT).filter(|part| !part.is_empty() || !word.contains(SPLIT));
            Vec::from_iter(parts.map(|part| Some(part.to_owned())))
        };
        words.iter().flat_map(split).collect()
    }

    /// Returns the value that an assignment gives its variable.
    pub fn value(&self, node: Option<Node>) -> Option<Vec<String>> {
        match node {
            None => Some(vec![String::new()]),
            Some(array) if array.kind() == "array" => {
                array.named_children(&mut array.walk()).flat_map(|item| self.words(item)).collect()
            }
            Some(node) => Some(vec![self.joined(node, true)?.replace(SPLIT, " ")]),
        }
    }

    fn text(&self, node: Node) -> &str {
        &self.source[node.byte_range()]
    }

    /// Returns a word with its quotes removed and its expansions put in. Where it `is_quoted`, nothing splits.
    fn joined(&self, node: Node, is_quoted: bool) -> Option<String> {
        let text = self.text(node);
        let split = |value: String| {
            if is_quoted {
                value
            } else {
                value.replace(char::is_whitespace, "\0") + if value.is_empty() { "\0" } else { "" }
            }
        };
        let joined = match node.kind() {
            "raw_string" => text.get(1..text.len() - 1)?.into(),
            "ansi_c_string" => unescaped(text.get(2..text.len() - 1)?),
            "string" => self.in_double_quotes(node)?,
            "simple_expansion" | "expansion" => split(self.expansion(text)?),
            "command_substitution" => {
                let script = text.strip_prefix("$(").or(text.strip_prefix('`'))?;
                split((self.output_of)(script.get(..script.len().checked_sub(1)?)?)?.trim_end_matches('\n').into())
            }
            "concatenation" | "command_name" | "variable_assignment" => {
                node.children(&mut node.walk()).map(|part| self.joined(part, is_quoted)).collect::<Option<_>>()?
            }
            _ if text.contains(['$', '`', '(']) && !text.contains('\\') => return None,
            _ => {
                let starts_word = !self.source[..node.start_byte()]
                    .ends_with(|before: char| !before.is_whitespace() && !"=<>".contains(before));
                let at_home =
                    text.strip_prefix('~').filter(|rest| starts_word && (rest.is_empty() || rest.starts_with('/')));
                let home = if at_home.is_some() { crate::environment::variable("HOME")? } else { String::new() };
                home + &unquoted(at_home.unwrap_or(text), is_quoted)
            }
        };
        (joined.len() <= MOST_BYTES).then_some(joined)
    }

    fn in_double_quotes(&self, string: Node) -> Option<String> {
        let literal = |text: &str| {
            let text = text.replace("\\\\", "\u{4}").replace("\\\n", "");
            text.replace("\\\"", "\"").replace("\\$", "$").replace("\\`", "`").replace('\u{4}', "\\")
        };
        let (mut joined, mut at) = (String::new(), string.start_byte() + 1);
        for part in string.named_children(&mut string.walk()).filter(|part| part.kind() != "string_content") {
            // The grammar counts the spaces before an expansion as a part of it.
            let start = part.end_byte() - self.text(part).trim_start().len();
            joined += &literal(self.source.get(at..start)?);
            let trimmed = self.text(part).trim_start();
            joined += &match part.kind() {
                "simple_expansion" | "expansion" => self.expansion(trimmed)?,
                _ => self.joined(part, true)?,
            };
            at = part.end_byte();
        }
        Some(joined + &literal(self.source.get(at..string.end_byte() - 1)?))
    }

    /// Returns the value of `$NAME` or `${…}`. It knows `[@]`, `:-`, `:?` and the removal of a prefix or a suffix.
    fn expansion(&self, text: &str) -> Option<String> {
        let inner = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).or(text.strip_prefix('$'))?;
        let end = inner.find(|letter: char| !letter.is_alphanumeric() && !"_@".contains(letter)).unwrap_or(inner.len());
        let (name, operation) = inner.split_at(end);
        let inherited = || match name {
            "PWD" => Some(super::paths::text(self.dir?)),
            "HOME" => crate::environment::variable(name),
            _ => None,
        };
        let is_unset = || std::env::var_os(name).is_none();
        let default = || {
            operation
                .strip_prefix(":-")
                .filter(|text| !text.contains(['$', '`', '"', '\'']) && is_unset())
                .map(String::from)
        };
        let items = self.variables.get(name).cloned().or_else(|| Some(vec![inherited().or_else(default)?]))?;
        if name == "@" || operation == "[@]" {
            return Some(items.join("\0"));
        }
        let value = items.into_iter().next()?;
        let pattern = operation.trim_start_matches(['%', '#']);
        let matches = |part: &str| glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(part));
        let mut cuts = (0..=value.len()).filter(|at| value.is_char_boundary(*at));
        Some(match &operation[..operation.len() - pattern.len()] {
            _ if operation.is_empty()
                || ([":-", ":?"].iter().any(|it| operation.starts_with(it)) && !value.is_empty()) =>
            {
                value
            }
            _ if value.len() > 4096 || pattern.contains(['$', '"', '\'']) => return None,
            "%" => value[..cuts.rfind(|at| matches(&value[*at..])).unwrap_or(value.len())].into(),
            "%%" => value[..cuts.find(|at| matches(&value[*at..])).unwrap_or(value.len())].into(),
            "#" => value[cuts.find(|at| matches(&value[..*at])).unwrap_or(0)..].into(),
            "##" => value[cuts.rfind(|at| matches(&value[..*at])).unwrap_or(0)..].into(),
            _ => return None,
        })
    }
}

/// Removes the backslashes of an unquoted text, and marks its braces and commas unless it `is_quoted` as a whole.
fn unquoted(text: &str, is_quoted: bool) -> String {
    let (mut letters, mut plain) = (text.chars(), String::new());
    while let Some(letter) = letters.next() {
        plain.extend(match letter {
            '\\' => letters.next().filter(|escaped| *escaped != '\n'),
            '{' if !is_quoted => Some(OPEN),
            ',' if !is_quoted => Some(COMMA),
            '}' if !is_quoted => Some(CLOSE),
            _ => Some(letter),
        });
    }
    plain
}

/// Replaces the escapes of `$'…'` and of `printf`.
pub fn unescaped(text: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    while let Some((&first, after)) = rest.split_first() {
        rest = after;
        let (b'\\', Some(&escaped)) = (first, rest.first()) else {
            bytes.push(first);
            continue;
        };
        let (skipped, radix, most) = if escaped == b'x' { (1, 16, 2) } else { (0, 8, 3) };
        let digits = rest[skipped..].iter().take(most).map_while(|digit| char::from(*digit).to_digit(radix));
        let (count, number) = digits.fold((0, 0), |(count, number), digit| (count + 1, number * radix + digit));
        bytes.push(match escaped {
            _ if count > 0 => number as u8,
            b'n' => b'\n',
            b't' => b'\t',
            b'r' => b'\r',
            other => other,
        });
        rest = &rest[if count > 0 { skipped + count } else { 1 }..];
    }
    String::from_utf8_lossy(&bytes).into()
}

/// Expands the marked braces of a word, innermost first. Returns `None` if that gives too many words.
fn with_braces_expanded(text: &str) -> Option<Vec<String>> {
    let (mut done, mut pending, mut steps) = (Vec::new(), vec![text.to_owned()], 0);
    while let Some(word) = pending.pop() {
        steps += 1;
        if steps > MOST_WORDS || steps * word.len() > 16 * MOST_BYTES {
            return None;
        }
        let pair = word.find(CLOSE).and_then(|close| Some((word[..close].rfind(OPEN)?, close)));
        let Some((open, close)) = pair else {
            done.push(word.replace(OPEN, "{").replace(COMMA, ",").replace(CLOSE, "}"));
            continue;
        };
        let inner = &word[open + 1..close];
        let range = inner.split_once("..").and_then(|(first, last)| first.parse::<u16>().ok().zip(last.parse().ok()));
        let choices: Vec<String> = match range {
            Some((first, last)) => (first..=last).map(|number| number.to_string()).collect(),
            None if inner.contains(COMMA) => inner.split(COMMA).map(String::from).collect(),
            None => vec![format!("{{{inner}}}")],
        };
        pending.extend(choices.iter().rev().map(|choice| [&word[..open], choice, &word[close + 1..]].concat()));
    }
    Some(done)
}
