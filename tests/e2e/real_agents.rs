//! The real Claude Code, Codex and Gemini CLI against the mock model, in a namespace that has only loopback.

use hcc_tests::{World, binary};
use serde_json::{Value, json};

use crate::{
    assert_has,
    scenario::{Run, bash, codex, patch, tool, write},
};

impl Run {
    fn assert_was_guarded_and_got_its_mail(&self) {
        assert_eq!([self.read("src/a.rs"), self.read("b.md")], ["original\n", "written\n"]);
        let conversation = self.conversation("You are the AGENT");
        ["holder holds a lock on", "moving the parser", "You are agent "]
            .into_iter()
            .for_each(|part| assert_has(&conversation, part));
        assert_eq!((conversation.matches("GNIP").count(), self.kept("unread")), (1, json!([])));
    }
}

const CHANGE_A: &str = "*** Update File: src/a.rs\n@@\n-original\n+written";

#[test]
fn two_claude_codes_cannot_overwrite_each_other() {
    let run = Run::of("two_claudes.sh", |world| {
        json!({
            "HOLDER": [
                bash("hccctl lock acquire --resource src/ --reason 'moving the parser'"),
                write(world, "src/own.rs"),
                bash(r#"echo >../held; read -r writer <../asked
                        hccctl msg send --to "$writer" --body "$(echo PING | rev)"
                        echo >../mailed; read -r <../finished"#),
            ],
            "WRITER": [
                tool("Read", json!({"file_path": world.repo.join("src/a.rs")})),
                write(world, "src/a.rs"),
                bash("git clean -fd"),
                bash(r#"eval "$(hccctl env)"; echo "$HCC_PEER" >../asked; read -r <../mailed"#),
                write(world, "docs/b.md"),
                bash("true"),
            ],
        })
    });
    assert_eq!(
        ["src/a.rs", "src/own.rs", "docs/b.md"].map(|path| run.read(path)),
        ["original\n", "written\n", "written\n"]
    );
    assert_eq!(run.column("peers-while-held", "evidence_state"), ["live"], "its hooks and its shell are one peer");
    assert_eq!(run.column("scan", "peerId"), run.column("peers-while-held", "id"));

    let (holder, conversation) = (run.kept("peers-while-held")[0]["id"].take(), run.conversation("You are the WRITER"));
    for part in ["{} holds a lock on", "moving the parser", "from {} (note)", "would discard or move"] {
        assert_has(&conversation, &part.replace("{}", holder.as_str().unwrap()));
    }
    assert_eq!(conversation.matches("GNIP").count(), 1);
    assert_eq!(run.kept("locks-at-the-end"), json!([]));
    assert_eq!(run.column("peers-at-the-end", "evidence_state"), ["dead"; 2]);
}

#[test]
fn claude_code_is_guarded_and_is_the_same_peer_through_mcp() {
    let run = Run::of("one_agent.sh claude", |world| {
        let read = tool("Read", json!({"file_path": world.repo.join("src/a.rs")}));
        let lock = tool("mcp__hcc__lock_acquire", json!({"resources": ["b.md"]}));
        json!({"AGENT": [read, write(world, "src/a.rs"), lock, write(world, "b.md")]})
    });
    run.assert_was_guarded_and_got_its_mail();
    run.assert_events_in_order(&["agent guard.denied", "agent lock.acquired"]);
}

#[test]
fn gemini_is_guarded_also_when_it_names_only_the_end_of_a_path() {
    let run = Run::of("one_agent.sh gemini", |_| {
        json!({"AGENT": [
            tool("write_file", json!({"file_path": "src/a.rs", "content": "written\n"})),
            tool("replace", json!({
                "file_path": "a.rs", "instruction": "Change it", "old_string": "original", "new_string": "written",
            })),
            tool("mcp_hcc_lock_acquire", json!({"resources": ["b.md"]})),
            tool("run_shell_command", json!({"command": "hccctl note set from shell"})),
            tool("write_file", json!({"file_path": "b.md", "content": "written\n"})),
        ]})
    });
    run.assert_was_guarded_and_got_its_mail();
    run.assert_events_in_order(&["agent guard.denied", "agent guard.denied", "agent lock.acquired", "agent note.set"]);
}

#[test]
fn codex_is_guarded_and_works_through_mcp_from_its_sandbox() {
    let run = Run::of("one_agent.sh codex", |_| {
        json!({"AGENT": [
            patch(CHANGE_A),
            patch("*** Add File: harmless.md\n+x\n*** Add File: mine.md\n+x\n*** Update File: src/a.rs\n\
                   *** Move to: moved.rs\n@@\n-original\n+x"),
            codex("exec_command", json!({"cmd": format!("{} status; echo exit code $?", binary("hccctl").display())})),
            codex("mcp__hcc__task_create", json!({"title": "Write b"})),
            codex("mcp__hcc__task_claim", json!({})),
            codex("mcp__hcc__lock_acquire", json!({"resources": ["b.md"], "task": 1})),
            patch("*** Add File: b.md\n+written"),
            codex("mcp__hcc__send_message", json!({"to": "holder", "body": "b is written"})),
        ]})
    });
    run.assert_was_guarded_and_got_its_mail();
    assert!(!run.0.repo.join("harmless.md").exists() && !run.0.repo.join("moved.rs").exists());
    run.assert_events_in_order(&[
        "agent guard.denied",
        "agent guard.denied",
        "agent task.claimed",
        "agent lock.acquired",
        "agent message.sent",
    ]);
    let conversation = run.conversation("You are the AGENT");
    ["a sandbox blocks sockets here; use the tools of the MCP server hcc", "exit code 4", "the hcc tool send_message"]
        .into_iter()
        .for_each(|part| assert_has(&conversation, part));
}

#[test]
fn claude_code_and_codex_work_as_a_team() {
    let until_mail_says =
        |words: &str| bash(&format!("until hccctl msg inbox --all | grep -q '{words}'; do sleep 0.05; done"));
    let run = Run::of("claude_and_codex.sh", |_| {
        json!({
            "LEAD": [
                bash("hccctl lock acquire --resource src/a.rs --reason reading && \
                      hccctl task dispatch --to worker --title 'Change a'"),
                until_mail_says("may I have it"),
                bash("hccctl lock release --resource src/a.rs"),
                until_mail_says("a is changed"),
            ],
            "WORKER": [
                codex("mcp__hcc__task_claim", json!({"id": 1})),
                patch(CHANGE_A),
                codex("mcp__hcc__send_message", json!({"to": "lead", "body": "may I have it?", "wants_reply": true})),
                codex("mcp__hcc__lock_acquire", json!({"resources": ["src/a.rs"], "task": 1, "wait_seconds": 50})),
                patch(CHANGE_A),
                codex("mcp__hcc__handoff_create", json!({"summary": "a is changed", "task": 1, "to": "lead"})),
                codex("mcp__hcc__task_update", json!({"id": 1, "status": "done"})),
            ],
        })
    });
    assert_eq!(run.read("src/a.rs"), "written\n");
    run.assert_events_in_order(&[
        "lead task.dispatched",
        "worker task.claimed",
        "worker guard.denied",
        "worker message.sent",
        "lead lock.released",
        "worker lock.acquired",
        "worker handoff.created",
        "worker task.done",
    ]);
    assert_has(run.conversation("You are the WORKER"), "Task #1 assigned: Change a");
    assert_has(run.conversation("You are the LEAD"), "> Handoff #1: a is changed");
}

#[test]
fn twenty_messages_wake_an_idle_claude_code_once_and_leave_its_half_typed_line() {
    let run = Run::of("wake_claude.sh", |_| json!({"READY": [{"text": "done"}, bash("read -r <../go")]}));
    assert_eq!(run.kept("sent-1")["woken"], true);
    assert_eq!(run.events().iter().filter(|event| *event == "sleeper peer.woken").count(), 1);
    let conversation = run.conversation("GNIP-20.");
    assert_eq!(conversation.matches("Another peer has sent you mail").count(), 1);
    (1..=20)
        .for_each(|number| assert_eq!(conversation.matches(&format!("GNIP-{number}.")).count(), 1, "message {number}"));
    assert!(!conversation.contains("half typed"));
    assert_has(run.read("../screen.txt"), "half typed");
    assert_eq!([run.column("terminals", "type"), run.column("terminals-at-the-end", "type")].concat(), ["managed"]);
}

#[test]
fn two_codex_terminals_on_one_server_are_two_peers_each_in_its_own_project() {
    let lock = |file: &str| [codex("mcp__hcc__lock_acquire", json!({"resources": [file]}))];
    let run = Run::of("shared_codex_server.sh", |_| json!({"FIRST": lock("first.txt"), "SECOND": lock("second.txt")}));
    assert_eq!(run.read("../servers.txt"), "1\n");
    let peers = [run.column("peers", "id"), run.column("other-peers", "id")].concat();
    assert_eq!(peers, [run.column("locks", "owner"), run.column("other-locks", "owner")].concat());
    assert!(
        peers.len() == 2
            && peers[0] != peers[1]
            && peers.iter().all(|peer| peer.as_str().unwrap().starts_with("codex-")),
        "{peers:?}"
    );
    assert_eq!(run.column("peers", "evidence_state"), ["unknown"]);
    assert_has(run.conversation("GNIP"), "You are SECOND");

    assert_has(run.read("../up.txt"), "Codex: it does not trust hcc's hooks yet");
    assert_eq!([&run.kept("doctor-before")["healthy"], &run.kept("doctor-after")["healthy"]], [false, true]);
}

/// The owner adds a line to `src/a.rs`. The other is refused an edit and `sed -i`, runs a script, and undoes that.
fn assert_lost_work_comes_back(
    provider: &str,
    edit: impl Fn(&World, &str) -> Vec<Value>,
    shell: impl Fn(&str) -> Value,
) {
    let run = Run::of(&format!("lost_work.sh {provider}"), |world| {
        let wait = [shell("echo >../edited; read -r <../finished"), shell("true")];
        let script = "echo 'echo generated > src/a.rs' > ../generate.sh; bash ../generate.sh";
        let tries = ["sed -i s/owned/sedded/ src/a.rs", script, "cp src/a.rs ../wrecked", "hccctl change undo 2"];
        json!({
            "OWNER": ([edit(world, "owned"), wait.into()].concat()),
            "OTHER": ([edit(world, "taken"), tries.map(&shell).into()].concat()),
        })
    });
    assert_eq!([run.read("../wrecked"), run.read("src/a.rs")], ["generated\n", "original\nowned\n"]);
    assert_eq!(run.column("changes", "author"), ["other", "other", "owner"]);
    assert_eq!(run.column("changes", "certainty"), ["named", "inferred", "named"]);
    let (other, owner) = (run.conversation("You are the OTHER"), run.conversation("You are the OWNER"));
    assert_eq!(other.matches("owner is editing it").count(), 2, "{other}");
    ["Your call changed", "change undo 2`"].iter().for_each(|part| assert_has(&other, part));
    ["A call by other changed", "change undo 2`"].iter().for_each(|part| assert_has(&owner, part));
}

fn claude_edit(world: &World, line: &str) -> Vec<Value> {
    let (path, new) = (world.repo.join("src/a.rs"), format!("original\n{line}"));
    vec![
        tool("Read", json!({"file_path": path})),
        tool("Edit", json!({"file_path": path, "old_string": "original", "new_string": new})),
    ]
}

#[test]
fn claude_code_hears_of_lost_work_and_undoes_it() {
    assert_lost_work_comes_back("claude", claude_edit, bash);
}

#[test]
fn codex_hears_of_lost_work_and_undoes_it() {
    let edit = |_: &World, line: &str| vec![patch(&format!("*** Update File: src/a.rs\n@@\n original\n+{line}"))];
    let shell = |line: &str| {
        // Codex's shell has the system's PATH.
        let line = line.replace("hccctl", &binary("hccctl").to_string_lossy());
        codex("exec_command", json!({"cmd": line, "yield_time_ms": 120_000}))
    };
    assert_lost_work_comes_back("codex", edit, shell);
}

#[test]
fn gemini_hears_of_lost_work_and_undoes_it() {
    let edit = |_: &World, line: &str| {
        let new = format!("original\n{line}");
        vec![tool(
            "replace",
            json!({"file_path": "src/a.rs", "instruction": "Add", "old_string": "original", "new_string": new}),
        )]
    };
    assert_lost_work_comes_back("gemini", edit, |line| tool("run_shell_command", json!({"command": line})));
}

#[test]
fn two_subagents_of_claude_code_are_kept_apart() {
    let run = Run::of("subagents.sh", |world| {
        let subagent = |name: &str, is_in_background: bool| {
            let prompt = format!("You are the {name}.");
            tool("Agent", json!({"description": "work", "prompt": prompt, "run_in_background": is_in_background}))
        };
        let lock = bash("hccctl lock acquire --resource docs");
        json!({
            "FIRST": ([claude_edit(world, "first"), vec![lock.clone(), bash("echo >../edited; read -r <../finished")]].concat()),
            "SECOND": ([claude_edit(world, "second"), vec![bash("git stash"), lock, write(world, "own.md")]].concat()),
            "PARENT": [subagent("FIRST", true), bash("read -r <../edited"), subagent("SECOND", false), bash("echo >../finished")],
        })
    });
    assert_eq!([run.read("src/a.rs"), run.read("own.md")], ["original\nfirst\n", "written\n"]);
    let subagents = run.column("changes", "subagent");
    assert!(subagents.iter().all(Value::is_string) && subagents[0] != subagents[1], "{subagents:?}");
    let requests = run.read("../requests.jsonl");
    for part in ["a subagent of parent is editing it", "would discard or move", "locked by another subagent"] {
        assert!(requests.contains(part), "no model was told {part:?}");
    }
}

#[test]
fn a_clash_between_worktrees_reaches_both_models_once_and_a_clean_overlap_neither() {
    let run = Run::of("two_worktrees.sh", |world| {
        let edit = |path: &str, old: &str| {
            let path = world.top.join("one").join(path);
            let input = json!({"file_path": path, "old_string": old, "new_string": "by first"});
            [tool("Read", json!({"file_path": path})), tool("Edit", input)]
        };
        let shell = |line: &str| codex("exec_command", json!({"cmd": line, "yield_time_ms": 120_000}));
        // This only reads the mail, so the check is one that the hooks have started.
        let hccctl = binary("hccctl").display().to_string();
        let until_mailed =
            format!("until {hccctl} msg inbox --all --peer first | grep -q cleanly; do sleep 0.05; done");
        let wait = [bash("echo >../first-edited; read -r <../second-edited"), bash("echo more >>src/a.rs")];
        json!({
            "FIRST": ([edit("clean.txt", "top"), edit("src/a.rs", "original"), wait, [bash("true"), bash("true")]].concat()),
            "SECOND": [
                patch("*** Update File: clean.txt\n@@\n-bottom\n+by second"),
                patch(CHANGE_A),
                shell(&until_mailed),
                shell("echo >../second-edited"),
                shell("true"),
            ],
        })
    });
    assert_eq!([run.read("../one/clean.txt"), run.read("../two/clean.txt")].concat().matches("by ").count(), 2);
    assert_eq!(run.column("conflicts", "path"), ["src/a.rs"]);
    for (marker, other, branch) in [("You are the FIRST", "second", "two"), ("You are the SECOND", "first", "one")] {
        let conversation = run.conversation(marker).replace(['\\', '"'], "");
        assert_eq!(conversation.matches("will not merge cleanly").count(), 1, "{conversation}");
        assert_has(conversation, &format!("{other}, in another worktree on the branch {branch}: src/a.rs (line 1). "));
    }
}
