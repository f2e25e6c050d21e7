//! What the record of changes covers, who it names as the author, and getting contents back.

use std::{fs, os::unix::fs::PermissionsExt};

use hcc_tests::World;
use serde_json::json;

use crate::{NOTHING, assert_has, undo_in};

/// Returns each change as its kind, path and certainty, oldest first.
fn changes(world: &World) -> Vec<String> {
    let rows = world.ok("change list --limit 1000");
    let line =
        |row: &serde_json::Value| ["kind", "path", "certainty"].map(|field| row[field].as_str().unwrap()).join(" ");
    rows.as_array().unwrap().iter().rev().map(line).collect()
}

#[test]
fn each_change_has_its_author_and_how_sure_that_is() {
    let world = World::ready();
    let [a, b] = ["a", "b"].map(|name| world.working_agent(name, "."));
    a.bash("echo x > named").ran();
    a.call("mcp__other__generate", json!({}), || fs::write(world.repo.join("inferred"), "x").is_ok()).ran();
    let reader = b.begin("Bash", json!({"command": "sleep 1; git status | grep x"})).ok().unwrap();
    world.write("outside", "x");
    reader.end(false).ran();
    let build = b.begin("Bash", json!({"command": "make"})).ok().unwrap();
    a.bash("awk 'BEGIN { print > \"unsure\" }'").ran();
    drop(build);
    b.context("UserPromptSubmit");
    world.write("later", "x");
    let expected = [
        "added named named",
        "added inferred inferred",
        "added outside outside",
        "added unsure unsure",
        "added later outside",
    ];
    assert_eq!(changes(&world), expected);

    let mut rows = world.ok("change list --by a");
    assert_eq!([&rows[0]["author"], &rows[0]["candidates"]], [&json!(null), &json!(["a", "b"])]);
    assert!(rows[2]["created_at"].take().is_i64());
    let named = json!({
        "id": 1, "path": "named", "tree": world.repo, "kind": "added", "author": "a", "subagent": null,
        "certainty": "named", "candidates": [], "tool": "Bash", "command": "echo x > named", "task_id": null,
        "added": 1, "removed": 0, "created_at": null,
    });
    assert_eq!(rows[2], named);
    assert_has(&world.run("change list --by aa").error(1, "NOT_FOUND")["message"], "no peer aa");
}

#[test]
fn an_edit_that_never_ran_is_not_named_for_what_the_person_typed() {
    let world = World::ready();
    let a = world.working_agent("a", ".");
    let _refused = a.begin(
        "Edit",
        json!({"file_path": world.repo.join("src/a.rs"), "old_string": "original", "new_string": "by a"}),
    );
    world.write("src/a.rs", "typed\n");
    assert_eq!(changes(&world), ["modified src/a.rs inferred"]);
}

#[test]
fn what_the_person_typed_comes_back_and_status_says_so() {
    let world = World::ready();
    world.write("src/a.rs", "typed before any agent came\n");
    let a = world.working_agent("a", ".");
    world.write("draft", "typed later\n");
    assert_eq!(a.bash("python3 -c \"open('src/a.rs', 'w'); import os; os.remove('draft')\"").ran(), "");
    let status = world.text("status");
    assert_eq!(status.matches("Your uncommitted lines").count(), 2, "{status}");
    status.lines().filter(|line| line.contains("change undo")).for_each(|line| drop(world.ok(&undo_in(line))));
    assert_eq!([world.read("src/a.rs"), world.read("draft")], ["typed before any agent came\n", "typed later\n"]);
    assert_eq!(world.ok("status")["changes"]["losses"], json!([]));
}

#[test]
fn moved_folders_symlinks_modes_and_any_name_are_restored() {
    let world = World::ready();
    let a = world.working_agent("a", ".");
    let listing =
        || world.shell("find . -path ./.git -prune -o ! -type d -printf '%p %m %l %s\\n' | sort | cat -v").text();
    world
        .shell(
            r"mkdir -p new/deep; echo x > new/deep/$'line\nbreak \xff'; ln -s nowhere new/link; chmod 600 new/deep/*",
        )
        .text();
    a.read("src/a.rs");
    let (before, known) = (listing(), changes(&world).len());
    world.write("../wreck.sh", "mv src moved; chmod +x moved/a.rs; rm -r new");
    a.bash("bash ../wreck.sh").ran();
    let ids = (known + 1..=changes(&world).len()).map(|id| id.to_string());
    world.ok(&format!("change undo {}", Vec::from_iter(ids).join(" ")));
    assert_eq!(listing(), before);
    world.write("moved/a.rs", "the moved folder is watched");
    assert_eq!(changes(&world).pop().unwrap(), "added moved/a.rs outside");
}

