//! The provider for pi. Its extension is `plugins/pi.js`.

use std::path::{Path, PathBuf};

use hcc_proto::pb::{Effect, Verdict};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Event, Hooked, Host, Obstacle, Provider, Resume, Variables, Waking, obstacles::Layers, plugin,
    tool_names::ToolNames, tools, tools::Action, user_folder, value_of, wire,
};
use crate::{ancestors::Running, environment::variable, settings::Settings};

const TOOLS: ToolNames = ToolNames {
    edit: "write",
    read: "read",
    shell: "bash",
    harmless: "find|grep|ls",
    path: "path",
    ..ToolNames::USUAL
};

pub struct Pi;

#[derive(Deserialize)]
struct EditInput {
    path: String,
    #[serde(default)]
    edits: Vec<Replacement>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Replacement {
    old_text: String,
    new_text: String,
}

impl Hooked for Pi {
    fn name(&self) -> &'static str {
        "pi"
    }

    fn parse(&self, json: &[u8]) -> serde_json::Result<Option<Event>> {
        let input: wire::Input = serde_json::from_slice(json)?;
        let Some(moment) = input.moment(&input.hook_event_name) else { return Ok(None) };
        let edit = input.tool("edit")?.map(|EditInput { path, edits }| {
            let (old, new): (Vec<_>, Vec<_>) = edits.into_iter().map(|edit| (edit.old_text, edit.new_text)).unzip();
            Action::Edit(vec![tools::edit(path, Effect::Patch, &old.join("\n"), &new.join("\n"))])
        });
        input.event(moment, edit, &TOOLS).map(Some)
    }

    fn answer(&self, _: &Event, verdict: &Verdict) -> Option<Value> {
        plugin::answer(verdict)
    }

    fn project_dir(&self) -> Option<String> {
        None
    }

    fn recognize(&self, process: &Running) -> Option<Host> {
        // On macOS the process keeps the name `node`, and pi overwrites its arguments with its title.
        let has_its_title =
            process.name == "node" && hcc_platform::process::title(process.pid).as_deref() == Some("pi");
        (has_its_title || process.is_node_program("pi", "pi-coding-agent")).then(|| Host::own(process))
    }

    fn waking(&self, _: Host, _: &str) -> Waking {
        plugin::WAKING
    }
}

impl Provider for Pi {
    fn title(&self) -> &'static str {
        "pi"
    }

    fn folder_in(&self, environment: Variables) -> Option<PathBuf> {
        user_folder(environment, "PI_CODING_AGENT_DIR", ".pi/agent")
    }

    fn settings(&self, folder: &Path, program: &str) -> Vec<Settings> {
        let file = plugin::file("extension", include_str!("../../plugins/pi.js"), program);
        vec![Settings::new(folder.join("extensions/hcc.js"), vec![Box::new(file)])]
    }

    fn obstacle(&self, folder: &Path, _: &Path) -> Option<Obstacle> {
        let settings = Layers::read([folder.join("settings.json")]);
        let (path, entries) = settings.values("extensions").next()?;
        let excludes = |entry: &str| entry.starts_with(['-', '!']) && entry.ends_with("hcc.js");
        entries.as_array()?.iter().filter_map(Value::as_str).any(excludes).then(|| Obstacle {
            problem: format!("`extensions` in {} excludes hcc's", path.display()),
            fix: "remove that entry".into(),
        })
    }

    fn session_in_shell(&self) -> Option<String> {
        variable("PI_SESSION_ID")
    }

    fn headless_words(&self) -> &'static str {
        "-p --print --mode --export --list-models -ne --no-extensions install remove uninstall update list config auth mcp"
    }

    fn resume_arguments(&self, resume: Resume, fork: bool) -> Option<Vec<String>> {
        // A fork needs the session's id.
        (!fork || matches!(resume, Resume::Session(_)))
            .then(|| resume.arguments(if fork { "--fork" } else { "--session" }, None))
    }

    fn resumed_by(&self, arguments: &[String]) -> Option<String> {
        value_of(arguments, &["--session"])
    }
}
