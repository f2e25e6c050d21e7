//! Garbage collection.

use std::{
    fs,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, SystemTime},
};

use hcc_proto::{Code, pb};
use hcc_tests::{Node, Pair, Process, World, eventually};
use serde_json::Value;

use crate::{NOTHING, assert_has};

const DAY: i64 = 86_400;
const HISTORY: [&str; 4] = ["events", "tasks", "messages", "handoffs"];

fn counts<const N: usize>(report: &Value, names: [&str; N], field: &str) -> [i64; N] {
    names.map(|name| report["categories"][name][field].as_i64().unwrap())
}

/// Task 1 is open, with a handoff and a message. Task 2 is finished, with the same.
fn write_history(world: &World) {
    for finishes in [false, true] {
        let task = world.ok("task create --peer a --title work")["id"].clone();
        world.ok(&format!("handoff create --peer a --task {task} --summary of-{task}"));
        let message = world.ok(&format!("msg send --peer a --to a --task {task} --body of-{task}"))["id"].clone();
        world.ok(&format!("msg ack --peer a {message}"));
        if finishes {
            world.ok(&format!("task done {task} --peer a"));
        }
    }
    world.ok("note set kept for-ever --peer a");
}

fn make_old(path: &Path) {
    fs::File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(40 * DAY as u64)).unwrap();
}

#[test]
fn only_history_with_yes_removes_history_and_then_what_the_dry_run_listed() {
    let world = World::ready();
    write_history(&world);
    let before = world.text("export");
    let rows = |export: &str| export.lines().filter(|line| !line.contains("age_sec")).count();
    world.run("gc --older-than -1 --history --yes").error(2, "BAD_ARGS");
    let negative = pb::CollectGarbageRequest { call: world.caller("a"), older_than_ms: Some(-1), ..Default::default() };
    assert_eq!(world.block_on(world.connect().stream(negative)).unwrap_err().code, Code::BadArgs);
    assert_eq!(counts(&world.ok("gc --older-than 0 --yes"), HISTORY, "deleted"), [0; 4]);
    assert_eq!(counts(&world.ok("gc --history --yes"), HISTORY, "deleted"), [0; 4]);
    let dry_run = world.ok("gc --older-than 0 --history");
    assert_eq!((&dry_run["dry_run"], rows(&world.text("export"))), (&true.into(), rows(&before)));
    assert_has(world.text("gc --older-than 0 --history"), "1: an open task needs it");

    let last_event = world.ok("event tail --limit 1")[0]["id"].as_i64();
    let applied = world.ok("gc --older-than 0 --history --yes");
    assert_eq!(applied["categories"], dry_run["categories"]);
    assert_eq!(counts(&applied, ["tasks", "messages", "handoffs"], "deleted"), [1; 3]);
    assert_eq!([world.column("task list --all", "id"), world.column("handoff list", "task_id")], [["1"]; 2]);
    assert_eq!(world.column("msg inbox --peer a --all", "body"), ["of-1"]);
    assert_eq!((world.column("event tail", "id"), world.column("note list", "key")), (vec![], vec!["kept".into()]));
    assert_eq!(fs::metadata(world.home.data.join("hcc.db-wal")).unwrap().len(), 0);

    assert_eq!(world.ok("task create --peer a --title next")["id"], 3);
    assert!(world.ok("event tail")[0]["id"].as_i64() > last_event);
}

#[test]
fn what_open_tasks_readers_and_live_owners_need_stays() {
    let world = World::ready();
    let _live = world.live_peer("live");
    for options in ["", "--parent 1", "--parent 2", "", "--after 4", "--parent 5", "", ""] {
        world.ok(&format!("task create --peer a --title t {options}"));
    }
    world.ok("task claim 7 --peer live");
    world.ok("task done 7 --peer live");
    world.ok("msg ack 1 --peer a");
    [1, 2, 4, 6, 8].iter().for_each(|task| drop(world.ok(&format!("task done {task} --peer a --force"))));
    world.ok("msg send --peer a --to live --body read-but-answered");
    world.ok("msg reply 2 --peer live --body unread");
    world.ok("msg send --peer a --to live --body read");
    world.ok("msg ack 4 --peer live");
    world.ok("gc --older-than 0 --history --yes");
    assert_eq!(world.column("task list --all", "id"), ["3", "5", "1", "2", "4", "6", "7"]);
    assert_eq!(world.ok("msg thread 3")["messages"].as_array().unwrap().len(), 2);
    world.run("msg show 4").error(1, "NOT_FOUND");
}

