//! Runs the real binaries in a scratch home with an empty environment.

mod agent;
mod clock;
pub mod faults;
mod fill;
mod pair;
mod process;
mod relay;
mod served;
mod world;

pub use agent::Agent;
pub use fill::Size;
pub use pair::{Node, Pair};
pub use process::{Outcome, Process, eventually};
pub use relay::Relay;
pub use served::{Served, own_address};
pub use world::{World, binary};
