//! `change`: lists the recorded changes to files, and brings earlier contents back.

use hcc_proto::{Result, pb};
use serde_json::json;

use crate::{
    args,
    args::Actor,
    ops::{changes, client::Client},
    output,
    output::{Output, with},
    text::changes::{headline, recovery},
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List changes to files, newest first
    List {
        /// Only this file or folder
        path: Option<String>,
        /// Only this peer's, and those that may be
        #[arg(long, value_name = "PEER")]
        by: Option<String>,
        /// Only those made for this task
        #[arg(long, value_name = "ID", value_parser = args::number)]
        task: Option<i64>,
        /// Only those that are not committed yet
        #[arg(long)]
        uncommitted: bool,
        /// At most this many
        #[arg(long, default_value_t = changes::LISTED, value_name = "N", value_parser = args::limit)]
        limit: usize,
    },
    /// Show a change's diff, or one of its two contents
    Show {
        /// Its number
        #[arg(value_parser = args::number)]
        id: i64,
        /// Print the exact content from before it
        #[arg(long, conflicts_with = "after")]
        before: bool,
        /// Print the exact content from after it
        #[arg(long)]
        after: bool,
    },
    /// Print uncommitted work as a patch that `git apply` takes
    Diff {
        /// Only this file or folder
        path: Option<String>,
        /// Only this peer's work
        #[arg(long, value_name = "PEER")]
        by: Option<String>,
    },
    /// Take changes out of their files, and keep everybody else's. Exits 3 on a conflict, and then changes nothing
    Undo {
        #[command(flatten)]
        which: Which,
        /// Only say which files it would write
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        actor: Actor,
    },
    /// Write back the exact content from after a change
    Restore {
        /// Its number
        #[arg(value_parser = args::number)]
        id: i64,
        /// Write the content from before it instead
        #[arg(long)]
        before: bool,
        #[command(flatten)]
        actor: Actor,
    },
    /// Delete a file's or folder's changes and stored contents for good, as for a secret. The file itself stays
    Forget {
        /// The file or folder
        path: String,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Which {
    /// The changes' numbers
    #[arg(value_name = "ID", value_parser = args::number)]
    ids: Vec<i64>,
    /// All of this peer's uncommitted work
    #[arg(long, value_name = "PEER")]
    by: Option<String>,
    /// All uncommitted work for this task
    #[arg(long, value_name = "ID", value_parser = args::number)]
    task: Option<i64>,
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let client = client.patiently();
        match self {
            Self::List { path, by, task, uncommitted, limit } => {
                let request = pb::ListChangesRequest { path, by, task_id: task, uncommitted, ..Default::default() };
                changes::list(client, request, limit, true).await
            }
            Self::Show { id, before, after } => show(client, id, before, after).await,
            Self::Diff { path, by } => diff(client, pb::DiffWorkRequest { path, by, ..Default::default() }).await,
            Self::Undo { which: Which { ids, by, task }, dry_run, actor } => {
                let request = pb::UndoChangesRequest { ids, by, task_id: task, dry_run, ..Default::default() };
                let here = changes::here(client)?;
                let undone = client.acting(actor).call(request).await?;
                Ok(Output::new(&undone, recovery(&undone, &here)))
            }
            Self::Restore { id, before, actor } => {
                let request = pb::RestoreChangeRequest { id, before, ..Default::default() };
                let here = changes::here(client)?;
                let restored = client.acting(actor).call(request).await?;
                Ok(Output::new(&restored, recovery(&restored, &here)))
            }
            Self::Forget { path } => {
                let forgotten = client.call(pb::ForgetChangesRequest { call: None, path: path.clone() }).await?;
                let mut text = format!("{path} is forgotten. Changes deleted: {}", forgotten.changes);
                if !forgotten.also_in.is_empty() {
                    text += &format!(
                        "\nThe same content stays stored for {}; forget those too.",
                        forgotten.also_in.join(", ")
                    );
                }
                Ok(Output::new(forgotten, text))
            }
        }
    }
}

async fn show(client: &mut Client, id: i64, before: bool, after: bool) -> Result<Output> {
    let side = match (before, after) {
        (true, _) => pb::Side::Before,
        (_, true) => pb::Side::After,
        _ => pb::Side::Unspecified,
    };
    let pb::ShownChange { change, content } =
        client.call(pb::ShowChangeRequest { call: None, id, side: side.into() }).await?;
    let change = change.unwrap_or_default();
    if side == pb::Side::Unspecified {
        let diff = String::from_utf8_lossy(&content);
        return Ok(Output::new(with(&change, json!({"diff": diff})), format!("{}\n{diff}", headline(&change))));
    }
    Ok(Output::exact(json!(change), "content", content))
}

async fn diff(client: &mut Client, request: pb::DiffWorkRequest) -> Result<Output> {
    let (patch, too_large) = changes::diff(client, client.addressed(request)?).await?;
    let output = Output::exact(json!({"too_large": too_large}), "patch", patch);
    if too_large.is_empty() {
        return Ok(output);
    }
    if !client.json {
        output::remark(&format!("the patch lacks {}, whose content was not kept", too_large.join(", ")));
    }
    Ok(Output::Unhealthy(output.into()))
}
