//! The SQLite database: its schema and all of the daemon's SQL.

pub mod arrivals;
pub mod claims;
pub mod edits;
pub mod events;
pub mod feed;
pub mod handoffs;
pub mod ledger;
pub mod locks;
pub mod mail;
pub mod node;
pub mod notes;
pub mod numbers;
mod paging;
pub mod pairing;
pub mod peers;
pub mod projects;
pub mod requests;
pub mod schema;
pub mod search;
pub mod sync_reports;
pub mod tasks;
pub mod terminals;
mod writer;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use hcc_proto::{Code, Failure, Result};
use rusqlite::OpenFlags;
use sqlx::{
    ConnectOptions, Sqlite, SqlitePool,
    pool::PoolConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
pub use writer::Writer;

pub type Db = sqlx::SqliteConnection;

/// Only another program can hold the write lock, and hooks queue behind this wait.
const BUSY_TIMEOUT: Duration = Duration::from_millis(250);
const READERS: u32 = 4;

/// Opens the database, creating or migrating it. A new one is a node of this name.
pub async fn open(path: &Path, node_name: &str, now_ms: i64) -> anyhow::Result<(Writer, Readers)> {
    let opened = async {
        // SQLite gives the WAL and SHM files the mode of this one.
        drop(hcc_proto::home::open_private(path)?);
        let options = SqliteConnectOptions::new().filename(path).busy_timeout(BUSY_TIMEOUT).disable_statement_logging();
        let durable = options.clone().journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full);
        let mut db = durable.statement_cache_capacity(256).connect().await?;
        schema::migrate(&mut db).await?;
        node::create_if_missing(&mut db, node_name, now_ms).await?;
        let pool = SqlitePoolOptions::new()
            .max_connections(READERS)
            .test_before_acquire(false)
            // With neither, the pool has no timer, and an idle daemon sleeps.
            .idle_timeout(None)
            .max_lifetime(None)
            .connect_lazy_with(options.read_only(true).row_buffer_size(16).with_regexp());
        anyhow::Ok((Writer::new(db).await?, Readers { pool, path: path.into() }))
    };
    opened.await.with_context(|| format!("cannot open {}", path.display()))
}

/// Read-only connections, which see what is committed and never wait for the writer.
#[derive(Clone)]
pub struct Readers {
    pool: SqlitePool,
    path: PathBuf,
}

impl Readers {
    pub async fn get(&self) -> Result<PoolConnection<Sqlite>> {
        self.pool.acquire().await.map_err(failed)
    }

    /// For the replica library, which blocks: a connection of its own, off the daemon's thread.
    async fn directly<T: Send + 'static>(
        &self,
        read: impl FnOnce(rusqlite::Connection) -> hcc_replica::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.path.clone();
        let reading = tokio::task::spawn_blocking(move || {
            let db = rusqlite::Connection::open_with_flags(
                path,
                OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX,
            )?;
            db.set_prepared_statement_cache_capacity(64);
            read(db)
        });
        reading.await.map_err(failed)?.map_err(ledger::replica_failed)
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}

fn failed(error: impl std::fmt::Display) -> Failure {
    Code::StorageFailed.because(format!("the database failed, and nothing was changed: {error}"))
}

fn json_column<T: serde::de::DeserializeOwned>(text: &str) -> sqlx::Result<T> {
    serde_json::from_str(text).map_err(|error| sqlx::Error::Decode(error.into()))
}

fn word_column<T: std::str::FromStr<Err = strum::ParseError>>(text: &str) -> sqlx::Result<T> {
    text.parse().map_err(|_| sqlx::Error::Decode(format!("unknown value {text:?}").into()))
}

fn json_text(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("plain data serializes")
}
