//! `scan`: lists the agent CLIs that run on this host, whether or not hcc knows them.

use hcc_proto::{Result, pb};

use crate::{
    args::Actor,
    cli::running,
    ops::client::{ALL, Client},
    output::Output,
    text::table::{or_blank, table},
};

#[derive(clap::Args)]
pub struct Scan {
    /// Make those that work in a project, and are not peers yet, live peers
    #[arg(long)]
    register: bool,
}

/// One running agent CLI, as the JSON output shows it.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    kind: &'static str,
    session_id: Option<String>,
    resume_id: Option<String>,
    peer_id: Option<String>,
    pid: u32,
    cwd: String,
    hcc_root: Option<String>,
    /// One of `peer`, `unregistered` (in a project but not a peer) and `outside` (in no project).
    status: &'static str,
    transport: &'static str,
}

impl Scan {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let (client, mut found) = (client.locally(), Vec::new());
        for (provider, process, cwd) in running::agents() {
            client.root = Some(cwd.clone());
            // The process may have ended, or lost its directory, since it was listed.
            let Ok(project) = client.acting(Actor::default()).call(pb::GetStatusRequest::default()).await else {
                continue;
            };
            let peers = client.list(pb::ListPeersRequest::default(), ALL).await?.rows;
            let mut peer = peers
                .into_iter()
                .filter(|peer| peer.pid == Some(process.pid))
                .max_by_key(|peer| peer.session_id.is_some());
            if self.register && project.registered && peer.is_none() {
                let request = pb::JoinRequest {
                    kind: Some(provider.name().into()),
                    pid: Some(process.pid),
                    ..Default::default()
                };
                peer = client
                    .acting(Actor { peer: Some(format!("{}-{}", provider.name(), process.pid)) })
                    .call(request)
                    .await?
                    .peer;
            }
            let session_id = peer.as_ref().and_then(|peer| peer.session_id.clone());
            found.push(Found {
                kind: provider.name(),
                resume_id: provider.resumed_by(&process.arguments()),
                status: if peer.is_some() {
                    "peer"
                } else if project.registered {
                    "unregistered"
                } else {
                    "outside"
                },
                transport: if session_id.is_some() { "hook" } else { "process" },
                session_id,
                peer_id: peer.map(|peer| peer.id),
                pid: process.pid,
                cwd: cwd.display().to_string(),
                hcc_root: project.registered.then_some(project.root),
            });
        }
        let row = |agent: &Found| {
            [agent.kind.into(), agent.pid.to_string(), agent.status.into(), or_blank(&agent.peer_id), agent.cwd.clone()]
        };
        Ok(Output::new(&found, table(["KIND", "PID", "STATUS", "PEER", "DIRECTORY"], found.iter().map(row))))
    }
}
