//! `handoff`.

use hcc_proto::{Result, pb};
use serde_json::{Value, json};

use super::Client;
use crate::{
    args::{self, Actor, Body},
    output::{Output, with},
    table::{ago, blocks, quote},
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Record a handoff. It changes no task's owner
    Create {
        /// What was done and what is left, or - for stdin
        #[arg(long, value_name = "TEXT")]
        summary: Body,
        /// The task it is about
        #[arg(long, value_name = "ID", value_parser = args::number)]
        task: Option<i64>,
        /// Mail it to this peer
        #[arg(long, value_name = "PEER")]
        to: Option<String>,
        /// A JSON list, or items separated by commas [default: git's changed and untracked files]
        #[arg(long, value_name = "LIST")]
        changed_files: Option<String>,
        /// What was tested, as a list
        #[arg(long, value_name = "LIST")]
        tests: Option<String>,
        /// What may go wrong, as a list
        #[arg(long, value_name = "LIST")]
        risks: Option<String>,
        #[command(flatten)]
        actor: Actor,
    },
    /// List handoffs, newest first
    List {
        /// Only this task's
        #[arg(long, value_name = "ID", value_parser = args::number)]
        task: Option<i64>,
        /// At most this many
        #[arg(long, default_value = "20", value_name = "N", value_parser = args::limit)]
        limit: usize,
    },
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        match self {
            Self::Create { summary, task, to, changed_files, tests, risks, actor } => {
                let changed_files_from_git = changed_files.is_none();
                let [changed_files, tests, risks] =
                    [changed_files, tests, risks].map(|list| items(&list.unwrap_or_default()));
                let summary = client.read(summary)?;
                let request = pb::CreateHandoffRequest {
                    call: None,
                    summary,
                    task_id: task,
                    to,
                    changed_files,
                    changed_files_from_git,
                    tests,
                    risks,
                };
                let handoff = client.acting(actor).patiently().call(request).await?;
                Ok(Output::new(
                    with(row(&handoff), json!({"from": handoff.from_peer, "to": handoff.to_peer})),
                    in_full(&handoff),
                ))
            }
            Self::List { task, limit } => {
                let handoffs =
                    client.list(pb::ListHandoffsRequest { task_id: task, ..Default::default() }, limit).await?;
                Ok(Output::new(
                    handoffs.rows.iter().map(row).collect::<Vec<_>>(),
                    each_in_full(&handoffs.rows) + handoffs.footer(),
                ))
            }
        }
    }
}

fn items(list: &str) -> Vec<String> {
    match serde_json::from_str::<Vec<Value>>(list) {
        Ok(items) => items.iter().map(|item| item.as_str().map_or_else(|| item.to_string(), String::from)).collect(),
        Err(_) => list.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect(),
    }
}

/// The three lists are JSON inside strings, as hello-cc has them.
pub fn row(handoff: &pb::Handoff) -> Value {
    let [files, tests, risks] =
        [&handoff.changed_files, &handoff.tests, &handoff.risks].map(|list| json!(list).to_string());
    with(handoff, json!({"changed_files": files, "tests": tests, "risks": risks}))
}

fn in_full(handoff: &pb::Handoff) -> String {
    let to = handoff.to_peer.as_ref().map(|to| format!(" to {to}")).unwrap_or_default();
    let task = handoff.task_id.map(|task| format!(", task #{task}")).unwrap_or_default();
    let lists = [("Changed", &handoff.changed_files), ("Tests", &handoff.tests), ("Risks", &handoff.risks)];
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

#[cfg(test)]
mod tests {
    use super::items;

    #[test]
    fn a_list_is_json_or_commas() {
        assert_eq!(items(r#"["a, b", 2]"#), ["a, b", "2"]);
        assert_eq!(items("[id]/page.tsx, b,"), ["[id]/page.tsx", "b"]);
    }
}
