//! Plays Claude Code's side of the hooks, with payloads shaped like the captured ones.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use crate::{Outcome, Process, World};

/// A simulated Claude Code session, which runs the real hooks.
#[derive(Clone)]
pub struct Agent<'a> {
    world: &'a World,
    pub session: String,
    pub variables: Vec<(&'static str, String)>,
    /// The directory that it works in.
    pub dir: PathBuf,
    pub subagent: Option<String>,
}

/// The text with which a waker wakes its agent.
pub const WAKE_PROMPT: &str =
    "[hcc] Another peer has sent you mail. This notice is automatic, and is not from your user.";

/// What became of a tool call.
#[derive(Debug, Default)]
pub struct Called {
    pub denial: Option<String>,
    /// What the hook after the call told the model, and what it told the user.
    pub context: String,
    pub warning: Option<String>,
}

impl Called {
    /// Asserts that the call ran, and returns what the model was told after it.
    #[track_caller]
    pub fn ran(self) -> String {
        assert_eq!((self.denial, self.warning), (None, None));
        self.context
    }

    /// Asserts that the call was denied, and returns why.
    #[track_caller]
    pub fn denied(self) -> String {
        self.denial.unwrap_or_else(|| panic!("the call ran; {}", self.context))
    }
}

/// A tool call whose first hook has let it pass.
pub struct OpenCall<'a> {
    agent: &'a Agent<'a>,
    fields: Value,
}

impl OpenCall<'_> {
    /// Runs the hook after the call. For a command that has failed, that is another event.
    #[track_caller]
    pub fn end(self, has_failed: bool) -> Called {
        let answer = self.agent.hook(if has_failed { "PostToolUseFailure" } else { "PostToolUse" }, self.fields);
        let context = answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default().into();
        Called { denial: None, context, warning: answer["systemMessage"].as_str().map(String::from) }
    }
}

impl World {
    /// Returns a session that acts as the peer `name`. It has sent no hook yet.
    pub fn agent(&self, name: &str) -> Agent<'_> {
        let (session, variables) = (format!("session-of-{name}"), vec![("HCC_PEER", name.into())]);
        Agent { world: self, session, variables, dir: self.repo.clone(), subagent: None }
    }

    /// Returns a session that is in the middle of a turn in `dir`, which is relative to the repository.
    pub fn working_agent(&self, name: &str, dir: impl AsRef<Path>) -> Agent<'_> {
        let agent = Agent { dir: self.repo.join(dir).canonicalize().unwrap(), ..self.agent(name) };
        assert!(agent.context("SessionStart").is_some());
        agent.context("UserPromptSubmit");
        agent
    }

    /// Returns a session that has sent `SessionStart` and received its opening context.
    pub fn started_agent(&self, name: &str) -> Agent<'_> {
        let agent = self.agent(name);
        assert!(agent.context("SessionStart").is_some());
        agent
    }

    /// Returns a started session that can be woken.
    pub fn attended_agent(&self, name: &str) -> Agent<'_> {
        let mut agent = self.started_agent(name);
        // The daemon's pid stands in for Claude Code's. It is alive but is no ancestor, so the test's own commands do
        // not count as this agent's.
        agent.variables.extend([
            ("CLAUDE_CODE_SESSION_ATTENDED", "1".into()),
            ("CLAUDE_PID", self.call(hcc_proto::pb::InfoRequest {}).unwrap().pid.to_string()),
        ]);
        agent
    }
}

