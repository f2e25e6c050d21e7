//! One run of a daemon, from its start to its crash. Its calls take the same path as those of the gRPC services.

use hcc_proto::{Result, pb, pb::decision};
use tokio_util::sync::CancellationToken;

use crate::{
    config::SyncConfig,
    domain::locks::{
        WHOLE,
        lifetime::ReleaseSpec,
        resource::{Resource, ResourceKind},
    },
    engine::{
        commands::{
            Caller,
            locks::{Acquire, Release, Renew, ResolvedLockSpec},
            task_updates::UpdateTask,
            waiters::{GiveUp, Wait},
        },
        handle::EngineHandle,
        state::describe,
        stopping,
    },
    store::readers::Readers,
    sync::{Pair, feeds::Feeds, forwarding, resolved},
};
use std::time::Duration;
use tokio::{sync::mpsc, time::timeout};

#[derive(Clone)]
pub struct Node {
    pub engine: EngineHandle,
    pub pair: Pair,
    pub crashed: CancellationToken,
}

impl Node {
    pub fn new(engine: EngineHandle, feeds: Box<dyn Feeds>) -> Self {
        // Only `sync verify` reads through these, and nobody calls it here.
        let readers = Readers::open("".into(), Default::default);
        let pair = Pair::new(engine.clone(), readers, feeds, SyncConfig::default(), CancellationToken::new());
        Self { engine, pair, crashed: CancellationToken::new() }
    }

    pub async fn acquire(&self, caller: Caller, path: &str, ttl_sec: i64, strict: bool) -> Result<pb::Lock> {
        let want = pb::Want { ttl_sec: Some(ttl_sec), strict, ..Default::default() };
        let acquire = Acquire { wanted: ResolvedLockSpec { resources: vec![file(path)], want }, has_waited: false };
        let for_home = |acquire: &Acquire| decision::Command::Acquire(resolved(&acquire.wanted, false));
        Ok(forwarding::decide_locks(&self.pair, caller, acquire, strict, for_home).await?.locks.remove(0))
    }

    /// Waits in this node's queue for up to 20 s.
    pub async fn wait_for_lock(&self, caller: Caller, path: &str, ttl_sec: i64) -> Result<pb::Lock> {
        let want = pb::Want { ttl_sec: Some(ttl_sec), ..Default::default() };
        let (wanted, (answerer, mut answers)) =
            (ResolvedLockSpec { resources: vec![file(path)], want }, mpsc::channel(1));
        let mut grant = self.engine.command(caller.clone(), Wait { wanted, answerer: answerer.clone() }).await?;
        if grant.waiting_for.is_some() {
            let mut answer = timeout(Duration::from_secs(20), answers.recv()).await.ok().flatten();
            if answer.is_none() {
                self.engine.command(caller.without_kept_reply(), GiveUp(answerer)).await?;
                answer = answers.try_recv().ok();
            }
            grant = answer.unwrap_or_else(|| Err(stopping()))?;
        }
        Ok(grant.locks.remove(0))
    }

    pub async fn renew(&self, caller: Caller, path: &str, ttl_sec: i64) -> Result<pb::Lock> {
        self.engine.command(caller, Renew { resource: file(path), scope: WHOLE.into(), ttl_sec: Some(ttl_sec) }).await
    }

    pub async fn release(&self, caller: Caller, path: &str) -> Result<pb::Released> {
        let project = caller.place.project;
        let spec = ReleaseSpec { resource: file(path), scope: WHOLE.into(), force: false, holder: None };
        let released = self.engine.command(caller, Release { spec, reason: None }).await;
        forwarding::flush_to_home(&self.pair, project, released).await
    }

    pub async fn locks(&self, caller: Caller) -> Result<Vec<pb::Lock>> {
        self.engine
            .view(caller.place.project, |view| describe::locks(view, &Default::default(), &pb::Page::default()).rows)
            .await
    }

    pub async fn next_task(&self, caller: Caller, force: bool) -> Result<pb::NextTasksReply> {
        let next = pb::NextTasksRequest { call: None, count: 1, force };
        // The agents read no addresses in the reply, so none is translated.
        forwarding::decide_claims(&self.pair, caller, next, decision::Command::NextTasks).await
    }

    pub async fn set_status(&self, caller: Caller, id: i64, status: &str) -> Result<pb::Task> {
        let request = pb::UpdateTaskRequest { id, status: status.into(), ..Default::default() };
        let update = UpdateTask { request, is_admin: false };
        forwarding::decide_update(&self.pair, caller, update).await
    }
}

fn file(path: &str) -> Resource {
    Resource::path(path, ResourceKind::File, false)
}
