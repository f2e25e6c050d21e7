//! Finds out, by asking git, whether a git command would destroy another peer's uncommitted work.

use std::{collections::HashSet, path::Path};

use hcc_platform::locate;
use hcc_proto::{Failure, Result, limits, pb};

use crate::{
    engine::commands::hooks::HookReport,
    host::git,
    services::{Daemon, guard, guard::Loss, off_thread},
};

/// Up to this many files are passed to git by name. In a large repository that is much faster than a full status.
const ASKED_BY_NAME: usize = 200;

/// Returns the first loss of other peers' work that one of the git commands in `discards` would cause.
pub async fn loss(daemon: &Daemon, report: &HookReport, discards: Vec<pb::Discard>) -> Result<Option<Loss>> {
    limits::check_items("git commands", discards.len())?;
    for mut discard in discards {
        let dir = discard.dir.clone();
        let top = off_thread(move || Ok(locate::git_top(&locate::resolve(dir.as_ref())).map(Path::to_owned)));
        let Some(top) = top.await? else { continue };
        let mut files = guard::others_edits(&daemon.engine, report, &top).await;
        if files.is_empty() {
            continue;
        }
        let dir = Path::new(&discard.dir);
        let names_a_branch = async |name: &String| {
            Ok::<_, Failure>(git::names_a_commit(dir, name).await? || !git::tracks_any(dir, &discard.pathspecs).await?)
        };
        if let ([name], true) = (&discard.pathspecs[..], discard.may_be_branch)
            && names_a_branch(name).await?
        {
            (discard.pathspecs, discard.untracked) = (Vec::new(), true);
        }
        if discard.pathspecs.is_empty() && files.len() <= ASKED_BY_NAME {
            discard.pathspecs = files.iter().map(|(file, _)| format!(":(top,literal){file}")).collect();
        }
        let changes = git::changes(dir, &discard.pathspecs).await?.into_iter();
        let hit = changes.filter(|change| if change.tracked { discard.tracked } else { discard.untracked });
        let hit: HashSet<_> = hit.map(|change| change.path).collect();
        files.retain(|(file, _)| hit.contains(file));
        if let Some(since) = files.iter().map(|(_, editor)| editor.edited_at.seconds()).min() {
            // If a file was committed after the peer's edit, its uncommitted changes are somebody else's.
            let committed = git::commit_times(dir, since, &discard.pathspecs).await?;
            files.retain(|(file, editor)| committed.get(file).is_none_or(|time| *time <= editor.edited_at.seconds()));
        }
        if !files.is_empty() {
            return Ok(Some(Loss { command: discard.command, files }));
        }
    }
    Ok(None)
}
