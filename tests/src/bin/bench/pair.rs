//! Measures a pair on loopback: how soon a write is readable on the partner, and how fast the first copy goes.

use std::time::Instant;

use hcc_proto::pb;
use hcc_tests::{Node, World};
use hccctl::connection::{DEADLINE, next};

use crate::report::{Report, Target, median, ms_since};

const ROUNDS: usize = 10;
const WRITES_PER_ROUND: usize = 100;
const COPIES: usize = 3;
pub const ROWS: i64 = 1_000_000;
/// How many rows each inserting transaction has. It is about as many as one batch of the link holds.
const ROWS_PER_BATCH: i64 = 1000;

pub fn run(report: &mut Report) {
    live_writes(report);
    first_copy(report);
}

fn pair_up(home: &Node, joiner: &Node) {
    joiner.ok(&format!("pair join {}", home.invite("").0));
    joiner.ok("sync wait --timeout 10m");
}

fn live_writes(report: &mut Report) {
    let [alone, home, joiner] = [(); 3].map(|()| Node::with_clone());
    pair_up(&home, &joiner);
    let set = |world: &World, value: &str| pb::SetNoteRequest {
        call: world.caller("w"),
        key: "k".into(),
        value: value.into(),
    };
    let (local, across): (Vec<_>, Vec<_>) = alone.block_on(async {
        let [mut to_alone, mut to_home, mut to_joiner] = [&alone, &home, &joiner].map(|node| node.connect());
        let mut events =
            to_joiner.stream(pb::WatchRequest { call: joiner.caller("w"), since: None, filter: None }).await.unwrap();
        let mut rounds = Vec::new();
        for round in 0..ROUNDS {
            let (mut local, mut across) = (Vec::new(), Vec::new());
            for write in 0..WRITES_PER_ROUND {
                let (value, start) = (format!("{round} {write}"), Instant::now());
                to_alone.call(set(&alone, &value), DEADLINE).await.unwrap();
                local.push(ms_since(start));

                let start = Instant::now();
                to_home.call(set(&home, &value), DEADLINE).await.unwrap();
                while !next(&mut events).await.unwrap().rows.iter().any(|event| event.r#type == "note.set") {}
                across.push(ms_since(start));
                let read = to_joiner.call(pb::GetNoteRequest { call: joiner.caller("w"), key: "k".into() }, DEADLINE);
                assert_eq!(read.await.unwrap().value, value);
                // Wait for the partner's confirmation, which would otherwise slow the next timed write.
                let mut caught_up = to_home.stream(pb::WaitForSyncRequest { timeout_ms: 10_000 }).await.unwrap();
                while !next(&mut caught_up).await.unwrap().done {}
            }
            rounds.push((median(&local), median(&across)));
        }
        rounds.into_iter().unzip()
    });
    report.figure("durable write on a node with no partner", median(&local), "ms", Target::None);
    let name = format!("write until readable on the partner, {:.2} ms", median(&across));
    report.ratio(&name, "× that", &across, &local, Target::AtMost(4.0));
}

/// Stops the daemon, inserts messages straight into its database, and restarts it. Returns the rows per second.
pub fn insert(node: &mut Node) -> f64 {
    node.ok("down");
    node.daemon = None;
    let (db, start) = (node.database(), Instant::now());
    for first in (1..=ROWS).step_by(ROWS_PER_BATCH as usize) {
        node.insert_messages(&db, first..first + ROWS_PER_BATCH);
    }
    let rate = ROWS as f64 / start.elapsed().as_secs_f64();
    node.restart();
    rate
}

fn first_copy(report: &mut Report) {
    let (mut plain, mut shared, mut copied, mut peak) = (Vec::new(), Vec::new(), Vec::new(), 0f64);
    for _ in 0..COPIES {
        let [mut home, mut joiner] = [(); 2].map(|()| Node::with_clone());
        plain.push(insert(&mut home));
        let start = Instant::now();
        pair_up(&home, &joiner);
        copied.push(ROWS as f64 / start.elapsed().as_secs_f64());
        assert_eq!(joiner.count("messages"), ROWS);
        assert_eq!(joiner.ok("sync verify")["equal"], true);
        peak = [&home, &joiner].iter().map(|node| node.process().mebibytes("VmHWM")).fold(peak, f64::max);

        [home, joiner] = [(); 2].map(|()| Node::with_clone());
        pair_up(&home, &joiner);
        home.ok("sync pause");
        shared.push(insert(&mut home));
        assert!(home.sync("backlog").as_i64() >= Some(ROWS));
    }
    let name = format!("first copy of a million rows, {:.0} a second", median(&copied));
    report.ratio(&name, "× inserting them in a shared project", &copied, &shared, Target::AtLeast(0.5));
    report.ratio(&name, "× inserting them with no ledger", &copied, &plain, Target::None);
    report.figure("inserting in a shared project", median(&shared), "rows a second", Target::None);
    report.figure("inserting with no ledger", median(&plain), "rows a second", Target::None);
    report.figure("most memory of either daemon", peak, "MiB", Target::AtMost(100.0));
}
