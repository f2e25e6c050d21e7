//! A daemon that is called over TLS.

use std::{fs, os::unix::fs::PermissionsExt};

use hcc_proto::pb;
use hcc_tests::{Outcome, Process, Served, World, eventually};
use hccctl::connection::DEADLINE;
use rustix::process::Signal;
use serde_json::json;

use crate::{assert_has, in_tests};

/// Another host, with a clone under another path.
fn elsewhere() -> World {
    let world = World::fresh();
    world.git(&world.repo, "remote add origin https://user:secret@example.com/team/repo.git");
    world
}

fn run(served: &Served, from: &World, token: &str, line: &str) -> Outcome {
    Process::piped(&mut served.called_from(from, token, line)).finish()
}

#[test]
fn by_default_nothing_listens_on_tcp_and_nothing_is_readable_by_others() {
    let world = World::fresh();
    world
        .shell("umask 0; hccctl init; hccctl token create --scope read; hccctl backup; hccctl context use local")
        .text();
    let pid = world.call(pb::InfoRequest {}).unwrap().pid;
    let sockets = world.shell("ss -tulxpH").text();
    let own: Vec<_> = sockets.lines().filter(|line| line.contains(&format!("pid={pid},"))).collect();
    assert!(own.len() == 1 && own[0].starts_with("u_str"), "{own:?}");
    assert_eq!(world.shell("find $HCC_HOME -perm /077").text(), "");
}

