//! Times every read and hook, and the usual writes, through each interface and in projects of four sizes.

use std::{
    process::Command,
    thread,
    time::{Duration, Instant},
};

use hcc_proto::pb;
use hcc_tests::{McpServer, Process, Served, Size};
use serde_json::{Value, json};

use crate::{
    processes::{Case, race_timers},
    projects::{RARE_WORDS, project},
    report::{Report, Target, median, ms_since},
    throughput::{CALLERS, Rounds, lock_and_release, send},
    usage,
};

/// The first is the smallest project that fills the page of each list.
const SIZES: [Size; 4] = [
    Size { messages: 100, tasks: 700, locks: 13, peers: 13 },
    Size { messages: 10_000, tasks: 1000, locks: 100, peers: 20 },
    Size { messages: 100_000, tasks: 10_000, locks: 1000, peers: 50 },
    Size { messages: 1_000_000, tasks: 100_000, locks: 10_000, peers: 500 },
];
const RUNS_PER_ROUND: usize = 10;

/// Each command, with text that it must print. `RARE` stands for the number of the task of the peer `rare`.
const COMMANDS: &[(&str, &str)] = &[
    ("status --peer p0", "p0"),
    ("state --peer p0", "Timeline"),
    ("needs", "Why?"),
    ("conflicts", "none"),
    ("task list", "Port module"),
    ("task list --status done", "Port module"),
    ("task list --all --peer rare", "Rare"),
    ("task show RARE", "Rare"),
    ("team status --task RARE", "Rare"),
    ("msg inbox --peer p0", "unread"),
    ("msg inbox --peer p1 --all --limit 5", "p0"),
    ("msg show 1", "restation"),
    ("msg thread 1", "restation"),
    ("handoff list --task RARE", "rare"),
    ("handoff list", "rare"),
    ("handoff show 1", "Ported"),
    ("note get plan", "rare"),
    ("note list", "plan"),
    ("event tail", "task"),
    ("event tail --by rare", "note.set"),
    ("event tail --task RARE", "handoff"),
    ("event tail --type handoff", "handoff"),
    ("change list", "src/b.rs"),
    ("change list --by early", "src/early.rs"),
    ("change list --by p1", "crates/"),
    ("change list --task 1", "crates/m1.rs"),
    ("change list --uncommitted", "src/early.rs"),
    ("change list src/early.rs", "src/early.rs"),
    ("change show 1", "+early"),
    ("change diff", "written"),
    ("change undo --by writer --dry-run", "src/b.rs"),
    ("commit --by writer --dry-run", "src/b.rs"),
    ("peer list", "none"),
    ("sync status", "pair"),
    ("project list", "repo"),
    ("search the", "message"),
    // These print every peer or lock, so their time grows with those.
    ("peers", "p0"),
    ("lock list", "p0"),
    ("--json state --peer p0", "locks"),
];

/// A function that makes one call and returns its milliseconds.
type Timer<'a> = Box<dyn FnMut() -> f64 + 'a>;

/// A call to time in one project.
struct Call<'a> {
    name: String,
    /// The most that it may cost in the largest project, as a multiple of its cost in the smallest.
    target: Target,
    timer: Timer<'a>,
}

fn call<'a>(name: impl Into<String>, mut case: Case<'a>) -> Call<'a> {
    Call { name: name.into(), target: Target::AtMost(1.5), timer: Box::new(move || case.time_ms()) }
}

fn commands<'a>(node: &'a Served, size: &Size) -> Vec<Call<'a>> {
    let read = |(line, prints): &(&str, &'static str)| {
        call(*line, Case::new(node.hccctl(&line.replace("RARE", &(size.tasks + 1).to_string())), prints))
    };
    let mut calls = Vec::from_iter(COMMANDS.iter().map(read));
    for word in RARE_WORDS {
        calls.push(Call { target: Target::AtMost(3.0), ..read(&(&format!("search {word}"), word)) });
    }
    for (line, prints, undo) in [
        ("lock acquire --peer p0 docs", "docs", "lock release --peer p0 docs"),
        ("task next --peer worker", "#10", "task update --peer worker --id 10 --status pending"),
    ] {
        calls.push(call(line, Case::new(node.hccctl(line), prints).undone_by(node.hccctl(undo))));
    }
    calls
}

