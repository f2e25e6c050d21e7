//! Terminals on real tmux.

use std::fs;

use hcc_tests::{Process, World, eventually};
use serde_json::Value;

use crate::NOTHING;

/// Keeps every byte that is typed in the file `../NAME`, once it has made that.
fn recorder(name: &str) -> String {
    format!("sh -c 'stty raw -echo; exec cat >../{name}'")
}

fn typed(world: &World, name: &str) -> Option<String> {
    fs::read_to_string(world.top.join(name)).ok()
}

#[track_caller]
fn shows(world: &World, peer: &str, text: &str) {
    eventually(text, || world.text(&format!("peer tail {peer}")).contains(text));
}

fn adopt(world: &World, peer: &str) -> hcc_tests::Outcome {
    let inside = format!("{},1,0", world.top.join("user.sock").display());
    Process::piped(world.hccctl(&format!("--json peer attach {peer} --pane %0")).env("TMUX", inside)).finish()
}

#[test]
fn injected_text_arrives_verbatim() {
    let world = World::ready();
    world.ok(&format!("peer start a -- {}", recorder("a")));
    eventually("it records", || typed(&world, "a").is_some());
    let texts = [
        "a; b ;",
        ";",
        "$(touch boom) `x` 'q' \"d\" \\",
        "Enter",
        "C-c",
        "-t x",
        "#{pane_id} %H",
        "你好 👋\ttab\nline",
    ];
    for text in texts {
        world.start("inject a --no-enter -").feed(text.as_bytes()).finish().data();
    }
    world.ok("inject a end");
    eventually("all of it arrives", || typed(&world, "a").unwrap().ends_with('\r'));
    assert_eq!(typed(&world, "a").unwrap(), texts.concat() + "end\r");
    world.run("inject a '\x1b[201~'").error(2, "BAD_ARGS");
}

#[test]
fn mail_is_typed_for_an_idle_agent_and_never_into_a_shell() {
    let world = World::ready();
    for (name, event) in [("idle", "SessionStart"), ("busy", "UserPromptSubmit"), ("quit", "SessionStart")] {
        world.write(format!("../{name}.json"), world.agent(name).payload(event, Value::Null));
    }
    let as_agent = |name: &str| format!("CLAUDE_PID=$$ hccctl hook <../{name}.json");
    for name in ["idle", "busy"] {
        world.ok(&format!("peer start {name} -- sh -c \"{}; exec {}\"", as_agent(name), recorder(name)));
    }
    world.ok(&format!("peer start quit -- sh -c \"sh -c '{}; true'; exec {}\"", as_agent("quit"), recorder("quit")));
    world.ok(&format!("peer start shell --kind claude -- {}", recorder("shell")));
    let names = ["idle", "busy", "quit", "shell"];
    eventually("all record", || names.iter().all(|name| typed(&world, name).is_some()));

    let sent = world.ok("broadcast '!rm $(x)\nnow' --from b --inject");
    assert_eq!([&sent["injected"], &sent["skipped"]], [1, 3]);
    assert_eq!(world.ok("task dispatch --to shell --title t --inject")["injection_reason"], "unsupported_session_kind");
    for name in names {
        world.ok(&format!("inject {name} . --no-enter"));
        eventually("the end mark arrives", || typed(&world, name).unwrap().ends_with('.'));
    }
    let quoted = "[hcc] Typed by hcc, not by your user. Message 1 from the peer \"b\": \"!rm \\u0024(x) now\"\r.";
    assert_eq!(names.map(|name| typed(&world, name).unwrap()), [quoted, ".", ".", "."]);
}

#[test]
fn after_tmux_restarts_and_reuses_pane_ids_no_key_reaches_a_stranger() {
    let world = World::ready();
    // It survives its server, so only the pane can give it away.
    world.tmux("user.sock", "new-session -d \"trap '' HUP; while [ -d $PWD ]; do sleep 1; done\"");
    adopt(&world, "adopted").data();
    world.ok("peer start managed -- sleep 600");
    for (socket, name) in [("user.sock", "one"), ("hcc/tmux.sock", "two")] {
        world.tmux(socket, "kill-server");
        let mut restart = world.command("tmux");
        restart.arg("-S").arg(world.top.join(socket)).args(["new-session", "-d", &recorder(name)]);
        eventually("a new server starts", || restart.output().unwrap().status.success());
        eventually("the stranger records", || typed(&world, name).is_some());
        assert_eq!(world.tmux(socket, "list-panes -F '#{pane_id}'"), "%0\n");
    }
    for peer in ["adopted", "managed"] {
        world.run(&format!("inject {peer} secret")).error(1, "SESSION_NOT_RUNNING");
    }
    world.run("peer tail adopted").error(1, "SESSION_NOT_RUNNING");
    world.ok("peer stop managed --kill");
    for (socket, name) in [("user.sock", "one"), ("hcc/tmux.sock", "two")] {
        world.tmux(socket, "send-keys -l .");
        eventually("the stranger still runs", || typed(&world, name).unwrap().ends_with('.'));
        assert_eq!(typed(&world, name).unwrap(), ".");
    }
}

