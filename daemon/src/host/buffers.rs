//! The folder of terminal buffers, as GC sees it. No symlink is followed, not even one in the folder's own place.

use std::{ffi::CString, io, os::fd::OwnedFd};

use hcc_platform::data_dir::DataDir;
use rustix::{
    fs::{AtFlags, Dir, FileType, Mode, OFlags, open, statat, unlinkat},
    io::Errno,
};

pub struct Buffers(OwnedFd);

#[derive(Debug, PartialEq)]
pub struct Buffer {
    pub is_file_or_fifo: bool,
    pub modified_ms: i64,
}

impl Buffers {
    /// `None` if there is no such folder.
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

    /// `None` if it has gone.
    pub fn look(&self, name: &CString) -> Option<Buffer> {
        let found = statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some(Buffer {
            is_file_or_fifo: matches!(FileType::from_raw_mode(found.st_mode), FileType::RegularFile | FileType::Fifo),
            modified_ms: found.st_mtime.saturating_mul(1000).saturating_add(found.st_mtime_nsec as i64 / 1_000_000),
        })
    }

    /// Of a link that was swapped in since it was looked at, this removes the link alone.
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
