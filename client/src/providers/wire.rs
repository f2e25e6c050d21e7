//! The JSON format of hook input and output that the providers have in common.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use hcc_proto::{
    TYPED_MAIL,
    pb::{Moment, Verdict},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::{
    Event, WAKE_TEXT,
    tool_names::ToolNames,
    tools::{Action, Tool},
};

/// The fields of a hook's input that hcc reads.
#[derive(Deserialize)]
pub struct Input<'a> {
    #[serde(alias = "hookName")]
    pub hook_event_name: String,
    #[serde(alias = "sessionId")]
    pub session_id: Option<String>,
    pub cwd: Option<String>,
    source: Option<String>,
    pub reason: Option<String>,
    pub notification_type: Option<String>,
    /// Whether a tool failed because the user interrupted it.
    is_interrupt: Option<bool>,
    /// Present only for an event inside a subagent.
    pub agent_id: Option<String>,
    /// The session of a subagent's parent, if the subagent has a session of its own.
    parent_agent_id: Option<String>,
    /// The kind of error that ended a turn, such as `rate_limit`, and the text that the user sees instead of an answer.
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    #[serde(borrow)]
    last_assistant_message: Option<&'a RawValue>,
    tool_name: Option<String>,
    tool_use_id: Option<String>,
    /// This and `prompt` stay unparsed, since they can be large and each tool's input has its own shape.
    #[serde(borrow)]
    pub tool_input: Option<&'a RawValue>,
    #[serde(borrow)]
    pub prompt: Option<&'a RawValue>,
}

impl Input<'_> {
    /// Maps an event to a moment. It takes Claude Code's event names, which most others use too.
    pub fn moment(&self, event: &str) -> Option<Moment> {
        let is_automatic =
            |prompt: &RawValue| prompt.get().contains(WAKE_TEXT) || prompt.get().starts_with("\"<task-notification>");
        Some(match (event, self.source.as_deref().or(self.reason.as_deref())) {
            ("PreToolUse", _) => Moment::BeforeTool,
            // The interrupt has ended the turn too, and no stop event follows.
            ("PostToolUseFailure", _) if self.is_interrupt == Some(true) && self.agent_id.is_none() => Moment::Idle,
            ("PostToolUse" | "PostToolUseFailure", _) => Moment::AfterTool,
            ("PermissionRequest", _) => Moment::Permission,
            ("Notification", _) if self.notification_type.as_deref() == Some("permission_prompt") => Moment::Permission,
            ("SubagentStop" | "TeammateIdle", _) if self.agent_id.is_some() => Moment::SubagentStop,
            // A subagent's other events, such as its start, say nothing about its parent's session.
            _ if self.agent_id.is_some() => return None,
            ("SessionStart", Some("clear")) => Moment::Cleared,
            ("SessionStart", Some("compact")) => Moment::Compacted,
            ("SessionStart", _) => Moment::Start,
            ("UserPromptSubmit", _) if self.prompt.is_some_and(is_automatic) => Moment::Woken,
            ("UserPromptSubmit", _) if self.prompt.is_some_and(|prompt| prompt.get().contains(TYPED_MAIL)) => {
                Moment::Typed
            }
            // Some CLIs pass the text that has kept their agent going as a prompt.
            ("UserPromptSubmit", _) if self.prompt.is_some_and(|prompt| prompt.get().starts_with("\"[hcc] ")) => {
                return None;
            }
            ("UserPromptSubmit", _) => Moment::Prompt,
            // An interrupted turn sends no stop event, so this is the sign that the agent is idle.
            ("Notification", _) if self.notification_type.as_deref() == Some("idle_prompt") => Moment::Idle,
            ("Stop", _) => Moment::Stop,
            ("StopFailure", _) => Moment::Failed,
            ("Interrupt", _) => Moment::Interrupted,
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

    /// Builds the [`Event`], unless hcc ignores it.
    pub fn usual_event(self, names: &ToolNames) -> serde_json::Result<Option<Event>> {
        self.moment(&self.hook_event_name).map(|moment| self.event(moment, None, names)).transpose()
    }

    /// Builds the [`Event`]. `action` is given for a tool that `names` cannot describe.
    pub fn event(self, moment: Moment, mut action: Option<Action>, names: &ToolNames) -> serde_json::Result<Event> {
        let (mut tool, mut detail) = (None, None);
        if let (None, Some(name), Some(input)) = (&action, &self.tool_name, self.tool_input) {
            action = names.describe(name, input, moment == Moment::BeforeTool)?;
        }
        if moment == Moment::Failed {
            let text = |raw: &RawValue| serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned());
            detail =
                Some(Vec::from_iter(self.error.into_iter().chain(self.last_assistant_message).map(text)).join(": "));
        }
        if let (Some(name), Moment::Permission) = (&self.tool_name, moment) {
            let subject = action.as_ref().and_then(Action::subject);
            detail = Some(format!(
                "{name}: {}",
                subject.as_deref().or(self.tool_input.map(RawValue::get)).unwrap_or_default()
            ));
        } else if let (Some(name), Moment::BeforeTool | Moment::AfterTool) = (self.tool_name.clone(), moment) {
            let action = action.unwrap_or_else(|| names.action_of(&name));
            // Some CLIs give a call no id, but repeat its input afterwards.
            let by_input = || {
                format!(
                    "{:x}",
                    BuildHasherDefault::<DefaultHasher>::new().hash_one((&name, self.tool_input.map(RawValue::get)))
                )
            };
            tool = Some(Tool { id: self.tool_use_id.clone().unwrap_or_else(by_input), name, action });
        }
        Ok(Event {
            moment,
            tool,
            detail,
            reaches_model: self.agent_id.is_none()
                && !matches!(moment, Moment::Permission | Moment::Failed | Moment::Interrupted),
            subagent: self.agent_id,
            name: self.hook_event_name,
            session_id: self
                .parent_agent_id
                .or(self.session_id)
                .ok_or_else(|| serde::de::Error::missing_field("session_id"))?,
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
    let mut answer = match (verdict.context.as_ref().map(defused), event.moment) {
        (None, _) => verdict.warning.as_ref().map(|_| json!({}))?,
        (Some(context), Moment::Stop) => json!({"decision": "block", "reason": context}),
        (Some(context), _) => {
            json!({"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": context}})
        }
    };
    if let Some(warning) = warning(verdict) {
        answer["systemMessage"] = warning.into();
    }
    Some(answer)
}

/// Returns a verdict's warning as the user is shown it.
pub fn warning(verdict: &Verdict) -> Option<String> {
    Some(format!("hcc: {}", hcc_proto::text::one_line(verdict.warning.as_ref()?, 500)))
}

/// Builds a denial in Claude Code's form. With any further key in it, Codex would let the edit through.
pub fn deny_permission(event: &Event, reason: String) -> Value {
    json!({
        "hookSpecificOutput": {
            "hookEventName": event.name,
            "permissionDecision": "deny",
            "permissionDecisionReason": reason,
        },
    })
}
