//! Finds the settings that keep a provider from running hcc's hooks.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::settings::Dialect;

/// A reason why the installed hooks will not run, and how to fix it.
pub struct Obstacle {
    pub problem: String,
    pub fix: String,
}

/// A provider's JSON settings files, the strongest first. One that is missing or broken is left out.
pub struct Layers(Vec<(PathBuf, Value)>);

impl Layers {
    pub fn read(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let parse = |path: &Path| Dialect::WithComments.parse(&std::fs::read_to_string(path).ok()?).ok();
        Self(paths.into_iter().filter_map(|path| parse(&path).map(|settings| (path, settings))).collect())
    }

    /// Returns each file's value of a setting whose name may have dots, the strongest first.
    pub fn values(&self, name: &str) -> impl Iterator<Item = (&Path, &Value)> {
        let pointer = format!("/{}", name.replace('.', "/"));
        self.0.iter().filter_map(move |(path, settings)| Some((path.as_path(), settings.pointer(&pointer)?)))
    }

    /// Returns an obstacle if the setting that counts has the value `off`.
    pub fn switch(&self, name: &str, off: bool) -> Option<Obstacle> {
        let (path, _) = self.values(name).next().filter(|(_, value)| **value == off)?;
        Some(Obstacle {
            problem: format!("{name} is {off} in {}, so it runs no hook here", path.display()),
            fix: "remove that setting".into(),
        })
    }
}

/// Returns the paths of a project's settings files for an agent that starts in `dir` or at the top of its repository.
pub fn in_project(dir: &Path, names: &[&str]) -> Vec<PathBuf> {
    let top = dir.ancestors().find(|folder| folder.join(".git").exists());
    [dir].into_iter().chain(top).flat_map(|folder| names.iter().map(|name| folder.join(name))).collect()
}

/// Returns the folder of a provider's settings for all users, given its names on Linux and on macOS.
pub fn system_folder(linux: &str, macos: &str) -> PathBuf {
    if cfg!(target_os = "macos") {
        Path::new("/Library/Application Support").join(macos)
    } else {
        Path::new("/etc").join(linux)
    }
}
