//! `commit`, and the undo of one agent's lines, where two agents have changed the same files.

use std::thread;

use hcc_tests::{Agent, World};
use serde_json::json;

use crate::assert_has;

/// `a` has changed the first line of `f`, and `b` the last. Both are idle.
fn two_edits<'w>(world: &'w World, text: &str) -> [Agent<'w>; 2] {
    world.commit_files(&[("f", text)]);
    let agents = ["a", "b"].map(|name| world.working_agent(name, "."));
    for (agent, old, new) in [(&agents[0], "first", "by a"), (&agents[1], "last", "by b")] {
        agent.edit("f", old, new).ran();
        agent.context("Stop");
    }
    agents
}

fn git(world: &World, line: &str) -> String {
    world.shell(&format!("git {line}")).text()
}

const TEXTS: [&str; 4] =
    ["first\n2\n3\nlast\n", "first\r\n2\r\n3\r\nlast\r\n", "first\n2\n3\nlast", "\u{feff}first\n指南\n3\nlast\n"];

#[test]
fn each_commits_only_its_own_lines_in_either_order() {
    for (text, first) in TEXTS.into_iter().zip([0, 1, 1, 0]) {
        let world = World::ready();
        let (agents, (old, new)) = (two_edits(&world, text), [("first", "by a"), ("last", "by b")][first]);
        let both = world.read("f");
        let made = agents[first].run("hccctl --json commit -m one -m more").data();
        assert_eq!(made["files"], json!([{"path": "f", "kind": "modified", "partial": true}]));
        assert_eq!(
            (git(&world, "show HEAD:f"), git(&world, "log -1 --format=%B")),
            (text.replace(old, new), "one\n\nmore\n\n".into())
        );
        agents[first].run("hccctl --json commit -m again").error(1, "BAD_STATE");
        assert_eq!(world.column("change list --uncommitted", "author"), [["b"], ["a"]][first]);

        git(&world, "commit --allow-empty -m plain");
        assert_eq!(git(&world, "show HEAD:f"), text.replace(old, new), "a plain commit reverts nothing");
        agents[1 - first].run("hccctl commit -m two").text();
        assert_eq!(
            [git(&world, "show HEAD:f"), world.read("f"), git(&world, "status --porcelain")],
            [both.clone(), both, "".into()]
        );
    }
}

#[test]
fn two_commits_at_once_both_land() {
    let world = World::ready();
    let agents = two_edits(&world, TEXTS[0]);
    thread::scope(|scope| {
        agents.each_ref().map(|agent| scope.spawn(|| agent.run("hccctl commit -m x").text())).map(drop)
    });
    assert_eq!([git(&world, "show HEAD:f"), git(&world, "status --porcelain")], ["by a\n2\n3\nby b\n", ""]);
    assert_eq!(git(&world, "log -2 --format= --numstat"), "1\t1\tf\n1\t1\tf\n");
}

#[test]
fn undoing_one_keeps_the_other() {
    for (text, undo) in TEXTS.into_iter().zip(["--by a", "1", "--by a", "1"]) {
        let world = World::ready();
        let [_a, b] = two_edits(&world, text);
        let both = world.read("f");
        world.ok(&format!("change undo {undo} --dry-run"));
        assert_eq!(world.read("f"), both);
        let recorded = world.ok(&format!("change undo {undo}"))["files"][0]["change_id"].take();
        assert_eq!(world.read("f"), text.replace("last", "by b"));
        world.ok(&format!("change undo {recorded}"));
        assert_eq!(world.read("f"), both);
        b.run("hccctl commit -m x").text();
        assert_eq!(git(&world, "show HEAD:f"), text.replace("last", "by b"));
    }
}

