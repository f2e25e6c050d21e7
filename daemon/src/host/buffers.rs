//! Lists and deletes terminal buffers for GC. No symlink is followed, even if the folder itself is one.

use std::{ffi::CString, io, os::fd::OwnedFd};

use hcc_platform::data_dir::DataDir;
use rustix::{
    fs::{AtFlags, Dir, FileType, Mode, OFlags, open, statat, unlinkat},
    io::Errno,
};

/// An open handle to the folder of terminal buffers.
pub struct Buffers(OwnedFd);

/// What GC needs to know about one entry of the folder.
#[derive(Debug, PartialEq)]
pub struct Buffer {
    pub is_file_or_fifo: bool,
    pub modified_ms: i64,
}

impl Buffers {
    /// Opens the folder, or returns `None` if it is missing or is not a real folder.
    pub fn open(data_dir: &DataDir) -> io::Result<Option<Self>> {
        match open(data_dir.buffers(), OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            opened => Ok(Some(Self(opened?))),
        }
    }

    pub fn names(&self) -> io::Result<Vec<CString>> {
        let names = Dir::read_from(&self.0)?.map(|entry| Ok(entry?.file_name().to_owned()));
        names
            .filter(|name: &io::Result<CString>| {
                !name.as_ref().is_ok_and(|name| [c".", c".."].contains(&name.as_c_str()))
            })
            .collect()
    }

    /// Returns an entry's type and modification time, or `None` if it has gone.
    pub fn look(&self, name: &CString) -> Option<Buffer> {
        let found = statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some(Buffer {
            is_file_or_fifo: matches!(FileType::from_raw_mode(found.st_mode), FileType::RegularFile | FileType::Fifo),
            modified_ms: found.st_mtime.saturating_mul(1000).saturating_add(found.st_mtime_nsec as i64 / 1_000_000),
        })
    }

    /// Deletes an entry. If it has been replaced by a symlink, only the link is deleted.
    pub fn remove(&self, name: &CString) -> io::Result<()> {
        Ok(unlinkat(&self.0, name, AtFlags::empty())?)
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn a_link_swapped_in_for_a_buffer_or_its_folder_leads_nowhere() {
        let scratch = tempfile::tempdir().unwrap();
        let (data_dir, precious) = (DataDir::at(scratch.path().into()), scratch.path().join("precious"));
        for folder in [&data_dir.buffers(), &precious] {
            fs::create_dir(folder).unwrap();
            ["a", "b"].iter().for_each(|name| fs::write(folder.join(name), "text").unwrap());
        }
        let buffers = Buffers::open(&data_dir).unwrap().unwrap();
        let names = buffers.names().unwrap();
        assert!(names.len() == 2 && names.iter().all(|name| buffers.look(name).unwrap().is_file_or_fifo));

        fs::remove_file(data_dir.buffers().join("a")).unwrap();
        symlink(precious.join("a"), data_dir.buffers().join("a")).unwrap();
        fs::rename(data_dir.buffers(), scratch.path().join("moved")).unwrap();
        symlink(&precious, data_dir.buffers()).unwrap();
        assert!(!buffers.look(&c"a".into()).unwrap().is_file_or_fifo);
        names.iter().for_each(|name| buffers.remove(name).unwrap());
        assert_eq!(["a", "b"].map(|name| fs::read_to_string(precious.join(name)).unwrap()), ["text"; 2]);
        assert!(Buffers::open(&data_dir).unwrap().is_none());
    }
}
