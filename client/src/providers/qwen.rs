//! The provider for Qwen Code.

use std::path::{Path, PathBuf};

use hcc_proto::pb::{Moment, Verdict};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    Event, Hooked, Host, Obstacle, Provider, Resume, Variables, WAKE_TEXT, Waking, obstacles, obstacles::Layers,
    resumed_unless, tool_names::ToolNames, user_folder, wire,
};
use crate::{
    ancestors::Running,
    environment::variable,
    settings::{Dialect, Hooks, JsonServer, Settings},
};

const TOOLS: ToolNames = ToolNames {
    edit: "edit|notebook_edit|write_file",
    read: "read_file",
    shell: "run_shell_command|monitor",
    harmless: "agent|ask_user_question|cron_*|enter_plan_mode|exit_plan_mode|glob|grep_search|list_*|lsp|\
               read_mcp_resource|send_message|skill|task_*|team_*|todo_write|tool_search|web_*",
    dir: "directory",
    ..ToolNames::USUAL
};
const TIMEOUT_SEC: u32 = 5;

pub struct Qwen;

/// The prompt hook also runs after each tool. Only a prompt that was typed has this field.
#[derive(Deserialize)]
struct Typed {
    submitted_prompt: Option<IgnoredAny>,
}

impl Hooked for Qwen {
    fn name(&self) -> &'static str {
        "qwen"
    }

    fn parse(&self, json: &[u8]) -> serde_json::Result<Option<Event>> {
        match serde_json::from_slice::<wire::Input>(json)?.usual_event(&TOOLS)? {
            Some(Event { moment: Moment::Prompt, .. })
                if serde_json::from_slice::<Typed>(json)?.submitted_prompt.is_none() =>
            {
                Ok(None)
            }
            event => Ok(event),
        }
    }

    fn answer(&self, event: &Event, verdict: &Verdict) -> Option<Value> {
        wire::answer(event, verdict, wire::deny_permission)
    }

    fn project_dir(&self) -> Option<String> {
        variable("GEMINI_PROJECT_DIR")
    }

    fn recognize(&self, process: &Running) -> Option<Host> {
        process.is_node_program("qwen", "qwen-code").then(|| Host::own(process))
    }

    fn waking(&self, _: Host, _: &str) -> Waking {
        // Only an interactive session has these variables.
        let Some((socket, token)) = variable("QWEN_CODE_MESSAGING_SOCKET").zip(variable("QWEN_CODE_MESSAGING_TOKEN"))
        else {
            return Waking::Never;
        };
        let message = json!({"role": "user", "content": WAKE_TEXT});
        let prompt =
            json!({"msgV": 1, "msgId": uuid::Uuid::new_v4(), "type": "user", "priority": "next", "message": message});
        Waking::BySocket(socket.into(), format!("{}\n{prompt}\n", json!({"msgV": 1, "type": "auth", "token": token})))
    }
}

impl Provider for Qwen {
    fn title(&self) -> &'static str {
        "Qwen Code"
    }

    fn folder_in(&self, environment: Variables) -> Option<PathBuf> {
        user_folder(environment, "QWEN_HOME", ".qwen")
    }

    fn settings(&self, folder: &Path, program: &str) -> Vec<Settings> {
        let hooks = Hooks::new(program, self.name(), TIMEOUT_SEC, Dialect::WithComments)
            .on(&["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure"])
            .on(&["PermissionRequest", "Stop", "StopFailure", "SubagentStop", "SessionEnd"])
            .on_match("Notification", "idle_prompt");
        let server = JsonServer::new(program, Dialect::WithComments);
        vec![Settings::new(folder.join("settings.json"), vec![Box::new(hooks), Box::new(server)])]
    }

    fn obstacle(&self, folder: &Path, dir: &Path) -> Option<Obstacle> {
        let system = obstacles::system_folder("qwen-code", "QwenCode").join("settings.json");
        let project = obstacles::in_project(dir, &[".qwen/settings.json"]);
        Layers::read([vec![system], project, vec![folder.join("settings.json")]].concat())
            .switch("disableAllHooks", true)
    }

    fn switches(&self) -> &'static str {
        "--bare --safe-mode QWEN_CODE_SAFE_MODE QWEN_CODE_SIMPLE"
    }

    fn session_in_shell(&self) -> Option<String> {
        variable("QWEN_CODE_SESSION_ID")
    }

    fn headless_words(&self) -> &'static str {
        "-p --prompt --acp --experimental-acp -l --list-*"
    }

    fn options_with_values(&self) -> Option<&'static str> {
        Some(
            "-i --prompt-interactive -m --model -r --resume --session-id --approval-mode --auth-type --include-directories",
        )
    }

    fn resume_arguments(&self, resume: Resume, fork: bool) -> Option<Vec<String>> {
        Some(resume.arguments("--resume", fork.then_some("--fork-session")))
    }

    fn resumed_by(&self, arguments: &[String]) -> Option<String> {
        resumed_unless("--fork-session", arguments, &["-r", "--resume"])
    }
}
