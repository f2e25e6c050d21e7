//! What is one resource, and what can be done with a lock.

use std::{fs, os::unix::fs::symlink};

use hcc_tests::{World, eventually};

use crate::{NOTHING, assert_has};

#[test]
fn every_spelling_of_a_held_file_is_refused() {
    let world = World::ready();
    world.git(&world.repo, "worktree add -q ../tree");
    world.git(&world.repo, "worktree add -q .claude/worktrees/inner");
    world.write("docs/deep/x.md", "");
    symlink("src", world.repo.join("link")).unwrap();
    symlink("../src/a.rs", world.repo.join("docs/alias.rs")).unwrap();
    symlink("repo", world.top.join("other-name")).unwrap();
    world.ok("lock acquire --peer a --resource src/a.rs");

    let absolute = |path| world.top.join(path).display().to_string();
    let intruder = world.agent("b");
    for (dir, spelling) in [
        (".", "src/a.rs"),
        (".", "./src/./a.rs"),
        (".", "src//a.rs"),
        (".", "src/a.rs/"),
        (".", "docs/../src/a.rs"),
        (".", "missing/../src/a.rs"),
        (".", "../repo/src/a.rs"),
        (".", "link/a.rs"),
        (".", "docs/alias.rs"),
        (".", &absolute("repo/src/a.rs")),
        (".", &absolute("other-name/src/a.rs")),
        (".", &absolute("tree/src/a.rs")),
        ("src", "a.rs"),
        ("link", "./a.rs"),
        ("docs/deep", "../../src/a.rs"),
        ("../other-name", "src/a.rs"),
        ("../tree", "src/a.rs"),
        ("../tree/src", "a.rs"),
        ("../tree", &absolute("repo/src/a.rs")),
        (".claude/worktrees/inner", "src/a.rs"),
    ] {
        let error = world.run_in(dir, &format!("lock acquire --peer b --resource {spelling}")).error(3, "LOCK_HELD");
        assert_eq!([&error["owner"], &error["resource"]], ["a", "src/a.rs"], "{spelling} from {dir}");
        assert!(intruder.denial(world.repo.join(dir).join(spelling)).is_some(), "{spelling} from {dir}");
    }
    for (dir, around_it) in
        [(".", "src"), (".", "."), ("src", "."), ("src", "'*.rs'"), ("../tree", "'**/a.*'"), (".", "'link/?.rs'")]
    {
        world.run_in(dir, &format!("lock acquire --peer b --resource {around_it}")).error(3, "LOCK_HELD");
    }
    world.ok("lock acquire --peer b --resource src/A.rs src/a.rs2 src2 '**/*.md' 'src/[a].rs'");
    assert_eq!(world.run_in("../tree/src", "lock release --peer a --resource a.rs").data()["released"], true);
}

#[test]
fn case_and_unicode_form_are_one_where_the_file_system_folds_them() {
    let world = World::fresh();
    // Two spellings of one entry are what a folding file system shows.
    world.write("../folding/readme", "");
    fs::hard_link(world.top.join("folding/readme"), world.top.join("folding/README")).unwrap();
    world.run_in("../folding", "lock acquire --peer a --resource Caf\u{e9}.md").data();
    world.run_in("../folding", "lock acquire --peer b --resource cafe\u{301}.MD").error(3, "LOCK_HELD");
}

#[test]
fn a_path_outside_the_project_is_refused_but_a_link_out_of_it_is_its_own() {
    let world = World::ready();
    assert_has(
        &world.run("lock acquire --resource ../elsewhere").error(2, "BAD_ARGS")["message"],
        "not in the project",
    );
    symlink("../home/secrets", world.repo.join(".env")).unwrap();
    assert_eq!(world.ok("lock acquire --peer a --resource .env")["resource"], ".env");
    assert!(world.agent("b").denial(".env").is_some());
}

#[test]
fn a_name_is_the_same_from_every_directory() {
    let world = World::ready();
    world.ok("lock acquire --peer a --resource port:3000");
    world.run_in("src", "lock acquire --peer b --resource port:3000").error(3, "LOCK_HELD");
    world.ok("lock acquire --peer b --resource .");
}

#[test]
fn several_resources_are_granted_together_or_not_at_all() {
    let world = World::ready();
    world.ok("lock acquire --peer a --resource y");
    world.run("lock acquire --peer b --resource x --resource y").error(3, "LOCK_HELD");
    assert_eq!(world.column("lock list", "resource"), ["y"]);
    assert_eq!(world.column("lock acquire --peer b --resource x z ./x", "resource"), ["x", "z"]);
}

#[test]
fn shared_locks_and_scopes_coexist() {
    let world = World::ready();
    for line in [
        "a --resource x --shared",
        "b --resource x --shared",
        "a --resource y --scope one",
        "b --resource y --scope two",
    ] {
        world.ok(&format!("lock acquire --peer {line}"));
    }
    for line in ["a --resource x", "c --resource y", "c --resource y --scope one"] {
        world.run(&format!("lock acquire --peer {line}")).error(3, "LOCK_HELD");
    }
    world.ok("lock release --peer b --resource x");
    assert_eq!(world.ok("lock acquire --peer a --resource x")["shared"], false);
    assert_eq!(world.column("lock list", "resource"), ["y", "y", "x"]);
}

#[test]
fn fences_only_rise_also_across_a_restart() {
    let world = World::ready();
    let fence = || world.ok("lock acquire --peer a --resource x")["fence"].as_i64().unwrap();
    let first = fence();
    assert_eq!(fence(), first, "acquiring again is the same grant");
    world.ok("lock release --peer a --resource x");
    world.ok("down");
    assert!(fence() > first);
}

