//! The rows that the engine writes, by subject. Each function queues its change in the open batch.

pub mod board;
pub mod imports;
pub mod locks;
pub mod mail;
pub mod node;
pub mod peers;
pub mod projects;
pub mod tasks;
