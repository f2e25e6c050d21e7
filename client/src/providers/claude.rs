//! Claude Code.

use std::path::PathBuf;

use hcc_proto::pb::{Moment, Verdict};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{Event, Provider, Subscription};
use crate::caller::variable;

const EDIT_TOOLS: &str = "Edit|MultiEdit|NotebookEdit|Write";

pub struct Claude;

#[derive(Deserialize)]
struct Input<'a> {
    hook_event_name: String,
    session_id: Option<String>,
    cwd: Option<String>,
    source: Option<String>,
    reason: Option<String>,
    /// Set inside a subagent.
    agent_id: Option<String>,
    tool_name: Option<String>,
    /// Unparsed, since each tool has its own shape and a file's whole text may be in it.
    #[serde(borrow)]
    tool_input: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct EditInput {
    file_path: Option<String>,
    notebook_path: Option<String>,
}

impl Provider for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn title(&self) -> &'static str {
        "Claude Code"
    }

    fn session_variable(&self) -> &'static str {
        "CLAUDE_CODE_SESSION_ID"
    }

    fn settings_path(&self) -> Option<PathBuf> {
        let folder =
            variable("CLAUDE_CONFIG_DIR").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".claude")));
        Some(folder?.join("settings.json"))
    }

    fn subscriptions(&self) -> &'static [Subscription] {
        &[
            Subscription { event: "SessionStart", matcher: None },
            Subscription { event: "UserPromptSubmit", matcher: None },
            Subscription { event: "PreToolUse", matcher: Some(EDIT_TOOLS) },
            Subscription { event: "PostToolUse", matcher: None },
            Subscription { event: "Stop", matcher: None },
            Subscription { event: "SessionEnd", matcher: None },
        ]
    }

    fn parse(&self, input: &[u8]) -> serde_json::Result<Option<Event>> {
        let input: Input = serde_json::from_slice(input)?;
        let in_subagent = input.agent_id.is_some();
        let moment = match input.hook_event_name.as_str() {
            "PreToolUse" => Moment::BeforeTool,
            "PostToolUse" => Moment::AfterTool,
            // A subagent's start or end is not its parent's.
            _ if in_subagent => return Ok(None),
            "SessionStart" if input.source.as_deref() == Some("clear") => Moment::Cleared,
            "SessionStart" => Moment::Start,
            "UserPromptSubmit" => Moment::Prompt,
            "Stop" => Moment::Stop,
            "SessionEnd" if input.reason.as_deref() == Some("clear") => Moment::Clearing,
            "SessionEnd" => Moment::End,
            _ => return Ok(None),
        };
        let edits = input.tool_name.is_some_and(|tool| EDIT_TOOLS.split('|').any(|edit_tool| edit_tool == tool));
        let edit: Option<EditInput> =
            input.tool_input.filter(|_| edits).map(|raw| serde_json::from_str(raw.get())).transpose()?;
        Ok(Some(Event {
            moment,
            name: input.hook_event_name,
            session_id: input.session_id.ok_or_else(|| serde::de::Error::missing_field("session_id"))?,
            cwd: input.cwd,
            paths: edit.into_iter().flat_map(|edit| [edit.file_path, edit.notebook_path]).flatten().collect(),
            reaches_model: !in_subagent,
        }))
    }

    fn pid(&self) -> Option<u32> {
        variable("CLAUDE_PID")?.parse().ok()
    }

    fn project_dir(&self) -> Option<String> {
        variable("CLAUDE_PROJECT_DIR")
    }

    fn answer(&self, event: &Event, verdict: &Verdict) -> Option<Value> {
        // Claude Code wraps a hook's text in this tag, and a peer's words must not close it.
        let defused = |text: &String| {
            text.replace("</system-reminder", "[/system-reminder").replace("<system-reminder", "[system-reminder")
        };
        if let Some(denial) = verdict.denial.as_ref().map(defused) {
            let output =
                json!({"hookEventName": event.name, "permissionDecision": "deny", "permissionDecisionReason": denial});
            return Some(json!({"hookSpecificOutput": output}));
        }
        let context = verdict.context.as_ref().map(defused)?;
        Some(match event.moment {
            Moment::Stop => json!({"decision": "block", "reason": context}),
            _ => json!({"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": context}}),
        })
    }

    fn notice(&self, text: &str) -> Value {
        json!({"systemMessage": text})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From a payload that the real CLI sent.
    fn parsed(name: &str) -> Option<(Moment, Vec<String>, bool)> {
        let path = format!("{}/../tests/providers/payloads/claude/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let event = Claude.parse(&std::fs::read(path).unwrap()).unwrap()?;
        Some((event.moment, event.paths, event.reaches_model))
    }

    #[test]
    fn captured_payloads() {
        for (name, moment, path, reaches_model) in [
            ("SessionStart", Moment::Start, None, true),
            ("SessionStart.resume", Moment::Start, None, true),
            ("SessionStart.clear", Moment::Cleared, None, true),
            ("UserPromptSubmit", Moment::Prompt, None, true),
            ("PreToolUse.Write", Moment::BeforeTool, Some("/srv/demo/b.txt"), true),
            ("PreToolUse.Edit", Moment::BeforeTool, Some("/srv/demo/a.txt"), true),
            ("PreToolUse.NotebookEdit", Moment::BeforeTool, Some("/srv/demo/n.ipynb"), true),
            ("PreToolUse.Write.subagent", Moment::BeforeTool, Some("/srv/demo/sub.txt"), false),
            ("PostToolUse.Bash", Moment::AfterTool, None, true),
            ("PostToolUse.mcp", Moment::AfterTool, None, true),
            ("Stop", Moment::Stop, None, true),
            ("SessionEnd", Moment::End, None, true),
            ("SessionEnd.clear", Moment::Clearing, None, true),
        ] {
            assert_eq!(
                parsed(name),
                Some((moment, path.map(String::from).into_iter().collect(), reaches_model)),
                "{name}"
            );
        }
        assert_eq!([parsed("SubagentStop"), parsed("Notification")], [None, None]);
    }
}
