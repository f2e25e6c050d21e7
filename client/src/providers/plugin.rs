//! What the providers with a JavaScript plugin have in common. A plugin sends events in Claude Code's format, with its
//! own CLI's tool names, and gets the verdict back as it is.

use hcc_proto::pb::Verdict;
use serde_json::{Value, json};

use super::{Waking, wire};
use crate::settings::OwnFile;

/// A plugin starts a waker only in an interactive session.
pub const WAKING: Waking = Waking::ByExit(2);
pub const NOTE: &str = "Written by hcc. `hccctl up` replaces this file, and `hccctl uninstall` removes it.";

/// Returns a plugin as one file: its `source`, with the bridge in the place of the line that imports that.
pub fn file(label: &'static str, source: &str, program: &str) -> OwnFile {
    let bridge = include_str!("../../plugins/bridge.js").replace("\nexport ", "\n");
    let bridge = bridge.replacen(r#""hccctl""#, &json!(program).to_string(), 1);
    let lines = source.lines().map(|line| if line.ends_with(r#" from "./bridge.js";"#) { &bridge } else { line });
    OwnFile { label, text: format!("// {NOTE}\n{}\n", Vec::from_iter(lines).join("\n")), mark: NOTE }
}

pub fn answer(verdict: &Verdict) -> Option<Value> {
    let warning = wire::warning(verdict);
    (verdict.denial.is_some() || verdict.context.is_some() || warning.is_some())
        .then(|| json!({"denial": verdict.denial, "context": verdict.context, "systemMessage": warning}))
}
