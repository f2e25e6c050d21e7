//! Messages, handoffs, notes and search.

use hcc_tests::{World, eventually};
use serde_json::json;

use crate::{NOTHING, assert_has};

#[test]
fn reading_marks_nothing_and_acks_are_per_peer_and_repeatable() {
    let world = World::ready();
    ["a", "b"].into_iter().for_each(|peer| drop(world.ok(&format!("join --peer {peer}"))));
    world.ok("broadcast hello there --from c");
    assert_eq!(
        [world.column("msg inbox --peer a", "body"), world.column("msg inbox --peer a", "body")],
        [["hello there"]; 2]
    );
    for _ in 0..2 {
        assert_eq!(world.ok("msg ack 1 --peer a"), json!({"id": 1, "peer": "a"}));
    }
    assert_eq!([&world.ok("status --peer a")["unread"], &world.ok("status --peer b")["unread"]], [0, 1]);
    assert!(world.ok("msg inbox --peer a --all")[0]["read_at"].is_i64());
    assert_has(&world.run("msg ack 1 --peer c").error(1, "NOT_FOUND")["message"], "not in the inbox of c");
}

#[test]
fn a_broadcast_reaches_those_who_were_not_dead_less_its_sender() {
    let world = World::ready();
    drop(world.live_peer("dead"));
    let _live = world.live_peer("live");
    world.ok("join --peer unknown");
    assert_eq!(world.ok("msg send --from sender --body hi")["recipients"], 2);
    let has_it = ["live", "unknown", "dead", "sender", "later"]
        .map(|peer| world.column(&format!("msg inbox --peer {peer}"), "id").len());
    assert_eq!(has_it, [1, 1, 0, 0, 0]);
    assert_has(world.text("msg send --to dead --body later"), "they have exited");
}

#[test]
fn a_reply_joins_the_thread_and_task_and_marks_the_original_read() {
    let world = World::ready();
    let node = world.ok("register --peer b")["node"].as_str().unwrap().to_owned();
    world.ok("task create --title t");
    world.ok(&format!("ask b@{node} 'ready?' --from a --task 1"));
    world.ok("msg send --from a --to b --body unrelated");
    let reply = world.ok("msg reply --id 1 --from b --body yes");
    assert_eq!(
        json!([reply["recipient"], reply["kind"], reply["task_id"], reply["thread_id"], reply["reply_to"]]),
        json!(["a", "reply", 1, 1, 1])
    );
    assert_eq!(world.ok("msg reply 3 --from b --body 'and more'")["recipient"], "a");
    assert_eq!(world.column("msg inbox --peer b", "id"), ["2"]);
    let thread = world.ok("msg thread 4");
    assert_eq!(
        thread["messages"].as_array().unwrap().iter().map(|message| &message["body"]).collect::<Vec<_>>(),
        ["ready?", "yes", "and more"]
    );
}

#[test]
fn a_waiting_inbox_wakes_for_mail_and_is_empty_at_its_timeout() {
    let world = World::ready();
    assert_eq!(world.column("msg inbox --peer idle --wait 50ms", "id"), NOTHING);
    let waiting = world.start("msg inbox --peer a --wait 5m");
    eventually("waiting has registered it", || world.run("msg send --to a --body wake").code == Some(0));
    assert_eq!(waiting.finish().data()[0]["body"], "wake");
}

