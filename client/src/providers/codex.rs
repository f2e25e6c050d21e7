//! The provider for Codex CLI.

use std::{
    ffi::OsString,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc,
    time::Duration,
};

use hcc_proto::pb::Verdict;
use serde_json::{Map, Value, json};

use super::{
    Event, Hooked, Host, Obstacle, Provider, Resume, Variables, WAKE_TEXT, Waking, tool_names::ToolNames, user_folder,
    value_of, wire,
};
use crate::{
    ancestors::Running,
    environment::variable,
    settings::{Dialect, Hooks, Settings, TomlServer},
};

/// The longest timeout that Codex allows a SessionEnd hook. The user's trust in a hook covers its timeout, so changing
/// this revokes that trust.
const TIMEOUT_SEC: u32 = 3;
const TOOLS: ToolNames = ToolNames {
    shell: "Bash",
    harmless: "collaboration*|list_mcp*|read_mcp*|request_user_input|spawn_agent|tool_search|update_plan|\
               view_image|wait*|web*",
    ..ToolNames::USUAL
};
const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const NOT_TRUSTED: &str = "it does not trust hcc's hooks yet, and skips them, so its edits are not guarded";

pub struct Codex;

impl Hooked for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn parse(&self, input: &[u8]) -> serde_json::Result<Option<Event>> {
        serde_json::from_slice::<wire::Input>(input)?.usual_event(&TOOLS)
    }

    fn answer(&self, event: &Event, verdict: &Verdict) -> Option<Value> {
        wire::answer(event, verdict, wire::deny_permission)
    }

    fn project_dir(&self) -> Option<String> {
        std::env::current_dir().ok()?.into_os_string().into_string().ok()
    }

    fn recognize(&self, process: &Running) -> Option<Host> {
        let shared = || process.arguments().iter().any(|argument| argument == "app-server");
        // On macOS a process is named after its file, which Homebrew names after the platform.
        let has_platform = ["codex-aarch64-", "codex-x86_64-"].iter().any(|start| process.name.starts_with(start));
        (process.name == "codex" || has_platform).then(|| Host { pid: process.pid, shared: shared() })
    }

    fn needs_mcp(&self) -> bool {
        true
    }

    fn waking(&self, host: Host, session_id: &str) -> Waking {
        let headless =
            Running::find(host.pid).is_none_or(|process| (self as &dyn Provider).is_headless(&process.arguments()));
        if headless && !host.shared {
            return Waking::Never;
        }
        // Prefer the executable that runs the session, which need not be the one on the PATH.
        let own = hcc_platform::process::program(host.pid).filter(|program| program.exists());
        let program = own.map_or_else(|| self.name().into(), PathBuf::into_os_string);
        let arguments = ["queue", "--thread", session_id, "--message", WAKE_TEXT].map(OsString::from);
        Waking::ByCommand([program].into_iter().chain(arguments).collect())
    }
}

impl Provider for Codex {
    fn title(&self) -> &'static str {
        "Codex"
    }

    fn folder_in(&self, environment: Variables) -> Option<PathBuf> {
        user_folder(environment, "CODEX_HOME", ".codex")
    }

    fn settings(&self, folder: &Path, program: &str) -> Vec<Settings> {
        let hooks = Hooks::new(program, self.name(), TIMEOUT_SEC, Dialect::Strict)
            .on(&["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse"])
            .on(&["PermissionRequest", "Interrupt", "Stop", "SubagentStop", "SessionEnd"]);
        vec![
            Settings::new(folder.join("hooks.json"), vec![Box::new(hooks)]),
            Settings::new(folder.join("config.toml"), vec![Box::new(TomlServer::new(program))]),
        ]
    }

    fn obstacle(&self, folder: &Path, _: &Path) -> Option<Obstacle> {
        // Codex keeps the hash of each trusted hook under a key that names its file and event.
        let settings = std::fs::read_to_string(folder.join("config.toml")).unwrap_or_default();
        (!settings.contains("hooks.json:pre_tool_use:")).then(|| untrusted(NOT_TRUSTED))
    }

    fn confirmed_obstacle(&self, _: &Path, _: &Path) -> Option<Obstacle> {
        match hooks_are_trusted() {
            Some(true) => None,
            Some(false) => Some(untrusted(NOT_TRUSTED)),
            None => Some(untrusted("it skips hooks until you trust them, and could not be asked whether you have")),
        }
    }

    fn session_in_shell(&self) -> Option<String> {
        variable("CODEX_SESSION_ID")
    }

    fn session_in_mcp_call(&self, meta: &Map<String, Value>) -> Option<String> {
        meta.get("sessionId")?.as_str().map(String::from)
    }

    fn has_shared_server(&self) -> bool {
        true
    }

    fn headless_words(&self) -> &'static str {
        "exec e review agents login logout mcp plugin app-server remote-control completion update doctor sandbox debug \
         queue archive unarchive delete migrate-* exec-server features help"
    }

    fn launcher_arguments(&self, arguments: &[String]) -> &'static [&'static str] {
        let has_chosen =
            |argument: &String| ["--no-daemon", "--remote", "--cloud"].iter().any(|flag| argument.starts_with(flag));
        if arguments.iter().any(has_chosen) { &[] } else { &["--no-daemon"] }
    }

    fn resume_arguments(&self, resume: Resume, fork: bool) -> Option<Vec<String>> {
        let which = match resume {
            Resume::Latest => "--last",
            Resume::Session(id) => id,
        };
        Some(vec![if fork { "fork" } else { "resume" }.into(), which.into()])
    }

    fn resumed_by(&self, arguments: &[String]) -> Option<String> {
        value_of(arguments, &["resume"])
    }
}

fn untrusted(problem: &str) -> Obstacle {
    Obstacle {
        problem: problem.into(),
        fix: "start `codex` and trust the hooks when it asks you to review them".into(),
    }
}

/// Asks Codex's app server whether hcc's hooks are trusted and enabled, since only Codex knows how it hashes a hook.
/// Returns `None` if it gives no answer.
fn hooks_are_trusted() -> Option<bool> {
    let mut server = Command::new((&Codex as &dyn Provider).real_program()?);
    // With plugins on, Codex would begin to download their catalogue.
    server.args(["-c", "features.plugins=false", "app-server"]);
    let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let (mut questions, answers) = (server.stdin.take()?, BufReader::new(server.stdout.take()?));
    let (sender, listing) = mpsc::channel();
    std::thread::spawn(move || {
        let mut messages =
            answers.lines().map_while(Result::ok).filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        sender.send(messages.find(|message| message["id"] == "hooks"))
    });
    let client = json!({"clientInfo": {"name": "hcc", "version": env!("CARGO_PKG_VERSION")}});
    let asked = writeln!(
        questions,
        "{}\n{}",
        json!({"id": 1, "method": "initialize", "params": client}),
        json!({"id": "hooks", "method": "hooks/list", "params": {}})
    );
    let listing = asked.ok().and_then(|()| listing.recv_timeout(ANSWER_WITHIN).ok()?);
    // Closing stdin stops the server even behind npm's wrapper, where the kill would reach only the wrapper.
    drop(questions);
    let _ = server.kill().and_then(|()| server.wait());

    let listing = listing?;
    let hooks = listing["result"]["data"][0]["hooks"].as_array()?.iter();
    let own: Vec<_> = hooks
        .filter(|hook| hook["command"].as_str().is_some_and(|command| command.ends_with(" hook --provider codex")))
        .collect();
    Some(!own.is_empty() && own.iter().all(|hook| hook["trustStatus"] == "trusted" && hook["enabled"] == true))
}