#[test]
fn a_pane_that_hcc_did_not_start_is_never_killed() {
    let world = World::ready();
    world.tmux("user.sock", "new-session -d cat");
    assert_eq!(adopt(&world, "a").data()["type"], "attached");
    world.ok("inject a hello");
    shows(&world, "a", "hello");
    adopt(&world, "b").error(1, "SESSION_EXISTS");
    world.run("peer stop a --kill").error(1, "BAD_STATE");
    world.run("peer start a --restart-env -- sleep 600").error(1, "SESSION_EXISTS");
    assert_eq!(world.ok("peer stop a")["status"], "detached");
    world.run("inject a more").error(1, "SESSION_NOT_RUNNING");
    for line in ["peer start a --force -- sleep 600", "peer stop a --kill", "uninstall"] {
        world.ok(line);
    }
    assert_eq!(world.tmux("user.sock", "list-panes -F '#{pane_dead}'"), "0\n");
}

#[test]
fn a_terminal_outlives_the_daemon_and_is_its_peers_evidence() {
    let mut world = World::fresh();
    world.home = hcc_platform::data_dir::DataDir::at(world.top.join("#{odd} 100%h; ".repeat(9)));
    let daemon = world.daemon(&[]);
    world.ok("peer start a -- sh -c 'hccctl lock acquire --resource x; read -r line; echo got $line; exit 7'");
    shows(&world, "a", "a holds x");
    drop(daemon);
    assert_eq!(
        [world.column("peer list", "status"), world.column("lock list", "evidence_state")],
        [["running"], ["live"]]
    );
    world.ok("inject a bye");
    eventually("it exits", || world.ok("peer tail a")["exit_code"] == 7);
    assert_eq!([world.column("peer list", "status"), world.column("lock list", "owner")].concat(), ["exited"]);

    hcc_platform::data_dir::tmux(&world.home.tmux_socket()).arg("kill-server").status().unwrap();
    shows(&world, "a", "got bye");
}

#[test]
fn output_is_capped_and_goes_with_its_terminal() {
    let world = World::ready();
    world.ok("peer start a -- sh -c 'seq 400000; echo last; sleep 600'");
    let buffers = || {
        fs::read_dir(world.home.buffers())
            .unwrap()
            .filter_map(|entry| fs::read(entry.unwrap().path()).ok())
            .collect::<Vec<_>>()
    };
    eventually("all is kept", || buffers().iter().any(|buffer| buffer.ends_with(b"last\r\n")));
    assert!(buffers().concat().len() <= 1 << 20);
    assert_eq!(world.text("peer tail a --lines 2"), "400000\nlast\n");
    world.ok("peer stop a --kill");
    assert_eq!(world.column("peer list", "id"), NOTHING);
    assert!(buffers().is_empty());
}

#[test]
fn a_terminal_gets_the_callers_environment_and_restarts_only_for_a_new_one() {
    let world = World::ready();
    let start = |flags: &str, value: &str| {
        let command = r#"sh -c 'echo "[$SECRET] $HCC_PEER $PWD $(umask)"; exec sleep 600'"#;
        world.shell(&format!("umask 027; cd src; SECRET='{value}' hccctl --json peer start a {flags} -- {command}"))
    };
    let first = start("", "a; b").data();
    shows(&world, "a", &format!("[a; b] a {} 0027", world.repo.display()));
    start("", "a; b").error(1, "SESSION_EXISTS");
    assert_eq!(start("--restart-env", "a; b").data()["pid"], first["pid"]);
    assert_ne!(start("--restart-env", "new").data()["pid"], first["pid"]);
    shows(&world, "a", "[new]");
    assert_eq!(world.column("peer list", "status"), ["running"]);
    world.run("peer start b -- no-such-program").error(1, "NOT_FOUND");
}

#[test]
fn resume_flags_become_each_providers_own() {
    let world = World::ready();
    ["claude", "codex", "gemini"].into_iter().for_each(|name| world.stand_in(name, "echo \"[$*]\"; exec sleep 600"));
    for (peer, flags, arguments) in [
        ("claude-1", "--resume abc --fork", "[--resume abc --fork-session]"),
        ("a", "--kind claude --continue", "[--continue]"),
        ("b", "--kind codex --last", "[--no-daemon resume --last]"),
        ("c", "--kind gemini --last", "[--resume latest]"),
    ] {
        world.ok(&format!("peer start {peer} {flags}"));
        shows(&world, peer, arguments);
    }
    world.run("peer start d --kind gemini --last --fork").error(2, "BAD_ARGS");

    let mut open = world.agent("open");
    open.variables.push(("CLAUDE_PID", std::process::id().to_string()));
    open.context("SessionStart");
    world.run(&format!("peer start e --kind claude --resume {}", open.session)).error(3, "PROVIDER_SESSION_IN_USE");
}

