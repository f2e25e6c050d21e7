//! git commands that would destroy another agent's uncommitted work.

use hcc_tests::{Agent, World};
use serde_json::json;

use crate::assert_has;

/// `a` has changed `src/a.rs` and made `src/new.rs`, and its turn is over. `b` has changed `own.md`.
fn after_edits(world: &World) -> (Agent<'_>, Agent<'_>) {
    world.write("own.md", "");
    for line in ["add .", "commit -q -m second", "branch other", "worktree add -q ../tree"] {
        world.git(&world.repo, line);
    }
    let (a, b) = (world.started_agent("a"), world.started_agent("b"));
    for (agent, path) in [(&a, "src/a.rs"), (&a, "src/new.rs"), (&b, "own.md")] {
        assert_eq!(agent.denial(path), None);
        world.write(path, "changed");
        agent.hook("PostToolUse", agent.edit_fields(path));
    }
    a.context("Stop");
    (a, b)
}

fn denial(agent: &Agent, command: &str) -> Option<String> {
    let answer = agent.hook("PreToolUse", json!({"tool_name": "Bash", "tool_input": {"command": command}}));
    (!answer.is_null()).then(|| answer["hookSpecificOutput"]["permissionDecisionReason"].as_str().unwrap().into())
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
        ("git checkout other", "src/a.rs"),
        ("git switch other", "src/new.rs"),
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
        "git clean -fd docs; git restore src/new.rs",
        "HCC_ALLOW_DISCARD=1 git reset --hard",
    ] {
        assert_eq!(denial(&b, command), None, "{command}");
    }
    assert_eq!(denial(&a, "git restore src"), None);
}

#[test]
fn it_holds_across_a_restart_until_the_edit_is_committed_or_its_peer_is_dead() {
    let world = World::ready();
    let (a, b) = after_edits(&world);
    world.ok("down");
    world.ok("status");
    assert!(denial(&b, "git reset --hard").is_some());
    world.git(&world.repo, "commit -q -m third src/a.rs");
    assert_eq!(denial(&b, "git reset --hard"), None);

    assert!(denial(&b, "git clean -f").is_some());
    a.hook("SessionEnd", json!({"reason": "other"}));
    assert_eq!(denial(&b, "git clean -f"), None);
}

#[test]
fn an_edit_is_protected_under_a_later_one_and_only_until_a_commit_has_touched_the_file() {
    let world = World::ready();
    let (_a, b) = after_edits(&world);
    assert_eq!(b.denial("src/a.rs"), None);
    b.hook("PostToolUse", b.edit_fields("src/a.rs"));
    assert!(denial(&b, "git restore src/a.rs").is_some());
    world.git(&world.repo, "branch own.md");
    assert!(denial(&b, "git checkout -f own.md").is_some(), "a branch beats a file of its name");

    let later = r#"GIT_COMMITTER_DATE="$(($(date +%s) + 5)) +0000" \
                   git -c user.name=t -c user.email=t@example.com commit -qm later src/a.rs"#;
    world.shell(&format!("{later}; echo formatted >src/a.rs")).text();
    assert_eq!(denial(&b, "git restore src/a.rs"), None);
}

#[test]
fn a_git_that_fails_is_reported_and_not_taken_for_a_clean_tree() {
    let world = World::ready();
    let (_a, b) = after_edits(&world);
    world.write(".git/index", "damaged");
    let answer = b.hook("PreToolUse", json!({"tool_name": "Bash", "tool_input": {"command": "git reset --hard"}}));
    assert_has(answer["systemMessage"].as_str().unwrap(), "the edit guard is off: git status");
}
