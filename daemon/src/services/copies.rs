//! Makes backups and exports, and streams them to the caller.

use std::{
    fs::File,
    io::{BufWriter, Read, Seek},
};

use hcc_proto::{Failure, HasRows, Result, pb};

use crate::{
    engine::state::{describe, view::View},
    host::clock::wall_time,
    services::{Daemon, off_thread, requests::RequestContext, streams::StreamSender},
    store::{maintenance::files, read::export, readers::open_read_only},
};

const PART_BYTES: u64 = 256 << 10;

/// Streams a verified copy of the database, except for the last part, which it returns for the caller to send.
pub async fn download_backup(daemon: &Daemon, sender: &StreamSender<pb::FilePart>) -> Result<pb::FilePart> {
    let data_dir = daemon.data_dir.clone();
    // The copy goes to the temporary folder, because the data folder's disk may be full.
    let copy = move || {
        anyhow::Ok(files::copy(&open_read_only(&data_dir.database())?, &data_dir, &std::env::temp_dir())?.into_file())
    };
    send_file(off_thread(move || copy().map_err(backup_failed)).await?, sender).await
}

/// Writes a backup into the folder `backups`, and returns its path.
pub async fn keep_backup(daemon: &Daemon, kind: &str) -> Result<String> {
    let (data_dir, name) = (daemon.data_dir.clone(), files::dated_name(kind, wall_time()));
    let back_up = move || files::back_up(&open_read_only(&data_dir.database())?, &data_dir, &name);
    Ok(off_thread(move || back_up().map_err(backup_failed)).await?.display().to_string())
}

/// Writes the project's export to a temporary file, so that a slow client holds no database snapshot open.
pub async fn spool_export(daemon: &Daemon, context: &RequestContext) -> Result<File> {
    let project = describe::named_project(&daemon.engine.snapshot(), &context.project_or(None)?)?;
    let cannot = |error| Failure::io("cannot spool the export", error);
    let mut out = BufWriter::new(tempfile::tempfile().map_err(cannot)?);
    export::line(&mut out, "project", project)?;
    let peers = all_in_view(daemon, context, |view, page| describe::peers(view, &Default::default(), page)).await?;
    peers.into_iter().try_for_each(|peer| export::line(&mut out, "peer", peer))?;
    let locks = all_in_view(daemon, context, |view, page| describe::locks(view, &Default::default(), page)).await?;
    locks.into_iter().filter(|lock| lock.kind == "lock").try_for_each(|lock| export::line(&mut out, "lock", lock))?;
    export::write(&daemon.readers, context.project(), &mut out).await?;
    out.into_inner().map_err(|error| cannot(error.into_error()))
}

/// Collects every page of a list from one view of the engine's state.
async fn all_in_view<L: HasRows<Row: Send + 'static> + 'static>(
    daemon: &Daemon,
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
    daemon.engine.view(context.project(), all).await
}

fn backup_failed(error: anyhow::Error) -> Failure {
    Failure::io("the backup failed", format!("{error:#}"))
}

/// Streams a file, except for the last part, which it returns for the caller to send.
pub async fn send_file(mut file: File, sender: &StreamSender<pb::FilePart>) -> Result<pb::FilePart> {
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
