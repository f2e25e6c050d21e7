//! Adds hcc's entries to a user's settings files, and removes them. Everything else in those files stays as it is.

mod hooks;
mod json;
mod own_file;
mod servers;
mod shell;

use std::{
    fs, io,
    io::{
        ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy},
        Write,
    },
    os::unix::fs::{FileExt, MetadataExt, fchown},
    path::{Path, PathBuf},
};

use hcc_platform::durable;
use hcc_platform::{data_dir::DataDir, locate};
use hcc_proto::{Code, Failure, Result};
pub use hooks::Hooks;
pub use json::Dialect;
pub use own_file::OwnFile;
pub use servers::{JsonServer, TomlServer};
pub use shell::Lines;

/// The result of reading or editing a file's text. The error says what is wrong with the text.
type Edited<T> = Result<T, String>;

/// One thing that hcc adds to a file's text.
pub trait Patch {
    /// Returns the name of the addition that is shown to people.
    fn label(&self) -> &'static str;
    /// Returns the text to start from if the file does not exist yet.
    fn blank(&self) -> &'static str;
    /// Returns the text with this addition. Text that has it already comes back unchanged.
    fn added_to(&self, text: &str) -> Edited<String>;
    /// Returns the text without this addition, even if an `hccctl` in another place made it.
    fn removed_from(&self, text: &str) -> Edited<String>;
}

/// One file of the user's, and the additions that hcc makes to it.
pub struct Settings {
    pub path: PathBuf,
    patches: Vec<Box<dyn Patch>>,
}

impl Settings {
    pub fn new(path: PathBuf, patches: Vec<Box<dyn Patch>>) -> Self {
        Self { path, patches }
    }

    pub fn label(&self) -> String {
        self.patches.iter().map(|patch| patch.label()).collect::<Vec<_>>().join(" and ")
    }

    pub fn is_installed(&self) -> Result<bool> {
        let text = self.read()?.unwrap_or_default();
        Ok(self.added_to(&text).map_err(|cause| self.refused(cause))? == text)
    }

    /// Returns whether the file has any of hcc's additions, present or outdated.
    pub fn is_present(&self) -> bool {
        self.read()
            .is_ok_and(|text| text.is_some_and(|text| self.removed_from(&text).is_ok_and(|without| without != text)))
    }

    /// Returns whether the file can be neither written nor replaced nor made.
    pub fn is_read_only(&self) -> bool {
        let target = locate::resolve(&self.path);
        !can_write(&target) && !target.ancestors().skip(1).find(|folder| folder.exists()).is_some_and(can_write)
    }

    /// Returns the text of a file that has only hcc's additions.
    pub fn sample(&self) -> Result<String> {
        self.added_to(self.patches[0].blank()).map_err(|cause| self.refused(cause))
    }

    /// Returns whether the file has hooks of hcc's that differ from the present ones, as after an upgrade.
    pub fn has_outdated_hooks(&self) -> bool {
        let (Ok(Some(text)), hooks) = (self.read(), &self.patches[0]) else { return false };
        let differs = |edited: Edited<String>| edited.is_ok_and(|edited| edited != text);
        differs(hooks.removed_from(&text)) && differs(hooks.added_to(&text))
    }

    fn added_to(&self, text: &str) -> Edited<String> {
        self.patches.iter().try_fold(text.to_owned(), |text, patch| patch.added_to(&text))
    }

    fn removed_from(&self, text: &str) -> Edited<String> {
        self.patches.iter().rev().try_fold(text.to_owned(), |text, patch| patch.removed_from(&text))
    }

    /// Returns whether the text has none of hcc's additions.
    fn is_users_own(&self, text: &str) -> bool {
        self.removed_from(text).is_ok_and(|without| without == text)
    }

    /// Adds hcc's entries, and keeps a backup of the user's file. Returns whether the file changed.
    pub fn install(&self) -> Result<bool> {
        let found = self.read()?;
        let text = found.as_deref().unwrap_or(self.patches[0].blank());
        let installed = self.added_to(text).map_err(|cause| self.refused(cause))?;
        if installed == text {
            return Ok(false);
        }
        // The backup should hold the user's own text, so text with hcc's additions never overwrites it.
        let (backup, is_only_hccs) =
            (self.backup(), self.removed_from(text).is_ok_and(|rest| rest.is_empty() && rest != text));
        let is_new_backup = !backup.exists();
        if found.is_some() && !is_only_hccs && (is_new_backup || self.is_users_own(text)) {
            self.write(&backup, text)?;
        }
        let written = self.write(&locate::resolve(&self.path), &installed);
        if written.is_err() && is_new_backup {
            let _ = fs::remove_file(backup);
        }
        written.map(|()| true)
    }

