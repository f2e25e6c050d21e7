//! Times the same commands in a large project and in a nearly empty one, and measures the daemon's memory.

use hcc_tests::{Node, Size};

use crate::{
    processes::{Case, race},
    report::{Report, Target, median},
    throughput::{CALLERS, Rounds, lock_and_release, send},
};

const LARGE: Size = Size { messages: 1_000_000, tasks: 100_000, locks: 10_000, peers: 500 };
/// The smallest project in which the commands work.
const EMPTY: Size = Size { messages: 1, tasks: 10, locks: 1, peers: 1 };
const NAMES: [&str; 5] = ["edit hook", "lock acquire", "msg inbox", "status", "task next"];

fn project(size: &Size) -> Node {
    let mut node = Node::with_clone();
    node.daemon = None;
    node.fill_history(size);
    node.restart();
    node.fill_locks(size);
    node.ok("msg send --from p0 --to p0 --body unread");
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