#[test]
fn overlapping_lines_conflict_and_change_nothing() {
    let world = World::ready();
    let [a, b] = two_edits(&world, TEXTS[0]);
    a.write("own", "x\n").ran();
    b.edit("f", "by a", "by a and b").ran();
    let state =
        || [git(&world, "status --porcelain"), git(&world, "rev-parse HEAD"), world.read("f"), world.read("own")];
    let before = state();
    for line in ["change undo --by a", "change undo 1 3"] {
        let error = world.run(line).error(3, "CONFLICT");
        assert_eq!([&error["path"], &error["author"]], ["f", "b"]);
    }
    let error = a.run("hccctl --json commit -m x").error(3, "CONFLICT");
    assert_eq!((state(), &error["command"]), (before, &json!("hccctl commit -m TEXT --by a --by b")));
    a.run(error["command"].as_str().unwrap()).text();
    assert_eq!(git(&world, "status --porcelain"), "");
    assert_has(b.read("f"), "a has committed your uncommitted work");
}

#[test]
fn binary_files_modes_symlinks_renames_and_deletions_go_with_their_authors() {
    let world = World::ready();
    world.shell(r"printf '\0old' > image; echo x > gone; echo moved > old").text();
    let [a, b] = two_edits(&world, TEXTS[0]);
    a.run(r"printf '\0\xffnew' > image; chmod +x f; ln -s f link; git mv old 'new name'; rm gone; touch empty").text();
    b.write("of-b", "x\n").ran();
    let files = || world.shell("sha1sum f image link 'new name'; stat -c '%n %F %a' *").text();
    let before = files();
    world.shell("hccctl change diff --by a > ../patch").text();
    world.shell("git worktree add -q ../tree && cd ../tree && git apply ../patch && git add -A").text();

    let undone = world.ok("change undo --by a");
    assert_eq!(
        world.shell("cat f image gone old; ls").text(),
        "first\n2\n3\nby b\n\0oldx\nmoved\nf\ngone\nimage\nof-b\nold\nsrc\n"
    );
    let ids = undone["files"].as_array().unwrap().iter().map(|file| file["change_id"].to_string());
    world.ok(&format!("change undo {}", Vec::from_iter(ids).join(" ")));
    assert_eq!(files(), before);

    a.run("hccctl commit -m x").text();
    assert_eq!(git(&world, "rev-parse HEAD^{tree}"), git(&world, "-C ../tree write-tree"));
    assert_eq!(git(&world, "status --porcelain"), " M f\n?? of-b\n");
    assert_has(git(&world, "show --summary"), "mode change 100644 => 100755 f");
    assert_has(git(&world, "show --summary"), "rename old => new name");
}

#[test]
fn line_endings_that_git_converts_stay_converted() {
    let world = World::ready();
    world.write(".gitattributes", "f text eol=crlf\n");
    let [a, b] = two_edits(&world, TEXTS[1]);
    a.run("hccctl commit -m a").text();
    assert_eq!(git(&world, "show HEAD:f"), "by a\n2\n3\nlast\n");
    b.run("hccctl commit -m b").text();
    world.shell("echo 'echo wrecked > f' > ../wreck.sh").text();
    b.bash("bash ../wreck.sh").ran();
    world.ok("change undo 3");
    assert_eq!([world.read("f"), git(&world, "diff")], ["by a\r\n2\r\n3\r\nby b\r\n", ""]);
}

#[test]
fn a_file_in_git_lfs_is_committed_as_a_pointer() {
    let world = World::ready();
    world.shell("git lfs install && git lfs track f big").text();
    let [a, b] = two_edits(&world, TEXTS[0]);
    a.run("head -c 9000000 /dev/zero > big").text();
    a.run("hccctl commit -m a").text();
    assert_has(git(&world, "show HEAD:big"), "size 9000000");
    assert_has(git(&world, "show HEAD:f"), "git-lfs.github.com");
    assert_eq!(git(&world, "cat-file --filters HEAD:f"), "by a\n2\n3\nlast\n");
    assert_eq!(world.column("change list --uncommitted", "author"), ["b"]);
    b.run("hccctl change undo --by b").text();
    assert_eq!([world.read("f"), git(&world, "status --porcelain")], ["by a\n2\n3\nlast\n", ""]);
}

