//! Holds the engine's work for a cluster. [`crate::engine::rounds`] runs it in the order that a write needs.

pub mod deciding;
pub mod fetching;
pub mod heartbeats;
pub mod membership;
pub mod queue;
pub mod reports;
