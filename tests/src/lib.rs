//! The test harness, which runs the real binaries with an empty environment, a scratch home directory and a scratch
//! data folder.

mod agent;
mod clock;
pub mod cluster;
pub mod editing;
pub mod faults;
mod file_id;
mod fill;
pub mod hello_cc;
mod mcp;
mod pair;
pub mod postgres;
pub mod power_cut;
mod process;
mod relay;
mod served;
mod world;

pub use agent::{Agent, Called, OpenCall, WAKE_PROMPT};
pub use fill::Size;
pub use mcp::McpServer;
pub use pair::{Node, Pair};
pub use process::{Outcome, Process, eventually, setting};
pub use relay::Relay;
pub use served::{Served, own_address};
pub use world::{World, binary};
