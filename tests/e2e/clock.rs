//! The daemon under libfaketime. Its wall clock jumps while its monotonic clock goes on.

use hcc_tests::{Process, World, eventually};

use crate::NOTHING;

const TTL: i64 = 600;

struct Machine {
    daemon: Option<Process>,
    world: World,
}

impl Machine {
    fn new() -> Self {
        let mut machine = Self { daemon: None, world: World::fresh() };
        machine.set_clock("+0");
        machine.restart(false);
        machine.world.ok("init");
        machine
    }

    fn set_clock(&self, offset: &str) {
        self.world.set_clock(offset);
    }

    /// With SIGKILL.
    fn restart(&mut self, monotonic_too: bool) {
        self.daemon = None;
        self.daemon = Some(self.world.daemon_on_set_clock(monotonic_too));
    }

    /// The peer locks a resource of its own name.
    fn hold(&self, peer: &str) {
        self.world.ok(&format!("lock acquire --peer {peer} --resource {peer} --ttl {TTL}"));
    }

    fn is_held(&self, resource: &str) -> bool {
        let outcome = self.world.run(&format!("lock takeover --peer rival --resource {resource} --reason expired"));
        outcome.code != Some(0) && outcome.error(3, "LOCK_HELD")["owner"] == resource
    }

    /// Seconds, by the daemon's clock.
    fn grace_left(&self) -> Option<i64> {
        let status = self.world.ok("status");
        status["clock_grace_until"].as_i64().map(|until| until - status["now"].as_i64().unwrap())
    }

    fn leases_left(&self) -> Vec<i64> {
        let ends = self.world.column("lock list", "expires_at");
        let now = self.world.ok("status")["now"].as_i64().unwrap();
        ends.iter().map(|end| end.parse::<i64>().unwrap() - now).collect()
    }

    #[track_caller]
    fn assert_fresh_leases(&self, count: usize) {
        let left = self.leases_left();
        assert!(left.len() == count && left.iter().all(|left| (TTL - 120..=TTL).contains(left)), "{left:?}");
    }
}

#[test]
fn a_day_forward_renews_the_live_and_frees_the_dead_with_no_grace() {
    let machine = Machine::new();
    let [_live, dead] = ["live", "dead"].map(|name| machine.world.live_peer(name));
    ["live", "dead"].into_iter().for_each(|peer| machine.hold(peer));
    machine.set_clock("+1d");
    drop(dead);
    assert!(machine.is_held("live"));
    machine.assert_fresh_leases(1);
    assert!(!machine.is_held("dead"));
    assert_eq!(machine.grace_left(), None);
}

#[test]
fn a_day_forward_gives_the_unknown_a_grace_in_which_a_call_saves_them() {
    let mut machine = Machine::new();
    let dying = machine.world.live_peer("dying");
    ["returns", "silent", "dying"].into_iter().for_each(|peer| machine.hold(peer));
    machine.set_clock("+1d");
    assert!(machine.is_held("silent") && machine.is_held("returns"));
    assert!(machine.grace_left().is_some_and(|left| left <= 120));
    drop(dying);
    assert_eq!(machine.world.column("lock list", "owner"), ["returns", "silent"], "the dead get no grace");

    machine.world.ok("heartbeat --peer returns --ttl 1h");
    machine.set_clock("+1d x40");
    machine.restart(true);
    eventually("the grace ends", || machine.grace_left().is_none());
    assert_eq!(machine.world.events("lock.expired")[0]["owner"], "silent");
    assert!(machine.is_held("returns"));
    let events = machine.world.ok("event tail");
    let time_of = |kind: &str| {
        events.as_array().unwrap().iter().find(|event| event["type"] == kind).unwrap()["created_at"].as_i64().unwrap()
    };
    assert!(time_of("lock.expired") - time_of("clock.grace") >= 110, "the grace was cut short");
}

#[test]
fn an_hour_back_starts_the_grace_and_leaves_no_lease_more_than_its_ttl() {
    let machine = Machine::new();
    let [_live, dead] = ["live", "dead"].map(|name| machine.world.live_peer(name));
    ["live", "unknown", "dead"].into_iter().for_each(|peer| machine.hold(peer));
    machine.set_clock("-1h");
    drop(dead);
    assert!(machine.is_held("live") && machine.is_held("unknown"));
    assert!(machine.grace_left().is_some());
    machine.assert_fresh_leases(2);
}

