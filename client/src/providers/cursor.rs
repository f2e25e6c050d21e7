//! Cursor, which can run Claude Code's hooks with an input of its own. Its tools are guarded and recorded, and no more.

use hcc_proto::pb::{Effect, Moment, Verdict};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Event, Hooked, Host,
    tool_names::ToolNames,
    tools::{Action, Tool},
    wire,
};
use crate::ancestors::Running;

const TOOLS: ToolNames = ToolNames {
    edit: "Delete|Edit|StrReplace|Write",
    read: "Read",
    shell: "Shell",
    harmless: "Glob|Grep|Task|Web*",
    path: "file_path|path",
    content: "content|contents",
    dir: "working_directory",
    ..ToolNames::USUAL
};

pub struct Cursor;

#[derive(Deserialize)]
struct Envelope {
    conversation_id: String,
    #[serde(default)]
    workspace_roots: Vec<String>,
}

impl Hooked for Cursor {
    fn name(&self) -> &'static str {
        "cursor"
    }

    fn parse(&self, json: &[u8]) -> serde_json::Result<Option<Event>> {
        let (mut input, envelope): (wire::Input, Envelope) =
            (serde_json::from_slice(json)?, serde_json::from_slice(json)?);
        let moment = match input.hook_event_name.to_lowercase().as_str() {
            "beforesubmitprompt" | "userpromptsubmit" => Moment::Prompt,
            "pretooluse" => Moment::BeforeTool,
            "posttooluse" | "posttoolusefailure" => Moment::AfterTool,
            "stop" => Moment::Idle,
            "sessionend" => Moment::End,
            _ => return Ok(None),
        };
        input.session_id = Some(envelope.conversation_id);
        input.cwd = input.cwd.filter(|cwd| !cwd.is_empty()).or(envelope.workspace_roots.into_iter().next());
        let mut event = input.event(moment, None, &TOOLS)?;
        if let Some(Tool { name, action: Action::Edit(files), .. }) = &mut event.tool
            && name == "Delete"
        {
            files.iter_mut().for_each(|file| file.set_effect(Effect::Discard));
        }
        Ok(Some(Event { reaches_model: false, ..event }))
    }

    fn answer(&self, _: &Event, verdict: &Verdict) -> Option<Value> {
        let denial = verdict.denial.as_ref()?;
        Some(json!({"permission": "deny", "user_message": denial, "agent_message": denial}))
    }

    fn notice(&self, text: &str) -> Value {
        json!({"user_message": text, "systemMessage": text})
    }

    fn project_dir(&self) -> Option<String> {
        None
    }

    fn recognize(&self, _: &Running) -> Option<Host> {
        None
    }
}
