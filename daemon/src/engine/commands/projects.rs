//! The registry of projects and their roots.

use std::path::{Path, PathBuf};

use hcc_proto::{Code, Result, pb};
use serde_json::json;
use uuid::Uuid;

use crate::{
    engine::{core::Core, job::Work, views::paged},
    store::projects::Root,
};

/// An unchanged binding is written again no more often than this.
const SEEN_EVERY_MS: i64 = 60_000;

pub struct Register {
    pub root: PathBuf,
    /// The id that its origin gives it.
    pub id_by_origin: Option<Uuid>,
    /// That project's roots that are gone from the disk. If all are, the repository was moved here.
    pub missing_roots: Vec<PathBuf>,
}

impl Work for Register {
    type Reply = pb::Project;

    async fn run(&self, core: &mut Core) -> Result<pb::Project> {
        let has_a_root = |id: &Uuid| {
            core.live.roots.iter().any(|(path, root)| root.project == *id && !self.missing_roots.contains(path))
        };
        let id = match core.live.roots.get(&self.root) {
            Some(root) => root.project,
            // A second clone on this host has other files, so it is another project.
            None => self.id_by_origin.filter(|id| !has_a_root(id)).unwrap_or_else(Uuid::new_v4),
        };
        core.add_project_if_new(id, &self.root.file_name().unwrap_or(self.root.as_os_str()).to_string_lossy());
        core.bind_root(&self.root, id).await
    }
}

pub struct Link {
    pub root: PathBuf,
    /// An id or a name.
    pub project: String,
}

impl Work for Link {
    type Reply = pb::Project;

    async fn run(&self, core: &mut Core) -> Result<pb::Project> {
        core.bind_root(&self.root, core.project_named(&self.project)?).await
    }
}

pub struct Forget(pub PathBuf);

impl Work for Forget {
    type Reply = pb::Project;

    async fn run(&self, core: &mut Core) -> Result<pb::Project> {
        let Self(path) = self;
        let root = core.live.roots.remove(path).ok_or_else(|| {
            Code::NotFound.because(format!("{} is not a project root; see `hccctl project list`", path.display()))
        })?;
        core.node.store.delete_root(path);
        core.node.batch.roots = true;
        core.turn(root.project)?.record("project.forgotten", None, json!({"root": path}));
        Ok(core.describe(root.project, Some(path)))
    }
}

/// An id or a name.
pub struct Describe(pub String);

impl Work for Describe {
    type Reply = pb::Project;
    const READ_ONLY: bool = true;

    async fn run(&self, core: &mut Core) -> Result<pb::Project> {
        Ok(core.describe(core.project_named(&self.0)?, None))
    }
}

pub struct List(pub pb::Page);

impl Work for List {
    type Reply = pb::ProjectList;
    const READ_ONLY: bool = true;

    async fn run(&self, core: &mut Core) -> Result<pb::ProjectList> {
        let known = core.live.projects.values().filter(|project| !project.id.is_nil());
        let mut keyed: Vec<_> =
            known.map(|project| (format!("{}\t{}", project.name, project.id), project.id)).collect();
        keyed.sort();
        let later = keyed.into_iter().filter(|(key, _)| *key > self.0.after);
        Ok(paged(later.map(|(key, id)| (core.describe(id, None), key)), &self.0))
    }
}

impl Core {
    /// By its id or its name.
    pub(super) fn project_named(&self, wanted: &str) -> Result<Uuid> {
        let known = self.live.projects.values().filter(|project| !project.id.is_nil());
        let named = known.filter(|project| project.name == wanted || wanted.parse() == Ok(project.id));
        match named.map(|project| project.id).collect::<Vec<_>>()[..] {
            [id] => Ok(id),
            [] => Err(Code::NotFound.because(format!("there is no project {wanted:?}; see `hccctl project list`"))),
            _ => Err(Code::BadArgs
                .because(format!("several projects are named {wanted:?}; use an id from `hccctl project list`"))),
        }
    }

    pub(super) fn add_project_if_new(&mut self, id: Uuid, name: &str) {
        if !self.live.projects.contains_key(&id) {
            self.node.store.put_project(id, name, self.node.now.wall_ms);
            self.live.project(id).name = name.into();
        }
    }

    async fn bind_root(&mut self, path: &Path, project: Uuid) -> Result<pb::Project> {
        let (now_ms, old) = (self.node.now.wall_ms, self.live.roots.get(path).copied());
        let changed = old.is_none_or(|old| old.project != project);
        if changed || old.is_some_and(|old| (now_ms - old.last_seen_ms).abs() >= SEEN_EVERY_MS) {
            let root = Root { project, last_seen_ms: now_ms };
            self.live.roots.insert(path.into(), root);
            self.node.store.put_root(path, root);
        }
        // Also when nothing changed, so that `up` mends a list of roots that was lost.
        self.node.batch.roots = true;
        if changed {
            self.turn(project)?.record("project.registered", None, json!({"root": path}));
            self.share_what_both_have_registered().await?;
        }
        Ok(self.describe(project, Some(path)))
    }

    pub(super) fn describe(&self, id: Uuid, asked_root: Option<&Path>) -> pb::Project {
        let roots: Vec<_> = self.live.roots.iter().filter(|(_, root)| root.project == id).collect();
        pb::Project {
            id: id.to_string(),
            name: self.live.projects[&id].name.clone(),
            shared: self.live.projects[&id].shared && self.node.partner.pairing.role().is_some(),
            root: asked_root.or(roots.first().map(|(path, _)| path.as_path())).map(|path| path.display().to_string()),
            roots: roots.iter().map(|(path, _)| path.display().to_string()).collect(),
            last_seen_at: roots.iter().map(|(_, root)| root.last_seen_ms / 1000).max(),
            ..pb::Project::default()
        }
    }
}
