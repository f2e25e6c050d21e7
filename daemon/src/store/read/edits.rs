//! The query for when each peer last edited each file on this host.

use std::path::PathBuf;

use crate::{
    domain::{edits::history::LastEdit, ids::PeerId},
    store::query::Query,
};

pub fn all() -> Query<(PathBuf, LastEdit)> {
    Query::new("SELECT path, project, peer, edited_ms FROM last_edits", [], |row| {
        let peer = PeerId::local(&row.get::<String>("peer")?);
        let edit = LastEdit { project: row.get("project")?, peer, edited_at: row.get("edited_ms")? };
        Ok((row.get::<String>("path")?.into(), edit))
    })
}
