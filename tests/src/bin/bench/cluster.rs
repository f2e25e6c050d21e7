//! Measures a cluster whose daemons, callers and PostgreSQL share this machine.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use hcc_proto::pb;
use hcc_tests::{Node, World, postgres::Postgres};
use hccctl::connection::{Connection, DEADLINE, next};
use rustix::process::Signal;

use crate::{
    etcd::Etcd,
    pair::{ROWS, insert},
    report::{Report, Target, median, ms_since},
    throughput::{CALLERS, Rounds, lock_and_release},
};

const ROUNDS: usize = 10;
const CALLS_PER_ROUND: usize = 100;
const LOAD_ROUNDS: usize = 5;
const IDLE_HOSTS: usize = 20;
const IDLE_FOR: Duration = Duration::from_secs(60);

pub fn run(report: &mut Report) {
    latency(report);
    frozen_database(report);
    first_copy(report);
    idle(report);
}

/// Joins the nodes straight to the database, and shares the first one's project.
fn join(nodes: &[Node], postgres: &Postgres) {
    nodes.iter().for_each(|node| drop(node.ok(&format!("cluster join {}", postgres.url()))));
    nodes[0].ok("project share");
    nodes.iter().chain(nodes).for_each(|node| drop(node.ok("cluster wait --timeout 10m")));
}

fn cluster_of(count: usize) -> (Vec<Node>, Postgres) {
    let (nodes, postgres) = (Vec::from_iter((0..count).map(|_| Node::with_clone())), Postgres::start());
    join(&nodes, &postgres);
    (nodes, postgres)
}

/// Returns the median time of `act` in milliseconds.
async fn time(mut act: impl AsyncFnMut() -> f64) -> f64 {
    let mut times = Vec::new();
    for _ in 0..CALLS_PER_ROUND {
        times.push(act().await);
    }
    median(&times)
}

/// Times taking a lock, and then releases it.
async fn lock(world: &World, connection: &mut Connection) -> f64 {
    let (want, start) = (Some(pb::Want { resources: vec!["src/a.rs".into()], ..Default::default() }), Instant::now());
    let grant = connection.call(pb::AcquireRequest { call: world.caller("w"), want }, DEADLINE).await.unwrap();
    let took = ms_since(start);
    assert!(!grant.locks[0].provisional);
    let release = pb::ReleaseRequest { call: world.caller("w"), resource: "src/a.rs".into(), ..Default::default() };
    connection.call(release, DEADLINE).await.unwrap();
    took
}

/// Sets a note to a new value, and returns that.
async fn set_note(world: &World, connection: &mut Connection) -> String {
    let value = uuid::Uuid::new_v4().to_string();
    let set = pb::SetNoteRequest { call: world.caller("w"), key: "k".into(), value: value.clone() };
    connection.call(set, DEADLINE).await.unwrap();
    value
}

