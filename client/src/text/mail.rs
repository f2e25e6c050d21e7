//! Formats messages, and the outcome of sending them, as text.

use hcc_proto::pb;
use serde_json::{Value, json};

use crate::text::table::{ago, quote};

pub fn in_full(message: &pb::Message) -> String {
    let mut facts = vec![message.kind.clone(), ago(message.created_at)];
    facts.extend(message.task_id.map(|task| format!("task #{task}")));
    facts.extend(message.reply_to.map(|earlier| format!("answers #{earlier}")));
    facts.extend(message.read_at.map(|_| "read".into()));
    format!(
        "#{} from {} to {} ({})\n{}",
        message.id,
        message.sender,
        message.recipient,
        facts.join(", "),
        quote(&message.body)
    )
}

/// Explains a `wake` value of the daemon's to the sender.
pub fn wake_text(wake: &str) -> &'static str {
    match wake {
        "woken" => "stored, and they were woken",
        "working" => "stored; they are in a turn and get it at their next step",
        "waiting" => "stored; they were waiting for it",
        "failed" => "stored, not woken: waking them failed",
        "limit" => "stored, not woken: agents have woken them too often in a row, so it waits for a person",
        "needs_person" => "stored, not woken: it waits for a person, who sees that in `hccctl needs`",
        "exited" => "stored, not woken: they have exited, and get it on returning",
        "queued" => "stored; their node is not connected, and gets it at the next sync",
        _ => "stored, not woken",
    }
}

/// Returns the JSON field that says whether the recipient was woken.
pub fn wake_fields(wake: Option<&str>) -> Value {
    json!({"woken": wake == Some("woken")})
}
