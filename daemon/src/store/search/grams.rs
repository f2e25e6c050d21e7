//! Splits text into n-grams, the runs of one to five characters by which the index finds any part of any word.
//!
//! A text that has a word also has all of that word's n-grams, whatever their case. The reverse is not true.

use foldhash::HashSet;

/// With only three, a rare word that is made of common syllables would be a candidate in nearly every block.
const LONGEST: usize = 5;
const BITS_PER_CHAR: usize = 21;
/// More distinct n-grams than this are not worth their memory.
const MOST: usize = 200_000;
/// Of a long word, a search looks up this many n-grams. More would cost time and rule out little.
const MOST_PER_WORD: usize = 24;
/// FTS5 splits terms at ASCII punctuation, so that is moved to this range of private characters.
const PRIVATE_USE: u32 = 0xE000;

/// The distinct n-grams of some texts. Each is packed into a number.
#[derive(Default)]
pub struct Grams(HashSet<u128>);

impl Grams {
    pub fn add(&mut self, text: &str) {
        for word in text.split_whitespace() {
            let mut window = 0;
            for (place, character) in word.chars().map(fold).enumerate() {
                window = window << BITS_PER_CHAR | u128::from(character);
                // If an n-gram is known already, so are the shorter ones that it ends with.
                for length in (1..=LONGEST.min(place + 1)).rev() {
                    if !self.0.insert(window & ((1 << (length * BITS_PER_CHAR)) - 1)) {
                        break;
                    }
                }
                if self.is_full() {
                    return;
                }
            }
        }
    }

    /// Whether there were too many n-grams, so that some are missing.
    pub fn is_full(&self) -> bool {
        self.0.len() > MOST
    }

    /// Returns the n-grams as terms for FTS5, with a space before each.
    pub fn terms(&self) -> String {
        let mut terms = String::new();
        for gram in &self.0 {
            let codes = (0..LONGEST).rev().map(|place| gram >> (place * BITS_PER_CHAR) & ((1 << BITS_PER_CHAR) - 1));
            terms.push(' ');
            terms.extend(codes.filter(|code| *code != 0).filter_map(|code| char::from_u32(code as u32)));
        }
        terms
    }
}

/// Returns terms that every text with `word` has. They are its longest n-grams, spread over its length.
pub fn of_word(word: &str) -> Vec<String> {
    let characters = Vec::from_iter(word.chars().map(fold));
    let grams = characters.windows(characters.len().clamp(1, LONGEST));
    let step = grams.len().div_ceil(MOST_PER_WORD).max(1);
    grams.step_by(step).map(String::from_iter).collect()
}

/// Maps a character to one that FTS5 keeps in a term, and that is the same for all of its cases.
fn fold(character: char) -> char {
    if character.is_ascii_alphanumeric() {
        return character.to_ascii_lowercase();
    }
    if character.is_ascii() {
        return char::from_u32(PRIVATE_USE + character as u32).unwrap_or(character);
    }
    // One letter can have two lower cases, as σ and ς, or an upper case that is not its own, as ß and ẞ.
    let cases = character.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    cases.into_iter().next().unwrap_or(character)
}

#[cfg(test)]
mod tests {
    use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

    use super::*;

    #[test]
    fn all_characters_that_a_search_takes_for_equal_are_folded_alike() {
        for character in '\0'..='\u{1FFFF}' {
            let mut cases = ClassUnicode::new([ClassUnicodeRange::new(character, character)]);
            cases.case_fold_simple();
            for other in cases.iter().flat_map(|range| range.start()..=range.end()) {
                assert_eq!(fold(other), fold(character), "{character:?} and {other:?}");
            }
        }
    }

    #[test]
    fn a_text_has_the_runs_inside_its_words() {
        let mut grams = Grams::default();
        grams.add("AbA\n登录");
        let terms = grams.terms();
        let mut terms = Vec::from_iter(terms.split_whitespace());
        terms.sort();
        assert_eq!(terms, ["a", "ab", "aba", "b", "ba", "录", "登", "登录"]);
        assert_eq!([of_word("ABABAB"), of_word("登录")], [vec!["ababa", "babab"], vec!["登录"]]);
    }
}
