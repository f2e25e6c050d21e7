//! The daemon is killed, or its disk refuses writes.

use std::{
    collections::BTreeSet,
    fs,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use hcc_proto::{Code, pb};
use hcc_tests::{Process, World, eventually};
use rustix::process::Signal;

use crate::assert_has;

const KILLS: usize = 10;
const WRITERS: usize = 6;

/// Several pages long, so that a torn write would show.
fn body(tag: &str) -> String {
    format!("{tag}:{}", format!("{tag} 好 ").repeat(900))
}

/// Sets its flag when the test ends, however it does.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn every_acknowledged_write_survives_kill_9_and_sixteen_clients_then_start_one_daemon() {
    let world = World::fresh();
    let mut daemon = world.daemon(&[]);
    world.ok("join --peer reader");
    let (acknowledged, finished) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let write_until_finished = |writer: usize| {
        for round in (0..100_000).take_while(|_| !finished.load(Ordering::Relaxed)) {
            let tag = format!("w{writer}r{round}");
            let line = match round % 3 {
                0 => "msg send --to reader --body -".into(),
                1 => format!("task create --title {tag} --body -"),
                _ => format!("lock acquire --resource {tag}/x {tag}/y"),
            };
            let mut command = world.hccctl(&format!("{line} --peer w{writer}"));
            let outcome = Process::piped(command.env("HCC_NO_AUTOSTART", "1")).feed(body(&tag).as_bytes()).finish();
            assert!(matches!(outcome.code, Some(0 | 4)), "{outcome:?}");
            acknowledged.lock().unwrap().extend((outcome.code == Some(0)).then_some(tag));
        }
    };
    thread::scope(|scope| {
        let _finish = Finish(&finished);
        (0..WRITERS).for_each(|writer| drop(scope.spawn(move || write_until_finished(writer))));
        for kill in 1..=KILLS {
            let enough = acknowledged.lock().unwrap().len() + 20 + kill;
            eventually("writes are acknowledged", || acknowledged.lock().unwrap().len() >= enough);
            daemon.signal(Signal::KILL);
            eventually("it is dead", || daemon.has_exited());
            if kill < KILLS {
                daemon = world.daemon(&[]);
            }
        }
    });

    assert!(world.home.socket().exists(), "the dead daemon's socket is in the way");
    let clients: Vec<_> = (0..16).map(|_| world.start("status")).collect();
    clients.into_iter().for_each(|client| drop(client.finish().data()));
    let log = fs::read_to_string(world.home.log()).unwrap();
    assert_eq!((log.lines().count(), log.matches("hccd is ready").count()), (1, 1), "{log}");

    let (messages, tasks) = (
        world.column("msg inbox --peer reader --limit 1000000", "body"),
        world.column("task list --limit 1000000", "body"),
    );
    let locks = world.column("lock list", "resource");
    let mut stored = BTreeSet::new();
    for text in messages.iter().chain(&tasks) {
        let tag = text.split(':').next().unwrap();
        assert!(*text == body(tag) && stored.insert(tag), "{tag} is torn or there twice");
    }
    for pair in locks.chunks(2) {
        let tag = pair[0].trim_end_matches("/x");
        assert!(pair[1] == format!("{tag}/y") && stored.insert(tag), "{pair:?}");
    }
    for tag in acknowledged.lock().unwrap().iter() {
        assert!(stored.contains(tag.as_str()), "{tag} was acknowledged and is lost");
    }
    let recorded = |kind, field: &str| -> Vec<String> {
        world.events(kind).iter().map(|event| event[field].to_string().trim_matches('"').into()).collect()
    };
    assert_eq!(recorded("message.sent", "message_id"), world.column("msg inbox --peer reader --limit 1000000", "id"));
    assert_eq!(recorded("task.created", "title"), world.column("task list --limit 1000000", "title"));
    assert_eq!(recorded("lock.acquired", "resource"), locks);
}

