//! Times each view of the web console in Chromium, on a large project.

use std::{env, path::Path};

use hcc_proto::pb;
use hcc_tests::{Process, Size, World};

use crate::report::{Report, Target, median, quantile};

const SIZE: Size = Size { messages: 100_000, tasks: 100_000, locks: 2000, peers: 500 };

pub fn run(report: &mut Report) {
    let world = World::ready();
    world.ok("down");
    world.fill_history(&SIZE);
    world.ok("status");
    world.fill_locks(&SIZE);
    // Each peer has a task. Every other one is blocked, and so needs a person.
    for peer in 0..SIZE.peers {
        let (call, id) = (|| world.caller(&format!("p{peer}")), 10 * (peer as i64 + 1));
        let status = if peer % 2 == 0 { "running" } else { "blocked" }.into();
        world.call(pb::ClaimTasksRequest { call: call(), ids: vec![id], force: false }).unwrap();
        world.call(pb::UpdateTaskRequest { call: call(), id, status, ..Default::default() }).unwrap();
    }
    let mut node = world.command(env::var_os("NODE").expect("tests/bench.sh sets NODE"));
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("console/timings.js")).env("TMPDIR", &world.top);
    let printed = Process::piped(&mut node).finish().text();
    for (view, times) in serde_json::from_str::<Vec<(String, Vec<f64>)>>(&printed).unwrap() {
        let unit = format!("ms ({:.0} to {:.0})", quantile(&times, 0.0), quantile(&times, 1.0));
        report.figure(&view, median(&times), &unit, Target::AtMost(1000.0));
    }
}
