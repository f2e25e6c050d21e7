//! What memory knows of one project's link to the database, and for how long that keeps its locks firm.

use hcc_proto::Failure;
use imbl::OrdMap;

use crate::domain::{
    cluster::{notices::Numberings, progress::Cursor},
    ids::PeerId,
    locks::{GrantKey, Lock},
    silence::LINK_LOSS_NOTICED_WITHIN_MS,
    time::Now,
};

/// The unstored state of a project that is shared with a cluster.
#[derive(Clone, Debug)]
pub struct Link {
    /// When this host sent the last heartbeat or commit that was followed by a complete fetch.
    pub confirmed_at: Option<Now>,
    /// The locks that a commit with an unknown outcome renews, each with its new TTL. Until the outcome is known, they
    /// do not expire, and are firm only for the shorter of their two TTLs.
    pub renewals: OrdMap<GrantKey, i64>,
    /// Whether this daemon has held the head. Until then, any lock may be in such a commit from before its start.
    pub has_held_head: bool,
    /// It is set while this host has only some pages of a fetch.
    pub cursor: Option<Cursor>,
    /// Whether there is something to decide or to send.
    pub wants_head: bool,
    /// Whether the database is known to have more.
    pub is_behind: bool,
    pub went_back: bool,
    pub has_loaded_waiters: bool,
    /// Why the last attempt failed, if it did.
    pub failure: Option<Failure>,
    pub numberings: Numberings,
    /// The peers that mail from other hosts should wake, each with the highest number of that mail.
    pub rung: OrdMap<PeerId, i64>,
}

impl Default for Link {
    /// A daemon that starts may have a commit under way from before, so it takes the head once.
    fn default() -> Self {
        Self {
            confirmed_at: None,
            renewals: OrdMap::new(),
            has_held_head: false,
            cursor: None,
            wants_head: true,
            is_behind: false,
            went_back: false,
            has_loaded_waiters: false,
            failure: None,
            numberings: Numberings::default(),
            rung: OrdMap::new(),
        }
    }
}

impl Link {
    /// Returns the shortest TTL that the cluster may have for a lock.
    pub fn sure_ttl_ms(&self, lock: &Lock) -> i64 {
        let renewed = self.renewals.get(&lock.grant).copied();
        if self.has_held_head { lock.ttl_ms().min(renewed.unwrap_or(i64::MAX)) } else { 0 }
    }

    /// Whether no other host can have ended a lock with this TTL.
    pub fn keeps_firm(&self, ttl_ms: i64, is_connected: bool, now: Now) -> bool {
        let Some(confirmed_at) = self.confirmed_at else { return false };
        // Without this margin, a TTL below the time between two heartbeats would make a lock flicker.
        let margin_ms = if is_connected { LINK_LOSS_NOTICED_WITHIN_MS } else { 0 };
        now.most_ms_since(confirmed_at) <= ttl_ms + margin_ms
    }

    pub fn confirm(&mut self, sent_at: Now) {
        if self.confirmed_at.is_none_or(|earlier| earlier.uptime <= sent_at.uptime) {
            self.confirmed_at = Some(sent_at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::time::{Uptime, WallTime};

    fn at(wall_sec: i64, uptime_sec: i64) -> Now {
        Now { wall: WallTime::from_seconds(wall_sec), uptime: Uptime::from_millis(uptime_sec * 1000) }
    }

    #[test]
    fn a_lock_is_firm_for_one_ttl_by_either_clock() {
        let mut link = Link::default();
        assert!(!link.keeps_firm(60_000, true, at(0, 0)));
        link.confirm(at(1000, 10));
        let is_firm = |link: &Link, now| link.keeps_firm(60_000, false, now);
        assert!(is_firm(&link, at(1060, 70)));
        assert!(!is_firm(&link, at(1061, 11)), "the host slept");
        assert!(!is_firm(&link, at(500, 71)), "its clock was set back");
    }
}