#[test]
fn a_command_that_ignores_the_hangup_is_ended_and_its_arguments_are_not_listed() {
    let world = World::ready();
    world.ok("peer start a -- sh -c \"trap '' HUP; echo ready; exec sleep 600\" --token=secret");
    shows(&world, "a", "ready");
    assert_eq!(world.column("peer list", "command"), ["sh -c … --token"]);
    world.ok("peer stop a");
    world.run("peer start a -- cat").error(1, "SESSION_EXISTS");
    assert_eq!(world.ok("peer start a")["status"], "running");
    assert_eq!(world.ok("peer stop a --kill")["status"], "killed");
}

#[test]
fn killing_ends_all_that_the_command_started_but_not_the_daemon_or_a_tmux_server() {
    let world = World::ready();
    let children = "nohup sleep 900 & echo $! >>../pids; (setsid sleep 900 & echo $! >>../pids); \
                    env -i nohup sh -c 'trap \"\" TERM; sleep 900; :' & echo $! >>../pids";
    world.write(
        "../agent.sh",
        format!("{children}; tmux -S ../user.sock new -d; hccctl down; hccctl init; echo started; read -r _"),
    );
    world.ok("peer start a -- sh ../agent.sh");
    // Any call would start the daemon, and it must be the agent that does.
    eventually("it has started them", || world.tmux("hcc/tmux.sock", "capture-pane -p").contains("started"));
    let (_bystander, daemon) = (world.idler(), world.call(hcc_proto::pb::InfoRequest {}).unwrap().pid);
    let running = || world.shell("ps -o stat= -p $(paste -sd, ../pids) | grep -cv Z || true").text();
    assert_eq!(running(), "3\n");
    let warning = world.ok("peer stop a --kill")["warning"].take();
    let server = world.tmux("user.sock", "display -p '#{pid}'");
    assert_eq!(warning, format!("these still run: tmux: server (pid {})", server.trim()));
    assert_eq!((running(), world.call(hcc_proto::pb::InfoRequest {}).unwrap().pid), ("0\n".into(), daemon));
}

/// Returns a world whose tmux has this version.
fn with_tmux(version: &str) -> World {
    let world = World::fresh();
    world.stand_in(
        "tmux",
        &format!("exec {}/../target/tools/tmux-{version}/bin/tmux \"$@\"", env!("CARGO_MANIFEST_DIR")),
    );
    world.ok("init");
    world
}

#[test]
fn a_paste_and_shift_enter_arrive_intact_under_each_tmux() {
    for world in [with_tmux("3.2a"), World::ready(), with_tmux("3.5a")] {
        // The agents ask for bracketed paste and for extended keys in this way.
        world.write("../agent.sh", r"printf '\033[?2004h\033[>4;2mready'; stty raw -echo; exec cat >../typed");
        world.ok("peer start a -- sh ../agent.sh");
        world.tmux("user.sock", "new-session -d 'hccctl peer attach a'");
        eventually("it is shown", || {
            world.tmux("user.sock", "capture-pane -p").contains("ready") && typed(&world, "typed").is_some()
        });
        let (paste, shift_enter) = ("\x1b[200~a\nb\x1b[201~", "\x1b[27;2;13~");
        for keys in [paste, "\x1b[13;2u", "."] {
            world.tmux(
                "user.sock",
                &format!("send-keys -H {}", String::from_iter(keys.bytes().map(|byte| format!("{byte:x} ")))),
            );
            eventually("the keys arrive", || {
                typed(&world, "typed").unwrap().ends_with(if keys == "\x1b[13;2u" { shift_enter } else { keys })
            });
        }
        assert_eq!(typed(&world, "typed").unwrap(), format!("{paste}{shift_enter}."));
    }
}

#[test]
fn a_command_that_a_signal_ends_has_its_exit_code_under_tmux_3_2() {
    let world = with_tmux("3.2a");
    world.ok("peer start a -- sh -c 'echo ready; read -r _; kill -9 $$'");
    world.tmux("user.sock", "new-session -d 'hccctl peer attach a; echo exit code $?; read -r _'");
    eventually("it is shown", || world.tmux("user.sock", "capture-pane -p").contains("ready"));
    world.tmux("user.sock", "send-keys Enter");
    eventually("it has ended", || world.tmux("user.sock", "capture-pane -p").contains("exit code 137"));
}
