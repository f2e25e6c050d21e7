//! Tells when an entry may have left a folder.

use std::{path::Path, time::Duration};

/// The polling interval when the kernel sends no events.
const POLL_EVERY: Duration = Duration::from_secs(1);

/// A watch on one folder. It uses inotify on Linux, so that an idle daemon sleeps. It polls on macOS, and when inotify
/// is at its limit.
pub struct FolderWatch {
    #[cfg(target_os = "linux")]
    events: Option<linux::Events>,
}

impl FolderWatch {
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn new(folder: &Path) -> Self {
        Self {
            #[cfg(target_os = "linux")]
            events: linux::Events::of(folder).ok(),
        }
    }

    /// Returns when an entry, or the folder itself, may have been deleted, moved or replaced.
    pub async fn changed(&self) {
        #[cfg(target_os = "linux")]
        if let Some(events) = &self.events
            && events.next().await.is_ok()
        {
            return;
        }
        tokio::time::sleep(POLL_EVERY).await;
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{io, os::fd::OwnedFd, path::Path};

    use rustix::fs::{
        inotify,
        inotify::{CreateFlags, WatchFlags},
    };
    use tokio::io::{Interest, unix::AsyncFd};

    pub struct Events(AsyncFd<OwnedFd>);

    impl Events {
        pub fn of(folder: &Path) -> io::Result<Self> {
            let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
            inotify::add_watch(&events, folder, WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF)?;
            Ok(Self(crate::host::readable(events)?))
        }

        pub async fn next(&self) -> io::Result<usize> {
            self.0.async_io(Interest::READABLE, |events| Ok(rustix::io::read(events, &mut [0; 4096])?)).await
        }
    }
}
