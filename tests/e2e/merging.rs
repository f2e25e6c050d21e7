//! Merging and purging projects.

use hcc_tests::{Pair, World, eventually};
use serde_json::Value;

use crate::assert_has;

fn in_other(world: &World, line: &str) -> Value {
    world.run_in("../other", line).data()
}

/// Each has a task, mail, a handoff, notes and locks, under the same numbers and keys.
fn fill_both(world: &World) {
    world.repository("other");
    for (dir, peer) in [(".", "a"), ("../other", "b")] {
        for line in [
            format!("task create --title of-{peer}"),
            "task next".into(),
            format!("msg send --to {peer} --body to-{peer}"),
            format!("handoff create --summary by-{peer}"),
            format!("note set differs {peer}"),
            "note set same value".into(),
            format!("lock acquire --resource both only-{peer}"),
        ] {
            world.run_in(dir, &format!("{line} --peer {peer}")).data();
        }
    }
}

#[test]
fn a_merge_does_what_its_dry_run_said_and_drops_nothing() {
    let world = World::ready();
    fill_both(&world);
    let process = world.idler();
    world.ok("join --peer twin");
    in_other(&world, &format!("join --peer twin --pid {}", process.pid()));
    in_other(&world, "task create --peer b --title child --parent 1");
    let events = |dir| world.run_in(dir, "event tail --limit 1000").data().as_array().unwrap().len();
    let events_before = events(".") + events("../other");
    let waiter = world.start("--root ../other lock acquire --peer c --resource both --wait 60");
    eventually("it waits", || in_other(&world, "lock list")[0]["waiters"][0] == "c");

    let dry_run = world.ok("project merge other");
    assert_eq!(world.column("project list", "name"), ["other", "repo"]);
    assert_has(world.text("project merge other"), "task #1 becomes #3 and #4");
    let merged = world.ok("project merge other --yes");
    for field in ["moved", "renumbered", "lost_locks", "renamed_notes"] {
        assert_eq!(merged[field], dry_run[field]);
    }
    assert_has(waiter.finish().error(1, "BAD_STATE"), "merged");

    for restarted in [false, true] {
        assert_eq!(world.ok("project list")[0]["roots"].as_array().unwrap().len(), 2, "{restarted}");
        assert_eq!(in_other(&world, "task show 2")["parent_id"], 4);
        assert_eq!(world.column("task list", "owner"), ["a", "b", "null"]);
        assert_eq!(world.ok("status")["tasks"][0], serde_json::json!({"status": "claimed", "n": 2}));
        for line in ["task show 1", "msg show 1", "handoff show 1"] {
            world.run(line).error(1, "RENUMBERED");
        }
        assert_eq!(world.column("lock list", "resource"), ["both", "only-a", "only-b"]);
        assert_eq!(world.column("lock list", "fence"), ["1", "2", "3"]);
        assert_eq!(world.column("msg inbox --peer b", "kind"), ["note", "lock.wait", "lock.lost"]);
        assert_eq!(world.column("handoff list", "summary"), ["by-b", "by-a"]);
        assert_eq!(world.column("note list", "key"), ["differs", "differs.other", "same"]);
        assert_eq!(world.column("peers", "evidence_state"), ["unknown", "unknown", "unknown", "live"]);
        assert!(events(".") > events_before);
        world.ok("down");
    }
}

#[test]
fn a_merge_that_would_harm_is_refused() {
    let world = World::ready();
    world.run("project merge repo --yes").error(2, "BAD_ARGS");
    world.run("project merge missing --yes").error(1, "NOT_FOUND");
    world.run_in("src", "init").data();
    assert_has(world.run("project merge src --yes").error(1, "BAD_STATE"), "is inside");
}

#[test]
fn a_merge_into_a_shared_project_reaches_the_partner_and_a_shared_one_cannot_end() {
    for merges_at_home in [true, false] {
        let pair = Pair::fresh();
        let node = if merges_at_home { &pair.home } else { &pair.joiner };
        fill_both(node);
        assert_has(node.run("project merge repo other --yes").error(1, "BAD_STATE"), "is shared");
        assert_has(node.run("project forget --purge --yes").error(1, "BAD_STATE"), "is shared");
        node.ok("project merge other --yes");
        pair.mend();
        assert_eq!(pair.column("task list", "title"), ["of-a", "of-b"]);
        assert_eq!(pair.column("lock list", "owner"), ["a", "a", "b"]);
        assert_eq!(pair.column("lock list", "provisional"), ["false"; 3]);
    }
}

