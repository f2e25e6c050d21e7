//! Formats locks as text.

use hcc_proto::pb;

use crate::text::table::{from_now, numbered, or_blank, table};

/// Formats a resource with its scope in brackets, unless the scope is `*`.
pub fn scoped(resource: &str, scope: &str) -> String {
    if scope == "*" { resource.into() } else { format!("{resource} [{scope}]") }
}

/// Says when a lock ends: when its live owner exits, or else when its lease expires.
fn ends(lock: &pb::Lock) -> String {
    if lock.evidence_state == "live" && lock.kind == "lock" { "on exit".into() } else { from_now(lock.expires_at) }
}

/// Describes a lock and its owner in one line.
pub fn held(lock: &pb::Lock) -> String {
    let how = if lock.shared { "shares" } else { "holds" };
    let standing = match lock.fence {
        Some(fence) if !lock.provisional => format!("fence {fence}"),
        _ => "provisional until the nodes have synced".into(),
    };
    format!("{} {how} {} ({standing}, ends {})", lock.owner, scoped(&lock.resource, &lock.scope), ends(lock))
}

pub fn kind(lock: &pb::Lock) -> String {
    format!(
        "{}{}",
        if lock.shared { "shared" } else { &lock.kind },
        if lock.provisional { ", provisional" } else { "" }
    )
}

pub fn lock_table(locks: &[pb::Lock]) -> String {
    let row = |lock: &pb::Lock| {
        [
            scoped(&lock.resource, &lock.scope),
            lock.owner.clone(),
            kind(lock),
            numbered(lock.task_id),
            ends(lock),
            lock.waiters.join(", "),
            or_blank(&lock.reason),
        ]
    };
    table(["RESOURCE", "OWNER", "KIND", "TASK", "ENDS", "WAITING", "REASON"], locks.iter().map(row))
}
