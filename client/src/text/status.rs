//! Formats a project's status as text.

use hcc_proto::pb;

use crate::text::{changes::record_lines, table::from_now};

/// Returns a line about the link to the partner, after a newline. It is empty if the project has no partner.
pub fn link_line(status: &pb::ProjectStatus) -> String {
    let line = |pb::PartnerLink { node, connected }: &_| {
        let state = if *connected { "up" } else { "down; see `hccctl sync status`" };
        format!("\nShared with {node}. The link is {state}.")
    };
    status.partner.as_ref().map(line).unwrap_or_default()
}

pub fn summary(status: &pb::ProjectStatus, how_to_get_a_project: &str) -> String {
    let pb::ProjectStatus { root, peer, unread, active_peers, stale_peers, active_locks, .. } = status;
    if !status.registered {
        return format!("{root} is not a project yet; {how_to_get_a_project}");
    }
    let tasks: Vec<_> = status.tasks.iter().map(|count| format!("{} {}", count.n, count.status)).collect();
    let tasks = if tasks.is_empty() { "none".into() } else { tasks.join(", ") };
    let grace = status
        .clock_grace_until
        .map(|until| format!("\nThe clock jumped. No lease ends until the grace does, {}.", from_now(until)));
    format!(
        "{root}\nYou are {peer}, with {unread} unread.\nPeers: {active_peers} active, {stale_peers} gone. \
         Locks: {active_locks}. Tasks: {tasks}.{}{}{}",
        link_line(status),
        grace.unwrap_or_default(),
        status.changes.as_ref().map(record_lines).unwrap_or_default()
    )
}
