//! Makes changes to a folder's entries outlast a power cut. Syncing a file keeps its content, but not its name.

use std::{fs, io, os::unix::fs::DirBuilderExt, path::Path};

/// Syncs the folder that `path` is in, after `path` was created, renamed or removed.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    match fs::File::open(path.parent().unwrap_or(&path)).and_then(|folder| folder.sync_all()) {
        // Some file systems cannot sync a folder, and a folder that may be written but not read cannot be opened.
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::PermissionDenied) => Ok(()),
        synced => synced,
    }
}

/// Creates a folder and any that are missing above it, with these permissions less the umask.
pub fn create_folder(folder: &Path, mode: u32) -> io::Result<()> {
    let missing = Vec::from_iter(folder.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.exists()));
    fs::DirBuilder::new().recursive(true).mode(mode).create(folder)?;
    missing.into_iter().try_for_each(sync_parent)
}
