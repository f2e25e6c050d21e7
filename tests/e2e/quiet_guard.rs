//! The guard must not nag: an agent that is refused for nothing learns to go around it.

use std::{sync::Mutex, thread};

use hcc_tests::{Agent, World};
use serde_json::json;

const SWEEPING: [&str; 9] = [
    "git add -A && git commit -m all",
    "git stash -u",
    "git reset --hard && git clean -fdx",
    "git checkout -- . && rm -rf src",
    "echo new > src/a.rs && git commit -a --amend -m x",
    "git switch -c topic && git stash -u && git stash drop",
    "git reset --hard HEAD~1",
    "find . -name '*.rs' -delete",
    "git pull --autostash",
];

#[test]
fn no_call_is_refused_twice_to_an_agent_alone_or_over_finished_work() {
    for other in ["the person", "idle", "exited"] {
        let world = World::ready();
        let agent = world.working_agent("agent", ".");
        for (number, line) in SWEEPING.into_iter().enumerate() {
            world.commit_files(&[("src/a.rs", &format!("{number}\n"))]);
            let work = &format!(
                "echo more >> src/a.rs; echo {number} > made; git add made; git commit -qm x made; echo new > src/new.rs"
            );
            if other == "the person" {
                world.shell(work).text();
            } else {
                let finished = world.working_agent(&format!("other-{number}"), ".");
                (0..2).find(|_| finished.bash(work).denial.is_none()).unwrap();
                finished.hook(if other == "idle" { "Stop" } else { "SessionEnd" }, json!({}));
            }
            if agent.bash(line).denial.is_some() {
                assert_eq!(agent.bash(line).denial, None, "{line}, after {other}");
            }
            agent.context("Stop");
        }
    }
}

#[test]
fn an_agent_alone_is_not_refused_over_its_own_work() {
    let world = World::ready();
    let agent = world.working_agent("agent", ".");
    for (number, line) in SWEEPING.into_iter().enumerate() {
        agent.bash(&format!("mkdir -p src; echo {number} > src/a.rs; git add -A; git commit -m x")).ran();
        agent.edit("src/a.rs", "\n", "\nmore\n").ran();
        agent.write(&format!("src/new{number}.rs"), "new\n").ran();
        assert_eq!(agent.bash(line).ran(), "", "{line}");
    }
}

/// One agent's rounds of work on its own file of a Cargo workspace. Returns all that it was told.
fn develop(agent: &Agent, name: &str, turns: &Mutex<()>) -> String {
    let (file, mut told) = (format!("{name}/src/lib.rs"), String::new());
    for round in 1..=3 {
        let function = format!("pub fn round_{round}( )->u32{{ {round}+1 }}\n// end");
        // A formatter that reads a file just before its edit would really overwrite that edit.
        told += &turns.lock().map(|_turn| agent.edit(&file, "// end", &function)).unwrap().ran();
        told +=
            &agent.edit(&format!("{name}/Cargo.toml"), &format!("0.{}.0", round - 1), &format!("0.{round}.0")).ran();
        for line in ["cargo check --offline --quiet 2>&1 | tail", "cargo fmt", "git status --short && git diff --stat"]
        {
            let _turn = (line == "cargo fmt").then(|| turns.lock().unwrap());
            told += &agent.bash(line).ran();
        }
        // One way of committing is refused, with a way that works.
        if let Some(denial) = agent.bash("git commit -qam sweep").denial {
            assert!(denial.contains("hccctl commit"), "{denial}");
            let committed = agent.run("hccctl commit -m mine");
            assert!(
                committed.code == Some(0) || committed.stderr.contains("no uncommitted work"),
                "{committed:?}\n{}",
                agent.shell("hccctl change list").stdout
            );
        }
        // git fails if another command holds its index.
        let _turn = turns.lock().unwrap();
        told += &agent.bash("hccctl commit -m lock Cargo.lock; git pull --rebase --quiet").ran();
    }
    told
}

#[test]
fn three_agents_that_build_format_commit_and_rebase_a_cargo_project_get_no_notice() {
    let (world, names) = (World::ready(), ["one", "two", "three"]);
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap();
    world.stand_in("cargo", &format!("PATH={}:$PATH exec cargo \"$@\"", toolchain.display()));
    for name in names {
        world.write(
            format!("{name}/Cargo.toml"),
            format!("[package]\nname = '{name}'\nversion = '0.0.0'\nedition = '2021'\n"),
        );
        world.write(format!("{name}/src/lib.rs"), "// end\n");
    }
    world.write("Cargo.toml", format!("[workspace]\nresolver = '2'\nmembers = {names:?}\n"));
    world.shell("cargo generate-lockfile --offline").text();
    world.commit_files(&[(".gitignore", "target\n")]);
    let upstream =
        "git clone -q . ../upstream; git remote add origin ../upstream; git fetch -q; git branch -qu origin/main
                    cd ../upstream; echo new > NEWS; git add NEWS; git commit -qm upstream";
    world.shell(upstream).text();

    let (agents, turns) = (names.map(|name| (world.working_agent(name, "."), name)), Mutex::new(()));
    let told = thread::scope(|scope| {
        agents.each_ref().map(|(agent, name)| scope.spawn(|| develop(agent, name, &turns))).map(|it| it.join().unwrap())
    });
    for (agent, _) in &agents {
        agent.bash("hccctl commit -m last .").ran();
    }
    agents[0].0.run("git pull --rebase").text();
    let mail = agents.iter().map(|(agent, _)| agent.read("Cargo.toml"));
    assert_eq!(Vec::from_iter(told.into_iter().chain(mail).filter(|text| text.contains("change undo"))), [""; 0]);
    assert_eq!(world.read("NEWS"), "new\n");
    for name in names {
        assert_eq!(
            world.shell(&format!("git show HEAD:{name}/src/lib.rs | grep -c '^pub fn round_.() -> u32'")).text(),
            "3\n"
        );
    }
}
