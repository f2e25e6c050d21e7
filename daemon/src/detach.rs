//! Implements `--detach`, which runs the daemon in the background, in its own session and with no inherited files.
//!
//! The background process reports to its parent on stdout: an empty line when it is ready, or else why it failed.

use std::{
    io,
    io::{BufRead, BufReader, Read, Write},
    process::{Command, ExitCode, Stdio},
};

use anyhow::Context;
use hcc_platform::data_dir::{DataDir, open_private};

/// Starts the background process, and waits until it is ready or has failed.
pub fn launch(data_dir: &DataDir) -> anyhow::Result<ExitCode> {
    let log = data_dir
        .create()
        .and_then(|()| open_private(&data_dir.log()))
        .with_context(|| format!("cannot write to {}", data_dir.data.display()))?;
    // A pipe or file lock inherited from a hook or a script would otherwise stay open for as long as the daemon runs.
    close_fds::set_fds_cloexec(3, &[]);
    let mut command = Command::new(std::env::current_exe()?);
    if std::env::var_os("HCC_HOME").is_some_and(|folder| !folder.is_empty()) {
        // The variable may hold a relative path, and the daemon starts in `/`.
        command.env("HCC_HOME", &data_dir.data);
    }
    let mut daemon =
        command.arg("--detached").current_dir("/").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log).spawn()?;

    let mut said = BufReader::new(daemon.stdout.take().context("no pipe from the daemon")?);
    let mut report = String::new();
    said.read_line(&mut report)?;
    if report == "\n" {
        return Ok(ExitCode::SUCCESS);
    }
    said.read_to_string(&mut report)?;
    let status = daemon.wait()?;
    if report.is_empty() {
        report = format!("it ended with {status}; see {}", data_dir.log().display());
    }
    eprintln!("hccd: {}", report.trim_end());
    Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
}

/// Runs `serve` as the background process. `serve` calls its argument once it is ready.
pub fn be_detached(serve: impl FnOnce(fn()) -> anyhow::Result<()>) -> anyhow::Result<()> {
    rustix::process::setsid()?;
    // Write errors are ignored, because the parent may have exited.
    serve(|| drop(writeln!(io::stdout()))).inspect_err(|error| drop(writeln!(io::stdout(), "{error:#}")))
}
