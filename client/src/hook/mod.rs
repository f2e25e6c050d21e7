//! `hccctl hook`: reads one event of an agent CLI, reports it to the daemon, and prints at most one answer. Whatever
//! goes wrong, it exits 0 within a second. Only `--wake` and `--keep-alive` run for longer.

mod failsafe;
mod keep_alive;
pub mod shell;
mod waker;

use std::{
    ffi::OsString,
    io,
    io::Write,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode, Stdio},
};

use clap::Parser;
use hcc_platform::{locate, locate::Ancestry};
use hcc_proto::{Code, Failure, Result, limits, pb, pb::Moment, text::clip};

use self::failsafe::Failsafe;
use crate::{
    args, caller,
    caller::Roots,
    connection::{Autostart, Connection, DEADLINE},
    environment, own_path, providers,
    providers::{
        Event, Hooked, Host, PROVIDERS, Waking, sender,
        tools::{Action, ShellCall, Tool},
    },
    runtime,
    target::{Target, agent_process},
};

const DEFAULT_PROVIDER: &str = "claude";

#[derive(Parser)]
#[command(bin_name = "hccctl hook")]
struct Line {
    #[command(flatten)]
    args: Args,
    #[command(flatten)]
    choice: Choice,
}

// The global options that a hook honours. They choose the daemon and the project.
#[derive(clap::Args)]
struct Choice {
    #[arg(long)]
    context: Option<String>,
    #[arg(long)]
    project: Option<String>,
}

impl Choice {
    fn target(&self) -> Result<Target> {
        Target::select(self.context.as_deref(), self.project.clone())
    }

