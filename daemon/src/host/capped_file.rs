//! A file that keeps only its newest output.

use std::{
    fs,
    fs::File,
    io,
    io::Write,
    path::{Path, PathBuf},
};

use hcc_platform::data_dir::open_private;

/// A file that is renamed to [`older`] when it is full, so the two files together hold at most twice the cap.
pub struct CappedFile {
    path: PathBuf,
    file: File,
    size: u64,
    cap: u64,
}

/// Returns the path that a full file is renamed to.
pub fn older(path: &Path) -> PathBuf {
    path.with_extension("old")
}

impl CappedFile {
    pub fn open(path: PathBuf, cap: u64) -> io::Result<Self> {
        let file = open_private(&path)?;
        Ok(Self { size: file.metadata()?.len(), path, file, cap })
    }
}

impl Write for CappedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.size + bytes.len() as u64 > self.cap {
            // The rename fails if somebody has deleted the file, which does no harm.
            let _ = fs::rename(&self.path, older(&self.path));
            *self = Self::open(self.path.clone(), self.cap)?;
        }
        self.file.write(bytes).inspect(|written| self.size += *written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
