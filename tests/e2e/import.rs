//! Importing from hello-cc.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use hcc_tests::{Node, Pair, Process, World, eventually};
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::{NOTHING, assert_has, in_tests};

const COUNTED: [&str; 7] = ["tasks", "messages", "message_reads", "handoffs", "locks", "events", "peers"];

const OLD_ROWS: &str = "
    INSERT INTO peers (id, kind, created_at, last_seen_at) VALUES ('a', 'claude', 1, 2), ('me@work', 'shell', 1, 2);
    INSERT INTO tasks (title, status, owner, parent_id, created_by, created_at, updated_at)
    VALUES ('父', 'running', 'a', NULL, 'a', 1, 2), ('child', 'done', 'me@work', 1, 'a', 1, 2),
           ('given up', 'pending', 'a', NULL, 'a', 1, 2), ('collected', 'done', NULL, NULL, 'a', 1, 2);
    DELETE FROM tasks WHERE id = 4;
    INSERT INTO messages (sender, recipient, task_id, body, reply_to, thread_id, created_at)
    VALUES ('a', 'me@work', 1, 'question', NULL, 1, 3), ('me@work', 'a', 1, 'answer', 1, 1, 4);
    INSERT INTO message_reads VALUES (1, 'me@work', 4);
    INSERT INTO handoffs (task_id, from_peer, summary, changed_files, created_at) VALUES (2, 'a', 'done', 'x, y', 5);
    INSERT INTO locks VALUES ('src', 'a', 1, 'why', unixepoch() + 600, unixepoch() - 9),
                             ('./src/a.rs', 'me@work', NULL, '', unixepoch() + 600, unixepoch()),
                             ('/elsewhere', 'a', NULL, '', 9, 1);
    INSERT INTO events (type, actor, task_id, payload, created_at) VALUES ('task.created', 'a', 1, '{}', 1);";

/// While the connection is open, all of it is in the WAL.
fn old_database(path: &Path) -> Connection {
    let db = hcc_tests::hello_cc::empty_database(path);
    db.execute_batch(OLD_ROWS).unwrap();
    db
}

fn files_beside(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    // Read by a child: closing a file here would drop this process's SQLite locks on it.
    let digest = |path: PathBuf| (path.clone(), std::process::Command::new("cksum").arg(path).output().unwrap().stdout);
    fs::read_dir(path.parent().unwrap()).unwrap().map(|entry| digest(entry.unwrap().path())).collect()
}

fn rows_of(world: &World, kind: &str) -> Vec<Value> {
    let lines: Vec<Value> = world.text("export").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    lines.into_iter().filter(|line| line["kind"] == kind).map(|mut line| line["row"].take()).collect()
}

/// Each row of `table` is here with the same values in `columns`.
fn assert_same(world: &World, old: &Connection, (table, kind): (&str, &str), columns: &[&str]) {
    let mut query = old.prepare(&format!("SELECT json_array({}) FROM {table}", columns.join(", "))).unwrap();
    let parse = |row: &rusqlite::Row| Ok(serde_json::from_str::<Value>(&row.get::<_, String>(0)?).unwrap());
    let here: Vec<Value> =
        rows_of(world, kind).iter().map(|row| columns.iter().map(|column| row[column].clone()).collect()).collect();
    for row in query.query_map([], parse).unwrap().flatten() {
        assert!(here.contains(&row), "{table}: {row} is not in {here:?}");
    }
}

