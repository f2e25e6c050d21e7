//! Times work whose input can be large at three sizes, each ten times the last, to show how its cost grows.

use std::time::Instant;

use hcc_proto::pb;
use hcc_tests::{Node, Size, World, hello_cc};
use serde_json::json;

use crate::report::{Report, Target, median, ms_since};

const ROUNDS: usize = 5;

/// What is timed, its smallest size, and the function that returns its milliseconds at one size.
type Case = (&'static str, usize, fn(usize) -> f64);

const CASES: &[Case] = &[
    ("1,000 files are locked beside N globs", 10, lock_beside_globs),
    ("a holder of N locks dies beside N claims", 100, death_beside_claims),
    ("the hook reads a shell line of N lines", 100, long_shell_line),
    ("a search lists N hits", 400, search_all_hits),
    ("`state` beside N globs and 100 N messages", 20, |globs| read_beside_globs("state --peer p0", globs)),
    ("`lock list` beside N globs and 100 N messages", 20, |globs| read_beside_globs("lock list", globs)),
    ("GC of N imported messages", 1000, collect_imported),
    ("N status changes of a 200 kB task", 10, change_long_task),
    ("a handoff beside N untracked files", 250, handoff_beside_untracked),
];

fn timed<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    ms_since(start)
}

fn lock(world: &World, peer: &str, resources: impl Iterator<Item = String>) {
    for resources in Vec::from_iter(resources).chunks(1000) {
        let want = Some(pb::Want { resources: resources.into(), ..Default::default() });
        world.call(pb::AcquireRequest { call: world.caller(peer), want }).unwrap();
    }
}

fn lock_globs(world: &World, globs: usize) {
    lock(world, "p0", (0..globs).map(|glob| format!("**/generated{glob}/**/*.rs")));
}

fn lock_beside_globs(globs: usize) -> f64 {
    let world = World::ready();
    lock_globs(&world, globs);
    timed(|| lock(&world, "other", (0..1000).map(|file| format!("crates/c{file}/src/lib.rs"))))
}

fn death_beside_claims(count: usize) -> f64 {
    let world = World::ready();
    let (holder, editor) = (world.live_peer("holder"), world.working_agent("editor", "."));
    lock(&world, "holder", (0..count).map(|file| format!("held/f{file}.rs")));
    for files in Vec::from_iter((0..count).map(|file| format!("edited/f{file}.rs"))).chunks(100) {
        assert!(editor.begin("Bash", json!({"command": format!("echo | tee {}", files.join(" "))})).is_ok());
    }
    assert_eq!(world.column("lock list", "resource").len(), 2 * count);
    let mut waiter = world.start("lock acquire --peer next held/f0.rs --wait 60");
    hcc_tests::eventually("it waits", || world.events("lock.waiting").len() == 1 || waiter.has_exited());
    timed(|| {
        drop(holder);
        waiter.finish().data()
    })
}

fn long_shell_line(lines: usize) -> f64 {
    let world = World::ready();
    world.ok("lock acquire --peer holder src/a.rs");
    let agent = world.working_agent("agent", ".");
    let line =
        String::from_iter((0..lines).map(|line| format!("export X{line}=value; echo $X{line}\n"))) + "rm src/a.rs";
    // Only a hook that has read the last line in time denies the call.
    timed(|| agent.begin("Bash", json!({"command": line})).err().expect("it is denied").denied())
}

fn with_messages(messages: usize) -> Node {
    let mut node = Node::with_clone();
    node.daemon = None;
    node.fill_history(&Size { messages: messages as i64, tasks: 10, locks: 0, peers: 5 });
    node.restart();
    node
}

fn search_all_hits(hits: usize) -> f64 {
    let node = with_messages(hits);
    timed(|| assert_eq!(node.column(&format!("search parser --limit {hits}"), "id").len(), hits))
}

/// Returns the time of the slowest `task list` during four searches, and the time of those. They are a daemon's first,
/// so they read every message.
fn read_beside_searches(node: &mut Node) -> (f64, f64) {
    node.restart();
    node.text("task list");
    let (start, mut searches, mut slowest) = (Instant::now(), [(); 4].map(|()| node.start("search nowhere")), 0.0);
    while !searches.iter_mut().all(|search| search.has_exited()) {
        slowest = timed(|| node.text("task list")).max(slowest);
    }
    searches.into_iter().for_each(|search| assert_eq!(search.finish().data(), json!([])));
    (slowest, ms_since(start))
}

fn read_beside_globs(line: &str, globs: usize) -> f64 {
    let node = with_messages(100 * globs);
    lock_globs(&node, globs);
    median(&[(); 9].map(|()| timed(|| node.text(line))))
}

fn collect_imported(messages: usize) -> f64 {
    let world = World::ready();
    let path = world.top.join("old/mesh.db");
    // Each thread has ten messages, and all have been read.
    let filling = format!(
        "INSERT INTO peers (id, kind, created_at, last_seen_at) VALUES ('a', 'shell', 1, 2), ('b', 'shell', 1, 2);
         WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {messages})
         INSERT INTO messages (sender, recipient, body, thread_id, created_at)
         SELECT 'a', 'b', 'message ' || i, (i - 1) / 10 * 10 + 1, i FROM n;
         INSERT INTO message_reads SELECT id, 'b', created_at FROM messages;"
    );
    hello_cc::empty_database(&path).execute_batch(&filling).unwrap();
    world.ok(&format!("import {}", path.display()));
    timed(|| assert_eq!(world.ok("gc --history --yes")["categories"]["messages"]["deleted"], messages))
}

fn change_long_task(changes: usize) -> f64 {
    let world = World::ready();
    let task = Some(pb::NewTask { title: "Port".into(), body: "word ".repeat(40_000), ..Default::default() });
    world.call(pb::CreateTaskRequest { call: world.caller("a"), task }).unwrap();
    timed(|| {
        for status in ["running", "blocked"].repeat(changes / 2) {
            let status = status.into();
            world.call(pb::UpdateTaskRequest { call: world.caller("a"), id: 1, status, ..Default::default() }).unwrap();
        }
    })
}

fn handoff_beside_untracked(files: usize) -> f64 {
    let world = World::ready();
    (0..files).for_each(|file| world.write(format!("a/folder/that/a/build/has/left/behind/file{file}.txt"), ""));
    timed(|| world.ok("handoff create --peer a --summary done"))
}

pub fn run(report: &mut Report) {
    for (name, smallest, time) in CASES {
        let sizes = [1, 10, 100].map(|factor| factor * smallest);
        let rounds = sizes.map(|size| [(); ROUNDS].map(|()| time(size)));
        let times = rounds.map(|rounds| median(&rounds));
        let measured = Vec::from_iter(sizes.iter().zip(times).map(|(size, ms)| format!("{size}: {ms:.1} ms")));
        let steepest = usize::from(times[2] / times[1] > times[1] / times[0]);
        let unit = format!("× for ten times N ({})", measured.join(", "));
        report.ratio(name, &unit, &rounds[steepest + 1], &rounds[steepest], Target::AtMost(12.0));
    }
    let mut node = with_messages(400_000);
    let (reads, searches): (Vec<_>, Vec<_>) = (0..ROUNDS).map(|_| read_beside_searches(&mut node)).unzip();
    let name = format!("the slowest read beside four searches, {:.1} ms", median(&reads));
    report.ratio(&name, &format!("× their {:.0} ms", median(&searches)), &reads, &searches, Target::AtMost(0.1));
}
