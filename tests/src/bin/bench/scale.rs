//! Times the same commands in a large project and in a nearly empty one, and measures the daemon's memory.

use hcc_proto::pb;
use hcc_tests::{Node, Size};

use crate::{
    processes::{Case, race},
    report::{Report, Target, median},
    throughput::{CALLERS, Rounds, lock_and_release, send},
};

const LARGE: Size = Size { messages: 1_000_000, tasks: 100_000, locks: 10_000, peers: 500 };
/// The smallest project in which the commands work.
const EMPTY: Size = Size { messages: 1, tasks: 30, locks: 1, peers: 1 };
const NAMES: [&str; 6] = ["edit hook", "lock acquire", "msg inbox", "status", "task next", "needs"];

fn project(size: &Size) -> Node {
    let mut node = Node::with_clone();
    node.daemon = None;
    node.fill_history(size);
    node.restart();
    node.fill_locks(size);
    node.ok("msg send --from p0 --to p0 --body unread");
    // Each peer works on a task, and the same few things need a person in both projects.
    for peer in 0..size.peers as i64 {
        let claim = pb::ClaimTasksRequest {
            call: node.caller(&format!("p{peer}")),
            ids: vec![size.tasks - 10 * peer],
            force: false,
        };
        node.call(claim).unwrap();
    }
    node.ok("task review 20 --peer p0");
    node.ok("ask human Why? --from p0");
    node.working_agent("asking", ".").ask_permission("make");
    node
}

fn case(node: &Node, name: &str) -> Case<'static> {
    match name {
        "edit hook" => {
            let agent = node.started_agent("editor");
            Case::new(agent.hook_command(), "").fed(agent.payload("PreToolUse", agent.edit_fields("src/a.rs")))
        }
        "lock acquire" => Case::new(node.hccctl("lock acquire --peer p0 --resource docs"), "docs")
            .undone_by(node.hccctl("lock release --peer p0 --resource docs")),
        "msg inbox" => Case::new(node.hccctl("msg inbox --peer p0"), "unread"),
        "needs" => Case::new(node.hccctl("needs"), "Why?"),
        "status" => Case::new(node.hccctl("status --peer p0"), "p0"),
        _ => Case::new(node.hccctl("task next --peer worker"), "#10")
            .undone_by(node.hccctl("task update --peer worker --id 10 --status pending")),
    }
}

pub fn run(report: &mut Report) {
    let nodes = [project(&EMPTY), project(&LARGE)];
    let rounds: [_; 2 * NAMES.len()] = race(std::array::from_fn(|place| case(&nodes[place % 2], NAMES[place / 2])));
    for (name, both) in NAMES.iter().zip(rounds.chunks(2)) {
        let name = format!("{name} in the large project, {:.2} ms", median(&both[1]));
        report.ratio(&name, "× in the empty one", &both[1], &both[0], Target::AtMost(1.5));
    }
    let [_, large] = &nodes;
    assert_eq!(large.column("needs", "reason"), ["permission", "question", "review"]);
    large.block_on(async {
        let (mut callers, mut rounds) = (Vec::from_iter((0..CALLERS).map(|_| large.connect())), Rounds::default());
        for _ in 0..3 {
            rounds.add(&mut callers, async |caller, number| send(large, caller, number).await).await;
            rounds.add(&mut callers, async |caller, number| lock_and_release(large, caller, number).await).await;
        }
    });
    report.figure(
        "most memory there, with 64 callers",
        large.process().mebibytes("VmHWM"),
        "MiB",
        Target::AtMost(64.0),
    );
}
