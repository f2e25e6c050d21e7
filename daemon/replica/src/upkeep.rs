//! Pruning tombstones and retrying dead letters.

use rusqlite::{Connection, params};

use crate::{
    Changed, Error, Result, Rule, atomically,
    ledger::{self, Entry, Owner, State, select_entries},
    stamp::{self, Stamp},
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
///
/// The retention of a tombstone starts with the first call that finds it on both nodes.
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
