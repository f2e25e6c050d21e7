//! The `Needs` service.

use futures_util::{StreamExt, stream};
use hcc_proto::{Result, limits, pb};
use tonic::Request;

use crate::{
    domain::{ids::ProjectId, tokens::Scope},
    services::{Daemon, needs, overview, streams},
    transport::{
        grpc::{Reply, Stream, reply, reply_stream},
        middleware::auth,
    },
};

pub struct NeedsService {
    pub daemon: Daemon,
}

impl NeedsService {
    fn project(&self, named: Option<&str>) -> Result<Option<ProjectId>> {
        named.map(|name| self.daemon.engine.snapshot().project_named(name)).transpose()
    }
}

#[tonic::async_trait]
impl pb::needs_server::Needs for NeedsService {
    type ListNeedsStream = Stream<pb::NeedsPart>;
    type WatchOverviewStream = Stream<pb::Overview>;

    async fn list_needs(&self, request: Request<pb::ListNeedsRequest>) -> Reply<Self::ListNeedsStream> {
        let only = self.project(request.get_ref().project.as_deref())?;
        let list = needs::list(&self.daemon, only, auth::scope(&request) == Scope::Admin).await?;
        // A detail has at most 4 kB, so a part stays well within gRPC's usual limit.
        let chunks = list.needs.chunks(limits::ITEMS / 2);
        let mut parts: Vec<_> =
            chunks.map(|needs| pb::NeedsPart { needs: needs.into(), ..Default::default() }).collect();
        let last = pb::NeedsPart { warnings: list.warnings, is_last: true, ..parts.pop().unwrap_or_default() };
        reply(Ok(stream::iter(parts.into_iter().chain([last]).map(Ok)).boxed()))
    }

    async fn watch_overview(&self, request: Request<pb::WatchOverviewRequest>) -> Reply<Self::WatchOverviewStream> {
        let (only, is_admin) =
            (self.project(request.get_ref().project.as_deref())?, auth::scope(&request) == Scope::Admin);
        let ((sender, stream), daemon) = (streams::open_stream(&self.daemon)?, self.daemon.clone());
        tokio::spawn(async move {
            let Err(failure) = sender.while_open(overview::follow(&daemon, only, is_admin, &sender)).await;
            sender.send(Err(failure)).await
        });
        reply_stream(stream)
    }
}
