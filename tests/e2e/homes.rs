//! Installing into homes that a package manager, a container or Nix looks after.

use hcc_tests::{Outcome, Process, World, binary};

use crate::assert_has;

const SETTINGS: &str = "../home/.claude/settings.json";

/// Runs a script with mounts of its own.
fn with_own_mounts(world: &World, script: &str) -> Outcome {
    Process::piped(world.in_own_pid_namespace().args(["bash", "-euc", script])).finish()
}

fn files_in_home(world: &World) -> String {
    world.shell("cd ~; find . ! -type d ! -name .gitconfig | sort").text()
}

#[test]
fn hooks_shims_and_the_commit_guard_outlast_an_upgrade_behind_a_stable_link() {
    let world = World::ready();
    world.stand_in("claude", "");
    let release = |version: &str| {
        let folder = format!("../Cellar/{version}");
        let copy = format!(
            "mkdir -p {folder} ../brew; cp {} {folder}; ln -sf {folder}/hccctl ../brew",
            binary("hccctl").display()
        );
        world.shell(&copy).text();
    };
    release("1.0");
    world
        .shell("PATH=$(realpath ../brew):$PATH; hccctl up; hccctl shim install; ../Cellar/1.0/hccctl guard install")
        .text();
    release("2.0");
    world.shell("rm -r ../Cellar/1.0").text();

    assert_eq!(world.shell("grep -rl Cellar ~ .git/hooks || true; find $HCC_HOME/shims -xtype l").text(), "");
    assert_has(world.read(SETTINGS), &format!("{}/brew/hccctl hook", world.top.display()));
    // The link is not on this PATH, and the hooks count as current all the same.
    assert_has(world.shell("../Cellar/2.0/hccctl install-hooks --provider claude").text(), "hooks already in");
}

#[test]
fn a_file_that_is_a_mount_point_or_in_a_read_only_folder_is_written_in_place() {
    for mounts in ["", "mount --bind ~/.claude ~/.claude; mount -o remount,bind,ro ~/.claude;"] {
        let world = World::ready();
        world.write(SETTINGS, "");
        world.write("../mounted.json", "{\"model\": \"opus\"}\n");
        let script = format!(
            "{mounts} mount --bind ../mounted.json {SETTINGS}; hccctl install-hooks --provider claude; \
             cp ../mounted.json ../installed.json; hccctl install-hooks --provider claude --uninstall"
        );
        with_own_mounts(&world, &script).text();
        ["opus", "hook --provider claude"].iter().for_each(|part| assert_has(world.read("../installed.json"), part));
        assert_eq!(
            [world.read("../mounted.json"), files_in_home(&world)],
            ["{\"model\": \"opus\"}\n", "./.claude/settings.json\n"]
        );
    }
}

#[test]
fn read_only_settings_get_the_text_to_paste_and_the_failure_says_what_went_in() {
    let world = World::ready();
    world.write("../store/settings.json", "{}\n");
    world.shell(&format!("mkdir ~/.claude; ln -s $(realpath ../store/settings.json) {SETTINGS}")).text();
    let in_store = |line: &str| {
        with_own_mounts(&world, &format!("mount --bind ../store ../store; mount -o remount,bind,ro ../store; {line}"))
    };

    let failure = in_store("hccctl --json install-hooks --provider claude --provider pi").error(1, "BAD_SETTINGS");
    for part in
        ["settings.json was left as it is", "install-hooks --print", "MCP server added to", "pi: extension added to"]
    {
        assert_has(&failure["message"], part);
    }
    assert_eq!(files_in_home(&world), "./.claude.json\n./.claude/settings.json\n./.pi/agent/extensions/hcc.js\n");

    world.write(
        "../store/settings.json",
        world.ok("install-hooks --provider claude --print")[0]["text"].as_str().unwrap(),
    );
    assert_has(in_store("hccctl install-hooks --provider claude").text(), "hooks already in");
}

#[test]
fn a_plugin_is_replaced_and_removed_but_never_a_file_of_the_users() {
    let (world, plugin) = (World::ready(), "../home/.config/opencode/plugins/hcc.js");
    world.ok("install-hooks");
    world.write(plugin, world.read(plugin) + "// from an earlier version\n");
    assert_eq!(world.ok("status")["outdated_hooks"], serde_json::json!(["opencode"]));
    world.ok("install-hooks");
    world.ok("install-hooks --uninstall");
    assert_eq!(files_in_home(&world) + &world.shell("find ~ -name plugins -o -name extensions").text(), "");

    world.write(plugin, "mine");
    assert_has(&world.run("install-hooks").error(1, "BAD_SETTINGS")["message"], "hcc did not write it");
    world.ok("install-hooks --uninstall");
    assert_eq!(world.read(plugin), "mine");
}
