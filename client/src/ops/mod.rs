//! The operations that the command line and the MCP server share. Each takes a typed request, calls the daemon, and
//! returns the result as data and as text.

pub mod changes;
pub mod client;
pub mod handoffs;
pub mod locks;
pub mod mail;
pub mod notes;
pub mod plan;
pub mod status;
pub mod tasks;
