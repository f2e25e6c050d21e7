//! The list of what waits for a person.

use std::fs;

use hcc_tests::{Node, Pair, Process, Size, World, eventually};
use serde_json::json;

use crate::{NOTHING, assert_has, in_tests};

#[test]
fn each_kind_of_stuck_task_is_listed_over_all_projects_until_it_is_mended() {
    let world = World::ready();
    let other = world.repository("other");
    let dying = world.live_peer("dying");
    for title in ["Deploy", "Parser", "Lexer", "Spike", "Build on the spike --after 4", "Fine", "Waits --after 6"] {
        world.ok(&format!("task create --peer lead {title}"));
    }
    for line in ["claim 1", "blocked 1 --reason 'no key'", "review 2 --summary ported", "abandoned 4 --reason slow"] {
        world.ok(&format!("task {line} --peer w"));
    }
    world.ok("task claim 3 --peer dying");
    world.ok("task claim 6 --peer w");
    world.run_in(&other, "ask human 'Which port?' --from far").data();
    drop(dying);
    eventually("the owner is known to be dead", || world.needs().len() == 5);
    assert_eq!(
        world.needs(),
        [
            "question far Which port?",
            "blocked w #1 Deploy: no key",
            "review w #2 Parser: ported",
            "owner_gone dying #3 Lexer",
            "prerequisite_abandoned - #5 Build on the spike: it comes after #4, which was abandoned (slow)",
        ]
    );
    assert_eq!(world.column("needs", "project"), ["other", "repo", "repo", "repo", "repo"]);
    assert_eq!(world.column("needs --project other", "message_id"), ["1"]);
    assert_has(world.text("needs"), "review: hccctl --project PROJECT task approve ID");

    world.ok("--project other msg ack 1");
    assert_has(world.text("--project other msg inbox --peer far"), "has been read, and has no answer");
    for line in ["running 1 --peer w", "approve 2", "takeover 3 --peer w --reason gone", "edit 5 --not-after 4"] {
        world.ok(&format!("task {line}"));
    }
    assert_eq!(world.text("needs"), "Nothing needs you.\n");
}

#[test]
fn human_can_be_asked_from_the_start_and_any_person_can_answer() {
    let world = World::ready();
    let a = world.agent("a");
    assert_has(a.context("SessionStart").unwrap(), "ask human");
    std::thread::scope(|scope| {
        let asking = scope.spawn(|| a.ok("ask human Which port? --wait 5m"));
        eventually("the question is listed", || world.needs() == ["question a Which port?"]);
        assert_eq!(world.ok("msg send --from b a unrelated")["wake"], "unreachable");
        world.ok("msg reply 1 8080");
        let asked = asking.join().unwrap();
        assert_eq!(
            [&asked["wake"], &asked["reply"]["sender"], &asked["reply"]["body"]],
            ["needs_person", "human", "8080"]
        );
    });
    assert_eq!((world.needs(), world.column("msg inbox --peer a", "body")), (vec![], vec!["unrelated".into()]));

    a.ok("msg reply 3 'And the host?'");
    a.ok("broadcast news");
    world.ok("task create Chore --peer human");
    a.ok("task done 1");
    world.started_agent("c").ok("msg reply 4 'I think it is localhost'");
    assert_eq!(world.needs(), ["mail a And the host?"]);
    assert_eq!(a.ok("ask human again --wait 1ms")["reply"], json!(null));
}

#[test]
fn a_question_that_nobody_has_read_survives_gc() {
    let world = World::ready();
    world.ok("ask human Why? --from a");
    world.ok("gc --history --older-than 0 --yes");
    assert_eq!(world.needs(), ["question a Why?"]);
}

/// Returns a node whose clock the test can move.
fn node_with_clock() -> Node {
    let mut node = Node::with_clone();
    node.set_clock("+0");
    node.restart();
    node
}

#[test]
fn a_long_wait_and_an_agent_that_has_stopped_in_its_task_become_needs_with_time() {
    let node = node_with_clock();
    let (_holder, refused, stopped) =
        (node.live_peer("holder"), node.working_agent("refused", "."), node.working_agent("stopped", "."));
    node.ok("lock acquire --peer holder src docs");
    let _waiter = node.start("lock acquire --peer waiter docs --wait 1h");
    assert!(refused.denial("src/a.rs").is_some());
    node.ok("task create Port");
    stopped.ok("task next");
    [&refused, &stopped].iter().for_each(|agent| agent.stop());
    eventually("the waiter is queued", || node.events("lock.waiting").len() == 1);
    assert_eq!(node.needs(), NOTHING);

    node.set_clock("+70");
    let mut needs = node.needs();
    needs.sort();
    assert_eq!(needs, ["lock_wait refused src/a.rs, held up by holder", "lock_wait waiter docs, held up by holder"]);
    refused.context("UserPromptSubmit");
    refused.stop();
    assert_eq!(node.column("needs", "peer"), ["waiter"], "an agent that has gone on waits no more");
    node.ok("lock release --peer holder --all");
    node.set_clock("+310");
    assert_eq!(node.needs(), ["stalled stopped #1 Port: its owner has stopped"]);
    stopped.ok("ask human Help");
    node.set_clock("+620");
    assert_eq!(node.needs(), ["question stopped Help"]);
}

