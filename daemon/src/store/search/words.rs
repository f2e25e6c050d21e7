//! Defines what a search looks for, and which texts match it.

use std::collections::BTreeSet;

use hcc_proto::{Code, Result, text};
use regex::Regex;
use unicode_normalization::UnicodeNormalization;

const MAX_WORDS: usize = 16;
const SNIPPET_BYTES: usize = 160;
const SNIPPET_LEAD_BYTES: usize = 40;

/// The words of a search. A text matches if it has each of them, in any case, also inside a longer word.
pub struct Words(Vec<Word>);

struct Word {
    /// The word as it was given, and with its Unicode composed and decomposed.
    forms: BTreeSet<String>,
    pattern: Regex,
}

impl Words {
    pub fn parse(text: &str) -> Result<Self> {
        if text.split_whitespace().count() > MAX_WORDS {
            return Err(Code::TooLarge.because(format!("the search is over the limit of {MAX_WORDS} words")));
        }
        text.split_whitespace().map(Word::new).collect::<Result<_>>().map(Self)
    }

    /// Returns the forms of each word.
    pub fn forms(&self) -> impl Iterator<Item = &BTreeSet<String>> {
        self.0.iter().map(|word| &word.forms)
    }

    pub fn are_in(&self, text: &str) -> bool {
        self.0.iter().all(|word| word.pattern.is_match(text))
    }

    /// Returns the part of `text` around the first word.
    pub fn snippet(&self, text: &str) -> String {
        let found = self.0.first().and_then(|word| word.pattern.find(text)).map_or(0, |found| found.start());
        let start = text.floor_char_boundary(found.saturating_sub(SNIPPET_LEAD_BYTES));
        format!("{}{}", if start > 0 { "…" } else { "" }, text::one_line(&text[start..], SNIPPET_BYTES))
    }
}

impl Word {
    fn new(word: &str) -> Result<Self> {
        let forms = BTreeSet::from([word.into(), word.nfc().collect(), word.nfd().collect::<String>()]);
        let alternatives = Vec::from_iter(forms.iter().map(|form| regex::escape(form))).join("|");
        let pattern = Regex::new(&format!("(?i){alternatives}"));
        Ok(Self { forms, pattern: pattern.map_err(|error| Code::BadArgs.because(error.to_string()))? })
    }
}