#[test]
fn only_the_holder_renews_and_releases() {
    let world = World::ready();
    world.ok("lock acquire --peer a --resource x --ttl 1h");
    assert_eq!(world.run("lock renew --peer b --resource x").error(3, "LOCK_OWNED")["owner"], "a");
    world.run("lock release --peer b --resource x").error(3, "LOCK_OWNED");
    assert_eq!(world.ok("lock renew --peer a --resource x --ttl 2h")["ttl_sec"], 7200);
    assert_eq!(world.ok("heartbeat --peer a --ttl 3h --renew-locks")["renewed"], 1);
    assert_eq!(world.column("lock list", "ttl_sec"), ["10800"]);
    assert_eq!(world.ok("lock release --peer b --resource x --force")["released"], true);
    assert_eq!(world.column("msg inbox --peer a", "kind"), ["lock.takeover"]);
    assert_eq!(world.ok("lock release --peer a --resource x")["released"], false);
    world.run("lock renew --peer a --resource x").error(1, "NOT_FOUND");
}

#[test]
fn taking_from_a_live_owner_needs_force_tells_it_and_records_the_evidence() {
    let world = World::ready();
    let _holder = world.live_peer("a");
    world.ok("lock acquire --peer a --resource src");
    world.run("lock takeover --peer b --resource src/a.rs --force").error(2, "BAD_ARGS");
    world.run("lock takeover --peer b --resource src/a.rs --force --reason ' '").error(2, "BAD_ARGS");
    assert_has(
        &world.run("lock takeover --peer b --resource src/a.rs --reason hotfix").error(3, "LOCK_HELD")["message"],
        "--force",
    );

    assert_eq!(world.ok("lock takeover --peer b --resource src/a.rs --reason hotfix --force")["fence"], 2);
    assert_eq!(world.column("lock list", "owner"), ["b"]);
    assert_eq!(world.column("msg inbox --peer a", "body"), ["b took your lock on src by force: hotfix"]);
    let event = &world.events("lock.takeover")[0];
    assert_eq!([&event["previous_owner"], &event["owner_evidence_state"], &event["reason"]], ["a", "live", "hotfix"]);
}

#[test]
fn an_unknown_owners_lock_ends_with_its_lease() {
    let world = World::ready();
    world.ok("lock acquire --peer a --resource x --ttl 1");
    eventually("the lease ends", || world.column("lock list", "owner") == NOTHING);
    assert_eq!(world.events("lock.expired").len(), 1);
    world.ok("lock takeover --peer b --resource x --reason expired");
}

#[test]
fn lock_run_holds_for_as_long_as_its_command_and_passes_on_the_exit_code() {
    let world = World::ready();
    world.ok("lock acquire --peer a --resource x");
    let inner = "hccctl lock acquire --peer b --resource y";
    assert_eq!(
        world.run(&format!("lock run --peer a --resource x y -- sh -c '{inner}; exit $(($? + 10))'")).code,
        Some(13)
    );
    assert_eq!(world.column("lock list", "resource"), ["x"], "what it held before stays");
    assert_eq!(world.run("lock run --peer a --resource y -- no-such-program").code, Some(127));
    world.run("lock run --peer b --resource x -- touch ran").error(3, "LOCK_HELD");
    assert!(!world.repo.join("ran").exists());
}

#[test]
fn a_release_leaves_the_lock_of_a_running_command_and_says_what_is_still_held() {
    let world = World::ready();
    let mut running = world.start("lock run --peer a --resource port:1 -- sh -c 'echo; exec sleep 600'");
    running.read_line();
    assert_eq!(world.ok("lock release --peer a --resource port:1")["released"], false);
    world.ok("lock acquire --peer a --resource x --scope intro");
    assert_has(world.text("lock release --peer a --resource x"), "you still hold x [intro]");
    assert_eq!(world.column("lock list", "resource"), ["port:1", "x"]);
}

#[test]
fn acquiring_again_keeps_the_ttl() {
    let world = World::ready();
    world.ok("lock acquire --peer a --resource x --ttl 2h");
    assert_eq!(world.ok("lock acquire --peer a --resource x")["ttl_sec"], 7200);
}

#[test]
fn a_lock_can_be_released_whatever_has_appeared_under_it() {
    let world = World::ready();
    world.ok("lock acquire --peer a --resource vendor db:main src");
    world.repository("repo/vendor");
    world.write("db:main", "");
    world.run("lock acquire --peer b --resource db:main").error(3, "LOCK_HELD");
    assert_eq!(world.ok("lock release --peer a --resource vendor")["released"], true);
    assert_eq!(world.run_in("src", "init").error(3, "LOCK_HELD")["owner"], "a");
}

#[test]
fn a_path_that_was_meant_from_the_root_or_in_another_project_is_pointed_out() {
    let world = World::ready();
    assert_has(world.shell("cd src; hccctl lock acquire --resource src/a.rs").text(), "did you mean");
    world.repository("other");
    let pinned =
        "export HCC_ROOT=$PWD; cd ../other; hccctl up >/dev/null; hccctl --json lock acquire --resource src/a.rs";
    assert_has(&world.shell(pinned).error(2, "BAD_ARGS")["message"], "other");
}

#[test]
fn a_forced_release_that_names_a_holder_spares_the_others() {
    let world = World::ready();
    ["a", "b"].iter().for_each(|peer| drop(world.ok(&format!("lock acquire --peer {peer} --resource src --shared"))));
    let (call, holder) = (world.caller("c"), Some("a".into()));
    world
        .call(hcc_proto::pb::ReleaseRequest { call, resource: "src".into(), force: true, holder, ..Default::default() })
        .unwrap();
    assert_eq!(world.column("lock list", "owner"), ["b"]);
}
