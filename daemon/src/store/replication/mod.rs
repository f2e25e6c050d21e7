//! The store's side of replication, on the `hcc-replica` library.

pub mod changes;
pub mod feed;
pub mod ledger;
pub mod reports;
