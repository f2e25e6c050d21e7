//! The `Peers` service.

use hcc_proto::{Code, Result, pb};
use tonic::Request;

use crate::{
    domain::{
        ids::{PeerId, ProjectId},
        peers::Process,
    },
    engine::{commands::peers::Join, state::describe},
    host::{git, process},
    services::Daemon,
    store::read,
    transport::{
        grpc::{Reply, reply, run, unpack, unpack_write},
        middleware::auth::check_force,
    },
};

pub struct PeersService {
    pub daemon: Daemon,
}

#[tonic::async_trait]
impl pb::peers_server::Peers for PeersService {
    async fn join(&self, request: Request<pb::JoinRequest>) -> Reply<pb::Joined> {
        check_force(&request, |request| request.force)?;
        let (context, mut request) = unpack_write(&self.daemon, request).await?;
        let caller = context.caller.hints.lineage.first().copied();
        let process = if request.launch { caller } else { named_process(request.pid, caller)? };
        let tree = context.tree().await?;
        if request.branch.is_none() && !context.is_remote {
            request.branch = git::branch(&tree).await.ok().flatten();
        }
        request.worktree.get_or_insert_with(|| tree.display().to_string());
        reply(self.daemon.engine.command(context.caller, Join { request, process }).await)
    }

    async fn heartbeat(&self, request: Request<pb::HeartbeatRequest>) -> Reply<pb::HeartbeatReply> {
        run(&self.daemon, request).await
    }

    async fn identify(&self, request: Request<pb::IdentifyRequest>) -> Reply<pb::Identity> {
        let caller = unpack(&self.daemon, request).await?.0.caller;
        let peer = self.daemon.engine.view(caller.place.project, move |view| view.who(&caller.hints)).await?;
        reply(Ok(pb::Identity { peer: peer.into(), root: caller.place.root.display().to_string() }))
    }

    async fn get_peer(&self, request: Request<pb::GetPeerRequest>) -> Reply<pb::Peer> {
        let (context, pb::GetPeerRequest { name, .. }) = unpack(&self.daemon, request).await?;
        let finding = self.daemon.engine.view(context.project(), move |view| {
            let peer = view.project.roster.get(&view.resolve_peer(&name)?);
            Ok(describe::peer(view, peer.ok_or_else(|| view.project.roster.no_such_peer(&name))?))
        });
        reply(finding.await?)
    }

    async fn list_peers(&self, request: Request<pb::ListPeersRequest>) -> Reply<pb::PeerList> {
        let (context, request) = unpack(&self.daemon, request).await?;
        let (project, page) = (context.project(), request.page.clone().unwrap_or_default());
        let listing = self.daemon.engine.read(move |tx| {
            let mut list = describe::peers(&tx.view(project)?, &request, &page);
            for peer in list.rows.iter_mut().filter(|_| request.with_tasks) {
                let task = tx.store.optional(read::tasks::current_title(project, &PeerId::from_address(&peer.id)))?;
                peer.task = task.map(|(id, title)| pb::HeldTask { id, title });
            }
            Ok(list)
        });
        reply(listing.await)
    }
}

/// Resolves the peer that a filter names, if it names one.
pub async fn resolve(daemon: &Daemon, project: ProjectId, name: Option<String>) -> Result<Option<PeerId>> {
    let Some(name) = name else { return Ok(None) };
    Ok(Some(daemon.engine.view(project, move |view| view.resolve_peer(&name)).await??))
}

/// Looks up the process that a caller names by pid. The pid is ignored if the caller is in another pid namespace or on
/// another host.
fn named_process(pid: Option<u32>, caller: Option<Process>) -> Result<Option<Process>> {
    let Some(pid) = pid.filter(|_| caller.is_some_and(|caller| process::shares_our_pids(caller.pid))) else {
        return Ok(None);
    };
    let running = process::find(pid).ok_or_else(|| Code::NotFound.because(format!("no process has pid {pid}")))?;
    Ok(Some(running.process))
}
