//! The MCP server, over its stdin and stdout.

use hcc_tests::{McpServer, World};
use serde_json::json;

use crate::{NOTHING, assert_has};

const ME: &str = "codex-a0f1490a";

#[test]
fn each_tool_is_described_and_only_those_that_change_nothing_say_so() {
    let world = World::ready();
    let mut server = McpServer::start(&world);
    let tools = server.ask("tools/list", json!({}))["result"]["tools"].take();
    let hinted = |hint: &str| {
        let tools = tools
            .as_array()
            .unwrap()
            .iter()
            .inspect(|tool| assert!(tool["description"].is_string() && tool["annotations"][hint].is_boolean()));
        tools
            .filter(|tool| tool["annotations"][hint] == true)
            .map(|tool| tool["name"].as_str().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!([hinted("destructiveHint"), hinted("openWorldHint")].concat(), ["note_set"]);
    let before = world.ok("event tail");
    assert_eq!(hinted("readOnlyHint"), ["change_list", "note_get", "status", "task_list"]);
    for tool in hinted("readOnlyHint") {
        server.call(tool, json!({})).unwrap();
    }
    assert_eq!(world.ok("event tail"), before);
}

#[test]
fn the_tools_act_as_the_calling_session_and_take_text_as_text() {
    let world = World::ready();
    world.ok("lock acquire --peer b --resource docs");
    let mut server = McpServer::start(&world);
    assert_has(
        server.call("lock_acquire", json!({"resources": ["docs/x.md"]})).unwrap_err(),
        "LOCK_HELD: docs/x.md is locked by b",
    );
    for (tool, arguments) in [
        ("task_create", json!({"title": "--force", "body": "-"})),
        ("task_claim", json!({})),
        ("lock_acquire", json!({"resources": ["src", "--shared"], "task": 1})),
        ("lock_release", json!({"resources": ["src"]})),
        ("note_set", json!({"key": "--json", "value": "-"})),
        ("send_message", json!({"to": "b", "body": "--to=all", "wants_reply": true})),
        ("handoff_create", json!({"summary": "-", "task": 1, "risks": ["a, b"]})),
    ] {
        server.call(tool, arguments).unwrap();
    }
    assert_eq!(
        [world.column("lock list", "resource"), world.column("lock list", "owner")],
        [["docs", "--shared"], ["b", ME]]
    );
    assert_eq!(world.column("msg inbox --peer b", "body"), ["--to=all"]);
    assert_eq!(server.call("note_get", json!({"key": "--json"})).unwrap(), "-");
    assert_has(server.call("task_list", json!({"id": 1})).unwrap(), "Risks: a, b");
    assert_has(server.call("task_update", json!({"id": 1, "status": "done"})).unwrap(), "done");

    assert_has(server.call("send_message", json!({"too": "b", "body": "x"})).unwrap_err(), "too");
    assert_has(server.call("send_message", json!({"body": "x"})).unwrap_err(), "`to`");
}

#[test]
fn a_long_message_is_read_in_parts_and_marked_read_at_its_end() {
    let world = World::ready();
    world.ok(&format!("join --peer {ME}"));
    for body in ["长".repeat(3000), "short".into()] {
        world.ok(&format!("msg send --to {ME} --body {body}"));
    }
    let (mut server, unread) = (McpServer::start(&world), || world.column(&format!("msg inbox --peer {ME}"), "id"));
    let mut text = server.call("read_mail", json!({})).unwrap();
    ["offset 3999", "> short"].into_iter().for_each(|part| assert_has(&text, part));
    for offset in [3999, 7998] {
        assert_eq!(unread(), ["1"]);
        text += &server.call("read_mail", json!({"id": 1, "offset": offset})).unwrap();
    }
    assert_eq!(text.matches('长').count(), 3000);
    assert_eq!(unread(), NOTHING);
}

#[test]
fn outside_a_project_it_leaves_no_trace_and_it_ends_with_its_input() {
    let world = World::fresh();
    let mut server = McpServer::start(&world);
    assert_has(server.call("note_set", json!({"key": "a", "value": "b"})).unwrap_err(), "not an hcc project");
    assert!(!world.home.data.exists());
    server.0.feed(b"").finish().text();
}

#[test]
fn a_lead_loads_a_plan_and_ends_its_reviews() {
    let world = World::ready();
    let mut server = McpServer::start(&world);
    let tasks = json!([{"key": "a", "title": "First"}, {"title": "Second", "after": ["a"]}]);
    assert_has(server.call("task_load", json!({"tasks": tasks})).unwrap(), "Tasks created: 2. Ready now: 1.");
    assert_has(server.call("task_load", json!({"tasks": [tasks[1]]})).unwrap_err(), "unknown key");
    world.ok("task review 1 --peer w");
    assert_has(server.call("task_review", json!({"id": 1, "approve": false})).unwrap_err(), "the reason is empty");
    server.call("task_review", json!({"id": 1, "approve": true})).unwrap();
    assert_has(server.call("task_claim", json!({"wait_seconds": 50})).unwrap(), "Second");
    server.call("lock_acquire", json!({"resources": ["a", "b"]})).unwrap();
    assert_eq!(server.call("lock_release", json!({"all": true})).unwrap(), "released a\nreleased b");
    std::thread::scope(|scope| {
        let asking =
            scope.spawn(|| server.call("send_message", json!({"to": "human", "body": "Why?", "wait_seconds": 50})));
        hcc_tests::eventually("it is asked", || world.needs() == [format!("question {ME} Why?")]);
        world.ok(&format!("msg reply {} Because", world.ok("needs")[0]["message_id"]));
        assert_has(asking.join().unwrap().unwrap(), "> Because");
    });
}

#[test]
fn status_has_the_conflicts_between_worktrees() {
    let world = World::ready();
    world.shell("git worktree add -q ../topic; echo A >src/a.rs; echo B >../topic/src/a.rs").text();
    world.ok("conflicts");
    let status = McpServer::start(&world).call("status", json!({})).unwrap();
    ["src/a.rs", "line 1", "main, topic"].into_iter().for_each(|part| assert_has(&status, part));
}
