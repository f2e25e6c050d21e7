//! Runs a daemon under libfaketime, so that a test can move its clock.

use std::{ffi::OsStr, fs, path::PathBuf};

use crate::{Process, World};

fn libfaketime() -> PathBuf {
    let folders = ["/usr/lib", "/usr/lib64", "/usr/local/lib"].into_iter().map(PathBuf::from);
    let folders = folders.chain([format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH).into()]);
    let mut places = folders.map(|folder| folder.join("faketime/libfaketimeMT.so.1"));
    places.find(|path| path.exists()).expect("libfaketime is not installed; tests/run.sh does that")
}

impl World {
    /// Sets the fake clock's offset from real time, such as `+1h`, or `+0 x60` to run sixty times as fast.
    pub fn set_clock(&self, offset: &str) {
        self.write("../offset.new", offset);
        fs::rename(self.top.join("offset.new"), self.top.join("offset")).unwrap();
    }

    /// Starts a daemon on the fake clock. With `monotonic_too`, the monotonic clock is faked as well, so a speed also
    /// makes timers fire sooner.
    pub fn daemon_on_set_clock(&self, monotonic_too: bool) -> Process {
        self.daemon(&[
            ("LD_PRELOAD", libfaketime().as_os_str()),
            ("FAKETIME_TIMESTAMP_FILE", self.top.join("offset").as_os_str()),
            ("FAKETIME_NO_CACHE", OsStr::new("1")),
            ("FAKETIME_DONT_FAKE_MONOTONIC", OsStr::new(if monotonic_too { "0" } else { "1" })),
        ])
    }
}
