//! `cluster`: joins this machine to any number of others through PostgreSQL, and shows or mends that.

use std::time::{Duration, Instant};

use hcc_proto::{Code, Result, pb, text};
use serde_json::{Value, json};

use crate::{
    args::{self, Body},
    ops::client::{ALL, Client, LONG_WORK_DEADLINE},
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
    Resync {
        /// Also list the losses that have been listed before
        #[arg(long)]
        all: bool,
    },
    /// Declare a silent host gone for good. Its locks end at once, and its peers count as dead
    Forget {
        /// Its name in `cluster status`
        host: String,
    },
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
            Self::Resync { all } => resync(client, all).await,
            Self::Forget { host } => client.call_node(pb::ForgetHostRequest { name: host }).await.map(status),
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
        format!(
            "The cluster also has a project {name} that no folder here belongs to. Run `hccctl up` in a clone, or \
             `hccctl project link {id}` if its origin differs or is a local path."
        )
    }));
    lines.extend(problems(&status).into_iter().map(|(why, fix)| format!("Problem: {why}\n  {fix}")));
    Output::new(&status, lines.join("\n"))
}

/// Returns what is wrong with this machine's place in the cluster, each with its remedy.
pub(super) fn problems(status: &pb::ClusterStatus) -> Vec<(String, &'static str)> {
    let check = "hccd keeps trying; `hccctl cluster join` takes another URL";
    let of_project = |project: &pb::ClusterProject| match &project.last_error {
        _ if project.state == "went_back" => {
            Some((format!("the database has lost commits of {}", project.name), "run `hccctl cluster resync`"))
        }
        error => error.as_ref().filter(|_| status.connected).map(|why| (format!("{}: {why}", project.name), check)),
    };
    let losses = (status.losses > 0).then(|| {
        (
            format!("this machine has lost {} rows that the database lacked", status.losses),
            "run `hccctl cluster resync` to list them",
        )
    });
    status
        .last_error
        .iter()
        .map(|why| (why.clone(), check))
        .chain(status.projects.iter().filter_map(of_project))
        .chain(losses)
        .collect()
}

async fn resync(client: &mut Client, all: bool) -> Result<Output> {
    let pb::Resynced { backup } = client.call_node(pb::ResyncClusterRequest {}).await?;
    let mut lost = client.pages(pb::ListLossesRequest { page: None, all }, ALL).await?.rows;
    if let Some(last) = lost.last() {
        client.call_node(pb::AckLossesRequest { up_to: last.serial }).await?;
    }
    lost.sort_by(|a, b| (&a.project, a.task_id).cmp(&(&b.project, b.task_id)));
    let mut text = match lost.len() {
        0 if all => "This machine is in step with the database, and has lost nothing.".into(),
        0 => "This machine is in step with the database, and has no new losses; --all lists earlier ones.".into(),
        count => format!(
            "This machine is in step with the database. It had these {count} rows, which the database lacked or had in \
             another form:\n{}\n`hccctl --json cluster resync --all` gives them whole, at any later time.",
            blocks(lost.iter().map(loss_line))
        ),
    };
    text.extend(
        backup.iter().map(|path| format!("\nIts data from before is in {path}. Run this on the other hosts too.")),
    );
    let row = |row: &pb::LostRow| {
        let pb::LostRow { project, table, task_id, .. } = row;
        json!({"project": project, "table": table, "task_id": task_id, "row": columns_of(row)})
    };
    Ok(Output::new(json!({"lost": Vec::from_iter(lost.iter().map(row)), "backup": backup}), text))
}

fn columns_of(row: &pb::LostRow) -> Value {
    serde_json::from_str(&row.values).unwrap_or_default()
}

fn loss_line(row: &pb::LostRow) -> String {
    const SHOWN: &str = "number key resource field status owner sender recipient value body summary";
    let columns = columns_of(row);
    let fields =
        SHOWN.split(' ').filter(|name| !columns[name].is_null()).map(|name| format!("{name}={}", columns[name]));
    let task = row.task_id.map(|number| format!(" task #{number},")).unwrap_or_default();
    text::one_line(&format!("{}:{task} {}: {}", row.project, row.table, Vec::from_iter(fields).join(" ")), 300)
}
