//! `hccctl`: commands and provider hooks. It only calls the daemon, and never opens the database.

mod ancestors;
mod args;
mod caller;
pub mod cli;
mod commands;
pub mod connection;
pub mod hook;
mod manager;
mod mcp;
mod output;
mod providers;
pub mod remote;
mod settings;
pub mod shim;
mod start;
mod table;
pub mod target;
