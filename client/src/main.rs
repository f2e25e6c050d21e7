use std::process::ExitCode;

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().collect();
    if let Some(code) = hccctl::shim::run_if_called_as_one(&args) {
        return code;
    }
    // Before any parsing: a provider takes the exit code of a usage error for "deny".
    match hccctl::hook::arguments(&args) {
        Some(args) => hccctl::hook::run(args),
        None => hccctl::cli::run(&args),
    }
}
