//! The filters of lists. Most have a query of their own, and each must give what filtering the whole list would.

use hcc_proto::{HasRows, Rpc, pb};
use hcc_tests::World;

use crate::{NOTHING, assert_has};

const PEERS: [&str; 3] = ["a", "b", "c"];

/// Returns a project with tasks, subtasks, mail and handoffs by several peers.
fn busy_project() -> World {
    let (world, mut random) = (World::ready(), fastrand::Rng::with_seed(1));
    PEERS.iter().for_each(|peer| drop(world.ok(&format!("join --peer {peer}"))));
    world.ok("task create --title parent");
    for id in 2..20 {
        let [one, other] = [(); 2].map(|()| random.choice(PEERS).unwrap());
        let (parent, task) = (if random.bool() { "--parent 1" } else { "" }, random.i64(1..4).min(id));
        let to = if random.bool() { format!("--to {one}") } else { String::new() };
        world.ok(&format!("task create --title t --priority {} {parent} {to} --peer {other}", random.u8(..3)));
        for step in [format!("task claim --id {id}"), format!("task done {id}")].iter().take(random.usize(..3)) {
            world.ok(&format!("{step} --peer {one}"));
        }
        let sent = world.ok(&format!("msg send --from {one} --to {other} --task {task} --body hello"));
        if random.bool() {
            world.ok(&format!("msg ack --peer {other} {}", sent["id"]));
        }
        world.ok(&format!("handoff create --peer {one} --task {task} --summary s"));
    }
    world
}

/// Returns all rows of a list, fetched two at a time.
fn rows<R: Rpc<Reply: HasRows>>(
    world: &World,
    request: impl Fn(Option<pb::Page>) -> R,
) -> Vec<<R::Reply as HasRows>::Row> {
    rows_in_pages(world, 2, request)
}

fn rows_in_pages<R: Rpc<Reply: HasRows>>(
    world: &World,
    limit: u32,
    request: impl Fn(Option<pb::Page>) -> R,
) -> Vec<<R::Reply as HasRows>::Row> {
    let (mut rows, mut after) = (Vec::new(), String::new());
    loop {
        let (page, next) = world.call(request(Some(pb::Page { limit, after }))).unwrap().into_rows();
        rows.extend(page);
        if next.is_empty() {
            return rows;
        }
        after = next;
    }
}

#[track_caller]
fn assert_is_part<T: PartialEq + std::fmt::Debug>(found: Vec<T>, all: &[T], passes: impl Fn(&T) -> bool) {
    assert!((1..all.len()).contains(&found.len()), "the filter tests nothing: {found:?}");
    assert_eq!(Vec::from_iter(&found), Vec::from_iter(all.iter().filter(|row| passes(row))));
}

#[test]
fn each_filter_gives_the_rows_of_the_whole_list_that_pass_it() {
    let world = &busy_project();
    let call = || world.caller("a");

    let events = |by: Option<&str>, types: &[&str], task_id| {
        let filter = pb::EventFilter {
            by: by.map(String::from),
            types: types.iter().map(|it| it.to_string()).collect(),
            task_id,
        };
        rows(world, |page| pb::ListEventsRequest { call: call(), page, filter: Some(filter.clone()) })
    };
    let all = events(None, &[], None);
    assert_is_part(events(Some("b"), &[], None), &all, |it| it.actor() == "b");
    assert_is_part(events(None, &[], Some(2)), &all, |it| it.task_id == Some(2));
    assert_is_part(events(None, &["task", "task.done", "handoff.created"], None), &all, |it| {
        it.r#type.starts_with("task.") || it.r#type == "handoff.created"
    });
    assert_is_part(events(Some("b"), &["message"], Some(2)), &all, |it| {
        it.actor() == "b" && it.r#type.starts_with("message.") && it.task_id == Some(2)
    });

    let tasks = |all, peer: Option<&str>, parent_id| {
        let peer = peer.map(String::from);
        let request = |page| pb::ListTasksRequest {
            call: call(),
            page,
            all,
            peer: peer.clone(),
            parent_id,
            ..Default::default()
        };
        // The owner's standing has ages in it, which grow during the test.
        Vec::from_iter(rows(world, request).into_iter().map(|task| pb::Task { standing: None, ..task }))
    };
    let (all, is_of_b) = (tasks(true, None, None), |it: &pb::Task| it.owner() == "b" || it.assignee() == "b");
    assert_is_part(tasks(true, Some("b"), None), &all, is_of_b);
    assert_is_part(tasks(false, Some("b"), None), &all, |it| is_of_b(it) && it.status != "done");
    assert_eq!(world.column("task list --status done --peer b", "id"), {
        Vec::from_iter(all.iter().filter(|it| is_of_b(it) && it.status == "done").map(|it| it.id.to_string()))
    });
    assert_is_part(tasks(true, None, Some(1)), &all, |it| it.parent_id == Some(1));
    assert_is_part(tasks(true, Some("b"), Some(1)), &all, |it| is_of_b(it) && it.parent_id == Some(1));

    let mail = |task_id, only_unread| {
        rows(world, |page| pb::ListMessagesRequest { call: call(), page, task_id, only_unread, ..Default::default() })
    };
    let all = mail(None, false);
    assert_is_part(mail(Some(2), false), &all, |it| it.task_id == Some(2));
    assert_is_part(mail(None, true), &all, |it| it.unread);
    assert_is_part(mail(Some(2), true), &all, |it| it.unread && it.task_id == Some(2));

    let handoffs =
        |task_id| rows(world, |page| pb::ListHandoffsRequest { call: call(), page, task_id, ..Default::default() });
    assert_is_part(handoffs(Some(2)), &handoffs(None), |it| it.task_id == Some(2));
}