/// Times a hook whose answer depends on what the other calls have just done. It must not warn.
fn hook<'a>(name: String, mut command: Command, input: Vec<u8>) -> Call<'a> {
    let timer = Box::new(move || {
        let start = Instant::now();
        let outcome = Process::piped(&mut command).feed(&input).finish();
        let (elapsed, answer) = (ms_since(start), outcome.answer());
        assert!(answer["systemMessage"].is_null() && answer["hookSpecificOutput"]["permissionDecision"].is_null());
        elapsed
    });
    Call { name, target: Target::AtMost(1.5), timer }
}

fn hooks(node: &Served) -> Vec<Call<'_>> {
    let agent = node.started_agent("editor");
    let bash = |line| json!({"tool_name": "Bash", "tool_input": {"command": line}});
    let events = [
        ("before an edit", "PreToolUse", agent.edit_fields("src/a.rs")),
        ("before a shell line", "PreToolUse", bash("sed -i s/x/y/ src/a.rs && git status")),
        ("after a tool", "PostToolUse", bash("ls")),
        ("at a session's start", "SessionStart", Value::Null),
        ("at a prompt", "UserPromptSubmit", Value::Null),
        ("at a subagent's end", "SubagentStop", json!({"agent_id": "helper"})),
        ("at a turn's end", "Stop", Value::Null),
    ];
    let timed =
        |(name, event, fields)| hook(format!("hook {name}"), agent.hook_command(), agent.payload(event, fields));
    // These would change what the other calls find, so each has an agent of its own and a hook that undoes it.
    let lasting = [
        ("at a permission prompt", "PermissionRequest", bash("make"), "Stop"),
        ("at a session's end", "SessionEnd", Value::Null, "SessionStart"),
    ];
    let undone = lasting.map(|(name, event, fields, undoing)| {
        let agent = node.started_agent(event);
        let mut call = hook(format!("hook {name}"), agent.hook_command(), agent.payload(event, fields));
        let timer = Box::new(move || {
            let elapsed = (call.timer)();
            agent.context(undoing);
            elapsed
        });
        Call { timer, ..call }
    });
    events.map(timed).into_iter().chain(undone).collect()
}

fn mcp_tools(node: &Served) -> Vec<Call<'_>> {
    let tools = [
        ("status", json!({}), "Open tasks"),
        ("task_list", json!({}), "Port module"),
        ("change_list", json!({}), "src/b.rs"),
        ("read_mail", json!({}), "no unread mail"),
        ("note_get", json!({"key": "plan"}), "rare"),
        ("send_message", json!({"to": "p2", "body": "ready"}), "message #"),
        ("lock_acquire", json!({"resources": ["README.md"]}), "README.md"),
    ];
    let timed = |(tool, arguments, prints): (&'static str, Value, &'static str)| {
        let mut server = McpServer::start(node);
        let timer = Box::new(move || {
            let start = Instant::now();
            let (text, elapsed) = (server.call(tool, arguments.clone()).unwrap(), ms_since(start));
            assert!(text.contains(prints), "{tool}: {text}");
            elapsed
        });
        Call { name: format!("MCP {tool}"), target: Target::AtMost(1.5), timer }
    };
    tools.map(timed).into()
}

fn over_tls(node: &Served) -> Vec<Call<'_>> {
    let token = node.token("agent");
    let lines =
        [("status --peer p0", "p0"), ("task list", "Port module"), ("msg send --from p3 --to p3 --body x", "p3")];
    let timed = |(line, prints)| call(format!("TLS {line}"), Case::new(node.called_from(node, &token, line), prints));
    let mut calls = Vec::from(lines.map(timed));
    let mut agent = node.agent("remote");
    agent.variables.extend(node.variables(&token));
    agent.context("SessionStart").unwrap();
    let edit = agent.payload("PreToolUse", agent.edit_fields("src/remote.rs"));
    calls.push(hook("TLS hook before an edit".into(), agent.hook_command(), edit));
    calls
}

