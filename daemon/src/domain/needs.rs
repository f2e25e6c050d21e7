//! Names the reasons why a person is needed, and decides when mere waiting becomes one.

use crate::domain::{
    peers::{Evidence, IDLE, Peer, attention::AttentionReason},
    tasks::DEFAULT_STALE_AFTER_SEC,
    time::WallTime,
};

/// A wait for a lock needs a person after this long.
pub const LONG_WAIT_MS: i64 = 60_000;
/// An agent that has stopped in the middle of a task needs a person after this long.
const STALLED_AFTER_MS: i64 = 300_000;

/// A plan whose ready tasks nobody works on needs a person after this long.
pub const UNCLAIMED_AFTER_MS: i64 = 120_000;

/// Why a person is needed, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Permission,
    Error,
    Question,
    /// Other unread mail for `human`.
    Mail,
    /// Mail waits for an agent that others have woken too often in a row.
    Limit,
    Blocked,
    Review,
    OwnerGone,
    PrerequisiteAbandoned,
    Stalled,
    /// A task is ready, and nobody is going to take it.
    Unclaimed,
    LockWait,
}

impl Reason {
    /// Whether the need's detail comes from a prompt, a command or a model's answer.
    pub fn has_secret_detail(self) -> bool {
        matches!(self, Self::Permission | Self::Error)
    }
}

impl From<AttentionReason> for Reason {
    fn from(reason: AttentionReason) -> Self {
        match reason {
            AttentionReason::Permission => Self::Permission,
            AttentionReason::Error => Self::Error,
        }
    }
}

/// Returns since when the owner of a task is gone, or will be if it stays silent. It is `None` for a live one.
pub fn gone_at(owner: Option<&Peer>) -> Option<WallTime> {
    let Some(owner) = owner else { return Some(WallTime::EPOCH) };
    match owner.evidence() {
        Evidence::Live => None,
        Evidence::Dead => Some(owner.renewed_at),
        Evidence::Unknown => Some(owner.last_seen_at + DEFAULT_STALE_AFTER_SEC * 1000),
    }
}

/// Returns when the owner of a task has been idle for too long. It is `None` unless it is an idle agent of this node.
pub fn stalled_at(owner: &Peer) -> Option<WallTime> {
    (owner.session().is_some() && owner.shown_status() == IDLE).then(|| owner.last_seen_at + STALLED_AFTER_MS)
}

/// Returns when a ready task, last changed at `changed_at`, has waited too long for its assignee. It is `None` for an
/// assignee that is at work.
pub fn unclaimed_at(assignee: Option<&Peer>, changed_at: WallTime) -> Option<WallTime> {
    match assignee {
        Some(peer) => stalled_at(peer).or(gone_at(assignee)),
        None => Some(changed_at + STALLED_AFTER_MS),
    }
}
