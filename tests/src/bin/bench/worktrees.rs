//! Times the search for merge conflicts among ten large worktrees, and what it adds to the hooks.

use std::time::Instant;

use hcc_tests::{Agent, World};

use crate::{
    processes::race,
    record::{after, before, edit, live_agent, node_with, path, source},
    report::{Report, Target, median, ms_since, quantile},
};

const TREES: usize = 10;
const FILES: usize = 20_000;
/// Each tree has committed this many files of its own, and has changed as many more.
const OWN_FILES: usize = 20;
const CLASHES: usize = 40;

/// Makes a worktree, with an agent that has done some work there.
fn busy_tree(world: &World, number: usize) -> Agent<'_> {
    world.git(&world.repo, &format!("worktree add -q ../tree{number}"));
    let agent = live_agent(world, &format!("agent{number}"), &world.top.join(format!("tree{number}")));
    for file in 0..2 * OWN_FILES {
        agent.write(&path(1000 + number * 2 * OWN_FILES + file), "own work\n").ran();
        if file + 1 == OWN_FILES {
            agent.run("git commit -qam work").text();
        }
    }
    agent
}

/// Returns the milliseconds from a write that clashes until `is_known` holds. The clash is then taken back.
fn clash(first: &Agent, second: &Agent, number: usize, mut is_known: impl FnMut(&str) -> bool) -> f64 {
    let (file, line) = (path(number), format!("item_{number}_50"));
    first.edit(&file, &line, "first").ran();
    let start = Instant::now();
    second.edit(&file, &line, "second").ran();
    while !is_known(&file) {
        assert!(start.elapsed().as_secs() < 60, "the conflict in {file} is never found");
    }
    let elapsed = ms_since(start);
    second.write(&file, &source(number)).ran();
    elapsed
}

pub fn run(report: &mut Report) {
    let (one, ten) = (node_with(FILES), node_with(FILES));
    let alone = live_agent(&one, "editor", &one.repo);
    let agents = Vec::from_iter((1..TREES).map(|number| busy_tree(&ten, number)));
    let among = live_agent(&ten, "editor", &ten.repo);
    assert_eq!(ten.ok("conflicts"), serde_json::json!([]));

    let sides = |run: usize| (&agents[run % agents.len()], &agents[(run + 1) % agents.len()]);
    let is_listed = |file: &str| ten.column("conflicts", "path") == [file];
    let listed = Vec::from_iter((0..CLASHES).map(|run| clash(sides(run).0, sides(run).1, 700 + run, is_listed)));
    let mailed = Vec::from_iter((0..CLASHES).map(|run| {
        let (first, second) = sides(run);
        let inbox = format!("msg inbox --peer agent{}", run % agents.len() + 1);
        clash(first, second, 800 + run, |file| ten.text(&inbox).contains(file))
    }));
    report.figure("from a write until `conflicts` lists it", median(&listed), "ms", Target::AtMost(200.0));
    report.figure("  the slowest of 40", quantile(&listed, 1.0), "ms", Target::AtMost(200.0));
    report.figure("until the other agent has mail, with nobody asking", median(&mailed), "ms", Target::None);

    // Another tree has changed the same files further down, so that each timed edit needs a trial merge.
    (1..600).for_each(|number| ten.write(agents[0].dir.join(path(number)), source(number) + "// more\n"));
    agents[0].bash("true").ran();
    let [before_one, after_one, before_ten, after_ten] = race([
        before(&alone, |number| edit(&alone, number)),
        after(&one, &alone),
        before(&among, |number| edit(&among, number)),
        after(&ten, &among),
    ]);
    for (name, ten, one) in [("before", &before_ten, &before_one), ("after", &after_ten, &after_one)] {
        let name = format!("hook {name} an edit, {:.2} ms", median(ten));
        report.ratio(&name, "× with one tree", ten, one, Target::AtMost(1.25));
    }
    report.figure("daemon's most memory with ten trees", ten.process().mebibytes("VmHWM"), "MiB", Target::None);
}
