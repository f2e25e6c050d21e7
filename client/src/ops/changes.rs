//! Listing the recorded changes to files.

use std::path::PathBuf;

use hcc_platform::locate;
use hcc_proto::{Result, pb};

use crate::{caller, ops::client::Client, output::Output, text::changes::change_table};

/// How many changes a list shows by default.
pub const LISTED: usize = 30;

/// Returns the folders that the caller stands in, up to the top of its repository, worktree or submodule.
pub fn here(client: &Client) -> Result<Vec<PathBuf>> {
    let call = caller::call(client.root.as_deref(), None, None)?;
    let dir = locate::resolve(call.root.unwrap_or(call.cwd).as_ref());
    let top = dir.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or("/".as_ref());
    Ok(dir.ancestors().take_while(|dir| dir.starts_with(top)).map(PathBuf::from).collect())
}

/// Lists changes. Their shell lines may hold secrets, and are left out unless `with_commands`.
pub async fn list(
    client: &mut Client,
    request: pb::ListChangesRequest,
    limit: usize,
    with_commands: bool,
) -> Result<Output> {
    let mut changes = client.list(request, limit).await?;
    for change in changes.rows.iter_mut().filter(|_| !with_commands) {
        change.command = None;
    }
    Ok(changes.output(&changes.rows, change_table(&changes.rows, &here(client)?)))
}

/// Fetches uncommitted work as a patch. Also returns the files that are too large to be in it.
pub async fn diff(client: &mut Client, request: pb::DiffWorkRequest) -> Result<(Vec<u8>, Vec<String>)> {
    let (mut patch, mut too_large) = (Vec::new(), Vec::new());
    let take = |part: pb::PatchPart| {
        patch.extend(part.patch);
        too_large.extend(part.too_large);
        Ok(part.is_last.then_some(()))
    };
    client.follow(request, take).await?;
    Ok((patch, too_large))
}
