//! The entry point of `hccctl`, which runs as a shim, as a hook or as an ordinary command.

use std::process::ExitCode;

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().collect();
    if let Some(code) = hccctl::shim::run_if_called_as_one(&args) {
        return code;
    }
    // Hooks are picked out before clap parses anything, because an agent CLI takes exit code 2, that of a usage error,
    // as a denial.
    match hccctl::hook::arguments(&args) {
        Some(args) => hccctl::hook::run(args),
        None => hccctl::cli::run(&args),
    }
}
