//! Builds the text for agents and people from domain values. Nothing here does I/O.

pub mod advice;
pub mod changes;
pub mod conflicts;
pub mod context;
pub mod guard;
pub mod needs;
pub mod route;
