//! The SQLite database: its schema and all of the daemon's SQL.
//!
//! Two drivers are used. The engine's [`writer::Writer`] uses rusqlite, which the replica library needs, and runs on
//! the engine's own thread. The [`readers::Readers`] use sqlx. A query in [`read`] runs on either.

pub mod by_number;
pub mod changes;
pub mod errors;
pub mod hello_cc;
pub mod maintenance;
pub mod paging;
pub mod query;
pub mod read;
pub mod readers;
pub mod replication;
pub mod replies;
pub mod value;
pub mod write;
pub mod writer;

use std::time::Duration;

/// How long a write waits for another program that holds the database's write lock.
pub const BUSY_TIMEOUT: Duration = Duration::from_millis(250);
