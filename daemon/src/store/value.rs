//! Converts between domain types and the values of columns.

use rusqlite::types::{FromSql, FromSqlResult, ToSqlOutput, ValueRef};
use uuid::Uuid;

use crate::domain::{
    ids::{NodeId, PeerId, ProjectId, RequestId},
    nodes::Nodes,
    time::WallTime,
};

pub enum Value {
    Null,
    Integer(i64),
    Text(String),
    Id(Uuid),
    Blob(Vec<u8>),
}

/// A column of a row to write, or a parameter of a query.
pub enum Param {
    Value(Value),
    /// The id of a peer's node, which is looked up when the parameter is bound.
    NodeOf(PeerId),
    OwnNode,
}

/// Returns the parameter for a peer's node. A peer is stored as its name and its node's id.
pub fn node_of(peer: &PeerId) -> Param {
    Param::NodeOf(peer.clone())
}

impl Param {
    pub fn resolve(self, nodes: &Nodes) -> Value {
        match self {
            Self::Value(value) => value,
            Self::NodeOf(peer) => Value::Id(nodes.node_of(&peer).into()),
            Self::OwnNode => Value::Id(nodes.id.into()),
        }
    }
}

/// Builds an array of [`Param`]s.
macro_rules! row {
    ($($value:expr),* $(,)?) => { [$($crate::store::value::Param::from($value)),*] };
}
pub(crate) use row;

macro_rules! param_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Param {
            fn from(value: $source) -> Self {
                Self::Value(Value::$variant(value.into()))
            }
        }
    )*};
}

param_from!(i64 => Integer, bool => Integer, Vec<u8> => Blob, &str => Text, &String => Text, String => Text);
param_from!(Uuid => Id, ProjectId => Id, NodeId => Id, RequestId => Id);

impl From<usize> for Param {
    fn from(count: usize) -> Self {
        (count as i64).into()
    }
}

impl From<WallTime> for Param {
    fn from(time: WallTime) -> Self {
        time.millis().into()
    }
}

impl<T: Into<Param>> From<Option<T>> for Param {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Value(Value::Null), Into::into)
    }
}

impl rusqlite::ToSql for Value {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Id(id) => ValueRef::Blob(id.as_bytes()),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        }))
    }
}

macro_rules! id_column {
    ($($id:ty),*) => {$(
        impl FromSql for $id {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                Uuid::column_result(value).map(Self::from)
            }
        }

        impl rusqlite::ToSql for $id {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                Ok(Uuid::from(*self).into())
            }
        }
    )*};
}

id_column!(ProjectId, NodeId, RequestId);

impl FromSql for WallTime {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self::from_millis)
    }
}

pub fn json_text(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("plain data serializes")
}
