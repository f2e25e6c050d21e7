//! Pruning tombstones and retrying dead letters.

use rusqlite::{Connection, params};

use crate::{
    Changed, Error, Result, Rule, atomically,
    ledger::{self, Entry, Owner, State, select_entries},
    stamp::{self, LOWEST_CLOCK, Stamp},
    table::Tables,
};

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// How long a tombstone is kept after both nodes have it.
    pub after_delivery_ms: i64,
    /// The age at which it goes even if the partner does not have it. An edit made there meanwhile can then return.
    pub hard_cap_ms: Option<i64>,
}

/// Drops at most `limit` tombstones, and returns how many.
pub fn prune(db: &Connection, retention: Retention, now_ms: i64, limit: usize) -> Result<usize> {
    if retention.hard_cap_ms.is_some_and(|cap_ms| cap_ms < retention.after_delivery_ms) {
        return Err(Error::HardCapTooShort);
    }
    atomically(db, || {
        let (seen, partner_seen, had_partner) =
            (Owner::Seen.load(db)?, Owner::PartnerSeen.load(db)?, State::load(db)?.had_partner);
        let mut query = db.prepare_cached(
            "SELECT position, tbl, clock, writer, settled_ms FROM replica_ledger WHERE deleted AND refusal IS NULL",
        )?;
        let (mut due, mut resettled) = (Vec::new(), Vec::new());
        for tombstone in query.query_map([], |row| <(i64, i64, i64, i64, Option<i64>)>::try_from(row))? {
            let (position, table, clock, writer, was_settled_ms) = tombstone?;
            let (stamp, written_ms) = (Stamp { clock, writer }, stamp::unix_ms(clock));
            let is_delivered = seen.covers(stamp) && partner_seen.covers(stamp);
            let settled_ms = is_delivered.then(|| was_settled_ms.unwrap_or(now_ms));
            let kept_from_ms = if had_partner { settled_ms } else { Some(written_ms) };
            let is_due = kept_from_ms.is_some_and(|from_ms| now_ms - from_ms >= retention.after_delivery_ms)
                || (seen.covers(stamp) && retention.hard_cap_ms.is_some_and(|cap_ms| now_ms - written_ms >= cap_ms))
                || (seen.covers(stamp) && !Rule::HoldTombstones.holds());
            if is_due && due.len() == limit {
                break;
            } else if is_due {
                due.push((position, table, stamp));
            } else if settled_ms != was_settled_ms {
                resettled.push((position, settled_ms));
            }
        }
        for (position, settled_ms) in resettled {
            db.prepare_cached("UPDATE replica_ledger SET settled_ms = ? WHERE position = ?")?
                .execute(params![settled_ms, position])?;
        }
        for (position, table, stamp) in &due {
            db.prepare_cached("DELETE FROM replica_ledger WHERE position = ?")?.execute([position])?;
            Owner::Pruned(*table).raise(db, [*stamp])?;
        }
        Ok(due.len())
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

/// Marks a stamp that the partner cannot have seen as pruned, so that the next round lists the table.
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

/// Until a pass lands nothing, since one letter may be another's parent. Passes change direction, so a chain that
/// arrived in reverse takes two.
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
