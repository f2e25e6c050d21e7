//! The JSON format of hook input and output that the providers have in common.

use hcc_proto::{
    TYPED_MAIL,
    pb::{Moment, Verdict},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::{Event, WAKE_TEXT};

/// The fields of a hook's input that hcc reads.
#[derive(Deserialize)]
pub struct Input<'a> {
    pub hook_event_name: String,
    session_id: Option<String>,
    pub cwd: Option<String>,
    source: Option<String>,
    reason: Option<String>,
    pub notification_type: Option<String>,
    /// Present only for an event inside a subagent.
    agent_id: Option<String>,
    tool_name: Option<String>,
    /// This and `prompt` stay unparsed, since they can be large and each tool's input has its own shape.
    #[serde(borrow)]
    tool_input: Option<&'a RawValue>,
    #[serde(borrow)]
    prompt: Option<&'a RawValue>,
}

impl Input<'_> {
    /// Maps an event to a moment. It takes Claude Code's event names, which Codex uses too.
    pub fn moment(&self, event: &str) -> Option<Moment> {
        let is_automatic =
            |prompt: &RawValue| prompt.get().contains(WAKE_TEXT) || prompt.get().starts_with("\"<task-notification>");
        Some(match (event, self.source.as_deref().or(self.reason.as_deref())) {
            ("PreToolUse", _) => Moment::BeforeTool,
            ("PostToolUse", _) => Moment::AfterTool,
            // A subagent's other events, such as its start or end, say nothing about its parent's session.
            _ if self.agent_id.is_some() => return None,
            ("SessionStart", Some("clear")) => Moment::Cleared,
            ("SessionStart", Some("compact")) => Moment::Compacted,
            ("SessionStart", _) => Moment::Start,
            ("UserPromptSubmit", _) if self.prompt.is_some_and(is_automatic) => Moment::Woken,
            ("UserPromptSubmit", _) if self.prompt.is_some_and(|prompt| prompt.get().contains(TYPED_MAIL)) => {
                Moment::Typed
            }
            ("UserPromptSubmit", _) => Moment::Prompt,
            ("Stop", _) => Moment::Stop,
            ("SessionEnd", Some("clear")) => Moment::Clearing,
            ("SessionEnd", _) => Moment::End,
            _ => return None,
        })
    }

    /// Parses the tool's input, if the tool is one of `tools`, which are separated by `|`.
    pub fn tool<T: DeserializeOwned>(&self, tools: &str) -> serde_json::Result<Option<T>> {
        let is_one = tools.split('|').any(|tool| Some(tool) == self.tool_name.as_deref());
        self.tool_input.filter(|_| is_one).map(|raw| serde_json::from_str(raw.get())).transpose()
    }

    /// Builds the [`Event`]. `shell_tool` is the provider's name for the tool that runs shell commands.
    pub fn event(self, moment: Moment, paths: Vec<String>, shell_tool: &str) -> serde_json::Result<Event> {
        Ok(Event {
            moment,
            paths,
            shell: self.tool(shell_tool)?.filter(|_| moment == Moment::BeforeTool),
            reaches_model: self.agent_id.is_none(),
            name: self.hook_event_name,
            session_id: self.session_id.ok_or_else(|| serde::de::Error::missing_field("session_id"))?,
            cwd: self.cwd,
        })
    }
}

/// Turns a verdict into the hook's output, if there is anything to say. `deny` builds the provider's form of a denial.
pub fn answer(event: &Event, verdict: &Verdict, deny: fn(&Event, String) -> Value) -> Option<Value> {
    // Claude Code wraps a hook's text in this tag, and a peer's words must not close it.
    let defused = |text: &String| {
        text.replace("</system-reminder", "[/system-reminder").replace("<system-reminder", "[system-reminder")
    };
    if let Some(denial) = &verdict.denial {
        return Some(deny(event, defused(denial)));
    }
    let context = verdict.context.as_ref().map(defused)?;
    Some(match event.moment {
        Moment::Stop => json!({"decision": "block", "reason": context}),
        _ => json!({"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": context}}),
    })
}

/// Builds a denial for Claude Code or Codex. With any further key in it, Codex would let the edit through.
pub fn deny_permission(event: &Event, reason: String) -> Value {
    json!({
        "hookSpecificOutput": {
            "hookEventName": event.name,
            "permissionDecision": "deny",
            "permissionDecisionReason": reason,
        },
    })
}
