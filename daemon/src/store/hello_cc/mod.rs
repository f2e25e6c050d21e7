//! Reads a hello-cc database of schema 4 to 7 from a private copy. All reads block.

pub mod rows;

use std::{collections::HashMap, path::Path};

use anyhow::{Context, ensure};
use hcc_proto::{Code, Result, pb};
use rusqlite::{Row, types::ValueRef};
use uuid::Uuid;

use crate::{
    domain::{
        ids::{PeerId, ProjectId},
        mail::EVERYONE,
        numbers::Counters,
        peers::Peer,
        time::WallTime,
    },
    store::{
        hello_cc::rows::{OldEvent, OldHandoff, OldLock, OldMessage, OldTask},
        maintenance::{files, files::Snapshot},
    },
};

const SCHEMAS: std::ops::RangeInclusive<i64> = 4..=7;
const TABLES: [&str; 7] = ["peers", "tasks", "messages", "message_reads", "locks", "handoffs", "events"];
/// The most rows in a page, which the engine writes in one step.
const ROWS_PER_PAGE: usize = 200;
const BYTES_PER_PAGE: usize = 1 << 20;

/// A hello-cc database that is open for importing.
pub struct Source {
    snapshot: Snapshot,
    path: String,
    schema: i64,
    project: ProjectId,
    /// The new ids of tasks and messages, by their old numbers.
    tasks: HashMap<i64, Uuid>,
    messages: HashMap<i64, Uuid>,
}

/// Reads a column as text, whatever its type. Invalid UTF-8 and NUL characters are replaced.
fn text(row: &Row, column: &str) -> rusqlite::Result<String> {
    Ok(match row.get_ref(column)? {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).replace('\0', "\u{fffd}"),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => number.to_string(),
        ValueRef::Null => String::new(),
    })
}

fn optional(row: &Row, column: &str) -> rusqlite::Result<Option<String>> {
    Ok(Some(text(row, column)?).filter(|text| !text.is_empty()))
}

fn name(row: &Row, column: &str) -> rusqlite::Result<Option<String>> {
    Ok(optional(row, column)?.as_deref().map(rows::peer_name))
}

fn recipient(row: &Row, column: &str) -> rusqlite::Result<Option<String>> {
    Ok(optional(row, column)?.map(|to| if to == EVERYONE { to } else { rows::peer_name(&to) }))
}

fn time(row: &Row, column: &str) -> rusqlite::Result<WallTime> {
    Ok(WallTime::from_millis(time_ms(row, column)?.unwrap_or(0)))
}

