//! Names a file in the same way for the tests and for their sync shim.

use std::{fs::Metadata, os::unix::fs::MetadataExt, time::UNIX_EPOCH};

/// Returns an id that outlasts a rename. It includes the time of creation, since a new file may get an old inode.
pub fn file_id(metadata: &Metadata) -> String {
    let created = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    format!("{}-{}", metadata.ino(), created.unwrap_or_default().as_nanos())
}
