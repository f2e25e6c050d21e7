//! The ways in which one agent destroyed another's work. `a` and `b` are in the middle of a turn in one checkout.

use std::fs;

use hcc_tests::{Agent, World, eventually};
use serde_json::json;

use crate::{assert_has, undo_in};

const WORK: &str = "work of a\n";

fn two_agents(world: &World) -> (Agent<'_>, Agent<'_>) {
    let script = "open('src/a.rs', 'w').write('generated\\n')\n";
    let files = [("README", "x\n"), ("docs/mine.md", "x\n"), ("reset.sh", "git checkout -- .\n"), ("write.py", script)];
    world.write(".gitignore", ".env\ntarget\n");
    world.commit_files(&files);
    (world.working_agent("a", "."), world.working_agent("b", "."))
}

/// `a` has edited `src/a.rs`.
fn after_an_edit(world: &World) -> (Agent<'_>, Agent<'_>) {
    let (a, b) = two_agents(world);
    a.edit("src/a.rs", "original\n", WORK).ran();
    (a, b)
}

/// `a` has locked `src` and edited `src/a.rs`.
fn under_a_lock(world: &World) -> (Agent<'_>, Agent<'_>) {
    let (a, b) = after_an_edit(world);
    a.run("hccctl lock acquire --resource src").text();
    (a, b)
}

/// Ends `a`'s claims while its turn goes on, as two minutes without an edit would.
fn end_claims(world: &World) {
    world.ok("lock release --peer a --resource .");
}

#[test]
fn shell_writes_under_a_lock_are_denied() {
    let world = World::ready();
    let (_a, b) = under_a_lock(&world);
    for line in [
        "sed -i s/x/y/ src/a.rs",
        "echo x > src/a.rs",
        "cat > src/a.rs <<EOF\nx\nEOF",
        "echo x | tee src/a.rs",
        "cp README src/a.rs",
        "rm -rf src",
        "git rm -f src/a.rs",
        "git show HEAD:src/a.rs > src/a.rs",
    ] {
        assert_has(b.bash(line).denied(), "a holds a lock");
    }
    assert_eq!(world.read("src/a.rs"), WORK);
}

