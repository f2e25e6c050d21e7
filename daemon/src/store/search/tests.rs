//! Compares searches with a plain filter over all texts, while rows change and the index lags behind.

use std::collections::BTreeMap;

use rusqlite::Connection;
use uuid::Uuid;

use super::*;
use crate::{domain::time::WallTime, store::maintenance::schema};

const LETTERS: [&str; 14] = ["a", "B", "c", "é", "e\u{301}", "Σ", "ς", "登", "录", ".", "\"", "ẞ", " ", "\n"];

/// A database, and beside it each text by its kind and number, with its project and time.
struct Texts {
    db: Connection,
    backlog: Backlog,
    searcher: Searcher,
    expected: BTreeMap<(String, i64), (ProjectId, i64, String)>,
    random: fastrand::Rng,
    folder: tempfile::TempDir,
}

fn project(number: u128) -> ProjectId {
    Uuid::from_u128(number + 1).into()
}

impl Texts {
    fn new(seed: u64) -> Self {
        let (folder, backlog) = (tempfile::tempdir().unwrap(), Backlog::default());
        let path = folder.path().join("db");
        let mut db = Connection::open(&path).unwrap();
        db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF").unwrap();
        schema::initialize(&mut db, Uuid::nil().into(), "node", WallTime::EPOCH).unwrap();
        backlog.follow(&mut db).unwrap();
        let searcher = Searcher::new(path, backlog.clone());
        Self { db, backlog, searcher, expected: BTreeMap::new(), random: fastrand::Rng::with_seed(seed), folder }
    }

    fn text(&mut self, most_letters: usize) -> String {
        (0..self.random.usize(1..=most_letters)).map(|_| self.random.choice(LETTERS).unwrap()).collect()
    }

    fn execute(&self, sql: &str, params: impl rusqlite::Params) {
        self.db.prepare_cached(sql).unwrap().execute(params).unwrap();
        self.backlog.note_commit();
    }

    fn put_message(&mut self, number: i64, project: ProjectId, time: i64, body: String) {
        let sql = "INSERT OR REPLACE INTO messages
                   VALUES (?1, ?2, ?3, ?3, 'a', ?1, 'b', NULL, NULL, 'note', NULL, NULL, NULL, ?4, ?5)";
        self.execute(sql, (Uuid::from_u128(number as u128), project, number, time, &body));
        self.expected.insert(("message".into(), number), (project, time, body));
    }

    /// Writes some of a task's rows, as they may arrive from another node.
    fn put_task_rows(&mut self, number: i64) {
        let (uuid, time) = (Uuid::from_u128(number as u128), number * 7 % 100);
        for _ in 0..2 {
            match self.random.choice(["title", "body", "summary", "task"]).unwrap() {
                "task" => {
                    let sql = "INSERT OR IGNORE INTO tasks VALUES (?1, ?2, ?3, NULL, NULL, 'a', ?1, ?4)";
                    self.execute(sql, (uuid, project(0), number, time));
                }
                field => {
                    let sql = "INSERT INTO task_fields VALUES (?, ?, ?, 0, ?4) ON CONFLICT DO UPDATE SET value = ?4";
                    let value = self.text(5);
                    self.execute(sql, (uuid, field, project(0), value));
                }
            }
        }
        let sql = "SELECT group_concat(value, ' ') FROM task_fields, tasks WHERE task = ?1 AND uuid = ?1
                   HAVING sum(field <> 'summary') = 2";
        if let Ok(text) = self.db.query_row(sql, [uuid], |row| row.get(0)) {
            self.expected.insert(("task".into(), number), (project(0), time, text));
        }
    }

    fn change(&mut self, step: i64) {
        let (number, text) = (self.random.i64(1..400), self.text(8));
        let project = project(self.random.u128(..2));
        // Most rows come in the order of their times, and many share one.
        let time = if self.random.u8(..20) == 0 { self.random.i64(0..200) } else { step / 10 };
        match self.random.u8(..20) {
            0..8 => self.put_message(number, project, time, text),
            8..13 => self.put_task_rows(number % 60),
            13..16 => {
                let sql = "INSERT INTO notes VALUES (?1, ?2, 'a', ?1, ?3, ?4)
                           ON CONFLICT DO UPDATE SET updated_ms = ?3, value = ?4";
                let project = self::project(number as u128 % 2);
                self.execute(sql, (project, number.to_string(), time, &text));
                self.expected.insert(("note".into(), number), (project, time, text));
            }
            16 => {
                self.execute("UPDATE messages SET project = ? WHERE number = ?", (project, number));
                self.expected.entry(("message".into(), number)).and_modify(|row| row.0 = project);
            }
            17 if self.random.u8(..8) == 0 => {
                // The next messages get these rowids again.
                let sql = "DELETE FROM messages WHERE rowid > (SELECT max(rowid) - 40 FROM messages) RETURNING number";
                let mut delete = self.db.prepare(sql).unwrap();
                for number in delete.query_map([], |row| row.get(0)).unwrap() {
                    self.expected.remove(&("message".into(), number.unwrap()));
                }
                self.backlog.note_commit();
            }
            _ => drop(self.searcher.index_for(Duration::from_secs(self.random.u64(..2) * 60)).unwrap()),
        }
    }