    /// Returns the options as arguments, to pass them on to a helper.
    fn words(&self) -> impl Iterator<Item = String> {
        let context = self.context.iter().map(|name| format!("--context={name}"));
        context.chain(self.project.iter().map(|name| format!("--project={name}")))
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// The agent CLI that sent the event
    #[arg(long, default_value = DEFAULT_PROVIDER, value_parser = PROVIDERS.map(|provider| provider.name()))]
    provider: String,
    /// Wait in the background until the idle session has mail, and wake it
    #[arg(long)]
    wake: bool,
    // A hook starts this for a remote daemon, with its name for the provider's process.
    #[arg(long, hide = true)]
    keep_alive: Option<String>,
    // The pid of the provider's process, for a helper that has left that process's tree.
    #[arg(long, hide = true)]
    host: Option<u32>,
    // hello-cc passes the event's name here. It is ignored, since stdin names the event too.
    #[arg(hide = true)]
    event: Option<String>,
}

/// Returns the arguments from `hook` on, without the global options that a hook ignores. Returns `None` if the command
/// is not `hook`, or asks for help.
pub fn arguments(args: &[OsString]) -> Option<Vec<OsString>> {
    let (mut words, mut own, mut choice) = (args.iter().skip(1), Vec::new(), Vec::new());
    while let Some(word) = words.next() {
        match word.to_str() {
            Some("-h" | "--help") => return None,
            Some("--root") => drop(words.next()),
            Some(global) if global == "--json" || global.starts_with("--root=") => {}
            Some("--context" | "--project") => choice.extend([word].into_iter().chain(words.next())),
            Some(global) if global.starts_with("--context=") || global.starts_with("--project=") => choice.push(word),
            _ if own.is_empty() && word != "hook" => return None,
            _ => own.push(word.clone()),
        }
    }
    (!own.is_empty()).then(|| own.into_iter().chain(choice.into_iter().cloned()).collect())
}

/// Runs a hook or a waker, with the arguments that [`arguments`] returned.
pub fn run(args: Vec<OsString>) -> ExitCode {
    let line = Line::try_parse_from(args);
    let provider =
        providers::named(line.as_ref().map_or(DEFAULT_PROVIDER, |line| &line.args.provider)).unwrap_or(PROVIDERS[0]);
    if let Ok(Line { args: Args { wake: true, host, .. }, choice }) = &line {
        return waker::run(provider, *host, choice);
    }
    if let Ok(Line { args: Args { keep_alive: Some(name), host: Some(pid), .. }, choice }) = &line {
        return keep_alive::run(provider, *pid, name, choice);
    }
    let failsafe = Failsafe::arm(provider);
    let usage = |error: clap::Error| Code::BadArgs.because(error.to_string().lines().next().unwrap_or_default());
    if let Err(failure) = line.map_err(usage).and_then(|line| respond(provider, failsafe, &line.choice)) {
        failsafe.give_up(&failure.message);
    }
    ExitCode::SUCCESS
}

/// Reports the event on stdin to the daemon, prints its verdict, and confirms whether that was delivered.
fn respond(named: &'static dyn Hooked, failsafe: &Failsafe, choice: &Choice) -> Result<()> {
    // This host's list of roots says nothing about an explicit context or project, so failures are always shown.
    if choice.words().next().is_some() {
        failsafe.set_in_project(true);
    }
    let input = read_input()?;
    let provider = sender::of(named, &input)?;
    failsafe.set_sender(provider);
    let Some(event) = parse(provider, &input)? else { return Ok(()) };
    let (target, host) = (choice.target()?, provider.host());
    let roots = target.roots();
    let call = call(provider, &event, host, &roots)?;
    let is_before = event.moment == Moment::BeforeTool;
    let mut tool = event.tool.as_ref().and_then(|tool| describe(tool, is_before, &call.cwd, &roots));
    let in_project = |file: &pb::FileEffect| caller::is_in_project(&roots, &Path::new(&call.cwd).join(&file.path));
    let reaches_a_project = |tool: &pb::ToolCall| match tool.command {
        Some(_) => !tool.files.is_empty() || !tool.git.is_empty() || !tool.dirs.is_empty(),
        None => tool.files.iter().any(in_project),
    };
    // A session outside every project can still have opened a call in one, with a line that leads there.
    let ends_a_call = || {
        event.tool.iter().filter_map(|tool| describe(tool, true, &call.cwd, &roots)).any(|it| reaches_a_project(&it))
    };
    let concerns_a_project =
        call.root.is_some() || tool.as_ref().is_some_and(reaches_a_project) || (!is_before && ends_a_call());
    failsafe.set_in_project(concerns_a_project);
    // A tool that only reads is not reported before it runs. The hook after it updates the status and delivers mail.
    if !concerns_a_project || (is_before && tool.is_none()) {
        return Ok(());
    }
    for file in tool.iter_mut().flat_map(|tool| &mut tool.files) {
        file.path = target.spelled(&call.cwd, &file.path);
    }
    // A pid from a variable may be one of another pid namespace, so only an ancestor counts.
    let own_host = host.filter(|host| target.remote.is_some() && !host.shared);
    let agent_process = own_host.and_then(|host| agent_process(|ancestor| ancestor.pid == host.pid));
    let call = Some(pb::Call { agent_process: agent_process.clone(), ..target.complete(call) });
    let session = Some(provider.session(&event.session_id));
    let report = pb::ReportRequest {
        call: call.clone(),
        session: session.clone(),
        moment: event.moment.into(),
        tool,
        subagent: event.subagent.clone(),
        reaches_model: event.reaches_model && !stdout_is_discarded(),
        provider_pid: host.map(|host| host.pid),
        provider_is_shared: host.is_some_and(|host| host.shared),
        program: environment::program(),
        use_mcp: provider.needs_mcp(),
        detail: event.detail.as_deref().map(|detail| clip(detail, limits::TITLE.bytes).into()),
    };
    runtime::block_on(async {
        let mut connection = Connection::new(target, Autostart::UnlessStopped);
        let mut verdict = match connection.call(report, DEADLINE).await {
            Err(failure) if event.moment != Moment::BeforeTool => failsafe.fail(&failure),
            verdict => verdict?,
        };
        // A daemon of another version skips the fields that it does not know, and may let any call through.
        if connection.other_version.is_some() && is_before {
            verdict.warning =
                Some("hccd and hccctl differ in version, so the guard may be off; see `hccctl doctor`".into());
        }
        let answer = provider.answer(&event, &verdict);
        // A waker is needed from the start of the session too, since an interrupted turn sends no stop event.
        let needs_waker = matches!(event.moment, Moment::Start | Moment::Cleared)
            || (event.moment == Moment::Stop && verdict.context.is_none());
        let is_woken_from_outside = |host: &Host| {
            matches!(provider.waking(*host, &event.session_id), Waking::ByCommand(_) | Waking::BySocket(..))
        };
        // Failures are ignored. Senders are then told that the agent was not woken, and its locks last by their leases.
        if let Some(host) = host.filter(|host| needs_waker && is_woken_from_outside(host)) {
            let _ = leave_behind("--wake", provider, host, choice, &input);
        }
        if let Some((host, name)) = host.zip(agent_process).filter(|_| verdict.needs_keep_alive) {
            let _ = leave_behind(&format!("--keep-alive={name}"), provider, host, choice, &input);
        }
        let Some(answer) = answer else { return Ok(()) };
        let delivered = failsafe.print(&answer);
        let pb::Verdict { shown, previewed, .. } = verdict;
        if !delivered || !shown.is_empty() || !previewed.is_empty() {
            connection.call(pb::ConfirmRequest { call, session, delivered, shown, previewed }, DEADLINE).await?;
        }
        Ok(())
    })
}

/// Starts `hook` with `flag` in the background. `input` is this hook's own, which that process reads too.
fn leave_behind(flag: &str, provider: &dyn Hooked, host: Host, choice: &Choice, input: &[u8]) -> Result<()> {
    let mut helper = Command::new(own_path::current()?);
    helper.args(["hook", "--provider", provider.name(), flag, "--host", &host.pid.to_string()]).process_group(0);
    let started = helper.args(choice.words()).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let fed = started.and_then(|helper| helper.stdin.map_or(Ok(()), |mut stdin| stdin.write_all(input)));
    fed.map_err(|error| Failure::io(flag, error))
}

/// Describes a tool call for the daemon. Returns `None` before a call that cannot write.
fn describe(tool: &Tool, is_before: bool, cwd: &str, roots: &Roots) -> Option<pb::ToolCall> {
    let mut call = pb::ToolCall::default();
    match &tool.action {
        Action::Edit(files) => call.files = files.clone(),
        Action::Shell(ShellCall { command, dir_path }) => {
            let dir = Path::new(cwd).join(dir_path.as_deref().unwrap_or(""));
            if is_before {
                call = shell::effects(command, &dir, roots)?;
                call.dirs.extend(dir_path.as_ref().map(|_| dir.to_string_lossy().into()));
            } else {
                call.reads = shell::reads(command, &dir);
            }
            call.command = Some(clip(command, limits::TITLE.bytes).into());
        }
        Action::Read(_) | Action::Harmless if is_before => return None,
        Action::Read(files) => call.reads = files.clone(),
        Action::Harmless | Action::Lock => {}
        Action::Unknown => call.may_write_anywhere = true,
    }
    Some(pb::ToolCall {
        id: clip(&tool.id, limits::NAME.bytes).into(),
        name: clip(&tool.name, limits::NAME.bytes).into(),
        ..call
    })
}

/// Builds the `Call` for a hook's event. Its `root` is a directory in the session's project, if it has one.
fn call(provider: &dyn Hooked, event: &Event, host: Option<Host>, roots: &Roots) -> Result<pb::Call> {
    let cwd = environment::absolute(event.cwd.as_deref().unwrap_or(".").as_ref())?;
    // A shared server passes on the variables of whichever session started it.
    let own_variable = |name| environment::variable(name).filter(|_| !host.is_some_and(|host| host.shared));
    let places = [own_variable("HCC_ROOT"), Some(cwd.clone()), provider.project_dir()].into_iter().flatten();
    // Without the list of roots, as for a remote daemon, a checkout is the best guess.
    let files = if let Some(Tool { action: Action::Edit(files), .. }) = &event.tool { &files[..] } else { &[] };
    let edited = files.iter().filter_map(|file| Some(Path::new(&cwd).join(&file.path).parent()?.display().to_string()));
    let checkout = || places.clone().chain(edited).find(|dir| Ancestry::of(&locate::resolve(dir.as_ref())).in_git);
    let root = roots
        .is_err()
        .then(checkout)
        .flatten()
        .or_else(|| places.clone().find(|dir| caller::is_in_project(roots, dir.as_ref())));
    Ok(pb::Call { cwd, root, env_peer: own_variable("HCC_PEER"), ..pb::Call::default() })
}

fn read_input() -> Result<Vec<u8>> {
    let input = args::read_stdin("hook's input", limits::HOOK_INPUT)?;
    Ok(input.strip_prefix("\u{feff}".as_bytes()).map(Vec::from).unwrap_or(input))
}

fn parse(provider: &dyn Hooked, input: &[u8]) -> Result<Option<Event>> {
    provider
        .parse(input)
        .map_err(|error| Code::BadArgs.because(format!("the hook's input was not understood: {error}")))
}

/// Returns whether stdout is /dev/null, where every write succeeds and mail would be lost. Rust also points a closed
/// stdout there.
fn stdout_is_discarded() -> bool {
    use rustix::fs::{FileType, fstat, stat};
    fstat(io::stdout()).is_ok_and(|out| {
        FileType::from_raw_mode(out.st_mode) == FileType::CharacterDevice
            && stat("/dev/null").is_ok_and(|null| null.st_rdev == out.st_rdev)
    })
}
