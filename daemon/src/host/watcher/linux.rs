//! Gets the events of a tree's folders from inotify.

use std::{
    collections::HashMap,
    io,
    mem::MaybeUninit,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{
        inotify,
        inotify::{CreateFlags, ReadFlags, WatchFlags},
    },
    io::Errno,
};

use super::Event;
use crate::host::git;

/// The file systems that send no events for changes made by another machine: NFS, SMB, SMB2, CIFS, 9P, Ceph and FUSE.
const SILENT_FILE_SYSTEMS: [u32; 7] = [0x6969, 0x517b, 0xfe53_4d42, 0xff53_4d42, 0x0102_1997, 0x00c3_6400, 0x6573_5546];
/// One drain stops after this many events, since a busy writer could keep it going for ever.
const MOST_EVENTS: usize = 100_000;

pub struct Events {
    inotify: OwnedFd,
    /// The watched folders by watch descriptor, relative to the tree.
    folders: HashMap<i32, PathBuf>,
}

impl Events {
    pub fn open(tree: &Path) -> io::Result<Self> {
        if SILENT_FILE_SYSTEMS.contains(&(rustix::fs::statfs(tree)?.f_type as u32)) {
            return Err(io::Error::other("its file system does not report every change"));
        }
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK);
        let inotify = inotify.map_err(|_| io::Error::other("fs.inotify.max_user_instances is reached"))?;
        Ok(Self { inotify, folders: HashMap::new() })
    }

    pub fn watch(&mut self, tree: &Path, folder: &Path) -> io::Result<()> {
        let changes = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MODIFY | WatchFlags::ATTRIB;
        let moves = WatchFlags::MOVE | WatchFlags::MOVE_SELF | WatchFlags::DELETE_SELF;
        // A write through a memory map shows only when the file is closed.
        let flags = changes | moves | WatchFlags::CLOSE_WRITE | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        match inotify::add_watch(&self.inotify, tree.join(folder), flags) {
            Ok(descriptor) => drop(self.folders.insert(descriptor, folder.into())),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => {}
            Err(Errno::NOSPC) => return Err(io::Error::other("fs.inotify.max_user_watches is reached")),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Returns the events that are waiting.
    pub fn drain(&mut self) -> Vec<Event> {
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let (mut reader, mut events) = (inotify::Reader::new(&self.inotify, &mut buffer), Vec::new());
        loop {
            let event = match reader.next() {
                Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) && events.len() < MOST_EVENTS => event,
                Err(Errno::AGAIN) => return events,
                _ => return vec![Event::Lost],
            };
            let (flags, Some(folder)) = (event.events(), self.folders.get(&event.wd())) else { continue };
            let Some(name) = event.file_name() else {
                if folder.as_os_str().is_empty() && !flags.contains(ReadFlags::ATTRIB) {
                    return vec![Event::Lost];
                }
                if flags.contains(ReadFlags::IGNORED) {
                    self.folders.remove(&event.wd());
                }
                continue;
            };
            let path = folder.join(git::path(name.to_bytes()));
            if !flags.contains(ReadFlags::ISDIR) {
                events.push(Event::File { path, is_created: flags.contains(ReadFlags::CREATE) });
            } else if flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) {
                events.push(Event::FolderAdded(path));
            } else if flags.contains(ReadFlags::MOVED_FROM) {
                for (descriptor, _) in self.folders.extract_if(|_, folder| folder.starts_with(&path)) {
                    // The folder may be gone by now, and its watch with it.
                    let _ = inotify::remove_watch(&self.inotify, descriptor);
                    events.push(Event::FolderMovedAway);
                }
            }
        }
    }
}
