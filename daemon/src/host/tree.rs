//! Resolves the paths that callers give to a project and a resource in it.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use hcc_platform::{
    locate,
    locate::{Ancestry, Answers, Survey},
};
use hcc_proto::{Code, Result, limits};

use crate::domain::{
    edits::{Edit, Tool},
    ids::ProjectId,
    input,
    locks::resource::{Resource, ResourceKind, WILDCARDS, looks_like_a_file, looks_like_a_name},
};

/// The registered roots and their projects.
pub type Roots = BTreeMap<PathBuf, ProjectId>;

/// A project, as seen from one directory.
#[derive(Clone, Debug)]
pub struct ProjectLocation {
    /// The project's id, or [`ProjectId::NONE`] for a directory that belongs to no project.
    pub project: ProjectId,
    pub root: PathBuf,
    /// The root, or its counterpart in the linked worktree that the directory is in.
    pub tree: PathBuf,
}

impl ProjectLocation {
    /// Finds the project that `path` is in. The path's symlinks must be resolved already.
    pub fn of(roots: &Roots, path: &Path) -> Option<Self> {
        Self::within(roots, &Ancestry::of(path))
    }

    /// Finds the nearest registered root among a path's ancestors.
    pub fn within(roots: &Roots, ancestry: &Ancestry) -> Option<Self> {
        let found = ancestry.nearest(|root| roots.contains_key(root))?;
        Some(Self { project: roots[&found.root], root: found.root.clone(), tree: found.tree.clone() })
    }

    pub fn is_registered(&self) -> bool {
        self.project != ProjectId::NONE
    }
}

/// Returns the canonical form of `path`, or fails unless it is the absolute path of a directory.
pub fn existing_directory(what: &str, path: &Path) -> Result<PathBuf> {
    limits::PATH.check(what, path.as_os_str().len())?;
    let refused = |why: &dyn std::fmt::Display| Code::BadArgs.because(format!("the {what} {}: {why}", path.display()));
    if !path.is_absolute() {
        return Err(refused(&"not an absolute path"));
    }
    // The trailing slash makes a file an error.
    fs::canonicalize(path.join("")).map_err(|error| refused(&error))
}

/// Which paths count as part of the caller's project.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Only the paths that belong to the project itself.
    Project,
    /// Also the paths in a repository or project nested in it, which may have been made after a lock was taken there.
    Tree,
}

/// Resolves paths, and caches what it learns about their folders. Use one only briefly, since the cache is never
/// refreshed.
#[derive(Default)]
pub struct Finder {
    survey: Survey,
    folds_names: Answers<bool>,
}

impl Finder {
    /// Returns the project that writing to `path` changes, and the resolved path. A symlink that leads out of every
    /// project counts as the project's own file.
    fn find(&mut self, roots: &Roots, path: &Path) -> Option<(ProjectLocation, PathBuf)> {
        let resolved = self.survey.resolve(path);
        self.in_project(roots, resolved).or_else(|| {
            let path = locate::tidy(path);
            path.ancestors().skip(1).find_map(|above| {
                let own = self.survey.resolve(above).join(path.strip_prefix(above).ok()?);
                self.in_project(roots, own)
            })
        })
    }

    fn in_project(&mut self, roots: &Roots, path: PathBuf) -> Option<(ProjectLocation, PathBuf)> {
        Some((self.place(roots, &path)?, path))
    }

    /// Like [`ProjectLocation::of`], but uses the cache.
    pub fn place(&mut self, roots: &Roots, path: &Path) -> Option<ProjectLocation> {
        ProjectLocation::within(roots, &self.survey.ancestry(path))
    }

    /// Returns the resource for a resolved path in the project at `place`.
    pub fn relative(&mut self, place: &ProjectLocation, path: &Path, form: ResourceKind) -> Resource {
        let below = path.strip_prefix(&place.tree).unwrap_or(path);
        Resource::path(&below.to_string_lossy(), form, self.folds_names.about(&place.tree, folds_names))
    }

    /// Resolves the file that a tool edits. Returns `None` for a file outside every project.
    pub fn edit(&mut self, roots: &Roots, cwd: &Path, spelled: &str) -> Option<(ProjectLocation, Edit)> {
        let (place, path) = self.find(roots, &cwd.join(spelled))?;
        let edit = Edit {
            file: self.relative(&place, &path, ResourceKind::File),
            tree: place.tree.clone(),
            tool: Tool::Editor,
        };
        Some((place, edit))
    }

    /// Resolves an absolute path as `rm` does: a symlink at its end is the entry itself, and not what it leads to.
    pub fn entry(&mut self, roots: &Roots, path: &Path, form: ResourceKind) -> Option<(ProjectLocation, Resource)> {
        let folder = self.survey.resolve(path.parent()?);
        let path = folder.join(path.file_name()?);
        let place = self.place(roots, if form == ResourceKind::Directory { &path } else { &folder })?;
        let resource = self.relative(&place, &path, form);
        Some((place, resource))
    }

    /// Resolves the resource that `spelled` names, for a caller in the directory `from` of the project at `place`.
    pub fn resource(
        &mut self,
        roots: &Roots,
        place: &ProjectLocation,
        from: &Path,
        spelled: &str,
        reach: Reach,
    ) -> Result<Resource> {
        let trimmed = input::line("resource", spelled, limits::PATH)?;
        // Spaces around a name are a slip, unless a file has them.
        let spelled = if trimmed != spelled && from.join(spelled).is_file() { spelled } else { trimmed };
        if looks_like_a_name(spelled) {
            return Ok(Resource::name(spelled));
        }
        let (found, path) = match self.find(roots, &from.join(spelled)) {
            Some((found, path)) if found.project == place.project => (found, path),
            _ if reach == Reach::Tree && self.survey.resolve(&from.join(spelled)).starts_with(&place.tree) => {
                (place.clone(), self.survey.resolve(&from.join(spelled)))
            }
            other => {
                let whose = other
                    .map(|(other, _)| format!("; it belongs to the one at {}", other.root.display()))
                    .unwrap_or_default();
                return Err(Code::BadArgs
                    .because(format!("{spelled} is not in the project at {}{whose}", place.root.display())));
            }
        };
        let below = path.strip_prefix(&found.tree).unwrap_or(&path).to_string_lossy();
        limits::PATH.check("resource", below.len())?;
        let form = match fs::metadata(&path) {
            _ if below.contains(WILDCARDS) && spelled.contains(WILDCARDS) => ResourceKind::Glob,
            Ok(found) if found.is_dir() => ResourceKind::Directory,
            Ok(_) => ResourceKind::File,
            Err(_) if looks_like_a_file(&below) && !spelled.ends_with('/') => ResourceKind::File,
            Err(_) => ResourceKind::Directory,
        };
        Ok(self.relative(&found, &path, form))
    }
}

/// Whether the file system treats names that differ only in case or Unicode form as the same. To avoid writing, it
/// looks up an existing entry in another case.
fn folds_names(dir: &Path) -> bool {
    let identity = |name: &str| fs::symlink_metadata(dir.join(name)).ok().map(|entry| (entry.dev(), entry.ino()));
    let probe = |name: &str| {
        let (upper, lower) = (name.to_ascii_uppercase(), name.to_ascii_lowercase());
        let entry = identity(name).filter(|_| upper != lower)?;
        Some(identity(if name == upper { &lower } else { &upper }) == Some(entry))
    };
    let any_entry = || fs::read_dir(dir).ok()?.flatten().find_map(|entry| probe(entry.file_name().to_str()?));
    probe(".git").or_else(any_entry).unwrap_or(false)
}
