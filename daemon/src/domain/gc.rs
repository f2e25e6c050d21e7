//! Decides what garbage collection (GC) deletes, protects and defers. A dry run and a real run use the same rules.

use hcc_proto::{Code, Result};

use crate::domain::{ids::PeerId, peers::Evidence, time::WallTime};

pub const DAY_MS: i64 = 86_400_000;
/// The age at which data becomes garbage, unless the caller gives another.
pub const DEFAULT_AGE_MS: i64 = 7 * DAY_MS;
/// The age that the daemon's automatic runs use. A dead peer can be resumed for this long.
pub const AUTOMATIC_AGE_MS: i64 = 30 * DAY_MS;
/// A client may still retry a request that is younger than this.
const RETRIED_WITHIN_MS: i64 = 600_000;

/// How long a dry run can stand for a real one.
const PREVIEW_HOLDS_MS: i64 = 600_000;

/// The kinds of garbage, in the order in which a run visits them. Peers come after messages, because a message's
/// verdict depends on which peers exist, and a dry run must match a real one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Category {
    Tombstones,
    Conflicts,
    Requests,
    Buffers,
    Events,
    Handoffs,
    Messages,
    Tasks,
    Peers,
    Changes,
}

impl Category {
    /// Whether this category is deleted only with `--history`.
    pub fn is_history(self) -> bool {
        matches!(self, Self::Conflicts | Self::Events | Self::Handoffs | Self::Messages | Self::Tasks)
    }

    /// Whether this category's items belong to no project.
    pub fn belongs_to_node(self) -> bool {
        matches!(self, Self::Tombstones | Self::Requests | Self::Buffers)
    }

    /// Whether a run goes through this category one project at a time.
    pub fn is_per_project(self) -> bool {
        matches!(self, Self::Events | Self::Handoffs | Self::Messages | Self::Tasks | Self::Peers)
    }
}

/// What GC does with one item. `Protect` keeps an item that is still needed, and `Defer` one that cannot safely be
/// deleted yet. Each carries the reason for the report.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Delete,
    Protect(&'static str),
    Defer(&'static str),
}

use Verdict::{Defer, Delete, Protect};

const OWNER_IS_LIVE: Verdict = Protect("its owner is live");
/// The verdict on a tombstone that has not reached the partner.
pub const UNDELIVERED: Verdict = Protect("the partner does not have it yet");
/// The verdict on a tombstone that is still within its retention period.
pub const RETAINED: Verdict = Protect("its retention has not passed");

/// Returns the verdict on `rows` items, given that the preview leaves room for `room` more.
pub fn within(room: u64, rows: u64, verdict: Verdict) -> Verdict {
    if verdict == Delete && rows > room { Defer("it was not in the preview") } else { verdict }
}

/// Fails if a preview is too old to stand for a run that starts `now`.
pub fn check_preview_age(previewed_at: WallTime, now: WallTime) -> Result<()> {
    if !(0..=PREVIEW_HOLDS_MS).contains(&now.millis().saturating_sub(previewed_at.millis())) {
        return Err(Code::Changed.because("nothing was deleted: the preview is over ten minutes old"));
    }
    Ok(())
}

/// The settings of one run, which are fixed when it starts.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub started_at: WallTime,
    pub cutoff: WallTime,
    pub history: bool,
    /// Whether to delete. A dry run only counts.
    pub apply: bool,
    /// Whether a recent clock jump has carried rows past this run's cutoff.
    pub follows_a_jump: bool,
    /// Whether the nodes had exchanged all their rows when the run started.
    pub is_caught_up: bool,
}

/// The conditions that can change during a run. They are read again for each verdict.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conditions {
    pub in_grace: bool,
    /// The state of the pair, if the project is shared.
    pub shared: Option<Sharing>,
}

/// This node's role and link, for a shared project.
#[derive(Clone, Copy, Debug)]
pub struct Sharing {
    pub is_home: bool,
    pub is_synced: bool,
}

impl Plan {
    /// Returns the final verdict on an item that is old enough. `own` is the verdict on the item alone, which the run's
    /// settings and conditions can turn from deleting to keeping.
    pub fn verdict(&self, category: Category, own: Verdict, now: Conditions) -> Verdict {
        match now.shared.filter(|_| category.is_history() && category.is_per_project()) {
            _ if own != Delete => own,
            _ if category.is_history() && !self.history => Protect("it is history, which goes only with --history"),
            _ if now.in_grace || self.follows_a_jump => Defer("the clock has jumped"),
            Some(Sharing { is_home: false, .. }) => Defer("shared history goes only at the pair's home"),
            Some(Sharing { is_synced, .. }) if !(is_synced && self.is_caught_up) => {
                Defer("the partner has not caught up")
            }
            _ => Delete,
        }
    }

