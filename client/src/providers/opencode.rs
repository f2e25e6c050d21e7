//! The provider for OpenCode. Its plugin is `plugins/opencode.js`.

use std::path::{Path, PathBuf};

use hcc_proto::pb::{Moment, Verdict};
use serde_json::{Map, Value};

use super::{
    Event, Hooked, Host, Provider, Resume, Variables, Waking, plugin, resumed_unless, tool_names::ToolNames,
    user_folder, wire,
};
use crate::{ancestors::Running, environment::variable, settings::Settings};

const TOOLS: ToolNames = ToolNames {
    edit: "edit|multiedit|write",
    read: "read",
    shell: "bash",
    harmless: "codesearch|glob|grep|invalid|list|lsp|plan_*|question|skill|task|todo*|web*",
    own_prefix: "hcc_",
    path: "filePath",
    content: "content",
    old: "oldString",
    new: "newString",
    dir: "workdir",
    patch: "patchText",
};

pub struct OpenCode;

impl Hooked for OpenCode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn parse(&self, json: &[u8]) -> serde_json::Result<Option<Event>> {
        let event = serde_json::from_slice::<wire::Input>(json)?.usual_event(&TOOLS)?;
        // The plugin has no place to add text at these events, so mail waits for the next.
        let takes_text = |event: &Event| event.name != "PostToolUseFailure" && event.moment != Moment::Compacted;
        Ok(event.map(|event| Event { reaches_model: event.reaches_model && takes_text(&event), ..event }))
    }

    fn answer(&self, _: &Event, verdict: &Verdict) -> Option<Value> {
        plugin::answer(verdict)
    }

    fn project_dir(&self) -> Option<String> {
        None
    }

    fn recognize(&self, process: &Running) -> Option<Host> {
        let shared = || process.arguments().first().is_some_and(|first| ["serve", "web"].contains(&first.as_str()));
        // Nix and npm put the program behind a wrapper, under names such as `.opencode-wrapped` and `opencode.exe`.
        let name = process.name.trim_start_matches('.').split(['.', '-']).next();
        (name == Some("opencode")).then(|| Host { pid: process.pid, shared: shared() })
    }

    fn waking(&self, _: Host, _: &str) -> Waking {
        plugin::WAKING
    }
}

impl Provider for OpenCode {
    fn title(&self) -> &'static str {
        "OpenCode"
    }

    fn folder_in(&self, environment: Variables) -> Option<PathBuf> {
        Some(user_folder(environment, "XDG_CONFIG_HOME", ".config")?.join("opencode"))
    }

    fn settings(&self, folder: &Path, program: &str) -> Vec<Settings> {
        let file = plugin::file("plugin", include_str!("../../plugins/opencode.js"), program);
        vec![Settings::new(folder.join("plugins/hcc.js"), vec![Box::new(file)])]
    }

    fn switches(&self) -> &'static str {
        "--pure OPENCODE_PURE"
    }

    fn session_in_shell(&self) -> Option<String> {
        variable("HCC_OPENCODE_SESSION")
    }

    fn session_in_mcp_call(&self, meta: &Map<String, Value>) -> Option<String> {
        meta.get("hcc_opencode_session")?.as_str().map(String::from)
    }

    fn has_shared_server(&self) -> bool {
        true
    }

    fn headless_words(&self) -> &'static str {
        "run acp serve web completion mcp attach debug providers auth agent upgrade uninstall models stats export \
         import github pr session plugin plug db"
    }

    fn resume_arguments(&self, resume: Resume, fork: bool) -> Option<Vec<String>> {
        Some(resume.arguments("--session", fork.then_some("--fork")))
    }

    fn resumed_by(&self, arguments: &[String]) -> Option<String> {
        resumed_unless("--fork", arguments, &["-s", "--session"])
    }
}
