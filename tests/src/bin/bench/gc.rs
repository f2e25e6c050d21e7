//! Times the GC of a million rows, and the latency of lock calls while it runs.

use std::time::Instant;

use hcc_proto::pb;
use hcc_tests::Node;
use hccctl::connection::DEADLINE;

use crate::report::{Report, Target, median, ms_since, quantile};

const ROWS: i64 = 1_000_000;
const SLICE_MS: f64 = 20.0;

pub fn run(report: &mut Report) {
    let mut node = Node::with_clone();
    node.daemon = None;
    node.insert_messages(&node.database(), 1..ROWS + 1);
    node.restart();
    let (idle, start) = (node.process().mebibytes("VmHWM"), Instant::now());
    let (mut collecting, mut calls) = (node.start("gc --older-than 0 --history --yes"), Vec::new());
    node.block_on(async {
        let mut connection = node.connect();
        while !collecting.has_exited() {
            let want = Some(pb::Want { resources: vec!["src".into()], ..Default::default() });
            let start = Instant::now();
            connection.call(pb::AcquireRequest { call: node.caller("a"), want }, DEADLINE).await.unwrap();
            calls.push(ms_since(start));
            // Without this pause, most calls would fall between two GC slices, and the percentile would hide the slow
            // ones.
            tokio::time::sleep(std::time::Duration::from_millis(7 + calls.len() as u64 % 17)).await;
        }
    });
    assert_eq!(collecting.finish().data()["categories"]["messages"]["deleted"], ROWS);
    assert_eq!(node.count("messages"), 0);
    report.figure("GC of a million messages", start.elapsed().as_secs_f64(), "s", Target::None);
    report.figure("daemon's memory before it", idle, "MiB", Target::None);
    report.figure("daemon's most memory", node.process().mebibytes("VmHWM"), "MiB", Target::AtMost(64.0));
    report.figure(&format!("lock call meanwhile, median of {}", calls.len()), median(&calls), "ms", Target::None);
    report.figure("lock call meanwhile, p99", quantile(&calls, 0.99), "ms", Target::AtMost(3.0 * SLICE_MS));
}
