//! Formats what waits for a person as text.

use hcc_proto::pb;

use super::table::{ago, or_blank, table_within};

/// Returns a need's detail, after the number of its message if it is one.
pub fn detail(need: &pb::Need) -> String {
    match need.message_id {
        Some(id) => format!("#{id} {}", need.detail()),
        None => need.detail().into(),
    }
}

/// Says what a person can do about a need with this reason. Each command names the project, since the same number or
/// name may be in use in another.
fn remedy(reason: &str) -> String {
    let command = match reason {
        "permission" => return "answer the prompt in the agent's terminal".into(),
        "error" => return "prompt the agent again in its terminal".into(),
        "question" | "mail" => "msg reply ID TEXT, or msg show ID, or msg ack ID",
        "limit" | "stalled" => "msg send PEER TEXT",
        "blocked" => "msg send PEER TEXT, or task update ID --status pending --force",
        "review" => "task approve ID, or task reject ID --reason TEXT",
        "owner_gone" => "task update ID --status pending --force",
        "unclaimed" => "task dispatch --id ID --to PEER",
        "prerequisite_abandoned" => "task edit ID --not-after ID, or task reopen ID",
        _ => "lock release PATH --force",
    };
    format!("hccctl --project PROJECT {command}")
}

/// Lays out the needs, which are sorted by reason, within `width`, and says what to do about each reason.
pub fn need_table(needs: &[pb::Need], width: usize) -> String {
    if needs.is_empty() {
        return "Nothing needs you.".into();
    }
    let row = |need: &pb::Need| {
        [ago(need.since), need.project.clone(), or_blank(&need.peer), need.reason.clone(), detail(need)]
    };
    let remedies = needs
        .chunk_by(|a, b| a.reason == b.reason)
        .map(|same| format!("\n{}: {}", same[0].reason, remedy(&same[0].reason)));
    table_within(width, ["SINCE", "PROJECT", "PEER", "REASON", "DETAIL"], needs.iter().map(row))
        + "\n"
        + &String::from_iter(remedies)
}