#[test]
fn lines_that_harm_nothing_pass_under_a_lock() {
    let world = World::ready();
    let (_a, b) = under_a_lock(&world);
    world.git(&world.repo, "worktree add -q ../tree");
    world.write("target/debug/app", "built");
    world.stand_in("cargo", r#"[ "$1" = fmt ] && sed -i 's/ of /  of /' src/a.rs; echo built > target/log"#);
    b.edit("docs/mine.md", "x", "mine").ran();
    for line in [
        "grep -r x src",
        "cat src/a.rs > ../copy",
        "sed -n 1p src/a.rs",
        "cp src/a.rs ..",
        "cargo test 2>&1 | tail",
        "cargo fmt",
        "rm -rf target",
        "git diff",
        "git stash list",
        "git clean -n",
        "echo 'rm -rf src'",
        "git commit -m x docs/mine.md",
        "echo more >> docs/mine.md && git checkout -- docs/mine.md && rm docs/mine.md",
        "cd ../tree && echo x > src/a.rs && git reset --hard && rm -rf src",
    ] {
        assert!(!b.bash(line).ran().contains("change undo"), "{line}");
    }
    assert_eq!(world.read("src/a.rs"), "work  of a\n");
    assert_has(world.text("change diff --by a"), "+work  of a");
}

#[test]
fn a_script_runs_and_both_are_told_and_the_named_undo_brings_the_work_back() {
    let world = World::ready();
    let (a, b) = under_a_lock(&world);
    for (line, undoer) in [("bash reset.sh", &b), ("python3 write.py; exit 3", &a)] {
        let (for_b, for_a) = (b.bash(line).ran(), a.read("README"));
        assert_ne!(world.read("src/a.rs"), WORK);
        assert_has(&for_b, r#"Your call changed "src/a.rs", which a holds"#);
        assert_has(&for_a, r#"A call by b changed "src/a.rs""#);
        assert_eq!(undo_in(&for_a), undo_in(&for_b));
        undoer.run(&format!("hccctl {}", undo_in(&for_b))).text();
        assert_eq!(world.read("src/a.rs"), WORK);
        assert!(!(a.read("README") + &b.read("README")).contains("change undo"));
    }
    assert_eq!(a.run("hccctl --json commit -m x").data()["files"][0]["path"], "src/a.rs");
}

#[test]
fn a_reset_over_a_locked_folder_that_was_written_with_echo_is_denied() {
    let world = World::ready();
    let (a, b) = two_agents(&world);
    a.run("hccctl lock acquire --resource docs").text();
    b.bash("git reset --hard && git clean -fd").ran();
    a.bash("echo new > docs/new.md").ran();
    assert_has(b.bash("git reset --hard && git clean -fd").denied(), r#""docs/new.md" locked by a"#);
}

#[test]
fn a_commit_of_everything_is_denied_and_stages_nothing() {
    let world = World::ready();
    let (_a, b) = after_an_edit(&world);
    end_claims(&world);
    for _ in 0..2 {
        let denial = b.bash("git add -A && git commit -m x").denied();
        ["hccctl commit", "--by", r#""src/a.rs" by a"#].iter().for_each(|part| assert_has(&denial, part));
    }
    assert_eq!(world.shell("git diff --cached --name-only").text(), "");
    b.bash("git add -A").ran();
    assert_has(b.bash("git commit -m x").denied(), "It would commit the work of others");
}

#[test]
fn a_whole_file_write_from_an_earlier_read_is_denied_once_with_the_diff() {
    let world = World::ready();
    let (a, b) = two_agents(&world);
    b.read("src/a.rs");
    a.edit("src/a.rs", "original\n", WORK).ran();
    a.context("Stop");
    let gemini = json!({"tool_name": "write_file", "tool_input": {"file_path": "src/a.rs", "content": "mine\n"}});
    let add = "*** Begin Patch\n*** Add File: src/a.rs\n+mine\n*** End Patch";
    let codex = json!({"tool_name": "apply_patch", "tool_input": {"command": add}});
    for (provider, event, fields, stop) in
        [("gemini", "BeforeTool", gemini, "AfterAgent"), ("codex", "PreToolUse", codex, "Stop")]
    {
        let hook = |event| {
            let mut hook = world.hccctl(&format!("hook --provider {provider}"));
            hcc_tests::Process::piped(&mut hook).feed(&b.payload(event, fields.clone())).finish().text()
        };
        let denial = hook(event);
        ["deny", "you have not read", "> -original", "> +work of a"].iter().for_each(|part| assert_has(&denial, part));
        assert_eq!(hook(event), "");
        hook(stop);
    }
    b.read("src/a.rs");
    assert!(!b.write("src/a.rs", "work of a, and of b\n").ran().contains("change undo"));
}

#[test]
fn a_reset_over_an_exited_agents_work_is_denied_once_and_can_be_undone() {
    let world = World::ready();
    let (a, b) = after_an_edit(&world);
    a.hook("SessionEnd", json!({"reason": "other"}));
    assert_has(b.bash("git reset --hard").denied(), "make the same call again");
    assert!(!b.bash("git reset --hard").ran().contains("change undo"), "only the owner is told");
    assert_eq!(world.read("src/a.rs"), "original\n");
    world.ok(&undo_in(&world.text("msg inbox --peer a")));
    assert_eq!(world.read("src/a.rs"), WORK);
    b.bash("git reset --hard").denied();
}

#[test]
fn an_autostash_is_denied_also_when_a_setting_or_an_alias_asks_for_it() {
    let world = World::ready();
    let (_a, b) = after_an_edit(&world);
    end_claims(&world);
    b.bash("git pull --rebase --autostash").denied();
    b.bash("git rebase main").ran();
    world.shell("git config rebase.autoStash true; git config alias.up 'pull --rebase'").text();
    b.bash("git rebase main").denied();
    b.bash("git up").denied();
}

#[test]
fn an_ignored_file_that_was_edited_is_protected() {
    let world = World::ready();
    let (a, b) = two_agents(&world);
    a.write(".env", "KEY=1\n").ran();
    end_claims(&world);
    for line in ["git clean -fdx", "git stash -a", "git clean -fX"] {
        assert_has(b.bash(line).denied(), r#"".env" by a"#);
    }
    b.bash("git clean -fd; git stash -u").ran();
}

#[test]
fn a_worktree_with_work_in_it_is_not_removed() {
    let world = World::ready();
    world.git(&world.repo, "worktree add -q ../tree");
    let (a, b) = (world.working_agent("a", "../tree"), world.working_agent("b", "."));
    a.edit("src/a.rs", "original\n", WORK).ran();
    end_claims(&world);
    for line in ["git worktree remove --force ../tree", "rm -rf ../tree"] {
        assert_has(b.bash(line).denied(), r#""src/a.rs" by a"#);
    }
    b.bash("HCC_ALLOW_DISCARD=1 git worktree remove --force ../tree").ran();
    assert_eq!(world.events("guard.overridden"), [json!({"command": "git worktree remove"})]);
    let id = world.column("change list --limit 1", "id").remove(0);
    assert_eq!(world.text(&format!("change show {id} --before")), WORK);
}

#[test]
fn an_amend_or_a_reset_of_anothers_commit_is_denied_once() {
    let world = World::ready();
    let (a, b) = after_an_edit(&world);
    for commit in ["git commit -qam mine", "hccctl commit -m mine"] {
        a.bash("echo more >> src/a.rs").ran();
        a.run(commit).text();
        a.bash("git commit --amend -m again").ran();
        for line in ["git reset --soft HEAD~1", "git commit --amend -m x"] {
            assert_has(b.bash(line).denied(), "a commit that a made");
        }
        b.bash("git commit --amend -m x").ran();
        b.bash("git commit --amend -m y; git rebase HEAD~1").ran();
    }
}

#[test]
fn a_drop_of_anothers_stash_entry_is_denied_once_in_any_worktree() {
    let world = World::ready();
    world.git(&world.repo, "worktree add -q ../tree");
    let (a, b) = (world.working_agent("a", "../tree"), world.working_agent("b", "."));
    a.edit("src/a.rs", "original\n", WORK).ran();
    a.bash("git stash").ran();
    b.bash("echo b >> src/a.rs; git stash; git stash drop").ran();
    for line in ["git stash pop", "git stash clear", "git stash drop"] {
        assert_has(b.bash(line).denied(), "a stash entry that a made");
    }
    a.bash("git stash apply").ran();
    assert_has(a.run("hccctl change diff --by a").text(), WORK);
    b.bash("git stash drop").ran();
}

#[test]
fn a_new_branch_passes_and_the_other_agent_is_told_before_it_commits() {
    let world = World::ready();
    let (a, b) = after_an_edit(&world);
    assert_eq!(b.bash("git checkout -b other").ran(), "");
    assert_has(a.bash("git commit -am x").denied(), r#"from the branch "main" to the branch "other" by b"#);
    a.bash("git commit -am x").ran();
    b.bash("git checkout main").ran();
    assert_has(a.read("README"), r#"to the branch "main""#);
}

#[test]
fn a_claim_stands_while_its_call_waits_for_approval() {
    let world = World::fresh();
    world.set_clock("+0");
    let _daemon = world.daemon_on_set_clock(true);
    world.ok("init");
    let (a, b) = two_agents(&world);
    let waiting = a.begin("Write", json!({"file_path": world.repo.join("src/a.rs"), "content": WORK})).ok().unwrap();
    let _never_answered = a.begin("Write", json!({"file_path": world.repo.join("README"), "content": WORK}));
    // The daemon takes a step of over two minutes for a stall, which does not count.
    let let_pass = |hundreds: std::ops::RangeInclusive<u32>| {
        for hundred in hundreds {
            world.set_clock(&format!("+{hundred}00"));
            world.ok("status");
        }
    };
    let_pass(1..=2);
    b.run("hccctl lock acquire --resource src").text();
    assert_has(b.write("src/a.rs", "by b\n").denied(), "a is editing it");
    world.write("src/a.rs", WORK);
    waiting.end(false).ran();
    assert_eq!(world.column("change list", "certainty"), ["named"]);

    let_pass(3..=7);
    b.write("README", "by b\n").denied();
    b.write("README", "by b\n").ran();
}

#[test]
fn a_claim_that_is_older_than_a_lock_may_finish_and_its_end_wakes_the_lock_holder() {
    let world = World::ready();
    let (a, b) = after_an_edit(&world);
    b.run("hccctl lock acquire --resource src").text();
    b.edit("src/a.rs", "work", "more").denied();
    a.edit("src/a.rs", "work", "more work").ran();
    a.write("src/other.rs", "x").denied();
    a.context("Stop");
    eventually("b is told", || world.text("msg inbox --peer b").contains("src/a.rs is free now"));
    assert_has(b.edit("src/a.rs", "more", "most").ran(), "also has uncommitted work of a");
}

#[test]
fn work_is_protected_after_the_daemon_was_killed() {
    let world = World::fresh();
    let daemon = world.daemon(&[]);
    world.ok("init");
    let (a, b) = after_an_edit(&world);
    a.context("Stop");
    a.context("UserPromptSubmit");
    let open = a.begin("Bash", json!({"command": "echo new > new.md"})).ok().unwrap();
    b.read("README");
    drop(daemon);
    world.write("new.md", "new\n");
    open.end(false).ran();
    for _ in 0..2 {
        assert_has(b.bash("git stash -u").denied(), r#""new.md" by a, "src/a.rs" by a"#);
    }
}

#[test]
fn work_is_protected_where_the_daemons_git_cannot_run_a_filter() {
    let world = World::ready();
    world.shell("git config filter.f.clean only-the-agent-has-this; git config filter.f.required true").text();
    world.write(".git/info/attributes", "*.rs filter=f\n");
    world.shell("touch src/a.rs").text();
    let (a, b) = (world.working_agent("a", "."), world.working_agent("b", "."));
    a.edit("src/a.rs", "original\n", WORK).ran();
    world.ok("down");
    world.ok("status");
    assert_has(b.bash("git checkout -- .").denied(), r#""src/a.rs" by a"#);
}

#[test]
fn work_is_protected_where_the_daemons_git_refuses_the_repository() {
    let world = World::ready();
    // git refuses a repository of another user in the same way, but a test cannot always make one.
    world.shell("git config core.repositoryformatversion 99").text();
    let (a, b) = (world.working_agent("a", "."), world.working_agent("b", "."));
    a.edit("src/a.rs", "original\n", WORK).ran();
    end_claims(&world);
    assert_has(b.bash("git checkout -- .").denied(), r#""src/a.rs" by a"#);
    assert_has(b.bash("git commit --amend").denied(), "cannot tell whether it is safe");
    assert_has(world.run("doctor").stdout, "as if it were not in git");
}

/// `TOUCHED_FILES` sets the number of files.
#[test]
fn work_is_protected_beside_many_touched_files_and_a_huge_one() {
    let (world, count) = (World::ready(), hcc_tests::setting("TOUCHED_FILES", 20_000));
    let touch_all = || (0..count).for_each(|number: u32| world.write(format!("many/{}/{number}", number / 200), "x"));
    touch_all();
    let (_a, b) = after_an_edit(&world);
    end_claims(&world);
    touch_all();
    fs::File::create(world.repo.join("huge")).unwrap().set_len(800 << 20).unwrap();
    assert_has(b.bash("git checkout -- .").denied(), r#""src/a.rs" by a"#);
    assert_eq!(world.column("change list", "path"), ["huge", "src/a.rs"]);
}

#[test]
fn other_tools_that_run_commands_are_guarded() {
    let world = World::ready();
    let (_a, b) = after_an_edit(&world);
    for tool in ["Monitor", "PowerShell"] {
        b.call(tool, json!({"command": "git reset --hard"}), || true).denied();
    }
}

#[test]
fn sibling_subagents_are_strangers_until_one_stops() {
    let world = World::ready();
    let (parent, _b) = two_agents(&world);
    let [one, two] = ["one", "two"].map(|id| parent.with_subagent(id));
    parent.write("shared.md", "by the parent\n").ran();
    one.edit("src/a.rs", "original\n", WORK).ran();
    one.run("hccctl lock acquire --resource docs").text();

    assert_has(two.write("src/a.rs", "x\n").denied(), "a subagent of a is editing it");
    two.bash("git stash").denied();
    two.run("hccctl --json lock acquire --resource docs/mine.md").error(3, "LOCK_HELD");
    two.run("hccctl --json lock release --resource docs").error(3, "LOCK_OWNED");
    two.run("hccctl --json change undo --by a").error(3, "LOCK_HELD");
    two.edit("docs/mine.md", "x", "y").denied();
    one.edit("docs/mine.md", "x", "y").ran();
    two.edit("shared.md", "parent", "parent and two").ran();
    two.write("two.md", "by two\n").ran();
    let committed = one.run("hccctl --json commit -m one --dry-run").data();
    assert_eq!(committed["files"].as_array().unwrap().len(), 2, "{committed}");
    assert_has(two.bash("bash reset.sh").ran(), "another subagent");
    world.ok(&undo_in(&one.read("README")));

    one.hook("SubagentStop", json!({}));
    two.edit("src/a.rs", "work", "more work").ran();
    two.edit("docs/mine.md", "y", "z").ran();
}

#[test]
fn a_background_subagents_claim_outlasts_its_parents_stop() {
    let world = World::ready();
    let (a, b) = two_agents(&world);
    let background = a.with_subagent("one");
    background.edit("src/a.rs", "original\n", WORK).ran();
    a.context("Stop");
    for _ in 0..2 {
        b.write("src/a.rs", "x\n").denied();
    }
    background.hook("SubagentStop", json!({}));
    b.edit("src/a.rs", "work", "more work").ran();
}

#[test]
fn a_locked_file_is_not_committed_after_a_hook_manager_has_replaced_the_check() {
    let world = World::ready();
    let (_a, b) = under_a_lock(&world);
    world.ok("guard install");
    assert_has(world.run("doctor").stdout, "commit guard");
    for install in
        ["git config core.hooksPath .husky/_", "git config --unset core.hooksPath; echo true > .git/hooks/pre-commit"]
    {
        world.shell(install).text();
        assert_has(b.bash("git commit -m x src/a.rs").denied(), "locked by a");
        assert_has(world.run("doctor").stdout, "no longer has hcc's check");
    }
}

#[test]
fn a_lock_on_an_unusual_name_holds() {
    let world = World::ready();
    let (a, b) = two_agents(&world);
    world.shell(r"echo x > 'trail.rs '; echo x > $'bad\xff.rs'").text();
    a.run(r"hccctl lock acquire --resource './trail.rs ' --resource $'bad\xff.rs'").text();
    b.edit("trail.rs ", "x", "y").denied();
    for line in [r"echo y >> $'bad\xff.rs'", "sed -i s/x/y/ bad*"] {
        b.bash(line).denied();
    }
}

#[test]
fn a_lock_does_not_stop_the_resolving_of_a_merge_conflict() {
    let world = World::ready();
    world.git(&world.repo, "worktree add -q ../tree");
    world.commit_files(&[("src/a.rs", "on main\n"), ("src/b.rs", "on main\n")]);
    let (a, b) = (world.working_agent("a", "."), world.working_agent("b", "../tree"));
    b.bash("echo on tree > src/a.rs && git commit -am tree").ran();
    a.run("hccctl lock acquire --resource src").text();
    b.bash("git merge main").ran();
    b.edit("src/b.rs", "main", "x").denied();
    b.write("src/a.rs", "both\n").ran();
    b.run("git commit -am merged").text();
}
