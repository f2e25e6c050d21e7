//! Defines queries that can run on either the writer or a reader.

use std::borrow::Cow;

use anyhow::Context;
use rusqlite::types::{FromSql, ValueRef};
use sqlx::{Row as _, TypeInfo as _, ValueRef as _, sqlite::SqliteRow};
use uuid::Uuid;

use crate::{
    domain::{
        ids::{NodeId, PeerId},
        nodes::Nodes,
        tasks::TaskKey,
        time::WallTime,
    },
    store::value::Param,
};

pub type Decoded<T> = anyhow::Result<T>;
pub type Decoder<T> = Box<dyn Fn(&Row) -> Decoded<T> + Send + Sync>;

/// A statement, its parameters, and the function that turns each of its rows into a `T`.
pub struct Query<T> {
    pub(super) sql: Cow<'static, str>,
    pub(super) params: Vec<Param>,
    pub(super) decode: Decoder<T>,
}

impl<T> Query<T> {
    pub fn new(
        sql: impl Into<Cow<'static, str>>,
        params: impl Into<Vec<Param>>,
        decode: impl Fn(&Row) -> Decoded<T> + Send + Sync + 'static,
    ) -> Self {
        Self { sql: sql.into(), params: params.into(), decode: Box::new(decode) }
    }
}

impl<T: FromSql> Query<T> {
    /// Builds a query from a statement whose one column is called `value`.
    pub fn value(sql: impl Into<Cow<'static, str>>, params: impl Into<Vec<Param>>) -> Self {
        Self::new(sql, params, |row| row.get("value"))
    }
}

/// One row of a result, from either driver.
pub struct Row<'a> {
    source: Source<'a>,
    nodes: &'a Nodes,
}

enum Source<'a> {
    /// It comes with its columns' names, since rusqlite would ask SQLite for each of them at every lookup.
    Writer(&'a rusqlite::Row<'a>, Vec<&'a str>),
    Reader(&'a SqliteRow),
}

impl<'a> Row<'a> {
    pub(super) fn of_writer(row: &'a rusqlite::Row<'a>, nodes: &'a Nodes) -> Self {
        Self { source: Source::Writer(row, row.as_ref().column_names().collect()), nodes }
    }

    pub(super) fn of_reader(row: &'a SqliteRow, nodes: &'a Nodes) -> Self {
        Self { source: Source::Reader(row), nodes }
    }

    fn cell(&self, column: &str) -> Decoded<ValueRef<'a>> {
        let row = match &self.source {
            Source::Writer(row, names) => {
                let place = names.iter().position(|name| *name == column);
                return Ok(row.get_ref(place.with_context(|| format!("there is no column {column}"))?)?);
            }
            Source::Reader(row) => *row,
        };
        let raw = row.try_get_raw(column)?;
        Ok(match raw.type_info().name() {
            _ if raw.is_null() => ValueRef::Null,
            "TEXT" => ValueRef::Text(row.try_get_unchecked(column)?),
            "BLOB" => ValueRef::Blob(row.try_get_unchecked(column)?),
            _ => ValueRef::Integer(row.try_get_unchecked(column)?),
        })
    }

    pub fn get<T: FromSql>(&self, column: &str) -> Decoded<T> {
        T::column_result(self.cell(column)?).with_context(|| format!("the column {column}"))
    }

    fn text(&self, column: &str) -> Decoded<Option<&'a str>> {
        self.cell(column)?.as_str_or_null().with_context(|| format!("the column {column}"))
    }

    /// Reads a time as Unix seconds, which the API uses.
    pub fn seconds(&self, column: &str) -> Decoded<i64> {
        self.get(column).map(WallTime::seconds)
    }

    pub fn optional_seconds(&self, column: &str) -> Decoded<Option<i64>> {
        Ok(self.get::<Option<WallTime>>(column)?.map(WallTime::seconds))
    }

    /// Reads JSON. A NULL is read as JSON's `null`.
    pub fn json<T: serde::de::DeserializeOwned>(&self, column: &str) -> Decoded<T> {
        Ok(serde_json::from_str(self.text(column)?.unwrap_or("null"))?)
    }

    /// Reads an enum that is stored as its name.
    pub fn word<T: std::str::FromStr>(&self, column: &str) -> Decoded<T> {
        let text = self.text(column)?.unwrap_or_default();
        text.parse().ok().with_context(|| format!("unknown value {text:?}"))
    }

    /// Reads a peer from the columns of its name and its node.
    pub fn peer(&self, name: &str, node: &str) -> Decoded<PeerId> {
        self.optional_peer(name, node)?.with_context(|| format!("the column {name} is NULL"))
    }

    pub fn optional_peer(&self, name: &str, node: &str) -> Decoded<Option<PeerId>> {
        let node = self.get::<Option<NodeId>>(node)?.unwrap_or(self.nodes.id);
        Ok(self.text(name)?.map(|name| self.nodes.peer(name, node)))
    }

    /// Reads a reference to a task from the columns `task` and `task_id`.
    pub fn task_key(&self) -> Decoded<Option<TaskKey>> {
        let uuid: Option<Uuid> = self.get("task")?;
        Ok(uuid.zip(self.get("task_id")?).map(|(uuid, number)| TaskKey { uuid, number }))
    }
}
