//! A file that keeps only its newest output.

use std::{
    fs,
    fs::File,
    io,
    io::Write,
    path::{Path, PathBuf},
};

use hcc_platform::data_dir::open_private;

/// When it is full it becomes [`older`], so the two together hold at most twice the cap.
pub struct CappedFile {
    path: PathBuf,
    file: File,
    size: u64,
    cap: u64,
}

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
            // Somebody may have deleted it.
            let _ = fs::rename(&self.path, older(&self.path));
            *self = Self::open(self.path.clone(), self.cap)?;
        }
        self.file.write(bytes).inspect(|written| self.size += *written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
