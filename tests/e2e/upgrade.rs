//! The upgrade from the last release, by the steps in the changelog. `tests/upgrade.sh` builds that release and runs it.

use std::{fs, path::Path};

use hcc_tests::{Process, Relay, World, binary, eventually, own_address};
use serde_json::Value;

use crate::assert_has;

/// A machine on which hcc is installed in `~/bin`, with a stand-in for Claude Code.
struct Machine(World);

impl Machine {
    fn with_release(release: &Path) -> Self {
        let machine = Self(World::fresh());
        machine.0.git(&machine.0.repo, "remote add origin https://example.com/team/repo.git");
        machine.0.stand_in("claude", "true");
        machine.install(release);
        machine.ok("up");
        machine
    }

    /// Replaces both programs, as an installer does while they run.
    fn install(&self, from: &Path) {
        self.shell(&format!("mkdir -p ~/bin; install '{0}/hccd' '{0}/hccctl' ~/bin", from.display())).finish().text();
    }

    fn shell(&self, script: &str) -> Process {
        Process::piped(self.0.command("bash").args(["-ec", &format!("PATH=~/bin:$PATH; {script}")]))
    }

    #[track_caller]
    fn ok(&self, line: &str) -> Value {
        self.shell(&format!("hccctl --json {line}")).finish().data()
    }

    fn upgrade(&self) {
        self.install(binary("hccctl").parent().unwrap());
        self.shell("hccctl down && hccctl up").finish().text();
    }

    /// Runs the command that Claude Code's settings have for `event`, with a `Write` to `path` as its input.
    fn installed_hook(&self, event: &str, path: &str) -> Value {
        let settings: Value = serde_json::from_str(&self.0.read("../home/.claude/settings.json")).unwrap();
        let command = settings["hooks"][event][0]["hooks"][0]["command"].as_str().unwrap();
        let agent = self.0.agent("editor");
        let hook = self.shell(&format!("export HCC_PEER=editor; {command}"));
        hook.feed(&agent.payload(event, agent.edit_fields(path))).finish().answer()
    }

    /// Returns the lasting fields of each row that a user can list.
    fn rows(&self) -> Vec<String> {
        let lists = [
            ("lock list", "resource owner fence reason ttl_sec created_at evidence_state"),
            ("task list --all", "id uuid title body status owner assignee after created_at"),
            ("msg inbox --all --peer holder", "id sender body read_at created_at"),
            ("handoff list", "id summary tests"),
            ("note list", "key value"),
            ("peer list", "id pid"),
        ];
        let rows_of = |(line, fields): (&str, &str)| {
            let fields_of =
                |row: &Value| Vec::from_iter(fields.split(' ').map(|field| row.get(field).expect(field).to_string()));
            Vec::from_iter(self.ok(line).as_array().unwrap().iter().map(|row| fields_of(row).join(" ")))
        };
        lists.map(rows_of).concat()
    }
}

#[test]
#[ignore = "it needs the released build, which tests/upgrade.sh makes"]
fn a_running_pair_with_locks_hooks_and_a_terminal_goes_on_whole() {
    let release = std::env::var("RELEASED_BUILD").unwrap();
    let [home, joiner] = [(); 2].map(|()| Machine::with_release(release.as_ref()));
    let invitation = home.ok(&format!("pair invite --listen {}:0", own_address()));
    let relay = Relay::to(invitation["listen"].as_str().unwrap().parse().unwrap());
    joiner.ok(&format!("pair join {} --address {}", invitation["code"].as_str().unwrap(), relay.address));
    joiner.ok("sync wait");

    let holders = [home.0.idler(), joiner.0.idler()];
    for (number, (machine, holder)) in [&home, &joiner].iter().zip(&holders).enumerate() {
        machine.ok(&format!("join --peer holder --pid {}", holder.pid()));
        machine.ok(&format!("lock acquire --peer holder --resource held{number} --reason busy"));
        let task = &machine.ok("task create --title Задача --body 'its body'")["id"];
        machine.ok(&format!("task claim --peer holder --id {task}"));
        machine.ok(&format!("task create --title next --after {task}"));
        machine.ok("msg send --from sender --to holder --body 'from before'");
        machine.ok("handoff create --peer holder --summary half --tests 'cargo test'");
        machine.ok(&format!("note set key{number} value"));
    }
    home.ok("peer start shell -- cat");
    home.ok("inject shell 'typed before'");
    let token = home.ok("token create --scope read")["token"].take();
    home.installed_hook("SessionStart", "");
    let denies = |path| home.installed_hook("PreToolUse", path)["hookSpecificOutput"]["permissionDecision"] == "deny";
    assert!(denies("held0"));
    joiner.ok("sync wait");
    let before = [home.rows(), joiner.rows()];
    assert_eq!(before.each_ref().map(Vec::len), [12, 11], "{before:#?}");
    let mut old_handoffs = home.ok("event tail --limit 1000").as_array().unwrap().clone();
    old_handoffs.retain(|event| event["type"] == "handoff.created");

    // Until both are upgraded, each works by itself.
    home.upgrade();
    assert_eq!(home.ok("lock list")[1]["evidence_state"], "unknown");
    home.ok("note set upgraded first");
    joiner.ok("note set upgraded-later second");
    joiner.upgrade();
    joiner.ok("sync wait");
    for (machine, before) in [&home, &joiner].iter().zip(&before) {
        let mut rows = machine.rows();
        assert_eq!(rows.extract_if(.., |row| row.starts_with("\"upgraded")).count(), 2);
        assert_eq!(&rows, before);
        assert_eq!(machine.ok("doctor")["healthy"], true);
    }
    assert_eq!(home.ok("sync verify")["equal"], true);
    assert_has(home.shell(&format!("HCC_TOKEN={token} hccctl note get key0")).finish().text(), "value");
    assert_eq!(home.ok("event tail --type handoff"), Value::from(old_handoffs));
    assert_eq!(home.ok("search задача").as_array().unwrap().len(), 2);

    // The hooks guard the old locks of both nodes, and the new ones record.
    assert!(denies("held0") && denies("held1") && !denies("src/a.rs"));
    fs::write(home.0.repo.join("src/a.rs"), "new\n").unwrap();
    home.installed_hook("PostToolUse", "src/a.rs");
    assert_eq!(home.ok("change list")[0]["author"], "editor");

    home.ok("inject shell 'typed after'");
    eventually("the terminal shows both lines", || {
        let screen = home.ok("peer tail shell").to_string();
        screen.contains("typed before") && screen.contains("typed after")
    });

    // A lock still ends with the process that was joined before the upgrade.
    let waiter = joiner.shell("hccctl lock acquire --peer next held0 --wait 60");
    drop(holders);
    assert_has(waiter.finish().text(), "next holds held0");

    // The way back is documented too.
    home.ok("peer stop shell --kill");
    home.ok("down");
    home.install(release.as_ref());
    home.shell("hccd restore $HCC_HOME/backups/before-format-2.db; hccctl up").finish().text();
    assert_eq!(home.ok("note get key0")["value"], "value");
}
