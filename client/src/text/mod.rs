//! Formats the daemon's replies as text for people and models.

pub mod changes;
pub mod conflicts;
pub mod events;
pub mod handoffs;
pub mod locks;
pub mod mail;
pub mod needs;
pub mod peers;
pub mod status;
pub mod table;
pub mod tasks;
