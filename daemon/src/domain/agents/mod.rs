//! What hcc keeps in memory about each running agent.

pub mod briefing;
pub mod wake;