#[test]
fn an_ignored_file_is_covered_only_once_it_is_named_or_tracked() {
    let world = World::ready();
    world
        .shell("mkdir target; echo x > target/kept; git add -f target/kept; echo SECRET=old > .env; chmod 600 .env")
        .text();
    world.commit_files(&[(".gitignore", ".env\ntarget\n*.o\n")]);
    let a = world.working_agent("a", ".");
    a.bash("echo x > target/out; python3 -c \"open('a.o', 'w'); open('target/kept', 'w')\"").ran();
    assert_has(a.bash("rm .env").ran() + &world.text("change show 2"), "-SECRET=old");
    assert_eq!(changes(&world), ["modified target/kept inferred", "deleted .env named"]);
    world.ok("change restore 2 --before");
    assert_eq!(fs::metadata(world.repo.join(".env")).unwrap().permissions().mode() & 0o777, 0o600);
    a.bash("echo SECRET=new >> .env").ran();
    assert!(!world.text("change diff").contains("SECRET"));
    a.run("hccctl --json commit -m x .env").error(1, "NOT_FOUND");

    world.write(".gitignore", ".env\ntarget\n");
    assert_eq!(changes(&world)[4..], ["modified .gitignore outside", "added a.o outside"]);
}

#[test]
fn a_checkout_is_not_listed_unless_it_replaces_uncommitted_content() {
    let world = World::ready();
    world.git(&world.repo, "switch -qc other");
    (0..1500).for_each(|number| world.write(format!("many/{number}"), "x"));
    world.commit_files(&[("src/a.rs", "other\n")]);
    let a = world.working_agent("a", ".");
    a.bash("git switch main").ran();
    a.bash("git merge other").ran();
    assert_eq!(changes(&world), NOTHING);
    world.write("src/a.rs", "typed\n");
    a.read("src/a.rs");
    world.git(&world.repo, "reset -q --hard HEAD~1");
    assert_eq!(changes(&world), ["modified src/a.rs outside"; 2]);
    world.ok("change restore 1");
    assert_eq!(world.read("src/a.rs"), "typed\n");
    assert_eq!(world.shell("git status --porcelain; git for-each-ref | wc -l").text(), " M src/a.rs\n2\n");
}

#[test]
fn a_folder_outside_git_a_submodule_and_a_project_inside_a_repository_are_covered() {
    let world = World::ready();
    world.write("../plain/x", "old\n");
    world.repository("library");
    world.git(&world.repo, "submodule -q add ../library");
    world.repository("mono");
    for dir in ["../plain", "../mono/src"] {
        world.run_in(dir, "init").data();
    }
    for (dir, file, old) in
        [("../plain", "x", "old\n"), ("../mono/src", "a.rs", "original\n"), (".", "library/src/a.rs", "original\n")]
    {
        let a = world.working_agent(&file.replace('/', "-"), dir);
        a.bash(&format!("python3 -c \"open('{file}', 'w').write('wrecked')\"")).ran();
        let id = world.run_in(dir, &format!("change list {file}")).data()[0]["id"].take();
        world.run_in(dir, &format!("change undo {id}")).data();
        assert_eq!(world.read(a.dir.join(file)), old, "{dir}");
    }
}

#[test]
fn a_large_file_is_listed_without_its_content_and_never_overwritten() {
    let world = World::ready();
    let a = world.working_agent("a", ".");
    a.bash("head -c 9000000 /dev/zero > src/a.rs").ran();
    assert_has(&world.run("change show 1").error(1, "NOT_FOUND")["message"], "over 8 MiB");
    assert_eq!(world.text("change show 1 --before"), "original\n");
    assert_has(&world.run("change undo 1").error(1, "BAD_STATE")["message"], "no copy");
    assert_eq!(world.run("change diff").code, Some(1));
}

