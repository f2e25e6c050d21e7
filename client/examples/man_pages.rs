//! Writes a man page for each command into the folder that is named.

use clap::CommandFactory;

fn main() -> std::io::Result<()> {
    let mut command = hccctl::cli::Cli::command().disable_help_subcommand(true);
    command.build();
    clap_mangen::generate_to(command, std::env::args_os().nth(1).expect("name a folder"))
}
