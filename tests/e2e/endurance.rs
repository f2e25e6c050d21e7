//! A daemon that runs for long, with callers that misbehave.

use std::{fs, os::unix::net::UnixStream};

use hcc_proto::pb;
use hcc_tests::{Process, World, eventually};
use hccctl::connection::DEADLINE;
use tokio::task::{JoinSet, LocalSet};

use crate::assert_has;

fn daemon_with(world: &World, limits: &str) -> Process {
    let daemon = Process::start(world.command("prlimit").args(limits.split(' ')).args(["hccd", "--log-to-file"]));
    eventually("it listens", || world.daemon_listens());
    world.ok("init");
    daemon
}

fn descriptors(daemon: &Process) -> usize {
    fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap().count()
}

/// From 20 callers, each of which also drops a watch after every 20 calls.
fn load(world: &World, calls_each: usize) {
    world.block_on(LocalSet::new().run_until(async {
        let mut callers = JoinSet::new();
        for name in (0..20).map(|number| format!("p{number}")) {
            let (mut connection, call) = (world.connect(), world.caller(&name).unwrap());
            let mut watchers: Vec<_> = (0..calls_each / 20).map(|_| world.connect()).collect();
            callers.spawn_local(async move {
                let call = || Some(pb::Call { request_id: uuid::Uuid::new_v4().to_string(), ..call.clone() });
                while let Some(mut watcher) = watchers.pop() {
                    let mut events =
                        watcher.stream(pb::WatchRequest { call: call(), since: None, filter: None }).await.unwrap();
                    events.message().await.unwrap();
                    for _ in 0..10 {
                        let send = pb::SendRequest {
                            call: call(),
                            to: Some(name.clone()),
                            body: "x".repeat(200),
                            ..Default::default()
                        };
                        connection.call(send, DEADLINE).await.unwrap();
                        connection
                            .call(pb::ListLocksRequest { call: call(), page: None, ..Default::default() }, DEADLINE)
                            .await
                            .unwrap();
                    }
                }
            });
        }
        callers.join_all().await;
    }));
}

#[test]
fn descriptors_memory_and_the_wal_level_off() {
    let world = World::fresh();
    let daemon = daemon_with(&world, "--nofile=256:256");
    let at_rest = descriptors(&daemon);
    let measure = || {
        load(&world, 500);
        // Each of the four readers has two files open.
        eventually("the descriptors are closed", || descriptors(&daemon) <= at_rest + 8);
        (daemon.mebibytes("RssAnon"), fs::metadata(world.home.database().with_extension("db-wal")).unwrap().len() >> 20)
    };
    let ((memory_halfway, _), (memory, wal_mib)) = (measure(), measure());
    assert!(
        memory < memory_halfway + 6.0 && wal_mib <= 16,
        "{memory_halfway} then {memory} MiB, and a WAL of {wal_mib}"
    );

    let flood: Vec<_> = (0..300).map(|_| UnixStream::connect(world.home.socket()).unwrap()).collect();
    eventually("it has no descriptor left", || descriptors(&daemon) == 256);
    drop(flood);
    world.ok("note set still here");
}

#[test]
fn a_watcher_that_stops_reading_holds_up_nobody_and_misses_nothing() {
    let world = World::fresh();
    let daemon = daemon_with(&world, "--nofile=256:256");
    let mut watcher = world.start("watch --since 0");
    watcher.read_line();
    watcher.signal(rustix::process::Signal::STOP);
    let names = |round| (0..1000).map(|number| format!("{round}/{number}/{} ", "x".repeat(200))).collect::<String>();
    (0..20).for_each(|round| drop(world.ok(&format!("lock acquire --peer a --resource {}", names(round)))));
    world.ok("note set last v");
    assert!(daemon.mebibytes("RssAnon") < 100.0);
    watcher.signal(rustix::process::Signal::CONT);
    let lines =
        std::iter::repeat_with(|| watcher.read_line()).take_while(|line| !line.is_empty() && !line.contains("note."));
    assert_eq!(lines.filter(|line| line.contains("lock.acquired")).count(), 20_000);
}

#[test]
fn an_oversized_request_is_refused_under_a_memory_cap() {
    let world = World::fresh();
    let daemon = daemon_with(&world, &format!("--data={}", 200 << 20));
    // Both announce a gibibyte. curl loses the answer to a call that it is still sending.
    let send = |bytes: &str, upload: &str| {
        let curl = r#"curl -s -w '%header{grpc-message}' -X POST --http2-prior-knowledge \
            --unix-socket $HCC_HOME/hccd.sock -H "authorization: Bearer $(cat $HCC_HOME/token)" \
            -H 'content-type: application/grpc' http://hccd/hcc.v1.Mail/Send"#;
        world.shell(&format!(r"{{ printf '\0\100\0\0\0'; head -c {bytes} /dev/zero; }} | {curl} {upload}")).stdout
    };
    assert_has(send("0", "--data-binary @-"), "too%20large");
    send("1G", "-T -");
    assert!(daemon.mebibytes("VmHWM") < 100.0);
    world.ok("status");
}
