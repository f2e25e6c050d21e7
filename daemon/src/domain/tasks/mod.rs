//! Decides who may claim a task, take it over or change its status.

pub mod claims;
pub mod plan;

use hcc_proto::{Code, Failure, Result};
use uuid::Uuid;

use crate::domain::{
    ids::{PeerId, RequestId},
    peers::{ACTIVE_SEC, Evidence, Peer},
    time::WallTime,
};

pub const DEFAULT_PRIORITY: i64 = 100;
/// How long an owner that is not known to be alive or dead may be silent before it is stale, by default.
pub const DEFAULT_STALE_AFTER_SEC: i64 = ACTIVE_SEC;
const LEAST_STALE_AFTER_SEC: i64 = 120;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum TaskStatus {
    Pending,
    Claimed,
    Running,
    Review,
    Blocked,
    Done,
    Abandoned,
}

impl TaskStatus {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::Abandoned)
    }

    /// Whether a task's summary still holds after it has moved from this status to `next`.
    pub fn keeps_summary_in(self, next: Self) -> bool {
        match next {
            Self::Pending | Self::Claimed | Self::Running => self != Self::Blocked && !self.is_finished(),
            Self::Done => self == Self::Review,
            Self::Review | Self::Blocked | Self::Abandoned => self == next,
        }
    }
}

/// When a task may be taken over from its owner: always, if the task is blocked, if the owner is stale, or in either of
/// those cases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Policy {
    Any,
    Blocked,
    Stale,
    #[default]
    BlockedOrStale,
}

/// Identifies a task. Rows refer to it by its UUID, and people by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct TaskKey {
    pub uuid: Uuid,
    pub number: i64,
}

/// The facts about a task that the rules need. The store derives them from the task's rows, in the view `task_refresh`.
#[derive(Clone, Debug)]
pub struct Task {
    pub key: TaskKey,
    pub status: TaskStatus,
    /// The id of the request with which the owner claimed the task.
    pub claim: Option<RequestId>,
    pub owner: Option<PeerId>,
    pub assignee: Option<PeerId>,
}

impl Task {
    pub fn owner_other_than(&self, peer: &PeerId) -> Option<&PeerId> {
        self.owner.as_ref().filter(|owner| *owner != peer)
    }

    /// Fails if the task is finished.
    pub fn check_open(&self) -> Result<()> {
        let id = self.key.number;
        if self.status.is_finished() {
            return Err(
                self.refusal(Code::BadState, format!("is {}; reopen it with `hccctl task reopen {id}`", self.status))
            );
        }
        Ok(())
    }

    /// Fails if a peer other than `peer` owns the task.
    pub fn check_owner(&self, peer: &PeerId) -> Result<()> {
        let Some(owner) = self.owner_other_than(peer) else { return Ok(()) };
        let why = format!("is owned by {owner}; ask them, or see `hccctl task takeover --help`");
        Err(self.refusal(Code::TaskOwned, why).with("owner", owner.address()).with("attempted_by", peer.address()))
    }

    fn check_assignee(&self, peer: &PeerId) -> Result<()> {
        match self.assignee.as_ref() {
            Some(assignee) if assignee != peer && self.owner.is_none() => {
                let why = format!("is assigned to {assignee}; `hccctl task claim --force` takes it anyway");
                Err(self.refusal(Code::TaskAssigned, why).with("assignee", assignee.address()))
            }
            _ => Ok(()),
        }
    }

    /// Fails unless `peer` may claim the task. With `force`, only a finished task is refused.
    pub fn check_claim(&self, peer: &PeerId, force: bool) -> Result<()> {
        self.check_open()?;
        if force {
            return Ok(());
        }
        self.check_owner(peer)?;
        self.check_assignee(peer)?;
        if self.status == TaskStatus::Review {
            return Err(self.refusal(Code::BadState, "is in review; --force claims it anyway"));
        }
        Ok(())
    }

    /// Checks that `peer` may move the task to `status`, and returns the task's owner after that.
    pub fn owner_after_update(
        &self,
        peer: &PeerId,
        status: TaskStatus,
        open_children: i64,
        force: bool,
    ) -> Result<Option<PeerId>> {
        self.check_open()?;
        self.check_owner(peer)?;
        match status {
            TaskStatus::Pending => Ok(None),
            // Work under way has an owner, so starting it is a claim.
            TaskStatus::Claimed | TaskStatus::Running | TaskStatus::Review => {
                self.check_assignee(peer).map(|()| Some(peer.clone()))
            }
            TaskStatus::Done | TaskStatus::Abandoned if !force => {
                self.check_subtasks(open_children).map(|()| self.owner.clone())
            }
            TaskStatus::Blocked | TaskStatus::Done | TaskStatus::Abandoned => Ok(self.owner.clone()),
        }
    }

    /// Fails unless the task is in review.
    pub fn check_in_review(&self) -> Result<()> {
        if self.status != TaskStatus::Review {
            return Err(self.refusal(Code::BadState, format!("is {}, not in review", self.status)));
        }
        Ok(())
    }

    /// Fails if the task has open subtasks, which keep it from being finished.
    pub fn check_subtasks(&self, open_children: i64) -> Result<()> {
        if open_children > 0 {
            let why = format!("has open subtasks ({open_children}); finish them, or use `task done --force`");
            return Err(self.refusal(Code::BadState, why).with("open_children", open_children));
        }
        Ok(())
    }

