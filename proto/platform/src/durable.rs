//! Makes files outlast a power cut. Syncing a file keeps its content, and only syncing its folder keeps its name.

use std::{fs, io, os::unix::fs::DirBuilderExt, path::Path};

use rustix::io::Errno;
use tempfile::NamedTempFile;

/// Syncs a file or a folder, as far as its file system can.
pub fn sync(file: &fs::File) -> io::Result<()> {
    let is_unsupported = |errno| matches!(errno, Some(Errno::INVAL | Errno::NOTSUP));
    match file.sync_all() {
        // On macOS that also flushes the drive's cache, which a network share cannot do.
        Err(error) if is_unsupported(Errno::from_io_error(&error)) => match rustix::fs::fsync(file) {
            Err(errno) if !is_unsupported(Some(errno)) => Err(errno.into()),
            _ => Ok(()),
        },
        synced => synced,
    }
}

pub fn sync_folder(folder: &Path) -> io::Result<()> {
    match fs::File::open(folder) {
        // A folder that may be written but not read cannot be synced.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        opened => sync(&opened?),
    }
}

/// Syncs the folder that `path` is in, after `path` was created, renamed or removed.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    sync_folder(path.parent().unwrap_or(&path))
}

/// Puts a finished file at `path`. A reader, and whoever comes after a power cut, sees the old content or the new.
pub fn persist(file: NamedTempFile, path: &Path) -> io::Result<()> {
    sync(file.as_file())?;
    file.persist(path)?;
    sync_parent(path)
}

/// Creates a folder and any that are missing above it, with these permissions less the umask.
pub fn create_folder(folder: &Path, mode: u32) -> io::Result<()> {
    let missing = Vec::from_iter(folder.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.exists()));
    fs::DirBuilder::new().recursive(true).mode(mode).create(folder)?;
    missing.into_iter().try_for_each(sync_parent)
}
