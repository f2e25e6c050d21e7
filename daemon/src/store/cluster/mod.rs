//! SQLite's side of a cluster: noting this host's changes as intents, and applying the rows that it fetches.

pub mod apply;
pub mod database;
pub mod intents;
pub mod losses;
pub mod notices;
pub mod replies;
pub mod reports;
pub mod settings;
pub mod waiters;
