//! The `Data` service.

use hcc_proto::{Code, Failure, pb};
use strum::VariantArray;
use tonic::Request;

use crate::{
    domain::{gc::Category, input},
    engine::commands::merging::{Merge, Purge},
    services::{Daemon, changes::deletion, cluster, copies, copies::send_file, gc, gc::check_age, import, streams},
    transport::grpc::{Reply, Stream, reply, reply_stream, unpack},
};

pub struct DataService {
    pub daemon: Daemon,
}

#[tonic::async_trait]
impl pb::data_server::Data for DataService {
    type CollectGarbageStream = Stream<pb::GarbageReport>;
    type BackUpStream = Stream<pb::FilePart>;
    type ExportStream = Stream<pb::FilePart>;
    type ImportStream = Stream<pb::ImportReport>;

    async fn collect_garbage(&self, request: Request<pb::CollectGarbageRequest>) -> Reply<Self::CollectGarbageStream> {
        check_age(request.get_ref().older_than_ms.unwrap_or(0))?;
        let ((context, request), (sender, stream), daemon) =
            (unpack(&self.daemon, request).await?, streams::open_stream(&self.daemon)?, self.daemon.clone());
        tokio::spawn(async move {
            let collecting = gc::collect(&daemon, request, context.project(), Category::VARIANTS, |report| {
                sender.offer(report.clone())
            });
            sender.finish_with(collecting).await
        });
        reply_stream(stream)
    }

    async fn collect_terminals(&self, request: Request<pb::CollectTerminalsRequest>) -> Reply<pb::CollectedTerminals> {
        check_age(request.get_ref().older_than_ms)?;
        let (context, request) = unpack(&self.daemon, request).await?;
        reply(gc::close_stale_terminals(&self.daemon, context, request).await)
    }

    async fn merge_projects(&self, request: Request<pb::MergeProjectsRequest>) -> Reply<pb::Merged> {
        let (context, pb::MergeProjectsRequest { from, into, apply, .. }) = unpack(&self.daemon, request).await?;
        let into = context.project_or(into)?;
        cluster::catch_up_with(&self.daemon, &into).await?;
        let merged = self.daemon.engine.submit(Merge { from, into, apply }).await?;
        let id = merged.into.as_ref().map(|project| project.id.as_str()).unwrap_or_default();
        let unsent = |why| {
            Code::OutcomeUnknown
                .because(format!("the projects are merged here, and the cluster gets that later: {why}"))
        };
        if apply {
            let from = merged.from.as_ref().map(|project| project.id.as_str()).unwrap_or_default();
            let (from, into) = (input::id("project id", from)?, input::id("project id", id)?);
            let unmoved =
                |why: Failure| why.code.because(format!("the projects are merged, but not their changes: {why}"));
            deletion::move_trees(&self.daemon, from, into).await.map_err(unmoved)?;
            cluster::catch_up_with(&self.daemon, id).await.map_err(unsent)?;
        }
        reply(Ok(merged))
    }

    async fn purge_project(&self, request: Request<pb::PurgeProjectRequest>) -> Reply<pb::Purged> {
        let (context, request) = unpack(&self.daemon, request).await?;
        let project = self
            .daemon
            .engine
            .submit(Purge { project: context.project_or(request.project)?, is_backed_up: false })
            .await?;
        let backup = copies::keep_backup(&self.daemon, "before-purge").await?;
        let id = input::id("project id", &project.id)?;
        let recorded = deletion::trees_of(&self.daemon, id).await?;
        let project = self.daemon.engine.submit(Purge { project: project.id, is_backed_up: true }).await?;
        deletion::purge(&self.daemon, id, recorded).await?;
        reply(Ok(pb::Purged { project: Some(project), backup }))
    }

    async fn back_up(&self, request: Request<pb::BackUpRequest>) -> Reply<Self::BackUpStream> {
        let ((sender, stream), daemon) = (streams::open_stream(&self.daemon)?, self.daemon.clone());
        tokio::spawn(async move {
            let backing_up = async {
                if !request.get_ref().download {
                    return Ok(pb::FilePart {
                        path: Some(copies::keep_backup(&daemon, "backup").await?),
                        is_last: true,
                        bytes: Vec::new(),
                    });
                }
                copies::download_backup(&daemon, &sender).await
            };
            sender.finish_with(backing_up).await
        });
        reply_stream(stream)
    }

    async fn export(&self, request: Request<pb::ExportRequest>) -> Reply<Self::ExportStream> {
        let ((context, _), (sender, stream), daemon) =
            (unpack(&self.daemon, request).await?, streams::open_stream(&self.daemon)?, self.daemon.clone());
        tokio::spawn(async move {
            sender.finish_with(async { send_file(copies::spool_export(&daemon, &context).await?, &sender).await }).await
        });
        reply_stream(stream)
    }

    async fn import(&self, request: Request<pb::ImportRequest>) -> Reply<Self::ImportStream> {
        let ((context, request), (sender, stream), daemon) =
            (unpack(&self.daemon, request).await?, streams::open_stream(&self.daemon)?, self.daemon.clone());
        tokio::spawn(async move {
            let counts = |report: &pb::ImportReport| {
                let pb::ImportReport { tasks, messages, handoffs, events, .. } = *report;
                sender.offer(pb::ImportReport { tasks, messages, handoffs, events, ..Default::default() })
            };
            sender.finish_with(import::import_from(&daemon, context, request, counts)).await
        });
        reply_stream(stream)
    }
}
