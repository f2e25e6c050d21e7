//! The agent CLIs that hcc works with, called providers. Each has one file that implements [`Hooked`] and [`Provider`],
//! and an entry in [`PROVIDERS`]. A provider only translates between its CLI and hcc; the daemon makes the decisions.

mod claude;
mod codex;
mod copilot;
mod cursor;
mod gemini;
mod hooked;
mod obstacles;
mod opencode;
mod patch;
mod pi;
mod plugin;
mod qwen;
pub mod sender;
mod tool_names;
pub mod tools;
mod wire;

use std::{
    collections::HashSet,
    ffi::OsString,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use hcc_proto::{Code, Result};
use serde_json::{Map, Value};

pub use self::{
    hooked::{Event, Hooked, Host, WAKE_TEXT, Waking},
    obstacles::Obstacle,
};
use crate::{environment, environment::variable, own_path, settings::Settings};

/// All providers, in the order in which they are tried. Codex comes first, because its session variable may be the only
/// way to recognize one of its shells.
pub const PROVIDERS: [&dyn Provider; 7] =
    [&codex::Codex, &claude::Claude, &gemini::Gemini, &copilot::Copilot, &opencode::OpenCode, &pi::Pi, &qwen::Qwen];

/// Their names, for messages.
pub const NAMES: &str = "claude, codex, copilot, gemini, opencode, pi and qwen";

pub fn named(name: &str) -> Option<&'static dyn Provider> {
    PROVIDERS.into_iter().find(|provider| provider.name() == name)
}

/// Returns the provider whose CLI has the file name of `program`.
pub fn of_program(program: impl AsRef<Path>) -> Option<&'static dyn Provider> {
    named(program.as_ref().file_name()?.to_str()?)
}

/// Looks up a variable in the environment of some process.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The earlier session that a launch resumes.
pub enum Resume<'a> {
    Latest,
    Session(&'a str),
}

impl Resume<'_> {
    /// Returns the usual arguments: `--continue`, or `option` with the id. `fork` is a flag to add.
    fn arguments(self, option: &str, fork: Option<&str>) -> Vec<String> {
        let which = match self {
            Self::Latest => vec!["--continue"],
            Self::Session(id) => vec![option, id],
        };
        which.into_iter().chain(fork).map(String::from).collect()
    }
}

/// An agent CLI that hcc sets up and launches.
pub trait Provider: Hooked {
    /// Returns the product name that is shown to people.
    fn title(&self) -> &'static str;
    /// Returns the folder of the user's settings for this CLI, given a process's environment.
    fn folder_in(&self, environment: Variables) -> Option<PathBuf>;
    /// Returns that folder for this process.
    fn folder(&self) -> Option<PathBuf> {
        self.folder_in(&variable)
    }
    /// Returns the settings files that get the hooks and the MCP server of `program`. The one with the hooks is first.
    fn settings(&self, folder: &Path, program: &str) -> Vec<Settings>;

    /// Returns the settings files for this user and this `hccctl`.
    fn own_settings(&self) -> Result<Vec<Settings>> {
        let folder = self.folder().ok_or_else(|| Code::BadArgs.because("there is no home directory; set HOME"))?;
        let settings = |program: &str| Ok(self.settings(environment::absolute(&folder)?.as_ref(), program));
        let installed = std::fs::read_to_string(&settings("")?[0].path).unwrap_or_default();
        settings(&own_path::to_install(&installed)?)
    }
    /// Looks in the settings for anything that keeps the installed hooks from running in `dir`.
    fn obstacle(&self, _folder: &Path, _dir: &Path) -> Option<Obstacle> {
        None
    }
    /// Does the same, and may take a moment to ask the CLI itself.
    fn confirmed_obstacle(&self, folder: &Path, dir: &Path) -> Option<Obstacle> {
        self.obstacle(folder, dir)
    }
    /// Returns the space-separated flags and variables with which the CLI runs no hooks.
    fn switches(&self) -> &'static str {
        ""
    }
    /// Returns whether a running CLI takes up hooks that were installed after its start.
    fn reloads_hooks(&self) -> bool {
        false
    }

    /// Returns the session id that the CLI puts in the environment of its shell commands.
    fn session_in_shell(&self) -> Option<String> {
        None
    }
    /// Returns the session id that the CLI puts in the metadata of an MCP call.
    fn session_in_mcp_call(&self, _meta: &Map<String, Value>) -> Option<String> {
        None
    }
    /// Returns whether one process may run several sessions, so that inherited variables may be another session's.
    fn has_shared_server(&self) -> bool {
        false
    }
    /// Returns the space-separated flags and subcommands that make a launch something other than an interactive
    /// session. A word that ends in `*` matches as a prefix.
    fn headless_words(&self) -> &'static str;
    /// Returns the space-separated options that take a value, if any other bare word makes a launch headless.
    fn options_with_values(&self) -> Option<&'static str> {
        None
    }
    /// Returns the arguments that hcc puts in front of the user's when it launches an interactive session.
    fn launcher_arguments(&self, _arguments: &[String]) -> &'static [&'static str] {
        &[]
    }
    /// Returns the arguments that resume or fork a session, or `None` if the CLI cannot do that.
    fn resume_arguments(&self, resume: Resume, fork: bool) -> Option<Vec<String>>;
    /// Returns the id of the session that these arguments resume.
    fn resumed_by(&self, arguments: &[String]) -> Option<String>;
}

