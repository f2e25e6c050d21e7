//! The short forms of the everyday commands, and how their output fits a terminal.

use hcc_tests::{World, eventually};
use serde_json::Value;

use crate::{NOTHING, assert_has};

#[test]
fn locks_are_named_by_their_place_and_released_together() {
    let world = World::ready();
    assert_eq!(world.column("lock acquire a b port:1 --peer me --resource c", "resource"), ["a", "b", "port:1", "c"]);
    world.ok("lock acquire theirs --peer other");
    assert_eq!(world.ok("lock renew a --peer me --ttl 60")["ttl_sec"], 60);
    assert_eq!(world.ok("lock release a --peer me")["released"], true);
    assert_eq!(world.run("lock release theirs b --peer me").error(3, "LOCK_OWNED")["others"][0]["resource"], "b");

    let _running = world.start("lock run build --peer me -- sleep 600");
    eventually("the command has its lock", || world.column("lock list", "resource").len() == 4);
    assert_eq!(world.column("lock release --all --peer me", "resource"), ["port:1", "c"]);
    assert_eq!(world.column("lock list", "resource"), ["theirs", "build"]);
    world.run("lock release --all a").error(2, "BAD_ARGS");
}

#[test]
fn a_subagent_releases_only_the_locks_that_it_took() {
    let world = World::ready();
    let parent = world.working_agent("a", ".");
    parent.run("hccctl lock acquire docs").text();
    let subagent = parent.with_subagent("one");
    subagent.run("hccctl lock acquire src").text();
    assert_eq!(subagent.run("hccctl lock release --all").text(), "released src\n");
    assert_eq!(parent.run("hccctl lock release --all").text(), "released docs\n");
}

#[test]
fn titles_and_texts_need_no_option() {
    let world = World::ready();
    assert_eq!(world.ok("task create Port the lexer --peer a")["title"], "Port the lexer");
    for line in ["a is it done?", "--to a 'is it done?'", "a --body 'is it done?'"] {
        let sent = world.ok(&format!("msg send {line}"));
        assert_eq!([&sent["recipient"], &sent["body"]], ["a", "is it done?"]);
    }
    assert_eq!(world.ok("msg reply 1 not yet --peer a")["body"], "not yet");
    assert_eq!(world.ok("msg reply --id 1 soon --peer a")["body"], "soon");
    for line in
        ["msg reply soon", "msg reply 1", "msg send hello", "msg send", "ask a", "ask --body why", "task create"]
    {
        world.run(line).error(2, "BAD_ARGS");
    }
}

#[test]
fn the_help_and_the_status_fit_80_columns() {
    let world = World::ready();
    let (name, long) = ("an-agent-with-a-very-long-name-indeed", "word ".repeat(40));
    for status in ["claimed", "running", "review", "blocked", "done", "abandoned", "pending"] {
        let id = world.ok(&format!("task create '{status} {long}'"))["id"].take();
        world.ok(&format!("task update {id} --status {status} --peer {name}"));
    }
    world.ok(&format!("lock acquire --peer {name} {}x.rs --reason '{long}'", "deep/".repeat(20)));
    let (help, status) = (world.text("--help"), world.text("status"));
    let commands = help.split("Options:").next().unwrap();
    assert_eq!(
        Vec::from_iter(commands.lines().chain(status.lines()).filter(|line| line.chars().count() > 80)),
        NOTHING
    );
    assert_has(help, "Every day:\n  status ");
    assert_has(&status, "Open tasks\nID  STATUS ");
    assert_has(&status, "blocked word word");
}

#[test]
fn events_are_filtered_by_peer_type_and_task_and_show_their_time() {
    let world = World::ready();
    let mut watch =
        hcc_tests::Process::piped(world.hccctl("watch --since 0 --by b --type task.done,lock").env("TZ", "UTC"));
    for line in [
        "task create One --peer a",
        "task create Two --peer b",
        "task done 1 --peer a",
        "lock acquire x --peer b",
        "task done 2 --peer b",
    ] {
        world.ok(line);
    }
    let types = |options: &str| world.column(&format!("event tail {options}"), "type");
    assert_eq!(types("--task 1"), ["task.created", "task.done"]);
    assert_eq!(types("--by b --type task, --limit 1"), ["task.done"]);
    assert_eq!(types("--type lock --type task.created"), ["task.created", "task.created", "lock.acquired"]);
    assert_eq!(types("--type task.don"), NOTHING);
    world.run("event tail --type tas").error(2, "BAD_ARGS");
    world.run("event tail --task 9").error(1, "NOT_FOUND");

    let locked: Value = world.ok("event tail --type lock")[0].take();
    let seconds = locked["created_at"].as_i64().unwrap() % 86_400;
    let time = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    assert_has(watch.read_line(), &format!("{time} lock.acquired b resource=x"));
    assert_has(watch.read_line(), " task.done b task=2");
}
