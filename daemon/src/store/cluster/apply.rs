//! Writes the cluster's rows over the local ones, and keeps what this host's intents have changed in them.

use hcc_proto::{Result, limits};
use hcc_replica::{Before, Cell, Changed, Error, decode_row, encode_row, values_of};
use rusqlite::{Connection, params, types::ValueRef};
use uuid::Uuid;

use crate::{
    domain::{
        cluster::{
            merge::{self, Keep, LocalNote},
            progress::{Copying, Progress},
        },
        ids::{NodeId, ProjectId},
        secret::Digest,
        time::WallTime,
    },
    store::{
        capture::{Capture, Touch, WHOLE_ROW, layout::Layout},
        cluster::{database::SharedRow, losses, replies},
        replication::changes::ReplicatedChanges,
        writer::Writer,
    },
};

type Cells = Vec<Cell>;

/// What the intents on one row say together.
#[derive(Clone, Copy, Default)]
struct Pending {
    columns: i64,
    /// Whether the row is from before the project was shared.
    is_unmerged: bool,
}

/// Returns a row with the local values in `columns`, and the cluster's in the others. A delete on either side stands.
fn overlay(shared: Option<Cells>, local: Option<&Cells>, columns: i64) -> Option<Cells> {
    if columns == 0 {
        return shared;
    }
    let pick =
        |(bit, (shared, local)): (usize, (Cell, &Cell))| if columns >> bit & 1 == 1 { local.clone() } else { shared };
    Some(shared?.into_iter().zip(local?).enumerate().map(pick).collect())
}

/// Applies rows to one project.
struct Applier<'a> {
    db: &'a Connection,
    project: ProjectId,
    node: NodeId,
    node_name: &'a str,
    progress: Progress,
    changed: Vec<Changed>,
}

/// Applies fetched rows.
pub fn rows(
    store: &mut Writer,
    project: ProjectId,
    rows: &[SharedRow],
    progress: Progress,
) -> Result<ReplicatedChanges> {
    run(store, project, progress, |applier, capture| {
        let has_intents =
            applier.db.prepare_cached("SELECT 1 FROM cluster_intents WHERE project = ?")?.exists([project])?;
        let mut rows = rows.iter().filter(|row| row.table != replies::TABLE);
        rows.try_for_each(|row| applier.apply(capture.layout(&row.table)?, row, has_intents))
    })
}

/// Ends a copy: deletes the rows that the cluster no longer has. Tasks go last, so that a loss can name its task.
pub fn sweep(store: &mut Writer, project: ProjectId, progress: Progress) -> Result<ReplicatedChanges> {
    run(store, project, progress, |applier, capture| {
        let mut query = applier.db.prepare(
            "SELECT tbl, key FROM cluster_intents WHERE project = ? AND columns IS NULL ORDER BY tbl = 'tasks'",
        )?;
        let unseen =
            query.query_map([project], |row| Ok(SharedRow { table: row.get(0)?, key: row.get(1)?, value: None }))?;
        unseen
            .collect::<rusqlite::Result<Vec<_>>>()?
            .iter()
            .try_for_each(|row| applier.apply(capture.layout(&row.table)?, row, true))
    })
}

/// Deletes the unmerged peers and locks of other `members`. They are a former partner's, and it knows them better.
pub fn drop_unmerged_of(store: &mut Writer, project: ProjectId, members: &[NodeId]) -> Result<ReplicatedChanges> {
    run(store, project, Progress::default(), |applier, capture| {
        let others = members.iter().filter(|node| **node != applier.node).copied();
        for member in Vec::from_iter(others) {
            for (table, node) in [("peers", "node"), ("locks", "owner_node")] {
                let layout = capture.layout(table)?;
                let mut query = applier.db.prepare(&format!(
                    "SELECT i.key FROM {table} r CROSS JOIN cluster_intents i
                     ON i.project = ?1 AND i.tbl = '{table}' AND i.key = cluster_key({})
                     WHERE r.project = ?1 AND r.{node} = ?2 AND i.columns = 0",
                    layout.key_sql("r")
                ))?;
                for key in query.query_map(params![project, member], |row| row.get(0))?.collect::<Vec<_>>() {
                    applier.apply(layout, &SharedRow { table: table.into(), key: key?, value: None }, true)?;
                }
            }
        }
        Ok(())
    })
}

