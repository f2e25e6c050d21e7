//! Installing hooks in a user's settings, and removing them.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
};

use hcc_tests::{Process, World};
use serde_json::Value;

use crate::assert_has;

const USERS: &str = r#"{
    "model": "opus",
    "hooks": {
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "my-check"}]}],
        "Stop": []
    },
    "env": {"Z": "é 指南", "A": 1.50}
}
"#;

fn settings(world: &World) -> PathBuf {
    world.top.join("home/.claude/settings.json")
}

fn read(world: &World) -> String {
    fs::read_to_string(settings(world)).unwrap()
}

#[test]
fn installing_twice_and_uninstalling_leaves_the_file_as_it_was() {
    let compact = serde_json::from_str::<Value>(USERS).unwrap().to_string();
    for original in [USERS, &format!("\u{feff}{}", USERS.replace('\n', "\r\n")), &compact, "{}", ""] {
        let world = World::fresh();
        world.write(settings(&world), original);
        assert_eq!(world.ok("install-hooks --status")["claude"], false);
        world.ok("install-hooks");
        let installed = read(&world);
        assert_eq!(installed.matches("hook --provider claude").count(), 15);
        assert_eq!(installed.contains("my-check"), original.contains("my-check"));
        assert_eq!(fs::read_to_string(settings(&world).with_added_extension("hcc-backup")).unwrap(), original);

        world.ok("install-hooks");
        assert_eq!((read(&world), &world.ok("install-hooks --status")["claude"]), (installed, &Value::Bool(true)));
        world.ok("uninstall");
        assert_eq!(read(&world), original);
        assert_eq!(fs::read_dir(world.top.join("home/.claude")).unwrap().count(), 1);
    }
}

#[test]
fn what_the_user_changed_since_installing_stays() {
    let world = World::fresh();
    world.write(settings(&world), USERS);
    world.ok("install-hooks");
    world.write(settings(&world), read(&world).replace("opus", "sonnet"));
    world.ok("install-hooks --uninstall");
    let left: Value = serde_json::from_str(&read(&world)).unwrap();
    assert_eq!(left.as_object().unwrap().keys().collect::<Vec<_>>(), ["model", "hooks", "env"]);
    assert_eq!([&left["model"], &left["hooks"]["PreToolUse"][0]["hooks"][0]["command"]], ["sonnet", "my-check"]);
    assert!(!read(&world).contains("hccctl"));
}

#[test]
fn a_symlink_and_the_files_mode_are_kept() {
    let world = World::fresh();
    let target = world.top.join("home/dotfiles/claude.json");
    world.write(&target, USERS);
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(settings(&world).parent().unwrap()).unwrap();
    symlink("../dotfiles/claude.json", settings(&world)).unwrap();
    for (line, has_hooks) in [("install-hooks", true), ("uninstall", false)] {
        world.ok(line);
        assert!(settings(&world).is_symlink());
        assert_eq!(fs::read_to_string(&target).unwrap().contains("hccctl"), has_hooks);
        assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);
    }
}

#[test]
fn a_trailing_comma_is_named_by_line_and_the_file_is_untouched() {
    let world = World::fresh();
    let broken = USERS.replace("1.50}", "1.50,}");
    world.write(settings(&world), &broken);
    for line in ["install-hooks", "up"] {
        let message = &world.run(line).error(1, "BAD_SETTINGS")["message"];
        ["settings.json", "trailing comma", "line 7"].into_iter().for_each(|part| assert_has(message, part));
        assert_eq!(read(&world), broken);
    }
    assert_eq!(fs::read_dir(world.top.join("home/.claude")).unwrap().count(), 1);
    world.ok("uninstall");
    world.write(settings(&world), broken + "hccctl");
    world.run("uninstall").error(1, "BAD_SETTINGS");
}

#[test]
fn up_installs_only_for_a_provider_that_is_there() {
    let world = World::fresh();
    assert_has(&world.ok("up")["warnings"], "pi and qwen was found");
    assert_eq!(world.shell("ls -A ../home").text(), ".gitconfig\n");

    let elsewhere = world.top.join("claude config");
    fs::create_dir(&elsewhere).unwrap();
    let run = |line| Process::piped(world.hccctl(line).env("CLAUDE_CONFIG_DIR", &elsewhere)).finish().data();
    assert_eq!(run("--json up")["hooks"]["claude"], true);
    assert!(elsewhere.join("settings.json").exists());
    run("--json uninstall");
    assert_eq!(fs::read_dir(elsewhere).unwrap().count(), 0, "a file that hcc made goes again");
}

#[test]
fn uninstall_keeps_the_data_unless_a_purge_is_confirmed() {
    let world = World::ready();
    world.ok("note set a b");
    world.run("uninstall --purge").error(1, "CONFIRM_REQUIRED");
    assert_eq!(world.ok("uninstall")["stopped"], true);
    assert_eq!(world.ok("note get a")["value"], "b");
    world.write(world.home.data.join("mine.txt"), "");
    world.ok("uninstall --purge --yes");
    let left: Vec<_> = fs::read_dir(&world.home.data).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, ["mine.txt"]);
}
