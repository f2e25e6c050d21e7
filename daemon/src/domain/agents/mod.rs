//! Holds what hcc keeps in memory about each running agent: what it has been told and offered, and whether to wake it.

pub mod briefing;
pub mod offers;
pub mod wake;
