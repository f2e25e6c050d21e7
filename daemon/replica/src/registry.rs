//! Starting a node, and choosing what it captures.

use rusqlite::{Connection, params};

use crate::{
    Changed, Result, Rule, atomically,
    ledger::{Entry, Owner, State, select_entries},
    stamp::{LATEST_DATE_MS, LOWEST_CLOCK, Stamp, clock_at},
    table::{Table, Tables, each, quoted},
};

/// The size of the statement cache. The library has three statements for each table and about twenty others.
const STATEMENT_CACHE: usize = 256;
/// SQL conditions that choose which existing rows a registration reads.
const ALL_ROWS: &str = "1";
const NO_ROWS: &str = "0";

/// A started node. It only hands out writer ids; all state is in the database.
pub struct Replica {
    writers: fastrand::Rng,
}

/// Moves the node's clock up to `now_ms`. Call it in each transaction, before the writes.
pub fn tick(db: &Connection, now_ms: i64) -> Result<()> {
    Ok(db
        .prepare_cached("UPDATE replica_state SET clock = ?1 WHERE clock < ?1")?
        .execute([clock_at(now_ms)])
        .map(drop)?)
}

impl Replica {
    /// Creates the library's tables if need be, and takes a new writer id. `seed` must be random.
    pub fn start(db: &Connection, seed: u64) -> Result<Self> {
        db.set_prepared_statement_cache_capacity(STATEMENT_CACHE);
        // Without it, the rows that a REPLACE deletes fire no trigger. Setting it discards every prepared statement.
        if !db.pragma_query_value(None, "recursive_triggers", |row| row.get::<_, bool>(0))? {
            db.pragma_update(None, "recursive_triggers", true)?;
        }
        let mut replica = Self { writers: fastrand::Rng::with_seed(seed) };
        atomically(db, || {
            db.execute_batch(include_str!("schema.sql"))?;
            let is_new = db.execute("INSERT OR IGNORE INTO replica_state (id, writer) VALUES (1, 0)", [])? > 0;
            if is_new || Rule::FreshWriter.holds() { replica.change_writer(db) } else { Ok(()) }
        })?;
        Ok(replica)
    }

    fn change_writer(&mut self, db: &Connection) -> Result<()> {
        Owner::Seen.replace(db, &Owner::Seen.load(db)?)?;
        Ok(db.execute("UPDATE replica_state SET writer = ?, written = 0", [self.writers.i64(..)]).map(drop)?)
    }

    /// Captures the rows of `table` that `filter`, an SQL expression over its columns, admits.
    ///
    /// Call it again after adding a column, to widen the filter, and when a filter that reads other tables has come
    /// to admit more. That scans the table. A filter cannot be narrowed without [`Self::deregister`].
    pub fn register(&mut self, db: &Connection, table: &str, filter: Option<&str>) -> Result<()> {
        self.register_dated(db, table, filter, "0")
    }

    /// Like [`Self::register`], but `date` is an SQL expression for when the row `r` was written, in Unix milliseconds.
    /// If both nodes had a row with the same key before it was captured, the later one wins.
    pub fn register_dated(&mut self, db: &Connection, table: &str, filter: Option<&str>, date: &str) -> Result<()> {
        self.register_among(db, table, filter, ALL_ROWS, date)
    }

    /// Like [`Self::register`], but it reads none of the table. Every row that the filter admits must be captured
    /// already.
    pub fn register_empty(&mut self, db: &Connection, table: &str, filter: &str) -> Result<()> {
        self.register_among(db, table, Some(filter), NO_ROWS, "0")
    }

    /// Captures rows that the filter of a registered table has come to admit, and that the partner has never had.
    ///
    /// `among` is an SQL condition on the row `r`. Only the rows that it selects are read, so with an index the cost
    /// follows their number. `date` is as for [`Self::register_dated`].
    pub fn capture(&mut self, db: &Connection, table: &str, among: &str, date: &str) -> Result<()> {
        atomically(db, || {
            let table = Table::registered(db, table)?;
            check_rows(db, &table, among)?;
            let stamp = Stamp { clock: LOWEST_CLOCK, writer: self.writers.i64(..) };
            let highest = stamp_existing_rows(db, &table, among, stamp, date)?;
            Owner::Seen.raise(db, highest.map(|clock| Stamp { clock, ..stamp }))
        })
    }

    fn register_among(
        &mut self,
        db: &Connection,
        table: &str,
        filter: Option<&str>,
        among: &str,
        date: &str,
    ) -> Result<()> {
        atomically(db, || {
            let (id, old_filter): (i64, Option<String>) = db.query_row(
                "INSERT INTO replica_tables (name) VALUES (?)
                 ON CONFLICT DO UPDATE SET name = name RETURNING id, filter",
                [table],
                |row| row.try_into(),
            )?;
            let table = Table::describe(db, id, table.into(), filter.unwrap_or("1").into())?;
            table.check_fit(db)?;
            check_rows(db, &table, among)?;
            let old_triggers = trigger_definitions(db, id)?;
            drop_triggers(db, id)?;
            db.execute_batch(&triggers(&table))?;
            if trigger_definitions(db, id)? != old_triggers {
                db.execute("UPDATE replica_state SET generation = generation + 1", [])?;
            }
            db.execute("UPDATE replica_tables SET filter = ? WHERE id = ?", params![table.filter, id])?;

            let stamp = Stamp { clock: LOWEST_CLOCK, writer: self.writers.i64(..) };
            let highest = stamp_existing_rows(db, &table, among, stamp, date)?;
            if highest.is_some() || old_filter.is_none() {
                Owner::Seen.raise(db, [Stamp { clock: highest.unwrap_or(stamp.clock), ..stamp }])?;
                // This causes a repair, which tells the partner of rows that were deleted while nothing was captured.
                Owner::Pruned(id).raise(db, [stamp])?;
            }
            Ok(())
        })
    }

