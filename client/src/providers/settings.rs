//! A provider's settings file on disk.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::{MetadataExt, fchown},
    path::{Path, PathBuf},
};

use hcc_proto::{Code, Failure, Result, locate, text::shell_word};

use super::{Provider, hook_entries::Entries};
use crate::caller;

pub struct Settings {
    pub path: PathBuf,
    entries: Entries,
}

impl Settings {
    pub fn of(provider: &dyn Provider) -> Result<Self> {
        let path =
            provider.settings_path().ok_or_else(|| Code::BadArgs.because("there is no home directory; set HOME"))?;
        let program =
            caller::absolute(&std::env::current_exe().map_err(|error| Failure::io("this program's path", error))?)?;
        let command = format!("{} hook --provider {}", shell_word(&program), provider.name());
        Ok(Self {
            path: caller::absolute(&path)?.into(),
            entries: Entries { command, subscriptions: provider.subscriptions() },
        })
    }

    pub fn is_installed(&self) -> Result<bool> {
        self.entries.are_in(&self.read()?.unwrap_or_default()).map_err(|cause| self.refused(cause))
    }

    /// Returns whether the file changed.
    pub fn install(&self) -> Result<bool> {
        let found = self.read()?;
        let text = found.as_deref().unwrap_or("{}\n");
        let installed = self.entries.added_to(text).map_err(|cause| self.refused(cause))?;
        if installed == text {
            return Ok(false);
        }
        // The backup is the user's own file, so one with hcc's hooks does not replace it.
        if found.is_some() && !(self.entries.any_in(text) == Ok(true) && self.backup().exists()) {
            self.write(&self.backup(), text)?;
        }
        self.write(&locate::resolve(&self.path), &installed).map(|()| true)
    }

    /// Returns whether the file changed.
    pub fn uninstall(&self) -> Result<bool> {
        let text = self.read()?.unwrap_or_default();
        let without = self.entries.removed_from(&text).map_err(|cause| self.refused(cause))?;
        if without == text {
            return Ok(false);
        }
        // Adding hooks may reflow a compact line, and an empty list of the user's looks like hcc's. If nothing else
        // has changed since, the backup undoes those too.
        let backup = fs::read_to_string(self.backup()).ok();
        let round_trip = |text: &str| self.entries.added_to(text).and_then(|added| self.entries.removed_from(&added));
        let unchanged_since =
            |old: &str| self.entries.any_in(old) == Ok(false) && round_trip(old).is_ok_and(|old| old == without);
        let target = locate::resolve(&self.path);
        match backup {
            Some(backup) if unchanged_since(&backup) => {
                self.write(&target, &backup)?;
                fs::remove_file(self.backup()).map_err(|error| Failure::io(self.backup().display(), error))?;
            }
            None if unchanged_since("{}\n") => fs::remove_file(target).map_err(|error| self.refused(error))?,
            _ => self.write(&target, &without)?,
        }
        Ok(true)
    }

    fn backup(&self) -> PathBuf {
        self.path.with_added_extension("hcc-backup")
    }

    fn read(&self) -> Result<Option<String>> {
        match fs::read_to_string(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            text => text.map(Some).map_err(|error| self.refused(error)),
        }
    }

    /// Whole or not at all, with the mode and owner of the settings file, which may hold secrets.
    fn write(&self, path: &Path, text: &str) -> Result<()> {
        let written = || -> io::Result<()> {
            let folder = path.parent().unwrap_or(path);
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            if let Ok(original) = fs::metadata(&self.path) {
                // Only root may give a file away, and only root's would otherwise lock its owner out.
                let _ = fchown(&file, Some(original.uid()), Some(original.gid()));
                file.as_file().set_permissions(original.permissions())?;
            }
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            Ok(file.persist(path).map(drop)?)
        };
        written().map_err(|error| self.refused(format!("cannot write {}: {error}", path.display())))
    }

    fn refused(&self, cause: impl std::fmt::Display) -> Failure {
        let path = self.path.display().to_string();
        Code::BadSettings
            .because(format!("{path} was left as it is: {cause}. Mend that and run this again"))
            .with("path", path)
    }
}
