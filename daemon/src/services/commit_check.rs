//! Checks the files of a commit against locks, for the pre-commit hook and for `hccctl commit`.

use std::{path::PathBuf, time::Duration};

use hcc_proto::{Code, Result};
use tokio::time::timeout;

use crate::{
    domain::{
        edits,
        edits::Edit,
        ids::PeerId,
        peers::{identity, identity::IdentityHints},
    },
    engine::handle::EngineHandle,
    render::context::LISTED,
};

/// How long the check waits for the engine.
const ENGINE_TIMEOUT: Duration = Duration::from_millis(300);

/// Fails if another peer's lock covers one of the files of a commit. Each file comes with its project's root. The locks
/// of the peers in `exempt` do not count, nor do edit claims.
pub async fn check_locks(
    engine: &EngineHandle,
    hints: &IdentityHints,
    files: &[(PathBuf, Edit)],
    exempt: &[PeerId],
) -> Result<()> {
    let locked = || -> Vec<_> {
        let (state, now) = (engine.snapshot(), engine.now());
        let holder = |(root, edit): &(PathBuf, Edit)| {
            let project = state.project_at(root)?;
            let me = identity::identify(&project.roster, hints, now.wall).id;
            let owner = &edits::blocking_lock(&project.locks, &me, &edit.file)?.terms.owner;
            (!exempt.contains(owner)).then(|| (edit.file.text.clone(), owner.to_string()))
        };
        files.iter().filter_map(holder).collect()
    };
    if locked().is_empty() {
        return Ok(());
    }
    // The engine gets a moment to deal with exits and expiries.
    let _ = timeout(ENGINE_TIMEOUT, engine.read(|_| Ok(()))).await;
    let held = locked();
    let Some((resource, owner)) = held.first().cloned() else { return Ok(()) };
    let listed: Vec<_> = held.iter().take(LISTED).map(|(file, owner)| format!("{file} is locked by {owner}")).collect();
    let more = if held.len() > LISTED { format!(", and {} more", held.len() - LISTED) } else { String::new() };
    Err(Code::LockHeld.because(listed.join(", ") + &more).with("resource", resource).with("owner", owner))
}
