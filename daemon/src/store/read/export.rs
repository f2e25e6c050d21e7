//! A project as JSON lines.

use std::io::Write;

use hcc_proto::{Failure, HasRows, Result, pb};
use serde::Serialize;
use sqlx::{Connection, Row};
use uuid::Uuid;

use crate::store::{Db, errors::failed, events, handoffs, mail, node, notes, paging, tasks};

pub fn line(out: &mut impl Write, kind: &str, row: impl Serialize) -> Result<()> {
    writeln!(out, "{}", serde_json::json!({"kind": kind, "row": row}))
        .map_err(|error| Failure::io("cannot spool the export", error))
}

/// What the database holds of it, from one snapshot.
pub async fn write(db: &mut Db, project: Uuid, out: &mut impl Write) -> Result<()> {
    let db = &mut *db.begin().await.map_err(failed)?;
    macro_rules! every {
        ($kind:literal, |$page:ident| $list:expr) => {
            let mut $page = pb::Page::default();
            loop {
                let (rows, next) = $list.await?.into_rows();
                rows.into_iter().try_for_each(|row| line(out, $kind, row))?;
                if next.is_empty() {
                    break;
                }
                $page.after = next;
            }
        };
    }
    let all = tasks::Filter { status: None, peer: None, finished_too: true, parent: None };
    every!("task", |page| tasks::list(db, project, &all, &page));
    every!("message", |page| mail::recent(db, project, &page));
    every!("delivery", |page| deliveries(db, project, &page));
    every!("handoff", |page| handoffs::list(db, project, None, false, &page));
    every!("note", |page| notes::list(db, project, &page));
    every!("event", |page| events::recent(db, project, &page));
    Ok(())
}

async fn deliveries(db: &mut Db, project: Uuid, page: &pb::Page) -> Result<pb::DeliveryList> {
    let sql = concat!(
        "SELECT m.number, d.read_ms / 1000, ",
        node::address!("d.peer", "d.node"),
        ", json_array(hex(d.message), hex(d.project), hex(d.node), d.peer) AS cursor
         FROM deliveries d CROSS JOIN messages m ON m.uuid = d.message
         WHERE +d.project = ? AND (d.message, d.project, d.node, d.peer) > (unhex(?), unhex(?), unhex(?), ?)
         ORDER BY d.message, d.project, d.node, d.peer LIMIT ?"
    );
    let after: [String; 4] = paging::cursor(page, Default::default())?;
    let query = after.into_iter().fold(sqlx::query(sql).bind(project), |query, part| query.bind(part));
    let delivery = |row: &sqlx::sqlite::SqliteRow| {
        Ok(pb::Delivery { message_id: row.try_get(0)?, read_at: row.try_get(1)?, peer: row.try_get(2)? })
    };
    paging::read(db, query, page, delivery).await
}
