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
        // Only node itself, since its folder holds other programs too.
        fs::create_dir(world.top.join("bin")).unwrap();
        std::os::unix::fs::symlink(in_tests("../target/tools/nodejs-26/bin/node"), world.top.join("bin/node")).unwrap();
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

/// Runs a line with a provider's shell tool.
pub fn shell_step(provider: &str, line: &str) -> Value {
    match provider {
        "claude" => bash(line),
        "codex" => {
            // Codex's shell has the system's PATH.
            let line = line.replace("hccctl", &binary("hccctl").to_string_lossy());
            codex("exec_command", json!({"cmd": line, "yield_time_ms": 280_000}))
        }
        "gemini" => tool("run_shell_command", json!({"command": line})),
        "qwen" => tool("run_shell_command", json!({"command": line, "timeout": 280_000})),
        "copilot" => tool("bash", json!({"command": line, "description": "Run it", "initial_wait": 280})),
        "opencode" => tool("bash", json!({"command": line, "timeout": 280_000})),
        _ => tool("bash", json!({"command": line})),
    }
}

/// Reads a file, as some providers demand, and replaces its line `original` with the provider's edit tool.
pub fn edit_steps(provider: &str, world: &World, path: &str, new: &str) -> Vec<Value> {
    let (full, old) = (world.repo.join(path), "original");
    let usual = json!({"file_path": full, "old_string": old, "new_string": new});
    match provider {
        "claude" => vec![tool("Read", json!({"file_path": full})), tool("Edit", usual)],
        "codex" => vec![patch(&format!("*** Update File: {path}\n@@\n-{old}\n+{new}"))],
        "gemini" => vec![tool(
            "replace",
            json!({"file_path": path, "instruction": "Change it", "old_string": old, "new_string": new}),
        )],
        "qwen" => vec![tool("read_file", json!({"file_path": full})), tool("edit", usual)],
        "copilot" => vec![tool("edit", json!({"path": full, "old_str": old, "new_str": new}))],
        "opencode" => vec![
            tool("read", json!({"filePath": full})),
            tool("edit", json!({"filePath": path, "oldString": old, "newString": new})),
        ],
        _ => vec![tool(
            "edit",
            json!({"path": format!("file://{}", full.display()), "edits": [{"oldText": old, "newText": new}]}),
        )],
    }
}

/// Calls a tool of hcc's MCP server.
pub fn mcp_steps(provider: &str, name: &str, input: Value) -> Vec<Value> {
    let usual = format!("mcp__hcc__{name}");
    match provider {
        "codex" => vec![codex(&usual, input)],
        "gemini" => vec![tool(&format!("mcp_hcc_{name}"), input)],
        "copilot" => vec![tool(&format!("hcc-{name}"), input)],
        "opencode" => vec![tool(&format!("hcc_{name}"), input)],
        "qwen" => vec![tool("tool_search", json!({"query": format!("select:{usual}")})), tool(&usual, input)],
        _ => vec![tool(&usual, input)],
    }
}