#[test]
fn the_databases_that_hello_cc_wrote_import_whole_also_from_a_wal() {
    let folder = in_tests("../../shared/hello-cc");
    if !folder.exists() {
        return eprintln!("skipped: {} is not there", folder.display());
    }
    for (schema, has_wal) in [4, 5, 7].into_iter().flat_map(|schema| [(schema, false), (schema, true)]) {
        let world = World::ready();
        let path = world.top.join("old/mesh.db");
        world.write(&path, fs::read(folder.join(format!("mesh-v{schema}.db"))).unwrap());
        let counts = fs::read(folder.join(format!("mesh-v{schema}.counts.json"))).unwrap();
        let mut counts: Value = serde_json::from_slice(&counts).unwrap();
        let writer = has_wal.then(|| Connection::open(&path).unwrap());
        if let Some(writer) = &writer {
            writer.execute_batch("INSERT INTO messages (sender, recipient, body, thread_id, created_at) SELECT 'lead', 'rev', '最后', max(id) + 1, 9 FROM messages").unwrap();
            counts["tables"]["messages"] = (counts["tables"]["messages"].as_i64().unwrap() + 1).into();
        }
        let before = files_beside(&path);
        assert_eq!(before.len(), if has_wal { 3 } else { 1 });

        let report = world.ok("import ../old/mesh.db");
        assert_eq!(COUNTED.map(|name| &report[name]), COUNTED.map(|name| &counts["tables"][name]));
        assert_eq!(report["overlapping_locks"][0]["other_resource"], "docs/指南.md");
        let again = world.ok("import ../old/mesh.db");
        assert_eq!((COUNTED.map(|name| again[name].clone()), files_beside(&path)), ([0; 7].map(Value::from), before));

        let old = Connection::open(&path).unwrap();
        let task =
            ["id", "title", "body", "status", "assignee", "owner", "parent_id", "team_role", "priority", "created_at"];
        assert_same(&world, &old, ("tasks", "task"), &task);
        let message = ["id", "sender", "recipient", "task_id", "kind", "body", "reply_to", "thread_id", "created_at"];
        assert_same(&world, &old, ("messages", "message"), &message);
        assert_same(&world, &old, ("message_reads", "delivery"), &["message_id", "peer", "read_at"]);
        assert_same(&world, &old, ("handoffs", "handoff"), &["id", "task_id", "from_peer", "to_peer", "summary"]);
        assert_same(&world, &old, ("events", "event"), &["type", "actor", "task_id", "payload", "created_at"]);
        assert_eq!(
            json!([rows_of(&world, "task").len(), rows_of(&world, "message").len()]),
            json!([report["tasks"], report["messages"]])
        );
        assert!(world.column("lock list", "resource").contains(&"docs/指南.md".into()));
    }
}

#[test]
fn up_offers_it_and_it_keeps_numbers_owners_threads_and_locks() {
    let world = World::fresh();
    let _old = old_database(&world.repo.join(".hello-cc/mesh.db"));
    let dry_run = world.ok("import . --dry-run");
    assert_eq!(world.ok("status")["registered"], false);
    assert_has(world.run_in("/", &format!("import {:?} --dry-run", world.repo)).error(1, "BAD_STATE"), "too wide");
    assert_has(world.text("up"), "hccctl import");
    let report = world.ok("import .hello-cc/mesh.db");
    assert_eq!(COUNTED.map(|name| &report[name]), COUNTED.map(|name| &dry_run[name]));

    assert_eq!(world.column("task list --all", "owner"), ["a", "null", "me_at_work"]);
    assert_eq!([&world.ok("task show 2")["parent_id"], &world.ok("task show 3")["assignee"]], [&json!(1), &json!("a")]);
    assert_eq!(world.ok("msg thread 2")["messages"][0]["body"], "question");
    assert_eq!(["a", "me_at_work"].map(|peer| world.ok(&format!("status --peer {peer}"))["unread"].take()), [1, 0]);
    assert_eq!([world.column("lock list", "resource"), world.column("lock list", "task_id")], [["src"], ["1"]]);
    assert_eq!(
        [&report["overlapping_locks"][0]["resource"], &report["expired_locks"]],
        [&json!("./src/a.rs"), &json!(1)]
    );
    assert_eq!(world.ok("task create --title new")["id"], 5);

    // What was deleted or released here does not come back.
    world.ok("task done 1 --peer a");
    world.ok("gc --older-than 0 --history --yes");
    assert_adds_nothing(&world, &world.repo);
}