    /// Records deletes from before `table` was registered, so that the partner's copies of those rows go too.
    ///
    /// `keys` is a query whose columns are named as the table's key. Keys that the ledger knows are left alone.
    pub fn note_deleted(&self, db: &Connection, table: &str, keys: &str) -> Result<()> {
        atomically(db, || {
            let table = Table::registered(db, table)?;
            let (id, key) = (table.id, table.key_sql("r"));
            let sql = format!(
                "INSERT INTO replica_ledger (position, tbl, key, clock, writer, deleted)
                 SELECT s.position + row_number() OVER (), {id}, {key}, s.clock + 1, s.writer, 1
                 FROM (SELECT DISTINCT * FROM ({keys})) r, replica_state s
                 WHERE NOT EXISTS (SELECT 1 FROM replica_ledger WHERE tbl = {id} AND key = {key})"
            );
            let advance = "UPDATE replica_state SET clock = clock + 1, written = clock + 1, position = position + ?1 \
                WHERE ?1 > 0";
            Ok(db.execute(advance, [db.execute(&sql, [])? as i64]).map(drop)?)
        })
    }

    /// Stops capturing `table` and forgets its entries. Its rows stay.
    pub fn deregister(&self, db: &Connection, table: &str) -> Result<()> {
        atomically(db, || {
            for table in Tables::load(db)?.all.iter().filter(|registered| registered.name == table) {
                drop_triggers(db, table.id)?;
                db.execute("DELETE FROM replica_ledger WHERE tbl = ?", [table.id])?;
                db.execute("UPDATE replica_tables SET filter = NULL WHERE id = ?", [table.id])?;
                db.execute("UPDATE replica_state SET generation = generation + 1", [])?;
            }
            Ok(())
        })
    }

    /// Deregisters every table and forgets the partner, so that another can start from nothing. The conflicts stay.
    pub fn reset(&mut self, db: &Connection) -> Result<()> {
        atomically(db, || {
            Tables::load(db)?.all.iter().try_for_each(|table| self.deregister(db, &table.name))?;
            self.change_writer(db)?;
            Ok(db.execute_batch("DELETE FROM replica_vectors; UPDATE replica_state SET had_partner = 0")?)
        })
    }

    /// Returns the rows that are dated more than `max_drift_ms` after `now_ms`, which the partner refuses.
    ///
    /// With `apply`, they get new stamps under a new writer id, and this node's clock and vectors are set back to the
    /// present. Open links then end with [`crate::Error::TablesChanged`].
    pub fn restamp(&mut self, db: &Connection, now_ms: i64, max_drift_ms: i64, apply: bool) -> Result<Vec<Changed>> {
        atomically(db, || {
            let (tables, limit) = (Tables::load(db)?, clock_at(now_ms.saturating_add(max_drift_ms)));
            let future = Entry::all(db, select_entries!("WHERE clock > ? ORDER BY clock"), [limit])?;
            let listed = future.iter().map(|entry| Changed::of(tables.by_id(entry.table)?.1, &entry.key)).collect();
            if !apply {
                return listed;
            }
            self.change_writer(db)?;
            // The new stamps must be above every one that stays, here or on the partner.
            let highest_kept = "SELECT max(?2, coalesce(max(clock), 0))
                                FROM (SELECT clock FROM replica_ledger UNION ALL SELECT clock FROM replica_vectors)
                                WHERE clock <= ?1";
            let present: i64 = db.query_row(highest_kept, [limit, clock_at(now_ms)], |row| row.get(0))?;
            db.execute("UPDATE replica_vectors SET clock = ?2 WHERE clock > ?1", [limit, present])?;
            db.execute("UPDATE replica_state SET clock = ?, generation = generation + 1", [present])?;
            for entry in future {
                let stamp_anew =
                    "UPDATE replica_state SET clock = clock + 1, written = clock + 1, position = position + 1
                                  RETURNING position, clock, writer";
                let (position, clock, writer) = db.prepare_cached(stamp_anew)?.query_row([], |row| row.try_into())?;
                Entry { position, stamp: Stamp { clock, writer }, ..entry }.save(db)?;
            }
            listed
        })
    }
}

/// Returns an SQL condition for whether the table's filter admits `row`. The subquery lets the filter use unqualified
/// column names.
fn admits(table: &Table, row: &str) -> String {
    let columns = each(&table.columns, ", ", |name| format!("{row}.{name} AS {name}"));
    format!("EXISTS (SELECT 1 FROM (SELECT {columns}) WHERE ({}))", table.filter)
}

