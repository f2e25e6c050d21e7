//! Pruning tombstones and retrying dead letters.

use rusqlite::{Connection, params};

use crate::{
    Changed, Conflict, Error, Result, Rule, atomically, conflicts,
    ledger::{self, Entry, Owner, State, select_entries},
    stamp::{self, LOWEST_CLOCK, Stamp},
    table::Tables,
};

/// How long tombstones are kept.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// How long a tombstone is kept after both nodes have it.
    pub after_delivery_ms: i64,
    /// The age at which a tombstone is pruned even if the partner does not have it. An edit that the partner made
    /// meanwhile can then bring the row back.
    pub hard_cap_ms: Option<i64>,
}

/// A range of the tombstones or the conflicts, which bounds the work of one call.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// Where to start: 0, or the last call's [`Swept::next`].
    pub after: i64,
    pub limit: usize,
    /// Whether to count without deleting.
    pub dry_run: bool,
}

impl Part {
    pub const ALL: Self = Self { after: 0, limit: i64::MAX as usize, dry_run: false };

    fn next(self, looked_at: usize, last: Option<i64>) -> Option<i64> {
        last.filter(|_| looked_at == self.limit)
    }
}

/// The result of one call of [`prune`], [`expire_conflicts`] or [`drop_conflicts`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Swept {
    /// The number that were due. They were dropped, unless it was a dry run.
    pub due: u64,
    /// The number of tombstones that are kept because the partner does not have them.
    pub undelivered: u64,
    /// The number of tombstones whose retention has not passed yet.
    pub retained: u64,
    /// Where the next call starts, or `None` at the end.
    pub next: Option<i64>,
}

/// Drops the tombstones that are due.
pub fn prune(db: &Connection, retention: Retention, now_ms: i64, part: Part) -> Result<Swept> {
    if retention.hard_cap_ms.is_some_and(|cap_ms| cap_ms < retention.after_delivery_ms) {
        return Err(Error::HardCapTooShort);
    }
    atomically(db, || {
        let (seen, partner_seen, had_partner) =
            (Owner::Seen.load(db)?, Owner::PartnerSeen.load(db)?, State::load(db)?.had_partner);
        let mut query = db.prepare_cached(
            "SELECT position, tbl, clock, writer, settled_ms FROM replica_ledger INDEXED BY replica_tombstones
             WHERE deleted AND refusal IS NULL AND position > ? ORDER BY position LIMIT ?",
        )?;
        let tombstones = query.query_map([part.after, part.limit as i64], |row| row.try_into())?;
        let tombstones = tombstones.collect::<rusqlite::Result<Vec<(i64, i64, i64, i64, Option<i64>)>>>()?;
        let mut swept =
            Swept { next: part.next(tombstones.len(), tombstones.last().map(|last| last.0)), ..Swept::default() };
        for (position, table, clock, writer, was_settled_ms) in tombstones {
            let (stamp, written_ms) = (Stamp { clock, writer }, stamp::unix_ms(clock));
            let is_delivered = seen.covers(stamp) && partner_seen.covers(stamp);
            let settled_ms = is_delivered.then(|| was_settled_ms.unwrap_or(now_ms));
            let kept_from_ms = if had_partner { settled_ms } else { Some(written_ms) };
            let is_due = kept_from_ms.is_some_and(|from_ms| now_ms - from_ms >= retention.after_delivery_ms)
                || (seen.covers(stamp) && retention.hard_cap_ms.is_some_and(|cap_ms| now_ms - written_ms >= cap_ms))
                || (seen.covers(stamp) && !Rule::HoldTombstones.holds());
            match kept_from_ms {
                _ if is_due => swept.due += 1,
                Some(_) => swept.retained += 1,
                None => swept.undelivered += 1,
            }
            if is_due && !part.dry_run {
                db.prepare_cached("DELETE FROM replica_ledger WHERE position = ?")?.execute([position])?;
                Owner::Pruned(table).raise(db, [stamp])?;
            } else if settled_ms != was_settled_ms && !part.dry_run {
                db.prepare_cached("UPDATE replica_ledger SET settled_ms = ? WHERE position = ?")?
                    .execute(params![settled_ms, position])?;
            }
        }
        Ok(swept)
    })
}

