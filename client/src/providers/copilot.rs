//! The provider for GitHub Copilot CLI. Its hooks are installed under Claude Code's event names, because the input then
//! names its event, and is the same as when Copilot runs a project's hooks for Claude Code.

use std::path::{Path, PathBuf};

use hcc_proto::pb::{Moment, Verdict};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    Event, Hooked, Host, Obstacle, Provider, Resume, Variables, Waking, obstacles, obstacles::Layers,
    patch::patched_files, plugin, tool_names::ToolNames, tools::Action, user_folder, value_of, wire,
};
use crate::{
    ancestors::Running,
    environment::variable,
    settings::{Dialect, JsonServer, OwnFile, Settings},
};

const TOOLS: ToolNames = ToolNames {
    edit: "Edit|Write|str_replace_editor",
    read: "Read",
    shell: "Bash",
    harmless: "Agent|AskUserQuestion|Glob|Grep|TodoWrite|Web*|github-mcp-server-*|list_*|read_*|report_intent|skill|sql",
    own_prefix: "hcc-",
    path: "path",
    content: "file_text",
    old: "old_str",
    new: "new_str",
    ..ToolNames::USUAL
};
const EVENTS: &str =
    "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure Notification Stop SubagentStop SessionEnd";
const TIMEOUT_SEC: u32 = 5;

pub struct Copilot;

/// The field of a `Notification` that says what a permission prompt asks.
#[derive(Deserialize)]
struct PermissionPrompt {
    message: Option<String>,
}

impl Hooked for Copilot {
    fn name(&self) -> &'static str {
        "copilot"
    }

    fn parse(&self, json: &[u8]) -> serde_json::Result<Option<Event>> {
        let input: wire::Input = serde_json::from_slice(json)?;
        let moment = match input.moment(&input.hook_event_name) {
            // `/clear` looks like an exit and a start. After a real exit, the end of the process ends the peer.
            Some(Moment::End) if input.reason.as_deref() == Some("user_exit") && self.host().is_some() => {
                Moment::Clearing
            }
            Some(Moment::Start) => Moment::Cleared,
            Some(moment) => moment,
            None => return Ok(None),
        };
        // The input of `apply_patch` is the bare patch.
        let patch = input.tool_input.and_then(|raw| serde_json::from_str::<String>(raw.get()).ok());
        let edit = patch.map(|patch| patched_files(&patch)).filter(|files| !files.is_empty()).map(Action::Edit);
        let mut event = input.event(moment, edit, &TOOLS)?;
        if moment == Moment::Permission {
            event.detail = serde_json::from_slice::<PermissionPrompt>(json)?.message;
        }
        Ok(Some(event))
    }

    fn answer(&self, event: &Event, verdict: &Verdict) -> Option<Value> {
        let answer = wire::answer(event, verdict, wire::deny_permission)?;
        let warning = answer["systemMessage"].as_str().map(for_the_user);
        let context = answer["hookSpecificOutput"]["additionalContext"].as_str().map(String::from);
        let text = context.into_iter().chain(warning).reduce(|context, warning| context + "\n" + &warning);
        Some(
            text.filter(|_| answer.get("decision").is_none()).map_or(answer, |text| json!({"additionalContext": text})),
        )
    }

    fn notice(&self, text: &str) -> Value {
        json!({"additionalContext": for_the_user(text)})
    }

    fn project_dir(&self) -> Option<String> {
        variable("CLAUDE_PROJECT_DIR")
    }

    fn recognize(&self, process: &Running) -> Option<Host> {
        let is_its_file = || hcc_platform::process::program(process.pid).is_some_and(|it| it.ends_with("copilot"));
        (process.name == "copilot" || (process.name == "MainThread" && is_its_file())).then(|| Host::own(process))
    }

    fn waking(&self, _: Host, _: &str) -> Waking {
        plugin::WAKING
    }
}

impl Provider for Copilot {
    fn title(&self) -> &'static str {
        "Copilot CLI"
    }

    fn folder_in(&self, environment: Variables) -> Option<PathBuf> {
        user_folder(environment, "COPILOT_HOME", ".copilot")
    }

    fn settings(&self, folder: &Path, program: &str) -> Vec<Settings> {
        // Copilot denies the tool if a hook fails, as it would once the program is gone.
        let arguments = ["-c", r#""$0" hook --provider copilot || true"#, program];
        let hook = json!([{"type": "command", "exec": "/bin/sh", "args": arguments, "timeoutSec": TIMEOUT_SEC}]);
        let hooks = Map::from_iter(EVENTS.split(' ').map(|event| (event.into(), hook.clone())));
        let text = format!("{:#}\n", json!({"description": plugin::NOTE, "version": 1, "hooks": hooks}));
        let waker = plugin::file("waker", include_str!("../../plugins/copilot.js"), program);
        vec![
            Settings::new(
                folder.join("hooks/hcc.json"),
                vec![Box::new(OwnFile { label: "hooks", text, mark: plugin::NOTE })],
            ),
            Settings::new(
                folder.join("mcp-config.json"),
                vec![Box::new(JsonServer::new(program, Dialect::WithComments))],
            ),
            Settings::new(folder.join("extensions/hcc/extension.mjs"), vec![Box::new(waker)]),
        ]
    }

    fn obstacle(&self, folder: &Path, dir: &Path) -> Option<Obstacle> {
        // It reads a project's settings for Claude Code too.
        let names = [".github/copilot", ".claude"]
            .map(|it| ["settings.local.json", "settings.json"].map(|name| format!("{it}/{name}")));
        let project = obstacles::in_project(dir, &Vec::from_iter(names.iter().flatten().map(String::as_str)));
        Layers::read(project.into_iter().chain([folder.join("settings.json")])).switch("disableAllHooks", true)
    }

    fn session_in_shell(&self) -> Option<String> {
        variable("COPILOT_AGENT_SESSION_ID")
    }

    fn headless_words(&self) -> &'static str {
        "-p --prompt --acp --headless --server"
    }

    fn options_with_values(&self) -> Option<&'static str> {
        Some("-i --interactive --model --agent --add-dir --allow-tool --deny-tool -r --resume --session-id")
    }

    fn resume_arguments(&self, resume: Resume, fork: bool) -> Option<Vec<String>> {
        (!fork).then(|| resume.arguments("--resume", None))
    }

    fn resumed_by(&self, arguments: &[String]) -> Option<String> {
        value_of(arguments, &["-r", "--resume"])
    }
}

/// Copilot shows nothing of a hook's output to its user, so the model is asked to pass a warning on.
fn for_the_user(warning: &str) -> String {
    format!("[hcc] Tell your user this, once: {warning}")
}
