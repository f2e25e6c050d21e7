//! The two helper programs of a managed terminal: one executes its command, and the other saves its output. They are
//! tmux's children, so both go on without the daemon.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::Context;
use hcc_platform::data_dir::DataDir;
use hcc_proto::pb;
use prost::Message;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use uuid::Uuid;

use crate::host::capped_file::{CappedFile, older};

/// A terminal keeps two files of at most this size.
const BUFFER_BYTES: u64 = 512 << 10;
const LAUNCH_WITHIN: Duration = Duration::from_secs(30);
/// The variables that describe the pane. They come from tmux instead of from the caller.
const TERMINAL_VARIABLES: [&str; 5] = ["TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TMUX", "TMUX_PANE"];

/// A managed terminal's files.
pub struct Files {
    pub output: PathBuf,
    /// This file holds the command and its environment until the pane has read them. If they were passed as arguments,
    /// any user could see them.
    pub launch: PathBuf,
}

impl Files {
    pub fn of(data_dir: &DataDir, terminal: Uuid) -> Self {
        let output = data_dir.buffers().join(format!("{terminal}.out"));
        Self { launch: output.with_extension("launch"), output }
    }

    pub fn read_output(&self) -> String {
        let parts = [older(&self.output), self.output.clone()].map(|path| fs::read(path).unwrap_or_default());
        String::from_utf8_lossy(&parts.concat()).into_owned()
    }

    pub fn remove(&self) {
        for path in [&older(&self.output), &self.output, &self.launch] {
            // Errors are ignored, since not all of the files exist.
            let _ = fs::remove_file(path);
        }
    }
}

/// Waits for the launch file, and replaces this process with the command in it. The daemon writes the file only after
/// it has recorded the terminal, so that the command's first hook finds the record.
pub fn become_command(file: &Path) -> anyhow::Result<std::convert::Infallible> {
    let end = Instant::now() + LAUNCH_WITHIN;
    while !file.exists() && Instant::now() < end {
        std::thread::sleep(Duration::from_millis(5));
    }
    let launch = pb::Launch::decode(&*fs::read(file).context("hccd never sent the command")?)?;
    fs::remove_file(file)?;
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(launch.umask as rustix::fs::RawMode));
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: launch.open_files.min(files.maximum).or(files.maximum), ..files })?;

    let (program, args) = launch.argv.split_first().context("there is no command")?;
    let mut command = Command::new(OsStr::from_bytes(program));
    command.args(args.iter().map(|arg| OsStr::from_bytes(arg))).current_dir(&launch.cwd).env_clear();
    command.envs(variables(&launch));
    for name in TERMINAL_VARIABLES {
        command.env_remove(name).envs(std::env::var_os(name).map(|value| (name, value)));
    }
    Err(command.exec()).with_context(|| format!("cannot run {}", OsStr::from_bytes(program).display()))
}

/// Returns the names and values of a launch's environment.
pub fn variables(launch: &pb::Launch) -> impl Iterator<Item = (&OsStr, &OsStr)> {
    launch.environment.iter().filter_map(|entry| {
        let mut parts = entry.splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
        parts.next().zip(parts.next())
    })
}

/// Copies stdin to `output`, which is a [`CappedFile`].
pub fn keep_output(output: &Path) -> io::Result<()> {
    io::copy(&mut io::stdin().lock(), &mut CappedFile::open(output.into(), BUFFER_BYTES)?).map(drop)
}
