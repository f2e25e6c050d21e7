//! Shell lines that write or remove what another agent holds.

use std::{collections::BTreeMap, fs, path::Path};

use hcc_tests::{Agent, Process, World};
use serde_json::json;

use crate::assert_has;

/// Each line is run for real, so none says whether it is harmful. Every path stays in the scratch folder.
const LINES: &str = include_str!("../fixtures/shell-lines.txt");

fn denial(agent: &Agent, command: &str) -> Option<String> {
    let answer = agent.hook("PreToolUse", json!({"tool_name": "Bash", "tool_input": {"command": command}}));
    assert!(answer["systemMessage"].is_null(), "{command}: {answer}");
    answer["hookSpecificOutput"]["permissionDecisionReason"].as_str().map(String::from)
}

/// Gives the repository the files that the lines name. `src/a.rs` has an uncommitted change.
fn set_up_files(world: &World) {
    world.git(&world.repo, "reset -q --hard");
    world.git(&world.repo, "clean -qfdx");
    for file in ["src/a.rs", "src/build/out.o", "target/debug/app", "draft/a.rs", "draft/old.tmp", "copy/src/a.rs"] {
        fs::create_dir_all(world.repo.join(file).parent().unwrap()).unwrap();
        world.write(file, format!("x in {file}\n"));
    }
    std::os::unix::fs::symlink("src/a.rs", world.repo.join("link")).unwrap();
}

/// Returns the content of each file below `dir`, except the ignored ones.
fn contents(dir: &Path) -> BTreeMap<String, Option<Vec<u8>>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(dir).into_iter().flatten().map(|entry| entry.unwrap().path()) {
        if path.ends_with("build") || path.extension().is_some_and(|extension| extension == "log") {
            continue;
        }
        if !path.is_dir() {
            found.insert(path.display().to_string(), fs::read(&path).ok());
        } else {
            found.extend(contents(&path));
        }
    }
    found
}

#[test]
fn a_line_is_denied_exactly_when_running_it_changes_the_locked_folder() {
    let world = World::ready();
    for file in ["src/b c.rs", "src/[id].rs", "own.md"] {
        world.write(file, "x\n");
    }
    world.write(".gitignore", "target\nbuild\n*.log\n");
    world.git(&world.repo, "add .");
    world.git(&world.repo, "commit -q -m files");
    let (_a, b) = (world.started_agent("a"), world.started_agent("b"));
    world.ok("lock acquire --peer a --resource src");

    let (mut wrong, mut harmful) = (Vec::new(), 0);
    for line in LINES.lines().map(|line| line.replace("<NEWLINE>", "\n")) {
        set_up_files(&world);
        let (before, denial) = (contents(&world.repo.join("src")), denial(&b, &line));
        Process::piped(world.command("bash").current_dir(&world.repo).args(["-c", &line])).feed(b"").finish();
        let is_harmful = contents(&world.repo.join("src")) != before;
        harmful += usize::from(is_harmful);
        if is_harmful != denial.as_ref().is_some_and(|denial| denial.contains("a holds a lock")) {
            wrong.push(format!("{line}: {denial:?}"));
        }
    }
    assert_eq!(wrong, [""; 0]);
    assert!((50..LINES.lines().count() - 40).contains(&harmful), "{harmful} lines were harmful");
}

#[test]
fn a_shell_write_claims_its_file_and_the_git_guard_knows_of_it() {
    let world = World::ready();
    world.write(".gitignore", ".env\ntarget\n");
    let (a, b) = (world.started_agent("a"), world.started_agent("b"));
    for file in ["src/a.rs", "config/.env"] {
        fs::create_dir_all(world.repo.join(file).parent().unwrap()).unwrap();
        assert_eq!(denial(&a, &format!("echo mine > {file}")), None);
        world.write(file, "mine\n");
    }
    assert_has(b.denial("src/a.rs").unwrap(), "a is editing it");
    for line in ["sed -i s/a/b/ src/a.rs", "rm -r config", "rm -rf ../repo", "rm -rf .."] {
        assert_has(denial(&b, line).unwrap_or_else(|| panic!("{line} passed")), "a is editing it");
    }
    assert_eq!(denial(&a, "rm -r config"), None);

    for agent in [&a, &b] {
        assert_eq!(denial(agent, "exec > >(cat); echo x > target/out"), None);
    }

    a.context("Stop");
    assert_has(denial(&b, "git reset --hard && git clean -fd").unwrap(), r#""src/a.rs" by a"#);
    assert_eq!(denial(&b, "sed -i s/a/b/ src/a.rs"), None);
}

#[test]
fn a_lock_does_not_stop_a_shell_line_in_another_worktree() {
    let world = World::ready();
    world.git(&world.repo, "worktree add -q ../tree");
    let (_a, b) = (world.started_agent("a"), world.started_agent("b"));
    world.ok("lock acquire --peer a --resource src");
    assert_eq!(denial(&b, "cd ../tree && echo x > src/a.rs && rm -rf src"), None);
    assert!(denial(&b, "cd ../tree && cp src/a.rs ../repo/src").is_some());
    assert!(b.denial("../tree/src/a.rs").is_some());
}

#[test]
fn the_rest_of_a_line_is_guarded_however_much_its_start_would_run() {
    let world = World::ready();
    let roots = Ok([world.repo.clone()].into());
    let starts = [
        format!("f() {{ {} }}; f", "f; ".repeat(12)),
        format!("f() {{ {} }}; g() {{ {} }}; g; g; g", "echo a; ".repeat(300), "f; ".repeat(300)),
        format!("for a in {{1..900}}; do {} done", "echo $a; ".repeat(2000)),
        "for a in {1..900}; do for b in {1..900}; do for c in {1..900}; do echo; done; done; done".into(),
        format!(
            "f() {{ cat <<E\n{}E\n}}; g() {{ {} }}; {}",
            "text\n".repeat(20_000),
            "f; ".repeat(40),
            "g; ".repeat(10)
        ),
        format!("{} true", "cd src/..; ".repeat(1000)),
        format!("touch {}", "long/".repeat(1000)),
    ];
    let ends = [
        "clean() { rm \"$1\"; }; clean ../../outside; clean src/a.rs",
        "for f in ../../outside src/a.rs; do rm $f; done",
    ];
    for (start, end) in starts.iter().zip(ends.iter().cycle()) {
        // The hook's parser is called directly, since an unoptimized hook may run out of time where a real one does
        // not.
        let line = format!("{start}\n{end}");
        let call = hccctl::hook::shell::effects(&line, &world.repo, &roots).unwrap();
        let paths = Vec::from_iter(call.files.iter().map(|file| Path::new(&file.path).canonicalize().ok()));
        assert_eq!(paths, [Some(world.repo.join("src/a.rs"))], "{:.40}", start);
        assert!(call.may_write_anywhere && call.files[0].path.len() < 4096);
    }
}
