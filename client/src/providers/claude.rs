//! The provider for Claude Code.

use std::path::{Path, PathBuf};

use hcc_proto::pb::{Effect, FileEffect, Moment, Verdict};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Event, Host, Provider, Resume, SetupProblem, Waking, tools, tools::Action, user_folder, value_of, wire,
    wire::ToolNames,
};
use crate::{
    ancestors::{Running, ancestors},
    environment::variable,
    settings::{Dialect, Hooks, JsonServer, Settings},
};

const EDIT_TOOLS: &str = "Edit|MultiEdit|NotebookEdit|Write";
const TOOLS: ToolNames = ToolNames {
    shell: "Bash|Monitor|PowerShell",
    harmless: "Agent|AskUserQuestion|BashOutput|Cron*|EnterPlanMode|ExitPlanMode|Glob|Grep|KillShell|LS|LSP|ListMcp*|\
               ReadMcp*|SendMessage|Skill|Task*|Team*|Todo*|ToolSearch|Web*",
    own_prefix: "mcp__hcc__",
};
const TIMEOUT_SEC: u32 = 5;
/// The waker's timeout, about 23 days, which is close to the longest that Claude Code's timers can count.
const WAKER_TIMEOUT_SEC: u32 = 2_000_000;

pub struct Claude;

#[derive(Deserialize)]
struct EditInput {
    file_path: Option<String>,
    notebook_path: Option<String>,
    /// The whole new file, for `Write`.
    content: Option<String>,
    old_string: Option<String>,
    new_string: Option<String>,
}

impl EditInput {
    fn effect(self, is_before: bool) -> Option<FileEffect> {
        let (path, old, new) = (self.file_path.or(self.notebook_path)?, self.old_string, self.new_string);
        Some(match self.content {
            Some(content) => tools::write(path, &content, is_before),
            None => tools::edit(path, Effect::Patch, &old.unwrap_or_default(), &new.unwrap_or_default()),
        })
    }
}

/// The fields of a `StopFailure`.
#[derive(Deserialize)]
struct FailedTurn {
    /// The kind of error, such as `rate_limit`.
    error: Option<String>,
    /// The text that the user sees in the place of an answer.
    last_assistant_message: Option<String>,
}

impl FailedTurn {
    fn describe(self) -> String {
        Vec::from_iter(self.error.into_iter().chain(self.last_assistant_message)).join(": ")
    }
}

impl Provider for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn title(&self) -> &'static str {
        "Claude Code"
    }

    fn folder(&self) -> Option<PathBuf> {
        user_folder("CLAUDE_CONFIG_DIR", ".claude")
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

    fn setup_problem(&self, folder: &Path) -> Option<SetupProblem> {
        let settings = Dialect::Strict.parse(&std::fs::read_to_string(folder.join("settings.json")).ok()?).ok()?;
        (settings["disableAllHooks"] == true).then(|| SetupProblem {
            problem: "its settings have disableAllHooks, so it runs no hook".into(),
            fix: "remove that setting",
        })
    }

    fn parse(&self, json: &[u8]) -> serde_json::Result<Option<Event>> {
        let input: wire::Input = serde_json::from_slice(json)?;
        let notified = match input.notification_type.as_deref() {
            // An interrupted turn sends no stop event, so this is the sign that the agent is idle.
            Some("idle_prompt") => Some(Moment::Idle),
            Some("permission_prompt") => Some(Moment::Permission),
            _ => None,
        };
        let Some(moment) = input.moment(&input.hook_event_name).or(notified) else { return Ok(None) };
        // A headless run refuses the tool by itself.
        if moment == Moment::Permission && variable("CLAUDE_CODE_SESSION_ATTENDED").as_deref() == Some("0") {
            return Ok(None);
        }
        if moment == Moment::Failed {
            let detail = Some(serde_json::from_slice::<FailedTurn>(json)?.describe());
            return Ok(Some(Event { detail, ..input.event(moment, None, &TOOLS)? }));
        }
        let edit = input.tool::<EditInput>(EDIT_TOOLS)?.map(|edit| edit.effect(moment == Moment::BeforeTool));
        let read = input.tool::<EditInput>("Read")?.map(|read| Action::Read(Vec::from_iter(read.file_path)));
        input.event(moment, edit.map(|file| Action::Edit(Vec::from_iter(file))).or(read), &TOOLS).map(Some)
    }

    fn answer(&self, event: &Event, verdict: &Verdict) -> Option<Value> {
        wire::answer(event, verdict, wire::deny_permission)
    }

    fn project_dir(&self) -> Option<String> {
        variable("CLAUDE_PROJECT_DIR")
    }

    fn recognize(&self, process: &Running) -> Option<Host> {
        ["claude", "claude.exe"].contains(&process.name.as_str()).then_some(Host { pid: process.pid, shared: false })
    }

    fn host(&self) -> Option<Host> {
        let named = variable("CLAUDE_PID").and_then(|pid| Some(Host { pid: pid.parse().ok()?, shared: false }));
        named.or_else(|| self.recognize(&ancestors().find(|ancestor| !ancestor.is_shell())?))
    }

    fn session_in_shell(&self) -> Option<String> {
        variable("CLAUDE_CODE_SESSION_ID")
    }

    fn waking(&self, _: Host) -> Waking {
        // An unattended session gets no waker, because `claude -p` would wait for it before exiting.
        if variable("CLAUDE_CODE_SESSION_ATTENDED").as_deref() == Some("1") { Waking::ByExit(2) } else { Waking::Never }
    }

    fn headless_words(&self) -> &'static str {
        "-p --print --bg --bare --safe-mode --restricted accept-program agents attach auth auto-mode doctor gateway \
         import install logs mcp plugin plugins purge respawn rm setup-token stop kill ultrareview update upgrade"
    }

    fn resume_arguments(&self, resume: Resume, fork: bool) -> Option<Vec<String>> {
        let which = match resume {
            Resume::Latest => vec!["--continue"],
            Resume::Session(id) => vec!["--resume", id],
        };
        Some(which.into_iter().chain(fork.then_some("--fork-session")).map(String::from).collect())
    }

    fn resumed_by(&self, arguments: &[String]) -> Option<String> {
        value_of(arguments, &["-r", "--resume"])
            .filter(|_| !arguments.iter().any(|argument| argument == "--fork-session"))
    }
}
