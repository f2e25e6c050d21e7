//! `hccctl`: commands and provider hooks. It only calls the daemon, and never opens the database.

mod args;
mod caller;
pub mod cli;
mod commands;
pub mod connection;
pub mod hook;
mod output;
mod providers;
mod start;
mod table;
