//! Times lock calls while a terminal floods the console's WebSocket.

use std::{fs, time::Instant};

use hcc_tests::{Node, Process, World, eventually};
use serde_json::{Value, json};

use crate::{
    report::{Report, Target, median, ms_since},
    throughput::lock_and_release,
};

const ROUNDS: usize = 7;
const RUNS_PER_ROUND: usize = 300;

fn lock_and_release_ms(world: &World) -> f64 {
    world.block_on(async {
        let (mut connection, mut times) = (world.connect(), Vec::new());
        for _ in 0..RUNS_PER_ROUND {
            let start = Instant::now();
            lock_and_release(world, &mut connection, 0).await;
            times.push(ms_since(start));
        }
        median(&times)
    })
}

/// Opens the terminal's WebSocket with curl, as the console's page would, and writes what arrives to the file `shown`.
fn watch_as_a_page(world: &World, terminal: &str) -> Process {
    let link = world.ok("web --port 0")["url"].as_str().unwrap().to_owned();
    let (origin, rest) = link.split_once("/#token=").unwrap();
    let (token, project) = rest.split_once("&project=").unwrap();
    let curl = |path: &str, headers: &[&str]| {
        let mut curl = world.command("curl");
        curl.current_dir(&world.top).args(["-fsSN", "-b", "cookies", "-c", "cookies", &format!("{origin}/api/{path}")]);
        curl.args(["-H", &format!("Origin: {origin}")]).args(headers.iter().flat_map(|header| ["-H", header]));
        curl
    };
    let mut sign_in = curl("sign-in", &["Content-Type: application/json"]);
    let answer = Process::piped(sign_in.args(["-d", &json!({"token": token}).to_string()])).finish().text();
    let proof = serde_json::from_str::<Value>(&answer).unwrap()["proof"].as_str().unwrap().to_owned();
    let upgrade = [
        "Connection: Upgrade",
        "Upgrade: websocket",
        "Sec-WebSocket-Version: 13",
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
        &format!("Sec-WebSocket-Protocol: hcc, {proof}"),
    ];
    let path = format!("terminal?project={project}&terminal={terminal}&columns=200&rows=50");
    Process::start(curl(&path, &upgrade).args(["-o", "shown"]))
}

pub fn run(report: &mut Report) {
    let node = Node::with_clone();
    let [mut calm, mut unwatched, mut watched] = [const { Vec::new() }; 3];
    let shown = || fs::metadata(node.top.join("shown")).map_or(0, |file| file.len());
    let mut most_mebibytes: f64 = 0.0;
    for round in 0..ROUNDS {
        calm.push(lock_and_release_ms(&node));
        let name = format!("flood-{round}");
        node.ok(&format!("peer start {name} -- timeout 60 base64 /dev/urandom"));
        unwatched.push(lock_and_release_ms(&node));
        let page = watch_as_a_page(&node, &name);
        eventually("it floods", || shown() > 100_000);
        let before = shown();
        watched.push(lock_and_release_ms(&node));
        assert!(shown() > before, "the flood went on");
        most_mebibytes = most_mebibytes.max(node.process().mebibytes("VmRSS"));
        drop(page);
        node.ok(&format!("peer stop {name} --kill"));
        fs::remove_file(node.top.join("shown")).unwrap();
    }
    report.figure("lock and release", median(&calm), "ms", Target::None);
    for (name, times) in [("beside a flood that nobody watches", &unwatched), ("while the daemon relays it", &watched)]
    {
        report.ratio(&format!("{name}, {:.2} ms", median(times)), "× that", times, &calm, Target::None);
    }
    report.figure("the daemon's most memory", most_mebibytes, "MiB", Target::AtMost(64.0));
}
