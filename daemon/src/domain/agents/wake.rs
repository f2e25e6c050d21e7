//! When an idle agent is woken for its mail.

use uuid::Uuid;

use crate::domain::{mail::WakeSource, time::Uptime};

/// Wakes that other agents can cause before a person must step in. Two agents that answer each other stop here.
pub const MAX_IN_A_ROW: u32 = 10;
/// A wake that has started no turn by then did not work.
const TURN_STARTS_WITHIN_MS: i64 = 30_000;
/// No hook tells of a turn that its user interrupted, so one that is this quiet may be over. If it is only in a long
/// tool call, the provider holds the wake until later.
const QUIET_TURN_MS: i64 = 20_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Activity {
    /// No hook has spoken since the daemon started, or only a subagent's has.
    #[default]
    Unknown,
    Idle,
    /// With the uptime of its last hook.
    Working(Uptime),
    /// Each with the uptime at which the wake began.
    Waking(Uptime),
    Woken(Uptime),
}

/// What a sender is told.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum WakeOutcome {
    /// Not decided yet.
    Waking,
    Woken,
    /// Its next hook delivers the mail.
    Working,
    /// It has a wait open on its inbox.
    Waiting,
    Failed,
    Limit,
    /// It has no channel through which to wake it.
    Unreachable,
    Exited,
    /// Its node is cut off, and gets the mail when the link is back.
    Queued,
}

/// One agent's activity, and whether mail should wake it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Alarm {
    /// The newest process that waits to wake the agent. Each stop starts one, and the older ones leave.
    waker: Option<Uuid>,
    activity: Activity,
    /// Mail that is worth a wake has come since the last one.
    rung: bool,
    failed: bool,
    in_a_row: u32,
}

impl Alarm {
    pub fn waker(&self) -> Option<Uuid> {
        self.waker
    }

    pub fn set_waker(&mut self, waker: Uuid) {
        self.waker = Some(waker);
    }

    pub fn ring(&mut self, source: WakeSource) {
        (self.rung, self.failed) = (true, false);
        if source == WakeSource::Person {
            self.in_a_row = 0;
        }
    }

    pub fn working(&mut self, now: Uptime) {
        self.activity = Activity::Working(now);
    }

    pub fn prompted_by_its_user(&mut self, now: Uptime) {
        (self.activity, self.in_a_row) = (Activity::Working(now), 0);
    }

    /// Mail that was typed into its terminal counts like a wake.
    pub fn prompted_by_typed_mail(&mut self, now: Uptime) {
        (self.activity, self.in_a_row) = (Activity::Working(now), self.in_a_row + 1);
    }

    /// A subagent in the background of an idle session can put a question on its screen.
    pub fn stirred(&mut self) {
        if self.activity == Activity::Idle {
            self.activity = Activity::Unknown;
        }
    }

    /// How long until a quiet turn is taken for over, if there is mail to wake it for then.
    pub fn patience_ms(&self, now: Uptime) -> Option<i64> {
        let Activity::Working(last_hook) = self.activity else { return None };
        Some(last_hook + QUIET_TURN_MS - now).filter(|left_ms| self.rung && *left_ms > 0)
    }

    pub fn idle(&mut self, has_new_mail: bool) {
        self.activity = Activity::Idle;
        self.rung &= has_new_mail;
    }

    pub fn may_be_typed_for(&self) -> bool {
        self.activity == Activity::Idle && self.in_a_row < MAX_IN_A_ROW
    }

    /// Returns whether to wake it now.
    pub fn go_off(&mut self, now: Uptime) -> bool {
        let due = self.outcome(true, now) == WakeOutcome::Waking && self.is_asleep(now);
        if due {
            (self.activity, self.rung, self.in_a_row) = (Activity::Waking(now), false, self.in_a_row + 1);
        }
        due
    }

    pub fn wake_ended(&mut self, woken: bool) {
        if let Activity::Waking(since) = self.activity {
            self.activity = if woken { Activity::Woken(since) } else { Activity::Idle };
            // Mail that came meanwhile was part of this batch.
            (self.failed, self.rung) = (!woken, false);
        }
    }

