//! This program under a provider's name. An interactive launch in a project gets a managed terminal; any other
//! becomes the real CLI, with nothing changed and nothing created.

use std::{
    ffi::OsString,
    io::{IsTerminal, stdin, stdout},
    process::{Command, ExitCode},
};

use hcc_proto::{home::Home, pb};

use crate::{
    caller::{self, variable},
    cli,
    commands::{Client, launch::become_command, terminals},
    connection::Autostart,
    output,
    providers::{self, Provider},
};

pub fn run_if_called_as_one(args: &[OsString]) -> Option<ExitCode> {
    let (called_as, arguments) = args.split_first()?;
    let provider = providers::of_program(called_as)?;
    let Some(real) = provider.real_program() else {
        output::remark(&format!("{} is not on the PATH; only hcc's shim for it is", provider.name()));
        return Some(127.into());
    };
    let argv = [real.clone().into()].into_iter().chain(arguments.iter().cloned()).collect();
    Some(in_terminal(provider, argv).unwrap_or_else(|| become_command(Command::new(real).args(arguments)).into()))
}

/// `None` if no terminal was started, for whatever reason.
fn in_terminal(provider: &'static dyn Provider, argv: Vec<OsString>) -> Option<ExitCode> {
    let opens = variable("HCC_SHIM_NO_ATTACH").is_none();
    let is_interactive = (!opens || (stdin().is_terminal() && stdout().is_terminal()))
        && !provider.is_headless(&providers::lossy(&argv[1..]));
    let home = Home::from_env()
        .ok()
        .filter(|home| is_interactive && variable("HCC_TERMINAL").is_none() && caller::stands_in_project(home, None))?;
    which::which("tmux").ok()?;

    let request = terminals::start_request(argv, caller::absolute(".".as_ref()).ok()?);
    let request = pb::StartTerminalRequest { peer: variable("HCC_PEER"), reuse: true, ..request };
    let managed = cli::block_on(async {
        let mut client = Client::guest(home, Autostart::Never, None);
        let terminal = client.call(request).await?;
        // From here on the agent runs, and must not be started a second time.
        let code = if opens { terminals::open(&mut client, &terminal).await } else { Ok(0) };
        Ok(code.map_or_else(|failure| output::fail(&failure, false), ExitCode::from))
    });
    managed.ok()
}
