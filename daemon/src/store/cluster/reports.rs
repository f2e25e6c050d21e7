//! Stores what one host reports to the others from its memory.

use crate::{
    domain::ids::{NodeId, ProjectId},
    store::{
        query::Query,
        value::{Param, row},
        writer::{Table, Writer},
    },
};

const REPORTS: Table = Table { name: "host_reports", key: "project, node, subject", rest: "report" };

pub fn put(store: &mut Writer, project: ProjectId, subject: &str, report: Vec<u8>) {
    store.put(&REPORTS, row![project, Param::OwnNode, subject, report]);
}

pub fn delete(store: &mut Writer, project: ProjectId, subject: &str) {
    store.delete(&REPORTS, row![project, Param::OwnNode, subject]);
}

/// Selects each other host's report on a subject.
pub fn of_others<R: prost::Message + Default>(project: ProjectId, subject: &str) -> Query<(NodeId, R)> {
    let sql = "SELECT node, report FROM host_reports WHERE project = ? AND subject = ? AND node <> ?";
    Query::new(sql, row![project, subject, Param::OwnNode], |row| {
        Ok((row.get("node")?, R::decode(&*row.get::<Vec<u8>>("report")?)?))
    })
}
