//! `peer start --worktree` and `peer stop --kill --remove-worktree`.

use hcc_tests::{World, eventually};

use crate::assert_has;

const TREE: &str = "../repo.worktrees/a";
const REMOVE: &str = "peer stop a --kill --remove-worktree";

/// Starts `a`, and returns the directory and the branch that it finds itself in.
fn start(world: &World, options: &str) -> String {
    world.write("../place", "");
    let report = r#"sh -c 'echo "$PWD" "$(git branch --show-current)" >"$HOME/../place"; exec cat'"#;
    world.ok(&format!("peer start a {options} -- {report}"));
    eventually("it reports", || world.read("../place").ends_with('\n'));
    world.read("../place").trim_end().replace(world.top.to_str().unwrap(), "")
}

fn in_tree(world: &World, line: &str) {
    world.shell(&format!("cd {TREE}; {line}")).text();
}

#[test]
fn the_worktree_is_made_beside_the_checkout_and_used_again() {
    let world = World::ready();
    assert_eq!(start(&world, "--worktree"), "/repo.worktrees/a a");
    assert_eq!(world.column("peers", "branch"), ["a"], "before any hook");
    assert_eq!(world.shell("git status --porcelain").text(), "");
    in_tree(&world, "echo kept >draft");
    world.ok("peer stop a --kill");
    assert_has(&world.run("peer start a --worktree other -- cat").error(1, "BAD_STATE")["message"], "is not on other");
    assert_eq!(start(&world, "--worktree"), "/repo.worktrees/a a");
    assert_eq!(world.read(format!("{TREE}/draft")), "kept\n");

    in_tree(&world, "git add draft; git commit -qm draft; rm -r \"$PWD\"");
    world.ok("peer stop a --kill");
    start(&world, "--worktree");
    assert_eq!(world.read(format!("{TREE}/draft")), "kept\n", "a deleted folder comes back with its branch");
}

#[test]
fn the_branch_may_be_new_or_known_and_a_bad_one_starts_nothing() {
    let world = World::ready();
    world.shell("git branch known").text();
    for branch in ["known", "feature/new"] {
        assert_eq!(start(&world, &format!("--worktree {branch}")), format!("/repo.worktrees/a {branch}"));
        world.ok(REMOVE);
    }
    for options in ["a --worktree main", "a --worktree 'x y'", "a --worktree=--detach", "../a --worktree"] {
        assert_ne!(world.run(&format!("peer start {options} -- cat")).code, Some(0), "{options}");
        assert!(
            !world.repo.join(TREE).exists() && world.column("peer list", "status").iter().all(|it| it != "running")
        );
    }
    world.write(format!("{TREE}/mine"), "not hcc's");
    for line in ["peer start a --worktree -- cat", REMOVE] {
        assert_has(&world.run(line).error(1, "BAD_STATE")["message"], "is not a worktree of this repository");
    }
}

#[test]
fn a_worktree_is_removed_only_when_no_work_would_be_lost() {
    let world = World::ready();
    start(&world, "--worktree");
    let refuses = |why: &str| {
        assert_has(&world.run(REMOVE).error(1, "BAD_STATE")["message"], why);
        assert_eq!(world.column("peer list", "status"), ["running"]);
    };
    in_tree(&world, "git config status.showUntrackedFiles no; echo new >draft");
    refuses("holds uncommitted work, such as draft");
    in_tree(&world, "git add draft; git commit -qm draft");
    refuses("has commits that are not merged");
    world.shell("git merge -q --squash a; git commit -qm squashed; echo later >draft; git commit -qam later").text();
    in_tree(&world, "echo sub >>\"$(git rev-parse --git-path info/exclude)\"; git worktree add -q --detach sub/tree");
    refuses("sub/tree; move or delete that");
    in_tree(&world, "git worktree remove sub/tree; git update-index --assume-unchanged draft; echo more >>draft");
    refuses("in draft; move");
    in_tree(&world, "echo new >draft");
    in_tree(&world, "git worktree lock .");
    refuses("is locked");
    in_tree(&world, "git worktree unlock .");
    let other = world.working_agent("other", TREE);
    refuses("is in use by other");
    other.context("SessionEnd");

    assert_eq!(world.ok(REMOVE)["removed_worktree"], world.top.join("repo.worktrees/a").to_str().unwrap());
    assert!(!world.top.join("repo.worktrees").exists());
    assert_eq!(world.shell("git worktree list | wc -l; git branch --list a").text(), "1\n  a\n");
    world.run(REMOVE).error(1, "NOT_FOUND");
}

#[test]
fn a_worktree_stays_under_an_agent_that_hcc_cannot_stop() {
    let world = World::ready();
    start(&world, "--worktree");
    world.ok("peer stop a --kill");
    let _by_hand = world.working_agent("a", TREE);
    assert_has(&world.run(REMOVE).error(1, "BAD_STATE")["message"], "is in use by a");
    assert!(world.repo.join(TREE).exists());
}

#[test]
fn a_bare_repository_and_a_remote_branch_work_too() {
    let world = World::fresh();
    let clone = "git branch topic; cd ..; mv repo origin; git clone -q --bare origin bare.git; cd bare.git; \
                 git worktree add -q ../repo main; git config remote.origin.fetch \
                 'refs/heads/*:refs/remotes/origin/*'; git fetch -q; git branch -qD topic";
    world.shell(clone).text();
    world.ok("init");
    assert_eq!(start(&world, "--worktree origin/topic"), "/bare.git.worktrees/a topic");
    world.shell("echo x >src/a.rs; echo y >../bare.git.worktrees/a/src/a.rs").text();
    assert_eq!(world.column("conflicts", "path"), ["src/a.rs"]);
    world.shell("git -C ../bare.git.worktrees/a checkout -q .").text();
    world.ok(REMOVE);
}
