//! Backups, restoring, damage, a full disk, and the stored format.

use std::{fs, os::unix::fs::PermissionsExt};

use hcc_tests::{Node, Process, World, eventually};
use serde_json::Value;

use crate::{assert_has, in_tests};

fn exported(world: &World, options: &str) -> Vec<Value> {
    world.text(&format!("export {options}")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Overwrites the first page of a table.
fn damage(world: &World, table: &str) -> Vec<u8> {
    let sql = "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size WHERE name = ?";
    let start = world.database().query_row(sql, [table], |row| row.get::<_, u32>(0)).unwrap() as usize;
    let mut bytes = fs::read(world.home.database()).unwrap();
    bytes[start..start + 4096].fill(7);
    fs::write(world.home.database(), &bytes).unwrap();
    bytes
}

#[test]
fn a_backup_taken_while_running_restores_and_keeps_what_it_replaces() {
    let world = World::ready();
    world.ok("task create --title before");
    let own = world.ok("backup")["path"].as_str().unwrap().to_owned();
    world.ok("backup ../mine.db");
    world.run("backup ../mine.db").error(1, "BAD_STATE");
    for path in [own.into(), world.top.join("mine.db")] {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert_has(world.shell(&format!("hccd check {path:?}")).text(), "is sound");
    }
    assert_has(world.shell("hccd check").text(), "is sound");
    assert_has(world.shell("hccd restore ../mine.db").stderr, "hccctl down");
    world.ok("down");

    // Killed, so that its last write is in the WAL alone.
    let daemon = world.daemon(&[]);
    world.ok("task create --title after");
    drop(daemon);
    world.write("../junk.db", "junk");
    assert_has(world.shell("hccd restore ../junk.db").stderr, "nothing was changed");
    world.shell("hccd restore ../mine.db").text();
    assert_eq!(world.column("task list", "title"), ["before"]);
    assert_eq!(world.ok("task create --title again")["id"], 3);
    world.ok("down");
    world.shell("hccd restore $(ls ../hcc/backups/replaced-*.db)").text();
    assert_eq!(world.column("task list", "title"), ["before", "after"]);
}

#[test]
fn restoring_a_paired_node_says_what_will_happen() {
    let mut pair = hcc_tests::Pair::fresh();
    pair.joiner.ok("backup ../old.db");
    pair.joiner.ok("note set later write");
    pair.settle();
    pair.joiner.daemon = None;
    assert_has(pair.joiner.shell("hccd restore ../old.db").text(), "will apply again");
    pair.joiner.restart();
    pair.mend();
    assert_eq!(pair.column("note list", "key"), ["later"]);
}

#[test]
fn a_damaged_or_emptied_database_stops_the_daemon_and_is_never_replaced() {
    let world = World::ready();
    world.ok("note set a b");
    world.ok("backup ../good.db");
    world.ok("down");
    for contents in [damage(&world, "notes"), Vec::new()] {
        world.write(world.home.database(), &contents);
        assert_has(&world.run("status").error(4, "RUNTIME_START_FAILED")["message"], "hccd restore");
        assert_has(world.shell("hccd check").stderr, "hccd restore");
        assert!(fs::read(world.home.database()).unwrap() == contents);
    }
    world.shell("hccd restore ../good.db").text();
    assert_eq!(world.ok("note get a")["value"], "b");
}

#[test]
fn damage_in_a_database_too_large_to_check_at_start_stops_the_daemon_when_it_is_met() {
    let mut node = Node::with_clone();
    node.ok("note set a b");
    node.ok("down");
    node.database().execute_batch("CREATE TABLE ballast AS SELECT zeroblob(40000000)").unwrap();
    damage(&node, "notes");
    node.restart();
    assert_has(node.run("note get a").error(1, "STORAGE_FAILED"), "hccd restore");
    eventually("it stops", || node.daemon.as_mut().unwrap().has_exited());
    assert_has(node.run("status").error(4, "RUNTIME_START_FAILED"), "hccd restore");
}

#[test]
fn on_a_full_disk_writes_fail_clearly_reads_go_on_and_writes_resume() {
    let world = World::fresh();
    let mut unshare = world.command("unshare");
    unshare.args(["--map-root-user", "--mount", "bash", "-eu"]).arg(in_tests("scenarios/full_disk.sh"));
    assert_eq!(Process::piped(&mut unshare).finish().text(), "passed\n");
}

#[test]
fn an_export_has_every_kind_and_every_page() {
    let mut node = Node::with_clone();
    for line in [
        "task create --title 任务 --to a",
        "handoff create --summary s",
        "note set k '\u{9b}'",
        "lock acquire --resource x",
    ] {
        node.ok(&format!("{line} --peer a"));
    }
    node.daemon = None;
    node.insert_messages(&node.database(), 10..3010);
    node.restart();
    let lines = exported(&node, "");
    let count = |kind: &str| lines.iter().filter(|line| line["kind"] == kind).count();
    assert_eq!(["project", "peer", "lock", "task", "delivery", "handoff", "note"].map(count), [1; 7]);
    assert_eq!(["message", "event"].map(count), [3001, node.count("events") as usize]);
    assert!(!node.text("export").contains('\u{9b}'));
}

/// The file never changes. It was made on a node that had a partner, so it has a ledger too.
#[test]
fn a_database_of_format_1_opens_whole_and_ends_up_like_a_new_one() {
    let (world, new) = (World::fresh(), World::ready());
    world.write(world.home.database(), fs::read(in_tests("fixtures/format-1.db")).unwrap());
    world.ok("project link sample");
    let tasks = |field| world.column("task list --all", field).join(" | ");
    assert_eq!(tasks("title"), "Port the lexer 词法 | Fuzz it | Write the plan");
    assert_eq!(
        [tasks("status"), tasks("owner"), tasks("after")],
        ["running | pending | done", "ada | null | bo", "[] | [1] | []"]
    );
    assert_eq!(world.ok("msg thread --id 2")["messages"][0]["body"], "May I take src?");
    assert_eq!(world.column("msg inbox --peer ada", "body"), ["Yes."]);
    assert_eq!(world.column("handoff list", "summary"), ["The plan is in docs."]);
    assert_eq!(world.column("note list", "value"), ["from the partner"]);
    assert_eq!(world.column("lock list", "resource"), ["src"]);
    assert_eq!(world.column("token list", "name"), ["viewer"]);
    assert_eq!(world.events("task.created").len(), 3);
    assert!(world.ok("task create --title later")["id"].as_i64() > Some(3));
    let schema = |world: &World| {
        let sql = "SELECT group_concat(sql, ';' ORDER BY name) FROM sqlite_schema WHERE name NOT LIKE 'replica%'";
        world.database().query_row(sql, [], |row| row.get::<_, String>(0)).unwrap()
    };
    assert_eq!(schema(&world), schema(&new), "a change of the schema needs a migration");
}

#[test]
fn a_backup_that_is_cut_short_leaves_no_unfinished_file() {
    let mut node = Node::with_clone();
    node.insert_messages(&node.database(), 1..150_000);
    let backups = node.home.backups();
    let unfinished = || {
        let names = fs::read_dir(&backups).into_iter().flatten().map(|entry| entry.unwrap().file_name());
        names.filter(|name| name.to_string_lossy().starts_with(".unfinished-")).count()
    };
    for crashes in [true, false] {
        let _backup = Process::piped(node.hccctl("backup").env("HCC_NO_AUTOSTART", "1"));
        hcc_tests::eventually("the backup is under way", || unfinished() > 0);
        if crashes {
            node.restart();
        } else {
            node.ok("down");
        }
        assert_eq!(unfinished(), 0);
    }
}

#[test]
fn an_interrupted_backup_to_a_file_leaves_nothing_beside_it() {
    let node = Node::with_clone();
    let folder = node.top.join("copies");
    fs::create_dir(&folder).unwrap();
    // A daemon that is stopped keeps the backup from finishing first.
    node.process().signal(rustix::process::Signal::STOP);
    let backup = node.start(&format!("backup {}/copy.db", folder.display()));
    hcc_tests::eventually("the copy is begun", || fs::read_dir(&folder).unwrap().count() > 0);
    backup.signal(rustix::process::Signal::INT);
    backup.finish().error(1, "BAD_STATE");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}
