//! `backup` and `export`: copy the whole database, or print one project as JSON lines.

use std::{
    io::{ErrorKind, Write},
    path::PathBuf,
};

use hcc_platform::durable;
use hcc_proto::{Code, Failure, Result, pb};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::{ops::client::Client, output, output::Output, progress::show_progress};

#[derive(clap::Args)]
pub struct Backup {
    /// A file that does not exist yet [default: a new one in the daemon's folder `backups`]
    file: Option<PathBuf>,
}

impl Backup {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        show_progress("copying and verifying");
        let path = match self.file {
            Some(file) => download(client, file).await?,
            None => client.follow(pb::BackUpRequest { download: false }, |part| Ok(part.path)).await?,
        };
        Ok(Output::new(
            json!({"path": path}),
            format!("{path} is a verified copy of every project; `hccd restore` takes it"),
        ))
    }
}

/// Streams a backup into `file`, which appears only once it is complete. Returns its absolute path.
async fn download(client: &mut Client, file: PathBuf) -> Result<String> {
    let cannot = |error: std::io::Error| Failure::io(format!("cannot write {}", file.display()), error);
    if file.symlink_metadata().is_ok() {
        return Err(Code::BadState.because(format!("{} exists; a backup never overwrites", file.display())));
    }
    let path = std::path::absolute(&file).map_err(cannot)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(cannot)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(cannot)?;
    let stopped =
        || Code::BadState.because(format!("the backup was interrupted, and {} was not written", file.display()));
    // Only the kind of an error is reported, since its text names the temporary file and not the user's.
    let copy = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path));
    let mut copy = copy.map_err(|error| match error.kind() {
        ErrorKind::NotFound => cannot(std::io::Error::other("its folder does not exist")),
        kind => cannot(kind.into()),
    })?;
    let write = |part: pb::FilePart| copy.write_all(&part.bytes).map(|()| part.is_last.then_some(())).map_err(cannot);
    tokio::select! {
        written = client.follow(pb::BackUpRequest { download: true }, write) => written?,
        // Returning deletes the partial copy, which has the node's keys in it.
        _ = interrupt.recv() => return Err(stopped()),
        _ = terminate.recv() => return Err(stopped()),
    }
    durable::sync(copy.as_file()).map_err(cannot)?;
    copy.persist_noclobber(&path).map_err(|failed| cannot(failed.error))?;
    durable::sync_parent(&path).map_err(cannot)?;
    Ok(path.display().to_string())
}

/// Prints the project as it streams in, in whole lines so that no character is split.
pub async fn export(client: &mut Client) -> Result<Output> {
    let mut unprinted = Vec::new();
    let print = |part: pb::FilePart| {
        unprinted.extend(part.bytes);
        let whole = unprinted.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let lines = Vec::from_iter(unprinted.drain(..whole));
        let is_read = output::write(&output::escape_controls(&String::from_utf8_lossy(&lines)))?;
        Ok((part.is_last || !is_read).then_some(Output::Exit(0)))
    };
    client.follow(client.addressed(pb::ExportRequest::default())?, print).await
}
