//! Times the hooks that keep the record of changes, in a small and a large tree, beside cc-safety-net and jj.

use std::{path::Path, process::Command, thread, time::Instant};

use hcc_tests::{Agent, Node, Process, World};
use serde_json::{Value, json};

use crate::{
    processes::{Case, RUNS, race},
    report::{Report, Target, median, ms_since, quantile},
    usage::ticks,
};

const FILES_PER_FOLDER: usize = 50;
const SWITCHED_FILES: usize = 20_000;
const BUILT_FILES: usize = 100_000;
/// How often each of the slow rivals is run.
const RIVALS_RUNS: usize = 25;
/// A hook gives up after this many milliseconds.
const HOOK_MS: f64 = 850.0;

pub fn path(number: usize) -> String {
    format!("tree/{}/{}/{number}.rs", number / FILES_PER_FOLDER / 40, number / FILES_PER_FOLDER)
}

/// Returns about 4 kB of code.
pub fn source(number: usize) -> String {
    (0..100).map(|line| format!("pub fn item_{number}_{line}() -> usize {{ {} }}\n", number * line)).collect()
}

/// Returns a node whose project has this many committed files. The first thousand, which get edited, are full size.
pub fn node_with(files: usize) -> Node {
    let node = Node::with_clone();
    (0..files)
        .for_each(|number| node.write(path(number), if number < 1000 { source(number) } else { number.to_string() }));
    node.git(&node.repo, "config gc.auto 0");
    node.commit_files(&[(".gitignore", "target\n.jj\n")]);
    node
}

pub fn live_agent<'w>(world: &'w World, name: &str, dir: &Path) -> Agent<'w> {
    let mut agent = world.agent(name);
    agent.dir = dir.into();
    agent.variables.push(("CLAUDE_PID", std::process::id().to_string()));
    agent.context("SessionStart");
    world.run_in(dir, "change diff").data();
    agent
}

pub fn edit(agent: &Agent, number: usize) -> Value {
    let input =
        json!({"file_path": agent.dir.join(path(number)), "old_string": "pub fn", "new_string": "pub const fn"});
    json!({"tool_name": "Edit", "tool_input": input, "tool_use_id": format!("edit-{number}")})
}

fn shell(number: usize) -> Value {
    let line = format!("cd tree && sed -i s/pub/priv/ ../{} && cargo test 2>&1 | tail", path(number));
    json!({"tool_name": "Bash", "tool_input": {"command": line}, "tool_use_id": format!("shell-{number}")})
}

/// Times the hook before a call. The previous call is ended first.
pub fn before<'a>(agent: &'a Agent, call: impl Fn(usize) -> Value + 'a) -> Case<'a> {
    let mut run = 0;
    Case::new(agent.hook_command(), "").prepared_by(move || {
        agent.hook("PostToolUse", call(900 + run % 100));
        run += 1;
        agent.payload("PreToolUse", call(900 + run % 100))
    })
}

/// Times the hook after an edit of a file that was clean, so that both of its contents are stored.
pub fn after<'a>(world: &'a World, agent: &'a Agent) -> Case<'a> {
    let mut run = 0;
    Case::new(agent.hook_command(), "").prepared_by(move || {
        run += 1;
        agent.hook("PreToolUse", edit(agent, run));
        world.write(path(run), source(run).replacen("pub fn", "pub const fn", 1));
        agent.payload("PostToolUse", edit(agent, run))
    })
}

fn rival(world: &World, variable: &str, line: &str) -> Command {
    let mut rival = world.command("sh");
    rival.arg("-c").arg(format!("exec {} {line}", std::env::var(variable).expect("tests/bench.sh sets it")));
    rival
}

/// Runs hooks until `work` is done, and for a moment after. Returns the longest that one took.
fn longest_hook_during(agent: &Agent, work: impl FnOnce() + Send) -> f64 {
    let mut times = Vec::new();
    let mut time_a_call = || {
        for event in ["PreToolUse", "PostToolUse"] {
            let start = Instant::now();
            assert_eq!(agent.hook(event, edit(agent, 999)), Value::Null);
            times.push(ms_since(start));
        }
    };
    thread::scope(|scope| {
        let worker = scope.spawn(work);
        while !worker.is_finished() {
            time_a_call();
        }
    });
    (0..20).for_each(|_| time_a_call());
    quantile(&times, 1.0)
}

