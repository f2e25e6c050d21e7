//! Decides when an idle agent is woken for its mail.

use uuid::Uuid;

use crate::domain::{
    mail::WakeSource,
    time::{Uptime, WallTime},
};

/// How many times in a row other agents can wake an agent before a person must step in. The limit stops two agents from
/// answering each other for ever.
pub const MAX_IN_A_ROW: u32 = 10;
/// A wake counts as lost if no turn has started within this time.
const TURN_STARTS_WITHIN_MS: i64 = 30_000;
/// A turn with no hook for this long may be over, because no hook fires when the user interrupts a turn. If the agent
/// is only in a long tool call, its provider holds the wake until later.
const QUIET_TURN_MS: i64 = 20_000;

/// What an agent is doing, as far as its hooks have shown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Activity {
    /// No hook has reported since the daemon started, or a subagent's hook ran while the agent was idle.
    #[default]
    Unknown,
    Idle,
    /// The agent is in a turn. The time is that of its last hook.
    Working(Uptime),
    /// The waker has been told to wake the agent. The time is when the wake began.
    Waking(Uptime),
    /// The waker has reported success, but no turn has started yet. The time is when the wake began.
    Woken(Uptime),
}

/// What the sender of a message is told about waking its recipient.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum WakeOutcome {
    /// The result is not known yet.
    Waking,
    Woken,
    /// The recipient is in a turn, and its next hook delivers the mail.
    Working,
    /// The recipient is already waiting on its inbox.
    Waiting,
    Failed,
    /// The recipient has been woken [`MAX_IN_A_ROW`] times without a person stepping in.
    Limit,
    /// No process is listening that could wake the recipient.
    Unreachable,
    Exited,
    /// The recipient is a person, or waits for one.
    NeedsPerson,
    /// The recipient's node is cut off, and gets the mail when the link is back.
    Queued,
}

/// Tracks one agent's activity, and decides whether mail should wake it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WakeState {
    /// The id of the newest process that waits to wake the agent. Each stop starts one, and the older ones exit.
    waker: Option<Uuid>,
    activity: Activity,
    /// Whether mail that should wake the agent has arrived since the last wake.
    is_pending: bool,
    failed: bool,
    in_a_row: u32,
    /// Whether the latest turn was started by a wake, and not by the user.
    was_woken: bool,
    turn_started_at: Uptime,
    pub last_woken_at: Option<WallTime>,
}

impl WakeState {
    pub fn waker(&self) -> Option<Uuid> {
        self.waker
    }

    pub fn set_waker(&mut self, waker: Uuid) {
        self.waker = Some(waker);
    }

    /// Notes that mail which should wake the agent has arrived. Mail from a person, or about a finished task, resets
    /// the count of wakes.
    pub fn note_mail(&mut self, source: WakeSource) {
        (self.is_pending, self.failed) = (true, false);
        if source != WakeSource::Agent {
            self.in_a_row = 0;
        }
    }

    /// Notes that the agent has finished a task, which resets the count of wakes.
    pub fn note_progress(&mut self) {
        self.in_a_row = 0;
    }

    /// Whether the agent is between turns as far as is known, and no wake is under way.
    pub fn is_between_turns(&self) -> bool {
        matches!(self.activity, Activity::Idle | Activity::Unknown)
    }

    /// Whether mail would wake the agent if other agents had not woken it too often.
    pub fn is_held_by_limit(&self) -> bool {
        self.is_between_turns() && self.is_pending && self.in_a_row >= MAX_IN_A_ROW
    }

    /// Notes that a hook has shown the agent to be in a turn.
    pub fn working(&mut self, now: Uptime) {
        self.activity = Activity::Working(now);
    }

    pub fn note_turn_start(&mut self, at: Uptime) {
        self.turn_started_at = at;
    }

    /// Whether a turn has started after `time`. A report of an end from that time is then out of date.
    pub fn has_turn_after(&self, time: Uptime) -> bool {
        self.turn_started_at > time
    }

    /// Notes that the user started a turn, which resets the count of wakes.
    pub fn prompted_by_its_user(&mut self, now: Uptime) {
        (self.activity, self.in_a_row) = (Activity::Working(now), 0);
        self.was_woken = false;
    }

    /// Notes that mail typed into the agent's terminal started a turn. That counts as a wake.
    pub fn prompted_by_typed_mail(&mut self, now: Uptime) {
        (self.activity, self.in_a_row) = (Activity::Working(now), self.in_a_row + 1);
        self.was_woken = true;
    }

    /// Notes a subagent's activity. The session stops counting as idle, because the subagent may put a question on the
    /// screen, and typed mail would answer it.
    pub fn note_subagent_activity(&mut self) {
        if self.activity == Activity::Idle {
            self.activity = Activity::Unknown;
        }
    }

    /// Returns how long until a quiet turn counts as over. It is `None` unless mail is waiting for that moment.
    pub fn quiet_turn_left_ms(&self, now: Uptime) -> Option<i64> {
        let Activity::Working(last_hook) = self.activity else { return None };
        Some(last_hook + QUIET_TURN_MS - now).filter(|left_ms| self.is_pending && *left_ms > 0)
    }

    /// Notes that the agent is idle. A pending wake is dropped if there is no new mail.
    pub fn idle(&mut self, has_new_mail: bool) {
        self.activity = Activity::Idle;
        self.is_pending &= has_new_mail;
    }

    /// Whether mail may be typed into the agent's terminal: it is idle and below the limit of wakes.
    pub fn may_be_typed_for(&self) -> bool {
        self.activity == Activity::Idle && self.in_a_row < MAX_IN_A_ROW
    }

