//! `lock acquire --wait`.

use hcc_tests::{Process, World, eventually};
use serde_json::Value;

use crate::{NOTHING, assert_has};

fn waiters(world: &World) -> Vec<Value> {
    world
        .ok("lock list")
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|lock| lock["waiters"].as_array().unwrap().clone())
        .collect()
}

/// Returns once `peer` is in the queue.
pub fn queue(world: &World, peer: &str, flags: &str) -> Process {
    let waiter = world.start(&format!("lock acquire --peer {peer} --wait 5m {flags}"));
    eventually("it is queued", || waiters(world).contains(&peer.into()));
    waiter
}

#[test]
fn waiters_are_served_in_arrival_order_and_the_holder_is_told_once_by_each() {
    let world = World::ready();
    world.ok("lock acquire --peer holder --resource x");
    let queued = ["c", "a", "b"].map(|peer| (peer, queue(&world, peer, "--resource x")));
    assert_eq!(world.column("msg inbox --peer holder", "sender"), ["c", "a", "b"]);
    let mut holder = "holder";
    for (peer, waiter) in queued {
        world.ok(&format!("lock release --peer {holder} --resource x"));
        assert_eq!(waiter.finish().data()["owner"], peer);
        holder = peer;
    }
}

#[test]
fn a_waiter_that_has_gone_is_never_granted() {
    let world = World::ready();
    world.ok("lock acquire --peer holder --resource x");
    let [killed, next] = ["killed", "next"].map(|peer| queue(&world, peer, "--resource x"));
    drop(killed);
    world.ok("lock release --peer holder --resource x");
    assert_eq!(next.finish().data()["fence"], 2);
}

#[test]
fn a_waiter_whose_peer_died_is_never_granted() {
    let world = World::ready();
    world.ok("lock acquire --peer holder --resource x");
    let agent = world.live_peer("a");
    let orphan = queue(&world, "a", "--resource x");
    drop(agent);
    orphan.finish().error(1, "BAD_STATE");
    world.ok("lock release --peer holder --resource x");
    assert_eq!(world.column("lock list", "owner"), NOTHING);
}

#[test]
fn a_wait_that_times_out_names_the_holder_and_leaves_the_queue() {
    let world = World::ready();
    world.ok("lock acquire --peer holder --resource x");
    for _ in 0..2 {
        assert_eq!(
            world.run("lock acquire --peer a --resource x --wait 50ms").error(3, "LOCK_HELD")["owner"],
            "holder"
        );
    }
    assert!(waiters(&world).is_empty());
    assert_eq!(world.column("msg inbox --peer holder", "kind"), ["lock.wait"]);
}

#[test]
fn a_wait_that_would_deadlock_is_refused() {
    let world = World::ready();
    world.ok("lock acquire --peer a --resource x");
    world.ok("lock acquire --peer b --resource y");
    let first = queue(&world, "a", "--resource y");
    assert_has(
        &world.run("lock acquire --peer b --resource x --wait 5m").error(3, "DEADLOCK")["message"],
        "wait for a",
    );
    world.ok("lock release --peer b --resource y");
    first.finish().data();
}

#[test]
fn readers_queue_behind_a_writer_and_are_then_served_together() {
    let world = World::ready();
    world.ok("lock acquire --peer reader --resource x --shared");
    let writer = queue(&world, "writer", "--resource x");
    assert_eq!(world.run("lock acquire --peer late --resource x --shared").error(3, "LOCK_HELD")["owner"], "writer");
    world.ok("lock release --peer reader --resource x");
    writer.finish().data();
    let readers = ["r1", "r2"].map(|peer| queue(&world, peer, "--resource x --shared"));
    world.ok("lock release --peer writer --resource x");
    assert_eq!(readers.map(|reader| reader.finish().data()["shared"].clone()), [true; 2]);
}

#[test]
fn a_wait_outlives_a_crash_of_the_daemon_but_not_down() {
    let world = World::fresh();
    let daemon = world.daemon(&[]);
    world.ok("lock acquire --peer holder --resource x");
    let waiter = queue(&world, "a", "--resource x");
    drop(daemon);
    eventually("it is queued again", || waiters(&world) == ["a"]);
    world.ok("lock release --peer holder --resource x");
    assert_eq!(waiter.finish().data()["owner"], "a");

    let waiter = queue(&world, "b", "--resource x");
    world.ok("down");
    waiter.finish().error(4, "RUNTIME_NOT_RUNNING");
    assert!(!world.daemon_listens());
}

#[test]
fn a_waiter_passes_the_queue_once_the_one_ahead_depends_on_it() {
    let world = World::ready();
    world.ok("lock acquire --peer a --resource x");
    world.ok("lock acquire --peer b --resource z");
    let _ahead = queue(&world, "w", "--resource x y");
    let behind = world.start("lock acquire --peer b --resource y --wait 5m");
    eventually("b is queued", || world.events("lock.waiting").len() == 2);
    let _closes_the_circle = queue(&world, "a", "--resource z");
    assert_eq!(behind.finish().data()["resource"], "y");
}

#[test]
fn nested_runs_of_one_peer_that_would_deadlock_are_refused() {
    let world = World::ready();
    let nested = |outer: &str, inner: &str| {
        let mut run = world.start(&format!(
            "lock run --peer a --resource {outer} -- sh -c 'echo; read -r _; \
            hccctl --json lock run --resource {inner} --wait 5m -- true'"
        ));
        run.read_line();
        run
    };
    let (first, second) = (nested("p", "q"), nested("q", "p"));
    let first = first.feed(b"\n");
    eventually("the first is queued", || waiters(&world) == ["a"]);
    second.feed(b"\n").finish().error(3, "DEADLOCK");
    first.finish().text();
}

#[test]
fn a_wait_with_no_time_left_is_answered_at_once_and_stores_no_event() {
    let world = World::ready();
    let wait = |peer| {
        let want = Some(hcc_proto::pb::Want { resources: vec!["x".into()], ..Default::default() });
        let request = hcc_proto::pb::WaitRequest { call: world.caller(peer), want, timeout_ms: 0 };
        world.block_on(async { hccctl::connection::next(&mut world.connect().stream(request).await?).await })
    };
    assert_eq!(wait("holder").unwrap().locks.len(), 1);
    assert_eq!(wait("late").unwrap_err().code, hcc_proto::Code::LockHeld);
    assert_eq!(world.count("events WHERE type = 'lock.waiting'"), 0);
}
