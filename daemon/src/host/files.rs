//! Writes the small files that the daemon keeps in its data folder.

use std::{fs, io, io::Write, path::Path};

use hcc_platform::{data_dir::DataDir, durable};

/// Returns the owner's bearer token, and creates it on first use.
pub fn token(data_dir: &DataDir) -> io::Result<String> {
    match fs::read_to_string(data_dir.token()) {
        Ok(token) if !token.trim().is_empty() => Ok(token.trim().into()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => {
            let token = hex::encode(super::random_secret::<32>());
            replace(data_dir, &data_dir.token(), token.as_bytes()).map(|()| token)
        }
    }
}

/// Writes the list of registered roots that hooks read, unless it is up to date.
pub fn publish_roots<'a>(data_dir: &DataDir, roots: impl Iterator<Item = &'a Path>) -> io::Result<()> {
    let listing = serde_json::to_vec(&roots.collect::<Vec<_>>())?;
    if fs::read(data_dir.roots()).is_ok_and(|published| published == listing) {
        return Ok(());
    }
    replace(data_dir, &data_dir.roots(), &listing)
}

/// Replaces a file atomically and durably, so that a reader sees either the old contents or the new.
pub fn replace(data_dir: &DataDir, path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(&data_dir.data)?;
    file.write_all(contents)?;
    durable::persist(file, path)
}

pub fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Ok(()) => durable::sync_parent(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