    /// Fails unless `policy` lets `peer` take the task from its owner.
    pub fn check_takeover(&self, peer: &PeerId, policy: Policy, owner_stale: bool) -> Result<()> {
        self.check_open()?;
        let Some(owner) = self.owner_other_than(peer) else { return Ok(()) };
        let blocked = self.status == TaskStatus::Blocked;
        let allowed = match policy {
            Policy::Any => true,
            Policy::Blocked => blocked,
            Policy::Stale => owner_stale,
            Policy::BlockedOrStale => blocked || owner_stale,
        };
        if allowed {
            return Ok(());
        }
        let why = format!(
            "is {} and owned by {owner}, so the policy {policy} does not allow a takeover; ask them, or use --force",
            self.status
        );
        Err(self.refusal(Code::TakeoverPolicy, why).with("owner", owner.address()).with("policy", policy.to_string()))
    }

    fn refusal(&self, code: Code, why: impl std::fmt::Display) -> Failure {
        let id = self.key.number;
        code.because(format!("task #{id} {why}")).with("task_id", id).with("status", self.status.to_string())
    }
}

/// Whether an owner is gone or has been silent for too long, so that others may take over its tasks. Silence does not
/// count during the grace period after a clock jump.
pub fn is_stale(owner: Option<&Peer>, stale_after_sec: i64, now: WallTime, in_grace: bool) -> bool {
    owner.is_none_or(|owner| match owner.evidence() {
        Evidence::Live => false,
        Evidence::Dead => true,
        Evidence::Unknown => !in_grace && owner.age_sec(now) >= stale_after_sec.max(LEAST_STALE_AFTER_SEC),
    })
}

#[cfg(test)]
mod tests {
    use super::{TaskStatus::*, *};
    use crate::domain::{
        peers::{Ending, tests::process},
        time::tests::wall,
    };

    fn task(status: TaskStatus, owner: Option<&str>, assignee: Option<&str>) -> Task {
        let key = TaskKey { uuid: Uuid::nil(), number: 7 };
        Task { key, status, claim: None, owner: owner.map(Into::into), assignee: assignee.map(Into::into) }
    }

    fn code<T>(result: Result<T>) -> Option<Code> {
        result.err().map(|failure| failure.code)
    }

    #[test]
    fn a_claim_checks_owner_then_assignee_then_status() {
        for (task, plain, forced) in [
            (task(Pending, None, None), None, None),
            (task(Running, Some("me"), Some("other")), None, None),
            (task(Review, Some("other"), Some("third")), Some(Code::TaskOwned), None),
            (task(Pending, None, Some("other")), Some(Code::TaskAssigned), None),
            (task(Review, Some("me"), None), Some(Code::BadState), None),
            (task(Done, None, None), Some(Code::BadState), Some(Code::BadState)),
        ] {
            assert_eq!(
                [false, true].map(|force| code(task.check_claim(&"me".into(), force))),
                [plain, forced],
                "{task:?}"
            );
        }
    }

    #[test]
    fn updates() {
        let mine = task(Running, Some("me"), None);
        assert_eq!(mine.owner_after_update(&"me".into(), Pending, 0, false), Ok(None));
        assert_eq!(mine.owner_after_update(&"me".into(), Done, 0, false), Ok(Some("me".into())));
        assert_eq!(code(mine.owner_after_update(&"you".into(), Done, 0, true)), Some(Code::TaskOwned));
        assert_eq!(code(mine.owner_after_update(&"me".into(), Done, 1, false)), Some(Code::BadState));
        assert_eq!(code(mine.owner_after_update(&"me".into(), Done, 1, true)), None);
        assert_eq!(
            task(Pending, None, None).owner_after_update(&"me".into(), Running, 0, false),
            Ok(Some("me".into()))
        );
        assert_eq!(
            code(task(Done, None, None).owner_after_update(&"me".into(), Pending, 0, true)),
            Some(Code::BadState)
        );
    }

    #[test]
    fn takeover_policies() {
        let policies = [Policy::Any, Policy::Blocked, Policy::Stale, Policy::BlockedOrStale];
        let allowed = |status, stale| {
            policies.map(|policy| task(status, Some("a"), None).check_takeover(&"b".into(), policy, stale).is_ok())
        };
        assert_eq!(allowed(Running, false), [true, false, false, false]);
        assert_eq!(allowed(Running, true), [true, false, true, true]);
        assert_eq!(allowed(Blocked, false), [true, true, false, true]);
        assert_eq!(allowed(Done, true), [false; 4]);
    }

    #[test]
    fn staleness_follows_evidence_silence_and_the_grace() {
        let mut owner = Peer::new("a".into(), "shell", wall(0));
        assert!(!is_stale(Some(&owner), 0, wall(119_000), false) && is_stale(Some(&owner), 0, wall(120_000), false));
        assert!(
            !is_stale(Some(&owner), 600, wall(599_000), false) && !is_stale(Some(&owner), 600, wall(900_000), true)
        );
        owner.bind(None, Some(process(1)));
        assert!(!is_stale(Some(&owner), 600, wall(900_000), false));
        owner.close(Ending::ProcessExited, |_| true);
        assert!(is_stale(Some(&owner), 600, wall(0), true));
    }
}
