//! Which peer a hook or a command is.

use hcc_tests::{Agent, Process, World};
use serde_json::{Value, json};

use crate::assert_has;

fn peer_with(world: &World, variables: &[(&str, &str)]) -> Value {
    Process::piped(world.hccctl("--json env").envs(variables.iter().copied())).finish().data()["HCC_PEER"].take()
}

/// With the test as its provider process, so that the test's commands are this agent's too.
fn in_this_process(mut agent: Agent) -> Agent {
    agent.variables.push(("CLAUDE_PID", std::process::id().to_string()));
    agent
}

#[test]
fn a_launchers_name_goes_to_the_first_session_and_its_shell() {
    let world = World::ready();
    let first = world.started_agent("a");
    let mut nested = world.agent("a");
    nested.session = "550e8400-e29b-41d4-a716-446655440000".into();
    assert_has(nested.context("SessionStart").unwrap(), "You are claude-652c4b4d ");
    for (session, peer) in [(&first.session, "a"), (&nested.session, "claude-652c4b4d")] {
        assert_eq!(peer_with(&world, &[("HCC_PEER", "a"), ("CLAUDE_CODE_SESSION_ID", session)]), peer);
    }
}

#[test]
fn clear_and_resume_keep_the_peer_and_clear_keeps_its_locks() {
    for knows_its_process in [true, false] {
        let world = World::ready();
        let mut agent = if knows_its_process { in_this_process(world.agent("a")) } else { world.agent("a") };
        agent.context("SessionStart");
        agent.variables.retain(|(name, _)| *name != "HCC_PEER");
        world.ok("lock acquire --peer a --resource src");
        agent.hook("SessionEnd", json!({"reason": "clear"}));
        agent.session = "after-clear".into();
        assert_has(agent.hook("SessionStart", json!({"source": "clear"})), "You are a ");
        assert_eq!(world.column("lock list", "evidence_state"), [if knows_its_process { "live" } else { "unknown" }]);

        agent.hook("SessionEnd", json!({"reason": "other"}));
        assert_eq!(world.column("peers", "evidence_state"), ["dead"]);
        world.ok("down");
        world.ok("status");
        assert_has(agent.hook("SessionStart", json!({"source": "resume"})), "You are a ");
    }
}

#[test]
fn the_guard_admits_the_session_that_locked_under_another_name() {
    let world = World::ready();
    let agent = in_this_process(world.agent("a"));
    agent.context("SessionStart");
    assert_eq!(peer_with(&world, &[("HCC_PEER", "ignored")]), "a", "an ancestor beats the variable");
    assert_eq!(world.ok("lock acquire --peer alias --resource src")["owner"], "alias");
    assert_eq!([agent.denial("src/a.rs").is_some(), world.agent("b").denial("src/a.rs").is_some()], [false, true]);
}

#[test]
fn a_pid_that_is_no_ancestor_is_not_believed() {
    let world = World::ready();
    let (stranger, mut agent) = (world.idler(), world.agent("a"));
    agent.variables.push(("CLAUDE_PID", stranger.pid().to_string()));
    agent.context("SessionStart");
    assert_eq!(world.column("peers", "evidence_state"), ["unknown"]);
}

#[test]
fn terminals_and_scripts_are_told_apart() {
    let world = World::ready();
    let pane = |id| peer_with(&world, &[("TMUX", "/socket,1,0"), ("TMUX_PANE", id)]);
    assert!(pane("%1") == pane("%1") && pane("%1") != pane("%2"));
    let script = || world.shell(r#"hccctl env; echo "$(hccctl env | cat)""#).text();
    let (one, other) = (script(), script());
    assert!(one != other && one[..one.len() / 2] == one[one.len() / 2..]);
}

#[test]
fn join_prints_what_a_shell_can_evaluate() {
    let world = World::ready();
    let script =
        r#"eval "$(hccctl join --peer "it's \$(touch boom)")"; cd /; hccctl --json lock acquire --resource src/a.rs"#;
    let lock = world.shell(script).data();
    assert_eq!([&lock["owner"], &lock["resource"]], ["it's $(touch boom)", "src/a.rs"]);
    assert!(!world.repo.join("boom").exists());
}

#[test]
fn run_is_the_command_and_refuses_a_name_that_is_running() {
    let world = World::ready();
    let outcome = world.run("run --peer a --cwd src -- sh -c 'echo $HCC_PEER $HCC_ROOT $PWD $1; exit 9' sh --json");
    assert_eq!((outcome.code, outcome.stdout), (Some(9), format!("a {0} {0}/src --json\n", world.repo.display())));
    assert_eq!(world.run("run -- sh -c 'kill -TERM $$'").code, None);

    let _running = world.live_peer("b");
    world.run("run --peer b -- true").error(3, "PEER_IN_USE");
    world.text("run --peer b --force -- true");
}

#[test]
fn register_keeps_what_it_is_not_given() {
    let world = World::ready();
    world.ok("register --peer a --kind codex --role reviewer --cap rust --cap sql");
    let peer = world.ok("register --peer a --status away");
    let fields = ["kind", "role", "capabilities", "status", "branch"].map(|field| &peer[field]);
    assert_eq!(fields, ["codex", "reviewer", "rust,sql", "away", "main"]);
    assert_eq!(world.ok("heartbeat --peer a --status back")["status"], "back");
    assert_has(&world.ok("prompt --peer a")["prompt"], "hccctl task next --peer a");
}

#[test]
fn a_session_is_one_peer_in_a_second_project_also_after_clear() {
    let world = World::ready();
    let other = world.repository("other");
    let mut agent = in_this_process(world.agent("a"));
    agent.context("SessionStart");
    assert_eq!(world.run_in(&other, "lock acquire --resource src").data()["evidence_state"], "live");
    agent.session = "after-clear".into();
    agent.hook("SessionStart", json!({"source": "clear"}));
    assert_eq!(agent.denial(other.join("src/a.rs")), None);
    assert_eq!(world.column("peers --root ../other", "id"), ["a"]);
}

#[test]
fn a_hook_that_outlives_its_session_does_not_bring_the_peer_back() {
    let world = World::ready();
    let agent = world.started_agent("a");
    agent.hook("SessionEnd", json!({"reason": "other"}));
    assert_eq!(agent.denial("src/a.rs"), None);
    assert_eq!(world.column("peers", "evidence_state"), ["dead"]);
    assert_eq!(world.agent("b").denial("src/a.rs"), None);
}
