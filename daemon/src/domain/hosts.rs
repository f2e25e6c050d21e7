//! Watches the heartbeats of a cluster's other hosts. Silence is measured in this host's own connected running time,
//! so neither a wrong clock nor an outage of the database makes anybody look silent.

use std::collections::BTreeMap;

use hcc_proto::Failure;
use serde::Deserialize;

use crate::domain::{
    ids::NodeId,
    peers::Contact,
    silence::CUT_ALLOWANCE_MS,
    time::{Now, WallTime},
};

pub const HEARTBEAT_MS: i64 = 5000;
/// A host is silent once the time of four heartbeats has passed without one.
const SILENT_AFTER_MS: i64 = 4 * HEARTBEAT_MS;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HostState {
    /// A former partner of a member. Rows name it, but it has not joined yet.
    Expected,
    Joined,
    Left,
}

/// A host's row in the database.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct HostRow {
    pub id: NodeId,
    pub name: String,
    pub state: HostState,
    /// The database's time of its last heartbeat or commit.
    pub beat_us: i64,
}

#[derive(Clone, Copy, Debug)]
struct Watch {
    state: HostState,
    beat_us: i64,
    /// When this host saw the row change.
    moved_at: WallTime,
    /// For how long this host has watched the row stand still.
    still_ms: i64,
    /// Whether the row was already old when this host first saw it. That affects what is shown, and ends no lock.
    was_old: bool,
}

/// What this host knows of the database and of the other hosts.
#[derive(Clone, Debug, Default)]
pub struct Hosts {
    watches: BTreeMap<NodeId, Watch>,
    /// When the last heartbeat was sent. It is `None` before the first, and after one that failed.
    pub beat_at: Option<Now>,
    /// Why the database cannot be used, if it cannot.
    pub failure: Option<Failure>,
}

impl Hosts {
    /// Notes the rows that a heartbeat has read. It was sent at `sent_at`, and the database's time was `now_us`.
    pub fn note_heartbeat(&mut self, rows: &[HostRow], now_us: i64, sent_at: Now) {
        let watched_ms = self.beat_at.map_or(0, |last| (sent_at.uptime - last.uptime).clamp(0, 2 * HEARTBEAT_MS));
        self.watches.values_mut().for_each(|watch| watch.still_ms += watched_ms);
        self.note_rows(rows, now_us, sent_at.wall);
        (self.beat_at, self.failure) = (Some(sent_at), None);
    }

    /// Notes rows that were read at any time. That can only end a silence.
    pub fn note_rows(&mut self, rows: &[HostRow], now_us: i64, now: WallTime) {
        for HostRow { id, state, beat_us, .. } in rows {
            let known = self.watches.get(id);
            if known.is_none_or(|watch| (watch.state, watch.beat_us) != (*state, *beat_us)) {
                let was_old = *state == HostState::Expected || (now_us - beat_us) / 1000 >= SILENT_AFTER_MS;
                let watch = Watch { state: *state, beat_us: *beat_us, moved_at: now, still_ms: 0, was_old };
                self.watches.insert(*id, watch);
            }
        }
    }

    pub fn note_failure(&mut self, failure: Failure) {
        (self.beat_at, self.failure) = (None, Some(failure));
    }

    /// Returns the contact with another host. `otherwise` stands in for the time at which an unseen one was last heard.
    pub fn contact(&self, node: NodeId, otherwise: WallTime) -> Contact {
        match self.watches.get(&node) {
            None => Contact::Cut { since: otherwise },
            Some(Watch { state: HostState::Left, .. }) => Contact::Replaced,
            Some(watch) if self.failure.is_some() || watch.was_old || watch.still_ms >= SILENT_AFTER_MS => {
                Contact::Cut { since: watch.moved_at }
            }
            Some(_) => Contact::Up,
        }
    }

    /// Whether a host has left, or has been silent for so long that it shows its locks with this TTL as provisional.
    pub fn has_outlasted(&self, node: NodeId, ttl_ms: i64) -> bool {
        self.watches
            .get(&node)
            .is_some_and(|watch| watch.state == HostState::Left || watch.still_ms >= ttl_ms + CUT_ALLOWANCE_MS)
    }

    /// Returns every host that the database has, including this one.
    pub fn all(&self) -> impl Iterator<Item = NodeId> {
        self.watches.keys().copied()
    }
}

#[cfg(test)]
mod tests {
    use hcc_proto::Code;

    use super::*;
    use crate::domain::time::Uptime;

    fn beat(hosts: &mut Hosts, second: i64, their_beat_us: i64) {
        let row = HostRow { id: NodeId::default(), name: "b".into(), state: HostState::Joined, beat_us: their_beat_us };
        let now = Now { wall: WallTime::EPOCH, uptime: Uptime::from_millis(second * 1000) };
        hosts.note_heartbeat(&[row], second * 1_000_000, now);
    }

    #[test]
    fn only_connected_running_time_counts_as_silence() {
        let (mut hosts, other) = (Hosts::default(), NodeId::default());
        (0..=25).for_each(|count| beat(&mut hosts, count * 5, 0));
        assert!(matches!(hosts.contact(other, WallTime::EPOCH), Contact::Cut { .. }));
        assert!(hosts.has_outlasted(other, 5000) && !hosts.has_outlasted(other, 5001));

        hosts.note_failure(Code::ClusterUnreachable.because(""));
        beat(&mut hosts, 9000, 0);
        assert!(!hosts.has_outlasted(other, 5001), "an outage counts for nothing");
        beat(&mut hosts, 19_000, 0);
        assert!(!hosts.has_outlasted(other, 15_001), "nor does this host's own sleep");

        beat(&mut hosts, 19_005, 19_004_000_000);
        assert_eq!(hosts.contact(other, WallTime::EPOCH), Contact::Up);
        assert!(!hosts.has_outlasted(other, 0));
    }
}