fn switch_and_build(report: &mut Report, node: &Node, agent: &Agent) {
    node.shell("git commit -qam edits; git switch -qc other").text();
    (1000..1000 + SWITCHED_FILES).for_each(|number| node.write(path(number), "other"));
    node.shell("git commit -qam other").text();
    let changes = || node.ok("change list --limit 1")[0]["id"].as_f64().unwrap();
    let listed = changes();
    let longest = longest_hook_during(agent, || drop(agent.bash("git switch -q main").ran()));
    report.figure("longest hook during a switch of 20,000 files", longest, "ms", Target::AtMost(HOOK_MS));
    report.figure("changes that the switch has listed", changes() - listed, "", Target::AtMost(0.0));

    let script = format!(
        "import os\nfor n in range({BUILT_FILES}):\n os.makedirs(f'target/{{n // 100}}', exist_ok=True); \
         open(f'target/{{n // 100}}/{{n}}.o', 'w').write('x')"
    );
    node.write("../build.py", script);
    let pid = node.process().pid().to_string();
    let (used, start) = (ticks(&pid), Instant::now());
    agent.bash("python3 ../build.py").ran();
    let share = (ticks(&pid) - used) / start.elapsed().as_secs_f64();
    report.figure(
        "daemon during a build of 100,000 ignored files",
        share,
        "% of the build's time",
        Target::AtMost(1.0),
    );
    let longest = longest_hook_during(agent, || drop(node.shell("python3 ../build.py").text()));
    report.figure("longest hook during such a build", longest, "ms", Target::AtMost(HOOK_MS));
}

pub fn run(report: &mut Report) {
    let (small, large) = (node_with(1000), node_with(100_000));
    let (in_small, in_large) = (live_agent(&small, "editor", &small.repo), live_agent(&large, "editor", &large.repo));
    let [nothing, edit_small, shell_small, after_small, edit_large, shell_large, after_large] = race([
        Case::new(small.command("/bin/true"), "").fed(in_small.payload("PreToolUse", edit(&in_small, 0))),
        before(&in_small, |number| edit(&in_small, number)),
        before(&in_small, shell),
        after(&small, &in_small),
        before(&in_large, |number| edit(&in_large, number)),
        before(&in_large, shell),
        after(&large, &in_large),
    ]);
    for node in [&small, &large] {
        assert_eq!(node.column("change list --limit 10000", "certainty"), ["named"; RUNS]);
        assert_eq!(node.text(&format!("change show {RUNS} --before")), source(RUNS));
    }
    report.figure("/bin/true", median(&nothing), "ms", Target::None);
    for (name, small, large, most) in [
        ("before an edit", &edit_small, &edit_large, 3.0),
        ("before a shell line", &shell_small, &shell_large, 3.0),
        ("after an edit", &after_small, &after_large, 4.0),
    ] {
        report.ratio(
            &format!("hook {name}, {:.2} ms", median(small)),
            "× /bin/true",
            small,
            &nothing,
            Target::AtMost(most),
        );
        report.ratio("  in a tree of 100,000 files", "× with 1,000", large, small, Target::AtMost(1.25));
    }

    let mut safety_net =
        Case::new(rival(&small, "SAFETY_NET", "hook --claude-code"), "").fed(in_small.payload("PreToolUse", shell(0)));
    let theirs = median(&Vec::from_iter((0..RIVALS_RUNS).map(|_| safety_net.time_ms())));
    let reset = json!({"tool_name": "Bash", "tool_input": {"command": "git reset --hard"}});
    Case::new(rival(&small, "SAFETY_NET", "hook --claude-code"), "deny")
        .fed(in_small.payload("PreToolUse", reset))
        .time_ms();
    report.figure(
        &format!("cc-safety-net's hook, {theirs:.0} ms"),
        theirs / median(&shell_small),
        "× hcc's",
        Target::AtLeast(20.0),
    );

    switch_and_build(report, &large, &in_large);
    report.figure(
        "daemon's most memory, watching that tree",
        large.process().mebibytes("VmHWM"),
        "MiB",
        Target::AtMost(48.0),
    );

    large.shell("rm -r target").text();
    Process::piped(&mut rival(&large, "JJ", "git init --colocate")).finish().text();
    let mut run = 0;
    let mut snapshot = Case::new(rival(&large, "JJ", "util snapshot --quiet"), "").prepared_by(|| {
        run += 1;
        large.write(path(run), format!("changed for jj {run}"));
        Vec::new()
    });
    let theirs = median(&Vec::from_iter((0..RIVALS_RUNS).map(|_| snapshot.time_ms())));
    let both = median(&edit_large) + median(&after_large);
    report.figure(
        &format!("jj util snapshot there, {theirs:.0} ms"),
        theirs / both,
        "× both of hcc's hooks",
        Target::AtLeast(40.0),
    );
}
