//! Fetches the overview of a project that `status` shows.

use hcc_proto::{Result, pb};
use serde_json::json;

use super::client::Client;
use crate::{
    output::{Output, with},
    text::{
        conflicts::conflict_table,
        status::{event_overview, lock_overview, peer_overview, summary, task_overview},
        table::{WIDTH, wrapped},
    },
};

/// How many rows each table of an overview shows.
pub const ROWS_SHOWN: usize = 12;

pub async fn overview(client: &mut Client) -> Result<Output> {
    let status = client.call(pb::GetStatusRequest::default()).await?;
    let recent_events = latest_events(client, None, 8).await?;
    let mut parts = vec![summary(&status, client.how_to_get_a_project())];
    if status.registered && !client.json {
        let see = |has_more: bool, command: &str| {
            if has_more { format!("\n… see `hccctl {command}`") } else { String::new() }
        };
        let peers = client.list(pb::ListPeersRequest { only_active: true, ..Default::default() }, ROWS_SHOWN).await?;
        let tasks = client.list(pb::ListTasksRequest::default(), ROWS_SHOWN).await?;
        let locks = client.list(pb::ListLocksRequest::default(), ROWS_SHOWN).await?;
        parts.push(format!("Active peers\n{}{}", peer_overview(&peers.rows), see(peers.more, "peers")));
        parts.push(format!("Open tasks\n{}{}", task_overview(&tasks.rows), see(tasks.more, "task list")));
        parts.push(format!("Locks\n{}{}", lock_overview(&locks.rows), see(locks.more, "lock list")));
        if status.conflict_count > 0 {
            let (table, more) =
                (conflict_table(&status.conflicts, WIDTH), status.conflict_count as usize > status.conflicts.len());
            parts.push(format!("Merge conflicts\n{table}{}", see(more, "conflicts")));
        }
        parts.extend(status.conflict_warnings.iter().map(|warning| wrapped(&format!("Warning: {warning}"))));
        parts.push(format!("Latest events\n{}", event_overview(&recent_events)));
    }
    Ok(Output::new(with(status, json!({"recent_events": recent_events})), parts.join("\n\n")))
}

/// Returns the latest events that `filter` selects, oldest first.
pub async fn latest_events(
    client: &mut Client,
    filter: Option<pb::EventFilter>,
    limit: usize,
) -> Result<Vec<pb::Event>> {
    let request = pb::ListEventsRequest { filter, ..Default::default() };
    Ok(client.list(request, limit).await?.rows.into_iter().rev().collect())
}
