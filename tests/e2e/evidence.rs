//! Who counts as dead, and who does not.

use std::fs;

use hcc_tests::{Process, World, eventually};
use rustix::process::Signal;
use serde_json::json;

use crate::{NOTHING, in_tests, waits::queue};

#[test]
fn killing_a_holder_hands_its_lock_to_the_first_waiter() {
    let world = World::ready();
    let mut holder =
        world.start("run --peer holder -- sh -c 'hccctl lock acquire --resource src --ttl 7d; exec sleep 600'");
    assert!(holder.read_line().starts_with("holder holds src"));
    let [first, mut second] = ["first", "second"].map(|peer| queue(&world, peer, "--resource src/a.rs"));

    // It is not reaped, so it stays a zombie.
    holder.signal(Signal::KILL);
    assert_eq!(first.finish().data()["owner"], "first");
    assert!(!second.has_exited());
    assert_eq!(world.events("lock.freed")[0]["cause"], "process_exited");
}

#[test]
fn a_script_that_has_seen_an_exit_finds_the_lock_free() {
    let world = World::ready();
    for round in 0..20 {
        world.text(&format!("run --peer p{round} -- hccctl lock acquire --resource x --ttl 7d"));
    }
    assert_eq!(world.column("lock list", "owner"), NOTHING);
}

#[test]
fn a_reused_pid_is_dead() {
    let world = World::fresh();
    let mut unshare = world.in_own_pid_namespace();
    let peers = Process::piped(unshare.arg(in_tests("scenarios/reused_pid.sh"))).finish().data();
    assert_eq!([&peers[0]["id"], &peers[0]["evidence_state"]], ["holder", "dead"]);
}

#[test]
fn a_silent_or_stopped_holder_keeps_its_lock_past_its_lease() {
    let world = World::ready();
    let [_silent, stopped] = ["silent", "stopped"].map(|name| world.live_peer(name));
    stopped.signal(Signal::STOP);
    for name in ["silent", "stopped"] {
        world.ok(&format!("lock acquire --peer {name} --resource {name} --ttl 1"));
    }
    // This lease started later and is longer, so by its end theirs have ended too.
    world.ok("lock acquire --peer unknown --resource control --ttl 2");
    world.ok("lock acquire --peer b --resource control --wait 5m");

    for restart in [false, true] {
        if restart {
            world.ok("down");
        }
        for name in ["silent", "stopped"] {
            let refusal =
                world.run(&format!("lock takeover --peer b --resource {name} --reason late")).error(3, "LOCK_HELD");
            assert_eq!(refusal["evidence_state"], "live");
        }
    }
    drop(stopped);
    assert_eq!(world.column("lock list", "owner"), ["silent", "b"], "the new daemon watches the old processes");
}

#[test]
fn a_zombie_or_a_free_pid_is_no_process_to_join_with() {
    let world = World::ready();
    let zombie = world.idler();
    zombie.signal(Signal::KILL);
    eventually("it is a zombie", || {
        fs::read_to_string(format!("/proc/{}/stat", zombie.pid())).unwrap().contains(") Z ")
    });
    for pid in [zombie.pid(), u32::MAX] {
        world.run(&format!("join --peer a --pid {pid}")).error(1, "NOT_FOUND");
    }
}

#[test]
fn the_shell_that_ran_a_command_is_no_evidence() {
    let world = World::ready();
    world.shell("hccctl join --peer a; hccctl lock acquire --peer a --resource x").text();
    assert_eq!(world.column("lock list", "evidence_state"), ["unknown"]);
}

#[test]
fn a_dead_peer_comes_back_by_acting_but_not_by_being_looked_at() {
    let world = World::ready();
    drop(world.live_peer("a"));
    for look in ["status", "state", "msg inbox"] {
        world.ok(&format!("{look} --peer a"));
    }
    assert_eq!(world.column("peers", "evidence_state"), ["dead"]);
    assert_eq!(world.ok("lock acquire --peer a --resource x")["evidence_state"], "unknown");
}

#[test]
fn the_end_of_a_session_frees_its_locks_and_keeps_its_task() {
    let world = World::ready();
    let agent = world.started_agent("a");
    for line in ["task create --title t", "task claim 1 --peer a", "lock acquire --peer a --resource x"] {
        world.ok(line);
    }
    agent.hook("SessionEnd", json!({"reason": "other"}));
    assert_eq!(world.column("lock list", "owner"), NOTHING);
    assert_eq!([world.column("task list", "owner"), world.column("task list", "takeover_ready")], [["a"], ["true"]]);
}