#[test]
fn a_purge_needs_yes_leaves_a_backup_and_spares_other_projects() {
    let world = World::ready();
    fill_both(&world);
    world.run("project forget --purge").error(1, "CONFIRM_REQUIRED");
    let purged = world.ok("project forget --purge --yes");
    assert_eq!((world.column("project list", "name"), world.count("tasks")), (vec!["other".into()], 1));
    assert_eq!(world.ok("status")["registered"], false);
    assert_eq!(in_other(&world, "lock list").as_array().unwrap().len(), 2);

    world.ok("down");
    world.shell(&format!("hccd restore {}", purged["backup"])).text();
    assert_eq!(world.column("task list", "title"), ["of-a"]);
}

#[test]
fn a_changed_binding_shows_at_once() {
    let world = World::ready();
    fill_both(&world);
    in_other(&world, "project link repo");
    assert_eq!(in_other(&world, "task list")[0]["title"], "of-a");
}

#[test]
fn linking_a_projects_last_root_elsewhere_names_the_merge_that_brings_its_data() {
    let world = World::ready();
    world.repository("other");
    world.ok("task create --title mine");
    in_other(&world, "init");
    let said = world.text("project link other");
    world.ok(&format!("{} --yes", said.split('`').nth(1).unwrap().trim_start_matches("hccctl ")));
    assert_eq!(world.column("task list", "title"), ["mine"]);
    assert!(!world.text("project link other").contains("merge"));
}

#[test]
fn recorded_changes_stay_with_their_task_when_it_gets_a_new_number() {
    let world = World::ready();
    let other = world.repository("other");
    in_other(&world, "init");
    for (dir, peer) in [(".", "a"), ("../other", "b")] {
        let agent = world.working_agent(peer, dir);
        for line in ["task create --title t", "task next"] {
            world.run_in(dir, &format!("{line} --peer {peer}")).data();
        }
        agent.bash(&format!("echo {peer} > {peer}.txt")).ran();
    }
    world.ok("project merge other --yes");

    world.run("change undo --task 1").error(1, "RENUMBERED");
    world.run("change list --task 999").error(1, "NOT_FOUND");
    assert_eq!(world.column("change list", "task_id"), ["3", "2"]);
    // A file of another working tree is named by its whole path.
    let of_b = other.join("b.txt").display().to_string();
    assert_has(world.text("change list --task 3"), &of_b);
    assert_has(world.text("change diff --by b"), "b.txt");
    assert_has(world.run("commit --by b -m x").error(1, "BAD_STATE"), &format!("some in {}", other.display()));
    assert_has(world.text("change undo --task 3"), &format!("{of_b} was deleted"));
    assert_eq!([world.repo.join("a.txt").exists(), other.join("b.txt").exists()], [true, false]);
}

#[test]
fn the_changes_of_a_merged_project_stay_within_reach_when_its_root_is_forgotten() {
    let world = World::ready();
    world.repository("other");
    in_other(&world, "init");
    world.working_agent("b", "../other").bash("echo secret > key").ran();
    world.ok("project merge other --yes");
    in_other(&world, "project forget");
    assert_eq!(world.column("change list", "path"), ["key"]);
}

#[test]
fn a_change_gets_its_agents_new_task_after_a_merge_of_other_projects() {
    let world = World::ready();
    let agent = world.working_agent("a", ".");
    world.repository("other");
    in_other(&world, "init");
    // The same steps follow each merge, so a revision that began anew with it would be the same both times.
    for round in 1..=2 {
        world.repository(&format!("merged{round}"));
        world.run_in(format!("../merged{round}"), "init").data();
        in_other(&world, &format!("project merge merged{round} --yes"));
        world.ok("task create --title t --peer a");
        world.ok("task next --peer a");
        agent.bash(&format!("echo {round} > file")).ran();
        world.ok(&format!("task done {round} --peer a"));
    }
    assert_eq!(world.column("change list", "task_id"), ["2", "1"]);
}
