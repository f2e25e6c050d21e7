//! The `Locks` service.

use hcc_proto::{
    Code, Result, limits,
    pb::{self, decision::Command},
};
use tokio::time::Instant;
use tonic::Request;

use super::{
    Api, Reply,
    arrival::Arrival,
    auth::check_force,
    lock_waits::LockWait,
    reply,
    streams::{self, Stream},
};
use crate::{
    arbiter::{
        edits::CheckFiles,
        locks::{Acquire, Release, Renew, TakeOver, Wanted},
    },
    host::tree::Reach,
    pair::resolved,
    rules::input,
};

#[tonic::async_trait]
impl pb::locks_server::Locks for Api {
    type WaitStream = Stream<pb::Grant>;

    async fn acquire(&self, request: Request<pb::AcquireRequest>) -> Reply<pb::Grant> {
        let (arrival, request) = self.arrive_to_write(request).await?;
        let wanted = wanted(&arrival, request.want).await?;
        let (strict, acquire) = (wanted.want.strict, Acquire { wanted, has_waited: false });
        let for_home = |acquire: &Acquire| Command::Acquire(resolved(&acquire.wanted, false));
        reply(self.decide_locks(arrival.caller, acquire, strict, for_home).await)
    }

    async fn wait(&self, request: Request<pb::WaitRequest>) -> Reply<Self::WaitStream> {
        let (outlet, stream) = self.open_stream()?;
        let (arrival, request) = self.arrive_to_write(request).await?;
        let wanted = wanted(&arrival, request.want).await?;
        let deadline = Instant::now() + streams::timeout(request.timeout_ms);
        // A task of its own, so that it can clean up after a caller that goes.
        tokio::spawn(LockWait { api: self.clone(), caller: arrival.caller, wanted, deadline, outlet }.run());
        reply(Ok(stream))
    }

    async fn renew(&self, request: Request<pb::RenewRequest>) -> Reply<pb::Lock> {
        let (arrival, request) = self.arrive_to_write(request).await?;
        let (resource, scope) = (arrival.resource(request.resource).await?, input::scope(request.scope.as_deref())?);
        reply(self.arbiter.command(arrival.caller, Renew { resource, scope, ttl_sec: request.ttl_sec }).await)
    }

    async fn release(&self, request: Request<pb::ReleaseRequest>) -> Reply<pb::Released> {
        check_force(&request, |request| request.force)?;
        let (arrival, request) = self.arrive_to_write(request).await?;
        let (resource, scope) = (arrival.resource(request.resource).await?, input::scope(request.scope.as_deref())?);
        let reason =
            request.reason.map(|text| input::line("reason", &text, limits::TITLE).map(String::from)).transpose()?;
        let (project, release) =
            (arrival.project(), Release { resource, scope, force: request.force, reason, holder: request.holder });
        reply(self.let_the_home_see(project, self.arbiter.command(arrival.caller, release).await).await)
    }

    async fn take_over_lock(&self, request: Request<pb::TakeOverLockRequest>) -> Reply<pb::Lock> {
        check_force(&request, |request| request.force)?;
        let (arrival, request) = self.arrive_to_write(request).await?;
        let wanted = wanted(&arrival, request.want).await?;
        let (strict, takeover) = (wanted.want.strict, TakeOver { wanted, force: request.force });
        let for_home = |takeover: &TakeOver| Command::TakeOverLock(resolved(&takeover.wanted, takeover.force));
        reply(self.decide_locks(arrival.caller, takeover, strict, for_home).await)
    }

    async fn check_files(&self, request: Request<pb::CheckFilesRequest>) -> Reply<pb::Done> {
        let (arrival, request) = self.arrive(request).await?;
        limits::check_items("paths", request.paths.len())?;
        let targets = arrival.targets(request.paths).await?;
        reply(self.arbiter.submit(CheckFiles { clues: arrival.caller.clues, targets }).await)
    }

    async fn list_locks(&self, request: Request<pb::ListLocksRequest>) -> Reply<pb::LockList> {
        let (arrival, request) = self.arrive(request).await?;
        let page = request.page.unwrap_or_default();
        reply(self.arbiter.view(arrival.project(), move |view| view.locks(&page)).await)
    }
}

async fn wanted(arrival: &Arrival, want: Option<pb::Want>) -> Result<Wanted> {
    let mut want =
        want.filter(|want| !want.resources.is_empty()).ok_or_else(|| Code::BadArgs.because("name a resource"))?;
    Ok(Wanted { resources: arrival.resources(std::mem::take(&mut want.resources), Reach::Project).await?, want })
}
