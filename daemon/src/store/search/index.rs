//! The search index: which blocks of rows may have a word, and from when their texts are.
//!
//! It is a temporary SQLite database, with an FTS5 table for each kind of text and a row for each block. Its file has
//! no name, and goes when the daemon stops.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
};

use anyhow::Result;
use rusqlite::Connection;
use uuid::Uuid;

use super::{
    grams,
    grams::Grams,
    texts::{Block, Kind, Position, Text},
    words::Words,
};
use crate::domain::ids::ProjectId;

/// A block with too many n-grams gets this term instead. It is longer than any n-gram, as a project's term is.
const ANY_WORD: &str = "anyword";

pub struct Index {
    db: Connection,
    /// For each kind, the blocks that have texts.
    spans: [BTreeMap<Block, Span>; Kind::ALL.len()],
}

/// The positions between which the texts of a block lie.
#[derive(Clone, Copy)]
pub struct Span {
    pub oldest: Position,
    pub newest: Position,
    /// No text of this block or of an earlier one is newer.
    pub newest_up_to_here: Position,
}

/// What the index keeps of one block.
#[derive(Default)]
pub struct Entry {
    grams: Grams,
    projects: BTreeSet<ProjectId>,
    /// The oldest and the newest position, if the block has any text.
    extremes: Option<(Position, Position)>,
}

impl Entry {
    pub fn add(&mut self, text: &Text) {
        if !self.grams.is_full() {
            self.grams.add(text.content);
        }
        self.projects.insert(text.project);
        let (oldest, newest) = self.extremes.get_or_insert((Position::MAX, Position::MIN));
        *oldest = text.position.unwrap_or(Position::MIN).min(*oldest);
        *newest = text.position.unwrap_or(Position::MAX).max(*newest);
    }

    fn terms(&self) -> String {
        let projects = Vec::from_iter(self.projects.iter().copied().map(project_term)).join(" ");
        if self.grams.is_full() { format!("{projects} {ANY_WORD}") } else { projects + &self.grams.terms() }
    }
}

fn project_term(project: ProjectId) -> String {
    Uuid::from(project).simple().to_string()
}

impl Index {
    pub fn new() -> Result<Self> {
        let db = Connection::open("")?;
        db.execute_batch("PRAGMA journal_mode = OFF; PRAGMA cache_size = -1024")?;
        for kind in Kind::ALL {
            db.execute_batch(&format!(
                "CREATE VIRTUAL TABLE {kind}s
                 USING fts5(terms, content = '', contentless_delete = 1, detail = none, tokenize = ascii)"
            ))?;
        }
        Ok(Self { db, spans: Default::default() })
    }

    /// Runs `work` in one transaction. After a failure the index must be dropped, since it has no journal.
    pub fn in_transaction<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.db.execute_batch("BEGIN")?;
        let outcome = work(self)?;
        self.db.execute_batch("COMMIT")?;
        Ok(outcome)
    }

    /// Replaces what the index has of a block.
    pub fn put(&mut self, kind: Kind, block: Block, entry: &Entry) -> Result<()> {
        let spans = &mut self.spans[kind as usize];
        if spans.remove(&block).is_some() {
            self.db.prepare_cached(&format!("DELETE FROM {kind}s WHERE rowid = ?"))?.execute([block])?;
        }
        let Some((oldest, newest)) = entry.extremes else { return Ok(()) };
        let insert = format!("INSERT INTO {kind}s (rowid, terms) VALUES (?, ?)");
        self.db.prepare_cached(&insert)?.execute((block, entry.terms()))?;

        let before = spans.range(..block).next_back().map_or(Position::MIN, |(_, span)| span.newest_up_to_here);
        for (_, later) in spans.range_mut(block..).take_while(|(_, later)| later.newest_up_to_here < newest) {
            later.newest_up_to_here = newest;
        }
        spans.insert(block, Span { oldest, newest, newest_up_to_here: newest.max(before) });
        Ok(())
    }

    /// Returns the FTS5 query for the blocks that may have all the words. No term has a quote in it.
    pub fn query(project: ProjectId, words: &Words) -> String {
        let all_grams = |form: &String| format!("(\"{}\")", grams::of_word(form).join("\" AND \""));
        let any_form =
            |forms: &BTreeSet<String>| format!("({})", Vec::from_iter(forms.iter().map(all_grams)).join(" OR "));
        let all_words = Vec::from_iter(words.forms().map(any_form)).join(" AND ");
        format!("(({all_words}) OR {ANY_WORD}) AND \"{}\"", project_term(project))
    }

    /// Calls `visit` with each block that matches a [`Self::query`], from the last block to the first.
    pub fn candidates(
        &self,
        kind: Kind,
        query: &str,
        mut visit: impl FnMut(Block, Span) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut statement = self.db.prepare_cached(&format!("SELECT rowid FROM {kind}s(?) ORDER BY rowid DESC"))?;
        for block in statement.query_map([query], |row| row.get(0))? {
            let block = block?;
            if visit(block, self.spans[kind as usize][&block])?.is_break() {
                break;
            }
        }
        Ok(())
    }
}
