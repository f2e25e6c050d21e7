//! What all seven real agent CLIs must do alike, against the mock model.

use serde_json::{Map, Value, json};

use crate::{
    assert_has,
    scenario::{Run, edit_steps, mcp_steps, shell_step, tool},
};

const PROVIDERS: [&str; 7] = ["claude", "codex", "copilot", "gemini", "opencode", "pi", "qwen"];

fn assert_is_guarded_recorded_and_mailed(provider: &str) {
    let run = Run::of(&format!("one_agent.sh {provider}"), |world| {
        world.commit_files(&[("own.md", "original\n")]);
        let steps = [
            edit_steps(provider, world, "src/a.rs", "edited"),
            vec![shell_step(provider, "sed -i s/original/sedded/ src/a.rs")],
            mcp_steps(provider, "lock_acquire", json!({"resources": ["own.md"]})),
            edit_steps(provider, world, "own.md", "written"),
            vec![shell_step(provider, "echo more >>own.md")],
        ];
        json!({"You are the AGENT": steps.concat()})
    });
    assert_eq!([run.read("src/a.rs"), run.read("own.md")], ["original\n", "written\nmore\n"]);
    let conversation = run.conversation("You are the AGENT");
    assert_eq!(conversation.matches("holder holds a lock on").count(), 2, "{conversation}");
    assert_eq!((conversation.matches("GNIP").count(), run.kept("unread")), (1, json!([])));
    assert_eq!([run.column("changes", "author"), run.column("changes", "certainty")], [["agent"; 2], ["named"; 2]]);
    run.assert_events_in_order(&["agent guard.denied", "agent guard.denied", "agent lock.acquired"]);
    let peers = run.kept("peers");
    let mut kinds = Vec::from_iter(peers.as_array().unwrap().iter().map(|peer| peer["kind"].as_str().unwrap()));
    kinds.retain(|kind| *kind != "shell");
    assert_eq!(kinds, [provider]);
}

fn assert_edits_without_hccctl(provider: &str) {
    let run = Run::of(&format!("without_hccctl.sh {provider}"), |world| {
        world.commit_files(&[("second.md", "original\n")]);
        json!({
            "You are the FIRST": edit_steps(provider, world, "src/a.rs", "edited"),
            "You are the SECOND": edit_steps(provider, world, "second.md", "edited"),
        })
    });
    assert_eq!([run.read("src/a.rs"), run.read("second.md")], ["edited\n"; 2]);
}

fn assert_is_woken(provider: &str) {
    let run = Run::of(
        &format!("wake.sh {provider}"),
        |_| json!({"You are the AGENT": [{"text": "READY-NOW"}, shell_step(provider, "hccctl note set woken yes"), {"text": "GOT-IT"}, {"text": "SEEN-TOO"}], "": [{"text": "SEEN-TOO"}]}),
    );
    assert_eq!(run.conversation("GNIP").matches("GNIP").count(), 1);
    assert_has(run.read("../screen.txt"), "half typed");
    assert_eq!(run.column("peers", "id").len(), 2, "its shell is the same peer: {}", run.kept("peers"));
    assert!(provider != "copilot" || run.kept("sent")["wake"] != "woken");
    assert_eq!(run.kept("status")["unguarded"], json!([]));
}

fn assert_reports_how_turns_end(provider: &str) {
    let run = Run::of(&format!("turn_ends.sh {provider}"), |_| {
        json!({
            "You are the SUCCESSOR": [shell_step(provider, "hccctl lock acquire docs"), {"text": "ALL-DONE"}],
            "You are the AGENT": [{"status": 400}, shell_step(provider, "hccctl lock acquire src; touch ../sleeps; sleep 200")],
        })
    });
    assert_eq!(run.kept("failed")[0]["attention"]["reason"], "error");
    assert_eq!(run.column("working", "status"), ["working"]);
    assert_eq!([run.column("peers", "id"), run.column("locks", "owner")].concat(), ["agent"; 3]);
}

for_each!(is_guarded_recorded_and_mailed, assert_is_guarded_recorded_and_mailed: claude codex copilot gemini opencode pi qwen);
for_each!(edits_without_hccctl, assert_edits_without_hccctl: claude codex copilot gemini opencode pi qwen);
for_each!(reports_how_turns_end, assert_reports_how_turns_end: opencode pi qwen);
for_each!(is_woken, assert_is_woken: copilot opencode pi qwen);