#[test]
fn forward_and_back_again_loses_nothing_and_leaves_no_day_long_lease_or_grace() {
    let machine = Machine::new();
    let _live = machine.world.live_peer("live");
    ["live", "unknown"].into_iter().for_each(|peer| machine.hold(peer));
    machine.set_clock("+1d");
    machine.hold("in-the-future");
    machine.set_clock("+0");
    assert!(["live", "unknown", "in-the-future"].into_iter().all(|peer| machine.is_held(peer)));
    assert!(machine.grace_left().is_some_and(|left| left <= 120));
    machine.assert_fresh_leases(3);
}

#[test]
fn a_restart_during_the_grace_goes_on_with_it() {
    let mut machine = Machine::new();
    machine.hold("unknown");
    machine.set_clock("+1d");
    assert!(machine.is_held("unknown"));
    // Too little to be another jump, and nearly all of the grace by the wall clock.
    machine.set_clock("+86500");
    machine.restart(false);
    assert!(machine.is_held("unknown"));
    assert!(machine.grace_left().is_some_and(|left| left > 20));
}

#[test]
fn downtime_is_a_jump() {
    let mut machine = Machine::new();
    machine.hold("unknown");
    machine.daemon = None;
    machine.set_clock("+1d");
    machine.restart(false);
    assert!(machine.is_held("unknown") && machine.grace_left().is_some());
}

#[test]
fn a_grace_that_cannot_be_stored_fails_the_command_and_changes_nothing() {
    let machine = Machine::new();
    machine.hold("unknown");
    let (world, daemon) = (&machine.world, machine.daemon.as_ref().unwrap());
    let events = world.ok("event tail");
    daemon.limit_files_to(Some(0));
    machine.set_clock("+1d");

    for line in [
        "lock acquire --peer rival --resource unknown",
        "lock takeover --peer rival --resource unknown --reason r --force",
    ] {
        world.run(line).error(1, "CLOCK_SAFETY_UNAVAILABLE");
    }
    assert_eq!(world.column("lock list", "owner"), ["unknown"]);
    assert_eq!((world.ok("event tail"), machine.grace_left()), (events, None));
    assert!(world.agent("b").denial("unknown").is_some(), "the guard goes on from memory");

    daemon.limit_files_to(None);
    assert!(machine.is_held("unknown") && machine.grace_left().is_some());
}

#[test]
fn reads_observe_nothing() {
    let machine = Machine::new();
    machine.hold("unknown");
    machine.set_clock("+1d");
    for read in ["status", "state", "peers", "lock list", "task list", "event tail"] {
        machine.world.ok(read);
    }
    machine.set_clock("+0");
    assert!(machine.is_held("unknown"));
    assert_eq!(machine.grace_left(), None);
}

#[test]
fn a_jump_that_ages_history_out_starts_the_grace_even_with_no_lease() {
    let machine = Machine::new();
    machine.world.ok("note set a 1");
    for (offset, grace) in [("+1d", false), ("+9d", true)] {
        machine.set_clock(offset);
        machine.world.ok("note set a 2");
        assert_eq!(machine.grace_left().is_some(), grace, "{offset}");
    }
}

#[test]
fn a_jump_does_not_make_a_tasks_owner_stale() {
    let machine = Machine::new();
    machine.world.ok("task create --title t");
    machine.world.ok("task claim 1 --peer a");
    machine.set_clock("+1d");
    assert_eq!(machine.world.column("task list", "takeover_ready"), ["false"]);
    machine.world.run("task takeover 1 --peer b --reason gone").error(3, "TAKEOVER_POLICY");
}

#[test]
fn steps_too_small_to_be_jumps_are_time_and_any_call_renews() {
    let machine = Machine::new();
    ["calls", "silent"].into_iter().for_each(|peer| machine.hold(peer));
    for step in 1..=7 {
        machine.set_clock(&format!("+{}", step * 100));
        machine.world.ok("msg inbox --peer calls");
    }
    assert_eq!(machine.world.column("lock list", "owner"), ["calls"]);
    assert_eq!(machine.grace_left(), None);
}

#[test]
fn an_edit_claim_lapses_by_running_time() {
    let mut machine = Machine::new();
    assert_eq!(machine.world.agent("a").denial("x.rs"), None);
    machine.set_clock("+1d");
    assert!(machine.world.agent("b").denial("x.rs").is_some());

    machine.set_clock("+1d x40");
    machine.restart(true);
    machine.world.agent("a").write("x.rs", "new\n").ran();
    machine.world.agent("b").read("x.rs");
    eventually("the claim lapses", || machine.world.column("lock list", "kind") == NOTHING);
    assert_eq!(machine.world.agent("b").denial("x.rs"), None);
}
