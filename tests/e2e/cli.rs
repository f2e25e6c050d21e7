//! What every command has in common.

use std::os::unix::fs::symlink;

use hcc_tests::{Process, World, binary};
use serde_json::Value;

use crate::{NOTHING, assert_has};

#[test]
fn mistakes_fail_clearly_and_store_nothing() {
    let world = World::ready();
    world.ok("join --peer alice");
    let before = world.ok("event tail");
    for (line, exit_code, code, says) in [
        ("msg send --too alice --body x", 2, "BAD_ARGS", "'--too'"),
        ("msg send --too a", 2, "BAD_ARGS", "'--to'"),
        ("msg send --to alcie --body x", 1, "NOT_FOUND", "did you mean alice?"),
        ("msg send --to alice@nowhere --body x", 1, "NOT_FOUND", "no node"),
        ("msg send --to alice --task 999 --body x", 1, "NOT_FOUND", "no task #999"),
        ("msg send --to alice --body ' '", 2, "BAD_ARGS", "empty"),
        ("msg send --body --to=alice", 2, "BAD_ARGS", "--body"),
        ("lock acquire --resource x --reason --shared", 2, "BAD_ARGS", "--reason"),
        ("msg reply 5 --body x", 1, "NOT_FOUND", "no message #5"),
        ("ask alice", 2, "BAD_ARGS", "text"),
        ("handoff create --summary x --to alcie", 1, "NOT_FOUND", "alice"),
        ("handoff create --summary x --task 999", 1, "NOT_FOUND", "#999"),
        ("task create --title x --after 999", 1, "NOT_FOUND", "#999"),
        ("task create --title x --parent 999", 1, "NOT_FOUND", "#999"),
        ("task create --title x --to all", 2, "BAD_ARGS", "cannot name a peer"),
        ("task update 1 --status finished", 2, "BAD_ARGS", "abandoned"),
        ("lock acquire --resource x --task 999", 1, "NOT_FOUND", "#999"),
        ("lock acquire --resource x --ttl 0", 2, "BAD_ARGS", "TTL"),
        ("lock acquire --resource x --wait soon", 2, "BAD_ARGS", "duration"),
        ("lock acquire --resource ''", 2, "BAD_ARGS", "empty"),
        ("note set a b --root missing", 2, "BAD_ARGS", "missing"),
    ] {
        assert_has(&world.run(&format!("{line} --from newcomer")).error(exit_code, code)["message"], says);
    }
    assert_eq!(world.ok("event tail"), before);
    assert_eq!(world.column("peers", "id"), ["alice"]);
    assert_eq!(world.column("msg inbox --peer alice --all", "id"), NOTHING);
    assert_eq!(world.ok("msg send --to alice --body x")["id"], 1);
}

#[test]
fn text_from_stdin_is_kept_as_it_was_saved_but_for_a_byte_order_mark() {
    let world = World::ready();
    let note = |input: &[u8]| world.start("note set k -").feed(input).finish();
    note("\u{feff}- 第一\r\n- two\r\n".as_bytes()).data();
    assert_eq!(world.text("note get k"), "- 第一\r\n- two\r\n");
    assert_has(&note(b"caf\xe9").error(2, "BAD_ARGS")["message"], "UTF-8");
    assert_has(&note(b"a\0b").error(2, "BAD_ARGS")["message"], "NUL");
}

#[test]
fn a_peers_control_sequences_never_reach_a_terminal() {
    let world = World::ready();
    let nasty = "'x\x1b]0;owned\x07\x1b[2J\u{9b}y'";
    for line in [
        "task create --to a --title {} --body {}",
        "lock acquire --resource r --reason {}",
        "note set k {}",
        "handoff create --summary {} --risks {}",
    ] {
        world.ok(&line.replace("{}", nasty));
    }
    let refusal = Process::piped(&mut world.hccctl("lock acquire --peer b --resource r")).finish().stderr;
    let reads = [
        "task list",
        "task show 1",
        "msg inbox --peer a",
        "lock list",
        "note list",
        "handoff list",
        "search x",
        "state",
        "status",
        "--json state",
    ];
    for text in reads.map(|line| world.text(line)).into_iter().chain([refusal]) {
        assert!(text.contains('x') && !text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
}

#[test]
fn a_closed_pipe_is_silent() {
    let world = World::ready();
    for line in ["note set k -", "watch --since 0"] {
        let mut command = world.start(line);
        command.close_stdout();
        let outcome = command.feed(b"text").finish();
        assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""), "{line}");
    }
}

#[test]
fn it_works_under_the_name_hcc() {
    let world = World::fresh();
    symlink(binary("hccctl"), world.top.join("hcc-link")).unwrap();
    symlink("../hcc-link", world.top.join("home/hcc")).unwrap();
    assert_eq!(world.shell("PATH=~:/usr/bin:/bin; hcc task create --title t --json").data()["id"], 1);
    assert_eq!(world.shell("~/hcc --version").text(), format!("{}\n", env!("CARGO_PKG_VERSION")));
    assert_has(world.shell("eval \"$(~/hcc completions bash)\"; complete -p hcc").text(), " hcc\n");
}

#[test]
fn watch_prints_events_as_they_happen_and_resumes_from_a_cursor() {
    let world = World::fresh();
    let daemon = world.daemon(&[]);
    world.ok("note set first 1 --from a");
    let cursor = world.column("event tail --limit 1", "id").remove(0);
    let mut watch = world.start(&format!("watch --since {cursor}"));
    let mut next_key = |key: &str| {
        world.ok(&format!("note set {key} 1 --from a"));
        let event: Value = serde_json::from_str(&watch.read_line()).unwrap();
        assert_has(&event["payload"], key);
        event["cursor"].as_str().unwrap().to_owned()
    };
    let cursor = next_key("second");
    drop(daemon);
    next_key("after-the-crash");
    assert_has(world.start(&format!("watch --since {cursor}")).read_line(), "after-the-crash");
    world.run("watch --since 999").error(2, "BAD_ARGS");
}

#[test]
fn text_may_start_with_a_dash() {
    let world = World::ready();
    let task = world.ok("task create --title '--force is broken' --body '- one' --priority -1");
    assert_eq!([&task["title"], &task["body"]], ["--force is broken", "- one"]);
}