#[test]
fn a_handoff_lists_gits_changes_and_mails_its_recipient() {
    let world = World::ready();
    for line in ["join --peer b", "task create --title t", "task claim 1 --peer a"] {
        world.ok(line);
    }
    for path in ["src/a.rs", "new dir/指南.md"] {
        world.write(path, "changed");
    }
    let handoff =
        world.run_in("src", "handoff create --from a --to b --task 1 --summary done --tests 'unit, e2e'").data();
    assert_eq!(
        [&handoff["changed_files"], &handoff["tests"], &handoff["risks"]],
        [r#"["new dir/指南.md","src/a.rs"]"#, r#"["unit","e2e"]"#, "[]"]
    );
    assert_has(world.column("msg inbox --peer b", "body").concat(), "Handoff #1: done\n");
    assert_eq!(world.column("task list", "owner"), ["a"]);
    world.ok("handoff create --summary other");
    assert_eq!(
        [world.column("handoff list", "id"), world.column("handoff list --task 1", "from_peer")].concat(),
        ["2", "1", "a"]
    );
    let more = |limit| {
        let printed = world.run(&format!("handoff list --limit {limit}")).text();
        serde_json::from_str::<serde_json::Value>(&printed).unwrap()["more"].take()
    };
    assert_eq!([more(1), more(2)], [true.into(), serde_json::Value::Null]);
    assert_has(world.text("handoff list --limit 1"), "there are more; raise --limit");
}

#[test]
fn notes_are_set_replaced_listed_and_removed() {
    let world = World::ready();
    for line in ["note set b old", "note set b new", "note set a -1"] {
        world.ok(line);
    }
    assert_eq!(
        [world.column("note list", "value"), world.column("note list --limit 1", "key")].concat(),
        ["-1", "new", "a"]
    );
    world.ok("note rm b");
    for line in ["note get b", "note rm b"] {
        world.run(line).error(1, "NOT_FOUND");
    }
}

#[test]
fn search_finds_words_of_any_script_and_case_and_takes_them_literally() {
    let world = World::ready();
    for line in [
        "task create --title 修复登录问题 --body 'Привет йод 100%'",
        "broadcast 登录好了",
        "handoff create --summary s --risks '登录 a.c'",
        "note set 登录 x",
    ] {
        world.ok(line);
    }
    world.run_in(world.repository("other"), "note set 登录 elsewhere").data();
    assert_eq!(world.column("search 登录", "kind"), ["note", "handoff", "message", "task"]);
    assert_eq!(world.column("search 登录 --limit 2", "kind"), ["note", "handoff"]);
    for (text, kinds) in [
        ("пРИВЕТ 修复", &["task"][..]),
        ("%", &["task"]),
        ("и\u{306}од", &["task"]),
        ("a.c", &["handoff"]),
        ("'.*'", &[]),
        ("\"' OR (\"", &[]),
    ] {
        assert_eq!(world.column(&format!("search {text}"), "kind"), kinds, "{text}");
    }
}

#[test]
fn read_and_unread_mail_are_listed_in_one_order_across_pages() {
    let world = World::ready();
    for _ in 0..5 {
        world.ok("msg send --from a --to a --body hello");
    }
    [2, 3, 5].iter().for_each(|id| drop(world.ok(&format!("msg ack --peer a {id}"))));
    let (mut listed, mut after) = (Vec::new(), String::new());
    for _ in 0..3 {
        let page = Some(hcc_proto::pb::Page { limit: 2, after });
        let list = world.call(hcc_proto::pb::InboxRequest { call: world.caller("a"), all: true, page }).unwrap();
        listed.extend(list.rows.iter().map(|message| message.id));
        after = list.next;
    }
    assert_eq!((listed, after), (vec![1, 2, 3, 4, 5], String::new()));
    assert_eq!(world.column("msg inbox --peer a", "id"), ["1", "4"]);
}

#[test]
fn a_handoff_beside_too_many_untracked_files_lists_what_fits_and_counts_the_rest() {
    let (world, folder) = (World::ready(), vec!["f".repeat(200); 3].join("/"));
    (0..2000).for_each(|file| world.write(format!("{folder}/{file}"), ""));
    let handoff = world.ok("handoff create --peer a --summary done");
    let listed: Vec<String> = serde_json::from_str(handoff["changed_files"].as_str().unwrap()).unwrap();
    assert!(listed.len() > 1700);
    assert_eq!(handoff["summary"], format!("done\n({} more changed files are not listed.)", 2000 - listed.len()));
}

#[test]
fn search_follows_edits_and_deletes_after_its_index_has_been_built() {
    let world = World::ready();
    let kinds = |word: &str| world.column(&format!("search {word}"), "kind");
    world.ok("task create --title first");
    // Each search has the daemon index what is there, so most of these writes change an indexed block.
    for round in 0..5 {
        let (old, new) = (format!("word{}x", round - 1), format!("word{round}x"));
        for line in ["task edit 1 --body", "note set key", "handoff create --summary s --risks"] {
            kinds(&old);
            world.ok(&format!("{line} {new}"));
        }
        assert_eq!(kinds(&new), ["handoff", "note", "task"]);
        assert!(kinds(&old).iter().all(|kind| kind == "handoff"));
    }
    world.ok("note rm key");
    assert_eq!(kinds("word4x"), ["handoff", "task"]);
}

#[test]
fn a_handoffs_mail_points_to_its_lists_and_its_text_names_only_the_first_files() {
    let world = World::ready();
    world.ok("join --peer b");
    (0..60).for_each(|number| world.write(format!("f{number:02}"), ""));
    let text = world.text("handoff create --peer a --to b --summary done");
    assert_has(text, "f48, f49, and 10 more, which `hccctl handoff show 1` lists");
    assert_has(world.text("handoff show 1"), "f48, f49, f50");
    assert_eq!(world.ok("handoff show --id 1"), world.ok("handoff list")[0]);
    world.run("handoff show 2").error(1, "NOT_FOUND");
    assert_has(&world.column("handoff list", "changed_files")[0], "f59");
    assert_has(&world.column("msg inbox --peer b", "body")[0], "`hccctl handoff show 1` lists its changed files");
}
