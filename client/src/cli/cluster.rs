//! `cluster`: joins this machine to any number of others through PostgreSQL, and shows or mends that.

use std::time::{Duration, Instant};

use hcc_proto::{Code, Result, pb, text};
use serde_json::{Value, json};

use crate::{
    args::{self, Body},
    ops::client::{Client, LONG_WORK_DEADLINE},
    output::Output,
    text::table::{blocks, table},
};

/// The longest wait in one call.
const ONE_WAIT: Duration = Duration::from_secs(50);

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Join the cluster in a PostgreSQL database, or start one there. On a member, it replaces the stored URL
    Join {
        /// postgres://ROLE:PASSWORD@HOST/DATABASE, or - for stdin, which keeps the password out of the process list
        url: Body,
    },
    /// Show the database, the other hosts and the shared projects
    Status,
    /// Wait until the database and this machine each have all that the other had when this was called
    Wait {
        /// Give up after this long
        #[arg(long, default_value = "60s", value_name = "DURATION", value_parser = args::duration)]
        timeout: Duration,
    },
    /// Go on from a database that has lost commits, and list what this machine had of them
    Resync,
    /// Leave the cluster. This machine keeps a full copy, and decides alone
    Leave {
        /// Leave even if the database cannot be reached, with the copy as it is
        #[arg(long)]
        force: bool,
    },
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        if !matches!(self, Self::Status | Self::Wait { .. }) {
            client.deadline = LONG_WORK_DEADLINE;
        }
        match self {
            Self::Join { url } => client.call_node(pb::JoinClusterRequest { url: url.read()? }).await.map(status),
            Self::Status => client.call_node(pb::GetClusterStatusRequest {}).await.map(status),
            Self::Wait { timeout } => Ok(Output::new(wait(client, timeout).await?, "This machine is up to date.")),
            Self::Resync => client.call_node(pb::ResyncClusterRequest {}).await.map(losses),
            Self::Leave { force } => {
                let left = client.call_node(pb::LeaveClusterRequest { force }).await?;
                let warning = left.last_error.as_ref().map(|why| format!("\nwarning: {why}")).unwrap_or_default();
                Ok(Output::new(
                    &left,
                    format!("This machine has left the cluster. It keeps its copy, and decides alone.{warning}"),
                ))
            }
        }
    }
}

async fn wait(client: &mut Client, timeout: Duration) -> Result<pb::ClusterStatus> {
    let end = Instant::now() + timeout;
    loop {
        let left = end.saturating_duration_since(Instant::now());
        let request = pb::WaitForClusterRequest { timeout_ms: left.min(ONE_WAIT).as_millis() as u64 };
        match client.patiently().call_node(request).await {
            Err(failure) if left > ONE_WAIT && matches!(failure.code, Code::Busy | Code::ClusterUnreachable) => {}
            outcome => return outcome,
        }
    }
}

fn status(status: pb::ClusterStatus) -> Output {
    let (node, address) = (&status.node, status.address());
    if !status.joined {
        return Output::new(&status, format!("{node} is in no cluster; see `hccctl cluster join --help`."));
    }
    let link = if status.connected { "connected" } else { "not connected" };
    let mut lines = vec![format!("{node} is in the cluster at {address}, and is {link}.")];
    let hosts = Vec::from_iter(status.hosts.iter().map(|host| format!("{} ({})", host.name, host.state)));
    if status.connected || !hosts.is_empty() {
        lines.push(format!("Other hosts: {}.", if hosts.is_empty() { "none yet".into() } else { hosts.join(", ") }));
    }
    let row = |it: &pb::ClusterProject| {
        [it.name.clone(), it.state.replace('_', " "), it.version.to_string(), it.backlog.to_string()]
    };
    lines.push(if status.projects.is_empty() {
        "Nothing is shared from here yet. `hccctl project share` shares a project.".into()
    } else {
        table(["PROJECT", "STATE", "VERSION", "TO SEND"], status.projects.iter().map(row))
    });
    lines.extend(status.offered.iter().map(|pb::OfferedProject { id, name }| {
        format!("The cluster also has {name}. Run `hccctl up` in a clone, or `hccctl project link {id}` if its origin differs.")
    }));
    lines.extend(problems(&status).into_iter().map(|(why, fix)| format!("Problem: {why}. To mend it, {fix}.")));
    Output::new(&status, lines.join("\n"))
}

/// Returns what keeps this machine from writing to the cluster, each with its remedy.
pub(super) fn problems(status: &pb::ClusterStatus) -> Vec<(String, &'static str)> {
    let check = "check the database; `hccctl cluster join` takes a new URL";
    let of_project = |project: &pb::ClusterProject| match &project.last_error {
        _ if project.state == "went_back" => {
            Some((format!("the database has lost commits of {}", project.name), "run `hccctl cluster resync`"))
        }
        error => error.as_ref().filter(|_| status.connected).map(|why| (format!("{}: {why}", project.name), check)),
    };
    status
        .last_error
        .iter()
        .map(|why| (why.clone(), check))
        .chain(status.projects.iter().filter_map(of_project))
        .collect()
}

fn losses(resynced: pb::Resynced) -> Output {
    let columns = |row: &pb::LostRow| serde_json::from_str::<Value>(&row.values).unwrap_or_default();
    let line = |row: &pb::LostRow| {
        let shown = [
            "number",
            "key",
            "resource",
            "field",
            "status",
            "owner",
            "sender",
            "recipient",
            "value",
            "body",
            "summary",
        ];
        let columns = columns(row);
        let fields =
            shown.iter().filter(|name| !columns[name].is_null()).map(|name| format!("{name}={}", columns[name]));
        text::one_line(&format!("{} {}: {}", row.project, row.table, Vec::from_iter(fields).join(" ")), 300)
    };
    let pb::Resynced { lost, lost_count, backup } = &resynced;
    let mut text = match lost_count {
        0 => "This machine is in step with the database, and has lost nothing.".into(),
        count => format!(
            "This machine is in step with the database. At the last resync it had {count} rows that the database lacked, \
             or had in another form:\n{}",
            blocks(lost.iter().map(line))
        ),
    };
    text.extend(
        backup.iter().map(|path| {
            format!("\nIts data from before is in {path}. Run this on the other hosts to see their losses.")
        }),
    );
    let rows =
        Vec::from_iter(lost.iter().map(|row| json!({"project": row.project, "table": row.table, "row": columns(row)})));
    Output::new(json!({"lost": rows, "lost_count": lost_count, "backup": backup}), text)
}
