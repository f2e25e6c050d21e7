//! Formats what waits for a person as text.

use hcc_proto::pb;

use super::table::{ago, or_blank, table};

/// Returns a need's detail, after the number of its message if it is one.
pub fn detail(need: &pb::Need) -> String {
    match need.message_id {
        Some(id) => format!("#{id} {}", need.detail()),
        None => need.detail().into(),
    }
}

/// Says what a person can do about a need with this reason.
pub fn remedy(reason: &str) -> &'static str {
    match reason {
        "permission" => "answer the prompt in the agent's terminal",
        "error" => "prompt the agent again in its terminal",
        "question" | "mail" => "`msg reply ID TEXT`, or `msg ack ID`",
        "limit" | "stalled" => "`msg send PEER TEXT` wakes it",
        "blocked" => "`msg send PEER TEXT`, `task dispatch --force` or `task abandoned --force`",
        "review" => "`task approve ID`, or `task reject ID --reason TEXT`",
        "owner_gone" => "resume the agent, or `task dispatch --id ID --to PEER --force`",
        "prerequisite_abandoned" => "`task edit ID --not-after ID`, or `task reopen ID`",
        _ => "ask the holder, or `lock release PATH --force`",
    }
}

/// Lays out the needs, which are sorted by reason, and says what to do about each reason.
pub fn need_table(needs: &[pb::Need]) -> String {
    if needs.is_empty() {
        return "Nothing needs you.".into();
    }
    let row = |need: &pb::Need| {
        [ago(need.since), need.project.clone(), or_blank(&need.peer), need.reason.clone(), detail(need)]
    };
    let remedies = needs
        .chunk_by(|a, b| a.reason == b.reason)
        .map(|same| format!("\n{}: {}", same[0].reason, remedy(&same[0].reason)));
    table(["SINCE", "PROJECT", "PEER", "REASON", "DETAIL"], needs.iter().map(row)) + "\n" + &String::from_iter(remedies)
}
