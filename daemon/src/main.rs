//! `hccd`: one daemon per user and host. It owns all of hcc's state and makes every decision.

mod cluster;
mod config;
mod detach;
mod domain;
mod engine;
mod host;
mod logging;
mod metrics;
mod offline;
mod record;
mod render;
mod server;
mod services;
#[cfg(test)]
mod simulation;
mod store;
mod supervisor;
mod sync;
mod transport;

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;
use hcc_platform::data_dir::{DataDir, EXIT_DATA_DIR_IN_USE};

/// mimalloc is used because the system's allocator costs about a sixth of a call's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The hcc daemon. hccctl starts it when needed. HCC_HOME selects its folder.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Args {
    /// Run in the background, logging to hccd.log, and return once calls are answered
    #[arg(long)]
    detach: bool,
    /// Log to hccd.log, which is capped, instead of to the journal or stderr
    #[arg(long)]
    log_to_file: bool,
    /// Be the background half of --detach
    #[arg(long, hide = true)]
    detached: bool,
    /// In a managed terminal: run the command in this launch file
    #[arg(long = "become", hide = true)]
    launch: Option<PathBuf>,
    /// In a managed terminal: copy stdin to this buffer
    #[arg(long, hide = true)]
    keep_output: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Offline>,
}

#[derive(clap::Subcommand)]
enum Offline {
    /// Read a whole database and say whether it is sound. It changes nothing
    Check {
        /// A backup [default: the daemon's own database]
        file: Option<PathBuf>,
    },
    /// Verify a backup and put it in the database's place, keeping the old one. Run `hccctl down` first
    Restore {
        /// From `hccctl backup`, or from the folder `backups`
        file: PathBuf,
    },
}

impl Args {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self { command: Some(Offline::Check { file }), .. } => {
                offline::check(&DataDir::from_env()?, file.as_deref())?
            }
            Self { command: Some(Offline::Restore { file }), .. } => offline::restore(&DataDir::from_env()?, &file)?,
            Self { launch: Some(file), .. } => match host::pane::become_command(&file)? {},
            Self { keep_output: Some(file), .. } => host::pane::keep_output(&file)?,
            Self { detach: true, .. } => return detach::launch(&DataDir::from_env()?),
            Self { detached: true, .. } => {
                detach::be_detached(|ready| server::run(&DataDir::from_env()?, true, ready))?
            }
            Self { log_to_file, .. } => server::run(&DataDir::from_env()?, log_to_file, || {})?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn main() -> ExitCode {
    let outcome = Args::parse().run();
    outcome.unwrap_or_else(|error| {
        eprintln!("hccd: {error:#}");
        ExitCode::from(if error.is::<server::DataDirInUse>() { EXIT_DATA_DIR_IN_USE } else { 1 })
    })
}