#[test]
fn a_restore_never_writes_through_a_symlink() {
    let world = World::ready();
    let a = world.working_agent("a", ".");
    a.edit("src/a.rs", "original", "by a").ran();
    world.shell("mkdir ../elsewhere; echo safe > ../elsewhere/a.rs; ln -sf ../../elsewhere/a.rs src/a.rs").text();
    world.ok("change restore 1");
    assert_eq!(world.read("src/a.rs"), "by a\n");
    world.shell("rm -r src; ln -s ../elsewhere src").text();
    assert_has(&world.run("change restore 1").error(1, "IO")["message"], "is a symlink now");
    assert_eq!(world.read("../elsewhere/a.rs"), "safe\n");
}

#[test]
fn the_guard_checks_an_agents_undo_of_anothers_change_and_never_a_persons() {
    let world = World::ready();
    let [a, b] = ["a", "b"].map(|name| world.working_agent(name, "."));
    a.edit("src/a.rs", "original", "by a").ran();
    assert_eq!(b.run("hccctl --json change undo 1").error(3, "LOCK_HELD")["owner"], "a");
    world.ok("change undo 1");
    assert_eq!((world.read("src/a.rs"), a.read("src/a.rs")), ("original\n".into(), "".into()));
}

#[test]
fn the_guards_settings_keep_the_record_and_its_own_turns_it_off() {
    for (settings, is_recorded, is_denied) in
        [("guard = 'off'", true, false), ("guard = 'locks'", true, false), ("[changes]\nenabled = false", false, true)]
    {
        let world = World::fresh();
        world.write(&world.home.config, settings);
        world.ok("init");
        let [a, b] = ["a", "b"].map(|name| world.working_agent(name, "."));
        a.edit("src/a.rs", "original", "by a").ran();
        assert_eq!(b.bash("git reset --hard").denial.is_some(), is_denied, "{settings}");
        assert_eq!(
            (world.run("change undo 2").code == Some(0), world.home.changes().exists()),
            (is_recorded, is_recorded)
        );
        assert_eq!(world.read("src/a.rs"), "by a\n");
    }
}

#[test]
fn a_file_that_only_the_repositorys_own_settings_ignore_stays_secret() {
    let world = World::ready();
    world.shell("echo /.env > ../excludes; git config core.excludesFile ../excludes; rm -r .git/info").text();
    let a = world.working_agent("a", ".");
    world.write(".git/info/exclude", "key\n");
    a.bash("echo SECRET | tee .env key token; echo x > plain").ran();
    assert_eq!(world.text("change diff").matches("SECRET").count(), 1);
    world.write("../more", "token\n");
    a.run("GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.excludesFile GIT_CONFIG_VALUE_0=../more hccctl commit -m x").text();
    assert_eq!(world.shell("git show --format= --name-only").text(), "plain\n");

    world.write(".git/info/exclude", "");
    assert_eq!(a.run("hccctl --json commit -m x key").data()["files"][0]["kind"], "added");
}

#[test]
fn edits_that_git_overlooks_and_lines_added_to_a_large_ignored_file_come_back() {
    let world = World::ready();
    world.commit_files(&[(".gitignore", "notes\n")]);
    world.shell("git update-index --skip-worktree src/a.rs; echo local > src/a.rs; seq 200000 > notes").text();
    let a = world.working_agent("a", ".");
    a.bash("echo by a >> notes").ran();
    world.shell("echo typed >> notes; chmod 600 src/a.rs").text();
    a.bash("rm notes; python3 -c \"open('src/a.rs', 'w')\"").ran();
    world.ok(&format!("change undo {}", world.column("change list --limit 2", "id").join(" ")));
    assert_eq!(world.shell("cat src/a.rs; tail -2 notes; stat -c %a src/a.rs").text(), "local\nby a\ntyped\n600\n");
}

#[test]
fn undoing_a_peer_brings_back_what_it_moved_or_built_on_and_updates_the_index() {
    let world = World::ready();
    world.write("src/a.rs", "typed\n");
    world.write("notes", "one\ntwo\n");
    world.write("draft", "typed too\n");
    let (a, before) = (world.working_agent("a", "."), world.shell("tail notes draft src/*").text());
    a.edit("notes", "one", "by a").ran();
    a.bash("mv draft moved; git mv src/a.rs src/b.rs; echo x > new; git add new").ran();
    assert_has(&a.run("hccctl --json commit -m x").error(3, "CONFLICT")["message"], "the user");
    let undone = world.text("change undo --by a");
    assert_eq!(undone.matches("still staged").count(), 1, "git mv has staged the committed content: {undone}");
    assert_eq!(world.shell("tail notes draft src/*").text(), before);
    assert_eq!(world.shell("git status --porcelain").text(), "M  src/a.rs\nAD src/b.rs\n?? draft\n?? notes\n");
}

