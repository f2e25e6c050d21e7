//! Shell lines, as the hook reads them. A panic or a slow answer there would turn the guard off.

use std::{env, fs, os::unix, path::Path, sync::Once};

use hccctl::hook::shell;

/// The parser reads the files that a line names, so the process is shut into a folder with one small project.
fn confine() {
    fs::create_dir_all("repo/src").unwrap();
    fs::write("repo/src/a.rs", "fn main() {}\n").unwrap();
    fs::write("repo/list.txt", "src/a.rs\nlist.txt\n").unwrap();
    unix::fs::chroot(".").and_then(|()| env::set_current_dir("/")).expect("run.sh gives it a user namespace");
}

pub fn effects(bytes: &[u8]) {
    static CONFINED: Once = Once::new();
    CONFINED.call_once(confine);
    let (line, dir) = (String::from_utf8_lossy(bytes), Path::new("/repo"));
    let call = shell::effects(&line, dir, &Ok([dir.into()].into())).unwrap_or_default();
    for path in call.files.into_iter().map(|file| file.path).chain(call.dirs).chain(shell::reads(&line, dir)) {
        assert!(path.starts_with('/'), "{path:?}");
    }
}