/// Drops the conflicts that were logged by `until_ms`.
pub fn expire_conflicts(db: &Connection, until_ms: i64, part: Part) -> Result<Swept> {
    atomically(db, || {
        let stretch = "SELECT count(*), max(rowid), count(*) FILTER (WHERE logged_ms <= ?)
                       FROM (SELECT rowid, logged_ms FROM replica_conflicts WHERE rowid > ? ORDER BY rowid LIMIT ?)";
        let (looked_at, last, due): (i64, Option<i64>, i64) =
            db.query_row(stretch, [until_ms, part.after, part.limit as i64], |row| row.try_into())?;
        if !part.dry_run {
            let delete = "DELETE FROM replica_conflicts WHERE rowid > ? AND rowid <= ? AND logged_ms <= ?";
            db.execute(delete, params![part.after, last, until_ms])?;
        }
        Ok(Swept { due: due as u64, next: part.next(looked_at as usize, last), ..Swept::default() })
    })
}

/// Drops the conflicts of the registered tables that `is_due` selects.
pub fn drop_conflicts(db: &Connection, part: Part, is_due: impl Fn(&Conflict) -> Result<bool>) -> Result<Swept> {
    atomically(db, || {
        let found = conflicts(db, part.after, part.limit.try_into().unwrap_or(u32::MAX))?;
        let mut swept = Swept { next: part.next(found.len(), found.last().map(|last| last.id)), ..Swept::default() };
        for conflict in found {
            if is_due(&conflict)? {
                swept.due += 1;
                if !part.dry_run {
                    db.prepare_cached("DELETE FROM replica_conflicts WHERE rowid = ?")?.execute([conflict.id])?;
                }
            }
        }
        Ok(swept)
    })
}

/// Starts the retention of the tombstones that have reached both nodes.
pub(crate) fn note_delivered_tombstones(db: &Connection, now_ms: i64) -> Result<()> {
    let mut note = db.prepare_cached(
        "UPDATE replica_ledger AS l INDEXED BY replica_undelivered SET settled_ms = ?
         WHERE deleted AND settled_ms IS NULL
           AND clock <= (SELECT clock FROM replica_vectors WHERE owner = -1 AND writer = l.writer)",
    )?;
    Ok(note.execute([now_ms]).map(drop)?)
}

/// Makes the next round a repair of the table, by marking as pruned a stamp that the partner cannot have seen.
pub(crate) fn call_for_repair(db: &Connection, table: i64) -> Result<()> {
    let unique = "UPDATE replica_state SET clock = clock + 1 RETURNING clock, writer";
    let (clock, writer): (i64, i64) = db.query_row(unique, [], |row| row.try_into())?;
    let stamp = Stamp { clock: LOWEST_CLOCK, writer: fastrand::Rng::with_seed((clock ^ writer) as u64).i64(..) };
    [Owner::Seen, Owner::Pruned(table)].into_iter().try_for_each(|owner| owner.raise(db, [stamp]))
}

/// Offers each dead letter to its table again, and returns those that it took.
pub fn retry_dead_letters(db: &Connection) -> Result<Vec<Changed>> {
    atomically(db, || ledger::unstamped(db, || retry(db, &Tables::load(db)?)))
}

/// Retries the dead letters until a pass writes none, since one may be another's parent. Passes alternate in direction,
/// so a chain that arrived in reverse needs only two.
pub(crate) fn retry(db: &Connection, tables: &Tables) -> Result<Vec<Changed>> {
    let mut query = db.prepare_cached("SELECT position FROM replica_ledger WHERE refusal IS NOT NULL")?;
    let mut waiting = query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<i64>>>()?;
    let mut changed = Vec::new();
    loop {
        let (landed_before, mut refused) = (changed.len(), Vec::new());
        for position in waiting {
            let entry =
                db.prepare_cached(select_entries!("WHERE position = ?"))?.query_row([position], Entry::from_row)?;
            let (_, table) = tables.by_id(entry.table)?;
            if table.write(db, &entry.key, entry.letter.as_deref())?.is_some() {
                refused.push(position);
            } else {
                changed.push(Changed::of(table, &entry.key)?);
                Entry { refusal: None, letter: None, ..entry }.save(db)?;
            }
        }
        if changed.len() == landed_before {
            return Ok(changed);
        }
        waiting = refused.into_iter().rev().collect();
    }
}