#[test]
fn a_failing_hook_changes_nothing_and_lines_that_a_hook_adds_are_reported() {
    let world = World::ready();
    let [a, b] = two_edits(&world, TEXTS[0]);
    let hook = |script: &str| {
        world.shell(&format!("echo '{script}' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit")).text()
    };
    let state = || world.shell("git status --porcelain; git rev-parse HEAD; ls .git | grep -v objects").text();
    hook("echo the linter says no; exit 1");
    let before = state();
    assert_has(&a.run("hccctl --json commit -m x").error(1, "IO")["message"], "the linter says no");
    assert_eq!(state(), before);

    hook("git add f");
    let made = a.run("hccctl --json commit -m x").data();
    assert_eq!(made["changed_by_hooks"], json!([{"path": "f", "added": 1, "removed": 1}]));
    assert_has(b.read("f"), "was committed during a call by a");
    assert_eq!(git(&world, "status --porcelain"), "");
}

#[test]
fn what_others_have_staged_stays_staged() {
    let world = World::ready();
    let [a, b] = two_edits(&world, TEXTS[0]);
    b.run("echo x > of-b && git add of-b f").text();
    a.run("hccctl commit -m a").text();
    assert_eq!(git(&world, "show --format= --numstat"), "1\t1\tf\n");
    assert_eq!(git(&world, "diff --cached --numstat"), "1\t1\tf\n1\t0\tof-b\n");
}

#[test]
fn changes_that_no_tool_named_are_taken_only_by_path() {
    let world = World::ready();
    let [a, _b] = two_edits(&world, TEXTS[0]);
    a.run("python3 -c \"open('deps.lock', 'w').write('v1')\"").text();
    world.write("notes", "by the person\n");
    assert_eq!(world.ok("change undo --by a --dry-run")["left_out"][0]["path"], "deps.lock");
    assert_eq!(a.run("hccctl --json commit -m x").data()["left_out"], json!(["deps.lock"]));
    a.run("hccctl --json commit -m x f").error(1, "BAD_STATE");
    a.run("hccctl --json commit -m x missing").error(1, "NOT_FOUND");
    a.run("hccctl commit -m x deps.lock notes").text();
    assert_eq!(git(&world, "status --porcelain"), " M f\n");
}

#[test]
fn it_refuses_during_a_merge_and_makes_a_repositorys_first_commit() {
    let world = World::ready();
    let [a, _b] = two_edits(&world, TEXTS[0]);
    world.shell("git rev-parse HEAD > .git/MERGE_HEAD; git init -q ../new; cd ../new; hccctl init").text();
    assert_has(&a.run("hccctl --json commit -m x").error(1, "BAD_STATE")["message"], "a merge is under way");
    let first = world.working_agent("c", "../new");
    first.write("sub/x", "x\n").ran();
    first.run("cd sub && hccctl commit -m first").text();
    assert_eq!([git(&world, "-C ../new show HEAD:sub/x"), git(&world, "-C ../new status --porcelain")], ["x\n", ""]);
}

#[test]
fn a_handoff_and_a_takeover_pass_the_work_on() {
    let world = World::ready();
    let [a, b, c] = ["a", "b", "c"].map(|name| world.working_agent(name, "."));
    world.ok("task create --title t");
    a.run("echo x > early && hccctl commit -m early && hccctl task claim 1").text();
    a.write("for-the-task", "x\n").ran();
    world.write("by-the-person", "x\n");
    assert_eq!(world.column("change list --task 1", "path"), ["for-the-task"]);
    let handoff = a.run("hccctl --json handoff create --summary s --to b").data();
    assert_has(&handoff["changed_files"], "early");
    assert!(!handoff["changed_files"].to_string().contains("person"));
    assert_has(b.run("hccctl commit --dry-run").text(), "for-the-task");

    a.write("later", "x\n").ran();
    c.run("hccctl task takeover 1 --reason stuck --force").text();
    assert_has(c.run("hccctl commit --dry-run").text(), "later");
    assert_eq!(world.ok("change undo --task 1")["files"].as_array().unwrap().len(), 2);
}