#[test]
fn only_dead_peers_that_own_nothing_go_and_their_unread_mail_in_the_next_run() {
    let world = World::ready();
    let [_live, idle, owner] = ["live", "idle", "owner"].map(|name| world.live_peer(name));
    world.ok("task create --peer unknown --title t --to owner");
    world.ok("msg send --peer unknown --to idle --body unread");
    drop((idle, owner));
    let first = world.ok("gc --older-than 0 --history --yes");
    assert_eq!(["deleted", "protected", "deferred"].map(|field| counts(&first, ["peers"], field)), [[1], [2], [1]]);
    assert_eq!(world.column("peers", "id"), ["live", "owner", "unknown"]);
    assert_eq!(counts(&first, ["messages"], "deleted"), [0]);
    assert_eq!(counts(&world.ok("gc --older-than 0 --history --yes"), ["messages"], "deleted"), [1]);
    assert_eq!(world.ok("status --peer idle")["unread"], 0);
}

#[test]
fn history_of_another_project_needs_all() {
    let world = World::ready();
    world.run_in(world.repository("other"), "note set a b").data();
    let events = || world.run_in("../other", "event tail").data().as_array().unwrap().len();
    world.ok("gc --older-than 0 --history --yes");
    assert!(events() > 0);
    world.ok("gc --older-than 0 --history --yes --all");
    assert_eq!(events(), 0);
}

#[test]
fn after_a_clock_jump_every_category_is_deferred() {
    // The second crosses only the cutoff that is asked for, and so starts no grace.
    for (jump, age) in [("+40d", 7), ("+3d", 1)] {
        let mut pair = Pair::fresh();
        pair.home.write("../hcc/config.toml", "[sync]\ntombstone_retention = \"1d\"\n");
        write_history(&pair.home);
        drop(pair.home.live_peer("dead"));
        pair.cut();
        pair.both().iter().for_each(|node| drop(node.ok(&format!("note set both {}", node.top.display()))));
        pair.home.ok("note rm kept");
        pair.mend();
        pair.home.ok("pair remove");
        pair.home.write("../hcc/buffers/orphan.out", "");
        pair.home.working_agent("writer", ".").bash("echo x > file && hccctl commit -m x").ran();
        pair.home.set_clock(jump);
        pair.home.restart();
        let report = pair.home.ok(&format!("gc --older-than {age} --history --yes"));
        for (name, tally) in report["categories"].as_object().unwrap() {
            // Tombstones go by their retention, and not by this cutoff.
            let is_deferred = tally["deleted"] == 0 && tally["reasons"]["the clock has jumped"].as_i64() > Some(0);
            assert!(is_deferred || (name == "tombstones" && age == 1), "{jump} {name}: {tally}");
        }
    }
}

#[test]
fn the_daemon_clears_technical_state_by_itself_after_thirty_days_and_never_history() {
    let mut node = Node::with_clone();
    write_history(&node);
    drop(node.live_peer("old"));
    node.let_pass(20 * DAY);
    node.ok("heartbeat --peer a");
    drop(node.live_peer("recent"));
    node.let_pass(11 * DAY);
    node.daemon = None;
    let now = fs::read_to_string(node.top.join("offset")).unwrap();
    node.set_clock(&format!("{now} x100"));
    node.daemon = Some(node.daemon_on_set_clock(true));
    eventually("the old peer goes", || node.column("peers", "id") == ["a", "recent", "timekeeper"]);
    assert_eq!((node.column("task list --all", "id").len(), node.events("task.created").len()), (2, 2));
}

#[test]
fn of_four_buffers_only_the_old_orphan_goes_and_no_link_is_followed() {
    let world = World::ready();
    let buffer = |name: &str| world.home.buffers().join(name);
    let start = |peer: &str, command: &str| {
        let path =
            buffer(&format!("{}.out", world.ok(&format!("peer start {peer} -- {command}"))["id"].as_str().unwrap()));
        eventually("it has a buffer", || path.exists());
        path
    };
    let (live, unknown) = (start("live", "cat"), start("unknown", "true"));
    eventually("its command exits", || world.column("peer list", "status").contains(&"exited".into()));
    world.ok("heartbeat --peer unknown");
    ["orphan.out", "new.out", "../../precious"].iter().for_each(|name| world.write(buffer(name), "text"));
    world
        .shell("cd ../hcc/buffers; ln -s ../../precious link; mkfifo fifo; touch -h -d '40 days ago' link fifo")
        .text();
    [&live, &unknown, &buffer("orphan.out"), &world.top.join("precious")].into_iter().for_each(|path| make_old(path));

    world.ok("down");
    Process::piped(world.hccctl("--json gc --yes").env("HCC_NO_AUTOSTART", "1"))
        .finish()
        .error(4, "RUNTIME_NOT_RUNNING");
    assert!(buffer("orphan.out").exists());

    let report = world.ok("gc --yes");
    assert_eq!(["deleted", "protected", "deferred"].map(|field| counts(&report, ["buffers"], field)), [[2], [2], [1]]);
    assert!([live, unknown, buffer("new.out"), buffer("link")].iter().all(|path| path.exists()));
    assert!(!buffer("orphan.out").exists() && !buffer("fifo").exists());
}

