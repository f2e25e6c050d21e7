//! Registers, links and forgets the root directories of projects.

use std::path::{Path, PathBuf};

use hcc_proto::{Code, Result, pb};
use serde_json::json;
use uuid::Uuid;

use crate::{
    domain::ids::ProjectId,
    engine::{
        commands::{Work, cluster::membership, pairing},
        state::describe,
        transaction::Transaction,
    },
};

/// Registering a known root updates its last-seen time at most this often.
const SEEN_EVERY_MS: i64 = 60_000;

/// Registers a directory as a project's root, and creates the project if it is new.
pub struct Register {
    pub root: PathBuf,
    /// The project id that is derived from the repository's origin.
    pub id_by_origin: Option<ProjectId>,
    /// The roots of that project which are gone from the disk. If all its roots are gone, the repository has moved
    /// here.
    pub missing_roots: Vec<PathBuf>,
}

impl Work for Register {
    type Reply = pb::Project;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Project> {
        let state = tx.state();
        // A second clone on this host has other files, so it is another project.
        let is_free = |id: &ProjectId| state.roots_of(*id).all(|root| self.missing_roots.contains(root));
        let known = state.roots.get(&self.root).copied().or(self.id_by_origin.filter(is_free));
        let id = known.unwrap_or_else(|| Uuid::new_v4().into());
        tx.add_project_if_new(id, &self.root.file_name().unwrap_or(self.root.as_os_str()).to_string_lossy());
        bind_root(tx, &self.root, id)
    }
}

/// Makes a directory a root of an existing project.
pub struct LinkRoot {
    pub root: PathBuf,
    /// The project's id or name.
    pub project: String,
}

impl Work for LinkRoot {
    type Reply = pb::Project;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Project> {
        membership::add_offered_project(tx, &self.project);
        bind_root(tx, &self.root, tx.state().project_named(&self.project)?)
    }
}

/// Unregisters a root. The project keeps its data.
pub struct ForgetRoot(pub PathBuf);

impl Work for ForgetRoot {
    type Reply = pb::Project;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Project> {
        let Self(path) = self;
        let project = *tx.state().roots.get(path).ok_or_else(|| {
            Code::NotFound.because(format!("{} is not a project root; see `hccctl project list`", path.display()))
        })?;
        tx.delete_root(path);
        tx.project(project)?.record("project.forgotten", None, json!({"root": path}));
        Ok(describe::project(tx.state(), tx.state().project(project)?, Some(path)))
    }
}

fn bind_root(tx: &mut Transaction, path: &Path, project: ProjectId) -> Result<pb::Project> {
    let is_new = tx.state().roots.get(path) != Some(&project);
    let seen_at = tx.state().roots_seen_at.get(path);
    if is_new || seen_at.is_some_and(|seen_at| (tx.now().wall - *seen_at).abs() >= SEEN_EVERY_MS) {
        tx.put_root(path, project);
    }
    // The roots are published even if nothing changed, so that `up` restores a list that was lost.
    tx.publish_roots();
    if is_new {
        tx.project(project)?.record("project.registered", None, json!({"root": path}));
        pairing::share_what_both_have_registered(tx)?;
        membership::join_registered_projects(tx)?;
    }
    Ok(describe::project(tx.state(), tx.state().project(project)?, Some(path)))
}
