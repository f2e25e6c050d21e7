//! The `Data` service.

use std::{
    fs::File,
    io::{BufWriter, Read, Seek},
};

use hcc_proto::{Failure, HasRows, Result, pb};
use strum::VariantArray;
use tonic::Request;

use crate::{
    domain::gc::Category,
    engine::{
        merging::{Merge, Purge},
        projects::Describe,
        views::View,
    },
    host::clock::unix_ms,
    store::{export, maintenance::files},
    transport::grpc::{
        Api, Reply,
        arrival::RequestContext,
        gc::check_age,
        off_thread, reply,
        streams::{Stream, StreamSender},
    },
};

const PART_BYTES: u64 = 256 << 10;

#[tonic::async_trait]
impl pb::data_server::Data for Api {
    type CollectGarbageStream = Stream<pb::GarbageReport>;
    type BackUpStream = Stream<pb::FilePart>;
    type ExportStream = Stream<pb::FilePart>;
    type ImportStream = Stream<pb::ImportReport>;

    async fn collect_garbage(&self, request: Request<pb::CollectGarbageRequest>) -> Reply<Self::CollectGarbageStream> {
        check_age(request.get_ref().older_than_ms.unwrap_or(0))?;
        let ((context, request), (sender, stream), api) =
            (self.arrive(request).await?, self.open_stream()?, self.clone());
        tokio::spawn(async move {
            let collecting =
                api.collect(request, context.project(), Category::VARIANTS, |report| sender.offer(report.clone()));
            sender.finish_with(collecting).await
        });
        reply(Ok(stream))
    }

    async fn collect_terminals(&self, request: Request<pb::CollectTerminalsRequest>) -> Reply<pb::CollectedTerminals> {
        check_age(request.get_ref().older_than_ms)?;
        let (context, request) = self.arrive(request).await?;
        reply(self.close_stale_terminals(context, request).await)
    }

    async fn merge_projects(&self, request: Request<pb::MergeProjectsRequest>) -> Reply<pb::Merged> {
        let (context, pb::MergeProjectsRequest { from, into, apply, .. }) = self.arrive(request).await?;
        reply(self.engine.submit(Merge { from, into: context.project_or(into)?, apply }).await)
    }

    async fn purge_project(&self, request: Request<pb::PurgeProjectRequest>) -> Reply<pb::Purged> {
        let (context, request) = self.arrive(request).await?;
        let project =
            self.engine.submit(Purge { project: context.project_or(request.project)?, is_backed_up: false }).await?;
        let backup = self.keep_backup("before-purge").await?;
        let project = self.engine.submit(Purge { project: project.id, is_backed_up: true }).await?;
        reply(Ok(pb::Purged { project: Some(project), backup }))
    }

    async fn back_up(&self, request: Request<pb::BackUpRequest>) -> Reply<Self::BackUpStream> {
        let ((sender, stream), api) = (self.open_stream()?, self.clone());
        tokio::spawn(async move {
            let backing_up = async {
                if !request.get_ref().download {
                    return Ok(pb::FilePart {
                        path: Some(api.keep_backup("backup").await?),
                        is_last: true,
                        bytes: Vec::new(),
                    });
                }
                let data_dir = api.data_dir.clone();
                // Not in the home, whose disk may be the reason for the backup.
                let copy = move || {
                    anyhow::Ok(
                        files::copy(&files::open_read_only(&data_dir.database())?, &data_dir, &std::env::temp_dir())?
                            .into_file(),
                    )
                };
                send_file(off_thread(move || copy().map_err(backup_failed)).await?, &sender).await
            };
            sender.finish_with(backing_up).await
        });
        reply(Ok(stream))
    }

    async fn export(&self, request: Request<pb::ExportRequest>) -> Reply<Self::ExportStream> {
        let ((context, _), (sender, stream), api) = (self.arrive(request).await?, self.open_stream()?, self.clone());
        tokio::spawn(async move {
            sender.finish_with(async { send_file(api.spool_export(&context).await?, &sender).await }).await
        });
        reply(Ok(stream))
    }

    async fn import(&self, request: Request<pb::ImportRequest>) -> Reply<Self::ImportStream> {
        let ((context, request), (sender, stream), api) =
            (self.arrive(request).await?, self.open_stream()?, self.clone());
        tokio::spawn(async move {
            let counts = |report: &pb::ImportReport| {
                let pb::ImportReport { tasks, messages, handoffs, events, .. } = *report;
                sender.offer(pb::ImportReport { tasks, messages, handoffs, events, ..Default::default() })
            };
            sender.finish_with(api.import_from(context, request, counts)).await
        });
        reply(Ok(stream))
    }
}

impl Api {
    async fn keep_backup(&self, kind: &str) -> Result<String> {
        let (data_dir, name) = (self.data_dir.clone(), files::dated_name(kind, unix_ms()));
        let back_up = move || files::back_up(&files::open_read_only(&data_dir.database())?, &data_dir, &name);
        Ok(off_thread(move || back_up().map_err(backup_failed)).await?.display().to_string())
    }

    /// Through a file, so that a slow reader holds no snapshot open.
    async fn spool_export(&self, context: &RequestContext) -> Result<File> {
        let project = self.engine.submit(Describe(context.project_or(None)?)).await?;
        let cannot = |error| Failure::io("cannot spool the export", error);
        let mut out = BufWriter::new(tempfile::tempfile().map_err(cannot)?);
        export::line(&mut out, "project", project)?;
        let peers = self.all_in_view(context, |view, page| view.peers(page, false)).await?;
        peers.into_iter().try_for_each(|peer| export::line(&mut out, "peer", peer))?;
        let locks = self.all_in_view(context, |view, page| view.locks(page)).await?;
        locks
            .into_iter()
            .filter(|lock| lock.kind == "lock")
            .try_for_each(|lock| export::line(&mut out, "lock", lock))?;
        export::write(&mut *self.readers.get().await?, context.project(), &mut out).await?;
        out.into_inner().map_err(|error| cannot(error.into_error()))
    }

    async fn all_in_view<L: HasRows<Row: Send + 'static> + 'static>(
        &self,
        context: &RequestContext,
        list: fn(&View, &pb::Page) -> L,
    ) -> Result<Vec<L::Row>> {
        let all = move |view: &View| {
            let (mut rows, mut after) = list(view, &pb::Page::default()).into_rows();
            while !after.is_empty() {
                let more;
                (more, after) = list(view, &pb::Page { limit: 0, after }).into_rows();
                rows.extend(more);
            }
            rows
        };
        self.engine.view(context.project(), all).await
    }
}

fn backup_failed(error: anyhow::Error) -> Failure {
    Failure::io("the backup failed", format!("{error:#}"))
}

/// Returns the last part, for the caller to send.
async fn send_file(mut file: File, sender: &StreamSender<pb::FilePart>) -> Result<pb::FilePart> {
    let cannot = |error| Failure::io("cannot read the copy", error);
    file.rewind().map_err(cannot)?;
    loop {
        let mut bytes = Vec::new();
        if (&mut file).take(PART_BYTES).read_to_end(&mut bytes).map_err(cannot)? < PART_BYTES as usize {
            return Ok(pb::FilePart { bytes, is_last: true, path: None });
        }
        sender.send(Ok(pb::FilePart { bytes, is_last: false, path: None })).await;
    }
}
