//! Agents that wait for a person: at a permission prompt, or after a failed turn.

use hcc_tests::{Agent, Pair, Process, Served, World, eventually};
use serde_json::{Value, json};

use crate::{NOTHING, assert_has};

fn fail_turn(agent: &Agent) {
    let error = json!({"error": "rate_limit", "last_assistant_message": "API Error: 429"});
    assert_eq!(agent.hook("StopFailure", error), Value::Null);
}

fn wake_of_mail(world: &World, to: &str) -> Value {
    world.ok(&format!("msg send --from person {to} GNIP"))["wake"].take()
}

#[test]
fn a_permission_prompt_is_a_need_until_the_next_hook_and_no_sender_is_told_woken() {
    let world = World::ready();
    let a = world.attended_agent("a");
    a.context("UserPromptSubmit");
    let mut waker = a.waker();
    assert_eq!(world.ok("peers")[0]["attention"], Value::Null);
    let call = a.begin("Bash", json!({"command": "rm -r build"})).unwrap();
    a.ask_permission("rm -r build");
    a.hook("Notification", json!({"notification_type": "permission_prompt"}));

    let (peer, need) = (world.ok("peers")[0].take(), world.ok("needs")[0].take());
    assert_eq!(peer["attention"], json!({"reason": "permission", "since": need["since"]}));
    assert_eq!([&peer["status"], &need["project"]], ["waiting", "repo"]);
    assert_eq!(world.needs(), ["permission a Bash: rm -r build"]);
    assert_has(world.text("status"), "waiting: permission");
    assert_eq!(wake_of_mail(&world, "a"), "needs_person");
    assert!(!waker.has_exited());

    assert_has(call.end(true).ran(), "GNIP");
    assert_eq!(world.needs(), NOTHING);
    assert_eq!(wake_of_mail(&world, "a"), "working");
    assert_eq!(world.events("peer.waiting"), [json!({"reason": "permission"})]);
}

#[test]
fn a_prompt_outlasts_other_subagents_hooks_and_a_restart_but_not_its_session() {
    let world = World::ready();
    let a = world.working_agent("a", ".");
    let (asking, other) = (a.with_subagent("one"), a.with_subagent("two"));
    asking.ask_permission("make");
    other.read("src/a.rs");
    a.stop();
    assert_eq!(world.needs(), ["permission a Bash: make"]);
    asking.hook("SubagentStop", Value::Null);
    assert_eq!(world.needs(), NOTHING);

    a.ask_permission("make");
    world.ok("down");
    assert_eq!(world.needs(), ["permission a -"]);
    a.hook("SessionEnd", json!({"reason": "other"}));
    assert_eq!(world.needs(), NOTHING);
}

#[test]
fn a_headless_run_needs_nobody() {
    let world = World::ready();
    let mut a = world.working_agent("a", ".");
    a.variables.push(("CLAUDE_CODE_SESSION_ATTENDED", "0".into()));
    a.ask_permission("make");
    assert_eq!(world.needs(), NOTHING);
}

#[test]
fn mail_that_a_failed_turn_may_not_have_shown_comes_again() {
    let world = World::ready();
    let a = world.attended_agent("a");
    let send = |text: &str| world.ok(&format!("msg send --from b a {text}"))["id"].take();
    send("SEEN");
    assert_has(a.context("UserPromptSubmit").unwrap(), "SEEN");
    a.bash("touch x").ran();
    let (answered, _) = (send("ANSWERED"), send("LOST"));
    assert_has(a.read("src/a.rs"), "LOST");
    a.ok(&format!("msg reply {answered} fine"));
    fail_turn(&a);
    a.hook("Notification", json!({"notification_type": "idle_prompt"}));

    assert_eq!(world.needs(), ["error a rate_limit: API Error: 429"]);
    assert_eq!(world.column("msg inbox --peer a", "body"), ["LOST"]);
    assert_eq!(wake_of_mail(&world, "a"), "needs_person");
    for _ in 0..2 {
        let told = a.context("UserPromptSubmit").unwrap();
        assert_eq!(["LOST", "GNIP", "SEEN", "You are a "].map(|part| told.matches(part).count()), [1, 1, 0, 1]);
        assert_eq!(world.needs(), NOTHING);
        fail_turn(&a);
    }
    a.context("UserPromptSubmit");
    a.stop();
    a.context("UserPromptSubmit");
    fail_turn(&a);
    assert_eq!(world.column("msg inbox --peer a", "body"), NOTHING);
}

#[test]
fn an_interrupt_makes_the_agent_idle_at_once() {
    let world = World::ready();
    let a = world.attended_agent("a");
    let tool = json!({"tool_name": "Bash", "tool_input": {"command": "make"}, "is_interrupt": true});
    for (event, fields) in [("Interrupt", Value::Null), ("PostToolUseFailure", tool)] {
        a.context("UserPromptSubmit");
        a.ask_permission("make");
        assert_eq!(wake_of_mail(&world, "a"), "needs_person");
        assert_eq!(a.hook(event, fields), Value::Null);
        assert_eq!((world.needs(), world.ok("peers")[0]["status"].take()), (vec![], "idle".into()));
        assert_has(a.woken_by(a.waker()), "GNIP");
    }
}

#[test]
fn the_text_of_a_prompt_stays_on_its_host_and_needs_admin() {
    let served = Served::start();
    served.working_agent("a", ".").ask_permission("curl -u me:SECRET x");
    for (scope, is_shown) in [("read", false), ("agent", false), ("admin", true)] {
        let needs = Process::piped(&mut served.called_from(&served, &served.token(scope), "needs")).finish().data();
        assert_eq!((&needs[0]["reason"], needs.to_string().contains("SECRET")), (&"permission".into(), is_shown));
    }
    assert_eq!(served.shell("hccctl export >../export; grep -rl SECRET ../export ../hcc ../stderr || true").text(), "");

    let pair = Pair::fresh();
    let a = pair.joiner.working_agent("a", ".");
    a.ask_permission("curl -u me:SECRET x");
    pair.settle();
    assert_eq!(pair.home.needs(), ["permission a -"]);
    assert_eq!(pair.home.ok("needs")[0]["peer_node"], pair.joiner.ok("status")["node"]);
    assert_eq!(wake_of_mail(&pair.home, "a"), "needs_person");
    a.read("src/a.rs");
    eventually("the need goes on the other node too", || pair.home.needs().is_empty());
}