    pub fn outcome(&self, has_channel: bool, now: Uptime) -> WakeOutcome {
        match self.activity {
            Activity::Working(_) if self.in_a_row > 0 && !self.rung => WakeOutcome::Woken,
            Activity::Working(_) if !(self.is_asleep(now) && has_channel && self.rung) => WakeOutcome::Working,
            Activity::Waking(_) if !self.is_asleep(now) => WakeOutcome::Waking,
            Activity::Woken(_) if !self.is_asleep(now) => WakeOutcome::Woken,
            _ if self.failed => WakeOutcome::Failed,
            _ if !self.rung => WakeOutcome::Woken,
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

    fn rung() -> Alarm {
        let mut alarm = Alarm::default();
        alarm.ring(WakeSource::Agent);
        alarm
    }

    #[test]
    fn a_batch_of_mail_wakes_once() {
        let mut alarm = rung();
        assert_eq!(
            [alarm.outcome(true, up(0)), alarm.outcome(false, up(0))],
            [WakeOutcome::Waking, WakeOutcome::Unreachable]
        );
        assert!(alarm.go_off(up(0)));
        alarm.wake_ended(true);
        alarm.ring(WakeSource::Agent);
        assert_eq!((alarm.go_off(up(1)), alarm.outcome(false, up(1))), (false, WakeOutcome::Woken));
        alarm.working(up(0));
        alarm.idle(false);
        assert!(!alarm.go_off(up(2)));
    }

    #[test]
    fn mail_that_a_turn_left_behind_wakes_when_it_ends() {
        let mut alarm = rung();
        alarm.working(up(0));
        assert_eq!((alarm.go_off(up(0)), alarm.outcome(true, up(0))), (false, WakeOutcome::Working));
        alarm.idle(true);
        assert!(alarm.go_off(up(0)));
    }

    #[test]
    fn a_turn_that_has_gone_quiet_is_woken() {
        let mut alarm = rung();
        alarm.working(up(0));
        assert_eq!((alarm.go_off(up(19_999)), alarm.patience_ms(up(19_999))), (false, Some(1)));
        assert!(alarm.go_off(up(20_000)));
    }

    #[test]
    fn typed_mail_runs_into_the_same_limit() {
        let mut alarm = Alarm::default();
        let mut typed = || {
            alarm.idle(false);
            alarm.may_be_typed_for().then(|| alarm.prompted_by_typed_mail(up(0)))
        };
        assert_eq!((0..100).filter_map(|_| typed()).count(), MAX_IN_A_ROW as usize);
    }

    #[test]
    fn a_failed_or_lost_wake_is_tried_again_only_for_new_mail() {
        for fails in [true, false] {
            let mut alarm = rung();
            alarm.go_off(up(0));
            alarm.wake_ended(!fails);
            assert_eq!(alarm.outcome(true, up(0)), if fails { WakeOutcome::Failed } else { WakeOutcome::Woken });
            assert!(!alarm.go_off(up(60_000)));
            alarm.ring(WakeSource::Agent);
            assert!(alarm.go_off(up(60_000)));
        }
    }

    #[test]
    fn agents_run_out_of_wakes_until_a_person_steps_in() {
        for step_in in
            [(|alarm| alarm.prompted_by_its_user(up(0))) as fn(&mut Alarm), |alarm| alarm.ring(WakeSource::Person)]
        {
            let mut alarm = Alarm::default();
            let round = |alarm: &mut Alarm| {
                alarm.idle(false);
                alarm.ring(WakeSource::Agent);
                alarm.go_off(up(0))
            };
            assert_eq!((0..100).filter(|_| round(&mut alarm)).count(), MAX_IN_A_ROW as usize);
            assert_eq!(alarm.outcome(true, up(0)), WakeOutcome::Limit);
            step_in(&mut alarm);
            assert!(round(&mut alarm));
        }
    }
}