impl dyn Provider {
    /// Returns whether the CLI is on the PATH or has a settings folder.
    pub fn is_present(&self) -> bool {
        self.real_program().is_some() || self.folder().is_some_and(|folder| folder.exists())
    }

    pub fn real_program(&self) -> Option<PathBuf> {
        self.real_programs().into_iter().next()
    }

    /// Returns the programs of this name on the PATH, without hcc's shims or duplicates.
    pub fn real_programs(&self) -> Vec<PathBuf> {
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let own = std::env::current_exe().ok().and_then(|own| identity(&own));
        let is_shim =
            |path: &PathBuf| identity(path) == own || path.read_link().is_ok_and(|target| target.ends_with("hccctl"));
        let mut seen = HashSet::new();
        which::which_all(self.name())
            .into_iter()
            .flatten()
            .filter(|path| !is_shim(path) && seen.insert(identity(path)))
            .collect()
    }

    /// Returns whether the arguments start something other than an interactive session. An option's value that equals a
    /// headless word counts too, which is harmless: the real CLI then runs as it would without hcc.
    pub fn is_headless(&self, arguments: &[String]) -> bool {
        let words = self.headless_words().split(' ').chain(["-h", "--help", "-v", "-V", "--version"]);
        let matches =
            |word: &str, given: &str| word.strip_suffix('*').map_or(word == given, |prefix| given.starts_with(prefix));
        let has_bare_word = |options: &str| {
            let before = [""].into_iter().chain(arguments.iter().map(String::as_str));
            before
                .zip(arguments)
                .any(|(before, word)| !word.starts_with('-') && !options.split(' ').any(|it| it == before))
        };
        let own = arguments.iter().take_while(|argument| *argument != "--");
        self.options_with_values().is_some_and(has_bare_word)
            || own
                .filter_map(|argument| argument.split('=').next())
                .any(|given| words.clone().any(|word| matches(word, given)))
    }

    /// Returns what would keep the hooks from running if this process started the CLI in `dir`.
    pub fn obstacle_here(&self, dir: &Path) -> Option<Obstacle> {
        self.switched_off(&[], &variable).or_else(|| self.confirmed_obstacle(&self.folder()?, dir))
    }

    /// Returns an obstacle if one of a process's arguments or variables turns all hooks off.
    pub fn switched_off(&self, arguments: &[String], environment: Variables) -> Option<Obstacle> {
        let is_set =
            |name: &str| environment(name).is_some_and(|value| ["1", "true"].contains(&&*value.to_lowercase()));
        let switch =
            self.switches().split_whitespace().find(|it| arguments.iter().any(|given| given == it) || is_set(it))?;
        Some(Obstacle { problem: format!("it runs no hook with {switch}"), fix: "start it without that".into() })
    }

    /// Returns `argv` with the launcher's arguments added, if the launch is interactive.
    pub fn launched(&self, mut argv: Vec<OsString>) -> Vec<OsString> {
        let arguments = lossy(&argv[1..]);
        if !self.is_headless(&arguments) {
            argv.splice(1..1, self.launcher_arguments(&arguments).iter().map(OsString::from));
        }
        argv
    }
}

