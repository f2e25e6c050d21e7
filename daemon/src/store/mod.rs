//! The SQLite database: its schema and all of the daemon's SQL.

pub mod claims;
pub mod edits;
pub mod errors;
pub mod events;
pub mod export;
pub mod handoffs;
pub mod hello_cc;
pub mod imports;
pub mod locks;
pub mod mail;
pub mod maintenance;
pub mod node;
pub mod notes;
pub mod numbers;
pub mod paging;
pub mod pairing;
pub mod peers;
pub mod projects;
pub mod replication;
pub mod requests;
pub mod search;
pub mod tasks;
pub mod terminals;
pub mod tokens;
pub mod writer;

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use hcc_platform::data_dir::DataDir;
use hcc_proto::Result;
use sqlx::{
    ConnectOptions, Sqlite, SqlitePool,
    pool::PoolConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
pub use writer::Writer;

use crate::store::{
    errors::failed,
    maintenance::{files, schema},
    replication::ledger,
};

pub type Db = sqlx::SqliteConnection;

/// Only another program can hold the write lock, and hooks queue behind this wait.
const BUSY_TIMEOUT: Duration = Duration::from_millis(250);
/// A WAL that one large transaction or slow reader made grow is cut back to this.
const WAL_KEPT_BYTES: &str = "12582912";
/// Twice the usual. A busy page is then copied to the main file half as often.
const CHECKPOINT_AFTER_PAGES: &str = "2000";
const READERS: u32 = 4;

/// Opens the database, creating or migrating it. A new one is a node of this name.
pub async fn open(data_dir: &DataDir, node_name: &str, now_ms: i64) -> anyhow::Result<(Writer, Readers)> {
    let path = &data_dir.database();
    let opened = async {
        schema::prepare(data_dir, node_name, now_ms)?;
        let options = SqliteConnectOptions::new().filename(path).busy_timeout(BUSY_TIMEOUT).disable_statement_logging();
        let durable = options.clone().journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full);
        let db = durable
            // On macOS a plain fsync stops at the drive's cache.
            .pragma("fullfsync", "ON")
            .pragma("wal_autocheckpoint", CHECKPOINT_AFTER_PAGES)
            .pragma("journal_size_limit", WAL_KEPT_BYTES)
            .statement_cache_capacity(256)
            .connect()
            .await?;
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
    pub async fn directly<T: Send + 'static>(
        &self,
        read: impl FnOnce(rusqlite::Connection) -> hcc_replica::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.path.clone();
        let reading = tokio::task::spawn_blocking(move || {
            let db = files::open_read_only(&path)?;
            db.set_prepared_statement_cache_capacity(64);
            read(db)
        });
        reading.await.map_err(failed)?.map_err(ledger::replica_failed)
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}

pub fn json_column<T: serde::de::DeserializeOwned>(text: &str) -> sqlx::Result<T> {
    serde_json::from_str(text).map_err(|error| sqlx::Error::Decode(error.into()))
}

pub fn word_column<T: std::str::FromStr<Err = strum::ParseError>>(text: &str) -> sqlx::Result<T> {
    text.parse().map_err(|_| sqlx::Error::Decode(format!("unknown value {text:?}").into()))
}

pub fn json_text(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("plain data serializes")
}
