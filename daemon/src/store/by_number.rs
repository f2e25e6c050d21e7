//! Finds a task or message by the number that people type. If a number was given out twice, it is retired and its rows
//! get new ones.

use hcc_proto::{Code, Failure};

use crate::{
    domain::{ids::ProjectId, numbers::Numbered},
    store::{query::Query, value::row},
};

/// A query for the one row that has a number.
pub struct ByNumber<T> {
    pub rows: Query<T>,
    pub number: WantedNumber,
}

/// The number that was asked for, with what is needed to explain a failure.
pub struct WantedNumber {
    pub project: ProjectId,
    pub kind: Numbered,
    pub number: i64,
    /// The command that shows which numbers there are.
    pub listed_by: &'static str,
}

impl WantedNumber {
    /// Selects the new numbers that this number's rows got, if it was retired.
    pub fn successors(&self) -> Query<i64> {
        let sql = "SELECT successor AS value FROM retired_numbers WHERE project = ? AND kind = ? AND number = ?";
        Query::value(sql, row![self.project, self.kind.to_string(), self.number])
    }

    /// Explains why the number has no row, or several.
    pub fn not_one(&self, rows: usize, successors: Vec<i64>) -> Failure {
        let Self { kind, number, listed_by, .. } = self;
        let twice = |now: &str| Code::Renumbered.because(format!("there was more than one {kind} #{number}; {now}"));
        let failure = if !successors.is_empty() {
            let numbers: Vec<_> = successors.iter().map(|number| format!("#{number}")).collect();
            twice(&format!("they are now {}", numbers.join(" and "))).with("now", successors)
        } else if rows == 0 {
            Code::NotFound.because(format!("there is no {kind} #{number}; see `hccctl {listed_by}`"))
        } else {
            twice("the home gives them new numbers when the link is up")
        };
        failure.with(&format!("{kind}_id"), *number)
    }
}
