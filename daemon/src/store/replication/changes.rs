//! Works out which parts of the engine's memory the partner's rows have outdated.

use std::collections::{BTreeMap, BTreeSet};

use hcc_replica::{Before, Changed};
use rusqlite::{Connection, OptionalExtension, Result, params_from_iter, types::FromSql};
use strum::VariantArray;
use uuid::Uuid;

use crate::{
    domain::{
        ids::{NodeId, PeerId, ProjectId, RequestId},
        locks::GrantKey,
        mail::{Unread, WakeSource},
        numbers::{Clash, Counters, Numbered},
    },
    store::read::numbers::table_of,
};

/// What the partner's rows have changed, for the engine to update its memory.
#[derive(Default)]
pub struct ReplicatedChanges {
    /// The changed peers, each as its project, node and name.
    pub peers: Vec<(ProjectId, NodeId, String)>,
    pub locks: BTreeSet<GrantKey>,
    /// The entries of `locks` that had been deleted here and have come back.
    pub revived_locks: BTreeSet<GrantKey>,
    /// The claims that were deleted, each as its task and request.
    pub ended_claims: Vec<(Uuid, RequestId)>,
    /// The tasks that were finished.
    pub finished_tasks: Vec<Uuid>,
    /// The tasks that lost a prerequisite.
    pub freed_tasks: Vec<Uuid>,
    /// The changes to this node's inboxes, by project and peer.
    pub inboxes: BTreeMap<(ProjectId, PeerId), InboxChanges>,
    /// The highest numbers in each shared project. It is empty unless tasks, messages or handoffs arrived.
    pub numbers: Vec<(ProjectId, Counters)>,
    pub clashes: BTreeSet<Clash>,
    pub any_renumbered_task: bool,
    tables: BTreeSet<String>,
}

/// What the partner's rows have changed in one inbox.
#[derive(Default)]
pub struct InboxChanges {
    /// What the new deliveries add to the inbox's counts.
    pub unread: Unread,
    /// Whether an existing delivery has changed, so that the counts must be read again.
    pub needs_recount: bool,
    /// Set if some of the mail should wake the peer.
    pub wakes: Option<WakeSource>,
}

impl ReplicatedChanges {
    pub fn of(db: &Connection, node: NodeId, changed: &[Changed], finds_clashes: bool) -> Result<Self> {
        let mut changes = Self::default();
        for rows in changed.chunk_by(|a, b| a.table == b.table) {
            let table = rows[0].table.as_str();
            changes.tables.insert(table.into());
            rows.iter().try_for_each(|row| changes.add(db, node, row))?;
            if let Some(kind) = Numbered::VARIANTS.iter().find(|kind| finds_clashes && table_of(**kind) == table) {
                changes.find_clashes(db, *kind, rows)?;
            }
        }
        if Numbered::VARIANTS.iter().any(|kind| changes.touch(table_of(*kind))) {
            changes.numbers = highest_numbers(db)?;
        }
        Ok(changes)
    }

    /// Whether any rows changed in a table whose name starts with `tables`.
    pub fn touch(&self, tables: &str) -> bool {
        self.tables.iter().any(|table| table.starts_with(tables))
    }

    fn add(&mut self, db: &Connection, node: NodeId, row: &Changed) -> Result<()> {
        match row.table.as_str() {
            "peers" => self.peers.push((part(row, 0)?, part(row, 1)?, part(row, 2)?)),
            "locks" | "lock_confirmations" => {
                let grant = (part(row, 0)?, part(row, 1)?);
                self.locks.insert(grant);
                self.revived_locks.extend((row.table == "locks" && row.before == Before::Tombstone).then_some(grant));
            }
            "tasks" => self.any_renumbered_task |= row.before == Before::Row,
            // An ending and a dependency are never rewritten, so a change to an existing one is its delete.
            "task_endings" if row.before != Before::Row => self.finished_tasks.push(part(row, 0)?),
            "task_dependencies" if row.before == Before::Row => self.freed_tasks.push(part(row, 0)?),
            // A claim is never rewritten, so a change to an existing one is its delete.
            "task_claims" if row.before == Before::Row => self.ended_claims.push((part(row, 0)?, part(row, 1)?)),
            "deliveries" if part::<NodeId>(row, 2)? == node => self
                .inboxes
                .entry((part(row, 1)?, PeerId::local(&part::<String>(row, 3)?)))
                .or_default()
                .add(db, row)?,
            _ => {}
        }
        Ok(())
    }

    fn find_clashes(&mut self, db: &Connection, kind: Numbered, rows: &[Changed]) -> Result<()> {
        let mut query = db.prepare_cached(&format!(
            "SELECT project, number FROM {table} a WHERE uuid = ?
             AND ((SELECT count(*) FROM {table} b WHERE (b.project, b.number) = (a.project, a.number)) > 1
                  OR EXISTS (SELECT 1 FROM retired_numbers r
                             WHERE (r.project, r.kind, r.number) = (a.project, '{kind}', a.number)))",
            table = table_of(kind)
        ))?;
        for row in rows {
            let clash = |row: &rusqlite::Row| Ok(Clash { project: row.get(0)?, kind, number: row.get(1)? });
            self.clashes.extend(query.query_row(params_from_iter(&row.key), clash).optional()?);
        }
        Ok(())
    }
}

impl InboxChanges {
    fn add(&mut self, db: &Connection, delivery: &Changed) -> Result<()> {
        if delivery.before == Before::Row {
            self.needs_recount = true;
            return Ok(());
        }
        let mut query = db.prepare_cached(
            "SELECT previewed_ms IS NULL, (SELECT rung_by FROM messages WHERE uuid = d.message)
             FROM deliveries d WHERE (message, project, node, peer) = (?, ?, ?, ?) AND read_ms IS NULL",
        )?;
        let unread = query.query_row(params_from_iter(&delivery.key), |row| <(u32, Option<String>)>::try_from(row));
        if let Some((unpreviewed, source)) = unread.optional()? {
            self.unread = self.unread.plus(Unread { all: 1, new: unpreviewed });
            self.wakes = self.wakes.max(source.and_then(|source| source.parse().ok()));
        }
        Ok(())
    }
}

/// Returns one column of a changed row's primary key.
fn part<T: FromSql>(row: &Changed, column: usize) -> Result<T> {
    Ok(T::column_result(rusqlite::types::ValueRef::from(&row.key[column]))?)
}

fn highest_numbers(db: &Connection) -> Result<Vec<(ProjectId, Counters)>> {
    let mut query = db.prepare_cached(
        "SELECT project, coalesce((SELECT max(number) FROM tasks WHERE project = s.project), 0),
                coalesce((SELECT max(number) FROM messages WHERE project = s.project), 0),
                coalesce((SELECT max(number) FROM handoffs WHERE project = s.project), 0)
         FROM shared_projects s",
    )?;
    let counters = |(project, task, message, handoff)| (project, Counters { task, message, handoff, fence: 0 });
    query.query_map([], |row| row.try_into().map(counters))?.collect()
}
