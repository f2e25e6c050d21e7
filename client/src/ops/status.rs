//! Fetches the overview of a project that `status` shows.

use hcc_proto::{Result, pb};
use serde_json::json;

use crate::{
    ops::client::Client,
    output::{Output, with},
    text::{events::event_table, locks::lock_table, peers::peer_table, status::summary},
};

/// How many rows each table of an overview shows.
pub const ROWS_SHOWN: usize = 12;

pub async fn overview(client: &mut Client) -> Result<Output> {
    let status = client.call(pb::GetStatusRequest::default()).await?;
    let recent_events = latest_events(client, 8).await?;
    let mut parts = vec![summary(&status, client.how_to_get_a_project())];
    if status.registered && !client.json {
        let active = pb::ListPeersRequest { only_active: true, ..Default::default() };
        let peers = client.list(active, ROWS_SHOWN).await?.rows;
        let locks = client.list(pb::ListLocksRequest::default(), ROWS_SHOWN).await?;
        parts.push(format!("Active peers\n{}", peer_table(peers.iter())));
        parts.push(format!(
            "Locks\n{}{}",
            lock_table(&locks.rows),
            if locks.more { "\n… see `hccctl lock list`" } else { "" }
        ));
        parts.push(format!("Latest events\n{}", event_table(&recent_events)));
    }
    Ok(Output::new(with(status, json!({"recent_events": recent_events})), parts.join("\n\n")))
}

/// Returns the latest events, oldest first.
pub async fn latest_events(client: &mut Client, limit: usize) -> Result<Vec<pb::Event>> {
    Ok(client.list(pb::ListEventsRequest::default(), limit).await?.rows.into_iter().rev().collect())
}
