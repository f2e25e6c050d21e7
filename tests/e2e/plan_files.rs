//! `task load`: a whole plan from a file, or nothing.

use hcc_tests::{Outcome, Process, World};
use serde_json::{Value, json};

use crate::{NOTHING, assert_has};

fn load(world: &World, tasks: Value) -> Outcome {
    world.start("task load -").feed(json!({"tasks": tasks}).to_string().as_bytes()).finish()
}

const TOML: &str = r#"
[[tasks]]
key = "ship"
title = "Ship 船"
after = [1]
to = "alice"
priority = 5

[[tasks]]
key = 1
title = "Build"
body = """
two
lines"""
"#;

#[test]
fn json_and_toml_give_the_same_tasks_however_they_were_saved() {
    let json = toml_as_json();
    let utf16 = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let from_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes();
    let world = World::ready();
    for (bytes, first) in
        [TOML.into(), from_windows(TOML), utf16(TOML), from_windows(&json), utf16(&json)].iter().zip((1..).step_by(2))
    {
        world.write("../plan", bytes);
        assert_eq!(world.column("task load ../plan", "key"), ["ship", "1"]);
        let (ship, build) = (world.ok(&format!("task show {first}")), world.ok(&format!("task show {}", first + 1)));
        let fields = ["title", "after", "assignee", "priority", "ready"].map(|field| ship[field].clone());
        assert_eq!(json!(fields), json!(["Ship 船", [first + 1], "alice", 5, false]));
        assert_eq!(build["body"].as_str().unwrap().lines().collect::<Vec<_>>(), ["two", "lines"]);
    }
}

fn toml_as_json() -> String {
    let ship = json!({"key": "ship", "title": "Ship 船", "after": ["1"], "to": "alice", "priority": 5});
    format!("{:#}", json!({"tasks": [ship, {"key": 1, "title": "Build", "body": "two\nlines", "parent": null}]}))
}

#[test]
fn a_faulty_plan_is_named_and_creates_nothing() {
    let world = World::ready();
    let good = json!({"key": "good", "title": "Good"});
    for (task, cause) in [
        (json!({"key": "a", "title": "A", "after": ["goood"]}), r#"a names the unknown key "goood""#),
        (
            json!({"key": "a", "title": "A", "after": ["good"], "parent": "good"}),
            "cycle: good waits for a, which waits for good",
        ),
        (good.clone(), r#"the key "good" is used twice"#),
        (json!({"title": " "}), "task 2 of the plan: the title is empty"),
        (json!({"title": "A", "afer": []}), "unknown field `afer`"),
        (json!({"title": "A", "to": "all"}), "cannot name a peer"),
    ] {
        assert_has(load(&world, json!([good, task])).error(2, "BAD_ARGS")["message"].as_str().unwrap(), cause);
    }
    load(&world, json!([good, {"title": "A", "after": ["#9"]}])).error(1, "NOT_FOUND");
    load(&world, json!(vec![json!({"title": "A"}); 1001])).error(1, "TOO_LARGE");
    assert_has(&world.run("task load missing.toml").error(2, "BAD_ARGS")["message"], "missing.toml: No such file");
    assert_has(
        Process::piped(&mut world.hccctl("task load -")).feed(b"[[tasks]]\ntitle = x").finish().stderr,
        "line 2",
    );
    assert_eq!(world.column("task list --all", "id"), NOTHING);
    assert_eq!(load(&world, json!([good])).data()[0]["id"], 1);
}

#[test]
fn phases_as_parents_are_worked_through_in_order() {
    let world = World::ready();
    world.ok("task create Earlier");
    let tasks = json!([
        {"key": "two", "title": "Phase 2", "after": ["one"]},
        {"title": "2a", "parent": "two"},
        {"key": "one", "title": "Phase 1", "after": ["#1"]},
        {"title": "1a", "parent": "one"},
    ]);
    load(&world, tasks).data();
    let mut titles = Vec::new();
    while let Some(task) = world.ok("task next --peer w").as_object() {
        world.ok(&format!("task done {} --peer w --summary done", task["id"]));
        let results = Vec::from_iter(task["results"].as_array().unwrap().iter().map(|result| result["id"].to_string()));
        titles.push(format!("{} [{}]", task["title"].as_str().unwrap(), results.join(" ")));
    }
    assert_eq!(titles, ["Earlier []", "1a [1]", "Phase 1 [1 5]", "2a [4 5]", "Phase 2 [3 4 5]"]);
}

#[test]
fn a_cycle_through_the_board_is_refused() {
    let world = World::ready();
    world.ok("task create Parent");
    world.ok("task create Later --after 1");
    let refused = load(&world, json!([{"key": "a", "title": "A", "parent": "#1", "after": ["#2"]}]));
    assert_eq!(refused.error(2, "BAD_ARGS")["cycle"], json!(["#1", "a", "#2", "#1"]));
}
