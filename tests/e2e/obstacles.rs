//! Set-ups in which an agent's hooks do not run. `doctor` must name the cause, and its fix must work.

use hcc_tests::{Process, World, eventually};
use serde_json::{Value, json};

use crate::{
    assert_has,
    scenario::{Run, shell_step},
};

/// Returns the problems in `doctor`'s answer whose check's name starts with `name`.
fn problems(answer: &Value, name: &str) -> String {
    let checks = answer["checks"].as_array().unwrap().iter();
    let own = checks.filter(|check| check["status"] == "problem" && check["name"].as_str().unwrap().starts_with(name));
    String::from_iter(own.map(Value::to_string))
}

fn doctor(world: &World, name: &str) -> String {
    problems(&serde_json::from_str::<Value>(&world.run("doctor").stdout).unwrap()["data"], name)
}

/// Runs the real CLI after `breaking` and after `mending`. Returns whether the lock was ignored in between.
fn is_off_until_mended(provider: &str, breaking: &str, cause: &str, mending: &str) -> bool {
    let run = Run::of(&format!("obstacle.sh {provider}"), |world| {
        world.write("../break.sh", breaking);
        world.write("../mend.sh", mending);
        json!({"BREAKER": [shell_step(provider, "touch src/off")], "MENDER": [shell_step(provider, "touch src/on")]})
    });
    assert_has(problems(&run.kept("doctor-after-break"), provider), cause);
    assert_eq!(problems(&run.kept("doctor-after-mend"), provider), "");
    assert_has(run.conversation("You are the MENDER"), "holder holds a lock");
    run.0.repo.join("src/off").exists()
}

fn assert_setting_is_found(provider: &str, file: &str, setting: &str) {
    let breaking = format!("mkdir -p $(dirname {file}); echo '{setting}' >{file}");
    assert!(is_off_until_mended(provider, &breaking, file.trim_start_matches("../"), &format!("rm {file}")));
}

