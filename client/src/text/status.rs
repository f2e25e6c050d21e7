//! Formats a project's status as text.

use hcc_proto::pb;

use super::{
    events, locks, peers,
    table::{WIDTH, ago, or_blank, table_within, wrapped},
    tasks,
};
use crate::text::{changes::record_lines, table::from_now};

/// Returns a line about the link to the partner or cluster, after a newline. It is empty for an unshared project.
pub fn link_line(status: &pb::ProjectStatus) -> String {
    let line = |pb::PartnerLink { node, connected }: &_| {
        let state = if *connected { "up" } else { "down; see `hccctl sync status`" };
        format!("\nShared with {node}. The link is {state}.")
    };
    let cluster = status.cluster.map(|link| {
        let state = match (link.connected, link.copying) {
            (false, _) => " It takes no writes now; see `hccctl cluster status`.",
            (true, true) => " This machine is still copying it; `hccctl cluster wait` waits for that.",
            (true, false) => "",
        };
        format!("\nShared with the cluster.{state}")
    });
    status.partner.as_ref().map(line).or(cluster).unwrap_or_default()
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
    wrapped(&format!(
        "{root}\nYou are {peer}, with {unread} unread.\nPeers: {active_peers} active, {stale_peers} gone. \
         Locks: {active_locks}. Tasks: {tasks}.{}{}{}",
        link_line(status),
        grace.unwrap_or_default(),
        status.changes.as_ref().map(record_lines).unwrap_or_default()
    ))
}

// The tables below are those of `status`. They have only the columns that fit a standard terminal.

pub fn peer_overview(peers: &[pb::Peer]) -> String {
    let row =
        |it: &pb::Peer| [it.id.clone(), it.kind.clone(), peers::state(it), ago(it.last_seen_at), or_blank(&it.branch)];
    table_within(WIDTH, ["PEER", "KIND", "STATUS", "SEEN", "BRANCH"], peers.iter().map(row))
}

pub fn task_overview(tasks: &[pb::Task]) -> String {
    let row = |it: &pb::Task| {
        [it.id.to_string(), tasks::status(it), or_blank(&it.owner.as_ref().or(it.assignee.as_ref())), it.title.clone()]
    };
    table_within(WIDTH, ["ID", "STATUS", "PEER", "TITLE"], tasks.iter().map(row))
}

pub fn lock_overview(locks: &[pb::Lock]) -> String {
    let row = |it: &pb::Lock| {
        [
            locks::scoped(&it.resource, &it.scope),
            it.owner.clone(),
            locks::kind(it),
            it.waiters.join(", "),
            or_blank(&it.reason),
        ]
    };
    table_within(WIDTH, ["RESOURCE", "OWNER", "KIND", "WAITING", "REASON"], locks.iter().map(row))
}

pub fn event_overview(events: &[pb::Event]) -> String {
    let row = |it: &pb::Event| [ago(it.created_at), or_blank(&it.actor), it.r#type.clone(), events::details(it)];
    table_within(WIDTH, ["WHEN", "WHO", "EVENT", "DETAILS"], events.iter().map(row))
}
