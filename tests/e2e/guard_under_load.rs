//! The edit guard keeps answering while the database is locked, full or busy.
//!
//! `MESSAGES` sets the size of the large project.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
};

use hcc_tests::{Agent, Node, Pair, Process, Size, World};

use crate::{NOTHING, assert_has};

const LOCKED_FILE: &str = "src/a.rs";

fn messages() -> i64 {
    hcc_tests::setting("MESSAGES", 60_000)
}

/// A node whose project `repo` has a long history.
fn large_node() -> Node {
    let mut node = Node::with_clone();
    node.daemon = None;
    node.fill_history(&Size { messages: messages(), tasks: 10, locks: 0, peers: 10 });
    node.restart();
    node
}

/// Registers the project `small`, in which `holder` locks a file.
fn add_small_project(world: &World) {
    world.run_in(world.repository("small"), &format!("lock acquire --peer holder --resource {LOCKED_FILE}")).data();
}

/// Starts the hooks of all agents at once, and returns how many were denied. No hook may report a failure.
#[track_caller]
fn denials(agents: &[Agent], file: &str) -> usize {
    let start = |agent: &Agent| {
        Process::piped(&mut agent.hook_command()).feed(&agent.payload("PreToolUse", agent.edit_fields(file)))
    };
    let hooks: Vec<_> = agents.iter().map(start).collect();
    let answers = hooks.into_iter().map(|hook| hook.finish().answer()).filter(|answer| !answer.is_null());
    answers.inspect(|answer| assert_eq!(answer["hookSpecificOutput"]["permissionDecision"], "deny", "{answer}")).count()
}

fn agents(world: &World, count: usize) -> Vec<Agent<'_>> {
    (0..count).map(|number| world.agent(&format!("agent-{number}"))).collect()
}

/// While `work` runs, agents keep editing the locked file of `small` and racing for free ones.
fn probe_during(world: &World, work: impl FnOnce() + Send) {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let worker = scope.spawn(work);
        let racers = agents(world, 2);
        while !is_done.swap(worker.is_finished(), SeqCst) {
            assert_eq!(denials(&racers[..1], &format!("../small/{LOCKED_FILE}")), 1);
            assert_eq!(denials(&racers, &format!("../small/{}.rs", uuid::Uuid::new_v4())), 1);
        }
    });
}

#[test]
fn while_another_process_holds_the_write_lock() {
    let world = World::ready();
    world.ok("lock acquire --peer holder --resource src");
    let database = world.database();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    let agents = agents(&world, 4);
    for round in 0..3 {
        assert_eq!(denials(&agents, LOCKED_FILE), 4);
        assert_eq!(denials(&agents, &format!("free-{round}.rs")), 3);
    }
}

#[test]
fn on_a_full_disk_with_ten_thousand_locks() {
    let node = Node::with_clone();
    node.fill_locks(&Size { messages: 0, tasks: 0, locks: 10_000, peers: 10 });
    node.process().limit_files_to(Some(1));
    let agents = agents(&node, 8);
    for round in 0..3 {
        assert_eq!(denials(&agents, "crates/c1/src/m1.rs"), 8);
        assert_eq!(denials(&agents, &format!("free-{round}.rs")), 7);
    }
}

#[test]
fn new_sessions_that_were_offered_one_name_do_not_share_a_claim() {
    let node = Node::with_clone();
    node.process().limit_files_to(Some(1));
    let mut twins = [node.agent("twin"), node.agent("twin")];
    twins[1].session = "another".into();
    assert_eq!(denials(&twins, LOCKED_FILE), 1);
}

#[test]
fn during_a_merge_and_a_purge() {
    let node = large_node();
    add_small_project(&node);
    node.run_in(node.repository("heir"), "init").data();
    probe_during(&node, || drop(node.ok("project merge repo heir --yes")));
    assert_eq!(node.count("messages WHERE kind = 'note'"), messages());
    node.ok("project forget");
    probe_during(&node, || drop(node.run_in("../heir", "project forget --purge --yes").data()));
    assert_eq!(node.count("messages WHERE kind = 'note'"), 0);
}

#[test]
fn during_a_first_sync_and_the_sharing_of_another_project() {
    let (home, joiner) = (large_node(), Node::with_clone());
    add_small_project(&home);
    add_small_project(&joiner);
    let mut relay = None;
    probe_during(&home, || {
        probe_during(&joiner, || {
            relay = Some(home.adopt(&joiner, ""));
            while joiner.run("sync wait --timeout 30").code != Some(0) {}
        })
    });
    assert_eq!(joiner.count("messages WHERE kind = 'note'"), messages());

    let pair = Pair { home, joiner, relay: relay.unwrap() };
    probe_during(&pair.home, || {
        for node in pair.both() {
            let empty = node.repository("empty");
            node.git(&empty, "remote add origin https://example.com/team/empty.git");
            node.run_in(empty, "init").data();
        }
        pair.settle();
    });
    assert_has(pair.home.sync("shared"), "empty");
}

#[test]
fn a_forced_release_that_is_not_stored_ends_no_claim() {
    let node = Node::with_clone();
    let (editor, rival) = (node.started_agent("editor"), node.started_agent("rival"));
    node.ok("lock acquire --peer editor --resource src");
    assert_eq!(editor.denial(LOCKED_FILE), None);
    node.ok("heartbeat --peer boss");

    node.process().limit_files_to(Some(1));
    node.run("lock release --peer boss --resource src --force").error(1, "STORAGE_FAILED");
    node.process().limit_files_to(None);
    assert_eq!(node.column("lock list", "kind"), ["lock", "claim"]);

    node.ok("lock release --peer boss --resource src --force");
    assert_eq!(node.column("lock list", "kind"), NOTHING);
    assert_eq!(rival.denial(LOCKED_FILE), None);
}

#[test]
fn a_stop_ends_only_its_own_sessions_claims_and_also_on_a_paired_node_with_a_full_disk() {
    let pair = Pair::fresh();
    let [first, second, rival] = ["first", "second", "rival"].map(|name| pair.home.started_agent(name));
    assert_eq!([first.denial("one.rs"), second.denial("two.rs")], [None, None]);
    pair.home.process().limit_files_to(Some(1));
    pair.home.run("note set k v").error(1, "STORAGE_FAILED");
    assert_eq!(first.context("Stop"), None);
    assert_eq!([rival.denial("one.rs").is_some(), rival.denial("two.rs").is_some()], [false, true]);
}
