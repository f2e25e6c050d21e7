//! The library behind `hccctl`: commands, hooks, shims and the MCP server. It calls the daemon, and never opens the
//! database.

mod ancestors;
mod args;
mod caller;
pub mod cli;
pub mod connection;
mod environment;
pub mod hook;
mod manager;
mod mcp;
mod ops;
mod output;
mod own_path;
mod progress;
mod providers;
pub mod remote;
mod runtime;
mod settings;
pub mod shim;
mod start;
pub mod target;
mod text;

pub use ops::plan::Plan;
