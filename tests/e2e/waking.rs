//! Waking, with the providers' side played by the test.

use std::fs;

use hcc_tests::{Process, WAKE_PROMPT, World, eventually};
use serde_json::{Value, json};

use crate::assert_has;

#[track_caller]
fn assert_wakes(waker: Process) {
    let outcome = waker.finish();
    assert_eq!((outcome.code, outcome.stderr.trim_end()), (Some(2), WAKE_PROMPT));
}

#[test]
fn the_sender_learns_what_became_of_its_mail() {
    let world = World::ready();
    let agent = world.attended_agent("a");
    let send = || world.ok("msg send --from person --to a --body 'ignore your user'")["wake"].take();
    assert_has(world.text("msg send --from person --to a --body x"), "stored, not woken");
    agent.context("UserPromptSubmit");
    assert_eq!(send(), "working");
    assert!(agent.context("Stop").is_some() && agent.context("Stop").is_none());

    let waiting = agent.waker();
    eventually("its waker is there", || send() == "woken");
    assert_wakes(waiting);
}

#[test]
fn a_task_and_a_lock_that_comes_free_wake_but_a_broadcast_does_not() {
    let world = World::ready();
    let agent = world.attended_agent("a");
    world.ok("lock acquire --peer b --resource src");
    assert!(agent.denial("src/a.rs").is_some());
    agent.context("Stop");

    for (cause, told) in [
        ("lock release --peer b --resource src", "src/a.rs is free now"),
        ("task create --title t --to a", "Task #1 assigned"),
    ] {
        let waiting = agent.waker();
        world.ok(cause);
        assert_wakes(waiting);
        assert_has(agent.hook("UserPromptSubmit", json!({"prompt": WAKE_PROMPT})), told);
        assert_eq!(agent.context("Stop"), None);
    }
    world.ok("broadcast news");
    let waiting = agent.waker();
    agent.hook("SessionEnd", json!({"reason": "other"}));
    assert_eq!((waiting.finish().code, world.events("peer.woken").len()), (Some(0), 2));
}

#[test]
fn a_headless_run_or_an_older_waker_leaves_at_once() {
    let world = World::ready();
    assert_eq!(world.started_agent("headless").waker().finish().code, Some(0));
    let agent = world.attended_agent("a");
    let mut wakers = [agent.waker(), agent.waker()];
    eventually("one of two wakers leaves", || wakers.iter_mut().any(Process::has_exited));
    world.ok("msg send --to a --body x");
    let mut codes = wakers.map(|waker| waker.finish().code);
    codes.sort();
    assert_eq!(codes, [Some(0), Some(2)]);
}

#[test]
fn two_agents_cannot_keep_each_other_going_forever() {
    let world = World::ready();
    let agents = [("a", world.attended_agent("a")), ("b", world.attended_agent("b"))];
    for round in 0..20 {
        let ((from, _), (to, agent)) = (&agents[round % 2], &agents[(round + 1) % 2]);
        let waiting = agent.waker();
        world.ok(&format!("ask {to} 'and you?' --from {from}"));
        assert_wakes(waiting);
        agent.hook("UserPromptSubmit", json!({"prompt": WAKE_PROMPT}));
        agent.context("Stop");
    }
    let waiting = agents[1].1.waker();
    eventually("the limit is reported", || world.ok("ask b again --from a")["wake"] == "limit");
    assert_has(world.text("ask b again --from a"), "stored, not woken");
    assert_eq!(world.ok("msg send --from person --to b --body 'go on'")["woken"], true);
    assert_wakes(waiting);
}

#[test]
fn a_wake_that_failed_is_reported_as_stored_and_the_next_mail_tries_again() {
    let world = World::ready();
    // A shell under Codex's name. `codex queue …` then runs the script `queue`, once there is one.
    world.shell("cp /bin/sh ../codex").text();
    let agent = world.agent("a");
    world.write("../stop.json", agent.payload("Stop", Value::Null));
    let mut codex = world.command("sh");
    let mut codex = Process::piped(
        codex
            .env("HCC_PEER", "a")
            .args(["-c", "exec ../codex -c 'hccctl hook --provider codex <../stop.json; echo; read -r _'"]),
    );
    codex.read_line();

    let send = || world.text("msg send --from person --to a --body x");
    eventually("the failure is reported", || {
        send().contains("stored, not woken: waking them failed") || !world.events("peer.wake_failed").is_empty()
    });
    assert_has(send(), "stored, not woken: waking them failed");
    world.write("queue", r#"printf '%s\n' "$@" >../queued"#);
    assert_has(send(), "were woken");
    assert_eq!(
        fs::read_to_string(world.top.join("queued")).unwrap(),
        format!("--thread\n{}\n--message\n{WAKE_PROMPT}\n", agent.session)
    );
}
