//! Text for agents and people, worded from domain values. Nothing here does I/O.

pub mod advice;
pub mod context;
pub mod route;
