//! Sorts a command's words into options and operands, as `getopt` does.

/// A word of a command. It is `None` if its value is only known when the line runs, as for `$FILE`.
pub type Word = Option<String>;

/// Which of a program's options take a value. Each list has names without dashes, separated by spaces.
#[derive(Clone, Copy, Default)]
pub struct Syntax {
    pub with_value: &'static str,
    /// These take a value only in the same word, as in `sed -i.bak`.
    pub with_attached_value: &'static str,
    /// Whether everything after the first operand is an operand too, as after a script's name.
    pub ends_at_operand: bool,
}

#[derive(Default)]
pub struct Arguments {
    /// Each option's name without its dashes, and its value.
    options: Vec<(String, Word)>,
    pub operands: Vec<Word>,
    pub after_dashes: Option<Vec<Word>>,
}

/// Whether `name` is one of the space-separated `names`.
pub fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

impl Arguments {
    pub fn parse(syntax: Syntax, mut words: impl Iterator<Item = Word>) -> Self {
        let mut parsed = Self::default();
        while let Some(word) = words.next() {
            match word.as_deref() {
                Some("--") => return Self { after_dashes: Some(words.collect()), ..parsed },
                Some(long) if long.starts_with("--") => parsed.options.push(match long[2..].split_once('=') {
                    Some((name, value)) => (name.into(), Some(value.into())),
                    None if is_among(&long[2..], syntax.with_value) => (long[2..].into(), words.next().flatten()),
                    None => (long[2..].into(), None),
                }),
                Some(short) if short.len() > 1 && short.starts_with('-') => {
                    let mut letters = short[1..].chars();
                    while let Some(name) = letters.next().map(String::from) {
                        // In `-mtext`, whatever follows a letter that takes a value is that value.
                        let value = if is_among(&name, syntax.with_value) && letters.as_str().is_empty() {
                            words.next().flatten()
                        } else if is_among(&name, syntax.with_value) || is_among(&name, syntax.with_attached_value) {
                            Some(letters.by_ref().collect())
                        } else {
                            None
                        };
                        parsed.options.push((name, value));
                    }
                }
                _ if syntax.ends_at_operand => parsed.operands.extend([word].into_iter().chain(&mut words)),
                _ => parsed.operands.push(word),
            }
        }
        parsed
    }

    /// Returns whether any of the space-separated options in `names` was given.
    pub fn has(&self, names: &str) -> bool {
        self.value(names).is_some()
    }

    /// Returns the value of the last of the options in `names` that was given.
    pub fn value(&self, names: &str) -> Option<&Word> {
        self.options.iter().rfind(|(name, _)| is_among(name, names)).map(|(_, value)| value)
    }

    /// Returns the value of each of the options in `names` that was given.
    pub fn values<'a>(&'a self, names: &'a str) -> impl Iterator<Item = &'a Word> {
        self.options.iter().filter(move |(name, _)| is_among(name, names)).map(|(_, value)| value)
    }

    /// Returns the operands before and after `--`.
    pub fn all_operands(&self) -> Vec<Word> {
        self.operands.iter().chain(self.after_dashes.iter().flatten()).cloned().collect()
    }
}
