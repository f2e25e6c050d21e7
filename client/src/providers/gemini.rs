//! The provider for Gemini CLI.

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
};

use hcc_platform::locate;
use hcc_proto::pb::{Effect, Moment, Verdict};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Event, Hooked, Host, Obstacle, Provider, Resume, Variables, obstacles, obstacles::Layers, tool_names::ToolNames,
    tools, tools::Action, user_folder, value_of, wire,
};
use crate::{
    ancestors::Running,
    environment::variable,
    settings::{Dialect, Hooks, JsonServer, Settings},
};

const EDIT_TOOLS: &str = "replace|write_file";
const TOOLS: ToolNames = ToolNames {
    shell: "run_shell_command",
    harmless: "activate_skill|ask_user|enter_plan_mode|exit_plan_mode|glob|google_web_search|grep_search|invoke_agent|\
               list_directory|read_many_files|search_file_content|web_fetch|write_todos",
    own_prefix: "mcp_hcc_",
    dir: "dir_path",
    ..ToolNames::USUAL
};
const TIMEOUT_MS: u32 = 5000;
/// How many directories are searched for an edited file. Gemini itself searches 50, but in another order.
const DIRECTORIES_SEARCHED: usize = 500;

pub struct Gemini;

#[derive(Deserialize)]
struct EditInput {
    file_path: String,
    /// The text to replace. Only the `replace` tool has it, and an empty one creates the file.
    old_string: Option<String>,
    new_string: Option<String>,
    /// The whole new file, for `write_file`.
    content: Option<String>,
}

/// The fields of a `Notification` of a permission prompt.
#[derive(Deserialize)]
struct PermissionPrompt {
    message: Option<String>,
    #[serde(default)]
    details: PromptDetails,
}

#[derive(Default, Deserialize)]
struct PromptDetails {
    /// The shell line, if the prompt is for one.
    command: Option<String>,
}

impl Hooked for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn parse(&self, json: &[u8]) -> serde_json::Result<Option<Event>> {
        let input: wire::Input = serde_json::from_slice(json)?;
        if input.notification_type.as_deref() == Some("ToolPermission") {
            let PermissionPrompt { message, details } = serde_json::from_slice(json)?;
            let detail = details.command.map(|command| format!("{}: {command}", TOOLS.shell)).or(message);
            return Ok(Some(Event { detail, ..input.event(Moment::Permission, None, &TOOLS)? }));
        }
        let Some(moment) = input.moment(match input.hook_event_name.as_str() {
            "BeforeAgent" => "UserPromptSubmit",
            "BeforeTool" => "PreToolUse",
            "AfterTool" => "PostToolUse",
            "AfterAgent" => "Stop",
            same => same,
        }) else {
            return Ok(None);
        };
        let cwd = Path::new(input.cwd.as_deref().unwrap_or("."));
        let effects = |edit: EditInput| {
            let (old, new) =
                (edit.old_string.as_deref().unwrap_or_default(), edit.new_string.as_deref().unwrap_or_default());
            let effect = |path| match &edit.content {
                Some(content) => tools::write(path, content, moment == Moment::BeforeTool),
                None => tools::edit(path, Effect::Patch, old, new),
            };
            Action::Edit(meant_by(&edit, cwd).into_iter().map(effect).collect())
        };
        let read = input.tool::<EditInput>("read_file")?.map(|read| Action::Read(meant_by(&read, cwd)));
        let action = input.tool(EDIT_TOOLS)?.map(effects).or(read);
        // A subagent's tool calls look like its parent's, so no tool hook may deliver mail.
        let reaches_model = !matches!(moment, Moment::BeforeTool | Moment::AfterTool);
        Ok(Some(Event { reaches_model, ..input.event(moment, action, &TOOLS)? }))
    }

    fn answer(&self, event: &Event, verdict: &Verdict) -> Option<Value> {
        wire::answer(event, verdict, |_, reason| json!({"decision": "deny", "reason": reason}))
    }

    fn project_dir(&self) -> Option<String> {
        variable("GEMINI_PROJECT_DIR")
    }

    fn recognize(&self, process: &Running) -> Option<Host> {
        process.is_node_program("gemini", "gemini-cli").then(|| Host::own(process))
    }
}

