//! git commands that would destroy another agent's uncommitted work.

use hcc_tests::{Agent, World};
use serde_json::json;

use crate::assert_has;

/// `a` has changed `src/a.rs` and made `src/new.rs`, and is in its next turn. `b` has changed `own.md`.
fn after_edits(world: &World) -> (Agent<'_>, Agent<'_>) {
    world.commit_files(&[("own.md", "")]);
    for line in ["branch other", "worktree add -q ../tree"] {
        world.git(&world.repo, line);
    }
    let (a, b) = (world.working_agent("a", "."), world.working_agent("b", "."));
    for (agent, path) in [(&a, "src/a.rs"), (&a, "src/new.rs"), (&b, "own.md")] {
        agent.write(path, "changed").ran();
    }
    a.context("Stop");
    a.context("UserPromptSubmit");
    (a, b)
}

/// Returns the guard's answer to a line, which is not run.
fn denial(agent: &Agent, command: &str) -> Option<String> {
    agent.call("Bash", json!({"command": command}), || true).denial
}

#[test]
fn what_would_reach_anothers_edit_is_denied_and_the_rest_passes() {
    let world = World::ready();
    let (a, b) = after_edits(&world);
    for (command, file) in [
        ("git reset --hard", "src/a.rs"),
        ("cd src && git reset --hard HEAD", "src/a.rs"),
        ("cd / && git -C ~/../repo/src reset --hard", "src/a.rs"),
        ("cd ../tree; git -C ../repo stash", "src/a.rs"),
        ("git restore .", "src/a.rs"),
        ("git checkout -- '*.rs'", "src/a.rs"),
        ("git checkout src/a.rs", "src/a.rs"),
        ("git checkout -f other", "src/a.rs"),
        ("git clean -fd", "src/new.rs"),
        ("git stash -u -- src/new.rs", "src/new.rs"),
    ] {
        let denial = denial(&b, command).unwrap_or_else(|| panic!("{command} passed"));
        [&format!("\"{file}\" by a"), "HCC_ALLOW_DISCARD=1"].into_iter().for_each(|part| assert_has(&denial, part));
    }
    for command in [
        "cd ../tree && git reset --hard",
        "git -C ../tree clean -fd",
        "git restore own.md; git checkout own.md",
        "git checkout -b topic; git switch -c topic; git stash list",
        "git checkout other; git switch main",
        "git clean -fd docs; git restore src/new.rs",
        "HCC_ALLOW_DISCARD=1 git reset --hard",
    ] {
        assert_eq!(denial(&b, command), None, "{command}");
    }
    assert_eq!(denial(&a, "git restore src"), None);
}

#[test]
fn it_holds_across_a_restart_until_the_edit_is_committed() {
    let world = World::ready();
    let (_a, b) = after_edits(&world);
    world.ok("down");
    world.ok("status");
    assert!(denial(&b, "git reset --hard").is_some());
    world.git(&world.repo, "commit -q -m third src/a.rs");
    assert_eq!(denial(&b, "git reset --hard"), None);
    world.git(&world.repo, "add src/new.rs");
    assert!(denial(&b, "git reset --hard").is_some());
    assert_eq!(denial(&b, "git clean -f"), None);
}

#[test]
fn an_edit_is_protected_under_a_later_one() {
    let world = World::ready();
    let (_a, b) = after_edits(&world);
    b.edit("src/a.rs", "changed", "changed again").ran();
    assert!(denial(&b, "git restore src/a.rs").is_some());
    world.git(&world.repo, "branch own.md");
    assert!(denial(&b, "git checkout -f own.md").is_some(), "a branch beats a file of its name");
}

#[test]
fn a_denial_is_not_used_up_for_other_work_later() {
    let world = World::ready();
    let (a, b) = after_edits(&world);
    a.context("Stop");
    assert!(denial(&b, "git stash").is_some());
    b.context("UserPromptSubmit");
    a.edit("src/a.rs", "changed", "changed again").ran();
    a.context("Stop");
    assert!(denial(&b, "git stash").is_some());
    b.context("UserPromptSubmit");
    assert_eq!(denial(&b, "git stash"), None, "its user has said yes");
}

#[test]
fn a_git_that_fails_is_not_taken_for_a_clean_tree() {
    let world = World::ready();
    let (_a, b) = after_edits(&world);
    world.write(".git/index", "damaged");
    assert_has(denial(&b, "git reset --hard").unwrap(), r#""src/a.rs" by a"#);
    assert_has(denial(&b, "git commit -m x").unwrap(), "cannot tell whether it is safe");
}

#[test]
fn a_peer_of_the_same_name_in_another_project_does_not_keep_one_in_its_turn() {
    let world = World::ready();
    let (a, b) = after_edits(&world);
    world.run_in(world.repository("other"), "init").data();
    let mut namesake = world.agent("a");
    namesake.session = "another session".into();
    namesake.dir = world.top.join("other");
    namesake.context("UserPromptSubmit");
    a.context("Stop");
    assert_has(denial(&b, "git stash").unwrap(), "make the same call again");
}