/// Times the console's filters of mail, which no command has, as single calls on an open connection.
fn console_filters<'a>(node: &'a Served, size: &Size) -> Vec<Call<'a>> {
    let all = pb::ListMessagesRequest {
        call: node.caller("p0"),
        page: Some(pb::Page { limit: 50, ..Default::default() }),
        ..Default::default()
    };
    let filters = [
        ("of a task", pb::ListMessagesRequest { task_id: Some(size.tasks + 1), ..all.clone() }),
        ("of a quiet peer", pb::ListMessagesRequest { peer: Some("rare".into()), ..all.clone() }),
        ("that is unread", pb::ListMessagesRequest { only_unread: true, ..all }),
    ];
    let timed = |(name, request): (&str, pb::ListMessagesRequest)| {
        let timer = Box::new(move || {
            let start = Instant::now();
            assert!(!node.call(request.clone()).unwrap().rows.is_empty());
            ms_since(start)
        });
        Call { name: format!("gRPC mail {name}"), target: Target::AtMost(1.5), timer }
    };
    filters.map(timed).into()
}

/// Searches for the first time, and waits for the index that this starts. Returns the milliseconds of each.
fn build_search_index(node: &Served) -> (f64, f64) {
    let (start, ticks) = (Instant::now(), || usage::ticks(&node.process().pid().to_string()));
    assert_eq!(node.column(&format!("search {}", RARE_WORDS[0]), "id"), ["1"]);
    let first_ms = ms_since(start);
    loop {
        assert!(start.elapsed() < Duration::from_secs(600), "the daemon never became idle");
        let (before, elapsed) = (ticks(), ms_since(start));
        thread::sleep(Duration::from_millis(500));
        if ticks() == before {
            return (first_ms, elapsed);
        }
    }
}

pub fn run(report: &mut Report) {
    let nodes = SIZES.each_ref().map(project);
    let [.., (first_ms, index_ms)] = nodes.each_ref().map(build_search_index);
    report.figure("first search among a million messages", first_ms, "ms", Target::None);
    report.figure("until its index is built", index_ms / 1000.0, "s", Target::None);

    let calls = nodes.iter().zip(&SIZES).flat_map(|(node, size)| {
        [commands(node, size), hooks(node), mcp_tools(node), over_tls(node), console_filters(node, size)]
    });
    let (labels, timers): (Vec<_>, _) = calls.flatten().map(|call| ((call.name, call.target), call.timer)).unzip();
    let rounds = race_timers(timers, RUNS_PER_ROUND);
    let of_size = Vec::from_iter(rounds.chunks(rounds.len() / SIZES.len()));
    for (place, (name, target)) in labels.iter().take(of_size[0].len()).enumerate() {
        let times = Vec::from_iter(of_size.iter().map(|rounds| format!("{:.2}", median(&rounds[place])))).join(", ");
        report.ratio(name, &format!("× ({times} ms)"), &of_size[SIZES.len() - 1][place], &of_size[0][place], *target);
    }

    let [.., large] = &nodes;
    assert_eq!(large.column("needs", "reason"), ["permission", "question", "review"]);
    large.block_on(async {
        let (mut callers, mut rounds) = (Vec::from_iter((0..CALLERS).map(|_| large.connect())), Rounds::default());
        for _ in 0..3 {
            rounds.add(&mut callers, async |caller, number| send(large, caller, number).await).await;
            rounds.add(&mut callers, async |caller, number| lock_and_release(large, caller, number).await).await;
        }
    });
    let memory = large.process().mebibytes("VmHWM");
    report.figure("most memory in the largest, with 64 callers", memory, "MiB", Target::AtMost(64.0));
}