#[test]
fn ready_tasks_that_nobody_will_take_become_needs_but_a_lead_that_waits_does_not() {
    let node = node_with_clock();
    let (lead, gone) = (node.working_agent("lead", "."), node.working_agent("gone", "."));
    node.ok("task create Backlog");
    node.set_clock("+200");
    assert_eq!(node.needs(), NOTHING, "no plan has started");
    lead.ok("task claim 1");
    let tasks = json!([
        {"key": "free", "title": "Free", "parent": "#1"},
        {"title": "Left", "to": "gone"},
        {"title": "Mistyped", "to": "alcie"},
        {"title": "Deploy", "to": "human", "after": ["free"]},
    ]);
    node.write("../plan.json", json!({"tasks": tasks}).to_string());
    lead.ok("task load ../plan.json");
    lead.stop();
    gone.hook("SessionEnd", json!({"reason": "other"}));
    let left = "unclaimed gone #3 Left: its assignee does not take it";
    assert_eq!(node.needs(), [left]);
    node.set_clock("+520");
    let mistyped = "unclaimed alcie #4 Mistyped: its assignee does not take it";
    assert_eq!(node.needs(), [left, "unclaimed - #2 Free: no worker takes it", mistyped]);
    node.ok("task done 2");
    let stalled = "stalled lead #1 Backlog: its owner has stopped";
    assert_eq!(node.needs(), ["mail hcc Task #5 is ready: Deploy", stalled, left, mistyped], "its subtask is done");
}

#[test]
fn both_nodes_of_a_pair_list_the_same_and_say_when_they_cannot() {
    let pair = Pair::of(node_with_clock(), node_with_clock());
    pair.home.ok("lock acquire --peer holder src");
    let _waiter = pair.joiner.start("lock acquire --peer waiter src --wait 1h");
    eventually("the waiter is queued", || pair.home.events("lock.waiting").len() == 1);
    pair.home.ok("ask human Why? --from curious");
    pair.both().iter().for_each(|node| node.set_clock("+70"));
    pair.settle();
    let waits = "lock_wait waiter src, held up by holder";
    pair.both().iter().for_each(|node| assert_eq!(node.needs(), ["question curious Why?", waits]));
    assert_eq!(pair.joiner.ok("needs")[1]["peer_node"], json!(null));

    pair.joiner.ok(&format!("msg reply {} Because", pair.joiner.ok("needs")[0]["message_id"]));
    pair.settle();
    pair.both().iter().for_each(|node| assert_eq!(node.needs(), [waits]));
    pair.cut();
    assert_has(pair.joiner.run("needs").stderr, "does not answer, so its needs may be missing");
}

#[test]
fn the_list_is_complete_in_a_large_project() {
    let mut node = Node::with_clone();
    node.daemon = None;
    node.fill_history(&Size { messages: 1, tasks: 25_000, locks: 0, peers: 1 });
    node.database().execute("UPDATE task_states SET status = 'blocked'", []).unwrap();
    node.restart();
    assert_eq!(node.column("needs", "task_id"), Vec::from_iter((1..=2500).map(|id| (id * 10).to_string())));
}

/// The files never change. They are of two paired nodes, each with a write that the other has yet to get.
#[test]
fn a_pair_of_format_1_goes_on_whole_after_the_migration() {
    let address = format!("{}:7444", hcc_tests::own_address());
    let [home, joiner] = ["home", "joiner"].map(|name| {
        let world = World::fresh();
        world.write(world.home.database(), fs::read(in_tests(&format!("fixtures/format-1-{name}.db"))).unwrap());
        world
            .database()
            .execute("UPDATE pairing SET pairing = replace(pairing, '127.0.0.1:47001', ?)", [&address])
            .unwrap();
        world.ok("project link sample");
        world
    });
    joiner.ok("sync wait");
    for world in [&home, &joiner] {
        assert_eq!(world.column("task list --all", "status"), ["pending", "review", "abandoned"]);
        assert_eq!(world.column("lock list", "resource"), ["docs"]);
        assert_eq!(world.column("note list", "value"), ["written during the cut"]);
        assert_eq!(world.column("needs", "reason"), ["review", "prerequisite_abandoned"]);
    }
    assert_eq!(home.column("msg inbox --peer ada", "body"), ["sent during the cut"]);

    joiner.working_agent("a", ".").ask_permission("make");
    home.ok("task reject 5 --reason 'too short'");
    joiner.ok("sync wait");
    assert_eq!(home.column("needs", "reason")[0], "permission");
    assert_eq!(joiner.ok("task show 5")["summary"], "Rejected: too short");
    assert_eq!(Process::piped(&mut home.hccctl("--json sync verify")).finish().data()["equal"], true);
}