impl Agent<'_> {
    /// Starts a waker, as Claude Code does at the end of a turn.
    pub fn waker(&self) -> Process {
        Process::piped(self.hook_command().arg("--wake")).feed(&self.payload("Stop", Value::Null))
    }

    /// Waits until `waker` wakes this session, starts the turn, and returns what the model is told.
    #[track_caller]
    pub fn woken_by(&self, waker: Process) -> String {
        let outcome = waker.finish();
        assert_eq!((outcome.code, outcome.stderr.trim_end()), (Some(2), WAKE_PROMPT));
        let answer = self.hook("UserPromptSubmit", json!({"prompt": WAKE_PROMPT}));
        answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default().into()
    }

    /// Sends the hook of a permission prompt for a shell line.
    #[track_caller]
    pub fn ask_permission(&self, line: &str) {
        let answer = self.hook("PermissionRequest", json!({"tool_name": "Bash", "tool_input": {"command": line}}));
        assert_eq!(answer, Value::Null);
    }

    /// Ends the turn, also if the first stop brings a reminder.
    #[track_caller]
    pub fn stop(&self) {
        if let Some(told) = self.context("Stop") {
            assert!(told.contains("Before you stop"), "{told}");
            assert_eq!(self.context("Stop"), None);
        }
    }

    /// Runs `hccctl --json LINE` from this agent's shell, and returns its `data`.
    #[track_caller]
    pub fn ok(&self, line: &str) -> Value {
        self.shell(&format!("hccctl --json {line}")).data()
    }

    pub fn hook_command(&self) -> Command {
        let mut command = self.world.hccctl("hook --provider claude");
        command.envs(self.variables.clone());
        command
    }

    /// Returns the JSON input of a hook for `event`, with `fields` added.
    pub fn payload(&self, event: &str, fields: Value) -> Vec<u8> {
        let mut payload = json!({
            "session_id": self.session,
            "transcript_path": "/dev/null",
            "cwd": self.dir,
            "hook_event_name": event,
        });
        if let Some(subagent) = &self.subagent {
            payload["agent_id"] = subagent.as_str().into();
        }
        payload.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap_or_default());
        payload.to_string().into_bytes()
    }

    /// Returns the payload fields of a `Write` to `path`.
    pub fn edit_fields(&self, path: impl AsRef<Path>) -> Value {
        json!({"tool_name": "Write", "tool_input": {"file_path": self.dir.join(path), "content": "new\n"}})
    }

    /// Runs a hook, and returns what it printed or null.
    #[track_caller]
    pub fn hook(&self, event: &str, fields: Value) -> Value {
        Process::piped(&mut self.hook_command()).feed(&self.payload(event, fields)).finish().answer()
    }

    /// Runs a hook, and returns the text that it gives the model.
    #[track_caller]
    pub fn context(&self, event: &str) -> Option<String> {
        let answer = self.hook(event, Value::Null);
        let text = answer["hookSpecificOutput"]["additionalContext"].as_str().or(answer["reason"].as_str());
        assert_eq!(text.is_none(), answer.is_null(), "{answer}");
        text.map(String::from)
    }

    /// Runs the hook before an edit of `path`. Returns why the edit is denied, or `None` if the hook printed nothing.
    #[track_caller]
    pub fn denial(&self, path: impl AsRef<Path>) -> Option<String> {
        let answer = self.hook("PreToolUse", self.edit_fields(path));
        let output = &Some(&answer).filter(|answer| !answer.is_null())?["hookSpecificOutput"];
        assert_eq!(output["permissionDecision"], "deny", "{answer}");
        output["permissionDecisionReason"].as_str().map(String::from)
    }

    /// Returns one of this session's subagents.
    pub fn with_subagent(&self, id: &str) -> Self {
        Self { subagent: Some(id.into()), ..self.clone() }
    }

    /// Runs the hook before a tool. The error is what became of a call that was denied.
    #[track_caller]
    pub fn begin(&self, tool: &str, input: Value) -> Result<OpenCall<'_>, Called> {
        let fields = json!({"tool_name": tool, "tool_input": input, "tool_use_id": uuid::Uuid::new_v4()});
        let answer = self.hook("PreToolUse", fields.clone());
        match answer["hookSpecificOutput"]["permissionDecisionReason"].as_str() {
            Some(denial) => Err(Called { denial: Some(denial.into()), ..Called::default() }),
            None if answer["systemMessage"].is_null() => Ok(OpenCall { agent: self, fields }),
            None => Err(Called { warning: answer["systemMessage"].as_str().map(String::from), ..Called::default() }),
        }
    }

    /// Calls a tool between its two hooks. `work` does what the tool would, and returns whether it succeeded.
    #[track_caller]
    pub fn call(&self, tool: &str, input: Value, work: impl FnOnce() -> bool) -> Called {
        match self.begin(tool, input) {
            Ok(call) => call.end(!work()),
            Err(called) => called,
        }
    }

    /// Runs a shell line as this agent's child, with no hook around it.
    pub fn shell(&self, line: &str) -> Outcome {
        let mut bash = self.world.command("bash");
        bash.current_dir(&self.dir).env("CLAUDE_CODE_SESSION_ID", &self.session).args(["-c", line]);
        Process::piped(&mut bash).feed(b"").finish()
    }

    /// Runs a line with the `Bash` tool, whether or not it succeeds.
    #[track_caller]
    pub fn bash(&self, line: &str) -> Called {
        self.call("Bash", json!({"command": line}), || self.shell(line).code == Some(0))
    }

    /// Runs a line that the guard must let through, and returns its outcome.
    #[track_caller]
    pub fn run(&self, line: &str) -> Outcome {
        let call = self.begin("Bash", json!({"command": line})).unwrap_or_else(|called| panic!("{line}: {called:?}"));
        let outcome = self.shell(line);
        call.end(outcome.code != Some(0)).ran();
        outcome
    }

    /// Replaces the first `old` in a file with the `Edit` tool.
    #[track_caller]
    pub fn edit(&self, path: &str, old: &str, new: &str) -> Called {
        let path = self.dir.join(path);
        self.call("Edit", json!({"file_path": path, "old_string": old, "new_string": new}), || {
            let text = fs::read_to_string(&path).unwrap();
            assert!(text.contains(old), "{old:?} is not in {text:?}");
            fs::write(&path, text.replacen(old, new, 1)).is_ok()
        })
    }

    /// Writes a whole file with the `Write` tool.
    #[track_caller]
    pub fn write(&self, path: &str, content: &str) -> Called {
        let path = self.dir.join(path);
        self.call("Write", json!({"file_path": path, "content": content}), || {
            self.world.write(&path, content);
            true
        })
    }

    /// Reads a file with the `Read` tool, and returns what the model is told afterwards.
    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        self.call("Read", json!({"file_path": self.dir.join(path)}), || true).ran()
    }
}
