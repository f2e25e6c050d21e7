//! The command that calls a person for each new need.

use std::fs;

use hcc_tests::{World, eventually};
use serde_json::Value;

use crate::assert_has;

/// Returns a project whose notify command is `script`, with one argument that a shell would expand.
fn notifying(script: &str) -> World {
    let world = World::fresh();
    world.stand_in("call", script);
    world.write(&world.home.config, "[notify]\ncommand = ['call', '$(exit) *']\n");
    world.ok("init");
    world
}

const APPEND: &str = r#"read -r need; printf '%s\n' "$need" >>"$HOME/calls"; printf %s "$1" >"$HOME/argument""#;

fn calls(world: &World) -> Vec<Value> {
    let text = fs::read_to_string(world.top.join("home/calls")).unwrap_or_default();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn it_runs_once_for_each_new_need_also_across_a_restart() {
    let world = notifying(APPEND);
    let a = world.working_agent("a", ".");
    a.ask_permission("echo '\"; touch $HOME/injected #");
    eventually("it is called", || calls(&world).len() == 1 && world.home.notified().exists());
    assert_eq!(calls(&world)[0], world.ok("needs")[0]);
    a.hook("Notification", serde_json::json!({"notification_type": "permission_prompt"}));
    world.ok("down");

    world.ok("task create Deploy");
    world.ok("task blocked 1 --reason 'no key'");
    eventually("it is called again", || calls(&world).len() >= 2);
    world.ok("task edit 1 --title 'Deploy now'");
    world.ok("ask human Why? --from b");
    eventually("it is called for the question", || calls(&world).iter().any(|call| call["reason"] == "question"));
    assert_eq!(Vec::from_iter(calls(&world).iter().map(|call| &call["reason"])), ["permission", "blocked", "question"]);
    eventually("the argument is as it was written", || world.read("../home/argument") == "$(exit) *");
    assert!(!world.top.join("home/injected").exists());
}

#[test]
fn a_command_that_hangs_delays_neither_calls_nor_other_notifications() {
    let world = notifying(&format!(r#"{APPEND}; while [ -d "$HOME" ]; do sleep 0.1; done"#));
    for count in 1..=5 {
        world.ok("ask human Why? --from a");
        eventually("it is called", || calls(&world).len() == count);
    }
}

#[test]
fn a_command_that_fails_is_reported() {
    let world = notifying("exit 7");
    world.ok("ask human Why? --from a");
    eventually("`needs` warns", || !world.run("needs").stderr.is_empty());
    assert_has(world.run("needs").stderr, r#"the notify command "call" failed: exit status: 7"#);
}
