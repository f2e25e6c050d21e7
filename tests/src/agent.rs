//! Plays Claude Code's side of the hooks, with payloads shaped like the captured ones.

use std::{path::Path, process::Command};

use serde_json::{Value, json};

use crate::{Process, World};

pub struct Agent<'a> {
    world: &'a World,
    pub session: String,
    pub variables: Vec<(&'static str, String)>,
}

impl World {
    /// A session that a launcher named. It has sent no hook yet.
    pub fn agent(&self, name: &str) -> Agent<'_> {
        Agent { world: self, session: format!("session-of-{name}"), variables: vec![("HCC_PEER", name.into())] }
    }

    /// A session that has been given its opening context.
    pub fn started_agent(&self, name: &str) -> Agent<'_> {
        let agent = self.agent(name);
        assert!(agent.context("SessionStart").is_some());
        agent
    }

    /// A started session that can be woken.
    pub fn attended_agent(&self, name: &str) -> Agent<'_> {
        let mut agent = self.started_agent(name);
        // A process that runs, but is no ancestor, so the test's own commands are not this agent's.
        agent.variables.extend([
            ("CLAUDE_CODE_SESSION_ATTENDED", "1".into()),
            ("CLAUDE_PID", self.call(hcc_proto::pb::InfoRequest {}).unwrap().pid.to_string()),
        ]);
        agent
    }
}

impl Agent<'_> {
    pub fn waker(&self) -> Process {
        Process::piped(self.hook_command().arg("--wake")).feed(&self.payload("Stop", Value::Null))
    }

    pub fn hook_command(&self) -> Command {
        let mut command = self.world.hccctl("hook --provider claude");
        command.envs(self.variables.clone());
        command
    }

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

    pub fn edit_fields(&self, path: impl AsRef<Path>) -> Value {
        json!({"tool_name": "Write", "tool_input": {"file_path": self.world.repo.join(path), "content": "new\n"}})
    }

    #[track_caller]
    pub fn hook(&self, event: &str, fields: Value) -> Value {
        Process::piped(&mut self.hook_command()).feed(&self.payload(event, fields)).finish().answer()
    }

    /// What the model is told.
    #[track_caller]
    pub fn context(&self, event: &str) -> Option<String> {
        let answer = self.hook(event, Value::Null);
        let text = answer["hookSpecificOutput"]["additionalContext"].as_str().or(answer["reason"].as_str());
        assert_eq!(text.is_none(), answer.is_null(), "{answer}");
        text.map(String::from)
    }

    /// Why the edit is denied. `None` if the hook had nothing at all to say.
    #[track_caller]
    pub fn denial(&self, path: impl AsRef<Path>) -> Option<String> {
        let answer = self.hook("PreToolUse", self.edit_fields(path));
        let output = &Some(&answer).filter(|answer| !answer.is_null())?["hookSpecificOutput"];
        assert_eq!(output["permissionDecision"], "deny", "{answer}");
        output["permissionDecisionReason"].as_str().map(String::from)
    }
}