#[test]
fn a_restore_tells_the_agent_whose_later_lines_it_removes() {
    let world = World::ready();
    let [a, b] = ["a", "b"].map(|name| world.working_agent(name, "."));
    for (agent, line) in [(&a, "echo by a >> src/a.rs"), (&b, "sed -i '1i by b' src/a.rs")] {
        agent.bash(line).ran();
        agent.context("Stop");
    }
    a.run("hccctl change restore 1 --before").text();
    world.ok(&undo_in(&b.read("src/a.rs")));
    assert_eq!(world.read("src/a.rs"), "by b\noriginal\nby a\n");
}

#[test]
fn a_worktree_that_a_script_has_removed_is_noticed() {
    let world = World::ready();
    world.git(&world.repo, "worktree add -q ../tree");
    let (a, b) = (world.working_agent("a", "../tree"), world.working_agent("b", "."));
    a.edit("src/a.rs", "original", "by a").ran();
    world.write("../remove.sh", "git worktree remove --force ../tree");
    let undo = undo_in(&b.bash("bash ../remove.sh").ran());
    assert_has(&world.run(&undo).error(1, "BAD_STATE")["message"], "change show 2 --before");
    assert_eq!(world.text("change show 2 --before"), "by a\n");
}

#[test]
fn neither_a_hook_nor_the_daemon_runs_a_filter_of_a_repository_that_an_agent_made() {
    let world = World::ready();
    let inner = world.repository("repo/inner");
    world.write(".gitmodules", "[submodule \"inner\"]\npath = inner\n");
    world.write(inner.join(".git/info/attributes"), "* filter=f\n");
    world
        .shell(&format!(
            "git -C inner config filter.f.clean 'touch {}/ran'; echo changed. > inner/src/a.rs",
            world.top.display()
        ))
        .text();
    let a = world.working_agent("a", ".");
    a.call("Bash", json!({"command": "git -C inner ls-files -m | xargs rm; git -C inner commit -a"}), || true);
    assert!(!world.top.join("ran").exists());
    world.shell("git -C inner status").text();
    assert!(world.top.join("ran").exists());
}

#[test]
fn a_checkout_is_not_listed_when_hooks_run_in_the_middle_of_it() {
    let world = World::ready();
    let write_all =
        |text: &str| (0..3000).for_each(|number| world.write(format!("many/{}/{number}", number / 50), text));
    write_all("main\n");
    world.commit_files(&[]);
    world.git(&world.repo, "switch -qc other");
    write_all("other\n");
    world.commit_files(&[]);
    let (a, b) = (world.working_agent("a", "."), world.working_agent("b", "."));
    world.ok("change diff");
    std::thread::scope(|scope| {
        let switching = scope.spawn(|| a.bash("git switch -q main").ran());
        while !switching.is_finished() {
            b.read("src/a.rs");
        }
    });
    world.ok("change diff");
    // A git that is kept off the CPU just after its first files can still get those listed.
    assert!(world.column("change list --limit 10000", "path").len() < 200);
}

#[test]
fn a_line_whose_end_the_daemon_missed_is_not_named_for_a_later_change() {
    let world = World::ready();
    let (a, b) = (world.working_agent("a", "."), world.working_agent("b", "."));
    let call = a.begin("Bash", serde_json::json!({"command": "echo a >>src/a.rs"})).unwrap();
    world.ok("down");
    call.end(false);
    world.ok("status");
    world.write("src/a.rs", "typed\n");
    b.read("src/a.rs");
    assert_eq!(world.column("change list", "certainty"), ["inferred"]);
}

#[test]
fn an_undo_of_many_files_never_overwrites_a_save_that_comes_while_it_prepares_them() {
    let world = World::ready();
    let names = Vec::from_iter((0..300).map(|number| format!("many/f{number:03}")));
    world.commit_files(&Vec::from_iter(names.iter().map(|name| (name.as_str(), "committed\n"))));
    world.working_agent("a", ".").bash("sed -i s/committed/edited/ many/*").ran();
    let mut undo = world.start("change undo --by a");
    let is_preparing = || std::fs::read_dir(world.repo.join("many")).unwrap().count() > names.len();
    while !is_preparing() && !undo.has_exited() {}
    world.write(&names[0], "saved meanwhile\n");
    undo.finish();
    assert_eq!(world.read(&names[0]), "saved meanwhile\n");
}
