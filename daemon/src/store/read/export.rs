//! Exports a project as JSON lines.

use std::io::Write;

use hcc_proto::{Failure, HasRows, Result, pb};
use serde::Serialize;
use serde_json::json;

use crate::{
    domain::ids::ProjectId,
    store::{
        paging::Paged,
        read::{events, handoffs, mail, notes, tasks, tasks::TaskFilter},
        readers::{ReadSnapshot, Readers},
    },
};

pub fn line(out: &mut impl Write, kind: &str, row: impl Serialize) -> Result<()> {
    writeln!(out, "{}", json!({"kind": kind, "row": row}))
        .map_err(|error| Failure::io("cannot spool the export", error))
}

/// Writes all that the database holds of the project, from one snapshot.
pub async fn write(readers: &Readers, project: ProjectId, out: &mut impl Write) -> Result<()> {
    let snapshot = &mut readers.snapshot().await?;
    let all_tasks = TaskFilter { finished_too: true, ..TaskFilter::default() };
    write_list(snapshot, out, "task", |page| tasks::list(project, &all_tasks, page)).await?;
    write_list(snapshot, out, "message", |page| mail::recent(project, &Default::default(), page)).await?;
    write_list(snapshot, out, "delivery", |page| mail::deliveries(project, page)).await?;
    write_list(snapshot, out, "handoff", |page| handoffs::list(project, &Default::default(), page)).await?;
    write_list(snapshot, out, "note", |page| notes::list(project, page)).await?;
    write_list(snapshot, out, "event", |page| events::recent(project, &events::EventFilter::default(), page)).await
}

async fn write_list<L: HasRows<Row: prost::Message + Serialize>>(
    snapshot: &mut ReadSnapshot,
    out: &mut impl Write,
    kind: &str,
    query: impl Fn(&pb::Page) -> Result<Paged<L>>,
) -> Result<()> {
    let mut page = pb::Page::default();
    loop {
        let (rows, next) = snapshot.page(query(&page)?).await?.into_rows();
        rows.into_iter().try_for_each(|row| line(out, kind, row))?;
        if next.is_empty() {
            return Ok(());
        }
        page.after = next;
    }
}
