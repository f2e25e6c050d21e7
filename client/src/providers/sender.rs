//! Tells which product has sent a hook's input. Several run or import the hooks that were installed for Claude Code.

use hcc_proto::{Code, Result};
use serde::{Deserialize, de::IgnoredAny};

use super::{Hooked, PROVIDERS, copilot::Copilot, cursor::Cursor};
use crate::{ancestors, environment::variable};

/// The fields that give a product away.
#[derive(Default, Deserialize)]
struct Marks {
    cursor_version: Option<IgnoredAny>,
    conversation_id: Option<IgnoredAny>,
    /// Only VS Code spells it so.
    #[serde(rename = "hookEventName")]
    camel_case_event: Option<IgnoredAny>,
    /// Claude Code, Codex and hcc's plugins send none.
    timestamp: Option<IgnoredAny>,
}

/// Returns the sender of `input`, which is usually the provider that the hook's command has `named`.
pub fn of(named: &'static dyn Hooked, input: &[u8]) -> Result<&'static dyn Hooked> {
    let marks: Marks = serde_json::from_slice(input).unwrap_or_default();
    let unknown = |who| {
        Err(Code::BadArgs
            .because(format!("{who} has run the hook for {}, and hcc does not know its tools", named.name())))
    };
    if marks.cursor_version.is_some() || marks.conversation_id.is_some() {
        return Ok(&Cursor);
    } else if marks.camel_case_event.is_some() {
        return unknown("VS Code");
    } else if marks.timestamp.is_none() {
        return Ok(named);
    }
    let launcher = ancestors::launcher();
    let by_process = launcher.and_then(|it| PROVIDERS.into_iter().find(|provider| provider.recognize(&it).is_some()));
    let sends_timestamps = !["claude", "codex"].contains(&named.name());
    match by_process {
        Some(provider) => Ok(provider),
        None if sends_timestamps => Ok(named),
        None if variable("COPILOT_CLI").is_some() => Ok(&Copilot),
        None => unknown("another program"),
    }
}
