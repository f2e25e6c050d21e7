//! Replaces `fsync` and `fdatasync` in a process that has this library in `LD_PRELOAD`.
//!
//! Each call copies what it makes durable into the folder `SYNCED_TO`, under the id of the file. For a file that is its
//! content. For a folder it is a line for each entry: `d` or `f`, the entry's id and its name. `power_cut.rs` in the
//! tests' library then rebuilds the files from those copies alone. The process dies instead when it syncs the path in
//! `DIE_AT_SYNC_OF`.

#![expect(unsafe_code, reason = "it replaces functions of the C library")]

use std::{
    env,
    ffi::c_int,
    fs, io,
    mem::ManuallyDrop,
    os::{fd::FromRawFd, unix::fs::FileExt},
    path::Path,
    sync::Mutex,
};

#[path = "../../src/file_id.rs"]
mod file_id;

use file_id::file_id;

#[unsafe(no_mangle)]
extern "C" fn fsync(descriptor: c_int) -> c_int {
    // SAFETY: The caller keeps the descriptor open during the call, and it is not closed here.
    let file = ManuallyDrop::new(unsafe { fs::File::from_raw_fd(descriptor) });
    keep(&file, Path::new(&format!("/proc/self/fd/{descriptor}"))).expect("the synced state is copied");
    0
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    fsync(descriptor)
}

fn keep(file: &fs::File, path: &Path) -> io::Result<()> {
    // Without this, an older copy could replace a newer one.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = ONE_AT_A_TIME.lock();
    if env::var_os("DIE_AT_SYNC_OF").is_some_and(|fatal| fs::read_link(path).is_ok_and(|synced| synced == fatal)) {
        std::process::abort();
    }
    let metadata = file.metadata()?;
    let state = if metadata.is_dir() { listing(path)?.into_bytes() } else { content(file, path)? };
    let copy = Path::new(&env::var_os("SYNCED_TO").expect("SYNCED_TO is set")).join(file_id(&metadata));
    let unfinished = copy.with_extension(std::process::id().to_string());
    fs::write(&unfinished, state)?;
    fs::rename(unfinished, copy)
}

fn content(file: &fs::File, path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    // Opening the file again would end SQLite's locks on it. That is left for files that are open only for writing.
    file.read_exact_at(&mut bytes, 0).map(|()| bytes).or_else(|_| fs::read(path))
}

fn listing(folder: &Path) -> io::Result<String> {
    let mut lines = String::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // An entry may have gone since it was listed, and a socket does not outlast a power cut.
        let Some(metadata) = entry.metadata().ok().filter(|it| it.is_dir() || it.is_file()) else { continue };
        let kind = if metadata.is_dir() { 'd' } else { 'f' };
        lines += &format!("{kind} {} {}\n", file_id(&metadata), entry.file_name().display());
    }
    Ok(lines)
}