/// Converts arguments to strings, and replaces any invalid UTF-8.
pub fn lossy(arguments: &[OsString]) -> Vec<String> {
    arguments.iter().map(|argument| argument.to_string_lossy().into_owned()).collect()
}

/// Returns the folder that the variable `moved_by` names, or else `usual` in the home directory.
fn user_folder(environment: Variables, moved_by: &str, usual: &str) -> Option<PathBuf> {
    let home = || environment("HOME").map(PathBuf::from).or_else(std::env::home_dir);
    environment(moved_by).map(PathBuf::from).or_else(|| Some(home()?.join(usual)))
}

/// Returns the session that `options` resume, unless the flag `forks` makes a new one of it.
fn resumed_unless(forks: &str, arguments: &[String], options: &[&str]) -> Option<String> {
    value_of(arguments, options).filter(|_| !arguments.iter().any(|argument| argument == forks))
}

/// Returns the value of one of `options`, given as the next word or after `=`.
fn value_of(arguments: &[String], options: &[&str]) -> Option<String> {
    let mut words = arguments.iter().flat_map(|argument| argument.splitn(2, '='));
    words.find(|word| options.contains(word))?;
    words.next().filter(|value| !value.starts_with('-')).map(String::from)
}

#[cfg(test)]
mod tests {
    use hcc_proto::pb::Moment::*;

    use super::*;

    /// Parses payloads that were captured from the real CLIs.
    #[test]
    fn captured_payloads() {
        for (name, expected) in [
            ("claude/SessionStart", Some((Start, "", true))),
            ("claude/SessionStart.resume", Some((Start, "", true))),
            ("claude/SessionStart.clear", Some((Cleared, "", true))),
            ("claude/UserPromptSubmit", Some((Prompt, "", true))),
            ("claude/PreToolUse.Write", Some((BeforeTool, "/srv/demo/b.txt", true))),
            ("claude/PreToolUse.Edit", Some((BeforeTool, "/srv/demo/a.txt", true))),
            ("claude/PreToolUse.NotebookEdit", Some((BeforeTool, "/srv/demo/n.ipynb", true))),
            ("claude/PreToolUse.Write.subagent", Some((BeforeTool, "/srv/demo/sub.txt", false))),
            ("claude/PostToolUse.Bash", Some((AfterTool, "echo hi > c.txt", true))),
            ("claude/PostToolUseFailure.Bash", Some((AfterTool, "exit 3", true))),
            ("claude/PreToolUse.Agent", Some((BeforeTool, "Harmless", true))),
            ("claude/TeammateIdle", Some((SubagentStop, "", false))),
            ("claude/PostToolUse.mcp", Some((AfterTool, "Unknown", true))),
            ("claude/Stop", Some((Stop, "", true))),
            ("claude/SessionEnd", Some((End, "", true))),
            ("claude/SessionEnd.clear", Some((Clearing, "", true))),
            ("claude/SubagentStop", Some((SubagentStop, "", false))),
            ("claude/Notification", Some((Permission, "", false))),
            ("claude/PermissionRequest.Write", Some((Permission, "Write: /srv/demo/silent.txt", false))),
            ("codex/SessionStart", Some((Start, "", true))),
            ("codex/PreToolUse.Bash", Some((BeforeTool, "echo hi > c.txt", true))),
            ("codex/PreToolUse.apply_patch.multi_move", Some((BeforeTool, "b.txt from.txt to.txt gone.txt", true))),
            ("codex/PreToolUse.apply_patch.via_shell", Some((BeforeTool, "k.txt", true))),
            ("codex/PreToolUse.apply_patch.subagent", Some((BeforeTool, "subagent.txt", false))),
            ("codex/PermissionRequest.apply_patch", Some((Permission, "apply_patch: allow.txt", false))),
            ("codex/PermissionRequest.mcp", Some((Permission, "mcp__demo__ping: {}", false))),
            ("codex/Interrupt", Some((Interrupted, "", false))),
            ("codex/Stop", Some((Stop, "", true))),
            ("gemini/SessionStart", Some((Start, "", true))),
            ("gemini/BeforeAgent", Some((Prompt, "", true))),
            ("gemini/BeforeTool.write_file", Some((BeforeTool, "/srv/demo/b.txt", false))),
            ("gemini/BeforeTool.run_shell_command", Some((BeforeTool, "echo hi > c.txt", false))),
            ("gemini/AfterTool.replace", Some((AfterTool, "/srv/demo/a.txt", false))),
            ("gemini/Notification", Some((Permission, "Tool Confirm Write: allow.txt requires editing", false))),
            ("gemini/AfterAgent", Some((Stop, "", true))),
            ("gemini/SessionEnd", Some((End, "", true))),
            ("copilot/PreToolUse.Edit", Some((BeforeTool, "/srv/demo/a.txt", true))),
            ("copilot/PreToolUse.apply_patch", Some((BeforeTool, "p.txt m.txt m2.txt", true))),
            ("copilot/PreToolUse.Write.subagent", Some((BeforeTool, "/srv/demo/sub.txt", false))),
            ("copilot/Notification.permission_prompt", Some((Permission, "Path permission needed: ./probe", false))),
            ("copilot/PermissionRequest.bash", None),
            ("copilot/Stop.subagent", None),
            ("copilot/SubagentStop", Some((SubagentStop, "", false))),
            ("qwen/PreToolUse.notebook_edit", Some((BeforeTool, "/srv/demo/n.ipynb", true))),
            ("qwen/PostToolUse.write_file.subagent", Some((AfterTool, "/srv/demo/sub.txt", false))),
            ("qwen/SessionStart.clear", Some((Cleared, "", true))),
            ("qwen/UserPromptSubmit", Some((Prompt, "", true))),
            ("qwen/UserPromptSubmit.after_tool", None),
            ("qwen/UserPromptSubmit.after_block", None),
        ] {
            let payload =
                std::fs::read(format!("{}/../tests/providers/payloads/{name}.json", env!("CARGO_MANIFEST_DIR")));
            let event = named(name.split('/').next().unwrap()).unwrap().parse(&payload.unwrap()).unwrap();
            let subject = |event: &Event| match event.tool.as_ref().map(|tool| &tool.action) {
                Some(tools::Action::Edit(files)) => {
                    Vec::from_iter(files.iter().map(|file| file.path.as_str())).join(" ")
                }
                Some(tools::Action::Shell(shell)) => shell.command.clone(),
                Some(other) => format!("{other:?}"),
                None => event.detail.clone().unwrap_or_default(),
            };
            let found = event.map(|event| (event.moment, subject(&event), event.reaches_model));
            assert_eq!(
                found,
                expected.map(|(moment, subject, reaches)| (moment, subject.to_owned(), reaches)),
                "{name}"
            );
        }
    }

