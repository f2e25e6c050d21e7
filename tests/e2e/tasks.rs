//! The task board.

use hcc_tests::World;
use serde_json::{Value, json};

use crate::{NOTHING, assert_has};

fn board(lines: &[&str]) -> World {
    let world = World::ready();
    lines.iter().for_each(|line| drop(world.ok(line)));
    world
}

#[test]
fn next_takes_mine_first_then_by_priority_and_returns_what_i_hold() {
    let world = board(&[
        "task create --title plain",
        "task create --title urgent --priority -5",
        "task create --title theirs --priority -9 --to b",
        "task create --title mine --priority 500 --to a",
    ]);
    assert_eq!(world.ok("task next --peer a")["title"], "mine");
    let again = world.ok("task next --peer a");
    assert_eq!(json!([again["id"], again["current"]]), json!([4, true]));
    let more = world.ok("task next --peer a --force --count 5");
    assert_eq!(
        more["tasks"].as_array().unwrap().iter().map(|task| &task["title"]).collect::<Vec<_>>(),
        ["urgent", "plain"]
    );
    assert_eq!(world.ok("task next --peer c"), Value::Null);
    assert_eq!(world.run("task claim 3 --peer c").error(3, "TASK_ASSIGNED")["assignee"], "b");
}

#[test]
fn a_batch_claim_is_all_or_nothing_and_the_owner_hears_of_the_attempt_once() {
    let world = board(&["task create --title x", "task create --title y", "task claim 2 --peer a"]);
    for _ in 0..2 {
        world.run("task claim --ids 1,2 --peer b").error(3, "TASK_OWNED");
    }
    assert_eq!(world.column("task list", "owner"), ["a", "null"]);
    assert_eq!(world.column("msg inbox --peer a", "kind"), ["task.owner-conflict"]);
    assert_eq!(world.column("task claim 1 2 --peer a", "owner"), ["a", "a"]);
}

#[test]
fn dependencies_hold_a_task_back_and_cycles_are_refused() {
    let world = board(&[
        "task create --title first",
        "task create --title second --after 1 --priority 1",
        "task create --title third --after 2",
    ]);
    for cycle in ["task edit 1 --after 3", "task edit 1 --after 1", "task create --title child --parent 1 --after 2"] {
        assert_has(&world.run(cycle).error(1, "BAD_STATE")["message"], "cycle");
    }
    assert_eq!(
        [&world.ok("task next --peer a")["title"], &world.ok("task next --peer b")],
        [&json!("first"), &Value::Null]
    );
    world.ok("task done 1 --peer a");
    assert_eq!(world.column("task list", "ready"), ["true", "false"]);
    world.ok("task reopen 1");
    world.ok("task abandoned 1");
    assert_eq!(world.ok("task next --peer b"), Value::Null, "what was abandoned was not done");
    assert_eq!(world.ok("task edit 2 --not-after 1")["ready"], true);
}

#[test]
fn only_the_owner_moves_a_task_and_a_finished_one_needs_reopening() {
    let world = board(&["task create --title t", "task claim 1 --peer a"]);
    world.run("task done 1 --peer b").error(3, "TASK_OWNED");
    assert_eq!(world.ok("task edit 1 --peer b --title better --body more")["owner"], "a");
    assert_eq!(world.ok("task update --id 1 --status pending --peer a")["owner"], Value::Null);
    assert_eq!(world.ok("task running 1 --peer b")["owner"], "b");
    world.run("task reopen 1").error(1, "BAD_STATE");

    assert!(world.ok("task done 1 --peer b --summary shipped --body 'it is in' --to a")["completed_at"].is_i64());
    assert_eq!(world.events("task.done")[0]["summary"], "shipped");
    assert_eq!(world.column("msg inbox --peer a", "body").last().unwrap(), "it is in");
    for line in [
        "task running 1",
        "task claim 1 --force",
        "task takeover 1 --force --reason r",
        "task dispatch --id 1 --to a --force",
    ] {
        assert_has(&world.run(&format!("{line} --peer b")).error(1, "BAD_STATE")["message"], "task reopen 1");
    }
    assert_eq!([world.column("task list", "id"), world.column("task list --all", "title")].concat(), ["better"]);
    world.ok("task reopen 1");
    let task = world.ok("task show 1");
    assert_eq!(
        json!([task["status"], task["owner"], task["completed_at"], task["body"]]),
        json!(["pending", null, null, "more"])
    );
    assert_eq!(world.ok("status")["tasks"], json!([{"status": "pending", "n": 1}]));
}

#[test]
fn a_parent_with_open_children_finishes_only_by_force() {
    let world = board(&["task create --title parent", "task create --title child --parent 1"]);
    assert_eq!(world.run("task done 1").error(1, "BAD_STATE")["open_children"], 1);
    world.ok("task done 1 --force");
    world.run("task create --title late --parent 1").error(1, "BAD_STATE");
}

