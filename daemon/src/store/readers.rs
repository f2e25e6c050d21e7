//! Read-only connections. They see what is committed, and never wait for the writer.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use hcc_proto::{HasRows, Result};
use rusqlite::OpenFlags;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Sqlite, SqliteConnection, SqlitePool, Transaction,
    sqlite::{SqliteConnectOptions, SqlitePoolOptions},
};

use crate::{
    domain::nodes::Nodes,
    store::{
        BUSY_TIMEOUT,
        by_number::ByNumber,
        errors::{failed, replica_failed},
        paging::Paged,
        query::{Query, Row},
        value::Value,
    },
};

const CONNECTIONS: u32 = 4;

/// A pool of read-only connections.
#[derive(Clone)]
pub struct Readers {
    pool: SqlitePool,
    path: PathBuf,
    nodes: Arc<dyn Fn() -> Arc<Nodes> + Send + Sync>,
}

impl Readers {
    /// Creates the pool, which connects on first use. `nodes` returns the currently known nodes, which are needed to
    /// give stored peers their addresses.
    pub fn open(path: PathBuf, nodes: impl Fn() -> Arc<Nodes> + Send + Sync + 'static) -> Self {
        let options = SqliteConnectOptions::new()
            .filename(&path)
            .read_only(true)
            .busy_timeout(BUSY_TIMEOUT)
            .row_buffer_size(16)
            .disable_statement_logging();
        let pool = SqlitePoolOptions::new()
            .max_connections(CONNECTIONS)
            .test_before_acquire(false)
            // Without these two limits the pool has no timer, and an idle daemon sleeps.
            .idle_timeout(None)
            .max_lifetime(None)
            .connect_lazy_with(options);
        Self { pool, path, nodes: Arc::new(nodes) }
    }

    pub async fn all<T: Send>(&self, query: Query<T>) -> Result<Vec<T>> {
        let mut connection = self.pool.acquire().await.map_err(failed)?;
        rows(&mut connection, (self.nodes)(), query).try_collect().await
    }

    pub async fn optional<T: Send>(&self, query: Query<T>) -> Result<Option<T>> {
        Ok(self.all(query).await?.pop())
    }

    /// Runs a statement that always returns one row.
    pub async fn one<T: Send>(&self, query: Query<T>) -> Result<T> {
        self.optional(query).await?.ok_or_else(|| failed(sqlx::Error::RowNotFound))
    }

    /// Returns the one row that has a number, or a failure that explains why there is none or several.
    pub async fn by_number<T: Send>(&self, lookup: ByNumber<T>) -> Result<T> {
        let ByNumber { rows, number } = lookup;
        match <[T; 1]>::try_from(self.all(rows).await?) {
            Ok([row]) => Ok(row),
            Err(rows) => Err(number.not_one(rows.len(), self.all(number.successors()).await?)),
        }
    }

    pub async fn page<L: HasRows<Row: prost::Message>>(&self, page: Paged<L>) -> Result<L> {
        let mut connection = self.pool.acquire().await.map_err(failed)?;
        page.collect(|query| rows(&mut connection, (self.nodes)(), query)).await
    }

    /// Starts a series of reads that all see the database as it is now.
    pub async fn snapshot(&self) -> Result<ReadSnapshot> {
        Ok(ReadSnapshot { transaction: self.pool.begin().await.map_err(failed)?, nodes: (self.nodes)() })
    }

    /// Runs a read of the replica library, which blocks, on a thread and a rusqlite connection of its own.
    pub async fn blocking<T: Send + 'static>(
        &self,
        read: impl FnOnce(rusqlite::Connection) -> hcc_replica::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.path.clone();
        let reading = tokio::task::spawn_blocking(move || {
            let db = open_read_only(&path)?;
            db.set_prepared_statement_cache_capacity(64);
            read(db)
        });
        reading.await.map_err(failed)?.map_err(replica_failed)
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}

pub fn open_read_only(path: &Path) -> rusqlite::Result<rusqlite::Connection> {
    rusqlite::Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)
}

/// A read transaction, whose queries all see the same state of the database.
pub struct ReadSnapshot {
    transaction: Transaction<'static, Sqlite>,
    nodes: Arc<Nodes>,
}

impl ReadSnapshot {
    pub async fn page<L: HasRows<Row: prost::Message>>(&mut self, page: Paged<L>) -> Result<L> {
        page.collect(|query| rows(&mut self.transaction, self.nodes.clone(), query)).await
    }
}

fn rows<'a, T: Send + 'a>(
    connection: &'a mut SqliteConnection,
    nodes: Arc<Nodes>,
    query: Query<T>,
) -> BoxStream<'a, Result<T>> {
    let Query { sql, params, decode } = query;
    // The SQL is safe because a caller's text is only ever passed in a parameter.
    let mut statement = sqlx::query(AssertSqlSafe(sql));
    for param in params {
        statement = match param.resolve(&nodes) {
            Value::Null => statement.bind(None::<i64>),
            Value::Integer(number) => statement.bind(number),
            Value::Text(text) => statement.bind(text),
            Value::Id(id) => statement.bind(id),
            Value::Blob(bytes) => statement.bind(bytes),
        };
    }
    let decoded = move |row: sqlx::Result<_>| decode(&Row::of_reader(&row?, &nodes));
    statement.fetch(connection).map(decoded).map_err(failed).boxed()
}
