//! The hook format that the providers have in common.

use hcc_proto::{
    TYPED_MAIL,
    pb::{Moment, Verdict},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::{Event, WAKE_TEXT};

#[derive(Deserialize)]
pub struct Input<'a> {
    pub hook_event_name: String,
    session_id: Option<String>,
    pub cwd: Option<String>,
    source: Option<String>,
    reason: Option<String>,
    pub notification_type: Option<String>,
    /// Set inside a subagent.
    agent_id: Option<String>,
    tool_name: Option<String>,
    /// These two stay unparsed, since they can be large and each tool has its own shape.
    #[serde(borrow)]
    tool_input: Option<&'a RawValue>,
    #[serde(borrow)]
    prompt: Option<&'a RawValue>,
}

impl Input<'_> {
    /// By the event names of Claude Code, which Codex has too.
    pub fn moment(&self, event: &str) -> Option<Moment> {
        let is_automatic =
            |prompt: &RawValue| prompt.get().contains(WAKE_TEXT) || prompt.get().starts_with("\"<task-notification>");
        Some(match (event, self.source.as_deref().or(self.reason.as_deref())) {
            ("PreToolUse", _) => Moment::BeforeTool,
            ("PostToolUse", _) => Moment::AfterTool,
            // A subagent's start or end is not its parent's.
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

    /// The input of the tool, if it is one of `tools`, which are separated by `|`.
    pub fn tool<T: DeserializeOwned>(&self, tools: &str) -> serde_json::Result<Option<T>> {
        let is_one = tools.split('|').any(|tool| Some(tool) == self.tool_name.as_deref());
        self.tool_input.filter(|_| is_one).map(|raw| serde_json::from_str(raw.get())).transpose()
    }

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

/// `deny` is how the provider wants a denial.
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

/// With any further key, Codex would let the edit through.
pub fn deny_permission(event: &Event, reason: String) -> Value {
    json!({
        "hookSpecificOutput": {
            "hookEventName": event.name,
            "permissionDecision": "deny",
            "permissionDecisionReason": reason,
        },
    })
}
