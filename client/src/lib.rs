//! `hccctl`: commands and provider hooks. It only calls the daemon, and never opens the database.

mod ancestors;
mod args;
mod caller;
pub mod cli;
mod commands;
pub mod connection;
pub mod hook;
mod mcp;
mod output;
mod providers;
mod settings;
pub mod shim;
mod start;
mod table;
