//! Reads the texts that a search can find, a range of rows at a time.

use std::ops::RangeInclusive;

use hcc_proto::pb;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use crate::{
    domain::{ids::ProjectId, nodes::Nodes},
    store::query::{Decoded, Row},
};

/// The rows of a table are indexed in blocks, by their rowids. Larger blocks make the index smaller and quicker to
/// build, and leave a search more rows to read.
const ROWS_PER_BLOCK: i64 = 32;

/// The number of a block of rows.
pub type Block = i64;

pub fn block_of(rowid: i64) -> Block {
    rowid / ROWS_PER_BLOCK
}

pub fn rowids_of(block: Block) -> RangeInclusive<i64> {
    block * ROWS_PER_BLOCK..=(block + 1) * ROWS_PER_BLOCK - 1
}

/// The kinds of text. Their order is that of hits with the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Handoff,
    Message,
    Note,
    Task,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Handoff, Self::Message, Self::Note, Self::Task];

    pub fn table(self) -> &'static str {
        match self {
            Self::Handoff => "handoffs",
            Self::Message => "messages",
            Self::Note => "notes",
            Self::Task => "task_fields",
        }
    }

    /// The first four columns are those of a [`Text`].
    fn query(self) -> &'static str {
        match self {
            Self::Handoff => {
                "SELECT project, created_ms, rowid,
                        concat_ws(char(10), summary,
                                  (SELECT group_concat(value, char(10)) FROM json_each(changed_files)),
                                  (SELECT group_concat(value, char(10)) FROM json_each(tests)),
                                  (SELECT group_concat(value, char(10)) FROM json_each(risks))),
                        number, NULL AS key, from_peer AS author, from_node AS author_node
                 FROM handoffs WHERE rowid BETWEEN ?1 AND ?2 AND (?3 IS NULL OR +project = ?3) ORDER BY rowid DESC"
            }
            Self::Message => {
                "SELECT project, created_ms, rowid, body, number, NULL AS key, sender AS author,
                        sender_node AS author_node
                 FROM messages WHERE rowid BETWEEN ?1 AND ?2 AND (?3 IS NULL OR +project = ?3) ORDER BY rowid DESC"
            }
            Self::Note => {
                "SELECT project, updated_ms AS created_ms, rowid, key || char(10) || value, NULL AS number, key,
                        updated_by AS author, updated_by_node AS author_node
                 FROM notes WHERE rowid BETWEEN ?1 AND ?2 AND (?3 IS NULL OR +project = ?3) ORDER BY rowid DESC"
            }
            // Each of a task's fields stands for its whole text. So the block of whichever was written last has all of
            // the task's words.
            Self::Task => {
                "SELECT f.project, t.created_ms, title.rowid,
                        concat_ws(char(10), title.value, body.value,
                                  (SELECT value FROM task_fields WHERE task = f.task AND field = 'summary')),
                        number, NULL AS key, created_by AS author, created_by_node AS author_node
                 FROM task_fields f
                 CROSS JOIN task_fields title ON title.task = f.task AND title.field = 'title'
                 CROSS JOIN task_fields body ON body.task = f.task AND body.field = 'body'
                 LEFT JOIN tasks t ON t.uuid = f.task
                 WHERE f.rowid BETWEEN ?1 AND ?2 AND (?3 IS NULL OR +f.project = ?3)
                   AND f.field IN ('title', 'body', 'summary') ORDER BY f.rowid DESC"
            }
        }
    }
}

/// A text's place among the hits: its time, its kind and its rowid. The greatest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position(i64, Kind, i64);

impl Position {
    pub const MIN: Self = Self(i64::MIN, Kind::Handoff, i64::MIN);
    pub const MAX: Self = Self(i64::MAX, Kind::Task, i64::MAX);
}

/// One text, while its row is being read.
pub struct Text<'a> {
    pub project: ProjectId,
    /// It is `None` for a task whose fields have arrived from another node before the task itself.
    pub position: Option<Position>,
    pub content: &'a str,
    kind: Kind,
    row: &'a rusqlite::Row<'a>,
}

impl Text<'_> {
    pub fn to_hit(&self, snippet: String, nodes: &Nodes) -> Decoded<pb::Hit> {
        let row = Row::of_writer(self.row, nodes);
        Ok(pb::Hit {
            kind: self.kind.to_string(),
            id: row.get("number")?,
            key: row.get("key")?,
            author: row.peer("author", "author_node")?.into(),
            snippet,
            created_at: row.seconds("created_ms")?,
        })
    }
}

/// Calls `visit` with each text of one project or of all in a range of rows, from the last row to the first. A task may
/// come several times.
pub fn read(
    db: &Connection,
    kind: Kind,
    rowids: RangeInclusive<i64>,
    project: Option<ProjectId>,
    mut visit: impl FnMut(&Text) -> Decoded<()>,
) -> Decoded<()> {
    let mut statement = db.prepare_cached(kind.query())?;
    let mut rows = statement.query((rowids.start(), rowids.end(), project))?;
    while let Some(row) = rows.next()? {
        let (time, rowid): (Option<i64>, _) = (row.get(1)?, row.get(2)?);
        let position = time.map(|time| Position(time, kind, rowid));
        visit(&Text { project: row.get(0)?, position, content: row.get_ref(3)?.as_str()?, kind, row })?;
    }
    Ok(())
}

/// Returns the last block of a table that has rows.
pub fn last_block(db: &Connection, kind: Kind) -> Decoded<Option<Block>> {
    let mut statement = db.prepare_cached(&format!("SELECT max(rowid) FROM {}", kind.table()))?;
    Ok(statement.query_row([], |row| row.get::<_, Option<i64>>(0))?.map(block_of))
}
