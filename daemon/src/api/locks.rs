//! The `Locks` service.

use std::time::Duration;

use hcc_proto::{Code, Result, limits, pb};
use tokio::sync::mpsc;
use tonic::Request;

use super::{
    Api, Reply,
    arrival::Arrival,
    reply,
    streams::{self, Outlet, Stream},
};
use crate::{
    arbiter::{
        self, Caller,
        edits::CheckFiles,
        locks::{Acquire, Release, Renew, TakeOver, Wanted},
        waiters::{GiveUp, Undo, Wait},
    },
    host::tree::Reach,
    rules::input,
};

#[tonic::async_trait]
impl pb::locks_server::Locks for Api {
    type WaitStream = Stream<pb::Grant>;

    async fn acquire(&self, request: Request<pb::AcquireRequest>) -> Reply<pb::Grant> {
        let (arrival, request) = self.arrive_to_write(request).await?;
        let wanted = wanted(&arrival, request.want).await?;
        reply(self.arbiter.command(arrival.caller, Acquire(wanted)).await)
    }

    async fn wait(&self, request: Request<pb::WaitRequest>) -> Reply<Self::WaitStream> {
        let (outlet, stream) = self.open_stream()?;
        let (arrival, request) = self.arrive_to_write(request).await?;
        let wanted = wanted(&arrival, request.want).await?;
        // A task of its own, so that it can clean up after a caller that goes.
        tokio::spawn(self.clone().wait_in_line(arrival.caller, wanted, streams::timeout(request.timeout_ms), outlet));
        reply(Ok(stream))
    }

    async fn renew(&self, request: Request<pb::RenewRequest>) -> Reply<pb::Lock> {
        let (arrival, request) = self.arrive_to_write(request).await?;
        let (resource, scope) = (arrival.resource(request.resource).await?, input::scope(request.scope.as_deref())?);
        reply(self.arbiter.command(arrival.caller, Renew { resource, scope, ttl_sec: request.ttl_sec }).await)
    }

    async fn release(&self, request: Request<pb::ReleaseRequest>) -> Reply<pb::Released> {
        let (arrival, request) = self.arrive_to_write(request).await?;
        let (resource, scope) = (arrival.resource(request.resource).await?, input::scope(request.scope.as_deref())?);
        reply(self.arbiter.command(arrival.caller, Release { resource, scope, force: request.force }).await)
    }

    async fn take_over_lock(&self, request: Request<pb::TakeOverLockRequest>) -> Reply<pb::Lock> {
        let (arrival, request) = self.arrive_to_write(request).await?;
        let wanted = wanted(&arrival, request.want).await?;
        reply(self.arbiter.command(arrival.caller, TakeOver { wanted, force: request.force }).await)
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

impl Api {
    async fn wait_in_line(self, caller: Caller, wanted: Wanted, timeout: Duration, outlet: Outlet<pb::Grant>) {
        let (answerer, mut answers) = mpsc::channel(1);
        let mut outcome = self.arbiter.command(caller.clone(), Wait { wanted, answerer: answerer.clone() }).await;
        let caller = Caller { repeatable_as: None, ..caller };
        if outcome.as_ref().is_ok_and(|grant| grant.waiting_for.is_some()) {
            outlet.send(outcome).await;
            let answer = outlet.while_open(async { Ok(tokio::time::timeout(timeout, answers.recv()).await) }).await;
            outcome = match answer {
                Ok(Ok(answer)) => answer.unwrap_or_else(|| Err(arbiter::stopping())),
                interrupted => {
                    let gave_up = self.arbiter.command(caller.clone(), GiveUp(answerer)).await;
                    answers.close();
                    match (answers.try_recv(), interrupted.and(gave_up)) {
                        (Ok(Ok(grant)), _) => Ok(grant),
                        (_, Err(failure)) | (Ok(Err(failure)), _) => Err(failure),
                        _ => Err(Code::BadState.because("the same request is waiting on a newer connection")),
                    }
                }
            };
        }
        let granted = outcome.is_ok();
        if !outlet.send(outcome).await && granted {
            // If this fails too, the lease ends the lock.
            let _ = self.arbiter.command(caller, Undo).await;
        }
    }
}

async fn wanted(arrival: &Arrival, want: Option<pb::Want>) -> Result<Wanted> {
    let mut want =
        want.filter(|want| !want.resources.is_empty()).ok_or_else(|| Code::BadArgs.because("name a resource"))?;
    Ok(Wanted { resources: arrival.resources(std::mem::take(&mut want.resources), Reach::Project).await?, want })
}
