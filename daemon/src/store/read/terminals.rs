//! The query for this host's terminals.

use crate::{
    domain::{ids::ProjectId, terminals::Terminal},
    store::query::Query,
};

/// Selects every terminal with its project.
pub fn all() -> Query<(ProjectId, Terminal)> {
    Query::new("SELECT project, terminal FROM terminals", [], |row| Ok((row.get("project")?, row.json("terminal")?)))
}