    #[test]
    fn launches() {
        for (line, headless, resumes) in [
            ("claude", false, None),
            ("claude --model opus -r abc", false, Some("abc")),
            ("claude --resume=abc --fork-session", false, None),
            ("claude -r --verbose", false, None),
            ("claude -p hello", true, None),
            ("claude mcp list", true, None),
            ("claude -- -p", false, None),
            ("codex -p profile", false, None),
            ("codex resume abc", false, Some("abc")),
            ("codex -m x exec hello", true, None),
            ("codex migrate-rollouts", true, None),
            ("gemini --prompt=hello", true, None),
            ("gemini --list-sessions", true, None),
            ("gemini -r latest", false, None),
            ("copilot --model x --resume abc", false, Some("abc")),
            ("copilot svc deploy", true, None),
            ("opencode ../other -s abc", false, Some("abc")),
            ("opencode run hello", true, None),
            ("pi hello --session abc", false, Some("abc")),
            ("pi --mode rpc", true, None),
            ("qwen -i hello --yolo", false, None),
            ("qwen --yolo hello", true, None),
            ("qwen -r abc --fork-session", false, None),
        ] {
            let words: Vec<_> = line.split(' ').map(String::from).collect();
            let provider = named(&words[0]).unwrap();
            assert_eq!(
                (provider.is_headless(&words[1..]), provider.resumed_by(&words[1..]).as_deref()),
                (headless, resumes),
                "{line}"
            );
        }
    }

    #[test]
    fn an_interactive_codex_is_launched_without_its_shared_server() {
        let launched = |line: &str| {
            named("codex").unwrap().launched(line.split(' ').map(OsString::from).collect()).join(" ".as_ref())
        };
        assert_eq!(launched("codex resume --last"), "codex --no-daemon resume --last");
        for line in ["codex exec hello", "codex --no-daemon", "codex --remote unix://"] {
            assert_eq!(launched(line), line);
        }
    }
}
