//! Reads and writes the files of a working tree for the record of changes. It never follows a symlink.

use std::{
    ffi::OsStr,
    fs,
    io::{self, ErrorKind, Read, Write},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use hcc_platform::durable;
use rustix::fs::{Mode, OFlags};
use tempfile::TempPath;

use crate::domain::{
    changes::{MAX_CONTENT_BYTES, REGULAR, SYMLINK, Snapshot, Version},
    secret::Digest,
    time::WallTime,
};

/// The coarsest step in which a file system counts time.
const TIME_STEP_SEC: i64 = 2;

/// The facts about a file that change whenever its content does, and that one `stat` gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        fs::symlink_metadata(path).ok().map(|found| Self::from(&found))
    }

    /// Whether the file was last changed so long before `now` that any later change gives another stamp.
    pub fn is_settled_at(self, now: WallTime) -> bool {
        self.changed.0 + TIME_STEP_SEC < now.seconds()
    }

    /// Whether this is the file of `earlier`, which was at least `bytes` long, and it has grown since.
    pub fn has_grown_from(self, earlier: Self, bytes: u64) -> bool {
        self.inode == earlier.inode && bytes <= earlier.size && earlier.size < self.size
    }
}

impl From<&fs::Metadata> for Stamp {
    fn from(file: &fs::Metadata) -> Self {
        let (modified, changed) = ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
        Self { inode: file.ino(), size: file.len(), modified, changed }
    }
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Returns the folder above `path` that is a symlink, if there is one inside `tree`.
fn symlink_above(tree: &Path, path: &Path) -> Option<PathBuf> {
    let folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    folders.map(|folder| tree.join(folder)).find(|folder| folder.is_symlink())
}

/// Reads the file or symlink at `path` in `tree`. As for git, anything else there counts as no file.
pub fn read(tree: &Path, path: &Path) -> io::Result<Option<Snapshot>> {
    let full = tree.join(path);
    let reading = || {
        let found = fs::symlink_metadata(&full)?;
        if !(found.is_file() || found.is_symlink()) || symlink_above(tree, path).is_some() {
            return Ok(None);
        }
        if found.is_symlink() {
            return Ok(Some(Snapshot::new(fs::read_link(&full)?.into_os_string().into_vec(), SYMLINK)));
        }
        let mode = REGULAR | (found.mode() & 0o777);
        if found.len() <= MAX_CONTENT_BYTES {
            // The flags matter if the file has just been replaced by a symlink or a pipe.
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let file = fs::File::from(rustix::fs::open(&full, flags, Mode::empty())?);
            let mut bytes = Vec::with_capacity(found.len() as usize);
            if file.take(MAX_CONTENT_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MAX_CONTENT_BYTES {
                return Ok(Some(Snapshot::new(bytes, mode)));
            }
        }
        let identity = format!("{} {} {}", found.len(), found.mtime(), found.mtime_nsec());
        Ok(Some(Snapshot { version: Version { digest: Digest::of(identity.as_bytes()), mode }, bytes: None }))
    };
    reading().or_else(|error: io::Error| if is_missing(&error) { Ok(None) } else { Err(error) })
}

/// A write that is ready, and that one rename or unlink completes. Dropping it changes nothing.
pub struct PreparedWrite {
    path: PathBuf,
    /// The new file, or `None` for a deletion.
    replacement: Option<TempPath>,
}

impl PreparedWrite {
    /// Prepares to give `path` in `tree` this content and mode, or to delete it.
    pub fn new(tree: &Path, path: &Path, content: Option<(&[u8], u32)>) -> io::Result<Self> {
        let full = tree.join(path);
        if let Some(link) = symlink_above(tree, path) {
            return Err(io::Error::other(format!("{} is a symlink now", link.display())));
        }
        if fs::symlink_metadata(&full).is_ok_and(|found| found.is_dir()) {
            return Err(io::Error::other("a directory is in its place"));
        }
        let Some((bytes, mode)) = content else { return Ok(Self { path: full, replacement: None }) };
        let folder = full.parent().unwrap_or(tree);
        durable::create_folder(folder, 0o777)?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(".hcc-");
        let replacement = if mode == SYMLINK {
            builder.make_in(folder, |at| std::os::unix::fs::symlink(OsStr::from_bytes(bytes), at))?.into_temp_path()
        } else {
            let mut file = builder.tempfile_in(folder)?;
            file.write_all(bytes)?;
            file.as_file().set_permissions(fs::Permissions::from_mode(mode & 0o777))?;
            durable::sync(file.as_file())?;
            file.into_temp_path()
        };
        Ok(Self { path: full, replacement: Some(replacement) })
    }

    /// Makes the change. It outlasts a power cut once the file's folder has been synced.
    pub fn complete(self) -> io::Result<()> {
        match self.replacement {
            Some(file) => Ok(file.persist(&self.path)?),
            None => fs::remove_file(&self.path).or_else(|error| if is_missing(&error) { Ok(()) } else { Err(error) }),
        }
    }
}
