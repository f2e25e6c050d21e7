//! The `Locks` service.

use hcc_proto::{Code, Result, limits, pb, pb::decision::Command};
use tokio::time::Instant;
use tonic::Request;

use crate::{
    domain::{
        ids::PeerId,
        input,
        locks::{checked_scope, lifetime::ReleaseSpec},
    },
    engine::{
        commands::locks::{Acquire, Release, ReleaseAll, Renew, ResolvedLockSpec, TakeOver},
        state::describe,
    },
    host::tree::Reach,
    services::{
        Daemon, commit_check, lock_waits::LockWait, requests::RequestContext, streams, subagents,
        subagents::SubagentRequest,
    },
    sync::{forwarding, resolved},
    transport::{
        grpc::{Reply, Stream, reply, reply_stream, unpack, unpack_write},
        middleware::auth::check_force,
    },
};

pub struct LocksService {
    pub daemon: Daemon,
}

impl LocksService {
    async fn grant(&self, context: RequestContext, acquire: Acquire) -> Result<pb::Grant> {
        let strict = acquire.wanted.want.strict;
        let for_home = |acquire: &Acquire| Command::Acquire(resolved(&acquire.wanted, false));
        let (caller, resources) = (context.caller.clone(), acquire.wanted.resources.clone());
        let deciding = forwarding::decide_locks(&self.daemon.pair, context.caller, acquire, strict, for_home);
        subagents::acquire(&self.daemon, &caller, &resources, deciding).await
    }
}

#[tonic::async_trait]
impl pb::locks_server::Locks for LocksService {
    type WaitStream = Stream<pb::Grant>;

    async fn acquire(&self, request: Request<pb::AcquireRequest>) -> Reply<pb::Grant> {
        let (context, request) = unpack_write(&self.daemon, request).await?;
        let wanted = wanted(&context, request.want).await?;
        reply(self.grant(context, Acquire { wanted, has_waited: false }).await)
    }

    async fn wait(&self, request: Request<pb::WaitRequest>) -> Reply<Self::WaitStream> {
        let (sender, stream) = streams::open_stream(&self.daemon)?;
        let (context, request) = unpack_write(&self.daemon, request).await?;
        let wanted = wanted(&context, request.want).await?;
        if request.timeout_ms == 0 {
            // A wait with no time left does not enter the queue, so it stores nothing and tells nobody.
            sender.send(Ok(self.grant(context, Acquire { wanted, has_waited: true }).await?)).await;
            return reply_stream(stream);
        }
        let deadline = Instant::now() + streams::timeout(request.timeout_ms);
        // The wait runs as its own task, so that it can clean up after a caller that disconnects.
        let subagent = SubagentRequest::check(&self.daemon, &context.caller, &wanted.resources, Code::LockHeld)?;
        let wait = LockWait { daemon: self.daemon.clone(), caller: context.caller, wanted, deadline, sender };
        tokio::spawn(async move {
            wait.run().await;
            subagent.into_iter().for_each(SubagentRequest::note_grant);
        });
        reply_stream(stream)
    }

    async fn renew(&self, request: Request<pb::RenewRequest>) -> Reply<pb::Lock> {
        let (context, request) = unpack_write(&self.daemon, request).await?;
        let (resource, scope) = (context.resource(request.resource).await?, checked_scope(request.scope.as_deref())?);
        reply(self.daemon.engine.command(context.caller, Renew { resource, scope, ttl_sec: request.ttl_sec }).await)
    }

    async fn release(&self, request: Request<pb::ReleaseRequest>) -> Reply<pb::Released> {
        check_force(&request, |request| request.force)?;
        let (context, request) = unpack_write(&self.daemon, request).await?;
        let (resource, scope) = (context.resource(request.resource).await?, checked_scope(request.scope.as_deref())?);
        let reason =
            request.reason.map(|text| input::line("reason", &text, limits::TITLE).map(String::from)).transpose()?;
        if !request.force {
            SubagentRequest::check(&self.daemon, &context.caller, std::slice::from_ref(&resource), Code::LockOwned)?;
        }
        let holder = request.holder.as_deref().map(PeerId::from_address);
        let (project, release) = (
            context.project(),
            Release { spec: ReleaseSpec { resource, scope, force: request.force, holder }, reason },
        );
        reply(
            forwarding::flush_to_home(
                &self.daemon.pair,
                project,
                self.daemon.engine.command(context.caller, release).await,
            )
            .await,
        )
    }

    async fn release_all(&self, request: Request<pb::ReleaseAllRequest>) -> Reply<pb::AllReleased> {
        let caller = unpack_write(&self.daemon, request).await?.0.caller;
        let (project, only) = (caller.place.project, subagents::locks_of_calling_subagent(&self.daemon, &caller));
        let released = self.daemon.engine.command(caller, ReleaseAll { only }).await;
        reply(forwarding::flush_to_home(&self.daemon.pair, project, released).await)
    }

    async fn take_over_lock(&self, request: Request<pb::TakeOverLockRequest>) -> Reply<pb::Lock> {
        check_force(&request, |request| request.force)?;
        let (context, request) = unpack_write(&self.daemon, request).await?;
        let wanted = wanted(&context, request.want).await?;
        let seen = request.seen.as_ref().map(|seen| seen.peers.iter().map(|peer| PeerId::from_address(peer)).collect());
        let (strict, takeover) = (wanted.want.strict, TakeOver { wanted, force: request.force, seen });
        let for_home = |takeover: &TakeOver| {
            Command::TakeOverLock(pb::ResolvedWant { seen: request.seen, ..resolved(&takeover.wanted, takeover.force) })
        };
        reply(forwarding::decide_locks(&self.daemon.pair, context.caller, takeover, strict, for_home).await)
    }

    async fn check_files(&self, request: Request<pb::CheckFilesRequest>) -> Reply<pb::Done> {
        let (context, request) = unpack(&self.daemon, request).await?;
        limits::check_items("paths", request.paths.len())?;
        let files = context.edits(request.paths).await?;
        commit_check::check_locks(&self.daemon.engine, &context.caller.hints, &files, &[]).await?;
        reply(Ok(pb::Done {}))
    }

    async fn list_locks(&self, request: Request<pb::ListLocksRequest>) -> Reply<pb::LockList> {
        let (context, request) = unpack(&self.daemon, request).await?;
        let page = request.page.clone().unwrap_or_default();
        reply(self.daemon.engine.view(context.project(), move |view| describe::locks(view, &request, &page)).await)
    }
}

async fn wanted(context: &RequestContext, want: Option<pb::Want>) -> Result<ResolvedLockSpec> {
    let mut want =
        want.filter(|want| !want.resources.is_empty()).ok_or_else(|| Code::BadArgs.because("name a resource"))?;
    Ok(ResolvedLockSpec {
        resources: context.resources(std::mem::take(&mut want.resources), Reach::Project).await?,
        want,
    })
}