    /// Removes hcc's entries. Returns whether the file changed.
    pub fn uninstall(&self) -> Result<bool> {
        let text = self.read()?.unwrap_or_default();
        let without = match self.removed_from(&text) {
            Ok(without) => without,
            // A file that does not parse is none of hcc's business unless hcc is in it.
            Err(_) if !text.contains("hcc") => return Ok(false),
            Err(cause) => return Err(self.refused(cause)),
        };
        if without == text {
            return Ok(false);
        }
        // Removal is not always exact: adding may have reflowed a compact line, and an empty list of the user's looks
        // like one that hcc made. So if nothing else has changed since, the backup is restored instead.
        let backup = fs::read_to_string(self.backup()).ok();
        let round_trip = |text: &str| self.added_to(text).and_then(|added| self.removed_from(&added));
        let unchanged_since = |old: &str| self.is_users_own(old) && round_trip(old).is_ok_and(|old| old == without);
        let target = locate::resolve(&self.path);
        match backup {
            Some(backup) if unchanged_since(&backup) => {
                self.write(&target, &backup)?;
                fs::remove_file(self.backup()).map_err(|error| Failure::io(self.backup().display(), error))?;
            }
            None if unchanged_since(self.patches[0].blank()) => {
                fs::remove_file(target).map_err(|error| self.refused(error))?
            }
            _ => self.write(&target, &without)?,
        }
        Ok(true)
    }

    /// Returns the path of the backup: beside the file, or in hcc's own folder if no file can be added there.
    fn backup(&self) -> PathBuf {
        let beside = self.path.with_added_extension("hcc-backup");
        let can_add_files = self.path.parent().is_some_and(can_write);
        match DataDir::from_env() {
            Ok(home) if !can_add_files && !beside.exists() => {
                home.backups().join("settings").join(beside.strip_prefix("/").unwrap_or(&beside))
            }
            _ => beside,
        }
    }

    fn read(&self) -> Result<Option<String>> {
        match fs::read_to_string(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            text => text.map(Some).map_err(|error| self.refused(error)),
        }
    }

    /// Writes a file, atomically where that is possible. It gets the mode and owner of the settings file, which may
    /// hold secrets.
    fn write(&self, path: &Path, text: &str) -> Result<()> {
        let written = || -> io::Result<()> {
            let folder = path.parent().unwrap_or(path);
            durable::create_folder(folder, 0o777)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            if let Ok(original) = fs::metadata(&self.path) {
                // A failure is ignored. Only root can change the owner, and that is the case that matters: a file left
                // to root would lock the user out.
                let _ = fchown(&file, Some(original.uid()), Some(original.gid()));
                file.as_file().set_permissions(original.permissions())?;
            }
            file.write_all(text.as_bytes())?;
            durable::persist(file, path)
        };
        let written = match written() {
            // The file is a mount point, as in a container, or its folder takes no new file.
            Err(error)
                if matches!(error.kind(), ResourceBusy | PermissionDenied | ReadOnlyFilesystem) && path.is_file() =>
            {
                overwrite(path, text)
            }
            written => written,
        };
        written.map_err(|error| {
            let mut failure = self.refused(format!("cannot write {}: {}", path.display(), error.kind()));
            if matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem)
                && !["PATH", "commit guard"].contains(&self.patches[0].label())
            {
                failure.message += ", or add by hand what `hccctl install-hooks --print` shows";
            }
            failure
        })
    }

    fn refused(&self, cause: impl std::fmt::Display) -> Failure {
        let path = self.path.display().to_string();
        Code::BadSettings
            .because(format!("{path} was left as it is: {cause}. Mend that and run this again"))
            .with("path", path)
    }
}

/// Replaces a file's text in place. If that fails midway, as on a full disk, the old text is put back.
fn overwrite(path: &Path, text: &str) -> io::Result<()> {
    let (old, file) = (fs::read(path)?, fs::OpenOptions::new().write(true).open(path)?);
    let put = |bytes: &[u8]| {
        file.write_all_at(bytes, 0).and_then(|()| file.set_len(bytes.len() as u64)).and_then(|()| durable::sync(&file))
    };
    put(text.as_bytes()).inspect_err(|_| drop(put(&old)))
}

fn can_write(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}