#[test]
fn an_agent_that_starts_while_gc_loops_loses_nothing() {
    let (world, has_started) = (World::ready(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            eventually("all have started", || {
                world.ok("gc --older-than 0 --history --yes");
                world.ok("tmux gc --older-than 0 --yes");
                has_started.load(Ordering::Relaxed)
            })
        });
        for number in 0..6 {
            let terminal = world.ok(&format!("peer start p{number} -- sh -c 'echo first words; exec cat'"));
            let buffer = world.home.buffers().join(format!("{}.out", terminal["id"].as_str().unwrap()));
            eventually("its output is kept", || {
                fs::read_to_string(&buffer).is_ok_and(|text| text.contains("first words"))
            });
        }
        has_started.store(true, Ordering::Relaxed);
    });
    assert_eq!(
        (world.column("peers", "evidence_state"), fs::read_dir(world.home.buffers()).unwrap().count()),
        (vec!["live".into(); 6], 6)
    );
}

#[test]
fn tmux_gc_closes_only_terminals_that_exited_long_enough_ago() {
    let world = World::ready();
    world.ok("peer start running -- cat");
    world.ok("peer start exited -- true");
    eventually("its command exits", || world.column("peer list", "status").contains(&"exited".into()));
    let sessions = || world.tmux("hcc/tmux.sock", "list-sessions").lines().count();
    assert_eq!(world.ok("tmux gc --yes")["removed"], serde_json::json!([]));
    assert_eq!((&world.ok("tmux gc --older-than 0")["candidates"][0]["peer_id"], sessions()), (&"exited".into(), 2));
    assert_eq!((&world.ok("tmux gc --older-than 0 --yes")["removed"][0]["peer_id"], sessions()), (&"exited".into(), 1));
    assert_eq!(world.column("peer list", "peer_id"), ["running"]);
}

#[test]
fn shared_history_goes_only_at_a_connected_home_and_then_on_both() {
    let pair = Pair::fresh();
    write_history(&pair.joiner);
    pair.settle();
    let line = "gc --older-than 0 --history --yes";
    assert_has(pair.joiner.ok(line), "only at the pair's home");
    pair.cut();
    assert_eq!(counts(&pair.home.ok(line), HISTORY, "deleted"), [0; 4]);
    pair.mend();
    assert_eq!(counts(&pair.home.ok(line), ["tasks"], "deleted"), [1]);
    pair.mend();
    assert_eq!((pair.column("task list --all", "id").len(), pair.column("handoff list", "id").len()), (1, 1));
    assert_eq!(pair.column("event tail", "id"), NOTHING);
}

#[test]
fn a_peer_with_no_process_that_is_long_silent_and_holds_nothing_counts_as_gone() {
    let mut node = Node::with_clone();
    let _live = node.live_peer("live");
    node.ok("heartbeat --peer script");
    node.ok("task create --peer worker --title work");
    node.ok("task claim 1 --peer worker");
    node.ok(&format!("lock acquire --peer holder --resource x --ttl {}", 30 * DAY));
    node.ok("heartbeat --peer away");
    node.ok("msg send --peer live --to away --body unread");
    node.ok("msg send --peer live --to all --body old");
    node.let_pass(8 * DAY);

    node.ok("msg send --peer live --to all --body new");
    let inbox = |peer: &str| node.count(&format!("deliveries WHERE peer = '{peer}'"));
    assert_eq!(["script", "worker", "holder", "timekeeper"].map(inbox), [1, 2, 2, 1]);
    node.ok("gc --yes");
    assert_eq!(node.column("peers", "id"), ["away", "holder", "live", "timekeeper", "worker"]);
}
