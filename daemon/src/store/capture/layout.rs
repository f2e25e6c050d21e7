//! The columns of each table that a cluster shares, and the statements that read and write a row by its key.

use hcc_replica::Cell;
use rusqlite::{Connection, OptionalExtension, Result, params_from_iter};

use crate::store::replicated_tables::{CLUSTER_ONLY, REPLICATED, ReplicatedTable};

pub struct Layout {
    pub table: &'static ReplicatedTable,
    pub columns: Vec<String>,
    /// The places of the key's columns in `columns`.
    pub key: Vec<usize>,
    select: String,
    add: String,
    put: String,
    delete: String,
}

impl Layout {
    /// Reads the layouts from the schema, so that a new column cannot be forgotten.
    pub fn all(db: &Connection) -> Result<Vec<Self>> {
        REPLICATED.iter().chain(&CLUSTER_ONLY).map(|table| Self::of(db, table)).collect()
    }

    fn of(db: &Connection, table: &'static ReplicatedTable) -> Result<Self> {
        let mut info = db.prepare_cached("SELECT name, pk FROM pragma_table_info(?) ORDER BY cid")?;
        let (columns, ranks): (Vec<String>, Vec<i64>) =
            info.query_map([table.name], |row| <(String, i64)>::try_from(row))?.collect::<Result<_>>()?;
        let mut key = Vec::from_iter((0..columns.len()).filter(|column| ranks[*column] > 0));
        key.sort_by_key(|column| ranks[*column]);

        let has_key = Vec::from_iter(key.iter().map(|column| format!("{} = ?", columns[*column]))).join(" AND ");
        let rest = columns.iter().zip(&ranks).filter(|(_, rank)| **rank == 0);
        let set = Vec::from_iter(rest.map(|(column, _)| format!("{column} = excluded.{column}"))).join(", ");
        let on_conflict = if set.is_empty() { "NOTHING".into() } else { format!("UPDATE SET {set}") };
        let (name, values) = (table.name, vec!["?"; columns.len()].join(","));
        Ok(Self {
            select: format!("SELECT * FROM {name} WHERE {has_key}"),
            add: format!("INSERT INTO {name} VALUES ({values}) ON CONFLICT DO NOTHING"),
            put: format!("INSERT INTO {name} VALUES ({values}) ON CONFLICT DO {on_conflict}"),
            delete: format!("DELETE FROM {name} WHERE {has_key}"),
            table,
            columns,
            key,
        })
    }

    /// Returns the key's columns as SQL, each prefixed with `row`.
    pub fn key_sql(&self, row: &str) -> String {
        Vec::from_iter(self.key.iter().map(|column| format!("{row}.{}", self.columns[*column]))).join(", ")
    }

    pub fn place_of(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|name| name == column)
    }

    pub fn get(&self, db: &Connection, key: &[Cell]) -> Result<Option<Vec<Cell>>> {
        db.prepare_cached(&self.select)?.query_row(params_from_iter(key), Cell::all_of).optional()
    }

    /// Adds a row, unless there is one with its key. Returns whether it did.
    pub fn add(&self, db: &Connection, row: &[Cell]) -> Result<bool> {
        Ok(db.prepare_cached(&self.add)?.execute(params_from_iter(row))? > 0)
    }

    /// Writes a row, or deletes it if there is none. Returns whether that has touched a row.
    pub fn set(&self, db: &Connection, key: &[Cell], row: Option<&[Cell]>) -> Result<bool> {
        let (sql, values) = row.map_or((&self.delete, key), |row| (&self.put, row));
        Ok(db.prepare_cached(sql)?.execute(params_from_iter(values))? > 0)
    }
}
