//! The `Changes` service.

use hcc_proto::{Code, pb};
use tonic::Request;

use crate::{
    domain::tokens::Scope,
    services::{
        Daemon, changes,
        changes::{commits, deletion, recovery},
        conflicts, streams, uncancelled,
    },
    transport::{
        grpc::{Reply, Stream, reply, reply_stream, unpack},
        middleware::auth::scope,
    },
};

pub struct ChangesService {
    pub daemon: Daemon,
}

#[tonic::async_trait]
impl pb::changes_server::Changes for ChangesService {
    type DiffWorkStream = Stream<pb::PatchPart>;
    type ListMergeConflictsStream = Stream<pb::MergeConflictsPart>;
    type PlanCommitStream = Stream<pb::CommitPart>;

    async fn list_changes(&self, request: Request<pb::ListChangesRequest>) -> Reply<pb::ChangeList> {
        let may_see_contents = scope(&request) == Scope::Admin;
        let (context, request) = unpack(&self.daemon, request).await?;
        reply(changes::list(&self.daemon, context, request, may_see_contents).await)
    }

    async fn show_change(&self, request: Request<pb::ShowChangeRequest>) -> Reply<pb::ShownChange> {
        let (context, request) = unpack(&self.daemon, request).await?;
        reply(changes::show(&self.daemon, context, request).await)
    }

    async fn diff_work(&self, request: Request<pb::DiffWorkRequest>) -> Reply<Self::DiffWorkStream> {
        let ((sender, stream), daemon) = (streams::open_stream(&self.daemon)?, self.daemon.clone());
        let (context, request) = unpack(&daemon, request).await?;
        tokio::spawn(async move { sender.finish_with(changes::diff(&daemon, context, request, &sender)).await });
        reply_stream(stream)
    }

    async fn list_merge_conflicts(
        &self,
        request: Request<pb::ListMergeConflictsRequest>,
    ) -> Reply<Self::ListMergeConflictsStream> {
        if request.get_ref().diff && scope(&request) != Scope::Admin {
            let refusal = Code::Forbidden.because("--diff shows the content of files, so it needs an admin token");
            return reply(Err(refusal.with("scope", Scope::Admin.to_string())));
        }
        let ((sender, stream), daemon) = (streams::open_stream(&self.daemon)?, self.daemon.clone());
        let (context, request) = unpack(&daemon, request).await?;
        tokio::spawn(async move { sender.finish_with(conflicts::list(&daemon, context, request.diff, &sender)).await });
        reply_stream(stream)
    }

    async fn undo_changes(&self, request: Request<pb::UndoChangesRequest>) -> Reply<pb::Recovery> {
        let ((context, request), daemon) = (unpack(&self.daemon, request).await?, self.daemon.clone());
        reply(uncancelled(async move { recovery::undo(&daemon, context, request).await }).await)
    }

    async fn restore_change(&self, request: Request<pb::RestoreChangeRequest>) -> Reply<pb::Recovery> {
        let ((context, request), daemon) = (unpack(&self.daemon, request).await?, self.daemon.clone());
        reply(uncancelled(async move { recovery::restore(&daemon, context, request).await }).await)
    }

    async fn forget_changes(&self, request: Request<pb::ForgetChangesRequest>) -> Reply<pb::Forgotten> {
        let (context, request) = unpack(&self.daemon, request).await?;
        reply(deletion::forget(&self.daemon, context, request).await)
    }

    async fn plan_commit(&self, request: Request<pb::PlanCommitRequest>) -> Reply<Self::PlanCommitStream> {
        let ((sender, stream), daemon) = (streams::open_stream(&self.daemon)?, self.daemon.clone());
        let (context, request) = unpack(&daemon, request).await?;
        tokio::spawn(async move { sender.finish_with(commits::plan(&daemon, context, request, &sender)).await });
        reply_stream(stream)
    }

    async fn report_commit(&self, request: Request<pb::ReportCommitRequest>) -> Reply<pb::Done> {
        let (context, request) = unpack(&self.daemon, request).await?;
        reply(commits::report(&self.daemon, context, request).await)
    }
}
