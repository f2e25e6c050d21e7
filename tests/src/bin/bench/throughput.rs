//! Measures the throughput of many concurrent callers, each on its own connection, against etcd's.

use std::time::Instant;

use futures_util::future::join_all;
use hcc_proto::pb;
use hcc_tests::{Node, World};
use hccctl::connection::{Connection, DEADLINE};

use crate::{
    etcd::Etcd,
    report::{Report, Target, median, ms_since, quantile},
    usage::Usage,
};

pub const CALLERS: usize = 64;
const ROUNDS: usize = 7;
const CALLS_EACH: usize = 150;
pub const BODY: &str = "The parser is ready for review; its tests pass, and the notes say what is left.";

/// The rate and the 99th percentile of the latency of each round.
#[derive(Default)]
pub struct Rounds {
    pub rates: Vec<f64>,
    pub p99_ms: Vec<f64>,
}

impl Rounds {
    /// Runs one round, in which all callers run `act` concurrently, `CALLS_EACH` times each. `act` gets a caller and
    /// its number.
    pub async fn add<C>(&mut self, callers: &mut [C], act: impl AsyncFn(&mut C, usize)) {
        let (start, act) = (Instant::now(), &act);
        let each = callers.iter_mut().enumerate().map(async |(number, caller)| {
            let mut times = Vec::new();
            for _ in 0..CALLS_EACH {
                let start = Instant::now();
                act(caller, number).await;
                times.push(ms_since(start));
            }
            times
        });
        let times = join_all(each).await.concat();
        self.rates.push(times.len() as f64 / start.elapsed().as_secs_f64());
        self.p99_ms.push(quantile(&times, 0.99));
    }
}

pub async fn send(world: &World, connection: &mut Connection, number: usize) {
    let (call, to) = (world.caller(&format!("p{number}")), Some(format!("p{number}")));
    connection.call(pb::SendRequest { call, to, body: BODY.into(), ..Default::default() }, DEADLINE).await.unwrap();
}

/// Stores a key and its value, like etcd's put. The daemon also stores an event, and the reply in case the request is
/// repeated.
async fn set_note(world: &World, connection: &mut Connection, number: usize) {
    let (call, key) = (world.caller(&format!("p{number}")), uuid::Uuid::now_v7().to_string());
    connection.call(pb::SetNoteRequest { call, key, value: BODY.into() }, DEADLINE).await.unwrap();
}

pub async fn lock_and_release(world: &World, connection: &mut Connection, number: usize) {
    let (call, resource) = (|| world.caller(&format!("p{number}")), format!("src/m{number}.rs"));
    let want = Some(pb::Want { resources: vec![resource.clone()], ..Default::default() });
    connection.call(pb::AcquireRequest { call: call(), want }, DEADLINE).await.unwrap();
    let release = pb::ReleaseRequest { call: call(), resource, ..Default::default() };
    assert!(connection.call(release, DEADLINE).await.unwrap().released);
}

pub fn run(report: &mut Report) {
    let node = Node::with_clone();
    let etcd = Etcd::start(&node);
    let [mut sends, mut notes, mut puts, mut locks, mut etcd_locks] = [(); 5].map(|()| Rounds::default());
    let (pid, mut used) = (node.process().pid(), <[Usage; 3]>::default());
    node.block_on(async {
        let mut ours: Vec<_> = (0..CALLERS).map(|_| node.connect()).collect();
        let mut theirs = join_all((0..CALLERS).map(|_| etcd.caller())).await;
        for _ in 0..ROUNDS {
            let round = sends.add(&mut ours, async |caller, number| send(&node, caller, number).await);
            used[0].during(pid, round).await;
            let round = notes.add(&mut ours, async |caller, number| set_note(&node, caller, number).await);
            used[1].during(pid, round).await;
            puts.add(&mut theirs, async |caller, _| caller.put(uuid::Uuid::now_v7().to_string(), BODY).await).await;
            let round = locks.add(&mut ours, async |caller, number| lock_and_release(&node, caller, number).await);
            used[2].during(pid, round).await;
            etcd_locks
                .add(&mut theirs, async |caller, number| caller.lock_and_unlock(format!("src/m{number}.rs")).await)
                .await;
        }
        assert_eq!(theirs[0].writes_so_far().await, 3 * ROUNDS * CALLERS * CALLS_EACH);
    });
    for rows in ["messages", "notes", "events WHERE type = 'lock.acquired'", "events WHERE type = 'lock.released'"] {
        assert_eq!(node.count(rows) as usize, ROUNDS * CALLERS * CALLS_EACH);
    }
    let named = |what, own: &[f64], theirs: &[f64], unit| {
        format!("{what}, {:.0} beside {:.0} {unit}", median(own), median(theirs))
    };
    for (what, own, least) in [("notes set", &notes, 2.5), ("messages sent", &sends, 2.0)] {
        let name = named(what, &own.rates, &puts.rates, "a second");
        report.ratio(&name, "× etcd's puts", &own.rates, &puts.rates, Target::AtLeast(least));
        let name = named("their p99", &own.p99_ms, &puts.p99_ms, "ms");
        report.ratio(&name, "× etcd's", &own.p99_ms, &puts.p99_ms, Target::AtMost(1.0));
    }
    let name = named("lock and release", &locks.rates, &etcd_locks.rates, "a second");
    report.ratio(&name, "× etcd's lock service", &locks.rates, &etcd_locks.rates, Target::AtLeast(3.0));
    let name = named("their p99", &locks.p99_ms, &etcd_locks.p99_ms, "ms");
    report.ratio(&name, "× etcd's", &locks.p99_ms, &etcd_locks.p99_ms, Target::AtMost(1.0));
    for (what, used) in ["message", "note", "lock and release"].iter().zip(used) {
        println!("each {what}: {}", used.per(ROUNDS * CALLERS * CALLS_EACH));
    }
}
