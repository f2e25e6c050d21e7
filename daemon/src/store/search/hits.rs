//! Collects one page of hits, from texts that come in any order.

use std::collections::BTreeMap;

use hcc_proto::{HasRows, Result, pb};

use super::texts::Position;
use crate::store::paging;

/// The newest hits so far that come after the page's cursor.
pub struct Hits {
    cursor: Position,
    page_size: usize,
    /// It holds one more than the page, to show that another page follows.
    found: BTreeMap<Position, pb::Hit>,
}

impl Hits {
    pub fn new(page: &pb::Page) -> Result<Self> {
        Ok(Self { cursor: paging::cursor(page, Position::MAX)?, page_size: page.rows(), found: BTreeMap::new() })
    }

    /// Whether a hit somewhere from `oldest` to `newest` could still get onto the page.
    pub fn has_room(&self, oldest: Position, newest: Position) -> bool {
        let is_full = self.found.len() > self.page_size;
        oldest < self.cursor && (!is_full || self.found.first_key_value().is_some_and(|(last, _)| newest > *last))
    }

    pub fn add(&mut self, position: Position, hit: pb::Hit) {
        self.found.insert(position, hit);
        if self.found.len() > self.page_size + 1 {
            self.found.pop_first();
        }
    }

    pub fn into_page(mut self) -> pb::HitList {
        let mut next = String::new();
        if self.found.len() > self.page_size {
            self.found.pop_first();
            next.extend(self.found.keys().next().map(|last| serde_json::json!(last).to_string()));
        }
        pb::HitList::from_rows(self.found.into_values().rev().collect(), next)
    }
}
