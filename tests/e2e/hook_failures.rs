//! A hook never breaks its agent.

use hcc_tests::{Process, World, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{NOTHING, assert_has};

#[track_caller]
fn assert_only_warns(answer: Value, cause: &str) {
    assert_eq!(answer.as_object().map(|fields| fields.len()), Some(1), "{answer}");
    assert_has(&answer["systemMessage"], "guard is off");
    assert_has(&answer["systemMessage"], cause);
}

fn hook(world: &World, line: &str, input: &[u8]) -> Value {
    Process::piped(&mut world.hccctl(line)).feed(input).finish().answer()
}

#[test]
fn garbage_only_warns() {
    let world = World::ready();
    let nested = "[".repeat(100_000);
    let no_session = br#"{"hook_event_name":"PreToolUse"}"#;
    let bad_path =
        world.agent("a").payload("PreToolUse", json!({"tool_name": "Write", "tool_input": {"file_path": 7}}));
    for garbage in
        [&b""[..], b"not json", b"\xff\xfe\0", b"{\"session_id\":", b"7", nested.as_bytes(), no_session, &bad_path]
    {
        assert_only_warns(hook(&world, "hook", garbage), "not understood");
    }
    assert_only_warns(hook(&world, "hook", &vec![b' '; (64 << 20) + 1]), "");
    assert_eq!(world.column("peers", "id"), NOTHING);
}

#[test]
fn wrong_usage_only_warns() {
    let world = World::ready();
    for line in
        ["hook --provider nobody", "hook --what", "--json hook a b", "--root . hook --provider", "hook --context"]
    {
        assert_only_warns(hook(&world, line, b"{}"), "");
    }
}

#[test]
fn an_unknown_event_is_ignored() {
    let world = World::ready();
    assert_eq!(world.agent("a").hook("SomethingNew", json!({"tool_input": 7})), Value::Null);
    assert_eq!(world.column("peers", "id"), NOTHING);
}

#[test]
fn stdin_that_never_ends_only_warns() {
    let world = World::ready();
    let mut hook = Process::piped(&mut world.hccctl("hook"));
    eventually("the hook gives up", || hook.has_exited());
    assert_only_warns(hook.finish().answer(), "too long");
}

#[test]
fn a_daemon_that_hangs_cannot_start_or_was_stopped_only_warns() {
    let world = World::fresh();
    let daemon = world.daemon(&[]);
    world.ok("lock acquire --peer holder --resource src");
    let agent = world.agent("a");
    let edit = || agent.hook("PreToolUse", agent.edit_fields("src/a.rs"));

    daemon.signal(Signal::STOP);
    assert_only_warns(edit(), "too long");
    drop(daemon);
    world.write(&world.home.config, "oops");
    assert_only_warns(edit(), "config.toml");
    world.write(&world.home.config, "");
    world.ok("down");
    assert_only_warns(edit(), "hccctl up");
    assert!(!world.daemon_listens());
}

#[test]
fn a_hook_starts_a_daemon_that_crashed() {
    let world = World::fresh();
    let daemon = world.daemon(&[]);
    world.ok("lock acquire --peer holder --resource src");
    drop(daemon);
    let agent = world.agent("a");
    // On a busy machine the first hook may give up before the daemon is there.
    eventually("the edit is denied", || {
        agent.hook("PreToolUse", agent.edit_fields("src/a.rs")).get("hookSpecificOutput").is_some()
    });
}

#[test]
fn outside_a_project_a_hook_says_nothing_and_leaves_no_trace() {
    let world = World::fresh();
    let agent = world.agent("a");
    let try_everything = || {
        [
            agent.hook("SessionStart", Value::Null),
            agent.hook("PreToolUse", agent.edit_fields("x")),
            hook(&world, "hook", b"junk"),
        ]
    };
    assert_eq!(try_everything(), [(); 3].map(Value::from));
    assert!(!world.home.data.exists());

    world.run_in(world.repository("other"), "init").data();
    world.ok("down");
    assert_eq!(try_everything(), [(); 3].map(Value::from));
    assert_eq!(world.column("project list", "name"), ["other"]);
}

#[test]
fn a_large_edit_with_a_byte_order_mark_is_still_guarded() {
    let world = World::ready();
    world.ok("lock acquire --peer holder --resource src");
    let agent = world.agent("a");
    let mut fields = agent.edit_fields("src/a.rs");
    fields["tool_input"]["content"] = "x".repeat(9 << 20).into();
    let input = ["\u{feff}".as_bytes(), &agent.payload("PreToolUse", fields), b"\r\n"].concat();
    assert_eq!(hook(&world, "hook", &input)["hookSpecificOutput"]["permissionDecision"], "deny");
}
