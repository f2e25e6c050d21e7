//! Translates a remote caller's paths, or the project that a call names, into directories of this host.

use std::path::{Path, PathBuf};

use hcc_platform::locate;
use hcc_proto::{Code, Result, limits, pb};

use crate::{
    domain::origin,
    host::tree::ProjectLocation,
    services::{Daemon, off_thread},
};

/// The caller's working tree, and its counterpart here.
#[derive(Clone, Debug)]
pub struct Mapping {
    theirs: PathBuf,
    ours: PathBuf,
}

impl Mapping {
    /// Translates one of the caller's paths. Returns `None` for an absolute path outside the caller's tree.
    pub fn path(&self, spelled: &str) -> Option<String> {
        if !Path::new(spelled).is_absolute() {
            return Some(spelled.into());
        }
        let below = locate::tidy(spelled.as_ref()).strip_prefix(&self.theirs).ok()?.to_owned();
        Some(self.ours.join(below).display().to_string())
    }

    /// Whether the caller's tree has the same path here, so that it is taken to be the same folder.
    pub fn is_same_folder(&self) -> bool {
        self.theirs == self.ours
    }

    /// Translates the paths of a tool call, and leaves out those that have no counterpart here.
    pub fn localize_tool(&self, tool: &mut pb::ToolCall) {
        tool.files.retain_mut(|file| self.path(&file.path).map(|path| file.path = path).is_some());
        tool.reads = mapped(Some(self), std::mem::take(&mut tool.reads));
        // git can only be asked about directories that have the same path on this host.
        tool.git.retain(|git| self.path(&git.dir).as_ref() == Some(&git.dir));
        tool.dirs.retain(|dir| self.path(dir).as_ref() == Some(dir));
    }
}

/// Translates `paths` if there is a mapping, and leaves out those that have no counterpart here.
pub fn mapped(mapping: Option<&Mapping>, paths: Vec<String>) -> Vec<String> {
    match mapping {
        Some(mapping) => paths.iter().filter_map(|path| mapping.path(path)).collect(),
        None => paths,
    }
}

/// The result of [`localize`].
pub struct Localized {
    /// Set for a remote caller that has a project here.
    pub mapping: Option<Mapping>,
    /// Set if the call names a project none of whose folders exist. Its root is empty if it has no root at all.
    pub without_folder: Option<ProjectLocation>,
}

/// Fails for the empty root of a project that has none on this host.
pub fn check_has_root(root: &Path) -> Result<()> {
    let why = "that project has no root on the daemon's host; run `hccctl project link` in a folder there";
    if root.as_os_str().is_empty() { Err(Code::BadState.because(why)) } else { Ok(()) }
}

/// Finds a project by name, at the first of its roots that exists. The flag says whether any does.
async fn named_place(daemon: &Daemon, name: &str) -> Result<(ProjectLocation, bool)> {
    let state = daemon.engine.snapshot();
    let project = state.project_named(name)?;
    off_thread(move || {
        let existing = state.roots_of(project).find(|root| root.is_dir());
        let root = existing.or(state.roots_of(project).next()).cloned().unwrap_or_default();
        Ok((ProjectLocation { project, tree: root.clone(), root }, existing.is_some()))
    })
    .await
}

/// Rewrites `call` so that it names directories of this host.
pub async fn localize(daemon: &Daemon, call: &mut pb::Call, is_remote: bool) -> Result<Localized> {
    let (named_root, without_folder) = match call.project.take() {
        Some(name) => {
            let (place, exists) = named_place(daemon, &name).await?;
            (Some(place.root.display().to_string()), Some(place).filter(|_| !exists))
        }
        None => (None, None),
    };
    if !is_remote {
        call.root = named_root.or(call.root.take());
        return Ok(Localized { mapping: None, without_folder });
    }
    let (roots, pb::Checkout { tree, origin, is_git }) =
        (daemon.engine.roots(), call.checkout.take().unwrap_or_default());
    [&tree, &origin, &call.cwd].iter().try_for_each(|text| limits::PATH.check("path", text.len()))?;
    let stands_in = locate::tidy(call.root.as_ref().filter(|_| tree.is_empty()).unwrap_or(&call.cwd).as_ref());
    let by_origin = || {
        let id = origin::project_id(&origin, "")?;
        roots.iter().find(|(_, project)| **project == id).map(|(root, _)| root.clone())
    };
    let mapping = match named_root.as_ref().map(PathBuf::from).or_else(by_origin) {
        Some(root) if is_git => {
            let ancestry = off_thread(move || Ok(locate::Ancestry::of(&root))).await?;
            Some(Mapping { theirs: tree.into(), ours: ancestry.default_root().tree.clone() })
        }
        Some(ours) => Some(Mapping { theirs: if tree.is_empty() { ours.clone() } else { tree.into() }, ours }),
        // Fall back to a root with the same path here, as when a container mounts a folder under its own path.
        None => (stands_in.ancestors().take_while(|dir| dir.starts_with(&tree)).find(|dir| roots.contains_key(*dir)))
            .map(|root| Mapping { theirs: root.into(), ours: root.into() }),
    };
    if let Some(mapping) = &mapping {
        call.cwd = mapping.path(&stands_in.to_string_lossy()).unwrap_or_else(|| mapping.ours.display().to_string());
    }
    (call.root, call.env_root, call.never_register) = (named_root, None, true);
    Ok(Localized { mapping, without_folder })
}

/// Like [`localize`], for a hook. It fails for a project that has no root, where the hook's paths mean nothing.
pub async fn localize_hook(daemon: &Daemon, call: &mut pb::Call, is_remote: bool) -> Result<Option<Mapping>> {
    let Localized { mapping, without_folder } = localize(daemon, call, is_remote).await?;
    without_folder.iter().try_for_each(|place| check_has_root(&place.root))?;
    Ok(mapping)
}
