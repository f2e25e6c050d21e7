//! The shims, with a script standing in for the real CLI.

use std::fs;

use hcc_tests::{World, eventually};

use crate::{NOTHING, assert_has};

const REPORT: &str = r#"printf '<%s>' "$@"; echo " in terminal: ${HCC_TERMINAL:+yes}, mark: ${MARK-}."; exit 7"#;

fn with_shims(world: &World, stand_in: &str) {
    world.stand_in("claude", stand_in);
    world.write("../home/.bashrc", "");
    world.ok("shim install");
}

/// What a terminal shows once `line` has run in an interactive shell.
fn on_a_terminal(world: &World, line: &str) -> String {
    world.write("../line.sh", format!("{line}; echo exit code $?; read -r"));
    let pane = world.tmux("user.sock", "new-session -d -x 200 -P -F '#{pane_id}' 'bash -i ../line.sh'");
    let screen = || world.tmux("user.sock", &format!("capture-pane -p -t {pane}"));
    eventually("it has run", || screen().contains("exit code"));
    screen()
}

#[test]
fn each_shell_finds_the_shim_first_and_gets_its_file_back() {
    let mut world = World::fresh();
    world.home = hcc_platform::data_dir::DataDir::at(world.top.join("it's $odd \\ home"));
    world.stand_in("claude", REPORT);
    let files = [".bashrc", ".zshrc", ".config/fish/config.fish"].map(|file| world.top.join("home").join(file));
    files.iter().for_each(|file| world.write(file, "# mine, with no line end"));
    for _ in 0..2 {
        assert_eq!(world.ok("shim install")["complete"], true);
    }
    for shell in ["bash -i", "zsh -i", "fish"] {
        assert_eq!(
            world.shell(&format!("{shell} -c 'command -v claude'")).text(),
            format!("{}/claude\n", world.home.shims().display()),
            "{shell}"
        );
    }
    assert_eq!(world.shell("bash -ic 'hccctl --json shim status'").data()["tools"]["claude"]["active"], true);
    world.ok("uninstall");
    assert_eq!(files.map(|file| fs::read_to_string(file).unwrap()), ["# mine, with no line end"; 3]);
    assert!(!world.home.shims().exists());
}

#[test]
fn anywhere_but_an_interactive_launch_in_a_project_the_real_cli_runs_untouched() {
    let world = World::fresh();
    with_shims(&world, REPORT);
    let untouched = |line: &str, arguments: &str| {
        assert_has(on_a_terminal(&world, line), &format!("{arguments} in terminal: , mark: .\nexit code 7"))
    };
    untouched("claude '' 'a b'", "<><a b>");
    assert_eq!(fs::read_dir(&world.home.data).unwrap().count(), 1, "only the shims are there");

    world.ok("init");
    untouched("cd /; claude x", "<x>");
    untouched("claude -p x", "<-p><x>");
    untouched("echo | claude x", "<x>");
    untouched("claude x 2>/dev/null", "<x>");
    untouched("claude <(true)", "</dev/fd/63>");
    untouched("PATH=${PATH%:*}; claude without-tmux", "<without-tmux>");
    assert_eq!([world.column("peer list", "id"), world.column("peers", "id")], [NOTHING; 2]);
    world.ok("down");
    untouched("claude without-daemon", "<without-daemon>");
    assert!(!world.daemon_listens());

    world.stand_in("claude", "kill -PIPE $$");
    assert_has(on_a_terminal(&world, "claude"), "exit code 141");
}

#[test]
fn an_interactive_launch_in_a_project_runs_in_a_managed_terminal() {
    let world = World::ready();
    with_shims(&world, REPORT);
    assert_has(on_a_terminal(&world, "MARK='a;' claude 'b;' ''"), "<b;><> in terminal: yes, mark: a;.\nexit code 7");
    assert_eq!([world.column("peer list", "id"), world.column("peers", "id")], [NOTHING; 2]);
}

#[test]
fn a_terminal_that_is_left_goes_on_as_its_sessions_and_can_be_opened_again() {
    let world = World::ready();
    world.write("../start.json", world.agent("a").payload("SessionStart", serde_json::Value::Null));
    with_shims(&world, "CLAUDE_PID=$$ hccctl hook <../start.json >/dev/null; echo ready; read -r line; echo got $line");
    world.tmux("user.sock", "new-session -d -x 200 'bash -i'");
    let after_keys = |keys: &str, shown: &str| {
        world.tmux("user.sock", &format!("send-keys {keys}"));
        eventually(shown, || world.tmux("user.sock", "capture-pane -p").contains(shown));
    };
    after_keys("claude Enter", "ready");
    after_keys("'C-\\'", "goes on in the background");
    let peer = world.column("peers", "id").concat();
    assert_eq!(world.column("peer list", "peer_id"), [peer.as_str()]);
    after_keys(&format!("'hccctl peer attach {peer}; echo code $?' Enter"), "ready");
    after_keys("bye Enter", "got bye\ncode 0");
}

#[test]
fn another_wrapper_that_looks_for_the_real_cli_does_not_loop_with_the_shim() {
    let world = World::fresh();
    with_shims(&world, REPORT);
    for how in ["exec", ""] {
        world.write(
            "../wrap/claude",
            format!("#!/bin/sh\necho wrapped; {how} {}/claude \"$@\"\nexit $?", world.home.shims().display()),
        );
        let outcome =
            world.shell("chmod +x ../wrap/claude; PATH=$HCC_HOME/shims:$PWD/../wrap:$PATH; timeout 20 claude -p");
        assert_eq!((outcome.code, outcome.stdout.matches("wrapped").count()), (Some(7), 1));
    }
}
