//! Imitates a power cut, by putting the data folder back to what was synced.
//!
//! It promises no more than POSIX does. A file has the content of its last sync, and a folder the entries of its own.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use fastrand::Rng;

use crate::{Process, World, binary, file_id::file_id};

/// A disk writes this many bytes whole or not at all.
const SECTOR: usize = 4096;

/// The disk under a world's data folder.
pub struct Disk<'a> {
    world: &'a World,
    shim: PathBuf,
    synced: PathBuf,
}

impl<'a> Disk<'a> {
    pub fn under(world: &'a World) -> Self {
        let disk = Self { world, shim: binary("libhcc_sync_shim.so"), synced: world.top.join("synced") };
        fs::create_dir(&disk.synced).unwrap();
        disk
    }

    /// Returns the environment with which a process's syncs count.
    pub fn variables(&self) -> [(&'static str, &OsStr); 2] {
        [("LD_PRELOAD", self.shim.as_os_str()), ("SYNCED_TO", self.synced.as_os_str())]
    }

    /// Drops what was not synced. With `luck`, each such sector has an even chance of having reached the disk anyway.
    /// No process may be writing.
    pub fn cut_power(&self, luck: Option<&mut Rng>) {
        let (top, data) = (&self.world.top, &self.world.home.data);
        let mut written = HashMap::new();
        read_all(data, &mut written);
        fs::remove_dir_all(data).unwrap();
        let mut rebuilder = Rebuilder { synced: &self.synced, written, luck };
        rebuilder.rebuild(top, &file_id(&top.metadata().unwrap()), data.file_name());

        // All that is there now is on the disk.
        fs::remove_dir_all(&self.synced).and_then(|()| fs::create_dir(&self.synced)).unwrap();
        let mut sync = self.world.command("sh");
        sync.args(["-c", r#"sync "$0" && { [ ! -e "$1" ] || find "$1" -exec sync {} +; }"#]).args([top, data]);
        Process::piped(sync.envs(self.variables())).finish().text();
    }
}

/// Reads each file below `folder`, by its id.
fn read_all(folder: &Path, contents: &mut HashMap<String, Vec<u8>>) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let metadata = entry.metadata().unwrap();
        if metadata.is_dir() {
            read_all(&entry.path(), contents);
        } else if metadata.is_file() {
            contents.insert(file_id(&metadata), fs::read(entry.path()).unwrap());
        }
    }
}

struct Rebuilder<'a> {
    synced: &'a Path,
    /// The files as they were when the power went.
    written: HashMap<String, Vec<u8>>,
    luck: Option<&'a mut Rng>,
}

impl Rebuilder<'_> {
    /// Returns what the last sync of a file or folder kept. Without one it is empty.
    fn synced(&self, id: &str) -> Vec<u8> {
        let copy = self.synced.join(id);
        if copy.exists() { fs::read(copy).unwrap() } else { Vec::new() }
    }

    /// Creates the synced entries of a folder, or the `only` one.
    fn rebuild(&mut self, folder: &Path, id: &str, only: Option<&OsStr>) {
        for line in String::from_utf8(self.synced(id)).unwrap().lines() {
            let [kind, id, name] = Vec::from_iter(line.splitn(3, ' ')).try_into().unwrap();
            if only.is_some_and(|only| only != name) {
                continue;
            }
            let path = folder.join(name);
            if kind == "d" {
                fs::create_dir(&path).unwrap();
                self.rebuild(&path, id, None);
            } else {
                fs::write(&path, self.content(id)).unwrap();
            }
            fs::set_permissions(path, fs::Permissions::from_mode(if kind == "d" { 0o700 } else { 0o600 })).unwrap();
        }
    }

    fn content(&mut self, id: &str) -> Vec<u8> {
        let mut content = self.synced(id);
        if let Some((luck, written)) = self.luck.as_mut().zip(self.written.get(id)) {
            for (number, sector) in written.chunks(SECTOR).enumerate().filter(|_| luck.bool()) {
                let (start, end) = (number * SECTOR, number * SECTOR + sector.len());
                content.resize(content.len().max(end), 0);
                content[start..end].copy_from_slice(sector);
            }
        }
        content
    }
}