#[test]
fn a_dead_owners_task_is_taken_over_at_once_and_a_live_ones_is_not() {
    let world = board(&["task create --title t"]);
    let owner = world.live_peer("a");
    world.ok("task claim 1 --peer a");
    let refusal = world.run("task takeover 1 --peer b --reason impatient").error(3, "TAKEOVER_POLICY");
    assert_eq!([&refusal["owner"], &refusal["owner_evidence_state"]], ["a", "live"]);
    drop(owner);
    assert_eq!(world.ok("state --peer b")["automation"]["next_action"]["kind"], "task.takeover");
    assert_eq!(world.ok("task takeover 1 --peer b --reason gone")["owner"], "b");
    assert_eq!(world.column("msg inbox --peer a", "body"), ["Task #1 taken over by b: gone"]);
}

#[test]
fn a_tasks_locks_move_with_it_and_end_with_it() {
    let world = board(&[
        "task create --title t",
        "task claim 1 --peer a",
        "lock acquire --peer a --task 1 --resource x docs/inside.md",
        "lock acquire --peer a --resource docs",
        "task blocked 1 --peer a",
    ]);
    world.run("lock acquire --peer b --task 1 --resource y").error(3, "TASK_OWNED");
    world.ok("task takeover 1 --peer b --reason unblocking");
    // The lock inside a's directory cannot follow, or two peers would hold one file.
    assert_eq!(
        [world.column("lock list", "resource"), world.column("lock list", "owner")],
        [["docs", "x"], ["a", "b"]]
    );
    world.ok("down");
    assert_eq!(world.column("lock list", "fence"), ["3", "4"]);
    for (status, next) in [("pending", "lock acquire --peer b --task 1 --resource x"), ("done", "status")] {
        world.ok(&format!("task update 1 --peer b --status {status}"));
        assert_eq!(world.column("lock list", "resource"), ["docs"]);
        world.ok(next);
    }
}

#[test]
fn dispatch_assigns_mails_and_says_when_the_peer_has_not_joined() {
    let world = World::ready();
    assert_has(world.text("task dispatch --to a --title t"), "a has not joined yet");
    assert_eq!(world.column("msg inbox --peer a", "body"), ["Task #1 assigned: t"]);
    world.ok("task claim 1 --peer a");
    world.run("task dispatch --id 1 --to b").error(3, "TASK_OWNED");
    let moved = world.ok("task dispatch --id 1 --to b --force --message 'yours now'");
    assert_eq!(
        json!([moved["previous_assignee"], moved["task"]["owner"], moved["delivery"]]),
        json!(["a", null, "message-only"])
    );
    assert_eq!(world.column("msg inbox --peer b", "body"), ["yours now"]);
    assert_eq!([world.column("task list --peer b", "id"), world.column("task list --peer a", "id")].concat(), ["1"]);
}

#[test]
fn a_team_is_planned_started_once_and_followed() {
    let world = board(&["task create --title big"]);
    let spec = "--from-task 1 --item 'parser, lexer' --item rev:qa:Test --workers codex:2";
    assert_eq!(
        world.ok(&format!("team plan {spec}"))["items"][1],
        json!({"title": "Test", "role": "qa", "assignee": "rev"})
    );
    world.run("team start --from-task 1 --item ok --item all:x:bad").error(2, "BAD_ARGS");
    assert_eq!(world.column("task list --peer rev", "id"), NOTHING);
    world.ok(&format!("team start {spec} --priority 10"));
    world.run(&format!("team start {spec}")).error(1, "TEAM_EXISTS");
    assert_eq!(world.ok("task next --peer codex-team-1-1")["title"], "parser, lexer");
    world.ok("handoff create --task 2 --summary half");
    let status = world.ok("team status --task 1");
    assert_eq!(
        json!([status["counts"], status["children"][1]["priority"], status["handoffs"][0]["summary"]]),
        json!([{"claimed": 1, "pending": 1}, 11, "half"])
    );
}

#[test]
fn following_the_next_action_leads_through_a_task() {
    let world = board(&["join --peer a", "task create --title t --to a --from lead", "ask a 'started?' --from lead"]);
    let run = |action: &Value| {
        world.shell(&format!("cd src; export HCC_PEER=a; {}", action["command"].as_str().unwrap())).text();
        action["kind"].as_str().unwrap().to_owned()
    };
    let advice = || world.run_in("src", "state --peer a --resource a.rs").data()["automation"].take();
    let steps = std::iter::repeat_with(|| advice()["next_action"].take()).take_while(|action| action["kind"] != "none");
    let mut done: Vec<_> = steps.take(10).map(|action| run(&action)).collect();
    done.extend(advice()["finish_actions"].as_array().unwrap().iter().map(run));
    assert_eq!(
        done,
        ["msg.reply", "task.claim", "lock.acquire", "task.update", "handoff.create", "task.done", "lock.release"]
    );
    assert_has(&world.ok("state")["timeline"], "#2 to a: started?");
}
