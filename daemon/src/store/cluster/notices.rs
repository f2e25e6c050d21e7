//! Gives notices with temporary numbers their final ones.

use hcc_proto::Result;
use rusqlite::params;

use crate::{
    domain::{cluster::notices::Numbering, ids::ProjectId, time::WallTime},
    store::{query::Query, value::row, writer::Writer},
};

/// Numbers a project's notices from `first` on. Returns `None` if none has a temporary number.
pub fn number_all(store: &mut Writer, project: ProjectId, first: i64) -> Result<Option<Numbering>> {
    let sql = "SELECT max(number) AS oldest, min(number) AS newest, min(created_ms) AS since
               FROM messages WHERE project = ? AND number < 0 HAVING count(*) > 0";
    let found = store.optional(Query::new(sql, row![project], move |row| {
        Ok((Numbering { oldest: row.get("oldest")?, newest: row.get("newest")?, first }, row.get::<WallTime>("since")?))
    }))?;
    let Some((numbering, since)) = found else { return Ok(None) };
    store.write_with(|db| {
        db.prepare_cached("UPDATE messages SET number = ?2 - number WHERE project = ?1 AND number < 0")?
            .execute(params![project, numbering.offset()])?;
        for field in ["$.message_id", "$.thread_id"] {
            db.prepare_cached(
                "UPDATE events SET payload = json_set(payload, ?3, ?2 - (payload ->> ?3))
                 WHERE created_ms >= ?4 AND project = ?1 AND type LIKE 'message.%'
                   AND payload ->> ?3 BETWEEN ?5 AND ?6",
            )?
            .execute(params![
                project,
                numbering.offset(),
                field,
                since.millis(),
                numbering.newest,
                numbering.oldest
            ])?;
        }
        Ok(Some(numbering))
    })
}
