//! Runs a scenario of `tests/scenarios` with the real agent CLIs, and builds the steps of the mock model's script.

use std::fs;

use hcc_tests::{Process, World, binary};
use serde_json::{Value, json};

use crate::in_tests;

/// A scenario that has run to its end.
pub struct Run(pub World);

impl Run {
    /// `script` gives the model's steps for each prompt's marker.
    pub fn of(scenario: &str, script: impl Fn(&World) -> Value) -> Self {
        assert!(
            in_tests("providers/node_modules/.bin/codex").exists(),
            "the agent CLIs are not installed; tests/run.sh does that"
        );
        let world = World::fresh();
        world.repository("other");
        world.write("../script.json", script(&world).to_string());
        let node =
            std::env::split_paths(&std::env::var_os("PATH").unwrap()).find(|dir| dir.join("node").exists()).unwrap();
        // Only node itself, since its folder may hold the user's own agent CLIs.
        fs::create_dir(world.top.join("bin")).unwrap();
        std::os::unix::fs::symlink(node.join("node"), world.top.join("bin/node")).unwrap();
        let path = std::env::join_paths([
            binary("hccctl").parent().unwrap(),
            &world.top.join("bin"),
            &in_tests("providers/node_modules/.bin"),
        ]);

        let mut words = scenario.split(' ');
        let mut run = world.command(in_tests("providers/run.sh"));
        run.arg(in_tests("scenarios").join(words.next().unwrap())).arg(&world.top).args(words);
        let outcome = Process::piped(run.env("EXTRA_PATH", path.unwrap()).env("LIMIT", "300")).finish();
        assert_eq!(outcome.code, Some(0), "{}{}", outcome.stdout, outcome.stderr);
        Self(world)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.0.repo.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn kept(&self, name: &str) -> Value {
        serde_json::from_str::<Value>(&self.read(&format!("../{name}.json"))).unwrap()["data"].take()
    }

    pub fn column(&self, name: &str, field: &str) -> Vec<Value> {
        self.kept(name).as_array().unwrap().iter().map(|row| row[field].clone()).collect()
    }

    /// As `actor type`.
    pub fn events(&self) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        self.kept("events")
            .as_array()
            .unwrap()
            .iter()
            .map(|event| text(&event["actor"]) + " " + &text(&event["type"]))
            .collect()
    }

    #[track_caller]
    pub fn assert_events_in_order(&self, expected: &[&str]) {
        let events = self.events();
        let mut rest = events.iter();
        expected
            .iter()
            .for_each(|event| assert!(rest.any(|found| found == event), "no {event} in its place: {events:#?}"));
    }

    /// All that the model was sent in the conversation with this marker: its longest request.
    pub fn conversation(&self, marker: &str) -> String {
        let requests = self.read("../requests.jsonl");
        let bodies = requests.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["body"].take());
        let turns = bodies.map(|body| ["messages", "input", "contents"].map(|field| body[field].to_string()).concat());
        turns.filter(|text| text.contains(marker)).max_by_key(String::len).unwrap()
    }
}

pub fn tool(name: &str, input: Value) -> Value {
    json!({"tool": name, "input": input})
}

pub fn bash(command: &str) -> Value {
    tool("Bash", json!({"command": command}))
}

pub fn write(world: &World, path: &str) -> Value {
    tool("Write", json!({"file_path": world.repo.join(path), "content": "written\n"}))
}

/// Codex's model calls its tools from JavaScript.
pub fn codex(name: &str, input: Value) -> Value {
    tool("exec", format!("text(await tools.{name}({input}))").into())
}

pub fn patch(lines: &str) -> Value {
    codex("apply_patch", format!("*** Begin Patch\n{lines}\n*** End Patch").into())
}
