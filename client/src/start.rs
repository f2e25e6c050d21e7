//! Starts the daemon on demand.

use std::{
    fs::{File, TryLockError},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use hcc_platform::data_dir::{DataDir, EXIT_DATA_DIR_IN_USE, open_private};
use hcc_proto::{Code, Failure, Result};

use crate::{
    connection::{Autostart, dial},
    manager::{Action, Manager},
    own_path,
};

const RETRY: Duration = Duration::from_millis(5);

/// Starts the daemon if `autostart` allows, and returns a connection to it. The caller sets the deadline.
pub async fn daemon(home: &DataDir, autostart: Autostart) -> Result<UnixStream> {
    match autostart {
        Autostart::Never => {
            return Err(Code::RuntimeNotRunning
                .because("hccd is not running, and may not be started from here; run `hccd --detach`"));
        }
        Autostart::UnlessStopped if home.stopped_marker().exists() => {
            return Err(Code::RuntimeNotRunning.because("hccd was stopped with `hccctl down`; `hccctl up` starts it"));
        }
        _ => {}
    }
    let failed = |why: &dyn std::fmt::Display| Code::RuntimeStartFailed.because(format!("cannot start hccd: {why}"));
    home.create().map_err(|error| failed(&format!("{}: {error}", home.data.display())))?;
    // The marker goes first, so that if the start fails, hooks report that failure and not the earlier `down`.
    let _ = std::fs::remove_file(home.stopped_marker());
    // When several clients find no daemon at once, one starts it while the others wait for this lock.
    let _only_starter = lock(&home.start_lock()).await.map_err(|failure| failed(&failure))?;
    let mut manager_was_asked = false;
    loop {
        if let Some(socket) = dial(home)? {
            return Ok(socket);
        }
        if home.service_marker().exists() && Manager::OWN.file()?.exists() {
            if !std::mem::replace(&mut manager_was_asked, true) {
                Manager::OWN.run(Action::Start).await.map_err(|failure| failed(&failure))?;
            }
            tokio::time::sleep(RETRY).await;
            continue;
        }
        let program = program();
        let launched = tokio::process::Command::new(&program).arg("--detach").stdin(Stdio::null()).output().await;
        let launched = launched.map_err(|error| failed(&format!("{}: {error}", program.display())))?;
        match launched.status.code() {
            Some(0) => {}
            // Another daemon, which is still starting or stopping, has locked the data folder.
            Some(code) if code == i32::from(EXIT_DATA_DIR_IN_USE) => tokio::time::sleep(10 * RETRY).await,
            _ => return Err(failed(&String::from_utf8_lossy(&launched.stderr).trim().trim_start_matches("hccd: "))),
        }
    }
}

/// Returns the path of the `hccd` beside this program, or else the bare name, to be found on the PATH.
pub fn program() -> PathBuf {
    let beside = |own: Result<String>| Some(Path::new(&own.ok()?).with_file_name("hccd"));
    let Some(real) = beside(own_path::real()).filter(|path| path.exists()) else { return "hccd".into() };
    // A service keeps this path, so a package manager's link to the same file is better.
    beside(own_path::stable()).filter(|link| link.canonicalize().ok() == real.canonicalize().ok()).unwrap_or(real)
}

/// Waits for a file lock without blocking the thread, so that a deadline can end the wait.
pub async fn lock(path: &Path) -> Result<File> {
    let file = open_private(path).map_err(|error| Failure::io(path.display(), error))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(RETRY).await,
            Err(TryLockError::Error(error)) => return Err(Failure::io(path.display(), error)),
        }
    }
}