#[test]
fn a_mistyped_peer_or_type_of_events_is_an_error_but_not_one_that_only_old_events_have() {
    let world = World::ready();
    world.ok("note set plan draft --peer alice");
    let typo = world.run("event tail --by alcie").error(1, "NOT_FOUND");
    assert_eq!(typo["message"], "there is no peer alcie; did you mean alice?");

    for line in ["event tail --type lokc", "watch --type note,Task.done"] {
        assert_has(world.run(line).error(2, "BAD_ARGS"), "the groups are change, clock");
    }

    world.ok("down");
    add_history(&world, "repo", 1..3);
    world.database().execute("UPDATE events SET type = 'imported.thing' WHERE created_ms = 1", []).unwrap();
    assert_eq!(world.column("event tail --type imported", "type"), ["imported.thing"]);
    assert_eq!(world.count("peers WHERE name = 'a'"), 0);
    for peer in ["alice", "a", "human"] {
        assert_eq!(world.column(&format!("event tail --by {peer} --type lock"), "id"), NOTHING);
    }
}

/// Adds messages with the numbers in `numbers`, and an event for each. Few are from or to anyone but `a`, so most
/// blocks of 1,024 lack a given peer or type. The daemon must not be running.
fn add_history(world: &World, project: &str, numbers: std::ops::Range<i64>) {
    let (mut db, mut random) = (world.database(), fastrand::Rng::with_seed(numbers.start as u64));
    let rows = db.transaction().unwrap();
    for number in numbers {
        let is_at_an_edge = matches!(number % 2048, 0 | 1 | 2047);
        let mut pick = |usual, rare: [&'static str; 2]| {
            if random.u32(..if is_at_an_edge { 2 } else { 600 }) == 0 { rare[random.usize(..2)] } else { usual }
        };
        let (from, to) = (pick("a", ["b", "c"]), pick("a", ["b", "c"]));
        let kind = pick("message.sent", ["task.done", "task-like.done"]);
        let of_project = "FROM projects, node WHERE projects.name = ?4";
        let message = format!(
            "INSERT INTO messages (uuid, project, number, position, sender, sender_node, recipient, recipient_node,
                                   kind, created_ms, body)
             SELECT randomblob(16), project, ?1, ?1, ?2, id, ?3, id, 'note', 1, '' {of_project}"
        );
        rows.prepare_cached(&message).unwrap().execute((number, from, to, project)).unwrap();
        let event =
            format!("INSERT INTO events SELECT ?1, randomblob(16), project, id, ?3, ?2, NULL, '{{}}' {of_project}");
        rows.prepare_cached(&event).unwrap().execute((number, from, kind, project)).unwrap();
    }
    rows.commit().unwrap();
}

#[track_caller]
fn assert_filters_by_block_miss_nothing(world: &World) {
    let events = |limit, by: Option<&str>, types: &[&str]| {
        let types = types.iter().map(|it| it.to_string()).collect();
        let filter = Some(pb::EventFilter { by: by.map(String::from), types, task_id: None });
        rows_in_pages(world, limit, |page| pb::ListEventsRequest {
            call: world.caller("a"),
            page,
            filter: filter.clone(),
        })
    };
    let all = events(1000, None, &[]);
    assert_is_part(events(2, Some("b"), &[]), &all, |it| it.actor() == "b");
    assert_is_part(events(700, Some("a"), &[]), &all, |it| it.actor() == "a");
    assert_is_part(events(2, None, &["task"]), &all, |it| it.r#type.starts_with("task."));
    assert_is_part(events(2, Some("a"), &["task.done", "task-like"]), &all, |it| {
        it.actor() == "a" && it.r#type.ends_with(".done")
    });

    let mail = |limit, peer: Option<&str>| {
        let request = pb::ListMessagesRequest { peer: peer.map(String::from), ..Default::default() };
        rows_in_pages(world, limit, |page| pb::ListMessagesRequest { call: world.caller("a"), page, ..request.clone() })
    };
    assert_is_part(mail(2, Some("b")), &mail(1000, None), |it| it.sender == "b" || it.recipient == "b");
}

#[test]
fn filters_that_skip_blocks_miss_no_row_before_or_after_a_merge_and_gc_drops_their_entries() {
    let world = World::ready();
    world.repository("other");
    world.run_in("../other", "init").data();
    world.ok("down");
    add_history(&world, "repo", 1..5000);
    add_history(&world, "other", 10_000..15_000);
    // GC leaves such a gap, in which some blocks begin.
    let gap = "DELETE FROM event_feed WHERE position < 2500 AND created_ms BETWEEN 10000 AND 15000";
    world.database().execute(gap, []).unwrap();
    // The sync changes an event like this.
    world
        .database()
        .execute("UPDATE events SET actor = 'b' WHERE created_ms % 1000 = 7 AND created_ms < 5000", [])
        .unwrap();
    world.ok("status");
    assert_filters_by_block_miss_nothing(&world);

    world.ok("project merge other --yes");
    assert_filters_by_block_miss_nothing(&world);

    world.ok("gc --history --yes");
    assert_eq!(world.count("message_blocks"), 0);
    assert_eq!(world.count("event_blocks WHERE block NOT IN (SELECT position >> 10 FROM event_feed)"), 0);
    assert!(world.count("event_feed") < 100);
}
