//! Encodes rows and keys for the ledger and for the link.

use prost::Message;
use rusqlite::types::{ToSqlOutput, Value, ValueRef};

use crate::{Error, Result};

/// A row's values, sorted by column name. Equal rows have the same encoding.
#[derive(prost::Message)]
struct Row {
    #[prost(message, repeated, tag = "1")]
    cells: Vec<Cell>,
}

/// One value of a row. A cell without content is NULL.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Cell {
    #[prost(oneof = "Content", tags = "1, 2, 3, 4")]
    content: Option<Content>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
enum Content {
    #[prost(sint64, tag = "1")]
    Integer(i64),
    #[prost(double, tag = "2")]
    Real(f64),
    /// Text is kept as bytes, because SQLite allows invalid UTF-8.
    #[prost(bytes = "vec", tag = "3")]
    Text(Vec<u8>),
    #[prost(bytes = "vec", tag = "4")]
    Blob(Vec<u8>),
}

impl Cell {
    pub fn value(&self) -> ValueRef<'_> {
        match &self.content {
            None => ValueRef::Null,
            Some(Content::Integer(number)) => ValueRef::Integer(*number),
            Some(Content::Real(number)) => ValueRef::Real(*number),
            Some(Content::Text(bytes)) => ValueRef::Text(bytes),
            Some(Content::Blob(bytes)) => ValueRef::Blob(bytes),
        }
    }

    /// Returns all the values of a query's row.
    pub fn all_of(row: &rusqlite::Row) -> rusqlite::Result<Vec<Self>> {
        (0..row.as_ref().column_count()).map(|column| row.get_ref(column).map(Self::from)).collect()
    }
}

impl rusqlite::ToSql for Cell {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(self.value()))
    }
}

impl From<ValueRef<'_>> for Cell {
    fn from(value: ValueRef) -> Self {
        let content = match value {
            ValueRef::Null => None,
            ValueRef::Integer(number) => Some(Content::Integer(number)),
            ValueRef::Real(number) => Some(Content::Real(number)),
            ValueRef::Text(bytes) => Some(Content::Text(bytes.into())),
            ValueRef::Blob(bytes) => Some(Content::Blob(bytes.into())),
        };
        Self { content }
    }
}

pub fn encode(row: &rusqlite::Row) -> rusqlite::Result<Vec<u8>> {
    Cell::all_of(row).map(encode_cells)
}

pub fn encode_cells(cells: Vec<Cell>) -> Vec<u8> {
    Row { cells }.encode_to_vec()
}

pub fn decode(row: &[u8]) -> Result<Vec<Cell>> {
    Ok(Row::decode(row).map_err(|_| Error::Protocol("a row does not decode"))?.cells)
}

/// Returns the SQL that computes one column's part of a ledger key. It is SQL so that triggers can use it, and its
/// result holds no comma, since commas separate the parts.
pub fn key_part_sql(column: &str) -> String {
    format!("iif(typeof({column}) = 'text', 'T' || hex({column}), quote({column}))")
}

/// Whether `key` is what [`key_part_sql`] makes of these cells.
pub fn is_key_of<'a>(key: &str, cells: impl Iterator<Item = &'a Cell>) -> bool {
    let mut parts = key.split(',');
    let fits = |cell: &Cell, part: &str| match &cell.content {
        None => false,
        Some(Content::Integer(number)) => part == number.to_string(),
        Some(Content::Real(number)) => part.parse() == Ok(*number) && part.parse::<i64>().is_err(),
        Some(Content::Text(bytes)) => part.strip_prefix('T') == Some(&hex::encode_upper(bytes)),
        Some(Content::Blob(bytes)) => part == format!("X'{}'", hex::encode_upper(bytes)),
    };
    { cells }.all(|cell| parts.next().is_some_and(|part| fits(cell, part))) && parts.next().is_none()
}

pub fn decode_key(key: &str) -> Result<Vec<Cell>> {
    let content = |part: &str| match (part.strip_prefix('T'), part.strip_prefix("X'")) {
        (Some(text), _) => hex::decode(text).ok().map(Content::Text),
        (_, Some(blob)) => hex::decode(blob.trim_end_matches('\'')).ok().map(Content::Blob),
        _ => part.parse().map(Content::Integer).or_else(|_| part.parse().map(Content::Real)).ok(),
    };
    let cell = |part| Ok(Cell { content: Some(content(part).ok_or(Error::Protocol("a key does not decode"))?) });
    key.split(',').map(cell).collect()
}

/// Converts cells to the values that the library's callers see.
pub fn values(cells: &[Cell]) -> Vec<Value> {
    let owned = |cell: &Cell| match cell.value() {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Real(number),
        ValueRef::Text(bytes) => Value::Text(String::from_utf8_lossy(bytes).into()),
        ValueRef::Blob(bytes) => Value::Blob(bytes.into()),
    };
    cells.iter().map(owned).collect()
}
