//! Runs the real binaries in a scratch home with an empty environment.

mod agent;
mod process;
mod world;

pub use agent::Agent;
pub use process::{Outcome, Process, eventually};
pub use world::{World, binary};
