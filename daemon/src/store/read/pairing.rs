//! Queries for the pairing, the shared projects, and the requests that the joiner has withdrawn.

use uuid::Uuid;

use crate::{
    domain::{
        ids::{ProjectId, RequestId},
        pairing::Pairing,
    },
    store::{query::Query, value::row},
};

pub fn get() -> Query<Pairing> {
    Query::new("SELECT pairing FROM pairing", [], |row| row.json("pairing"))
}

/// Selects each shared project with its name.
pub fn shared() -> Query<(ProjectId, String)> {
    let sql = "SELECT project, coalesce(name, '') AS name FROM shared_projects LEFT JOIN projects USING (project)";
    Query::new(sql, [], |row| Ok((row.get("project")?, row.get("name")?)))
}

/// Selects each withdrawal's own id, and the request that it withdraws.
pub fn withdrawals(project: ProjectId) -> Query<(Uuid, RequestId)> {
    let sql = "SELECT uuid, request FROM withdrawals WHERE project = ?";
    Query::new(sql, row![project], |row| Ok((row.get("uuid")?, row.get("request")?)))
}
