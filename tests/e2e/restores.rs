//! Locks and claims on a node that has gone back to a backup.

use std::{fs, path::Path};

use hcc_tests::{Node, Pair, eventually};
use serde_json::Value;

use crate::{NOTHING, assert_has};

/// The replaced database is past reading.
fn restore(node: &mut Node, backup: &Path) {
    node.ok("down");
    fs::write(node.home.database(), "past reading").unwrap();
    restore_over_what_is_there(node, backup);
}

fn restore_over_what_is_there(node: &mut Node, backup: &Path) {
    node.daemon = None;
    node.shell(&format!("hccd restore {backup:?}")).text();
    node.restart();
}

fn acquire(node: &Node, peer: &str, resource: &str) -> Value {
    node.ok(&format!("lock acquire --peer {peer} --resource {resource}"))
}

fn fence(lock: Value) -> i64 {
    assert_eq!(lock["provisional"], false, "{lock}");
    lock["fence"].as_i64().unwrap()
}

#[test]
fn a_lock_whose_release_was_discarded_comes_back_with_a_higher_fence() {
    let mut node = Node::with_clone();
    acquire(&node, "a", "x");
    let backup = node.back_up();
    node.ok("lock release --peer a --resource x");
    let mut highest = fence(acquire(&node, "b", "x"));
    for _ in 0..2 {
        restore(&mut node, &backup);
        let again = fence(acquire(&node, "a", "x"));
        assert!(again > highest);
        highest = fence(acquire(&node, "b", "y"));
        assert!(highest > again);
        node.restart();
        assert_eq!(fence(acquire(&node, "a", "x")), again);
    }
}

#[test]
fn a_lease_starts_again_since_the_backup_lacks_its_renewals() {
    let mut node = Node::with_clone();
    node.ok("lock acquire --peer a --resource x --ttl 60");
    let backup = node.back_up();
    node.set_clock("+90");
    restore(&mut node, &backup);
    node.run("lock acquire --peer b --resource x").error(3, "LOCK_HELD");
}

#[test]
fn a_restored_home_grants_nothing_firmly_until_it_has_synced() {
    let mut pair = Pair::fresh();
    pair.home.ok("task create --title one");
    acquire(&pair.home, "h", "released");
    let backup = pair.home.back_up();
    pair.home.ok("lock release --peer h --resource released");
    let held = fence(acquire(&pair.joiner, "j", "x"));
    pair.joiner.ok("task claim --peer j --id 1");

    pair.cut();
    restore(&mut pair.home, &backup);
    assert_has(pair.home.run("lock acquire --peer h --resource x --strict").error(1, "HOME_UNREACHABLE"), "restored");
    for resource in ["x", "released", "free"] {
        assert_eq!(acquire(&pair.home, "h", resource)["provisional"], true);
    }
    pair.home.restart();
    assert_eq!(pair.home.ok("task claim --peer h --id 1")["provisional"], true);

    pair.mend();
    assert_eq!(pair.home.column("msg inbox --peer h", "kind"), ["task.lost", "lock.lost"]);
    assert_eq!(pair.column("task list", "owner"), ["j"]);
    assert_eq!(pair.joiner.column("msg inbox --peer j", "kind"), NOTHING);
    assert!(fence(acquire(&pair.joiner, "j", "x")) > held && fence(acquire(&pair.home, "h", "free")) > held);
    assert!(pair.column("lock list", "fence").iter().all(|fence| fence.parse::<i64>().unwrap() > held));
}

#[test]
fn a_restored_joiner_denies_nobody_what_it_may_not_know_of() {
    let mut pair = Pair::fresh();
    pair.home.ok("task create --title one");
    pair.joiner.ok("task claim --peer earlier --id 1");
    acquire(&pair.joiner, "j", "released");
    let backup = pair.joiner.back_up();
    pair.joiner.ok("lock release --peer j --resource released");
    pair.joiner.ok("task update --peer earlier --id 1 --status pending");
    pair.joiner.ok("task claim --peer j --id 1");
    acquire(&pair.home, "h", "released");

    pair.cut();
    restore(&mut pair.joiner, &backup);
    assert_eq!(acquire(&pair.joiner, "j", "released")["provisional"], true);
    assert_eq!(pair.joiner.ok("task claim --peer earlier --id 1")["provisional"], true);
    assert_has(pair.joiner.run("task done --peer j --id 1").error(1, "PARTNER_UNREACHABLE"), "sync wait");
    pair.mend();
    pair.joiner.ok("task done --peer j --id 1");
    assert_eq!(pair.column("lock list", "owner"), ["h"]);
}

#[test]
fn a_release_before_the_sync_also_ends_the_lock_that_the_sync_brings_back() {
    let mut pair = Pair::fresh();
    acquire(&pair.home, "h", "again");
    let backup = pair.home.back_up();
    pair.home.ok("lock release --peer h --resource again");
    acquire(&pair.home, "h", "again new kept retaken");
    pair.settle();
    pair.cut();
    restore(&mut pair.home, &backup);
    for resource in ["again", "new", "retaken"] {
        assert_eq!(pair.home.ok(&format!("lock release --peer h --resource {resource}"))["released"], true);
    }
    pair.home.ok("lock release --peer other --resource kept");
    acquire(&pair.home, "h", "retaken");
    pair.home.restart();
    pair.mend();
    assert_eq!(pair.column("lock list", "resource"), ["kept", "retaken"]);
}

