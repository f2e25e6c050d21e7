//! Runs the real binaries in a scratch home with an empty environment.

mod agent;
mod clock;
mod pair;
mod process;
mod relay;
mod world;

pub use agent::Agent;
pub use pair::{Node, Pair};
pub use process::{Outcome, Process, eventually};
pub use relay::Relay;
pub use world::{World, binary};
