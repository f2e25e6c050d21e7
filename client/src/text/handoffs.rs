//! Formats handoffs as text and as JSON.

use hcc_proto::pb;
use serde_json::{Value, json};

use crate::{
    output::with,
    text::table::{ago, blocks, quote},
};

/// Outside `handoff show`, the text of a handoff names at most this many of its files.
const FILES_SHOWN: usize = 50;

/// Returns a handoff as JSON. Its three lists are strings that hold JSON, to match hello-cc's output.
pub fn row(handoff: &pb::Handoff) -> Value {
    let [files, tests, risks] =
        [&handoff.changed_files, &handoff.tests, &handoff.risks].map(|list| json!(list).to_string());
    with(handoff, json!({"changed_files": files, "tests": tests, "risks": risks}))
}

/// Formats a handoff with its first files.
pub fn in_full(handoff: &pb::Handoff) -> String {
    with_files(handoff, FILES_SHOWN)
}

/// Formats a handoff with at most `shown` of its files.
pub fn with_files(handoff: &pb::Handoff, shown: usize) -> String {
    let to = handoff.to_peer.as_ref().map(|to| format!(" to {to}")).unwrap_or_default();
    let task = handoff.task_id.map(|task| format!(", task #{task}")).unwrap_or_default();
    let mut files = Vec::from_iter(handoff.changed_files.iter().take(shown).cloned());
    let more = handoff.changed_files.len() - files.len();
    if more > 0 {
        files.push(format!("and {more} more, which `hccctl handoff show {}` lists", handoff.id));
    }
    let lists = [("Changed", &files), ("Tests", &handoff.tests), ("Risks", &handoff.risks)];
    let lists =
        lists.iter().filter(|(_, list)| !list.is_empty()).map(|(name, list)| format!("\n{name}: {}", list.join(", ")));
    let text = handoff.summary.trim_end().to_owned() + &lists.collect::<String>();
    format!(
        "handoff #{} from {}{to} ({}{task})\n{}",
        handoff.id,
        handoff.from_peer,
        ago(handoff.created_at),
        quote(&text)
    )
}

pub fn each_in_full(handoffs: &[pb::Handoff]) -> String {
    blocks(handoffs.iter().map(in_full))
}