#[test]
fn all_seven_share_one_repository() {
    let run = Run::of(&format!("all_seven.sh {}", PROVIDERS.join(" ")), |world| {
        PROVIDERS
            .iter()
            .for_each(|provider| world.commit_files(&[(&format!("{provider}.md"), "original\noriginal\n")]));
        let steps = |place: usize| {
            let (own, before) = (PROVIDERS[place], place.checked_sub(1).map(|before| PROVIDERS[before]));
            let mut steps = vec![shell_step(own, &format!("hccctl lock acquire {own}.md"))];
            steps.push(shell_step(own, &format!("echo original >{own}.md")));
            if let Some(before) = before {
                steps.extend(edit_steps(own, world, &format!("{before}.md"), "taken"));
                steps.push(shell_step(own, &format!("hccctl msg send {before} $(echo PING | rev)")));
            }
            let wait = shell_step(own, &format!("touch ../{own}-waits; until [ -e ../finish ]; do sleep 0.2; done"));
            // Codex waits at most 30 s for a command, whatever it is asked, and the others may take longer to join.
            steps.extend(std::iter::repeat_n(wait, if own == "codex" { 9 } else { 1 }));
            (format!("You are AGENT-{own}."), steps.into())
        };
        Map::from_iter((0..PROVIDERS.len()).map(steps)).into()
    });
    let sorted = |name, field| {
        let mut values = run.column(name, field);
        values.sort_by_key(Value::to_string);
        values
    };
    for (name, field) in [("peers", "id"), ("peers", "kind"), ("scan", "peerId"), ("changes", "author")] {
        assert_eq!(sorted(name, field), PROVIDERS, "{field} of {name}");
    }
    assert_eq!(run.column("peers", "evidence_state"), ["live"; 7]);
    for pair in PROVIDERS.windows(2) {
        assert_eq!(run.read(&format!("{}.md", pair[0])), "original\n");
        assert_has(run.conversation(&format!("AGENT-{}.", pair[1])), &format!("{} holds a lock on", pair[0]));
        assert_eq!(run.conversation(&format!("AGENT-{}.", pair[0])).matches("GNIP").count(), 1, "{}", pair[0]);
    }
}

#[test]
fn subagents_of_the_newer_clis_are_guarded_as_their_parents_peer() {
    for (provider, name, input) in [
        ("copilot", "task", json!({"agent_type": "general-purpose", "name": "helper", "mode": "sync"})),
        ("opencode", "task", json!({"subagent_type": "general"})),
        ("qwen", "agent", json!({"subagent_type": "general-purpose", "run_in_background": false})),
    ] {
        let run = Run::of(&format!("one_agent.sh {provider}"), |_| {
            let mut input = input.clone();
            (input["description"], input["prompt"]) = ("Help".into(), "You are the HELPER.".into());
            let lines = ["echo x >src/a.rs", "echo x >own.md"].map(|line| shell_step(provider, line));
            json!({"You are the AGENT": [tool(name, input)], "You are the HELPER": lines})
        });
        assert_eq!(
            (run.read("src/a.rs"), run.column("changes", "author")),
            ("original\n".into(), vec!["agent".into()])
        );
        assert!(run.column("changes", "subagent")[0].is_string(), "{provider}");
    }
}

#[test]
fn pi_is_guarded_under_each_spelling_that_it_tries() {
    let run = Run::of("one_agent.sh pi", |world| {
        world.commit_files(&[("src/it’s a.md", "original\n")]);
        let edit = |path: &str| tool("edit", json!({"path": path, "edits": [{"oldText": "original", "newText": "x"}]}));
        let url = format!("file://localhost{}/src/a.rs", world.repo.display());
        json!({"You are the AGENT": (["src/it's a.md", "src/it’s\u{a0}a.md", "~/../repo/src/a.rs", &url].map(edit))})
    });
    assert_eq!(run.conversation("You are the AGENT").matches("holder holds a lock on").count(), 4);
}

#[test]
fn the_patch_tool_that_a_gpt_model_gets_is_guarded() {
    let patch = "*** Begin Patch\n*** Update File: src/a.rs\n@@\n-original\n+patched\n*** End Patch";
    for (provider, setup, input) in [
        ("copilot", "export COPILOT_PROVIDER_MODEL_ID=gpt-5.4 COPILOT_PROVIDER_WIRE_API=responses", json!(patch)),
        ("opencode", r#"export OPENCODE_CONFIG_CONTENT='{"model": "mock/gpt-5"}'"#, json!({"patchText": patch})),
    ] {
        let run = Run::of(&format!("one_agent.sh {provider}"), |world| {
            world.write("../setup.sh", setup);
            json!({"You are the AGENT": [tool("apply_patch", input.clone())]})
        });
        assert_eq!(run.read("src/a.rs"), "original\n");
        assert_has(run.conversation("You are the AGENT"), "holder holds a lock on");
    }
}
