//! Queries for which task, message and handoff numbers are in use, and which are used more than once.

use crate::{
    domain::{
        ids::ProjectId,
        numbers::{Clash, Numbered},
    },
    store::{
        query::Query,
        value::{json_text, row},
    },
};

pub fn table_of(kind: Numbered) -> &'static str {
    match kind {
        Numbered::Task => "tasks",
        Numbered::Message => "messages",
        Numbered::Handoff => "handoffs",
    }
}

/// Selects the numbers of this kind that several of the project's rows have.
pub fn clashes(project: ProjectId, kind: Numbered) -> Query<Clash> {
    let sql = format!("SELECT number FROM {} WHERE project = ? GROUP BY number HAVING count(*) > 1", table_of(kind));
    Query::new(sql, row![project], move |row| Ok(Clash { project, kind, number: row.get("number")? }))
}

/// Counts the rows that have this number in the two projects.
pub fn holders(kind: Numbered, [a, b]: [ProjectId; 2], number: i64) -> Query<i64> {
    let sql = format!("SELECT count(*) AS value FROM {} WHERE project IN (?, ?) AND number = ?", table_of(kind));
    Query::value(sql, row![a, b, number])
}

/// Selects the numbers among `numbers` that the project's rows have.
pub fn taken(project: ProjectId, kind: Numbered, numbers: &[i64]) -> Query<i64> {
    let sql = format!("SELECT value FROM json_each(?) CROSS JOIN {} ON project = ? AND number = value", table_of(kind));
    Query::value(sql, row![json_text(&numbers), project])
}
