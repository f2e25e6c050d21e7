//! Agents that call a daemon over TLS, as from a container.

use hcc_tests::{Agent, Process, Relay, Served, World, eventually};
use rustix::process::Signal;
use serde_json::json;

use crate::{
    NOTHING, assert_has,
    scenario::{Run, edit_steps, mcp_steps, shell_step},
};

/// A daemon, and another host that reaches it through a relay.
struct Setting {
    served: Served,
    there: World,
    relay: Relay,
    token: String,
}

impl Setting {
    fn new() -> Self {
        let (served, there) = (Served::start(), World::fresh());
        there.git(&there.repo, "remote add origin https://example.com/team/repo.git");
        Self { relay: Relay::to((served.ip, 7443).into()), token: served.token("agent"), served, there }
    }

    /// Returns the agent `far`.
    fn agent(&self) -> Agent<'_> {
        let mut agent = self.there.agent("far");
        agent.variables.extend(self.served.variables(&self.token));
        agent.variables.push(("HCC_RUNTIME_URL", format!("https://{}", self.relay.address)));
        agent
    }

    /// Starts its session in a process that stands for its CLI, and waits until it is live.
    fn start(&self) -> Process {
        let mut cli = self.there.command("sh");
        cli.args(["-c", r#"export CLAUDE_PID=$$; while read -r line; do eval "$line" >&2; echo; done"#]);
        let mut process = Process::piped(cli.envs(self.agent().variables));
        self.hook_in(&mut process, &self.agent(), "SessionStart");
        self.becomes("live");
        process
    }

    /// Has that process run a hook.
    fn hook_in(&self, process: &mut Process, agent: &Agent, event: &str) {
        self.there.write("../event.json", agent.payload(event, json!({})));
        process.write_line("hccctl hook <../event.json");
        process.read_line();
    }

    #[track_caller]
    fn becomes(&self, evidence: &str) {
        eventually(evidence, || self.served.column("peers", "evidence_state").first().is_some_and(|it| it == evidence));
    }

    fn run_as(&self, agent: &Agent, line: &str) -> String {
        let mut command = self.there.hccctl(line);
        Process::piped(command.envs(agent.variables.clone()).env("CLAUDE_CODE_SESSION_ID", &agent.session))
            .finish()
            .stdout
    }
}

#[test]
fn a_session_is_live_while_its_link_lasts_and_dead_when_its_process_exits() {
    let mut setting = Setting::new();
    let process = setting.start();
    setting.run_as(&setting.agent(), "lock acquire src");
    let locks = |setting: &Setting| setting.served.column("lock list", "owner");

    setting.relay.cut();
    setting.becomes("unknown");
    assert_eq!(locks(&setting), ["far"]);
    setting.relay.mend();
    setting.becomes("live");
    setting.served.node.restart();
    setting.becomes("live");
    assert_eq!(locks(&setting), ["far"]);

    process.signal(Signal::KILL);
    setting.becomes("dead");
    assert_eq!(locks(&setting), NOTHING);
}

#[test]
fn an_exit_during_a_cut_is_reported_after_it() {
    let setting = Setting::new();
    let process = setting.start();
    setting.relay.cut();
    setting.becomes("unknown");
    drop(process);
    setting.relay.mend();
    setting.becomes("dead");
}

#[test]
fn locks_stop_its_shell_lines_and_doctor_says_what_is_not_recorded() {
    let setting = Setting::new();
    let (process, agent) = (setting.start(), setting.agent());
    setting.served.ok("lock acquire --peer near src");
    for line in ["sed -i s/a/b/ src/a.rs", "echo x >src/new", "cd src && rm a.rs", "rm -r src"] {
        assert_has(agent.bash(line).denied(), "near holds a lock");
    }
    agent.bash("echo x >free").ran();
    assert_has(setting.run_as(&agent, "doctor"), "changes: they are not recorded");

    agent.context("SessionEnd");
    let streams = || setting.there.shell(&format!("pgrep -f -- '--keep-aliv[e].* --host {}$'", process.pid())).code;
    eventually("its helper has gone", || streams() == Some(1));
}

#[test]
fn a_session_that_two_processes_run_ends_with_the_last() {
    let setting = Setting::new();
    let (first, mut second, third) = (setting.start(), setting.start(), setting.start());
    setting.run_as(&setting.agent(), "lock acquire src");
    setting.hook_in(&mut second, &setting.agent(), "SessionEnd");
    let helper = format!("pgrep -f -- '--keep-aliv[e].* --host {}$'", first.pid());
    drop(first);
    eventually("the exit has been reported", || setting.there.shell(&helper).code == Some(1));
    setting.becomes("live");
    assert_eq!(setting.served.column("lock list", "owner"), ["far"]);
    drop(third);
    setting.becomes("dead");

    // A hook in the middle of a turn shows that the session runs again.
    setting.hook_in(&mut second, &setting.agent(), "PostToolUse");
    setting.becomes("live");
}

#[test]
fn it_is_live_in_a_second_project_too() {
    let setting = Setting::new();
    for world in [&*setting.served.node, &setting.there] {
        world.git(&world.repository("second"), "remote add origin https://example.com/team/second.git");
    }
    setting.served.run_in("../second", "init").data();
    let process = setting.start();
    setting.run_as(&setting.agent(), "--project second lock acquire src");
    let evidence = || setting.served.column("--project second peers", "evidence_state");
    assert_eq!(evidence(), ["live"]);
    setting.served.repository("third");
    setting.served.run_in("../third", "init").data();
    setting.served.ok("project merge third --yes");
    assert_eq!(evidence(), ["live"], "a merge reloads the peers");
    drop(process);
    eventually("it is dead there", || evidence() == ["dead"]);
}

#[test]
fn a_pid_that_is_not_above_the_hook_is_no_evidence() {
    let setting = Setting::new();
    let (mut agent, stranger) = (setting.agent(), setting.there.idler());
    agent.variables.push(("CLAUDE_PID", stranger.pid().to_string()));
    agent.context("SessionStart");
    // A hook starts its helper before it answers.
    assert_eq!(setting.there.shell(&format!("pgrep -f -- '--hos[t] {}$'", stranger.pid())).code, Some(1));
    setting.becomes("unknown");
}

#[test]
fn after_a_crash_the_row_that_a_partner_gets_no_longer_says_live() {
    let mut setting = Setting::new();
    let _process = setting.start();
    setting.relay.refuse_more();
    setting.served.node.restart();
    eventually("the row is rewritten", || setting.served.count("peers WHERE evidence = 'unknown'") == 1);
}

fn assert_locks_edits_and_frees(provider: &str) {
    let run = Run::of(&format!("remote.sh {provider}"), |world| {
        let steps = [
            mcp_steps(provider, "lock_acquire", json!({"resources": ["src/a.rs"]})),
            edit_steps(provider, world, "src/a.rs", "edited"),
            vec![shell_step(provider, "hccctl lock acquire own.md")],
            vec![shell_step(provider, "echo own >own.md; touch ../waits; sleep 200")],
        ];
        json!({"You are the AGENT": steps.concat()})
    });
    assert_eq!([run.read("src/a.rs"), run.read("own.md")], ["edited\n", "own\n"]);
    assert_eq!([run.column("peers", "kind"), run.column("peers", "evidence_state")], [[provider], ["live"]]);
    let owners = run.column("locks", "owner");
    assert!(owners.len() >= 2 && owners.iter().all(|owner| *owner == run.kept("peers")[0]["id"]), "{owners:?}");
    println!("the locks of {provider} were free {} ms after the kill", run.read("../delay-ms.txt").trim());
}

for_each!(a_real_cli_locks_edits_and_frees, assert_locks_edits_and_frees: claude codex copilot gemini opencode pi qwen);