fn has_null_key(table: &Table, row: &str) -> String {
    each(&table.key, " OR ", |name| format!("{row}.{name} IS NULL"))
}

fn is_captured(table: &Table, row: &str) -> String {
    format!(
        "EXISTS (SELECT 1 FROM replica_ledger WHERE tbl = {} AND key = {} AND (NOT deleted OR refusal IS NOT NULL))",
        table.id,
        table.key_sql(row)
    )
}

/// Fails if the filter admits a row with a NULL key, or leaves out a row that is captured already.
fn check_rows(db: &Connection, table: &Table, among: &str) -> Result<()> {
    let any = |condition: String| {
        db.prepare(&format!("SELECT 1 FROM {} r WHERE ({among}) AND {condition}", quoted(&table.name)))?.exists([])
    };
    if any(format!("({}) AND {}", has_null_key(table, "r"), admits(table, "r")))? {
        return Err(table.unfit("a row has a NULL key"));
    }
    if any(format!("NOT {} AND {}", admits(table, "r"), is_captured(table, "r")))? {
        return Err(table.unfit("the filter leaves out rows that are captured already; deregister it first"));
    }
    Ok(())
}

/// Adds ledger entries for the admitted rows that are not captured yet, and returns the highest clock value given.
fn stamp_existing_rows(db: &Connection, table: &Table, among: &str, stamp: Stamp, date: &str) -> Result<Option<i64>> {
    let date = format!("min(max(coalesce(CAST(({date}) AS INTEGER), 0), 0), {LATEST_DATE_MS})");
    let sql = format!(
        "REPLACE INTO replica_ledger (position, tbl, key, clock, writer, deleted)
         SELECT ? + row_number() OVER (), {}, {}, ? + {date}, ?, 0 FROM {} r WHERE ({among}) AND {} AND NOT {}",
        table.id,
        table.key_sql("r"),
        quoted(&table.name),
        admits(table, "r"),
        is_captured(table, "r"),
    );
    let start = State::load(db)?.position;
    let count = db.execute(&sql, [start, stamp.clock, stamp.writer])?;
    let highest =
        db.query_row("SELECT max(clock) FROM replica_ledger WHERE position > ?", [start], |row| row.get(0))?;
    let advance = "UPDATE replica_state SET position = position + ?, clock = max(clock, coalesce(?, 0))";
    db.execute(advance, params![count as i64, highest])?;
    Ok(highest)
}

/// Returns the SQL that creates the triggers which stamp each change to the table.
fn triggers(table: &Table) -> String {
    // This is an upsert, because an OR IGNORE on the outer statement would override a REPLACE in a trigger.
    let stamp = |row: &str, deleted: bool, condition: &str| {
        format!(
            "UPDATE replica_state SET clock = clock + 1, written = clock + 1, position = position + 1 WHERE {condition};
             INSERT INTO replica_ledger (position, tbl, key, clock, writer, deleted)
             SELECT position, {}, {}, clock, writer, {deleted} FROM replica_state WHERE changes() > 0
             ON CONFLICT (tbl, key) DO UPDATE SET position = excluded.position, clock = excluded.clock,
                 writer = excluded.writer, deleted = excluded.deleted,
                 settled_ms = NULL, refusal = NULL, letter = NULL;",
            table.id,
            table.key_sql(row)
        )
    };
    let admitted = admits(table, "new");
    let put = format!(
        "SELECT RAISE(ABORT, 'a replicated row cannot have a NULL key') WHERE ({}) AND {admitted}; {}",
        has_null_key(table, "new"),
        stamp("new", false, &admitted)
    );
    let left = format!(
        "({} OR NOT {admitted}) AND {}",
        each(&table.key, " OR ", |name| format!("old.{name} IS NOT new.{name}")),
        is_captured(table, "old")
    );
    let bodies = [
        ("INSERT", put.clone()),
        ("UPDATE", stamp("old", true, &left) + &put),
        ("DELETE", stamp("old", true, &is_captured(table, "old"))),
    ];
    let trigger = |(event, body): (&str, String)| {
        let (id, name) = (table.id, quoted(&table.name));
        format!(
            "CREATE TRIGGER replica_{id}_{event} AFTER {event} ON {name} \
             WHEN NOT (SELECT applying FROM replica_state) BEGIN {body} END;"
        )
    };
    bodies.map(trigger).concat()
}

fn trigger_definitions(db: &Connection, table: i64) -> Result<Option<String>> {
    let sql = "SELECT group_concat(sql ORDER BY name) FROM sqlite_schema
               WHERE type = 'trigger' AND name GLOB 'replica_' || ? || '_*'";
    Ok(db.query_row(sql, [table], |row| row.get(0))?)
}

fn drop_triggers(db: &Connection, table: i64) -> Result<()> {
    Ok(db.execute_batch(
        &["INSERT", "UPDATE", "DELETE"]
            .map(|event| format!("DROP TRIGGER IF EXISTS replica_{table}_{event};"))
            .concat(),
    )?)
}
