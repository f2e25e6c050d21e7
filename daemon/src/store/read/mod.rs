//! The queries, by subject. Each function returns a query to run on the writer or on a reader.

pub mod claims;
pub mod events;
pub mod export;
pub mod handoffs;
pub mod imports;
pub mod locks;
pub mod mail;
pub mod needs;
pub mod node;
pub mod notes;
pub mod numbers;
pub mod pairing;
pub mod peers;
pub mod projects;
pub mod tasks;
pub mod terminals;
pub mod tokens;