fn time_ms(row: &Row, column: &str) -> rusqlite::Result<Option<i64>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(|seconds| seconds.clamp(0, i64::from(u32::MAX) * 16) * 1000))
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let snapshot = Snapshot::of(path)?;
            let has = |table: &&str| snapshot.db.table_exists(None, *table);
            let missing =
                TABLES.iter().map(|table| has(table).map(|has| (!has).then_some(table))).find_map(Result::transpose);
            ensure!(missing.transpose()?.is_none() && has(&"meta")?, "it lacks hello-cc's tables");
            let version = "SELECT CAST(value AS INTEGER) FROM meta WHERE key = 'schema_version'";
            let schema: i64 =
                snapshot.db.query_row(version, [], |row| row.get(0)).context("it has no schema version")?;
            ensure!(SCHEMAS.contains(&schema), "it has schema {schema}, and hcc reads 4 to 7");
            files::check_pages(&snapshot.db, "quick_check")?;
            let (path, project, tasks, messages) =
                (path.display().to_string(), ProjectId::NONE, HashMap::new(), HashMap::new());
            anyhow::Ok(Self { snapshot, path, schema, project, tasks, messages })
        };
        open().map_err(|error| refusal(&path.display().to_string(), error))
    }

    fn all<T>(&self, sql: &str, convert: impl FnMut(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        let rows = || Ok(self.snapshot.db.prepare(sql)?.query_map([], convert)?.collect::<rusqlite::Result<_>>()?);
        rows().map_err(|error| refusal(&self.path, error))
    }

    /// Reads the next page of rows after the id `after`, and advances `after`. The page is empty at the end.
    fn page<T>(&self, table: &str, after: &mut i64, convert: impl Fn(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        let mut read = || {
            let mut query =
                self.snapshot.db.prepare_cached(&format!("SELECT * FROM {table} WHERE id > ? ORDER BY id"))?;
            let (columns, mut rows, mut page, mut bytes) =
                (query.column_count(), query.query([*after])?, Vec::new(), 0);
            while page.len() < ROWS_PER_PAGE && bytes < BYTES_PER_PAGE {
                let Some(row) = rows.next()? else { break };
                bytes += (0..columns)
                    .filter_map(|column| row.get_ref(column).ok()?.as_bytes().ok())
                    .map(<[u8]>::len)
                    .sum::<usize>();
                *after = row.get("id")?;
                page.push(convert(row).with_context(|| format!("row {after} of {table}"))?);
            }
            Ok(page)
        };
        read().map_err(|error| refusal(&self.path, error))
    }

    /// Derives a row's UUID from `columns`. It is the same whenever this row is imported into this project, and differs
    /// for the rows of another database.
    fn identity(&self, row: &Row, kind: &str, columns: &[&str]) -> rusqlite::Result<Uuid> {
        let parts = columns.iter().map(|column| text(row, column)).collect::<rusqlite::Result<Vec<_>>>()?;
        Ok(rows::identity(self.project, kind, &parts, time_ms(row, "created_at")?.unwrap_or(0)))
    }

    /// Derives the row ids for an import into `project`, and returns the highest numbers that the source gave out.
    pub fn prepare_for(&mut self, project: ProjectId) -> Result<Counters> {
        self.project = project;
        let ids = |source: &Self, table: &str, columns: &[&str]| {
            let id = |row: &Row| Ok((row.get("id")?, source.identity(row, table, columns)?));
            source.all(&format!("SELECT * FROM {table}"), id).map(HashMap::from_iter)
        };
        (self.tasks, self.messages) = (ids(self, "tasks", &["id", "title"])?, ids(self, "messages", &["id", "body"])?);
        let highest = |table: &str| {
            let sql =
                format!("SELECT max(id) FROM {table} UNION SELECT seq FROM sqlite_sequence WHERE name = '{table}'");
            let numbers = self.all(&sql, |row| row.get::<_, Option<u32>>(0));
            numbers.map(|numbers| numbers.into_iter().flatten().max().map_or(0, i64::from))
        };
        Ok(Counters { task: highest("tasks")?, message: highest("messages")?, handoff: highest("handoffs")?, fence: 0 })
    }

    fn task(&self, row: &Row, column: &str) -> rusqlite::Result<Option<Uuid>> {
        Ok(row.get::<_, Option<i64>>(column)?.and_then(|number| self.tasks.get(&number).copied()))
    }

    /// Returns the ids of the source's peers and oldest rows. If an earlier import covered any row that the source
    /// still has, it covered one of these.
    pub fn oldest_ids(&self) -> Result<Vec<Uuid>> {
        let mut ids = Vec::from_iter(self.peers()?.into_iter().map(|(id, _)| id));
        ids.extend(self.tasks(&mut 0)?.first().map(|row| row.uuid));
        ids.extend(self.messages(&mut 0)?.first().map(|row| row.uuid));
        ids.extend(self.handoffs(&mut 0)?.first().map(|row| row.uuid));
        ids.extend(self.events(&mut 0)?.first().map(|row| row.uuid));
        Ok(ids)
    }

    pub fn peers(&self) -> Result<Vec<(Uuid, Peer)>> {
        self.all("SELECT * FROM peers", |row| {
            let last_seen_at = time(row, "last_seen_at")?;
            let peer = Peer {
                role: optional(row, "role")?,
                worktree: optional(row, "worktree")?,
                branch: optional(row, "branch")?,
                capabilities: text(row, "capabilities")?,
                created_at: time(row, "created_at")?,
                ..Peer::new(rows::peer_name(&text(row, "id")?).into(), &text(row, "kind")?, last_seen_at)
            };
            Ok((self.identity(row, "peers", &["id"])?, peer))
        })
    }

    pub fn tasks(&self, after: &mut i64) -> Result<Vec<OldTask>> {
        self.page("tasks", after, |row| {
            let seconds = |column| time_ms(row, column).map(|ms| ms.map(|ms| ms / 1000));
            let task = pb::Task {
                id: row.get("id")?,
                title: text(row, "title")?,
                body: text(row, "body")?,
                status: text(row, "status")?,
                assignee: name(row, "assignee")?,
                owner: name(row, "owner")?,
                team_role: optional(row, "team_role")?,
                priority: row.get("priority")?,
                created_by: rows::peer_name(&text(row, "created_by")?),
                claimed_at: seconds("claimed_at")?,
                completed_at: seconds("completed_at")?,
                created_at: seconds("created_at")?.unwrap_or(0),
                updated_at: seconds("updated_at")?.unwrap_or(0),
                ..pb::Task::default()
            };
            Ok(OldTask { uuid: self.tasks[&task.id], parent: self.task(row, "parent_id")?, row: task })
        })
    }

    pub fn messages(&self, after: &mut i64) -> Result<Vec<OldMessage>> {
        self.page("messages", after, |row| {
            let id = row.get("id")?;
            let other = |column| {
                row.get::<_, Option<i64>>(column)
                    .map(|it| it.filter(|it| *it != id).and_then(|it| self.messages.get(&it).copied()))
            };
            let mut reads =
                self.snapshot.db.prepare_cached("SELECT peer, read_at FROM message_reads WHERE message_id = ?")?;
            let read = |row: &Row| Ok((rows::peer_name(&text(row, "peer")?).into(), time(row, "read_at")?));
            let message = pb::Message {
                id,
                sender: rows::peer_name(&text(row, "sender")?),
                recipient: recipient(row, "recipient")?.unwrap_or_else(|| EVERYONE.into()),
                kind: text(row, "kind")?,
                body: text(row, "body")?,
                created_at: time_ms(row, "created_at")?.unwrap_or(0) / 1000,
                ..pb::Message::default()
            };
            Ok(OldMessage {
                uuid: self.messages[&id],
                task: self.task(row, "task_id")?,
                reply_to: other("reply_to")?,
                thread: other("thread_id")?,
                reads: reads.query_map([id], read)?.collect::<rusqlite::Result<_>>()?,
                row: message,
            })
        })
    }

    pub fn handoffs(&self, after: &mut i64) -> Result<Vec<OldHandoff>> {
        self.page("handoffs", after, |row| {
            let list = |column| text(row, column).map(|text| rows::list(&text));
            let handoff = pb::Handoff {
                id: row.get("id")?,
                task_id: None,
                from_peer: rows::peer_name(&text(row, "from_peer")?),
                to_peer: recipient(row, "to_peer")?,
                summary: text(row, "summary")?,
                changed_files: list("changed_files")?,
                tests: list("tests")?,
                risks: list("risks")?,
                created_at: time_ms(row, "created_at")?.unwrap_or(0) / 1000,
            };
            Ok(OldHandoff {
                uuid: self.identity(row, "handoffs", &["id", "summary"])?,
                task: self.task(row, "task_id")?,
                row: handoff,
            })
        })
    }

    pub fn events(&self, after: &mut i64) -> Result<Vec<OldEvent>> {
        self.page("events", after, |row| {
            Ok(OldEvent {
                uuid: self.identity(row, "events", &["id", "type", "payload"])?,
                kind: text(row, "type")?,
                actor: name(row, "actor")?.map(PeerId::from),
                task: self.task(row, "task_id")?,
                payload: rows::payload(&text(row, "payload")?),
                created_at: time(row, "created_at")?,
            })
        })
    }

    /// Reads all locks, oldest first.
    pub fn locks(&self) -> Result<Vec<OldLock>> {
        self.all("SELECT * FROM locks ORDER BY created_at, rowid", |row| {
            let since = |schema, column| if self.schema >= schema { optional(row, column) } else { Ok(None) };
            Ok(OldLock {
                uuid: self.identity(row, "locks", &["resource", "owner"])?,
                spelled: since(5, "base_resource")?.map_or_else(|| text(row, "resource"), Ok)?,
                scope: since(5, "scope")?,
                owner: rows::peer_name(&text(row, "owner")?).into(),
                task: self.task(row, "task_id")?,
                reason: optional(row, "reason")?,
                ttl_sec: since(6, "ttl_sec")?.and_then(|ttl| ttl.parse().ok()),
                created_at: time(row, "created_at")?,
                expires_at: time(row, "expires_at")?,
            })
        })
    }
}

fn refusal(path: &str, why: anyhow::Error) -> hcc_proto::Failure {
    let code = if why.downcast_ref::<std::io::Error>().is_some() { Code::Io } else { Code::BadArgs };
    code.because(format!("{path} cannot be read as a database of hello-cc: {why:#}")).with("path", path)
}
