//! Times whole `hccctl` processes beside `/bin/true`, interleaved so that all meet the same machine.

use std::{
    fs,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use hcc_proto::pb;
use hcc_tests::{Process, World};

use crate::report::{Report, Target, median};

const IDLE_FOR: Duration = Duration::from_secs(30);
const IDLE_TARGET_PERCENT: f64 = 0.5;
const WARM_UP: usize = 50;
const ROUNDS: usize = 10;
const RUNS_PER_ROUND: usize = 100;

struct Case {
    name: &'static str,
    /// The most that it may cost, in runs of `/bin/true`.
    target: Option<f64>,
    command: Command,
    input: Vec<u8>,
    /// Its whole output starts with this, and is empty if this is.
    prints: &'static str,
    round_medians_ms: Vec<f64>,
}

impl Case {
    fn new(name: &'static str, target: Option<f64>, command: Command, input: Vec<u8>, prints: &'static str) -> Self {
        Self { name, target, command, input, prints, round_medians_ms: Vec::new() }
    }

    fn time_ms(&mut self) -> f64 {
        let start = Instant::now();
        let outcome = Process::piped(&mut self.command).feed(&self.input).finish();
        let elapsed = start.elapsed();
        let text = outcome.text();
        assert!(text.starts_with(self.prints) && text.is_empty() == self.prints.is_empty(), "{}: {text}", self.name);
        elapsed.as_secs_f64() * 1000.0
    }
}

fn idle_percent_of_a_core(world: &World) -> f64 {
    (1..=3).for_each(|number| drop(world.ok(&format!("peer start idle-{number} -- cat"))));
    let pid = world.call(pb::InfoRequest {}).unwrap().pid;
    // In hundredths of a second, with the threads that have ended.
    let ticks = || -> u64 {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    };
    let before = ticks();
    thread::sleep(IDLE_FOR);
    let used = ticks() - before;
    assert_eq!(world.column("peer list", "status"), ["running"; 3]);
    used as f64 / IDLE_FOR.as_secs_f64()
}

pub fn run(report: &mut Report) {
    let world = World::ready();
    let _holder = world.live_peer("holder");
    world.ok("lock acquire --peer holder --resource docs");
    let mut agent = world.agent("editor");
    agent.variables.push(("CLAUDE_PID", std::process::id().to_string()));
    agent.context("SessionStart");
    let edit = |path| agent.payload("PreToolUse", agent.edit_fields(path));
    let send = world.hccctl("msg send --from sender --to holder --body 'the parser is ready'");
    // The real CLI is `/bin/true`, so the shim's own cost is all but one of its ratio.
    world.shell("mkdir ../bin; ln -s /bin/true ../bin/claude; hccctl shim install").text();
    let mut shim = world.command(world.home.shims().join("claude"));
    // Without a terminal it would not even look for a project.
    shim.env("HCC_SHIM_NO_ATTACH", "1").current_dir(world.repository("outside"));
    let mut cases = [
        Case::new("/bin/true", None, world.command("/bin/true"), edit("src/a.rs"), ""),
        Case::new("edit hook", Some(4.0), agent.hook_command(), edit("src/a.rs"), ""),
        Case::new("durable msg send", Some(6.0), send, Vec::new(), "message #"),
        Case::new("shim and real CLI", Some(4.0), shim, Vec::new(), ""),
    ];

    for case in &mut cases {
        (0..WARM_UP).for_each(|_| _ = case.time_ms());
    }
    for _ in 0..ROUNDS {
        let runs: Vec<_> = (0..RUNS_PER_ROUND).map(|_| cases.each_mut().map(Case::time_ms)).collect();
        for (place, case) in cases.iter_mut().enumerate() {
            case.round_medians_ms.push(median(&runs.iter().map(|run| run[place]).collect::<Vec<_>>()));
        }
    }
    // A hook that skipped its work would be fast too.
    assert_eq!(world.ok("status --peer holder")["unread"], WARM_UP + ROUNDS * RUNS_PER_ROUND);
    assert_eq!(world.column("lock list", "owner"), ["holder", "editor"]);
    assert!(agent.denial("docs/x.md").is_some());

    for case in &cases {
        let name = format!("{}, {:.2} ms", case.name, median(&case.round_medians_ms));
        let target = case.target.map_or(Target::None, Target::AtMost);
        report.ratio(&name, "× /bin/true", &case.round_medians_ms, &cases[0].round_medians_ms, target);
    }
    let idle = idle_percent_of_a_core(&world);
    report.figure("daemon with three idle terminals", idle, "% of a core", Target::AtMost(IDLE_TARGET_PERCENT));
}