fn latency(report: &mut Report) {
    let (alone, (nodes, _postgres)) = (Node::with_clone(), cluster_of(2));
    let [mut local_locks, mut locks, mut local_writes, mut writes] = [(); 4].map(|()| Vec::new());
    alone.block_on(async {
        let (writer, reader) = (&nodes[0], &nodes[1]);
        let [mut to_alone, mut to_writer, mut to_reader] = [&alone, writer, reader].map(|node| node.connect());
        for _ in 0..ROUNDS {
            local_locks.push(time(async || lock(&alone, &mut to_alone).await).await);
            locks.push(time(async || lock(writer, &mut to_writer).await).await);
            let local_write = async || {
                let start = Instant::now();
                set_note(&alone, &mut to_alone).await;
                ms_since(start)
            };
            local_writes.push(time(local_write).await);
            let watch = pb::WatchRequest { call: reader.caller("w"), since: None, filter: None };
            let mut events = to_reader.stream(watch).await.unwrap();
            let write = async || {
                let start = Instant::now();
                let value = set_note(writer, &mut to_writer).await;
                while !next(&mut events).await.unwrap().rows.iter().any(|event| event.r#type == "note.set") {}
                let took = ms_since(start);
                let read = to_reader.call(pb::GetNoteRequest { call: reader.caller("w"), key: "k".into() }, DEADLINE);
                assert_eq!(read.await.unwrap().value, value);
                took
            };
            writes.push(time(write).await);
        }
    });
    let name = format!("lock through the cluster, {:.2} beside {:.2} ms", median(&locks), median(&local_locks));
    report.ratio(&name, "× a local one", &locks, &local_locks, Target::AtMost(6.0));
    let name = format!("write until readable elsewhere, {:.2} beside {:.2} ms", median(&writes), median(&local_writes));
    report.ratio(&name, "× a local write", &writes, &local_writes, Target::AtMost(8.0));
}

/// Times a denied edit's hook and the hook after a tool, with the database running and with it frozen.
fn frozen_database(report: &mut Report) {
    let (nodes, postgres) = cluster_of(2);
    nodes[0].ok("lock acquire src --peer holder");
    nodes[1].ok("cluster wait");
    let agent = nodes[1].working_agent("editor", ".");
    let hooks = || {
        let pair = |_| {
            let start = Instant::now();
            assert!(agent.denial("src/a.rs").is_some());
            agent.context("PostToolUse");
            ms_since(start)
        };
        median(&Vec::from_iter((0..CALLS_PER_ROUND).map(pair)))
    };
    let (running, frozen): (Vec<_>, Vec<_>) = (0..ROUNDS)
        .map(|_| {
            let running = hooks();
            postgres.signal_all(Signal::STOP);
            let frozen = hooks();
            postgres.signal_all(Signal::CONT);
            nodes[1].ok("cluster wait");
            (running, frozen)
        })
        .unzip();
    let name = format!("two hooks with PostgreSQL frozen, {:.2} ms", median(&frozen));
    report.ratio(&name, "× with it running", &frozen, &running, Target::AtMost(1.1));
}

pub fn throughput(report: &mut Report) {
    let (nodes, _postgres) = cluster_of(5);
    let (etcd, [mut locks, mut etcd_locks]) = (Etcd::start(&nodes[0]), <[Rounds; 2]>::default());
    nodes[0].block_on(async {
        let host = |number: usize| &nodes[number % nodes.len()];
        let mut ours = Vec::from_iter((0..CALLERS).map(|number| host(number).connect()));
        let mut theirs = join_all((0..CALLERS).map(|_| etcd.caller())).await;
        for _ in 0..LOAD_ROUNDS {
            locks.add(&mut ours, async |caller, number| lock_and_release(host(number), caller, number).await).await;
            etcd_locks
                .add(&mut theirs, async |caller, number| caller.lock_and_unlock(format!("src/m{number}.rs")).await)
                .await;
        }
    });
    let name = format!(
        "lock and release on five hosts, {:.0} beside {:.0} a second",
        median(&locks.rates),
        median(&etcd_locks.rates)
    );
    report.ratio(&name, "× etcd's lock service", &locks.rates, &etcd_locks.rates, Target::AtLeast(0.5));
    report.figure("their p99", median(&locks.p99_ms), "ms", Target::None);
}

fn first_copy(report: &mut Report) {
    let (mut first, second, postgres) = (Node::with_clone(), Node::with_clone(), Postgres::start());
    insert(&mut first);
    let start = Instant::now();
    join(std::slice::from_ref(&first), &postgres);
    report.figure("first upload of a million rows", start.elapsed().as_secs_f64(), "s", Target::None);
    report.figure("its peak memory", first.process().mebibytes("VmHWM"), "MiB", Target::AtMost(100.0));
    let start = Instant::now();
    join(std::slice::from_ref(&second), &postgres);
    assert_eq!(second.count("messages"), ROWS);
    report.figure("a new host's copy of them", start.elapsed().as_secs_f64(), "s", Target::None);
    report.figure("its peak memory", second.process().mebibytes("VmHWM"), "MiB", Target::AtMost(100.0));
}

/// Returns the CPU time of the processes' present threads, in seconds.
fn cpu_seconds(pids: &[u32]) -> f64 {
    let threads = pids.iter().flat_map(|pid| std::fs::read_dir(format!("/proc/{pid}/task"))).flatten().flatten();
    let stats = threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")));
    stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}

fn idle(report: &mut Report) {
    let (nodes, postgres) = cluster_of(IDLE_HOSTS);
    // Idle threads end after ten seconds, and take their CPU time with them.
    std::thread::sleep(Duration::from_secs(15));
    let groups = [Vec::from_iter(nodes.iter().map(|node| node.process().pid())), postgres.pids()];
    let before = groups.each_ref().map(|pids| cpu_seconds(pids));
    std::thread::sleep(IDLE_FOR);
    let [daemons, database] = [0, 1].map(|at| (cpu_seconds(&groups[at]) - before[at]) / IDLE_FOR.as_secs_f64() * 100.0);
    assert!(
        daemons > 0.0
            && nodes[0].ok("cluster status")["hosts"].as_array().unwrap().iter().all(|host| host["state"] == "up")
    );
    report.figure("twenty idle daemons together", daemons, "% of a core", Target::AtMost(1.0));
    report.figure("their PostgreSQL", database, "% of a core", Target::None);
}
