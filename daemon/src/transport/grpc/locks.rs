//! The `Locks` service.

use hcc_proto::{
    Code, Result, limits,
    pb::{
        decision::Command,
        {self},
    },
};
use tokio::time::Instant;
use tonic::Request;

use crate::{
    domain::input,
    engine::{
        edits::CheckFiles,
        locks::{Acquire, Release, Renew, ResolvedLockSpec, TakeOver},
    },
    host::tree::Reach,
    sync::resolved,
    transport::grpc::{
        Api, Reply, arrival::RequestContext, auth::check_force, lock_waits::LockWait, reply, streams, streams::Stream,
    },
};

#[tonic::async_trait]
impl pb::locks_server::Locks for Api {
    type WaitStream = Stream<pb::Grant>;

    async fn acquire(&self, request: Request<pb::AcquireRequest>) -> Reply<pb::Grant> {
        let (context, request) = self.arrive_to_write(request).await?;
        let wanted = wanted(&context, request.want).await?;
        let (strict, acquire) = (wanted.want.strict, Acquire { wanted, has_waited: false });
        let for_home = |acquire: &Acquire| Command::Acquire(resolved(&acquire.wanted, false));
        reply(self.decide_locks(context.caller, acquire, strict, for_home).await)
    }

    async fn wait(&self, request: Request<pb::WaitRequest>) -> Reply<Self::WaitStream> {
        let (sender, stream) = self.open_stream()?;
        let (context, request) = self.arrive_to_write(request).await?;
        let wanted = wanted(&context, request.want).await?;
        let deadline = Instant::now() + streams::timeout(request.timeout_ms);
        // A task of its own, so that it can clean up after a caller that goes.
        tokio::spawn(LockWait { api: self.clone(), caller: context.caller, wanted, deadline, sender }.run());
        reply(Ok(stream))
    }

    async fn renew(&self, request: Request<pb::RenewRequest>) -> Reply<pb::Lock> {
        let (context, request) = self.arrive_to_write(request).await?;
        let (resource, scope) = (context.resource(request.resource).await?, input::scope(request.scope.as_deref())?);
        reply(self.engine.command(context.caller, Renew { resource, scope, ttl_sec: request.ttl_sec }).await)
    }

    async fn release(&self, request: Request<pb::ReleaseRequest>) -> Reply<pb::Released> {
        check_force(&request, |request| request.force)?;
        let (context, request) = self.arrive_to_write(request).await?;
        let (resource, scope) = (context.resource(request.resource).await?, input::scope(request.scope.as_deref())?);
        let reason =
            request.reason.map(|text| input::line("reason", &text, limits::TITLE).map(String::from)).transpose()?;
        let (project, release) =
            (context.project(), Release { resource, scope, force: request.force, reason, holder: request.holder });
        reply(self.let_the_home_see(project, self.engine.command(context.caller, release).await).await)
    }

    async fn take_over_lock(&self, request: Request<pb::TakeOverLockRequest>) -> Reply<pb::Lock> {
        check_force(&request, |request| request.force)?;
        let (context, request) = self.arrive_to_write(request).await?;
        let wanted = wanted(&context, request.want).await?;
        let (strict, takeover) = (wanted.want.strict, TakeOver { wanted, force: request.force });
        let for_home = |takeover: &TakeOver| Command::TakeOverLock(resolved(&takeover.wanted, takeover.force));
        reply(self.decide_locks(context.caller, takeover, strict, for_home).await)
    }

    async fn check_files(&self, request: Request<pb::CheckFilesRequest>) -> Reply<pb::Done> {
        let (context, request) = self.arrive(request).await?;
        limits::check_items("paths", request.paths.len())?;
        let targets = context.targets(request.paths).await?;
        reply(self.engine.submit(CheckFiles { hints: context.caller.hints, targets }).await)
    }

    async fn list_locks(&self, request: Request<pb::ListLocksRequest>) -> Reply<pb::LockList> {
        let (context, request) = self.arrive(request).await?;
        let page = request.page.unwrap_or_default();
        reply(self.engine.view(context.project(), move |view| view.locks(&page)).await)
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
