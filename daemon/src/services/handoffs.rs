//! Creates handoffs, with their default list of files, and passes the sender's uncommitted work on.

use hcc_proto::{Result, limits, pb};

use crate::{
    domain::{ids::PeerId, mail::EVERYONE, time::WallTime},
    engine::commands::mail::handoff_bytes,
    host::repository::Repository,
    services::{
        Daemon,
        changes::{Requester, handover},
        requests::RequestContext,
    },
};

pub async fn create(
    daemon: &Daemon,
    context: RequestContext,
    mut request: pb::CreateHandoffRequest,
) -> Result<pb::Handoff> {
    if request.changed_files_from_git && !context.is_remote {
        request.changed_files = default_files(daemon, &context).await?;
        fit_default_files(&mut request);
    }
    let handoff = daemon.engine.command(context.caller.clone(), request).await?;
    let heir = handoff.to_peer.as_deref().filter(|to| *to != EVERYONE).map(PeerId::from_address);
    if let Some(heir) = heir.filter(PeerId::is_local) {
        handover::pass_on(daemon, &context, Some(PeerId::from_address(&handoff.from_peer)), None, heir).await;
    }
    Ok(handoff)
}

/// Returns the files that the sender has changed. For a sender that has no hooks, they are git's changed files.
async fn default_files(daemon: &Daemon, context: &RequestContext) -> Result<Vec<String>> {
    let sender = Requester::of(daemon, context, "handoff")?;
    if sender.agent.is_some() && daemon.record.settings.enabled {
        // An earlier peer may have had the same name.
        let state = daemon.engine.snapshot();
        let since =
            state.project(context.project())?.roster.get(&sender.peer).map_or(WallTime::EPOCH, |it| it.created_at);
        return handover::files_changed_by(daemon, context, &sender.peer, since).await;
    }
    if !context.ancestry.in_git {
        return Ok(Vec::new());
    }
    // A folder that git does not take for a repository has no changed files.
    let Ok(repository) = Repository::open(&context.tree().await?).await else { return Ok(Vec::new()) };
    Ok(repository.status(None).await?.iter().map(|path| path.to_string_lossy().into()).collect())
}

/// Cuts a list of files that hcc has filled in, so that the handoff is within its limit. The summary then says so.
fn fit_default_files(handoff: &mut pb::CreateHandoffRequest) {
    let remark = |count: usize| format!("\n({count} more changed files are not listed.)");
    let (mut bytes, all) = (handoff_bytes(handoff), handoff.changed_files.len());
    if bytes <= limits::BODY.bytes || handoff.summary.trim().is_empty() {
        return;
    }
    while bytes + remark(all).len() > limits::BODY.bytes
        && let Some(last) = handoff.changed_files.pop()
    {
        bytes -= last.len() + 1;
    }
    handoff.summary += &remark(all - handoff.changed_files.len());
}
