//! Plays Claude Code's side of the hooks, with payloads shaped like the captured ones.

use std::{path::Path, process::Command};

use serde_json::{Value, json};

use crate::{Process, World};

/// A simulated Claude Code session, which runs the real hooks.
pub struct Agent<'a> {
    world: &'a World,
    pub session: String,
    pub variables: Vec<(&'static str, String)>,
}

impl World {
    /// Returns a session that acts as the peer `name`. It has sent no hook yet.
    pub fn agent(&self, name: &str) -> Agent<'_> {
        Agent { world: self, session: format!("session-of-{name}"), variables: vec![("HCC_PEER", name.into())] }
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
            "cwd": self.world.repo,
            "hook_event_name": event,
        });
        payload.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap_or_default());
        payload.to_string().into_bytes()
    }

    /// Returns the payload fields of a `Write` to `path`.
    pub fn edit_fields(&self, path: impl AsRef<Path>) -> Value {
        json!({"tool_name": "Write", "tool_input": {"file_path": self.world.repo.join(path), "content": "new\n"}})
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
}
