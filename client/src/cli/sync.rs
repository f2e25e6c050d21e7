//! `sync`: inspects, pauses and repairs the sync with the partner.

use std::time::Duration;

use hcc_proto::{Result, pb};
use serde_json::{Value, json};

use crate::{
    args, connection,
    connection::DEADLINE,
    ops::client::{Client, Rows},
    output::{Output, with},
    progress::ProgressLine,
    text::table::{ago, blocks, quote, table},
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show the partner, the link and what is still to send
    Status,
    /// Wait until each machine has all that the other had when this was called
    Wait {
        /// Give up after this long
        #[arg(long, default_value = "60s", value_name = "DURATION", value_parser = args::duration)]
        timeout: Duration,
    },
    /// Compare the shared rows on both machines. Exits 1 if they differ
    Verify,
    /// Close the link, also across restarts. Both machines go on as if cut off
    Pause,
    /// Open the link again
    Resume,
    /// List the values that lost to a concurrent write, or that a repair dropped, oldest first
    Conflicts {
        /// At most this many
        #[arg(long, default_value = "100", value_name = "N", value_parser = args::limit)]
        limit: usize,
    },
    /// List the partner's rows that this database did not take
    DeadLetters {
        /// Offer them to it again first
        #[arg(long)]
        retry: bool,
        /// At most this many
        #[arg(long, default_value = "100", value_name = "N", value_parser = args::limit)]
        limit: usize,
    },
    /// List the rows that a wrong clock dated in the future, which the partner refuses
    Restamp {
        /// Date them now, so that they sync. Correct the clock first
        #[arg(long)]
        yes: bool,
    },
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let client = client.patiently();
        match self {
            Self::Status => {
                let found = client.call_node(pb::GetSyncStatusRequest {}).await?;
                Ok(with_near_matches(client, found).await)
            }
            Self::Pause => client.call_node(pb::PauseSyncRequest { paused: true }).await.map(status),
            Self::Resume => client.call_node(pb::PauseSyncRequest { paused: false }).await.map(status),
            Self::Wait { timeout } => Ok(Output::new(wait(client, timeout).await?, "Both machines are up to date.")),
            Self::Verify => {
                let verdict = client.call_node(pb::VerifySyncRequest {}).await?;
                if verdict.equal {
                    return Ok(Output::new(
                        &verdict,
                        format!("Both machines hold the same rows ({}).", verdict.digest),
                    ));
                }
                let text = format!(
                    "These tables differ: {}. Writes during the check can cause that.",
                    verdict.differing.join(", ")
                );
                Ok(Output::Unhealthy(Output::new(&verdict, text).into()))
            }
            Self::Conflicts { limit } => {
                Ok(rows(client.pages(pb::ListConflictsRequest::default(), limit).await?, "lost"))
            }
            Self::DeadLetters { retry, limit } => {
                if retry {
                    client.call_node(pb::RetryDeadLettersRequest {}).await?;
                }
                Ok(rows(client.pages(pb::ListDeadLettersRequest::default(), limit).await?, "row"))
            }
            Self::Restamp { yes } => {
                let restamped = client.call_node(pb::RestampRequest { apply: yes }).await?;
                let listed =
                    table(["TABLE", "KEY"], restamped.future.iter().map(|row| [row.table.clone(), row.key.join(" ")]));
                let outcome = if yes { "were dated anew" } else { "are dated in the future; --yes dates them now" };
                Ok(Output::new(&restamped, format!("{listed}\n{} rows {outcome}", restamped.count)))
            }
        }
    }
}

/// Waits until both nodes are up to date, and shows the progress meanwhile.
pub(super) async fn wait(client: &mut Client, timeout: Duration) -> Result<pb::SyncProgress> {
    let mut stream =
        client.connection.stream(pb::WaitForSyncRequest { timeout_ms: timeout.as_millis() as u64 }).await?;
    let waiting = async {
        let mut line = ProgressLine::default();
        loop {
            match connection::next(&mut stream).await? {
                progress if progress.done => return Ok(progress),
                progress if !progress.connected => line.show("waiting for the link"),
                pb::SyncProgress { sent, received, .. } => {
                    line.show(&format!("copying: {sent} rows sent, {received} received"))
                }
            }
        }
    };
    connection::within(timeout + DEADLINE, waiting).await?
}

