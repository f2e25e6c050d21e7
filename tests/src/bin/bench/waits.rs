//! Measures how soon a waiter gets its lock or its mail, compared with one durable write.

use std::time::Instant;

use hcc_proto::pb;
use hcc_tests::Node;
use hccctl::connection::{DEADLINE, next};
use rustix::process::Signal;

use crate::{
    report::{Report, Target, median, ms_since},
    throughput::send,
};

const ROUNDS: usize = 10;
const RUNS_PER_ROUND: usize = 30;

/// Times a write, a lock's handover after its holder is killed, and a message's delivery, in milliseconds.
async fn one_of_each(node: &Node) -> [f64; 3] {
    let (mut acting, mut waiting, holder) = (node.connect(), node.connect(), node.idler());
    let want = || Some(pb::Want { resources: vec!["src".into()], ..Default::default() });
    let join = pb::JoinRequest { call: node.caller("holder"), pid: Some(holder.pid()), ..Default::default() };
    acting.call(join, DEADLINE).await.unwrap();
    let start = Instant::now();
    send(node, &mut acting, 0).await;
    let write = ms_since(start);

    acting.call(pb::AcquireRequest { call: node.caller("holder"), want: want() }, DEADLINE).await.unwrap();
    let wait = pb::WaitRequest { call: node.caller("waiter"), want: want(), timeout_ms: 10_000 };
    let mut grants = waiting.stream(wait).await.unwrap();
    assert_eq!(next(&mut grants).await.unwrap().waiting_for(), "holder");
    let start = Instant::now();
    holder.signal(Signal::KILL);
    assert_eq!(next(&mut grants).await.unwrap().locks[0].owner, "waiter");
    let handover = ms_since(start);

    let wait = pb::WaitForMailRequest { call: node.caller("p1"), timeout_ms: 10_000, ..Default::default() };
    let mut mail = waiting.stream(wait).await.unwrap();
    let release = pb::ReleaseRequest { call: node.caller("waiter"), resource: "src".into(), ..Default::default() };
    acting.call(release, DEADLINE).await.unwrap();
    let start = Instant::now();
    send(node, &mut acting, 1).await;
    let id = next(&mut mail).await.unwrap().rows[0].id;
    let delivery = ms_since(start);
    acting.call(pb::AckRequest { call: node.caller("p1"), id }, DEADLINE).await.unwrap();
    [write, handover, delivery]
}

pub fn run(report: &mut Report) {
    let node = Node::with_clone();
    let runs: Vec<_> = (0..ROUNDS * RUNS_PER_ROUND).map(|_| node.block_on(one_of_each(&node))).collect();
    let rounds = |place: usize| {
        Vec::from_iter(
            runs.chunks(RUNS_PER_ROUND).map(|round| median(&Vec::from_iter(round.iter().map(|run| run[place])))),
        )
    };
    report.figure("one durable write", median(&rounds(0)), "ms", Target::None);
    for (place, name) in [(1, "holder killed to waiter granted"), (2, "send to waiting inbox")] {
        let name = format!("{name}, {:.2} ms", median(&rounds(place)));
        report.ratio(&name, "× that", &rounds(place), &rounds(0), Target::AtMost(5.0));
    }
}
