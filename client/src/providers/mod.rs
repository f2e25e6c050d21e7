//! The agent CLIs that hcc works with, called providers. Each has one file that implements [`Provider`], and an entry
//! in [`PROVIDERS`]. A provider only translates between its CLI and hcc; the daemon makes the decisions.

mod claude;
mod codex;
mod gemini;
mod patch;
pub mod tools;
mod wire;

use std::{
    collections::HashSet,
    ffi::OsString,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use hcc_proto::{Code, Result, pb};
use serde_json::{Map, Value, json};

use crate::{ancestors::Running, environment, environment::variable, settings::Settings};

/// All providers, in the order in which they are tried. Codex comes first, because its session variable may be the only
/// way to recognize one of its shells.
pub const PROVIDERS: [&dyn Provider; 3] = [&codex::Codex, &claude::Claude, &gemini::Gemini];

/// The text that wakes an agent. It holds nothing that a peer wrote.
pub const WAKE_TEXT: &str =
    "[hcc] Another peer has sent you mail. This notice is automatic, and is not from your user.";

pub fn named(name: &str) -> Option<&'static dyn Provider> {
    PROVIDERS.into_iter().find(|provider| provider.name() == name)
}

/// Returns the provider whose CLI has the file name of `program`.
pub fn of_program(program: impl AsRef<Path>) -> Option<&'static dyn Provider> {
    named(program.as_ref().file_name()?.to_str()?)
}

/// A hook's input, in hcc's terms.
#[derive(Debug, PartialEq)]
pub struct Event {
    pub moment: pb::Moment,
    /// The provider's name for the event, which the hook's answer must repeat.
    pub name: String,
    pub session_id: String,
    pub cwd: Option<String>,
    pub tool: Option<tools::Tool>,
    /// The subagent or teammate that the event comes from.
    pub subagent: Option<String>,
    /// Whether the hook's output reaches the session's main model.
    pub reaches_model: bool,
    /// What a permission prompt asks, or why a turn failed.
    pub detail: Option<String>,
}

/// The process of an agent CLI that runs a session.
#[derive(Clone, Copy)]
pub struct Host {
    pub pid: u32,
    /// True for a server that runs several sessions. It has the environment of whichever came first.
    pub shared: bool,
}

/// The earlier session that a launch resumes.
pub enum Resume<'a> {
    Latest,
    Session(&'a str),
}

/// A reason why the installed hooks will not run, and how to fix it.
pub struct SetupProblem {
    pub problem: String,
    pub fix: &'static str,
}

/// How an idle session is woken when it gets mail.
pub enum Waking {
    Never,
    /// The provider starts `hook --wake`, which wakes the agent by exiting with this code and [`WAKE_TEXT`] on stderr.
    ByExit(u8),
    /// A hook starts a waker in the background, which runs [`Provider::wake_command`].
    ByCommand,
}

/// Everything that is particular to one agent CLI: its settings, hook format, processes, waking and launch flags.
pub trait Provider: Sync {
    /// Returns the name of the CLI's command, which is also the kind of its peers.
    fn name(&self) -> &'static str;
    /// Returns the product name that is shown to people.
    fn title(&self) -> &'static str;
    /// Returns the folder of the user's settings for this CLI.
    fn folder(&self) -> Option<PathBuf>;
    /// Returns the settings files that get the hooks and the MCP server of `program`. The one with the hooks is first.
    fn settings(&self, folder: &Path, program: &str) -> Vec<Settings>;

    /// Returns the settings files for this user and this `hccctl`.
    fn own_settings(&self) -> Result<Vec<Settings>> {
        let folder = self.folder().ok_or_else(|| Code::BadArgs.because("there is no home directory; set HOME"))?;
        Ok(self.settings(environment::absolute(&folder)?.as_ref(), &environment::own_path()?))
    }
    /// Checks for anything that keeps the installed hooks from running.
    fn setup_problem(&self, _folder: &Path) -> Option<SetupProblem> {
        None
    }

    /// Parses a hook's input. Returns `None` for an event that hcc ignores.
    fn parse(&self, input: &[u8]) -> serde_json::Result<Option<Event>>;
    /// Returns what the hook prints for a verdict. That is never an approval, which would skip the user's own
    /// permission prompt.
    fn answer(&self, event: &Event, verdict: &pb::Verdict) -> Option<Value>;
    /// Returns what the hook prints to show `text` to the user without affecting the agent.
    fn notice(&self, text: &str) -> Value {
        json!({"systemMessage": text})
    }
    /// Returns the directory that the session started in, as seen from a hook.
    fn project_dir(&self) -> Option<String>;

    /// Returns the process as a [`Host`] if it is this CLI.
    fn recognize(&self, process: &Running) -> Option<Host>;
    /// Returns the CLI's process that ran this hook.
    fn host(&self) -> Option<Host> {
        self.recognize(&crate::ancestors::ancestors().find(|ancestor| !ancestor.is_shell())?)
    }
    fn session(&self, id: &str) -> pb::Session {
        pb::Session { provider: self.name().into(), id: id.into() }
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
    /// Returns whether the CLI's default sandbox keeps its shell from reaching the daemon.
    fn needs_mcp(&self) -> bool {
        false
    }

    /// Returns how the session that `host` runs is woken. A headless session never is.
    fn waking(&self, _host: Host) -> Waking {
        Waking::Never
    }
    /// Returns the command line that wakes a session, for [`Waking::ByCommand`].
    fn wake_command(&self, _host: Host, _session_id: &str) -> Vec<OsString> {
        Vec::new()
    }

    /// Returns the space-separated flags and subcommands that make a launch something other than an interactive
    /// session. A word that ends in `*` matches as a prefix.
    fn headless_words(&self) -> &'static str;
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
        let own = arguments.iter().take_while(|argument| *argument != "--");
        own.filter_map(|argument| argument.split('=').next())
            .any(|given| words.clone().any(|word| matches(word, given)))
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
fn user_folder(moved_by: &str, usual: &str) -> Option<PathBuf> {
    variable(moved_by).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(usual)))
}

/// Returns the value of one of `options`, given as the next word or after `=`.
fn value_of(arguments: &[String], options: &[&str]) -> Option<String> {
    let mut words = arguments.iter().flat_map(|argument| argument.splitn(2, '='));
    words.find(|word| options.contains(word))?;
    words.next().filter(|value| !value.starts_with('-')).map(String::from)
}

#[cfg(test)]
mod tests {
    use pb::Moment::*;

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
