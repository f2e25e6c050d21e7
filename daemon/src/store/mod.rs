//! The SQLite database: its schema and all of the daemon's SQL.

pub mod edits;
pub mod events;
pub mod handoffs;
pub mod locks;
pub mod mail;
pub mod node;
pub mod notes;
mod paging;
pub mod peers;
pub mod projects;
pub mod requests;
pub mod schema;
pub mod search;
pub mod tasks;
pub mod terminals;
mod writer;

use std::{path::Path, time::Duration};

use anyhow::Context;
use hcc_proto::{Code, Failure, Result};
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

/// Opens the database, creating or migrating it. `fresh` becomes its node if it has none.
pub async fn open(path: &Path, fresh: &node::Node) -> anyhow::Result<(Writer, Readers)> {
    let opened = async {
        // SQLite gives the WAL and SHM files the mode of this one.
        drop(hcc_proto::home::open_private(path)?);
        let options = SqliteConnectOptions::new().filename(path).busy_timeout(BUSY_TIMEOUT).disable_statement_logging();
        let durable = options.clone().journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full);
        let mut db = durable.statement_cache_capacity(256).connect().await?;
        schema::migrate(&mut db).await?;
        let node = node::load_or_create(&mut db, fresh).await?;
        let pool = SqlitePoolOptions::new()
            .max_connections(READERS)
            .test_before_acquire(false)
            // With neither, the pool has no timer, and an idle daemon sleeps.
            .idle_timeout(None)
            .max_lifetime(None)
            .connect_lazy_with(options.read_only(true).row_buffer_size(16).with_regexp());
        anyhow::Ok((Writer::new(db, node), Readers(pool)))
    };
    opened.await.with_context(|| format!("cannot open {}", path.display()))
}

/// Read-only connections, which see what is committed and never wait for the writer.
#[derive(Clone)]
pub struct Readers(SqlitePool);

impl Readers {
    pub async fn get(&self) -> Result<PoolConnection<Sqlite>> {
        self.0.acquire().await.map_err(failed)
    }

    pub async fn close(&self) {
        self.0.close().await;
    }
}

fn failed(error: sqlx::Error) -> Failure {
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
