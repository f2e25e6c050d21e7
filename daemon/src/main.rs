//! `hccd`: one daemon per user and host. It owns all of hcc's state and makes every decision.

mod api;
mod arbiter;
mod config;
mod detach;
mod host;
mod rules;
mod server;
mod store;

use std::process::ExitCode;

use clap::Parser;
use hcc_proto::home::{EXIT_HOME_IN_USE, Home};

/// The hcc daemon. hccctl starts it when needed. HCC_HOME selects its folder.
#[derive(Parser)]
#[command(version)]
struct Args {
    /// Run in the background, logging to hccd.log, and return once calls are answered
    #[arg(long)]
    detach: bool,
    /// Be the background half of --detach
    #[arg(long, hide = true)]
    detached: bool,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let outcome = Home::from_env().map_err(anyhow::Error::from).and_then(|home| match args {
        Args { detach: true, .. } => detach::launch(&home),
        Args { detached: true, .. } => {
            detach::be_detached(|ready| server::run(&home, ready)).map(|()| ExitCode::SUCCESS)
        }
        _ => server::run(&home, || {}).map(|()| ExitCode::SUCCESS),
    });
    outcome.unwrap_or_else(|error| {
        eprintln!("hccd: {error:#}");
        ExitCode::from(if error.is::<server::HomeInUse>() { EXIT_HOME_IN_USE } else { 1 })
    })
}
