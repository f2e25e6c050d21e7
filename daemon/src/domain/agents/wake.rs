//! When an idle agent is woken for its mail.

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
    /// With the running time of its last hook.
    Working(i64),
    /// Each with the running time at which the wake began.
    Waking(i64),
    Woken(i64),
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

#[derive(Debug, Default)]
pub struct Alarm {
    activity: Activity,
    /// Mail that is worth a wake has come since the last one.
    rung: bool,
    failed: bool,
    in_a_row: u32,
}

impl Alarm {
    pub fn ring(&mut self, by_a_person: bool) {
        (self.rung, self.failed) = (true, false);
        if by_a_person {
            self.in_a_row = 0;
        }
    }

    pub fn working(&mut self, now_ms: i64) {
        self.activity = Activity::Working(now_ms);
    }

    pub fn prompted_by_its_user(&mut self, now_ms: i64) {
        (self.activity, self.in_a_row) = (Activity::Working(now_ms), 0);
    }

    /// Mail that was typed into its terminal counts like a wake.
    pub fn prompted_by_typed_mail(&mut self, now_ms: i64) {
        (self.activity, self.in_a_row) = (Activity::Working(now_ms), self.in_a_row + 1);
    }

    /// A subagent in the background of an idle session can put a question on its screen.
    pub fn stirred(&mut self) {
        if self.activity == Activity::Idle {
            self.activity = Activity::Unknown;
        }
    }

    /// How long until a quiet turn is taken for over, if there is mail to wake it for then.
    pub fn patience_ms(&self, now_ms: i64) -> Option<i64> {
        let Activity::Working(last_hook_ms) = self.activity else { return None };
        Some(last_hook_ms + QUIET_TURN_MS - now_ms).filter(|left_ms| self.rung && *left_ms > 0)
    }

    pub fn idle(&mut self, has_new_mail: bool) {
        self.activity = Activity::Idle;
        self.rung &= has_new_mail;
    }

    pub fn may_be_typed_for(&self) -> bool {
        self.activity == Activity::Idle && self.in_a_row < MAX_IN_A_ROW
    }

    /// Returns whether to wake it now.
    pub fn go_off(&mut self, now_ms: i64) -> bool {
        let due = self.outcome(true, now_ms) == WakeOutcome::Waking && self.is_asleep(now_ms);
        if due {
            (self.activity, self.rung, self.in_a_row) = (Activity::Waking(now_ms), false, self.in_a_row + 1);
        }
        due
    }

    pub fn wake_ended(&mut self, woken: bool) {
        if let Activity::Waking(since_ms) = self.activity {
            self.activity = if woken { Activity::Woken(since_ms) } else { Activity::Idle };
            // Mail that came meanwhile was part of this batch.
            (self.failed, self.rung) = (!woken, false);
        }
    }

    pub fn outcome(&self, has_channel: bool, now_ms: i64) -> WakeOutcome {
        match self.activity {
            Activity::Working(_) if self.in_a_row > 0 && !self.rung => WakeOutcome::Woken,
            Activity::Working(_) if !(self.is_asleep(now_ms) && has_channel && self.rung) => WakeOutcome::Working,
            Activity::Waking(_) if !self.is_asleep(now_ms) => WakeOutcome::Waking,
            Activity::Woken(_) if !self.is_asleep(now_ms) => WakeOutcome::Woken,
            _ if self.failed => WakeOutcome::Failed,
            _ if !self.rung => WakeOutcome::Woken,
            _ if !has_channel => WakeOutcome::Unreachable,
            _ if self.in_a_row >= MAX_IN_A_ROW => WakeOutcome::Limit,
            _ => WakeOutcome::Waking,
        }
    }

    fn is_asleep(&self, now_ms: i64) -> bool {
        match self.activity {
            Activity::Unknown | Activity::Idle => true,
            Activity::Working(last_hook_ms) => now_ms - last_hook_ms >= QUIET_TURN_MS,
            Activity::Waking(since_ms) | Activity::Woken(since_ms) => now_ms - since_ms > TURN_STARTS_WITHIN_MS,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rung() -> Alarm {
        let mut alarm = Alarm::default();
        alarm.ring(false);
        alarm
    }

    #[test]
    fn a_batch_of_mail_wakes_once() {
        let mut alarm = rung();
        assert_eq!([alarm.outcome(true, 0), alarm.outcome(false, 0)], [WakeOutcome::Waking, WakeOutcome::Unreachable]);
        assert!(alarm.go_off(0));
        alarm.wake_ended(true);
        alarm.ring(false);
        assert_eq!((alarm.go_off(1), alarm.outcome(false, 1)), (false, WakeOutcome::Woken));
        alarm.working(0);
        alarm.idle(false);
        assert!(!alarm.go_off(2));
    }

    #[test]
    fn mail_that_a_turn_left_behind_wakes_when_it_ends() {
        let mut alarm = rung();
        alarm.working(0);
        assert_eq!((alarm.go_off(0), alarm.outcome(true, 0)), (false, WakeOutcome::Working));
        alarm.idle(true);
        assert!(alarm.go_off(0));
    }

    #[test]
    fn a_turn_that_has_gone_quiet_is_woken() {
        let mut alarm = rung();
        alarm.working(0);
        assert_eq!((alarm.go_off(19_999), alarm.patience_ms(19_999)), (false, Some(1)));
        assert!(alarm.go_off(20_000));
    }

    #[test]
    fn typed_mail_runs_into_the_same_limit() {
        let mut alarm = Alarm::default();
        let mut typed = || {
            alarm.idle(false);
            alarm.may_be_typed_for().then(|| alarm.prompted_by_typed_mail(0))
        };
        assert_eq!((0..100).filter_map(|_| typed()).count(), MAX_IN_A_ROW as usize);
    }

    #[test]
    fn a_failed_or_lost_wake_is_tried_again_only_for_new_mail() {
        for fails in [true, false] {
            let mut alarm = rung();
            alarm.go_off(0);
            alarm.wake_ended(!fails);
            assert_eq!(alarm.outcome(true, 0), if fails { WakeOutcome::Failed } else { WakeOutcome::Woken });
            assert!(!alarm.go_off(60_000));
            alarm.ring(false);
            assert!(alarm.go_off(60_000));
        }
    }

    #[test]
    fn agents_run_out_of_wakes_until_a_person_steps_in() {
        for step_in in [(|alarm| alarm.prompted_by_its_user(0)) as fn(&mut Alarm), |alarm| alarm.ring(true)] {
            let mut alarm = Alarm::default();
            let round = |alarm: &mut Alarm| {
                alarm.idle(false);
                alarm.ring(false);
                alarm.go_off(0)
            };
            assert_eq!((0..100).filter(|_| round(&mut alarm)).count(), MAX_IN_A_ROW as usize);
            assert_eq!(alarm.outcome(true, 0), WakeOutcome::Limit);
            step_in(&mut alarm);
            assert!(round(&mut alarm));
        }
    }
}