#[test]
fn a_project_setting_of_claude_code() {
    assert_setting_is_found("claude", ".claude/settings.local.json", r#"{"disableAllHooks": true}"#);
}

#[test]
fn a_project_setting_of_copilot() {
    assert_setting_is_found("copilot", ".github/copilot/settings.json", r#"{"disableAllHooks": true}"#);
}

#[test]
fn a_project_setting_of_claude_code_that_copilot_reads() {
    assert_setting_is_found("copilot", ".claude/settings.json", r#"{"disableAllHooks": true}"#);
}

#[test]
fn an_exclusion_in_the_settings_of_pi() {
    assert_setting_is_found("pi", "../home/.pi/agent/settings.json", r#"{"extensions": ["-extensions/hcc.js"]}"#);
}

#[test]
fn a_variable_that_turns_hooks_off() {
    for (provider, name) in [
        ("claude", "CLAUDE_CODE_SIMPLE"),
        ("opencode", "OPENCODE_PURE"),
        ("qwen", "QWEN_CODE_SAFE_MODE"),
        ("qwen", "QWEN_CODE_SIMPLE"),
    ] {
        assert!(is_off_until_mended(provider, &format!("export {name}=1"), name, &format!("unset {name}")), "{name}");
    }
}

#[test]
fn a_project_setting_of_gemini() {
    assert_setting_is_found("gemini", ".gemini/settings.json", r#"{"hooksConfig": {"enabled": false}}"#);
}

#[test]
fn a_project_setting_of_qwen() {
    assert_setting_is_found("qwen", ".qwen/settings.json", r#"{"disableAllHooks": true}"#);
}

#[test]
fn a_folder_that_gemini_does_not_trust() {
    let trust = r#"echo "{\"$PWD\": \"TRUST_FOLDER\"}" >~/.gemini/trustedFolders.json"#;
    let has_run = is_off_until_mended("gemini", "unset GEMINI_CLI_TRUST_WORKSPACE", "does not trust the folder", trust);
    assert!(!has_run, "headless, it does not start there");
}

#[test]
fn only_managed_hooks_in_claude_code() {
    // The scenario has mounts of its own, so this /etc is seen nowhere else.
    let policy = r#"mkdir -p ../etc/claude-code; cp /etc/{passwd,group,hosts} ../etc; mount --bind ../etc /etc
                    echo '{"allowManagedHooksOnly": true}' >/etc/claude-code/managed-settings.json"#;
    let paste = "mkdir /etc/claude-code/managed-settings.d; hccctl --json install-hooks --provider claude --print | \
                 node -p 'JSON.parse(fs.readFileSync(0)).data[0].text' >/etc/claude-code/managed-settings.d/hcc.json";
    assert!(is_off_until_mended("claude", policy, "allowManagedHooksOnly", paste));
}

#[test]
fn copilot_is_itself_when_it_runs_a_projects_hooks_for_claude_code() {
    let run = Run::of("foreign_hooks.sh", |_| json!({"AGENT": [shell_step("copilot", "echo x >src/a.rs")]}));
    assert_eq!(run.read("src/a.rs"), "original\n");
    assert_has(run.conversation("You are the AGENT"), "holder holds a lock");
    let kinds = run.column("peers", "kind");
    assert!(kinds.contains(&"copilot".into()) && !kinds.contains(&"claude".into()), "{kinds:?}");
}

#[test]
fn cursor_is_guarded_under_its_own_name_and_an_unknown_product_is_named() {
    let world = World::ready();
    world.ok("lock acquire --peer holder src");
    let hook = |input: Value| {
        Process::piped(&mut world.hccctl("hook --provider claude")).feed(input.to_string().as_bytes()).finish().answer()
    };
    let of_cursor = |tool: &str, input: Value| {
        hook(json!({
            "conversation_id": "c", "cursor_version": "2", "workspace_roots": [world.repo], "cwd": "",
            "hook_event_name": "preToolUse", "tool_name": tool, "tool_input": input,
        }))
    };
    for (tool, input) in [
        ("Write", json!({"file_path": "src/a.rs"})),
        ("Delete", json!({"file_path": "src/a.rs"})),
        ("Shell", json!({"command": "rm a.rs", "working_directory": "src"})),
    ] {
        assert_eq!(of_cursor(tool, input)["permission"], "deny", "{tool}");
    }
    assert_has(&of_cursor("Write", json!({"target": "src/a.rs"}))["user_message"], "the edit guard is off");
    let of_vs_code =
        json!({"sessionId": "s", "hookEventName": "PreToolUse", "cwd": world.repo, "tool_name": "editFiles"});
    assert_has(&hook(of_vs_code)["systemMessage"], "the edit guard is off: VS Code has run the hook");
    let of_another = json!({"session_id": "s", "hook_event_name": "SessionStart", "cwd": world.repo, "timestamp": 1});
    assert_has(&hook(of_another)["systemMessage"], "another program has run the hook");
    eventually("cursor is a peer", || world.column("peers", "kind").contains(&"cursor".into()));
    assert!(!world.column("peers", "kind").contains(&"claude".into()));
}

#[test]
fn a_git_that_fails() {
    let world = World::ready();
    world.write(".git/index", "damaged");
    assert_has(doctor(&world, "git"), "index file smaller than expected");
    world.shell("rm .git/index; git reset -q").text();
    assert_eq!(doctor(&world, "git"), "");
}

#[test]
fn a_commit_guard_that_cannot_run() {
    let world = World::ready();
    world.ok("lock acquire --peer holder src");
    world.ok("guard install");
    for (breaking, cause) in [
        ("chmod -x .git/hooks/pre-commit", "is not executable"),
        ("sed -i 's|^.*/hccctl |/gone/hccctl |' .git/hooks/pre-commit", "names an hccctl that is gone"),
        ("git config core.hooksPath other", "no longer has hcc's check"),
    ] {
        world.shell(breaking).text();
        assert_has(doctor(&world, "commit guard"), cause);
        world.ok("guard install");
        assert_eq!(doctor(&world, "commit guard"), "");
        assert_has(world.shell("echo x >>src/a.rs; git commit -qam x").stderr, "holder");
    }
}

#[test]
fn status_names_a_running_agent_whose_hooks_are_off_under_any_of_its_process_names() {
    let world = World::ready();
    let start = |path: &str, flag: &str| {
        world.shell(&format!("mkdir -p $(dirname ../{path}); cp /bin/sh ../{path}")).text();
        let mut agent = Process::piped(world.command(world.top.join(path)).args(["-c", "echo; read -r _", flag]));
        agent.read_line();
        agent
    };
    let unguarded = |field: &str| {
        Vec::from_iter(world.ok("status")["unguarded"].as_array().unwrap().iter().map(|it| it[field].clone()))
    };
    // These are the names that the native installer and Homebrew give on macOS.
    let (claude, codex) = (start("claude/versions/2.1.358", "x"), start("codex-aarch64-apple-darwin", "x"));
    assert_eq!(unguarded("kind"), ["claude", "codex"]);
    assert_has(world.text("status").lines().next().unwrap(), &format!("not guarded: claude (pid {})", claude.pid()));
    drop(codex);

    world.ok("install-hooks --provider claude");
    assert_eq!(unguarded("kind"), [""; 0]);
    let _bare = start("claude/versions/2.1.359", "--bare");
    assert_eq!(unguarded("cause"), ["it runs no hook with --bare"]);
    assert_has(doctor(&world, "claude (pid"), "start it without that");
}