#[test]
fn a_lease_that_ends_by_the_backup_comes_back_if_the_partner_knows_of_its_renewal() {
    let mut pair = Pair::fresh();
    pair.home.ok("lock acquire --peer h --resource x --ttl 2");
    let backup = pair.home.back_up();
    pair.home.ok("lock acquire --peer h --resource x --ttl 1h");
    pair.settle();
    pair.cut();
    restore(&mut pair.home, &backup);
    eventually("it has lapsed", || pair.home.column("lock list", "owner") == NOTHING);
    pair.mend();
    assert_eq!(pair.column("lock list", "owner"), ["h"]);
}

#[test]
fn a_project_that_was_shared_after_the_backup_is_in_doubt_too() {
    let mut pair = Pair::fresh();
    let run = |node: &Node, line: &str| node.ok(&format!("--root ../second {line}"));
    for node in pair.both() {
        node.git(&node.repository("second"), "remote add origin https://example.com/team/second.git");
    }
    run(&pair.home, "lock acquire --peer h --resource x");
    let backup = pair.home.back_up();
    run(&pair.home, "lock release --peer h --resource x");
    run(&pair.joiner, "init");
    eventually("it is shared", || run(&pair.joiner, "status")["partner"]["connected"] == true);
    run(&pair.joiner, "lock acquire --peer j --resource x --strict");
    pair.cut();
    restore(&mut pair.home, &backup);
    assert_eq!(run(&pair.home, "lock acquire --peer h --resource x")["provisional"], true);
    pair.mend();
    assert_eq!(pair.column("--root ../second lock list", "owner"), ["j"]);
}

#[test]
fn a_peer_that_has_resumed_since_the_backup_keeps_its_later_lock() {
    for (is_dead_in_backup, is_readable) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut pair = Pair::fresh();
        let first = pair.home.live_peer("h");
        let mut backup = pair.home.back_up();
        drop(first);
        eventually("it is dead", || pair.home.column("peers", "evidence_state") == ["dead"]);
        if is_dead_in_backup {
            backup = pair.home.back_up();
        }
        let _resumed = pair.home.live_peer("h");
        acquire(&pair.home, "h", "x");
        pair.settle();
        (if is_readable { restore_over_what_is_there } else { restore })(&mut pair.home, &backup);
        pair.settle();
        let refusal = pair.joiner.run("lock acquire --peer j --resource x").error(3, "LOCK_HELD");
        assert_eq!(refusal["evidence_state"], if is_readable { "live" } else { "unknown" });
    }
}

#[test]
fn a_process_of_the_backup_that_has_ended_frees_no_lock_of_a_peer_that_went_on() {
    let mut pair = Pair::fresh();
    let (first, gone) = (pair.home.live_peer("h"), pair.home.live_peer("gone"));
    acquire(&pair.home, "h", "x");
    let backup = pair.home.back_up();
    let _second = pair.home.live_peer("h");
    drop((first, gone));
    eventually("it is dead", || pair.home.column("peers", "evidence_state").contains(&"dead".into()));
    pair.settle();
    restore(&mut pair.home, &backup);
    pair.settle();
    assert_eq!(pair.column("lock list", "owner"), ["h"]);
    assert_eq!(pair.column("peers", "evidence_state"), ["dead", "unknown"]);
}

#[test]
fn owners_that_died_with_the_daemon_lose_their_later_locks_at_once() {
    let mut pair = Pair::fresh();
    let known = pair.home.live_peer("known");
    let backup = pair.home.back_up();
    let new = pair.home.live_peer("new");
    ["known", "new"].iter().for_each(|peer| drop(acquire(&pair.home, peer, peer)));
    pair.settle();
    pair.home.daemon = None;
    drop((known, new));
    restore_over_what_is_there(&mut pair.home, &backup);
    pair.settle();
    eventually("they are free", || pair.joiner.column("lock list", "owner") == NOTHING);
}

#[test]
fn a_restored_node_whose_partner_is_gone_decides_alone_after_pair_remove() {
    let mut pair = Pair::fresh();
    let backup = pair.home.back_up();
    let before = fence(acquire(&pair.home, "h", "x"));
    pair.cut();
    restore(&mut pair.home, &backup);
    assert_eq!(acquire(&pair.home, "other", "x")["provisional"], true);
    pair.home.ok("pair remove");
    assert!(fence(acquire(&pair.home, "other", "x")) > before);
}

#[test]
fn the_partners_backup_is_refused_while_they_are_paired() {
    let mut pair = Pair::fresh();
    let (backup, name) = (pair.home.back_up(), pair.joiner.sync("node"));
    pair.joiner.daemon = None;
    let refused = pair.joiner.shell(&format!("hccd restore {backup:?}"));
    assert_eq!(refused.code, Some(1));
    assert_has(refused.stderr, "a backup of this node's partner");
    pair.joiner.restart();
    assert_eq!(pair.joiner.sync("node"), name);

    pair.joiner.ok("pair remove");
    pair.home.daemon = None;
    restore_over_what_is_there(&mut pair.joiner, &backup);
    assert_eq!(pair.joiner.sync("home"), true);
}
