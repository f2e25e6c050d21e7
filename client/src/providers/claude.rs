//! The provider for Claude Code.

use std::path::{Path, PathBuf};

use hcc_proto::pb::{Moment, Verdict};
use serde_json::{Value, json};

use super::{
    Event, Hooked, Host, Obstacle, Provider, Resume, Variables, Waking, obstacles, obstacles::Layers, resumed_unless,
    tool_names::ToolNames, user_folder, wire,
};
use crate::{
    ancestors::{self, Running},
    environment::variable,
    settings::{Dialect, Hooks, JsonServer, Settings},
};

const TOOLS: ToolNames = ToolNames {
    edit: "Edit|MultiEdit|NotebookEdit|Write",
    read: "Read",
    shell: "Bash|Monitor|PowerShell",
    harmless: "Agent|AskUserQuestion|BashOutput|Cron*|EnterPlanMode|ExitPlanMode|Glob|Grep|KillShell|LS|LSP|ListMcp*|\
               ReadMcp*|SendMessage|Skill|Task*|Team*|Todo*|ToolSearch|Web*",
    ..ToolNames::USUAL
};
const TIMEOUT_SEC: u32 = 5;
/// The waker's timeout, about 23 days, which is close to the longest that Claude Code's timers can count.
const WAKER_TIMEOUT_SEC: u32 = 2_000_000;

pub struct Claude;

impl Hooked for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn parse(&self, json: &[u8]) -> serde_json::Result<Option<Event>> {
        let event = serde_json::from_slice::<wire::Input>(json)?.usual_event(&TOOLS)?;
        // A headless run refuses the tool by itself.
        let is_headless = || variable("CLAUDE_CODE_SESSION_ATTENDED").as_deref() == Some("0");
        Ok(event.filter(|event| event.moment != Moment::Permission || !is_headless()))
    }

    fn answer(&self, event: &Event, verdict: &Verdict) -> Option<Value> {
        wire::answer(event, verdict, wire::deny_permission)
    }

    fn project_dir(&self) -> Option<String> {
        variable("CLAUDE_PROJECT_DIR")
    }

    fn recognize(&self, process: &Running) -> Option<Host> {
        // The native installer names the program after its version, and on macOS the process gets that name.
        let is_a_version = process.name.starts_with(|first: char| first.is_ascii_digit())
            && hcc_platform::process::program(process.pid)
                .is_some_and(|program| program.parent().is_some_and(|folder| folder.ends_with("claude/versions")));
        (["claude", "claude.exe"].contains(&process.name.as_str()) || is_a_version).then(|| Host::own(process))
    }

    fn host(&self) -> Option<Host> {
        let named = variable("CLAUDE_PID").and_then(|pid| Some(Host { pid: pid.parse().ok()?, shared: false }));
        named.or_else(|| self.recognize(&ancestors::launcher()?))
    }

    fn waking(&self, _: Host, _: &str) -> Waking {
        // An unattended session gets no waker, because `claude -p` would wait for it before exiting.
        if variable("CLAUDE_CODE_SESSION_ATTENDED").as_deref() == Some("1") { Waking::ByExit(2) } else { Waking::Never }
    }
}

impl Provider for Claude {
    fn title(&self) -> &'static str {
        "Claude Code"
    }

    fn folder_in(&self, environment: Variables) -> Option<PathBuf> {
        user_folder(environment, "CLAUDE_CONFIG_DIR", ".claude")
    }

    fn settings(&self, folder: &Path, program: &str) -> Vec<Settings> {
        let waker = json!({"asyncRewake": true, "timeout": WAKER_TIMEOUT_SEC});
        let hooks = Hooks::new(program, self.name(), TIMEOUT_SEC, Dialect::Strict)
            .on(&["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure"])
            .on(&["PermissionRequest", "Stop", "StopFailure", "SubagentStop", "TeammateIdle", "SessionEnd"])
            .on_match("Notification", "idle_prompt|permission_prompt")
            // A waker starts at each prompt too, since it exits when it wakes the agent, and an interrupted turn sends
            // no stop event.
            .with_waker(&["SessionStart", "UserPromptSubmit", "Stop"], &waker);
        let state_folder =
            if variable("CLAUDE_CONFIG_DIR").is_some() { folder } else { folder.parent().unwrap_or(folder) };
        vec![
            Settings::new(folder.join("settings.json"), vec![Box::new(hooks)]),
            Settings::new(state_folder.join(".claude.json"), vec![Box::new(JsonServer::new(program, Dialect::Strict))]),
        ]
    }

    fn obstacle(&self, folder: &Path, dir: &Path) -> Option<Obstacle> {
        let system = obstacles::system_folder("claude-code", "ClaudeCode");
        let parts = std::fs::read_dir(system.join("managed-settings.d")).into_iter().flatten().flatten();
        let mut managed = Vec::from_iter(parts.map(|part| part.path()));
        managed.retain(|part| part.extension().is_some_and(|ending| ending == "json"));
        managed.sort_by(|a, b| b.cmp(a));
        managed.push(system.join("managed-settings.json"));
        let policy = Layers::read(managed.clone());
        // Hooks in the managed settings run whatever the other settings say.
        if policy.values("hooks").any(|(_, hooks)| hooks.to_string().contains(" hook --provider claude")) {
            return policy.switch("disableAllHooks", true);
        }
        let only_managed = policy.switch("allowManagedHooksOnly", true).map(|found| Obstacle {
            fix: "have its administrator add the hooks that `hccctl install-hooks --provider claude --print` shows"
                .into(),
            ..found
        });
        let project = obstacles::in_project(dir, &[".claude/settings.local.json", ".claude/settings.json"]);
        let all = Layers::read([managed, project, vec![folder.join("settings.json")]].concat());
        only_managed.or(all.switch("disableAllHooks", true))
    }

    fn switches(&self) -> &'static str {
        "--bare --safe-mode --restricted CLAUDE_CODE_SIMPLE"
    }

    fn reloads_hooks(&self) -> bool {
        true
    }

    fn resume_arguments(&self, resume: Resume, fork: bool) -> Option<Vec<String>> {
        Some(resume.arguments("--resume", fork.then_some("--fork-session")))
    }

    fn resumed_by(&self, arguments: &[String]) -> Option<String> {
        resumed_unless("--fork-session", arguments, &["-r", "--resume"])
    }

    fn session_in_shell(&self) -> Option<String> {
        variable("CLAUDE_CODE_SESSION_ID")
    }

    fn headless_words(&self) -> &'static str {
        "-p --print --bg --bare --safe-mode --restricted accept-program agents attach auth auto-mode doctor gateway \
         import install logs mcp plugin plugins purge respawn rm setup-token stop kill ultrareview update upgrade"
    }
}