impl Provider for Gemini {
    fn title(&self) -> &'static str {
        "Gemini CLI"
    }

    fn folder_in(&self, environment: Variables) -> Option<PathBuf> {
        Some(user_folder(environment, "GEMINI_CLI_HOME", "")?.join(".gemini"))
    }

    fn settings(&self, folder: &Path, program: &str) -> Vec<Settings> {
        let hooks = Hooks::new(program, self.name(), TIMEOUT_MS, Dialect::WithComments).always_succeeding().on(&[
            "SessionStart",
            "BeforeAgent",
            "BeforeTool",
            "AfterTool",
            "Notification",
            "AfterAgent",
            "SessionEnd",
        ]);
        vec![Settings::new(
            folder.join("settings.json"),
            vec![Box::new(hooks), Box::new(JsonServer::new(program, Dialect::WithComments).naming_the_token())],
        )]
    }

    fn obstacle(&self, folder: &Path, dir: &Path) -> Option<Obstacle> {
        let usual = || obstacles::system_folder("gemini-cli", "GeminiCli").join("settings.json");
        let (system, own) = (
            variable("GEMINI_CLI_SYSTEM_SETTINGS_PATH").map_or_else(usual, PathBuf::from),
            folder.join("settings.json"),
        );
        if !is_trusted(&Layers::read([system.clone(), own.clone()]), folder, dir) {
            return Some(Obstacle {
                problem: format!("it does not trust the folder {}, so it runs no hook here", dir.display()),
                fix: "start `gemini` here and trust the folder when it asks, or with /permissions".into(),
            });
        }
        let all =
            Layers::read([vec![system], obstacles::in_project(dir, &[".gemini/settings.json"]), vec![own]].concat());
        let disabled =
            all.values("hooksConfig.disabled").find(|(_, list)| list.to_string().contains(" hook --provider gemini"));
        all.switch("hooksConfig.enabled", false).or(disabled.map(|(path, _)| Obstacle {
            problem: format!("hooksConfig.disabled in {} lists hcc's hook", path.display()),
            fix: "take it off that list".into(),
        }))
    }

    fn headless_words(&self) -> &'static str {
        "-p --prompt --acp --experimental-acp -l --list-* --delete-session mcp extension extensions skill skills \
         hook hooks gemma models"
    }

    fn resume_arguments(&self, resume: Resume, fork: bool) -> Option<Vec<String>> {
        let which = match resume {
            Resume::Latest => "latest",
            Resume::Session(id) => id,
        };
        (!fork).then(|| vec!["--resume".into(), which.into()])
    }

    fn resumed_by(&self, arguments: &[String]) -> Option<String> {
        value_of(arguments, &["-r", "--resume"]).filter(|which| which.parse::<uuid::Uuid>().is_ok())
    }
}

/// Returns whether Gemini trusts `dir`. Of the rules that cover it, the one with the longest path counts.
fn is_trusted(settings: &Layers, folder: &Path, dir: &Path) -> bool {
    if let Some(forced) = variable("GEMINI_CLI_TRUST_WORKSPACE").and_then(|value| value.parse().ok()) {
        return forced;
    }
    if settings.values("security.folderTrust.enabled").next().is_some_and(|(_, enabled)| *enabled == false) {
        return true;
    }
    let file = variable("GEMINI_CLI_TRUSTED_FOLDERS_PATH").map_or(folder.join("trustedFolders.json"), PathBuf::from);
    let rules = Dialect::WithComments.parse(&std::fs::read_to_string(file).unwrap_or_default()).unwrap_or_default();
    let covers = |(path, level): &(&String, &Value)| {
        let covered = Path::new(path).ancestors().nth(usize::from(*level == "TRUST_PARENT"));
        covered.is_some_and(|covered| locate::resolve(dir).starts_with(locate::resolve(covered)))
    };
    let rule = rules.as_object().into_iter().flatten().filter(covers).max_by_key(|(path, _)| path.len());
    rule.is_some_and(|(_, level)| level != "DO_NOT_TRUST")
}

/// Returns the files that Gemini may edit for the given path. Gemini drops a leading `@`. If a relative path does not
/// exist, its `replace` tool looks for a deeper file whose path ends with it.
fn meant_by(edit: &EditInput, cwd: &Path) -> Vec<String> {
    let spelled = edit.file_path.replace('\0', "");
    let is_literal = spelled.split('/').next().is_some_and(|first| cwd.join(first).exists());
    let path =
        spelled.strip_prefix('@').filter(|_| !is_literal).map_or(spelled.as_str(), |rest| rest.trim_start_matches('/'));
    let searches = edit.old_string.as_ref().is_some_and(|old| !old.is_empty())
        && Path::new(path).is_relative()
        && !cwd.join(path).exists();
    let deeper = if searches { files_ending_in(path, cwd) } else { Vec::new() };
    let files = if deeper.is_empty() { vec![cwd.join(path)] } else { deeper };
    files.iter().map(|file| file.display().to_string()).collect()
}

/// Searches `top` breadth first for files whose path ends with `ending`, and skips what git ignores.
fn files_ending_in(ending: &str, top: &Path) -> Vec<PathBuf> {
    let (mut found, mut directories) = (Vec::new(), VecDeque::from([top.to_owned()]));
    for _ in 0..DIRECTORIES_SEARCHED {
        let Some(directory) = directories.pop_front() else { break };
        let entries = ignore::WalkBuilder::new(directory)
            .hidden(false)
            .ignore(false)
            .min_depth(Some(1))
            .max_depth(Some(1))
            .build();
        for entry in entries.flatten().filter(|entry| entry.file_name() != ".git") {
            if entry.file_type().is_some_and(|kind| kind.is_dir()) {
                directories.push_back(entry.into_path());
            } else if Some(entry.file_name()) == Path::new(ending).file_name()
                && entry.path().to_string_lossy().ends_with(ending)
            {
                found.push(entry.into_path());
            }
        }
    }
    found
}
