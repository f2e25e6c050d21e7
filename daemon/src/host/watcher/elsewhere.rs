//! Stands in for inotify on other systems. Events on macOS arrive late, so a hook could not rely on them.

use std::{io, path::Path};

use super::Event;

pub enum Events {}

impl Events {
    pub fn open(_tree: &Path) -> io::Result<Self> {
        Err(io::Error::other("this system does not report changes at once"))
    }

    pub fn watch(&mut self, _tree: &Path, _folder: &Path) -> io::Result<()> {
        match *self {}
    }

    pub fn drain(&mut self) -> Vec<Event> {
        match *self {}
    }
}
