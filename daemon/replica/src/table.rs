//! Describes a replicated table, checks that it can be replicated, and reads and writes its rows by ledger key.

use std::collections::BTreeMap;

use rusqlite::{Connection, ErrorCode, OptionalExtension, params_from_iter};

use crate::{Error, Result, ledger::State, rows};

/// A registered table, with the statements that read and write its rows.
pub struct Table {
    pub id: i64,
    pub name: String,
    pub filter: String,
    pub key: Vec<String>,
    /// The column names, sorted so that the order in which they were added does not matter.
    pub columns: Vec<String>,
    select: String,
    upsert: String,
    delete: String,
}

/// A snapshot of the registered tables, sorted by name.
pub struct Tables {
    pub all: Vec<Table>,
    generation: i64,
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Quotes each name, passes it through `sql`, and joins the results.
pub fn each(names: &[String], separator: &str, sql: impl Fn(String) -> String) -> String {
    names.iter().map(|name| sql(quoted(name))).collect::<Vec<_>>().join(separator)
}

impl Tables {
    pub fn load(db: &Connection) -> Result<Self> {
        let mut query =
            db.prepare_cached("SELECT id, name, filter FROM replica_tables WHERE filter IS NOT NULL ORDER BY name")?;
        let all = query.query_and_then([], |row| Table::describe(db, row.get(0)?, row.get(1)?, row.get(2)?))?;
        Ok(Self { all: all.collect::<Result<_>>()?, generation: State::load(db)?.generation })
    }

    /// Returns the node's state, or fails if the registered tables have changed since they were loaded.
    pub fn state(&self, db: &Connection) -> Result<State> {
        Some(State::load(db)?).filter(|state| state.generation == self.generation).ok_or(Error::TablesChanged)
    }

    /// Describes each table's columns and key, for the nodes to compare in their hellos.
    pub fn shapes(&self) -> BTreeMap<String, String> {
        let shape = |table: &Table| {
            format!(
                "({}) with the key ({})",
                each(&table.columns, ", ", |name| name),
                each(&table.key, ", ", |name| name)
            )
        };
        self.all.iter().map(|table| (table.name.clone(), shape(table))).collect()
    }

    /// Finds a table by its index in a hello.
    pub fn at(&self, place: u32) -> Result<&Table> {
        self.all.get(place as usize).ok_or(Error::Protocol("there is no such table"))
    }

    /// Finds a table by its id, and also returns its index in a hello.
    pub fn by_id(&self, id: i64) -> Result<(u32, &Table)> {
        (0..).zip(&self.all).find(|(_, table)| table.id == id).ok_or(Error::TablesChanged)
    }
}

impl Table {
    /// Reads a table's columns and key from the database's schema.
    pub fn describe(db: &Connection, id: i64, name: String, filter: String) -> Result<Self> {
        let names = |sql| {
            db.prepare_cached(sql)?.query_map([&name], |row| row.get(0))?.collect::<rusqlite::Result<Vec<String>>>()
        };
        let key = names("SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk")?;
        let columns = names("SELECT name FROM pragma_table_info(?) ORDER BY name")?;
        let (table, all, by_key) =
            (quoted(&name), each(&columns, ", ", |name| name), each(&key, " AND ", |name| format!("{name} = ?")));
        let rest: Vec<_> = columns.iter().filter(|column| !key.contains(column)).cloned().collect();
        let update = if rest.is_empty() {
            "NOTHING".into()
        } else {
            format!("UPDATE SET {}", each(&rest, ", ", |name| format!("{name} = excluded.{name}")))
        };
        let (values, target) = (each(&columns, ", ", |_| "?".into()), each(&key, ", ", |name| name));
        Ok(Self {
            select: format!("SELECT {all} FROM {table} WHERE {by_key}"),
            // This is not a REPLACE, which would delete any other row that has one of the same unique values.
            upsert: format!("INSERT INTO {table} ({all}) VALUES ({values}) ON CONFLICT ({target}) DO {update}"),
            delete: format!("DELETE FROM {table} WHERE {by_key}"),
            id,
            name,
            filter,
            key,
            columns,
        })
    }

    pub fn unfit(&self, why: impl Into<String>) -> Error {
        Error::Unfit { table: self.name.clone(), why: why.into() }
    }