#[test]
fn a_write_sent_again_acts_once_also_after_a_crash() {
    let world = World::fresh();
    let daemon = world.daemon(&[]);
    let send =
        pb::SendRequest { call: world.caller("a"), to: Some("a".into()), body: "once".into(), ..Default::default() };
    let first = world.call(send.clone()).unwrap();
    assert_eq!(world.call(send.clone()).unwrap(), first);
    drop(daemon);
    let _daemon = world.daemon(&[]);
    assert_eq!(world.call(send.clone()).unwrap(), first);
    assert_eq!(world.column("msg inbox --peer a", "body"), ["once"]);

    let other_method = pb::SetNoteRequest { call: send.call, key: "k".into(), value: "v".into() };
    assert_eq!(world.call(other_method).unwrap_err().code, Code::BadArgs);
}

#[test]
fn a_write_that_the_disk_refuses_leaves_no_trace_and_fails_no_neighbour() {
    let world = World::fresh();
    let daemon = world.daemon(&[]);
    world.ok("lock acquire --peer a --resource x");
    let wal = fs::metadata(world.home.data.join("hcc.db-wal")).unwrap().len();
    daemon.limit_files_to(Some(wal + (900 << 10)));

    // Stopped while they connect, so that they land in one batch.
    daemon.signal(Signal::STOP);
    let large = world.start("msg send --from a --to a --body -").feed(&[b'x'; 1 << 20]);
    let small: Vec<_> = (0..6).map(|_| world.start("msg send --from a --to a --body small")).collect();
    daemon.signal(Signal::CONT);
    assert_has(&large.finish().error(1, "STORAGE_FAILED")["message"], "nothing was changed");
    small.into_iter().for_each(|send| drop(send.finish().data()));
    assert_eq!(world.ok("status --peer a")["unread"], 6);

    daemon.limit_files_to(Some(0));
    world.run("lock release --peer a --resource x").error(1, "STORAGE_FAILED");
    assert_eq!(world.column("lock list", "owner"), ["a"]);
    daemon.limit_files_to(None);
    assert_eq!(world.ok("msg send --from a --to a --body again")["id"], 7);
}

#[test]
fn a_renewal_survives_a_crash() {
    let world = World::fresh();
    let daemon = world.daemon(&[]);
    let first_end = world.ok("lock acquire --peer a --resource x")["expires_at"].to_string();
    eventually("a heartbeat moves the lease", || {
        world.ok("heartbeat --peer a")["renewed"] == 1
            && world.column("lock list", "expires_at") != [first_end.as_str()]
    });
    let renewed = world.column("lock list", "expires_at");
    drop(daemon);
    assert_eq!(world.column("lock list", "expires_at"), renewed);
}

#[test]
fn a_waiter_keeps_its_place_while_the_disk_refuses_its_grant() {
    let world = World::fresh();
    let daemon = world.daemon(&[]);
    let holder = world.live_peer("holder");
    world.ok("lock acquire --peer holder --resource x");
    let waiter = crate::waits::queue(&world, "a", "--resource x");
    daemon.limit_files_to(Some(0));
    drop(holder);
    assert_eq!(world.ok("lock list")[0]["waiters"][0], "a");
    daemon.limit_files_to(None);
    assert_eq!(waiter.finish().data()["owner"], "a");
}

#[test]
fn a_long_task_is_not_stored_again_with_each_reply_and_a_retry_still_gets_it_whole() {
    let (node, body) = (hcc_tests::Node::with_clone(), "word ".repeat(40_000));
    let task = Some(pb::NewTask { title: "Port".into(), body: body.clone(), ..Default::default() });
    node.call(pb::CreateTaskRequest { call: node.caller("a"), task }).unwrap();
    for status in ["running", "blocked"].repeat(10) {
        let update =
            pb::UpdateTaskRequest { call: node.caller("a"), id: 1, status: status.into(), ..Default::default() };
        let first = node.call(update.clone()).unwrap();
        assert!(first.body == body && node.call(update).unwrap() == first);
    }
    assert_eq!([node.count("requests WHERE length(reply) > 1000"), node.count("requests")], [0, 21]);
}
