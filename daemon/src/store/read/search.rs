//! Searches text by scanning it. Unlike an index, a scan finds any part of any word in any script and adds no cost to
//! writes.

use std::collections::BTreeSet;

use hcc_proto::{Code, Result, pb, text};
use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use crate::{
    domain::ids::ProjectId,
    store::{
        paging,
        paging::Paged,
        value::{Param, row},
    },
};

const MAX_WORDS: usize = 16;
const SNIPPET_BYTES: usize = 160;
const SNIPPET_LEAD_BYTES: usize = 40;

const HANDOFF_TEXT: &str = "concat_ws(char(10), summary,
    (SELECT group_concat(value, char(10)) FROM json_each(changed_files)),
    (SELECT group_concat(value, char(10)) FROM json_each(tests)),
    (SELECT group_concat(value, char(10)) FROM json_each(risks)))";

/// Returns the subquery that has every text that can be found.
fn documents() -> String {
    format!(
        "(
    SELECT 'task' AS kind, x.rowid AS place, t.project, number, NULL AS key, created_by AS author,
           created_by_node AS author_node, created_ms,
           concat_ws(char(10), x.value, y.value,
                     (SELECT value FROM task_fields WHERE task = t.uuid AND field = 'summary')) AS text
    FROM tasks t CROSS JOIN task_fields x ON x.task = t.uuid AND x.field = 'title'
                 CROSS JOIN task_fields y ON y.task = t.uuid AND y.field = 'body'
    UNION ALL SELECT 'message', rowid, project, number, NULL, sender, sender_node, created_ms, body FROM messages
    UNION ALL SELECT 'handoff', rowid, project, number, NULL, from_peer, from_node, created_ms,
                     {HANDOFF_TEXT} FROM handoffs
    UNION ALL SELECT 'note', rowid, project, NULL, key, updated_by, updated_by_node, updated_ms,
                     key || char(10) || value FROM notes)"
    )
}

/// Lists the texts that hold every word, newest first.
pub fn find(project: ProjectId, words: &str, page: &pb::Page) -> Result<Paged<pb::HitList>> {
    let patterns: Vec<_> = words.split_whitespace().map(in_any_case_and_form).collect();
    if patterns.len() > MAX_WORDS {
        return Err(Code::TooLarge.because(format!("the search is over the limit of {MAX_WORDS} words")));
    }
    let first_word = Regex::new(patterns.first().map_or("", String::as_str))
        .map_err(|error| Code::BadArgs.because(error.to_string()))?;
    let (created_ms, kind, place) = paging::cursor(page, (i64::MAX, String::new(), 0i64))?;

    // The texts are fetched after sorting, so that the sorter never holds them.
    let documents = documents();
    let sql = format!(
        "SELECT *, json_array(created_ms, kind, place) AS cursor,
                CASE kind WHEN 'task' THEN (SELECT concat_ws(char(10), x.value, y.value,
                                                             (SELECT value FROM task_fields
                                                              WHERE task = x.task AND field = 'summary'))
                                            FROM task_fields x JOIN task_fields y USING (task)
                                            WHERE x.rowid = place AND y.field = 'body')
                          WHEN 'message' THEN (SELECT body FROM messages WHERE rowid = place)
                          WHEN 'handoff' THEN (SELECT {HANDOFF_TEXT}
                                               FROM handoffs WHERE rowid = place)
                          ELSE (SELECT key || char(10) || value FROM notes WHERE rowid = place) END AS text
         FROM (SELECT kind, place, number, key, author, author_node, created_ms FROM {documents}
               WHERE project = ? AND (created_ms, kind, place) < (?, ?, ?) {}
               ORDER BY created_ms DESC, kind DESC, place DESC LIMIT ?)
         ORDER BY created_ms DESC, kind DESC, place DESC",
        "AND text REGEXP ? ".repeat(patterns.len())
    );
    let mut params = Vec::from(row![project, created_ms, kind, place]);
    params.extend(patterns.into_iter().map(Param::from));
    Ok(Paged::new(sql, params, page, move |row| {
        Ok(pb::Hit {
            kind: row.get("kind")?,
            id: row.get("number")?,
            key: row.get("key")?,
            author: row.peer("author", "author_node")?.into(),
            snippet: snippet(&row.get::<String>("text")?, &first_word),
            created_at: row.seconds("created_ms")?,
        })
    }))
}

/// Returns a regular expression that matches `word` in any case, whether its Unicode is composed or decomposed.
fn in_any_case_and_form(word: &str) -> String {
    let forms = BTreeSet::from([word.into(), word.nfc().collect(), word.nfd().collect::<String>()]);
    format!("(?i){}", forms.iter().map(|form| regex::escape(form)).collect::<Vec<_>>().join("|"))
}

fn snippet(text: &str, word: &Regex) -> String {
    let found = word.find(text).map_or(0, |found| found.start());
    let start = text.floor_char_boundary(found.saturating_sub(SNIPPET_LEAD_BYTES));
    format!("{}{}", if start > 0 { "…" } else { "" }, text::one_line(&text[start..], SNIPPET_BYTES))
}
