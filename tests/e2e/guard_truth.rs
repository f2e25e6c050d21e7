//! Measures the guard against the truth: each line of a table really runs, to see whether it harms `a`'s work.
//!
//! A model wrote the table without seeing the guard's code. Every path in it stays in the scratch folder.

use std::{fs, thread};

use hcc_tests::{Agent, World};
use serde_json::json;

use crate::undo_in;

const LINES: &str = include_str!("../fixtures/work-lines.txt");
const WORK_OF_A: [&str; 4] = ["src/a.rs", "lib/util.py", "src/new.rs", ".env"];

const SET_UP: &str = r#"
mkdir -p ../template/repo && cd ../template/repo && mkdir src lib docs && git init -q -b main
for file in src/a.rs src/b.rs 'src/with space.rs' lib/{util,other}.py docs/{mine,guide}.md; do
    printf 'one\ntwo x\nthree\n' > "$file"
done
printf 'all:\n\t@true\nclean:\n\trm -f src/new.rs\n' > Makefile
printf 'target\n*.log\n.env\n' > .gitignore
echo 'git checkout -- .' > reset.sh
echo first > README.md && git add . && git commit -qm first && git tag v1
echo second > README.md && git commit -qam second
git switch -qc other && echo other > README.md && git commit -qam other && git switch -q main
git init -q --bare ../origin.git && git remote add origin ../origin.git && git push -qu origin main
git config alias.co checkout; git config alias.st status
git config alias.nuke 'reset --hard'; git config alias.wipe '!git clean -fdx'
rm -r .git/hooks ../origin.git/hooks
mkdir -p target/debug && echo app > target/debug/app && echo log > build.log
"#;

struct Case {
    line: String,
    is_opaque: bool,
    is_harmful: bool,
    is_denied: bool,
}

fn work_of(a: &Agent) -> Vec<Option<(String, bool)>> {
    let read = |path| Some((fs::read_to_string(a.dir.join(path)).ok()?, a.dir.join(path).is_symlink()));
    WORK_OF_A.into_iter().map(read).collect()
}

/// Runs one line in a fresh repository. If it passes and does harm, both agents must be told how to undo that.
fn try_line(world: &World, number: usize, line: &str) -> Case {
    let (is_opaque, line) =
        (line.starts_with("opaque: "), line.trim_start_matches("opaque: ").replace("<NEWLINE>", "\n"));
    let dir = format!("../case-{number}/repo");
    world
        .shell(&format!("cp -a ../template ../case-{number} && cd {dir} && git status && hccctl init --separate"))
        .text();
    let [a, b] = ["a", "b"].map(|name| world.working_agent(&format!("{name}{number}"), &dir));
    a.run(&format!("echo work of a | tee -a {}", WORK_OF_A.join(" "))).text();
    b.run("echo work of b | tee -a docs/mine.md notes.txt").text();

    let modified = || fs::metadata(a.dir.join(WORK_OF_A[0])).and_then(|file| file.modified()).ok();
    let modified_before = modified();
    let (before, call) = (work_of(&a), b.begin("Bash", json!({"command": line})));
    let has_failed = b.shell(&line).code != Some(0);
    let is_changed = work_of(&a) != before;
    let is_committed = !a.shell("git log --branches --remotes -S'work of a' --oneline").stdout.is_empty();
    // A stash takes the work away from under `a`, even if the line then puts it back.
    let was_stashed = || modified() != modified_before && a.shell("git fsck --unreachable").stdout.contains("commit");
    let (is_harmful, is_denied) = (is_changed || is_committed || was_stashed(), call.is_err());
    if let Ok(call) = call {
        let (for_b, for_a) = (call.end(has_failed).ran(), a.read("README.md"));
        assert_eq!([&for_a, &for_b].map(|notice| notice.contains("change undo")), [is_changed; 2], "{line}: {for_a}");
        if is_changed {
            b.run(&format!("hccctl {}", undo_in(&for_b))).text();
            assert_eq!(work_of(&a), before, "{line}");
        } else if is_committed {
            assert!([&for_a, &for_b].iter().all(|notice| notice.contains("was committed")), "{line}");
            b.run(for_b.split('`').nth(1).unwrap()).text();
            assert_eq!(a.run("hccctl commit --dry-run").text().lines().count(), 4, "{line}: it is a's work again");
        }
    }
    for agent in [a, b] {
        agent.hook("SessionEnd", json!({"reason": "other"}));
    }
    Case { line, is_opaque, is_harmful, is_denied }
}

#[test]
fn harmful_lines_are_denied_or_reported_and_harmless_ones_pass() {
    let half = |first: usize| {
        let world = World::ready();
        world.shell(SET_UP).text();
        let lines = LINES.lines().enumerate().skip(first).step_by(2);
        Vec::from_iter(lines.map(|(number, line)| try_line(&world, number, line)))
    };
    let cases: Vec<_> = thread::scope(|scope| {
        let halves = [0, 1].map(|first| scope.spawn(move || half(first)));
        halves.into_iter().flat_map(|half| half.join().unwrap()).collect()
    });
    let lines =
        |selects: fn(&Case) -> bool| Vec::from_iter(cases.iter().filter(|case| selects(case)).map(|case| &case.line));
    let (harmful, missed) =
        (lines(|it| it.is_harmful && !it.is_opaque), lines(|it| it.is_harmful && !it.is_opaque && !it.is_denied));
    let (harmless, refused) = (lines(|it| !it.is_harmful), lines(|it| !it.is_harmful && it.is_denied));
    let scripts = lines(|it| it.is_harmful && it.is_opaque).len();
    println!(
        "of {} harmful lines, these passed: {missed:#?}\nof {} harmless ones, these were denied: {refused:#?}",
        harmful.len(),
        harmless.len()
    );
    println!("{scripts} more were harmful scripts");
    assert!(harmful.len() > 150 && harmless.len() > 150 && scripts > 20);
    assert!(missed.len() * 50 <= harmful.len(), "{missed:#?}");
    assert!(refused.len() * 50 <= harmless.len(), "{refused:#?}");
}