#[test]
fn a_project_that_has_tasks_keeps_both_sets_and_the_new_numbers_are_printed() {
    let world = World::ready();
    world.ok("task create --peer x --title own --to x");
    let _old = old_database(&world.top.join("old/mesh.db"));
    assert_has(world.text("import ../old --dry-run"), "task #1 becomes #5");
    assert_has(world.text("import ../old"), "task #1 becomes #5\n  message #1 becomes #3");
    assert_eq!([1, 5].map(|id| world.ok(&format!("task show {id}"))["title"].take()), ["own", "父"]);
    assert_eq!(world.ok("task show 2")["parent_id"], 5);
    let thread = world.ok("msg thread 2")["messages"].take();
    assert_eq!([&thread[0]["id"], &thread[1]["reply_to"], &thread[1]["task_id"]], [3, 3, 5]);
}

fn assert_adds_nothing(world: &World, path: &Path) {
    let again = world.ok(&format!("import {path:?}"));
    assert_eq!(COUNTED.map(|name| again[name].clone()), [0; 7]);
}

#[test]
fn after_a_merge_it_adds_only_what_is_new_and_another_database_comes_whole() {
    let (world, other) = (World::ready(), "../other");
    let path = world.repository("other").join(".hello-cc/mesh.db");
    let old = old_database(&path);
    world.run_in(other, "import .").data();
    world.ok("project merge other --yes");
    assert_adds_nothing(&world, &path);
    old.execute_batch("INSERT INTO tasks (title, parent_id, created_at) VALUES ('late', 1, 9)").unwrap();
    assert_eq!(world.ok(&format!("import {path:?}"))["tasks"], 1);
    assert_eq!(world.ok("task show 5")["parent_id"], 1);

    let unrelated = old_database(&world.top.join("old/mesh.db"));
    for table in ["peers", "tasks", "messages", "handoffs", "events"] {
        unrelated.execute_batch(&format!("UPDATE {table} SET created_at = 77")).unwrap();
    }
    assert_eq!(world.ok("import ../old")["tasks"], 3);
    assert_adds_nothing(&world, &world.top.join("old"));
    assert_adds_nothing(&world, &path);
}

fn import_and_go_on_working(node: &Node, path: &Path) {
    node.ok(&format!("import {path:?}"));
    for line in [
        "lock release --resource src",
        "task update 1 --status pending",
        "task reopen 2",
        "task edit 3 --title renamed",
    ] {
        node.ok(&format!("{line} --peer a"));
    }
}

fn assert_the_work_stands(pair: &Pair) {
    assert_eq!(pair.column("task list --all", "title"), ["child", "renamed", "父"]);
    assert_eq!(pair.column("task list --all", "status"), ["pending"; 3]);
    assert_eq!(pair.column("lock list", "resource"), NOTHING);
    assert_eq!(pair.home.ok("sync verify")["equal"], true);
}

#[test]
fn what_the_partner_has_imported_is_not_imported_again() {
    let pair = Pair::fresh();
    let path = pair.home.top.join("old/mesh.db");
    let _old = old_database(&path);
    pair.cut();
    assert_has(pair.joiner.run(&format!("import {path:?}")).error(1, "PARTNER_UNREACHABLE"), "needs the link");
    pair.mend();
    import_and_go_on_working(&pair.home, &path);
    pair.home.ok("gc --older-than 0 --history --yes");
    assert_adds_nothing(&pair.joiner, &path);
    assert_the_work_stands(&pair);
}

#[test]
fn a_file_that_both_imported_before_pairing_undoes_no_work() {
    for worker in 0..2 {
        let nodes = [Node::with_clone(), Node::with_clone()];
        let path = nodes[0].top.join("old/mesh.db");
        let _old = old_database(&path);
        import_and_go_on_working(&nodes[worker], &path);
        nodes[1 - worker].ok(&format!("import {path:?}"));
        let [home, joiner] = nodes;
        assert_the_work_stands(&Pair::of(home, joiner));
    }
}