    /// Returns the kind and number of each hit, from all pages.
    fn search(&mut self, project: ProjectId, text: &str, limit: u32) -> Vec<(String, i64)> {
        let (mut found, mut page) = (Vec::new(), pb::Page { limit, after: String::new() });
        loop {
            let (words, hits) = (Words::parse(text).unwrap(), Hits::new(&page).unwrap());
            let search = Search { project, words, hits, abandoned: CancellationToken::new() };
            let list = self.searcher.find(search, &Nodes::default()).unwrap();
            let number = |hit: &pb::Hit| hit.id.unwrap_or_else(|| hit.key().parse().unwrap());
            found.extend(list.rows.iter().map(|hit| (hit.kind.clone(), number(hit))));
            if list.next.is_empty() {
                return found;
            }
            page.after = list.next;
        }
    }
}

#[test]
fn a_search_finds_exactly_the_matching_texts_newest_first_however_far_the_index_has_got() {
    let mut all_hits = 0;
    for seed in 0..6 {
        let mut texts = Texts::new(seed);
        for step in 0..1500 {
            texts.change(step);
            let text = texts.text(4);
            if step % 10 != 0 || text.trim().is_empty() {
                continue;
            }
            let (project, words) = (project(texts.random.u128(..2)), Words::parse(&text).unwrap());
            let mut found = texts.search(project, &text, [3, 20][step as usize / 10 % 2]);
            let times = Vec::from_iter(found.iter().map(|hit| texts.expected[hit].1));
            assert!(times.is_sorted_by(|a, b| a >= b), "seed {seed}, step {step}: {times:?}");
            found.sort();
            let matching = texts.expected.iter().filter(|(_, row)| row.0 == project && words.are_in(&row.2));
            assert_eq!(
                found,
                Vec::from_iter(matching.map(|(hit, _)| hit.clone())),
                "seed {seed}, step {step}: {text:?}"
            );
            all_hits += found.len();
        }
    }
    assert!(all_hits > 1000, "{all_hits}");
}

#[test]
fn a_search_reads_only_the_blocks_that_the_index_names() {
    let mut texts = Texts::new(0);
    (1..=200).for_each(|number| texts.put_message(number, project(0), number, format!("message {number}")));
    assert!(texts.searcher.index_for(Duration::from_secs(600)).unwrap());
    // The backlog does not hear of this connection's writes.
    let unseen = Connection::open(texts.folder.path().join("db")).unwrap();
    unseen.execute("UPDATE messages SET body = '177' WHERE number IN (1, 176)", []).unwrap();
    assert_eq!(texts.search(project(0), "177", 10), [177, 176].map(|number| ("message".into(), number)));
}

#[test]
fn a_text_with_too_many_distinct_grams_is_still_found() {
    let mut texts = Texts::new(0);
    let noise = String::from_iter((0..100_000).map(|_| texts.random.char('一'..'龥')));
    texts.put_message(1, project(0), 0, noise);
    texts.put_message(2, project(0), 0, "needle".into());
    assert!(texts.searcher.index_for(Duration::from_secs(600)).unwrap());
    assert_eq!(texts.search(project(0), "needle", 10), [("message".into(), 2)]);
}

#[test]
fn a_search_stops_when_its_caller_has_gone() {
    let mut texts = Texts::new(0);
    texts.put_message(1, project(0), 0, "text".into());
    let (words, hits) = (Words::parse("text").unwrap(), Hits::new(&pb::Page::default()).unwrap());
    let search = Search { project: project(0), words, hits, abandoned: CancellationToken::new() };
    search.abandoned.cancel();
    assert_eq!(texts.searcher.find(search, &Nodes::default()).unwrap_err().to_string(), "the caller has gone");
}
