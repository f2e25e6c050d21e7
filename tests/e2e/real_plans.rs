//! The real agent CLIs, interactive, as they wait for a person and work through a plan.

use serde_json::{Value, json};

use crate::{
    assert_has,
    scenario::{Run, bash, codex, shell_step, tool},
};

fn assert_waits_at_a_prompt(provider: &str, step: Value) {
    let run = Run::of(&format!("permission.sh {provider}"), |_| json!({"AGENT": [step]}));
    println!("{provider} was in `needs` {} ms after its prompt was seen", run.read("../delay-ms.txt").trim());
    let need = run.kept("needs")[0].take();
    assert_eq!([&need["peer"], &need["reason"]], ["agent", "permission"]);
    assert_has(&need["detail"], "touch allowed.txt");
    assert_eq!(run.kept("peers")[0]["attention"]["reason"], "permission");
    assert_eq!(run.kept("sent")["wake"], "needs_person");
    assert_eq!(serde_json::from_str::<Value>(&run.read("../calls.jsonl")).unwrap(), need, "one notification");
}

#[test]
fn claude_code_at_a_permission_prompt() {
    assert_waits_at_a_prompt("claude", bash("touch allowed.txt"));
}

#[test]
fn codex_at_a_permission_prompt() {
    let input =
        json!({"cmd": "touch allowed.txt", "sandbox_permissions": "require_escalated", "justification": "May I?"});
    assert_waits_at_a_prompt("codex", codex("exec_command", input));
}

#[test]
fn gemini_at_a_permission_prompt() {
    assert_waits_at_a_prompt("gemini", tool("run_shell_command", json!({"command": "touch allowed.txt"})));
}

#[test]
fn copilot_at_a_permission_prompt() {
    assert_waits_at_a_prompt("copilot", shell_step("copilot", "touch allowed.txt"));
}

#[test]
fn opencode_at_a_permission_prompt() {
    assert_waits_at_a_prompt("opencode", shell_step("opencode", "touch allowed.txt"));
}

#[test]
fn qwen_at_a_permission_prompt() {
    assert_waits_at_a_prompt("qwen", shell_step("qwen", "touch allowed.txt"));
}

#[test]
fn claude_code_at_a_rate_limit_shows_an_error_and_loses_no_mail() {
    let run = Run::of("rate_limit.sh", |_| json!({"AGENT": [{"text": "done"}, {"status": 429}]}));
    assert_eq!(run.column("needs", "reason"), ["error"]);
    assert_has(&run.kept("needs")[0]["detail"], "rate_limit");
    assert_eq!(run.column("unread", "body"), ["FIRST-GNIP"]);
    assert_eq!([&run.kept("first")["wake"], &run.kept("second")["wake"]], ["woken", "needs_person"]);
    assert_has(run.conversation("SECOND-GNIP").split("Please go on.").last().unwrap(), "FIRST-GNIP");
}

/// The shell line of a worker that does one task, if it gets one. The work takes a while, since Codex may take 10 s to
/// start a turn after it was woken, and the others would finish a phase meanwhile.
fn one_task(options: &str) -> String {
    format!(
        r#"hccctl task next {options} | sed -n 's/^task #\([0-9]*\).*/\1/p' |
           xargs -r -I ID sh -c 'sleep 6; hccctl task done ID'"#
    )
}

#[test]
fn three_agents_share_a_plan_of_forty_tasks_with_no_keystroke() {
    let run = Run::of("plan.sh", |world| {
        let task = |number: usize| {
            let after = (0..40).filter(|other| other / 10 + 1 == number / 10);
            json!({"key": number, "title": format!("Part {number}"), "after": Vec::from_iter(after)})
        };
        world.write("../plan.json", json!({"tasks": Vec::from_iter((0..40).map(task))}).to_string());
        let through_mcp = r"
            const id = JSON.stringify(await tools.mcp__hcc__task_claim({})).match(/task #(\d+) \(claimed/);
            if (id) {
                await tools.exec_command({cmd: 'sleep 6'});
                await tools.mcp__hcc__task_update({id: +id[1], status: 'done'});
            }";
        // Each turn does one task and then stops, so only hcc keeps the agents going. Gemini cannot be woken, and
        // waits.
        let turns = |step: Value| Vec::from_iter((0..60).flat_map(|_| [step.clone(), json!({"text": "done"})]));
        // Gemini takes five equal calls for a loop, and stops.
        let waiting =
            |round: u32| tool("run_shell_command", json!({"command": one_task(&format!("--wait {}", 240 + round))}));
        json!({
            "You are CLAUDE": turns(bash(&one_task(""))),
            "You are CODEX": turns(tool("exec", through_mcp.into())),
            "You are GEMINI": Vec::from_iter((0..40).map(waiting)),
        })
    });
    let (owners, events) = (run.column("tasks", "owner"), run.events());
    let shares = ["claude", "codex", "gemini"].map(|name| owners.iter().filter(|owner| *owner == name).count());
    println!("Claude Code, Codex and Gemini CLI did {shares:?}");
    assert!(shares.iter().all(|share| *share >= 8), "{shares:?}");
    for kind in [" task.claimed", " task.done"] {
        assert_eq!(events.iter().filter(|event| event.ends_with(kind)).count(), 40);
    }
    assert_eq!(run.column("told", "kind"), ["task.done"; 40]);
    run.assert_events_in_order(&["lead plan.loaded", "claude peer.woken"]);
    run.assert_events_in_order(&["lead plan.loaded", "codex peer.woken"]);
}

#[test]
fn a_killed_claude_codes_task_is_a_need_and_another_finishes_it() {
    let run = Run::of("killed_worker.sh", |_| {
        json!({
            "You are FIRST": [bash("hccctl task next && sleep 100")],
            "You are SECOND": [
                bash("hccctl task next"),
                {"text": "done"},
                bash("read -r <../go; hccctl task takeover 1 --reason gone && hccctl task done 1"),
            ],
        })
    });
    assert_eq!([run.column("needs", "reason"), run.column("needs", "peer")].concat(), ["owner_gone", "first"]);
    assert_has(run.conversation("You are SECOND"), "Task #1 has lost its owner");
    assert_eq!([&run.kept("task")["status"], &run.kept("task")["owner"]], ["done", "second"]);
    assert_eq!(run.kept("needs-at-the-end"), json!([]));
}
