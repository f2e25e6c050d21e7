//! `doctor`, and the settings of all three providers.

use std::fs;

use hcc_tests::{Pair, World};
use serde_json::Value;

use crate::{NOTHING, assert_has};

/// Each as `name: fix`.
fn problems(world: &World) -> Vec<String> {
    let outcome = world.run("doctor");
    let report = serde_json::from_str::<Value>(&outcome.stdout).unwrap()["data"].take();
    let problems = report["checks"].as_array().unwrap().iter().filter(|check| check["status"] == "problem");
    let problems: Vec<_> = problems
        .map(|check| format!("{}: {}", check["name"].as_str().unwrap(), check["fix"].as_str().unwrap()))
        .collect();
    assert_eq!(
        (outcome.code, &report["healthy"]),
        (Some(i32::from(!problems.is_empty())), &problems.is_empty().into())
    );
    problems
}

#[test]
fn each_problem_comes_with_a_fix_that_works() {
    let world = World::fresh();
    world.stand_in("claude", "true");
    assert_eq!(problems(&world), ["claude hooks: run `hccctl up`", "claude MCP server: run `hccctl up`"]);
    world.ok("up");
    assert_eq!(problems(&world), NOTHING);
    assert_eq!(world.ok("doctor")["integrity_check"], "ok");
    world.ok("down");
    assert_eq!(problems(&world), ["daemon: run `hccctl up`"]);
    world.ok("up");

    world.ok("shim install");
    assert_has(problems(&world).concat(), "claude shim: open a new shell");
    world.ok("shim uninstall");
    let settings = world.top.join("home/.claude/settings.json");
    world.write(&settings, fs::read_to_string(&settings).unwrap().replacen('{', r#"{"disableAllHooks": true,"#, 1));
    assert_eq!(problems(&world), ["claude: remove that setting"]);
    assert_has(&world.ok("up")["warnings"], "disableAllHooks");
}

#[test]
fn up_never_grants_codex_its_trust_and_uninstall_gives_every_file_back() {
    let world = World::fresh();
    let files = [
        (".codex/config.toml", "# mine\r\nmodel = 'x'\r\n[mcp_servers.other]\r\ncommand = 'o'"),
        (".codex/hooks.json", r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "mine"}]}]}}"#),
        (".gemini/settings.json", "{\n  // mine\n  \"mcpServers\": {}\n}\n"),
        (".claude.json", "{\n  \"numStartups\": 3\n}"),
        (".claude/settings.json", "{}"),
    ];
    let read = |file: &str| fs::read_to_string(world.top.join("home").join(file)).unwrap();
    files.iter().for_each(|(file, text)| world.write(world.top.join("home").join(file), text));
    assert_has(world.text("up"), "warning: Codex: it skips hooks until you trust them");
    assert!(
        files.iter().all(|(file, _)| read(file).contains("hccctl")) && !read(".codex/config.toml").contains("trust")
    );
    // Codex trusts a hook by its place.
    assert_eq!(
        serde_json::from_str::<Value>(&read(".codex/hooks.json")).unwrap()["hooks"]["Stop"][0]["hooks"][0]["command"],
        "mine"
    );
    world.ok("uninstall");
    assert_eq!(files.map(|(file, _)| read(file)), files.map(|(_, text)| text));
}

#[test]
fn scan_finds_an_agent_that_has_no_hooks_and_registers_it() {
    let world = World::ready();
    world.shell("cp /bin/sleep ../gemini").text();
    let agent = hcc_tests::Process::start(world.command(world.top.join("gemini")).arg("600"));
    // Other tests' agents run on this host too.
    let found =
        |line| world.ok(line).as_array().unwrap().iter().find(|found| found["pid"] == agent.pid()).unwrap().clone();
    assert_eq!([&found("scan")["kind"], &found("scan")["status"]], ["gemini", "unregistered"]);
    assert_eq!(found("scan --register")["status"], "peer");
    assert_eq!(world.column("peers", "evidence_state"), ["live"]);
}

#[test]
fn it_tells_of_a_link_that_is_down_or_paused() {
    let pair = Pair::fresh();
    assert_has(pair.joiner.text("doctor"), "ok       partner: ");
    pair.cut();
    assert_has(pair.joiner.text("doctor"), "note     partner: no sync with ");
    pair.joiner.ok("sync pause");
    assert_has(pair.joiner.text("doctor"), "hccctl sync resume");
}
