//! Plans that go on by themselves: offers to idle workers, reviews, notices and reminders.

use hcc_tests::{Agent, Pair, Process, Served, World, eventually};
use serde_json::json;

use crate::{NOTHING, assert_has};

/// Returns an agent that has asked for work and got none, with its waker.
fn idle_worker<'a>(world: &'a World, name: &str) -> (Agent<'a>, Process) {
    let agent = world.attended_agent(name);
    agent.context("UserPromptSubmit");
    let waker = agent.waker();
    eventually("its waker listens", || agent.shell("hccctl task next").text().contains("you will be woken"));
    agent.stop();
    (agent, waker)
}

fn inbox(world: &World, peer: &str) -> Vec<String> {
    world.column(&format!("msg inbox --peer {peer}"), "body")
}

#[test]
fn each_task_that_becomes_ready_wakes_one_worker_that_has_asked() {
    let world = World::ready();
    world.ok("task create First --peer lead");
    world.ok("task claim 1 --peer lead");
    world.ok("task create Second --after 1 --peer lead");
    world.ok("task create Third --after 1 --peer lead");
    let bystander = world.attended_agent("a-bystander");
    let _waker = bystander.waker();
    let [(one, first_waker), (two, second_waker), _third] = ["w1", "w2", "w3"].map(|name| idle_worker(&world, name));

    world.ok("task done 1 --peer lead --summary 'use port 8080'");
    assert_eq!([inbox(&world, "a-bystander"), inbox(&world, "w3")].concat(), NOTHING);
    assert_has(one.woken_by(first_waker), "Task #2 is ready: Second");
    assert_eq!(one.ok("task next")["results"], json!([{"id": 1, "summary": "use port 8080"}]));
    assert_has(one.read("src/a.rs"), r#"Results of the tasks before it: #1 "use port 8080""#);

    assert_has(two.woken_by(second_waker), "ready task with `hccctl task next`");
    assert_eq!(inbox(&world, "w3"), NOTHING);
    two.stop();
    assert_eq!(inbox(&world, "w3"), ["Task #3 is ready: Third"], "an offer that is ignored goes to the next");
    world.ok("task create Fourth --peer lead");
    assert_eq!(inbox(&world, "w2"), NOTHING);
}

#[test]
fn an_assignee_is_woken_when_its_task_becomes_ready_and_goes_on_to_its_next() {
    let world = World::ready();
    let (_worker, a) = (idle_worker(&world, "w"), world.attended_agent("a"));
    let waker = a.waker();
    let tasks = json!([
        {"key": "k", "title": "First", "to": "lead"},
        {"title": "Second", "after": ["k"], "to": "a"},
        {"title": "Third", "after": ["k"], "to": "a"},
    ]);
    world.write("../plan.json", json!({"tasks": tasks}).to_string());
    world.ok("task load ../plan.json --peer lead");
    assert_eq!(inbox(&world, "a"), NOTHING);
    world.ok("task done 1 --peer lead");
    assert_has(a.woken_by(waker), "Task #2 is ready: Second");
    a.ok("task claim 2");
    a.ok("task done 2");
    assert_has(a.context("Stop").unwrap(), "Task #3 is ready: Third");
    assert_eq!((a.context("Stop"), inbox(&world, "w")), (None, vec![]));
}

#[test]
fn the_limit_on_wakes_does_not_stall_a_plan_but_ends_a_task_that_goes_round() {
    let world = World::ready();
    let (lead, (worker, mut waker)) = (world.attended_agent("lead"), idle_worker(&world, "w"));
    for id in 1..=12 {
        lead.ok("task create Next");
        worker.woken_by(waker);
        worker.ok("task next");
        worker.ok(&format!("task review {id}"));
        worker.stop();
        waker = worker.waker();
        assert_has(lead.woken_by(lead.waker()), &format!("task approve {id}"));
        lead.ok(&format!("task approve {id}"));
        lead.stop();
    }
    lead.ok("task create Endless");
    for _ in 0..10 {
        worker.woken_by(waker);
        worker.ok("task next");
        worker.ok("task review 13");
        worker.stop();
        waker = worker.waker();
        lead.woken_by(lead.waker());
        lead.ok("task reject 13 --reason no");
        lead.stop();
    }
    worker.woken_by(waker);
    worker.ok("task review 13");
    assert_eq!(world.column("needs", "reason"), ["limit", "review"]);
}

#[test]
fn a_task_that_is_reopened_again_and_again_runs_into_the_limit() {
    let world = World::ready();
    let lead = world.attended_agent("lead");
    lead.ok("task create Endless");
    for _ in 0..10 {
        world.ok("task done 1 --peer w");
        lead.woken_by(lead.waker());
        lead.ok("task reopen 1");
        lead.stop();
    }
    world.ok("task done 1 --peer w");
    assert_eq!(world.column("needs", "reason"), ["limit"]);
}

#[test]
fn a_permission_prompt_on_the_way_to_its_task_does_not_drop_a_worker() {
    let world = World::ready();
    let (worker, waker) = idle_worker(&world, "w");
    world.ok("task create First");
    worker.woken_by(waker);
    worker.ask_permission("hccctl task claim 1");
    worker.run("hccctl task claim 1 && hccctl task done 1").text();
    worker.stop();
    world.ok("task create Second");
    assert_has(worker.woken_by(worker.waker()), "Task #2 is ready");
}

#[test]
fn a_killed_workers_task_is_a_need_and_is_offered_to_another_once() {
    let world = World::ready();
    let dying = world.live_peer("dying");
    world.ok("task create Port");
    world.ok("task next --peer dying");
    let ((first, waker), (second, other_waker)) = (idle_worker(&world, "w1"), idle_worker(&world, "w2"));
    drop(dying);
    assert_has(first.woken_by(waker), "Task #1 has lost its owner");
    assert_eq!(world.needs(), ["owner_gone dying #1 Port"]);
    first.ok("task next");
    first.stop();
    assert_has(second.woken_by(other_waker), "`hccctl task takeover 1 --reason TEXT`");
    second.ok("task takeover 1 --reason gone");
    second.ok("task done 1");
    assert_eq!(world.needs(), NOTHING);
}

#[test]
fn a_worker_is_still_one_after_a_restart_and_on_either_node_of_a_pair() {
    let mut pair = Pair::fresh();
    pair.home.ok("task create First --to lead");
    pair.home.ok("task create Second --after 1");
    pair.home.ok("task create Third --after 1 --to named");
    pair.joiner.ok("join --peer named");
    pair.settle();
    pair.home.ok("task dispatch --id 5 --to named@$NODE"
        .replace("$NODE", pair.joiner.ok("status")["node"].as_str().unwrap())
        .as_str());
    drop(idle_worker(&pair.joiner, "w"));
    pair.joiner.restart();
    let mut worker = pair.joiner.agent("w");
    worker.variables.extend([
        ("CLAUDE_CODE_SESSION_ATTENDED", "1".into()),
        ("CLAUDE_PID", pair.joiner.process().pid().to_string()),
    ]);
    let waker = worker.waker();
    pair.home.ok("task done 1 --peer lead");
    assert_has(worker.woken_by(waker), "Task #3 is ready: Second");
    assert_eq!(inbox(&pair.joiner, "named"), ["Task #5 assigned: Third", "Task #5 is ready: Third"]);
}

#[test]
fn task_next_waits_and_each_waiter_gets_another_task() {
    let world = World::ready();
    assert_eq!(world.ok("task next --wait 1ms --peer early"), json!(null));
    let waiters = ["a", "b", "c"].map(|name| world.start(&format!("task next --wait 5m --peer {name}")));
    let gone = world.start("task next --wait 5m --peer gone");
    eventually("all have asked", || world.column("peers", "id").len() == 5);
    drop(gone);
    (0..4).for_each(|_| drop(world.ok("task create Work --peer early")));
    let mut ids = waiters.map(|waiter| waiter.finish().data()["id"].as_i64().unwrap());
    ids.sort();
    assert_eq!((ids, world.column("task list --status pending", "id")), ([1, 2, 3], vec!["4".into()]));
}

#[test]
fn a_review_frees_its_worker_and_ends_either_way() {
    let world = World::ready();
    ["Parser", "Lexer", "Docs --after 1"]
        .iter()
        .for_each(|title| drop(world.ok(&format!("task create --peer lead {title}"))));
    world.ok("task next --peer w");
    world.ok("lock acquire --peer w src --task 1");
    assert_has(&world.run("task approve 1").error(1, "BAD_STATE")["message"], "is claimed, not in review");
    world.ok("task review 1 --peer w --summary 'uses winnow'");
    assert_eq!(world.ok("task next --peer w")["id"], 2);
    world.ok("task blocked 2 --peer w --reason 'no grammar'");
    assert_has(world.text("task show 2"), "reason:\n  > no grammar");

    let rejected = world.ok("task reject 1 --reason 'no tests' --peer lead");
    assert_eq!(
        [&rejected["status"], &rejected["owner"], &rejected["summary"]],
        ["running", "w", "Rejected: no tests\nThe result was: uses winnow"]
    );
    world.ok("task review 1 --peer w --summary 'uses winnow, tested'");
    assert_eq!(world.ok("task approve 1 --peer boss")["summary"], "uses winnow, tested");
    assert_eq!(world.column("lock list", "resource"), NOTHING);
    assert_eq!(
        [inbox(&world, "w"), inbox(&world, "lead")].concat(),
        [
            "Task #1 was rejected by lead, and is yours again: no tests",
            "Task #1 was approved by boss",
            "Task #1 is in review: Parser\nuses winnow",
            "Task #2 is blocked: Lexer\nno grammar",
            "Task #1 is in review: Parser\nuses winnow, tested",
            "Task #1 is done: Parser\nuses winnow, tested",
        ]
    );
    assert!(world.column("search GRAMMAR", "kind").contains(&"task".into()));
    assert_has(world.text("task show 3"), "result of #1:\n  > uses winnow, tested");
    assert_eq!(world.ok("task running 2 --peer w")["summary"], json!(null));
}

#[test]
fn only_a_person_with_admin_finishes_anothers_task_by_force() {
    let served = Served::start();
    served.ok("task create Port");
    served.ok("task claim 1 --peer w");
    served.started_agent("a").shell("hccctl --json task done 1 --force --peer me").error(3, "TASK_OWNED");
    let mut with_agent_token = served.called_from(&served, &served.token("agent"), "task done 1 --force");
    Process::piped(&mut with_agent_token).finish().error(3, "TASK_OWNED");
    served.run("task done 1").error(3, "TASK_OWNED");
    assert_eq!(served.ok("task done 1 --force --peer boss")["status"], "done");
    assert!(inbox(&served, "w").contains(&"Task #1 was set to done by boss, so stop working on it".into()));
}

#[test]
fn claiming_a_task_that_is_not_ready_warns_and_its_owner_hears_when_it_is() {
    let world = World::ready();
    world.ok("task create First");
    world.ok("task create Second --after 1");
    assert_has(world.text("task claim 2 --peer w"), "warning: task #2 is not ready: it comes after #1");
    assert_has(&world.ok("task claim 2 --peer w")["warning"], "not ready");
    assert_eq!(world.ok("task claim 1 --peer v")["warning"], json!(null));
    world.ok("task done 1 --peer v");
    assert_eq!(inbox(&world, "w"), ["Task #2 is ready: Second"]);
}

#[test]
fn an_agent_that_stops_with_a_task_or_locks_is_reminded_once() {
    let world = World::ready();
    let a = world.working_agent("a", ".");
    world.ok("task create Port");
    a.ok("task next");
    assert_has(a.read("src/a.rs"), "`hccctl lock acquire PATH --task 1`");
    a.ok("lock acquire src --task 1");
    let reminder = a.context("Stop").unwrap();
    [r#"You own task #1 "Port""#, r#"locks on "src""#, "lock release PATH"]
        .iter()
        .for_each(|part| assert_has(&reminder, part));
    assert_eq!(a.context("Stop"), None);
    a.context("UserPromptSubmit");
    assert_eq!(a.context("Stop"), None);

    a.ok("lock acquire docs");
    assert_has(a.shell("hccctl task done 1").text(), "a still holds docs; ");
    assert_has(a.context("Stop").unwrap(), r#"Before you stop: You hold locks on "docs"."#);
    assert_eq!(a.context("Stop"), None);
}

#[test]
fn a_refused_edit_tells_the_holder_once_and_wakes_it() {
    let world = World::ready();
    let (holder, b) = (world.attended_agent("holder"), world.working_agent("b", "."));
    holder.ok("lock acquire src");
    world.ok("task create Port");
    b.ok("task next");
    let waker = holder.waker();
    assert_has(b.denial("src/a.rs").unwrap(), "--wait 90s --task 1`");
    assert_has(holder.woken_by(waker), "b could not edit src/a.rs because of your lock on src");
    assert!(b.denial("src/a.rs").is_some() && b.denial("src/b.rs").is_some());
    assert_eq!(inbox(&world, "holder"), NOTHING);
}
