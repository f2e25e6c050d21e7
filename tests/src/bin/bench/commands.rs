//! Times whole `hccctl` processes against `/bin/true` and hcom, and measures the idle daemon.

use std::{thread, time::Duration};

use hcc_proto::pb;
use hcc_tests::{Node, Process, World};

use crate::{
    processes::{Case, RUNS, race},
    report::{Report, Target, median},
    usage,
};

/// By this time the daemon has stored its last call's time, and its spare threads have ended.
const SETTLED_AFTER: Duration = Duration::from_secs(15);
const IDLE_FOR: Duration = Duration::from_secs(30);

/// Returns an hcom command with the environment that it has under a Claude Code that hcom launched.
fn hcom(world: &World, line: &str) -> std::process::Command {
    let mut hcom = world.command(std::env::var_os("HCOM").expect("tests/bench.sh sets HCOM"));
    hcom.envs([("CLAUDECODE", "1"), ("HCOM_LAUNCHED", "1"), ("HCOM_PROCESS_ID", "1")]);
    hcom.env("CLAUDE_CODE_SESSION_ID", "session-of-editor").args(line.split(' '));
    hcom
}

/// Returns the daemon's CPU time while it is idle, as a percentage of a core, and how often its threads woke.
fn idle_costs(world: &World) -> (f64, f64) {
    (1..=3).for_each(|number| drop(world.ok(&format!("peer start idle-{number} -- cat"))));
    let pid = world.call(pb::InfoRequest {}).unwrap().pid;
    thread::sleep(SETTLED_AFTER);
    let used = || (usage::ticks(&pid.to_string()), usage::wake_ups(pid));
    let before = used();
    thread::sleep(IDLE_FOR);
    let after = used();
    assert_eq!(world.column("peer list", "status"), ["running"; 3]);
    ((after.0 - before.0) / IDLE_FOR.as_secs_f64(), after.1 - before.1)
}

pub fn run(report: &mut Report) {
    let world = Node::with_clone();
    let _holder = world.live_peer("holder");
    world.ok("lock acquire --peer holder --resource docs");
    let mut agent = world.agent("editor");
    agent.variables.push(("CLAUDE_PID", std::process::id().to_string()));
    agent.context("SessionStart");
    let ask_hcom = |line, input: &[u8]| Process::piped(&mut hcom(&world, line)).feed(input).finish().text();
    ask_hcom("start --as editor", b"");
    ask_hcom("sessionstart", &agent.payload("SessionStart", serde_json::json!({"source": "startup"})));
    let edit = || agent.payload("PreToolUse", agent.edit_fields("src/a.rs"));
    let line = "cd src && sed -i s/x/y/ a.rs && cargo test 2>&1 | tail";
    let bash = serde_json::json!({"tool_name": "Bash", "tool_input": {"command": line}});
    // The real CLI is `/bin/true`, so the shim's own cost is its ratio minus one.
    world.shell("mkdir ../bin; ln -s /bin/true ../bin/claude; hccctl shim install").text();
    let mut shim = world.command(world.home.shims().join("claude"));
    // Without this variable, a shim that has no terminal would not even look for a project.
    shim.env("HCC_SHIM_NO_ATTACH", "1").current_dir(world.repository("outside"));

    let [nothing, hook, shell_hook, send, shim, their_hook, their_send] = race([
        Case::new(world.command("/bin/true"), "").fed(edit()),
        Case::new(agent.hook_command(), "").fed(edit()),
        Case::new(agent.hook_command(), "").fed(agent.payload("PreToolUse", bash)),
        Case::new(world.hccctl("msg send --from sender --to holder --body 'the parser is ready'"), "message #"),
        Case::new(shim, ""),
        Case::new(hcom(&world, "pre"), "").fed(edit()),
        Case::new(hcom(&world, "send --from sender @editor -- the parser is ready"), "Sent to"),
    ]);
    // Check that the commands did their work, since one that skipped it would be fast too.
    assert_eq!(world.ok("status --peer holder")["unread"], RUNS);
    assert_eq!(world.column("lock list", "owner"), ["holder", "editor"]);
    assert!(agent.denial("docs/x.md").is_some());
    let theirs = ask_hcom("events --last 100000", b"");
    assert_eq!(["tool:Write", "the parser is ready"].map(|mark| theirs.matches(mark).count()), [RUNS; 2]);

    report.figure("/bin/true", median(&nothing), "ms", Target::None);
    for (name, own, most) in [
        ("edit hook", &hook, 2.2),
        ("shell hook", &shell_hook, 3.0),
        ("durable msg send", &send, 2.8),
        ("shim and CLI", &shim, 4.0),
    ] {
        report.ratio(&format!("{name}, {:.2} ms", median(own)), "× /bin/true", own, &nothing, Target::AtMost(most));
    }
    for (name, theirs, own, least) in [("edit hook", &their_hook, &hook, 4.0), ("send", &their_send, &send, 3.5)] {
        report.ratio(
            &format!("hcom's {name}, {:.2} ms", median(theirs)),
            "× hcc's",
            theirs,
            own,
            Target::AtLeast(least),
        );
    }
    let (idle, wake_ups) = idle_costs(&world);
    report.figure("daemon with three idle terminals", idle, "% of a core", Target::AtMost(0.1));
    report.figure("its wake-ups", wake_ups, "in 30 s", Target::AtMost(0.0));
    report.figure("its memory", world.process().mebibytes("VmRSS"), "MiB", Target::AtMost(16.0));
    report.figure("of which its own, and not a file's", world.process().mebibytes("RssAnon"), "MiB", Target::None);
}