#[test]
fn a_clone_elsewhere_shares_the_locks_and_its_hooks_guard_edits() {
    let (served, there) = (Served::start(), elsewhere());
    let token = served.token("agent");
    served.ok("lock acquire --peer local --resource src/a.rs");
    let absolute = there.repo.join("src/a.rs").display().to_string();
    for resource in ["src", &absolute] {
        run(&served, &there, &token, &format!("lock acquire --peer far --resource {resource}")).error(3, "LOCK_HELD");
    }
    there.write("only/there/b.rs", "");
    let mut inside = served.called_from(&there, &token, "lock acquire --peer far --resource b.rs");
    Process::piped(inside.current_dir(there.repo.join("only/there"))).finish().data();
    assert_has(served.started_agent("near").denial("only/there/b.rs").unwrap(), "far");

    let mut agent = there.agent("visitor");
    agent.variables.extend(served.variables(&token));
    assert!(agent.context("SessionStart").is_some());
    assert_has(agent.denial("src/a.rs").unwrap(), "local");
    assert_eq!(agent.denial("src/free.rs"), None);
    assert_eq!(agent.denial(served.repo.join("src/a.rs")), None, "on that host it is another file");
    served.ok("msg send --from local --to visitor --body 你好");
    assert_has(agent.context("UserPromptSubmit").unwrap(), "你好");

    let mut mcp = Process::piped(there.hccctl("mcp").envs(served.variables(&token)));
    mcp.write_line(r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}"#);
    mcp.read_line();
    mcp.write_line(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
    mcp.write_line(r#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"status","arguments":{}}}"#);
    assert_has(mcp.read_line(), "src/a.rs");
    assert!(!there.home.data.exists(), "no daemon was started there");
}

#[test]
fn a_remote_caller_registers_nothing_and_can_name_a_project() {
    let (served, stranger) = (Served::start(), World::fresh());
    let token = served.token("admin");
    for line in ["note set k v", "init"] {
        assert_has(&run(&served, &stranger, &token, line).error(1, "NOT_FOUND")["message"], "--project");
    }
    run(&served, &stranger, &token, "--project repo note set k v").data();
    assert_eq!(served.column("note list", "key"), ["k"]);
    assert_eq!(served.column("project list", "name"), ["repo"]);
    assert_eq!(served.run_in(&served.top, "note list --project repo").data()[0]["key"], "k");
}

#[test]
fn a_remote_callers_pid_is_no_evidence() {
    let (served, there) = (Served::start(), elsewhere());
    let (token, process) = (served.token("admin"), there.idler());
    run(&served, &there, &token, &format!("join --peer named --pid {}", process.pid())).data();
    let launch = pb::JoinRequest { call: served.caller("launched"), launch: true, ..Default::default() };
    served.block_on(served.connect_remotely(&token).call(launch, DEADLINE)).unwrap();
    assert_eq!(served.column("peers", "pid"), ["null"; 2]);
    assert_eq!(served.column("peers", "evidence_state"), ["unknown"; 2]);
}

/// There, its session's leader and its first process's parent have no pid.
#[test]
fn callers_in_a_container_are_told_apart_by_the_script_that_runs_them() {
    let (served, there) = (Served::start(), elsewhere());
    let script = "hccctl note set a 1; sh -c 'hccctl note set b 1; hccctl note set c 1; true'; true";
    let mut contained = there.in_own_pid_namespace();
    contained.envs(served.variables(&served.token("agent"))).args(["sh", "-ec", script]);
    Process::piped(&mut contained).finish().text();
    let writers = served.column("note list", "updated_by");
    assert!(writers[0] != writers[1] && writers[1] == writers[2], "{writers:?}");
}

#[test]
fn contexts_are_private_and_choose_the_daemon() {
    let (served, there) = (Served::start(), World::fresh());
    let add = format!(
        "context add box --url {} --ca {} --project repo --token -",
        served.url(),
        served.certificate().display()
    );
    let token = served.token("agent");
    assert!(!there.start(&add).feed(token.as_bytes()).finish().text().contains(&token));
    assert_eq!(fs::metadata(there.home.contexts()).unwrap().permissions().mode() & 0o077, 0);
    there.ok("--context box note set once v");
    served.ok("lock acquire --peer holder --resource a.rs");
    let edit = json!({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": there.repo, "tool_name": "Edit", "tool_input": {"file_path": "a.rs"}});
    for line in ["--context box hook", "hook --context=box --project repo"] {
        assert_has(there.start(line).feed(edit.to_string().as_bytes()).finish().text(), "holder holds a lock");
    }
    assert_has(there.start("hook --context nope").feed(edit.to_string().as_bytes()).finish().text(), "no context");
    there.ok("context use box");
    assert_has(there.shell("HCC_CONTEXT=local hccctl context list").text(), "HCC_CONTEXT is set");
    there.ok("note set always v");
    assert_eq!(served.column("note list", "key"), ["always", "once"]);
    there.ok("down");
    assert!(served.daemon_listens(), "`down` is about this host's daemon");
    there.run("--context nowhere status").error(1, "NOT_FOUND");
    for wrong in
        ["http://box --token t", "https://box:99999 --token t", "https://me:secret@box --token t", "box --token ' '"]
    {
        assert!(
            !there.run(&format!("context add x --url {wrong}")).error(2, "BAD_ARGS").to_string().contains("secret")
        );
    }
    there.ok("context remove box");
    assert_eq!(there.ok("status")["registered"], false);
}

#[test]
fn a_remote_caller_gets_advice_that_it_can_follow() {
    let (served, there, stranger) = (Served::start(), elsewhere(), World::fresh());
    let token = served.token("agent");
    assert_has(run(&served, &there, "wrong", "status").error(1, "UNAUTHENTICATED"), "token create");
    assert_has(run(&served, &there, "wrong", "doctor").stdout, "mend the context");
    assert_has(run(&served, &there, &token, "doctor --project rpeo").stdout, "mend --project");
    assert_has(run(&served, &stranger, &token, "doctor").stdout, "in a clone on the daemon's host");
    assert_has(run(&served, &there, &token, "lock run --resource a -- true").error(1, "BAD_STATE"), "lock acquire");
}

#[test]
fn a_wrong_certificate_is_refused() {
    let (served, other, there) = (Served::start(), Served::start(), elsewhere());
    for ca in [other.certificate().into_os_string(), "".into()] {
        let outcome =
            Process::piped(served.called_from(&there, &served.token("read"), "status").env("HCC_RUNTIME_CA", ca));
        assert_has(&outcome.finish().error(4, "RUNTIME_UNREACHABLE")["message"], "certificate");
    }
}

#[test]
fn the_users_own_keys_and_chains_work_and_sighup_reloads_them() {
    let (served, there) = (Served::start(), elsewhere());
    let token = served.token("read");
    let is_served = |ca: &str| {
        let mut status = served.called_from(&there, &token, "status");
        Process::piped(status.env("HCC_RUNTIME_CA", served.home.data.join(ca))).finish().code == Some(0)
    };
    served.shell(&format!("bash {} {}", in_tests("scenarios/certificates.sh").display(), served.ip)).text();
    for kind in ["rsa", "ec", "pkcs8"] {
        assert!(!is_served(&format!("{kind}-root.pem")));
        served.configure(&format!("certificate = '{kind}-chain.pem'\nkey = '{kind}.key'"));
        served.process().signal(Signal::HUP);
        eventually(kind, || is_served(&format!("{kind}-root.pem")));
    }
    served.configure("certificate = 'rsa-chain.pem'\nkey = 'ec.key'");
    served.process().signal(Signal::HUP);
    assert!(is_served("pkcs8-root.pem"), "a bad pair leaves the old one in use");
    served.ok("down");
    assert_has(&served.run("status").error(4, "RUNTIME_START_FAILED")["message"], "rsa-chain.pem");
}

#[test]
fn grpcurl_lists_the_services_and_takes_a_lock() {
    let served = Served::start();
    let grpcurl = |token: &str, before: &[&str], what: &str| grpcurl(&served, token, before, what);
    let token = served.token("agent");
    assert_has(grpcurl(&token, &[], "list").text(), "hcc.v1.Locks");
    assert_has(grpcurl(&token, &[], "grpc.health.v1.Health/Check").text(), "SERVING");
    let request = r#"{"call": {"project": "repo", "peer": "script"}, "want": {"resources": ["src"]}}"#;
    grpcurl(&token, &["-d", request], "hcc.v1.Locks/Acquire").text();
    assert_eq!(served.column("lock list", "owner"), ["script"]);
    assert_has(grpcurl("wrong", &[], "list").stderr, "Unauthenticated");
}

#[test]
fn a_remote_edit_is_guarded_from_outside_its_checkout_and_through_a_symlink() {
    let (served, there) = (Served::start(), elsewhere());
    served.ok("lock acquire --peer local --resource src/a.rs");
    std::os::unix::fs::symlink("repo", there.top.join("link")).unwrap();
    let mut agent = there.agent("visitor");
    agent.variables.extend(served.variables(&served.token("agent")));
    for (cwd, file) in [("home", "../repo/src/a.rs"), ("link", "../link/src/a.rs")] {
        let mut fields = agent.edit_fields(file);
        fields["cwd"] = there.top.join(cwd).to_str().into();
        assert_has(agent.hook("PreToolUse", fields), "local holds a lock");
    }
}

#[test]
fn a_project_below_its_repositorys_top_is_the_same_folder_there() {
    let (served, there) = (Served::start(), elsewhere());
    served.run_in("src", "init --separate").data();
    served.run_in("src", "lock acquire --peer local --resource a.rs").data();
    let mut acquire = served.called_from(&there, &served.token("agent"), "--project src lock acquire --resource a.rs");
    Process::piped(acquire.current_dir(there.repo.join("src"))).finish().error(3, "LOCK_HELD");
    there.ok("init");
    assert_eq!(run(&served, &there, "the remote's", "down").data()["stopped"], true);
}

fn grpcurl(served: &Served, token: &str, before: &[&str], what: &str) -> Outcome {
    let mut command = served.command(crate::tool("grpcurl"));
    command.arg("-cacert").arg(served.certificate()).args(["-H", &format!("authorization: Bearer {token}")]);
    Process::piped(command.args(before).args([&format!("{}:7443", served.ip), what])).finish()
}

#[test]
fn a_standard_client_reads_the_details_of_an_error() {
    let served = Served::start();
    served.ok("lock acquire --peer holder --resource src");
    let request = r#"{"call": {"project": "repo", "peer": "script"}, "want": {"resources": ["src"]}}"#;
    let refusal = grpcurl(&served, &served.token("agent"), &["-d", request], "hcc.v1.Locks/Acquire").stderr;
    for part in ["google.rpc.ErrorInfo", r#""reason": "LOCK_HELD""#, r#""owner": "holder""#] {
        assert_has(&refusal, part);
    }
}

#[test]
fn health_is_not_serving_while_writes_fail() {
    let served = Served::start();
    let token = served.token("read");
    let reports = |status| grpcurl(&served, &token, &[], "grpc.health.v1.Health/Check").text().contains(status);
    assert!(reports(r#""SERVING""#));
    served.process().limit_files_to(Some(1));
    served.run("note set k v").error(1, "STORAGE_FAILED");
    eventually("it reports the failure", || reports("NOT_SERVING"));
    served.process().limit_files_to(None);
    eventually("it recovers with no further write", || reports(r#""SERVING""#));
}
