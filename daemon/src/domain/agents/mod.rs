//! What hcc keeps in memory about each running agent.

pub mod wake;