    /// Starts a wake if one is due, and returns whether it did.
    pub fn start_wake_if_due(&mut self, now: Uptime) -> bool {
        let due = self.outcome(true, now) == WakeOutcome::Waking && self.is_asleep(now);
        if due {
            (self.activity, self.is_pending, self.in_a_row) = (Activity::Waking(now), false, self.in_a_row + 1);
            self.was_woken = true;
        }
        due
    }

    /// Records whether the wake in progress succeeded.
    pub fn wake_ended(&mut self, woken: bool) {
        if let Activity::Waking(since) = self.activity {
            self.activity = if woken { Activity::Woken(since) } else { Activity::Idle };
            // Mail that arrived during the wake needs no wake of its own.
            (self.failed, self.is_pending) = (!woken, false);
        }
    }

    /// Returns what to tell a sender. `has_channel` says whether a process is listening that can wake the agent.
    pub fn outcome(&self, has_channel: bool, now: Uptime) -> WakeOutcome {
        match self.activity {
            Activity::Working(_) if self.was_woken && !self.is_pending => WakeOutcome::Woken,
            Activity::Working(_) if !(self.is_asleep(now) && has_channel && self.is_pending) => WakeOutcome::Working,
            Activity::Waking(_) if !self.is_asleep(now) => WakeOutcome::Waking,
            Activity::Woken(_) if !self.is_asleep(now) => WakeOutcome::Woken,
            _ if self.failed => WakeOutcome::Failed,
            _ if !self.is_pending => WakeOutcome::Woken,
            _ if !has_channel => WakeOutcome::Unreachable,
            _ if self.in_a_row >= MAX_IN_A_ROW => WakeOutcome::Limit,
            _ => WakeOutcome::Waking,
        }
    }

    fn is_asleep(&self, now: Uptime) -> bool {
        match self.activity {
            Activity::Unknown | Activity::Idle => true,
            Activity::Working(last_hook) => now - last_hook >= QUIET_TURN_MS,
            Activity::Waking(since) | Activity::Woken(since) => now - since > TURN_STARTS_WITHIN_MS,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::time::tests::up;

    fn is_pending() -> WakeState {
        let mut wake_state = WakeState::default();
        wake_state.note_mail(WakeSource::Agent);
        wake_state
    }

    #[test]
    fn a_batch_of_mail_wakes_once() {
        let mut wake_state = is_pending();
        assert_eq!(
            [wake_state.outcome(true, up(0)), wake_state.outcome(false, up(0))],
            [WakeOutcome::Waking, WakeOutcome::Unreachable]
        );
        assert!(wake_state.start_wake_if_due(up(0)));
        wake_state.wake_ended(true);
        wake_state.note_mail(WakeSource::Agent);
        assert_eq!(
            (wake_state.start_wake_if_due(up(1)), wake_state.outcome(false, up(1))),
            (false, WakeOutcome::Woken)
        );
        wake_state.working(up(0));
        wake_state.idle(false);
        assert!(!wake_state.start_wake_if_due(up(2)));
    }

    #[test]
    fn mail_that_a_turn_left_behind_wakes_when_it_ends() {
        let mut wake_state = is_pending();
        wake_state.working(up(0));
        assert_eq!(
            (wake_state.start_wake_if_due(up(0)), wake_state.outcome(true, up(0))),
            (false, WakeOutcome::Working)
        );
        wake_state.idle(true);
        assert!(wake_state.start_wake_if_due(up(0)));
    }

    #[test]
    fn a_turn_that_has_gone_quiet_is_woken() {
        let mut wake_state = is_pending();
        wake_state.working(up(0));
        assert_eq!(
            (wake_state.start_wake_if_due(up(19_999)), wake_state.quiet_turn_left_ms(up(19_999))),
            (false, Some(1))
        );
        assert!(wake_state.start_wake_if_due(up(20_000)));
    }

    #[test]
    fn typed_mail_runs_into_the_same_limit() {
        let mut wake_state = WakeState::default();
        let mut typed = || {
            wake_state.idle(false);
            wake_state.may_be_typed_for().then(|| wake_state.prompted_by_typed_mail(up(0)))
        };
        assert_eq!((0..100).filter_map(|_| typed()).count(), MAX_IN_A_ROW as usize);
    }

    #[test]
    fn a_failed_or_lost_wake_is_tried_again_only_for_new_mail() {
        for fails in [true, false] {
            let mut wake_state = is_pending();
            wake_state.start_wake_if_due(up(0));
            wake_state.wake_ended(!fails);
            assert_eq!(wake_state.outcome(true, up(0)), if fails { WakeOutcome::Failed } else { WakeOutcome::Woken });
            assert!(!wake_state.start_wake_if_due(up(60_000)));
            wake_state.note_mail(WakeSource::Agent);
            assert!(wake_state.start_wake_if_due(up(60_000)));
        }
    }

    #[test]
    fn agents_run_out_of_wakes_until_a_person_steps_in() {
        for step_in in [(|wake_state| wake_state.prompted_by_its_user(up(0))) as fn(&mut WakeState), |wake_state| {
            wake_state.note_mail(WakeSource::Person)
        }] {
            let mut wake_state = WakeState::default();
            let round = |wake_state: &mut WakeState| {
                wake_state.idle(false);
                wake_state.note_mail(WakeSource::Agent);
                wake_state.start_wake_if_due(up(0))
            };
            assert_eq!((0..100).filter(|_| round(&mut wake_state)).count(), MAX_IN_A_ROW as usize);
            assert_eq!(wake_state.outcome(true, up(0)), WakeOutcome::Limit);
            step_in(&mut wake_state);
            assert!(round(&mut wake_state));
        }
    }
}
