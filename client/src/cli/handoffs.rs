//! `handoff`: records, shows and lists handoffs.

use hcc_proto::{Result, pb};
use serde_json::Value;

use crate::{
    args,
    args::{Actor, Body, Id},
    ops::{client::Client, handoffs},
    output::Output,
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
        /// A JSON list, or items separated by commas [default: the files that you changed]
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
    /// Show a handoff with all of its files
    Show(Id),
    /// List handoffs, newest first
    List {
        /// Only this task's
        #[arg(long, value_name = "ID", value_parser = args::number)]
        task: Option<i64>,
        /// At most this many
        #[arg(long, default_value_t = handoffs::LISTED, value_name = "N", value_parser = args::limit)]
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
                let summary = summary.read()?;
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
                handoffs::create(client.acting(actor), request).await
            }
            Self::Show(id) => handoffs::show(client, id.get()).await,
            Self::List { task, limit } => handoffs::list(client, task, limit).await,
        }
    }
}

/// Parses a list that is given as a JSON array or with commas between its items.
fn items(list: &str) -> Vec<String> {
    match serde_json::from_str::<Vec<Value>>(list) {
        Ok(items) => items.iter().map(|item| item.as_str().map_or_else(|| item.to_string(), String::from)).collect(),
        Err(_) => list.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect(),
    }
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