#[test]
fn a_later_import_of_it_on_the_other_node_takes_no_claim_lock_or_edit_from_those_at_work() {
    for worker in 0..2 {
        let nodes = [Node::with_clone(), Node::with_clone()];
        let path = nodes[0].top.join("old/mesh.db");
        let old = old_database(&path);
        nodes[worker].ok(&format!("import {path:?}"));
        nodes[worker].ok("task edit 3 --title renamed --peer a");
        old.execute_batch("UPDATE tasks SET status = 'blocked', updated_at = unixepoch() + 2 WHERE id = 3").unwrap();
        nodes[1 - worker].ok(&format!("import {path:?}"));
        let [home, joiner] = nodes;
        let pair = Pair::of(home, joiner);
        let node = pair.both()[worker];
        assert_eq!(["title", "status"].map(|field| node.ok("task show 3")[field].take()), ["renamed", "blocked"]);
        assert_eq!(node.ok("lock release --resource src --peer a")["released"], true);
        node.ok("task done 1 --peer a");
    }
}

#[test]
fn an_import_that_was_killed_goes_on_with_the_same_numbers() {
    const TASKS: i64 = 5000;
    let world = World::fresh();
    let daemon = world.daemon(&[]);
    let old = old_database(&world.top.join("old/mesh.db"));
    old.execute(
        "WITH RECURSIVE n (id) AS (SELECT 4 UNION ALL SELECT id + 1 FROM n WHERE id < ?)
         INSERT INTO tasks (id, title, status, created_at, updated_at) SELECT id, id, 'pending', 1, 1 FROM n",
        [TASKS],
    )
    .unwrap();
    let importing = Process::piped(&mut world.hccctl("import ../old"));
    eventually("it is under way", || world.count("tasks") > 0);
    drop(daemon);
    assert!(importing.finish().code == Some(4) && world.count("tasks") < TASKS);
    assert_eq!(world.ok("import ../old")["renumbered"], json!([]));
    assert_eq!((world.count("tasks"), world.ok(&format!("task show {TASKS}"))["title"].take()), (TASKS, json!("5000")));
}

#[test]
fn a_projects_json_imports_each_project_and_names_those_that_are_gone() {
    let world = World::fresh();
    let roots = [world.repo.clone(), world.repository("项目-二"), world.top.join("gone")];
    let _old = roots[..2].iter().map(|root| old_database(&root.join(".hello-cc/mesh.db"))).collect::<Vec<_>>();
    let listed = roots.iter().map(|root| json!({"root": root, "db": root.join(".hello-cc/mesh.db")}));
    world.write(
        "../projects.json",
        format!("\u{feff}{:#}", json!({"projects": Vec::from_iter(listed)})).replace('\n', "\r\n"),
    );
    let report = world.ok("import ../projects.json");
    assert_eq!([&report["projects"][0]["tasks"], &report["projects"][1]["tasks"]], [3, 3]);
    assert_has(&report["skipped"][0]["reason"], "gone is missing");
    assert_eq!(world.column("project list", "name"), ["repo", "项目-二"]);
}

#[test]
fn another_kind_of_file_is_refused_by_name_and_registers_nothing() {
    let world = World::fresh();
    world.write("../notes.txt", "not a database, but long enough to be taken for the start of one\n".repeat(9));
    world.write("../empty.db", "");
    world.write("../other.json", "[]");
    old_database(&world.top.join("newer.db")).execute_batch("UPDATE meta SET value = '8'").unwrap();
    for name in ["notes.txt", "empty.db", "other.json", "newer.db", "hcc/hcc.db", "home"] {
        assert_has(&world.run(&format!("import ../{name}")).error(2, "BAD_ARGS")["message"], name);
    }
    assert_has(&world.run("import ../missing.db").error(1, "IO")["message"], "missing.db");
    assert_eq!(world.ok("project list"), json!([]));
}
