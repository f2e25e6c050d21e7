//! The shims: `hccctl` run through a link named after an agent CLI. An interactive launch in a project
//! starts in a managed terminal. Any other launch executes the real CLI with the same arguments.

use std::{
    ffi::OsString,
    io::{IsTerminal, stderr, stdin, stdout},
    process::{Command, ExitCode},
};

use hcc_proto::pb;

use crate::{
    ancestors::{Running, ancestors},
    caller,
    cli::{launch::become_command, terminals},
    connection::Autostart,
    environment,
    environment::variable,
    ops::client::Client,
    output, providers,
    providers::Provider,
    runtime,
    target::Target,
};

/// A variable that holds `PID:COUNT`: the pid of a launch, and how many programs of the CLI's name on the PATH it has
/// already tried.
const PASSED: &str = "HCC_SHIM_PASSED";

/// Runs as a shim if this program was called by an agent CLI's name. Returns `None` if it was not.
pub fn run_if_called_as_one(args: &[OsString]) -> Option<ExitCode> {
    let (called_as, arguments) = args.split_first()?;
    let provider = providers::of_program(called_as)?;
    let wrappers = wrappers_passed();
    let mut candidates = provider.real_programs().into_iter().skip(wrappers);
    let Some(real) = candidates.next() else {
        output::remark(&format!("{} is not on the PATH; only hcc's shim for it is", provider.name()));
        return Some(127.into());
    };
    let argv = [real.clone().into()].into_iter().chain(arguments.iter().cloned()).collect();
    let passed = candidates.next().map(|_| (PASSED, format!("{}:{}", std::process::id(), wrappers + 1)));
    Some(
        in_terminal(provider, argv)
            .unwrap_or_else(|| become_command(Command::new(real).args(arguments).envs(passed)).into()),
    )
}

/// Returns how many programs on the PATH this launch has already tried. One of them may be another wrapper that
/// searches the PATH too and runs the shim again, which would otherwise loop forever.
fn wrappers_passed() -> usize {
    let is_this_launch = |pid: u32| {
        pid == std::process::id() || ancestors().take_while(Running::is_shell_or_script).any(|shell| shell.pid == pid)
    };
    let count =
        || variable(PASSED)?.split_once(':').filter(|(pid, _)| pid.parse().is_ok_and(is_this_launch))?.1.parse().ok();
    count().unwrap_or(0)
}

/// Starts the agent in a managed terminal and attaches to it. Returns `None` if no terminal was started, for whatever
/// reason.
fn in_terminal(provider: &'static dyn Provider, argv: Vec<OsString>) -> Option<ExitCode> {
    let opens = variable("HCC_SHIM_NO_ATTACH").is_none();
    let arguments = providers::lossy(&argv[1..]);
    // A redirection, or a descriptor such as that of `<(…)`, cannot follow the agent into another terminal.
    let can_move = (!opens || (stdin().is_terminal() && stdout().is_terminal() && stderr().is_terminal()))
        && !arguments.iter().any(|argument| argument.contains("/dev/fd/") || argument.contains("/proc/self/fd/"));
    let is_interactive = can_move && !provider.is_headless(&arguments);
    let is_managed = |target: &Target| target.remote.is_none() && caller::stands_in_project(target, None);
    let target =
        (is_interactive && variable("HCC_TERMINAL").is_none()).then(Target::from_env)?.ok().filter(is_managed)?;
    which::which("tmux").ok()?;

    let request = terminals::start_request(argv, environment::absolute(".".as_ref()).ok()?);
    // Reusing a running terminal would drop the arguments, so that is allowed only with none, or to resume a session.
    let reuse = arguments.is_empty() || request.resumes.is_some();
    let request = pb::StartTerminalRequest { peer: variable("HCC_PEER"), reuse, ..request };
    let managed = runtime::block_on(async {
        let mut client = Client::guest(target, Autostart::Never, None);
        let terminal = client.call(request).await?;
        // From here on the agent runs, and must not be started a second time.
        let code = if opens { terminals::open(&mut client, &terminal).await } else { Ok(0) };
        Ok(code.map_or_else(|failure| output::fail(&failure, false), ExitCode::from))
    });
    managed.ok()
}