fn run(
    store: &mut Writer,
    project: ProjectId,
    progress: Progress,
    work: impl FnOnce(&mut Applier, &Capture) -> hcc_replica::Result<()>,
) -> Result<ReplicatedChanges> {
    let nodes = store.context().nodes.clone();
    store.with_capture(|db, capture| {
        let mut applier =
            Applier { db, project, node: nodes.id, node_name: &nodes.name, progress, changed: Vec::new() };
        capture.paused(|| work(&mut applier, capture))?;
        applier.trim_event_feed()?;
        Ok(ReplicatedChanges::of(db, nodes.id, &applier.changed, false)?)
    })
}

impl Applier<'_> {
    fn apply(&mut self, layout: &Layout, row: &SharedRow, has_intents: bool) -> hcc_replica::Result<()> {
        let (key, shared) = (decode_row(&row.key)?, row.value.as_deref().map(decode_row).transpose()?);
        if key.len() != layout.key.len() || shared.as_ref().is_some_and(|cells| cells.len() != layout.columns.len()) {
            return Err(Error::Protocol("the cluster has a row with other columns"));
        }
        // Most rows are new or deleted, and then the local one need not be read.
        if !has_intents && self.progress.copying.is_none() {
            match &shared {
                Some(new) if layout.add(self.db, new)? => {
                    self.note(row, &key, Before::Nothing);
                    return Ok(());
                }
                None if layout.set(self.db, &key, None)? => {
                    self.note(row, &key, Before::Row);
                    return Ok(());
                }
                None => return Ok(()),
                Some(_) => {}
            }
        }
        let local = layout.get(self.db, &key)?;
        let pending = if has_intents { self.pending(row)? } else { None };
        let mut columns = pending.map_or(0, |pending| pending.columns);
        let is_own = matches!(layout.table.name, "peers" | "host_reports") && self.is_this_node(&key[1]);
        // A former partner may have brought a lock that this host has released since.
        let is_own_lock = |row: &Cells| {
            layout.table.name == "locks" && layout.place_of("owner_node").is_some_and(|at| self.is_this_node(&row[at]))
        };
        if self.progress.copying == Some(Copying::First) && local.is_none() && shared.as_ref().is_some_and(is_own_lock)
        {
            columns = WHOLE_ROW;
        }
        let is_unmerged = pending.is_some_and(|pending| pending.is_unmerged) && local != shared;
        let local_stands = match &local {
            Some(local) if is_unmerged => is_own || self.merge(layout, local, shared.as_ref())?,
            // A peer of this host may have come back since its row was deleted.
            _ => is_own && columns != 0 && shared.is_none(),
        };
        let (wanted, columns) = match local_stands {
            true => (local.clone(), WHOLE_ROW),
            false => (overlay(shared.clone(), local.as_ref(), columns), columns),
        };
        if pending.is_some() || columns != 0 {
            self.forget_settled(layout, row, if wanted == shared { 0 } else { columns })?;
        }
        if wanted == local {
            return Ok(());
        }
        if let Some(lost) = local.as_ref().filter(|_| self.progress.copying == Some(Copying::WithLosses)) {
            losses::add(self.db, self.project, layout, lost)?;
        }
        layout.set(self.db, &key, wanted.as_deref())?;
        self.note(row, &key, if local.is_some() { Before::Row } else { Before::Nothing });
        Ok(())
    }

    fn note(&mut self, row: &SharedRow, key: &[Cell], before: Before) {
        self.changed.push(Changed { table: row.table.clone(), key: values_of(key), before });
    }

    fn is_this_node(&self, cell: &Cell) -> bool {
        cell.value() == ValueRef::Blob(Uuid::from(self.node).as_bytes())
    }

    fn pending(&self, row: &SharedRow) -> rusqlite::Result<Option<Pending>> {
        let mut query =
            self.db.prepare_cached("SELECT columns FROM cluster_intents WHERE project = ? AND tbl = ? AND key = ?")?;
        let mut all = None;
        for columns in query.query_map(params![self.project, row.table, row.key], |row| row.get::<_, Option<i64>>(0))? {
            let (columns, all): (_, &mut Pending) = (columns?, all.get_or_insert_default());
            all.columns |= columns.unwrap_or(0);
            all.is_unmerged |= columns == Some(0);
        }
        Ok(all)
    }

    /// Replaces a row's intents with one for the `columns` that are still to be sent, if any are.
    fn forget_settled(&self, layout: &Layout, row: &SharedRow, columns: i64) -> rusqlite::Result<()> {
        let sql = "DELETE FROM cluster_intents WHERE project = ? AND tbl = ? AND key = ?";
        self.db.prepare_cached(sql)?.execute(params![self.project, row.table, row.key])?;
        if columns != 0 {
            Touch { project: self.project, table: layout.table.name, key: row.key.clone(), columns }
                .store_as_intent(self.db)?;
        }
        Ok(())
    }

    /// Settles a row that both this host and the cluster had before they met. Returns whether the local one stands.
    fn merge(&self, layout: &Layout, local: &Cells, shared: Option<&Cells>) -> rusqlite::Result<bool> {
        let place = layout.place_of("updated_ms").or(layout.place_of("read_ms"));
        let date = |row: &Cells| row[place?].value().as_i64().ok().map(WallTime::from_millis);
        let Some(author) = layout.place_of("updated_by_node") else {
            return Ok(shared.is_some_and(|shared| date(local) > date(shared)));
        };
        let note = LocalNote {
            updated_at: date(local).unwrap_or_default(),
            was_written_here: self.is_this_node(&local[author]),
        };
        let keep = merge::note(note, shared.and_then(date), self.progress.apart_since);
        if keep == Keep::Both && local.last() != shared.and_then(|shared| shared.last()) {
            self.keep_note_under_another_key(layout, local)?;
        }
        Ok(keep == Keep::Local)
    }

    fn keep_note_under_another_key(&self, layout: &Layout, local: &Cells) -> rusqlite::Result<()> {
        // The digest of the row makes the new key one that no other note has.
        let (name, digest) = (layout.key[1], hex::encode(&Digest::of(&encode_row(local.clone())).0[..3]));
        let suffix = format!(".{}-{digest}", hcc_proto::text::clip(self.node_name, 32));
        let old = local[name].value().as_str()?;
        let new = old[..old.floor_char_boundary(limits::NAME.bytes - suffix.len())].to_owned() + &suffix;
        let mut renamed = local.clone();
        renamed[name] = ValueRef::from(new.as_str()).into();
        let key = Vec::from_iter(layout.key.iter().map(|column| renamed[*column].clone()));
        layout.set(self.db, &key, Some(&renamed))?;
        Touch { project: self.project, table: "notes", key: encode_row(key), columns: WHOLE_ROW }
            .store_as_intent(self.db)
    }

    /// Drops the feed's entries for deleted events. GC deletes the oldest, so only the start of the feed is searched.
    fn trim_event_feed(&self) -> rusqlite::Result<()> {
        let deleted = self.changed.iter().filter(|row| row.table == "events" && row.before == Before::Row).count();
        let sql = "DELETE FROM event_feed AS f WHERE project = ?1
                   AND position IN (SELECT position FROM event_feed WHERE project = ?1 ORDER BY position LIMIT ?2)
                   AND position < (SELECT max(position) FROM event_feed WHERE project = ?1)
                   AND NOT EXISTS (SELECT 1 FROM events e WHERE (e.created_ms, e.uuid) = (f.created_ms, f.uuid))";
        if deleted > 0 {
            self.db.prepare_cached(sql)?.execute(params![self.project, 2 * deleted as i64])?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_columns_that_this_host_changed_stand_and_a_delete_always_does() {
        let row = |values: [i64; 3]| Vec::from(values.map(|value| Cell::from(ValueRef::Integer(value))));
        let (shared, local) = (row([1, 2, 3]), row([7, 8, 9]));
        assert_eq!(overlay(Some(shared.clone()), Some(&local), 0), Some(shared.clone()));
        assert_eq!(overlay(Some(shared.clone()), Some(&local), 0b010), Some(row([1, 8, 3])));
        assert_eq!(overlay(Some(shared.clone()), Some(&local), WHOLE_ROW), Some(local.clone()));
        assert_eq!(overlay(None, Some(&local), WHOLE_ROW), None);
        assert_eq!(overlay(Some(shared), None, WHOLE_ROW), None);
    }
}
