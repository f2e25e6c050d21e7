//! The store of changes: who gets to see contents, its size limit, deleting from it, and a full disk.

use std::fs;

use hcc_tests::{Agent, Pair, Process, World, eventually};
use serde_json::json;

use crate::{assert_has, undo_in};

/// Text that does not compress, so that it shows in any file that holds it.
const SECRET: &str = "q7Zx9KpW2mVt";

fn stored_bytes(world: &World) -> Vec<u8> {
    let files = fs::read_dir(world.home.changes()).unwrap().flatten().filter_map(|file| fs::read(file.path()).ok());
    files.flatten().collect()
}

fn holds_secret(bytes: &[u8]) -> bool {
    bytes.windows(SECRET.len()).any(|window| window == SECRET.as_bytes())
}

#[test]
fn only_an_admin_gets_a_content_or_a_command_line() {
    let pair = Pair::fresh();
    let world = &pair.home;
    let [a, b] = ["a", "b"].map(|name| world.working_agent(name, "."));
    a.bash(&format!("echo {SECRET} >> src/a.rs")).ran();
    a.context("Stop");
    b.bash(&format!("git stash -m {SECRET}")).denied();
    world.ok(&undo_in(&b.bash(&format!("python3 -c \"open('src/a.rs', 'w') # {SECRET}\"")).ran()));
    assert_has(world.text("change list") + &b.write("src/a.rs", "x\n").denied(), SECRET);

    let mut seen = String::new();
    for scope in ["read", "agent"] {
        let token =
            world.ok(&format!("token create --name {scope} --scope {scope}"))["token"].as_str().unwrap().to_owned();
        let run =
            |line: &str| Process::piped(world.hccctl(&format!("--json {line}")).env("HCC_TOKEN", &token)).finish();
        for line in [
            "change show 1",
            "change diff",
            "change undo 1",
            "change restore 1",
            "change forget src",
            "commit --dry-run",
        ] {
            run(line).error(1, "FORBIDDEN");
        }
        assert_eq!(run("change list").data().as_array().unwrap().len(), 3);
        seen.extend(["change list", "status", "state", "export"].map(|line| run(line).text()));
        if scope == "agent" {
            let mut limited = world.working_agent("c", ".");
            limited.variables.push(("HCC_TOKEN", token));
            seen += &limited.write("src/a.rs", "x\n").denied();
        }
    }
    let mut mcp = Process::piped(&mut world.hccctl("mcp"));
    let client =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    mcp.write_line(&json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client}).to_string());
    mcp.read_line();
    mcp.write_line(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
    mcp.write_line(r#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"change_list","arguments":{}}}"#);
    let listed = mcp.read_line();
    assert_has(&listed, "src/a.rs");
    assert!(!(seen + &listed).contains(SECRET));

    world.ok("sync wait");
    assert_has(pair.joiner.text("event tail --limit 100"), "change.overwrote");
    for node in [&pair.home, &pair.joiner] {
        let elsewhere =
            node.shell(&format!("grep -rl --exclude-dir=changes -D skip {SECRET} ../hcc ../stderr || true"));
        assert_eq!(elsewhere.text(), "");
    }
    assert_eq!(world.shell("find ../hcc/changes -perm /077").text(), "");
}

#[test]
fn forget_and_purge_leave_no_trace() {
    for deletion in ["change forget key", "project forget --purge --yes"] {
        let world = World::ready();
        let a = world.working_agent("a", ".");
        a.bash(&format!("echo {SECRET} > key; echo kept > other")).ran();
        a.bash("echo more >> key").ran();
        assert!(holds_secret(&stored_bytes(&world)));
        world.ok(deletion);
        assert!(!holds_secret(&stored_bytes(&world)), "{deletion}");
        if deletion.starts_with("change") {
            world.ok("down");
            assert_eq!(world.column("change list", "path"), ["other"]);
            assert!(!holds_secret(&stored_bytes(&world)));
        }
    }
}

#[test]
fn forget_names_the_other_files_that_keep_the_content() {
    let world = World::ready();
    world.working_agent("a", ".").bash(&format!("echo {SECRET} | tee key copy")).ran();
    assert_eq!(world.ok("change forget key"), json!({"changes": 1, "also_in": [world.repo.join("copy")]}));
}

#[test]
fn forget_fails_for_a_path_of_which_the_record_has_nothing() {
    let world = World::ready();
    world.run("change forget key").error(1, "NOT_FOUND");
    world.working_agent("a", ".").bash(&format!("echo {SECRET} > src/key")).ran();
    for path in ["key", "src/ke", "sr", "'src/*'"] {
        assert_has(world.run(&format!("change forget {path}")).error(1, "NOT_FOUND"), "nothing was forgotten");
    }
    assert_eq!(world.ok("change forget src")["changes"], 1);
}

#[test]
fn gc_deletes_old_changes_but_no_uncommitted_work() {
    let world = World::fresh();
    world.write(&world.home.config, "[changes]\nretention = '0s'");
    world.ok("init");
    let a = world.working_agent("a", ".");
    a.bash("echo x > done; hccctl commit -m x; echo x > open").ran();
    let counts = |line| ["deleted", "protected"].map(|count| world.ok(line)["categories"]["changes"][count].take());
    assert_eq!(counts("gc"), [1, 1]);
    world.ok("gc --yes");
    assert_eq!(world.column("change list", "path"), ["open"]);
    assert_eq!(world.text("change show 2 --after"), "x\n");
}

/// Writes 4 MB that do not compress. Returns any warning for the user.
fn write_noise(agent: &Agent, file: &str) -> Option<String> {
    agent.bash(&format!("head -c 4000000 /dev/urandom > {file}")).warning
}

#[test]
fn the_store_stays_under_its_limit_and_uncommitted_work_goes_last() {
    let world = World::fresh();
    world.write(&world.home.config, "[changes]\nmax_size = '64 MiB'");
    world.ok("init");
    let a = world.working_agent("a", ".");
    let is_under_limit =
        || world.shell("du -sb ../hcc/changes | cut -f1").text().trim().parse::<u64>().unwrap() <= 64 << 20;
    a.edit("src/a.rs", "original", "the oldest work").ran();
    for _ in 0..18 {
        assert_eq!(write_noise(&a, "passing"), None);
        world.ok("change list");
        a.bash("rm passing").ran();
        assert!(is_under_limit());
    }
    assert_eq!(world.text("change show 1 --after"), "the oldest work\n");
    world.run("change show 2").error(1, "NOT_FOUND");

    let mut warnings = Vec::new();
    for number in 0..18 {
        warnings.extend(write_noise(&a, &format!("kept-{number}")));
        world.ok("change list");
        assert!(is_under_limit());
    }
    assert_eq!(warnings.len(), 1);
    assert_has(warnings.remove(0) + &world.text("status"), "reached its size limit");
}

#[test]
fn on_a_full_disk_the_guard_goes_on_and_the_user_is_told() {
    let world = World::fresh();
    let daemon = world.daemon(&[]);
    world.ok("init");
    let [a, b] = ["a", "b"].map(|name| world.working_agent(name, "."));
    daemon.limit_files_to(Some(1));
    assert_has(a.edit("src/a.rs", "original", "by a").warning.unwrap(), "changes are not being kept: the disk");
    a.hook("Stop", json!({}));
    assert_has(b.bash("git reset --hard").denied(), r#""src/a.rs" by a"#);
    assert_has(world.text("status"), "are not being kept");

    daemon.limit_files_to(None);
    eventually("the record has caught up", || {
        world.ok("change list") == json!([]) && !world.text("status").contains("kept")
    });
    world.shell("git reset --hard").text();
    world.ok("change list");
    assert_eq!(world.text("change show 1 --before"), "by a\n");
}

#[test]
fn status_and_doctor_say_when_up_has_to_run_again() {
    let world = World::ready();
    let old = json!({"matcher": "Bash|Edit", "hooks": [{"type": "command", "command": "/old/hccctl hook --provider claude"}]});
    world.write("../home/.claude/settings.json", json!({"hooks": {"PreToolUse": [old]}}).to_string());
    assert_has(world.text("status"), "the hooks of claude are outdated");
    assert_has(world.run("doctor").stdout, "missing or outdated");
    world.ok("up");
    assert_eq!(world.ok("status")["outdated_hooks"], json!([]));
}
