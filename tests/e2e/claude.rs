//! The real Claude Code against the mock model, in a namespace that has only loopback.

use std::fs;

use hcc_tests::{Process, World, binary};
use serde_json::{Value, json};

use crate::{assert_has, in_tests};

#[test]
fn two_real_agents_cannot_overwrite_each_other() {
    let claude = in_tests("providers/node_modules/.bin/claude");
    assert!(claude.exists(), "Claude Code is not installed; tests/run.sh does that");
    let world = World::fresh();
    let bash = |command: &str| json!({"tool": "Bash", "input": {"command": command}});
    let write =
        |path: &str| json!({"tool": "Write", "input": {"file_path": world.repo.join(path), "content": "written\n"}});
    let script = json!({
        "HOLDER": [
            bash("hccctl lock acquire --resource src/ --reason 'moving the parser'"),
            write("src/own.rs"),
            bash(r#"echo >../held; read -r writer <../asked; hccctl msg send --to "$writer" --body "$(echo PING | rev)"; echo >../mailed; read -r <../finished"#),
        ],
        "WRITER": [
            {"tool": "Read", "input": {"file_path": world.repo.join("src/a.rs")}},
            write("src/a.rs"),
            bash(r#"eval "$(hccctl env)"; echo "$HCC_PEER" >../asked; read -r <../mailed"#),
            write("docs/b.md"),
            bash("true"),
        ],
    });
    world.write("../script.json", script.to_string());

    let mut run = world.command(in_tests("providers/run_claude.sh"));
    run.arg(in_tests("scenarios/two_claudes.sh")).arg(&world.top).arg(claude);
    Process::piped(run.env("EXTRA_PATH", binary("hccctl").parent().unwrap()).env("LIMIT", "300")).finish().text();

    let read = |path: &str| fs::read_to_string(world.repo.join(path)).unwrap();
    assert_eq!([read("src/a.rs"), read("src/own.rs"), read("docs/b.md")], ["original\n", "written\n", "written\n"]);

    let data = |path: &str| serde_json::from_str::<Value>(&read(path)).unwrap()["data"].as_array().unwrap().clone();
    let [holder] = &data("../peers-while-held.json")[..] else {
        panic!("the holder's hooks and shell are not one peer")
    };
    assert_eq!(holder["evidence_state"], "live");
    let holder = holder["id"].as_str().unwrap();

    // The last request holds the whole conversation.
    let requests: Vec<Value> =
        read("../requests.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let conversations = requests.iter().map(|request| request["body"]["messages"].to_string());
    let conversation =
        conversations.filter(|text| text.contains("You are the WRITER")).max_by_key(String::len).unwrap();
    assert_has(&conversation, &format!("{holder} holds a lock on"));
    assert_has(&conversation, "moving the parser");
    assert_has(&conversation, &format!("from {holder} (note)"));
    assert_eq!(conversation.matches("GNIP").count(), 1);

    assert_eq!(data("../locks-at-the-end.json"), [(); 0].map(Value::from));
    assert_eq!(
        data("../peers-at-the-end.json").iter().map(|peer| &peer["evidence_state"]).collect::<Vec<_>>(),
        ["dead"; 2]
    );
}