    /// Judges the stored reply to a request that was made at `created_at`.
    pub fn request(&self, created_at: WallTime) -> Verdict {
        if created_at > self.started_at - RETRIED_WITHIN_MS {
            Protect("its caller may still send it again")
        } else {
            Delete
        }
    }
}

/// The facts about a row of history that can keep it from being deleted.
#[derive(Clone, Debug, Default)]
pub struct KeepReasons {
    pub to_open_task: bool,
    pub is_unread: bool,
    pub starts_a_kept_thread: bool,
    pub owner: Option<PeerId>,
}

/// Judges a row of history. `owner` says whether the row's owner is alive.
pub fn history(ties: &KeepReasons, owner: Option<Evidence>) -> Verdict {
    match ties {
        KeepReasons { to_open_task: true, .. } => Protect("an open task needs it"),
        KeepReasons { is_unread: true, .. } => Protect("a recipient has not read it"),
        KeepReasons { starts_a_kept_thread: true, .. } => Protect("its thread has a message that stays"),
        _ if owner == Some(Evidence::Live) => OWNER_IS_LIVE,
        _ => Delete,
    }
}

/// Judges a peer that was last seen before the cutoff.
pub fn peer(evidence: Evidence, is_long_silent: bool, holds_something: bool) -> Verdict {
    match evidence {
        Evidence::Live => Protect("it is live"),
        Evidence::Unknown if !is_long_silent || holds_something => Defer("it is not known to be dead"),
        Evidence::Dead if holds_something => Protect("it has an open task, a lock or a terminal"),
        Evidence::Unknown | Evidence::Dead => Delete,
    }
}

/// Judges a terminal's buffer file. `owner` is `None` if the buffer has no terminal, or the terminal's peer is gone.
pub fn buffer(is_file_or_fifo: bool, terminal_runs: bool, owner: Option<Evidence>) -> Verdict {
    match owner {
        _ if !is_file_or_fifo => Protect("it is neither a regular file nor a FIFO"),
        _ if terminal_runs => OWNER_IS_LIVE,
        Some(Evidence::Live) => OWNER_IS_LIVE,
        Some(Evidence::Unknown) => Defer("its owner is not known to be dead"),
        Some(Evidence::Dead) | None => Delete,
    }
}

/// Returns why a terminal must stay, or `None` if it can be removed.
pub fn terminal(exited_at: Option<WallTime>, cutoff: WallTime, in_grace: bool) -> Option<&'static str> {
    match exited_at {
        None => Some("its command is running"),
        Some(exited_at) if exited_at > cutoff => Some("its command exited too recently"),
        Some(_) => in_grace.then_some("the clock has jumped"),
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    const PLAN: Plan = Plan {
        started_at: WallTime::EPOCH,
        cutoff: WallTime::EPOCH,
        history: true,
        apply: true,
        follows_a_jump: false,
        is_caught_up: true,
    };

    fn deleted(plan: Plan, now: Conditions) -> Vec<String> {
        let goes = |category: &&Category| plan.verdict(**category, Delete, now) == Delete;
        Category::VARIANTS.iter().filter(goes).map(Category::to_string).collect()
    }

    #[test]
    fn history_needs_asking_for_and_a_jump_defers_everything() {
        let calm = Conditions::default();
        assert_eq!(deleted(PLAN, calm).len(), 10);
        assert_eq!(
            deleted(Plan { history: false, ..PLAN }, calm),
            ["tombstones", "requests", "buffers", "peers", "changes"]
        );
        assert!(deleted(PLAN, Conditions { in_grace: true, ..calm }).is_empty());
        assert!(deleted(Plan { follows_a_jump: true, ..PLAN }, calm).is_empty());
    }

    #[test]
    fn shared_history_goes_only_at_a_home_that_is_caught_up() {
        let tasks_go = |is_home, is_synced, is_caught_up| {
            let now = Conditions { in_grace: false, shared: Some(Sharing { is_home, is_synced }) };
            deleted(Plan { is_caught_up, ..PLAN }, now).contains(&"tasks".into())
        };
        assert!(tasks_go(true, true, true));
        assert!(!tasks_go(false, true, true) && !tasks_go(true, false, true) && !tasks_go(true, true, false));
    }
}
