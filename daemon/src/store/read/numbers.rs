//! The numbers that people type, and what becomes of one that both nodes gave out.

use hcc_proto::{Code, Failure, Result};
use rusqlite::params;
use uuid::Uuid;

use crate::store::{Db, Writer, errors::failed, projects::Counters};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Numbered {
    Task,
    Message,
    Handoff,
}

impl Numbered {
    pub fn table(self) -> &'static str {
        match self {
            Self::Task => "tasks",
            Self::Message => "messages",
            Self::Handoff => "handoffs",
        }
    }

    pub fn counter(self, counters: &mut Counters) -> &mut i64 {
        match self {
            Self::Task => &mut counters.task,
            Self::Message => &mut counters.message,
            Self::Handoff => &mut counters.handoff,
        }
    }

    /// The one row that was found by `number`. `listed_by` is the command that shows which there are.
    pub async fn only<T>(
        self,
        db: &mut Db,
        (project, number): (Uuid, i64),
        mut found: Vec<T>,
        listed_by: &str,
    ) -> Result<T> {
        if found.len() == 1 {
            return Ok(found.remove(0));
        }
        let sql = "SELECT successor FROM retired_numbers WHERE project = ? AND kind = ? AND number = ?";
        let query = sqlx::query_scalar(sql).bind(project).bind(self.to_string()).bind(number);
        let successors: Vec<i64> = query.fetch_all(db).await.map_err(failed)?;
        let twice = |now: &str| Code::Renumbered.because(format!("there was more than one {self} #{number}; {now}"));
        let failure: Failure = if !successors.is_empty() {
            let numbers: Vec<_> = successors.iter().map(|number| format!("#{number}")).collect();
            twice(&format!("they are now {}", numbers.join(" and "))).with("now", successors)
        } else if found.is_empty() {
            Code::NotFound.because(format!("there is no {self} #{number}; see `hccctl {listed_by}`"))
        } else {
            twice("the home gives them new numbers when the link is up")
        };
        Err(failure.with(&format!("{self}_id"), number))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Clash {
    pub project: Uuid,
    pub kind: Numbered,
    pub number: i64,
}

impl Writer {
    /// Reads every number.
    pub async fn all_clashes(&mut self) -> Result<Vec<Clash>> {
        self.directly(|db, _| {
            let mut clashes = Vec::new();
            for kind in <Numbered as strum::VariantArray>::VARIANTS.iter().copied() {
                let sql = format!("SELECT project, number FROM {} GROUP BY 1, 2 HAVING count(*) > 1", kind.table());
                let clash = |row: &rusqlite::Row| Ok(Clash { project: row.get(0)?, kind, number: row.get(1)? });
                clashes.extend(db.prepare(&sql)?.query_map([], clash)?.collect::<rusqlite::Result<Vec<_>>>()?);
            }
            Ok(clashes)
        })
        .await
    }

    /// How many rows have this number in the two projects.
    pub async fn holders_of(&mut self, kind: Numbered, [a, b]: [Uuid; 2], number: i64) -> Result<i64> {
        let sql = format!("SELECT count(*) FROM {} WHERE project IN (?, ?) AND number = ?", kind.table());
        self.look_directly(|db| Ok(db.prepare_cached(&sql)?.query_row(params![a, b, number], |row| row.get(0))?)).await
    }

    /// Gives every row of each clash a number from `draw`, oldest first, and retires the old one.
    pub async fn renumber(&mut self, clashes: &[Clash], mut draw: impl FnMut(&Clash) -> i64) -> Result<()> {
        self.directly(|db, _| {
            for clash @ Clash { project, kind, number } in clashes {
                let table = kind.table();
                let mut holders = db.prepare_cached(&format!(
                    "SELECT uuid FROM {table} WHERE project = ? AND number = ? ORDER BY created_ms, uuid"
                ))?;
                let holders = holders.query_map(params![project, number], |row| row.get(0))?;
                for uuid in holders.collect::<rusqlite::Result<Vec<Uuid>>>()? {
                    let successor = draw(clash);
                    db.prepare_cached(&format!("UPDATE {table} SET number = ? WHERE uuid = ?"))?
                        .execute(params![successor, uuid])?;
                    db.prepare_cached("INSERT OR IGNORE INTO retired_numbers VALUES (?, ?, ?, ?)")?
                        .execute(params![project, kind.to_string(), number, successor])?;
                }
            }
            Ok(())
        })
        .await
    }
}