/// Returns advice for each project that is not shared only because the partner spells its origin differently. There is
/// none if the partner cannot be asked.
pub(super) async fn near_matches(client: &mut Client) -> Vec<String> {
    let advice = |pb::NearMatch { id, name }| {
        format!(
            "{name} is not shared, but the partner has a clone whose origin differs only in letter case or in its \
             host. To share it, run `hccctl project share {id}` here, and `hccctl project link {id}` in that clone. \
             The partner gives the same advice; follow only one of the two"
        )
    };
    client.call_node(pb::ListNearMatchesRequest {}).await.unwrap_or_default().projects.into_iter().map(advice).collect()
}

/// Shows the status, with that advice.
pub(super) async fn with_near_matches(client: &mut Client, found: pb::SyncStatus) -> Output {
    let advice = if found.connected { near_matches(client).await } else { Vec::new() };
    let text = status(found.clone()).into_text()
        + &String::from_iter(advice.iter().map(|advice| format!("\nwarning: {advice}")));
    Output::new(crate::output::with(found, serde_json::json!({"warnings": advice})), text)
}

fn status(status: pb::SyncStatus) -> Output {
    let pb::SyncStatus { node, backlog, tombstones, conflicts, dead_letters, .. } = &status;
    if !status.paired {
        return Output::new(
            &status,
            format!("{node} has no partner; see `hccctl pair --help`, or for a cluster `hccctl cluster status`."),
        );
    }
    let (partner, address) = (status.partner(), status.address());
    let link = match (status.paused, status.connected) {
        (true, _) => "paused",
        (_, true) => "up",
        _ => "down",
    };
    let shared = Some(status.shared.join(", ")).filter(|names| !names.is_empty());
    let mut lines = vec![
        if status.home {
            format!("{node} is the home of {partner}, and listens on {address}. The link is {link}.")
        } else {
            format!("{node} is paired with its home {partner}, at {address}. The link is {link}.")
        },
        format!(
            "Shared: {}.",
            shared.unwrap_or_else(|| "nothing yet; run `hccctl up` in a clone on each machine".into())
        ),
        format!(
            "Rows to send: {backlog}. Conflicts: {conflicts}. Dead letters: {dead_letters}. Tombstones: {tombstones}."
        ),
    ];
    let offset = status.clock_offset_ms.filter(|ms| ms.abs() >= 2000);
    lines.extend(offset.map(|ms| format!("The clock of {partner} is {:+} s from this one.", ms / 1000)));
    lines.extend(status.last_error.as_ref().map(|why| format!("Problem: {why}")));
    Output::new(&status, lines.join("\n"))
}

/// Formats conflicts or dead letters. In the JSON output, `field` names the key that holds each row's columns.
fn rows(listed: Rows<pb::SyncRow>, field: &str) -> Output {
    let columns = |row: &pb::SyncRow| serde_json::from_str::<Value>(&row.values).unwrap_or_default();
    let data = |row: &pb::SyncRow| {
        let head = json!({"id": row.id, "table": row.table, "key": row.key, "reason": row.reason, "created_at": row.created_at});
        with(head, json!({"project": row.project, "task_id": row.task_id, field: columns(row)}))
    };
    let text = |row: &pb::SyncRow| {
        let when = row.created_at.map(|time| format!(", {}", ago(time))).unwrap_or_default();
        let column = |(name, value): (&String, &Value)| {
            format!("{name}: {}", value.as_str().map_or_else(|| value.to_string(), String::from))
        };
        let columns =
            columns(row).as_object().map_or("(a delete)".into(), |columns| blocks(columns.iter().map(column)));
        let task = row.task_id.map(|id| format!(", task #{id}")).unwrap_or_default();
        let place = row.project.as_ref().map(|project| format!("{project}{task}: ")).unwrap_or_default();
        format!("{place}{} {} ({}{when})\n{}", row.table, row.key.join(" "), row.reason, quote(&columns))
    };
    listed.output(Vec::from_iter(listed.rows.iter().map(data)), blocks(listed.rows.iter().map(text)))
}
