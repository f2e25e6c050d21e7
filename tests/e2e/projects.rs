//! Which project a directory belongs to.

use std::{fs, os::unix::fs::symlink, path::Path};

use hcc_tests::World;
use serde_json::json;

use crate::{NOTHING, assert_has};

fn root_of(world: &World, dir: impl AsRef<Path>) -> Option<String> {
    let status = world.run_in(dir, "status").data();
    let root = Path::new(status["root"].as_str().unwrap()).strip_prefix(&world.top).unwrap().display().to_string();
    (status["registered"] == true).then_some(root)
}

#[test]
fn the_first_write_registers_the_git_top_level_and_reads_register_nothing() {
    let world = World::fresh();
    for read in [
        "task list",
        "lock list",
        "peers",
        "msg inbox",
        "note list",
        "search x",
        "event tail",
        "handoff list",
        "project list",
    ] {
        assert_eq!(world.column(read, "id"), NOTHING, "{read}");
    }
    world.ok("state --resource src");
    assert_eq!(root_of(&world, "."), None);
    assert_eq!(world.run_in("src", "lock acquire --resource a.rs").data()["resource"], "src/a.rs");
    assert_eq!(root_of(&world, ".").unwrap(), "repo");
}

#[test]
fn the_home_directory_becomes_a_project_only_by_init() {
    let world = World::fresh();
    for line in ["note set a b", "up"] {
        assert_has(&world.run_in("../home", line).error(1, "BAD_STATE")["message"], "hccctl init");
    }
    world.run_in("../home", "init").data();
    world.run_in("../home", "note set a b").data();
}

#[test]
fn the_search_stops_at_a_repository_but_not_at_a_submodule() {
    let world = World::ready();
    world.repository("library");
    world.git(&world.repo, "submodule add -q ../library vendor/library");
    world.repository("repo/embedded");
    world.git(&world.repo, "submodule add -q ../library embedded");
    world.repository("repo/stranger");
    assert_eq!(["vendor/library/src", "embedded/src"].map(|dir| root_of(&world, dir).unwrap()), ["repo"; 2]);
    assert_eq!(root_of(&world, "stranger/src"), None);
}

#[test]
fn init_in_a_subdirectory_makes_a_separate_project_in_every_worktree() {
    let world = World::ready();
    world.git(&world.repo, "worktree add -q ../tree");
    world.git(&world.repo, "worktree add -q ../apart");
    world.run_in("src", "init").data();
    world.run_in("../tree", "init").data();
    world.run_in("../apart", "init --separate").data();
    assert_eq!(
        ["../tree", "../tree/src", "../apart"].map(|dir| root_of(&world, dir).unwrap()),
        ["repo", "repo/src", "apart"]
    );
    world.run_in("src", "task create --title inner").data();
    assert_eq!(world.column("task list", "id"), NOTHING);
    assert_eq!(world.column("task list --root ../tree/src", "title"), ["inner"]);
    assert_has(&world.run("lock acquire --resource src/a.rs").error(2, "BAD_ARGS")["message"], "belongs to the one at");
}

#[test]
fn worktrees_of_a_bare_repository_are_one_project() {
    let world = World::fresh();
    world.git(&world.top, "clone -q --bare repo bare.git");
    for name in ["one", "two"] {
        world.git(&world.top.join("bare.git"), &format!("worktree add -q ../{name}"));
    }
    world.run_in("../one", "lock acquire --peer a --resource src/a.rs").data();
    world.run_in("../two/src", "lock acquire --peer b --resource a.rs").error(3, "LOCK_HELD");
}

#[test]
fn two_hosts_agree_on_an_id_but_a_second_clone_or_separate_gets_its_own() {
    let id = |world: &World, name: &str, url: &str, line: &str| {
        let dir = world.repository(name);
        world.git(&dir, &format!("remote add origin {url}"));
        world.run_in(dir, line).data()["id"].take()
    };
    let (laptop, server, third) = (World::fresh(), World::fresh(), World::fresh());
    let first = id(&laptop, "app", "git@Example.com:team/app.git", "init");
    assert_eq!(id(&server, "elsewhere", "https://token@example.com/team/app", "up"), first);
    assert_ne!(id(&laptop, "again", "git@example.com:team/app.git", "init"), first);
    assert_ne!(id(&third, "app", "git@example.com:team/app.git", "init --separate"), first);
    laptop.git(&laptop.top.join("app"), "remote remove origin");
    assert_eq!(laptop.run_in("../app", "init").data()["id"], first);
    fs::rename(server.top.join("elsewhere"), server.top.join("moved")).unwrap();
    assert_eq!(server.run_in("../moved", "up").data()["id"], first, "a move is no second clone");
}

#[test]
fn concurrent_registrations_all_survive_and_a_symlink_is_the_same_root() {
    let world = World::ready();
    symlink("repo", world.top.join("link")).unwrap();
    (0..32).for_each(|number| fs::create_dir(world.top.join(format!("p{number}"))).unwrap());
    let names = (0..32).map(|number| format!("p{number}")).chain(["link".into()]);
    let running: Vec<_> = names.map(|name| world.start(&format!("init --root ../{name}"))).collect();
    running.into_iter().for_each(|init| drop(init.finish().data()));
    assert_eq!((world.column("project list", "id").len(), world.home.read_roots().unwrap().len()), (33, 33));
}

#[test]
fn a_moved_repository_shows_as_missing_and_can_be_linked_again() {
    let world = World::fresh();
    let old = world.repository("old");
    world.run_in(&old, "note set kept yes").data();
    fs::rename(&old, world.top.join("new")).unwrap();
    assert_eq!(world.ok("project list")[0]["missing_roots"], json!([old]));

    world.run_in("../new", "project link nothing").error(1, "NOT_FOUND");
    world.run_in("../new", "project link old").data();
    assert_eq!(world.ok("project forget --root ../old")["roots"], json!([world.top.join("new")]));
    assert_eq!(world.run_in("../new", "note get kept").data()["value"], "yes");
    world.run_in("../new/src", "project forget").data();
    assert_eq!((root_of(&world, "../new"), world.column("project list", "name")), (None, vec!["old".into()]));
}

#[test]
fn a_project_whose_folder_is_gone_is_reached_by_name() {
    let world = World::ready();
    let (first, second) = (world.repository("first"), world.repository("second"));
    world.run_in(&first, "note set --peer a kept here").data();
    world.run_in(&second, "project link first").data();

    std::fs::remove_dir_all(&first).unwrap();
    assert_eq!(world.ok("status --project first")["root"], second.to_str().unwrap());
    std::fs::rename(&second, world.top.join("moved")).unwrap();
    crate::assert_has(world.text("export --project first"), r#""key":"kept""#);
    world.ok("task create --project first --peer a --title later");
    assert_eq!(world.column("task list --project first", "title"), ["later"]);

    for root in [first, second] {
        world.ok(&format!("project forget --root {}", root.display()));
    }
    crate::assert_has(world.text("export --project first"), r#""key":"kept""#);
    assert_eq!(world.column("project list", "name"), ["first", "repo"]);
}
