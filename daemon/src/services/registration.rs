//! Registers directories as projects.

use std::path::Path;

use hcc_platform::locate::{Ancestry, Candidate};
use hcc_proto::{Code, Result, pb};

use crate::{
    domain::{input, origin},
    engine::commands::projects::Register,
    host::{git, tree::ProjectLocation},
    services::{Daemon, off_thread, remote_paths, requests::RequestContext},
};

/// Registers the caller's directory if it is not a project yet.
pub async fn register_on_first_write(daemon: &Daemon, context: &mut RequestContext) -> Result<()> {
    if !context.caller.place.is_registered() {
        if context.never_register {
            return Err(context.not_a_project());
        }
        context.caller.place.project = input::id("project id", &register_by_default(daemon, context).await?.id)?;
    }
    Ok(())
}

/// Registers the caller's default root: its git top level, or else its directory.
pub async fn register_by_default(daemon: &Daemon, context: &RequestContext) -> Result<pb::Project> {
    let ProjectLocation { root, tree, .. } = context.caller.place.clone();
    context.check_not_too_wide()?;
    register(daemon, &context.ancestry, Candidate { root, tree }, false).await
}

/// Registers `at` as a root. Unless `separate` is set, clones with the same git origin share one project.
pub async fn register(daemon: &Daemon, ancestry: &Ancestry, at: Candidate, separate: bool) -> Result<pb::Project> {
    check_root(&at.root)?;
    let mut id_by_origin = None;
    if ancestry.in_git && !separate && !daemon.engine.roots().contains_key(&at.root) {
        let top = &ancestry.default_root().tree;
        let below = at.tree.strip_prefix(top).unwrap_or(&at.tree).to_string_lossy();
        id_by_origin = git::origin_url(top).await.and_then(|url| origin::project_id(&url, &below));
    }
    let roots = daemon.engine.roots();
    let missing_roots = off_thread(move || {
        Ok(roots
            .iter()
            .filter(|(path, id)| Some(**id) == id_by_origin && !path.exists())
            .map(|(path, _)| path.clone())
            .collect())
    });
    daemon.engine.submit(Register { root: at.root, id_by_origin, missing_roots: missing_roots.await? }).await
}

/// Fails for a root that is empty or not valid UTF-8.
pub fn check_root(root: &Path) -> Result<()> {
    remote_paths::check_has_root(root)?;
    root.to_str().map(drop).ok_or_else(|| Code::BadArgs.because(format!("{} is not valid UTF-8", root.display())))
}