    /// Fails with the reason if the table's definition rules out replicating it.
    pub fn check_fit(&self, db: &Connection) -> Result<()> {
        let first = |sql: &str| db.query_row(sql, [&self.name], |row| row.get::<_, String>(0)).optional();
        let definition = first("SELECT sql FROM sqlite_schema WHERE type = 'table' AND name = ?")?
            .ok_or_else(|| self.unfit("there is no such table"))?;
        let key = self.key.first().ok_or_else(|| self.unfit("it has no primary key"))?;
        if says(&definition, &["AUTOINCREMENT"]) {
            return Err(
                self.unfit(format!("its key {key} is AUTOINCREMENT, so both nodes would give out the same values"))
            );
        }
        if says(&definition, &["ON", "CONFLICT"]) {
            return Err(self.unfit("an ON CONFLICT clause would drop or skip rows unseen"));
        }
        let collated = "SELECT c.name FROM pragma_index_list(?) i, pragma_index_xinfo(i.name) c
                        WHERE i.origin = 'pk' AND c.key AND upper(c.coll) <> 'BINARY'";
        if let Some(column) = first(collated)? {
            return Err(self.unfit(format!("its key {column} has a collation, so one row could have two keys")));
        }
        let mut pointing = db.prepare(
            "SELECT s.name || '.' || f.\"from\", s.sql,
                    f.on_delete NOT IN ('NO ACTION', 'RESTRICT') OR f.on_update NOT IN ('NO ACTION', 'RESTRICT'),
                    f.\"table\" = ?1 COLLATE NOCASE
             FROM sqlite_schema s, pragma_foreign_key_list(s.name) f
             WHERE s.type = 'table' AND (f.\"table\" = ?1 COLLATE NOCASE OR s.name = ?1)",
        )?;
        for foreign_key in pointing.query_map([&self.name], |row| <(String, String, bool, bool)>::try_from(row))? {
            let (column, definition, acts, points_here) = foreign_key?;
            if acts && points_here {
                return Err(
                    self.unfit(format!("the foreign key {column} cascades or nulls, which would change rows unseen"))
                );
            }
            if says(&definition, &["INITIALLY", "DEFERRED"]) {
                return Err(self.unfit(format!(
                    "the foreign key {column} may be deferred, and one orphan would fail a whole batch"
                )));
            }
        }
        Ok(())
    }

    /// Loads the registered table called `name`.
    pub fn registered(db: &Connection, name: &str) -> Result<Self> {
        let mut query =
            db.prepare_cached("SELECT id, filter FROM replica_tables WHERE name = ? AND filter IS NOT NULL")?;
        let found = query.query_row([name], |row| row.try_into()).optional()?;
        let (id, filter) =
            found.ok_or_else(|| Error::Unfit { table: name.into(), why: "it is not registered".into() })?;
        Self::describe(db, id, name.into(), filter)
    }

    /// Returns the SQL for a row's ledger key. `row` is `new`, `old` or an alias.
    pub fn key_sql(&self, row: &str) -> String {
        each(&self.key, " || ',' || ", |name| rows::key_part_sql(&format!("{row}.{name}")))
    }

    pub fn read(&self, db: &Connection, key: &str) -> Result<Vec<u8>> {
        Ok(db.prepare_cached(&self.select)?.query_row(params_from_iter(rows::decode_key(key)?), rows::encode)?)
    }

    /// Writes the row, or deletes it if `row` is `None`. Returns the reason if the table refused the change.
    pub fn write(&self, db: &Connection, key: &str, row: Option<&[u8]>) -> Result<Option<String>> {
        let (sql, values) = match row {
            Some(row) => (&self.upsert, rows::decode(row)?),
            None => (&self.delete, rows::decode_key(key)?),
        };
        let key_cells =
            self.key.iter().flat_map(|column| self.columns.binary_search(column)).map(|place| &values[place]);
        // Without this check the ledger would name a row that is not there, and every later round would fail.
        if row.is_some() && values.len() == self.columns.len() && !rows::is_key_of(key, key_cells) {
            return Err(Error::Protocol("a row does not have its entry's key"));
        }
        match db.prepare_cached(sql)?.execute(params_from_iter(values)) {
            Ok(_) => Ok(None),
            Err(error @ rusqlite::Error::InvalidParameterCount(..)) => {
                Ok(Some(format!("it has other columns: {error}")))
            }
            Err(error)
                if matches!(
                    error.sqlite_error_code(),
                    Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch)
                ) =>
            {
                Ok(Some(error.to_string()))
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// Whether a table's definition contains `phrase`. SQLite reports some properties nowhere else.
fn says(definition: &str, phrase: &[&str]) -> bool {
    let definition = definition.to_uppercase();
    let words: Vec<_> =
        definition.split(|c: char| c.is_whitespace() || "(),".contains(c)).filter(|word| !word.is_empty()).collect();
    words.windows(phrase.len()).any(|window| window == phrase)
}

#[cfg(test)]
#[test]
fn a_row_under_another_key_or_another_spelling_of_it_is_refused() {
    let db = Connection::open_in_memory().unwrap();
    db.execute_batch("CREATE TABLE t (b TEXT, a INTEGER, PRIMARY KEY (b, a)); INSERT INTO t VALUES ('j', 1)").unwrap();
    let table = Table::describe(&db, 1, "t".into(), "1".into()).unwrap();
    let row = table.read(&db, "T6A,1").unwrap();
    assert_eq!(table.write(&db, "T6A,1", Some(&row)).unwrap(), None);
    for key in ["T6A,2", "T6a,1", "T6A,+1", "T6A", "T6A,1,1"] {
        assert!(matches!(table.write(&db, key, Some(&row)), Err(Error::Protocol(_))), "{key}");
    }
}
