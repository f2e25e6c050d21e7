//! Calls whose paths are not this host's, or that name their project. They are put in this host's terms first.

use std::path::{Path, PathBuf};

use hcc_platform::locate;
use hcc_proto::{Code, Result, limits, pb};

use crate::{
    domain::origin,
    engine::projects::Describe,
    services::{Daemon, off_thread},
};

/// The caller's working tree, and its counterpart here.
#[derive(Clone, Debug)]
pub struct Mapping {
    theirs: PathBuf,
    ours: PathBuf,
}

impl Mapping {
    /// `None` for an absolute path outside the caller's tree.
    pub fn path(&self, spelled: &str) -> Option<String> {
        if !Path::new(spelled).is_absolute() {
            return Some(spelled.into());
        }
        let below = locate::tidy(spelled.as_ref()).strip_prefix(&self.theirs).ok()?.to_owned();
        Some(self.ours.join(below).display().to_string())
    }
}

/// The paths that mean something here.
pub fn mapped(mapping: Option<&Mapping>, paths: Vec<String>) -> Vec<String> {
    match mapping {
        Some(mapping) => paths.iter().filter_map(|path| mapping.path(path)).collect(),
        None => paths,
    }
}

/// Afterwards `call` names directories of this host. A remote caller with no project here gets no mapping.
pub async fn localize(daemon: &Daemon, call: &mut pb::Call, is_remote: bool) -> Result<Option<Mapping>> {
    let named_root = match call.project.take() {
        Some(name) => {
            let root = daemon.engine.submit(Describe(name.clone())).await?.root;
            let why = format!("{name} has no root on the daemon's host; run `hccctl project link` in a folder there");
            Some(root.ok_or_else(|| Code::BadState.because(why))?)
        }
        None => None,
    };
    if !is_remote {
        call.root = named_root.or(call.root.take());
        return Ok(None);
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
        // As a folder is that a container mounts under its own path. Another clone there would have its origin.
        None => (stands_in.ancestors().take_while(|dir| dir.starts_with(&tree)).find(|dir| roots.contains_key(*dir)))
            .map(|root| Mapping { theirs: root.into(), ours: root.into() }),
    };
    if let Some(mapping) = &mapping {
        call.cwd = mapping.path(&stands_in.to_string_lossy()).unwrap_or_else(|| mapping.ours.display().to_string());
    }
    (call.root, call.env_root, call.never_register) = (named_root, None, true);
    Ok(mapping)
}
