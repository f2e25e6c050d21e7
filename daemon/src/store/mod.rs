//! The SQLite database: its schema and all of the daemon's SQL. A cluster's shared database is in [`postgres`].
//!
//! Two drivers are used. The engine's [`writer::Writer`] uses rusqlite, which the replica library needs, and runs on
//! the engine's own thread. The [`readers::Readers`] use sqlx. A query in [`read`] runs on either.

pub mod by_number;
pub mod capture;
pub mod changes;
pub mod cluster;
pub mod errors;
pub mod hello_cc;
pub mod maintenance;
pub mod paging;
pub mod postgres;
pub mod query;
pub mod read;
pub mod readers;
pub mod replicated_tables;
pub mod replication;
pub mod replies;
pub mod search;
pub mod value;
pub mod write;
pub mod writer;

use std::time::Duration;

/// How long a write waits for another program that holds the database's write lock.
pub const BUSY_TIMEOUT: Duration = Duration::from_millis(250);
