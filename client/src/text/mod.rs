//! The daemon's replies as people and models read them.

pub mod events;
pub mod handoffs;
pub mod locks;
pub mod mail;
pub mod peers;
pub mod status;
pub mod table;
pub mod tasks;
