//! `hccctl hook`: one provider event in, at most one answer out. Whatever goes wrong, it exits 0 within a second.

mod failsafe;

use std::{
    collections::BTreeSet,
    ffi::OsString,
    io::{self, Read},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::Parser;
use hcc_proto::{
    Code, Failure, Result,
    home::Home,
    limits,
    locate::{self, Ancestry},
    pb,
};

use self::failsafe::Failsafe;
use crate::{
    caller, cli,
    connection::{Autostart, Connection, DEADLINE},
    providers::{Event, PROVIDERS, Provider},
};

#[derive(Parser)]
#[command(bin_name = "hccctl hook")]
pub struct Args {
    /// The agent CLI that sent the event
    #[arg(long, default_value = "claude", value_parser = PROVIDERS.map(|provider| provider.name()))]
    provider: String,
    // hello-cc names the event here. The one on stdin counts.
    #[arg(hide = true)]
    event: Option<String>,
}

/// The arguments from `hook` on, less the global options, if this is a hook that asks for no help.
pub fn arguments(args: &[OsString]) -> Option<Vec<OsString>> {
    let (mut words, mut own) = (args.iter().skip(1), Vec::new());
    while let Some(word) = words.next() {
        match word.to_str() {
            Some("-h" | "--help") => return None,
            Some("--root") => drop(words.next()),
            Some(global) if global == "--json" || global.starts_with("--root=") => {}
            _ if own.is_empty() && word != "hook" => return None,
            _ => own.push(word.clone()),
        }
    }
    Some(own).filter(|own| !own.is_empty())
}

pub fn run(args: Vec<OsString>) -> ExitCode {
    let args = Args::try_parse_from(args);
    let named = PROVIDERS.into_iter().find(|provider| args.as_ref().is_ok_and(|args| args.provider == provider.name()));
    let provider = named.unwrap_or(PROVIDERS[0]);
    let failsafe = Failsafe::arm(provider);
    let usage = |error: clap::Error| Code::BadArgs.because(error.to_string().lines().next().unwrap_or_default());
    if let Err(failure) = args.map_err(usage).and_then(|_| respond(provider, failsafe)) {
        failsafe.give_up(&failure.message);
    }
    ExitCode::SUCCESS
}

fn respond(provider: &dyn Provider, failsafe: &Failsafe) -> Result<()> {
    let Some(event) = read_event(provider)? else { return Ok(()) };
    let (home, cwd) = (Home::from_env()?, caller::absolute(event.cwd.as_deref().unwrap_or(".").as_ref())?);
    let roots = home.read_roots();
    // An unreadable list is no proof of being outside every project. The daemon knows, and writes it anew on start.
    let in_project = |path: &Path| roots.as_ref().map_or(true, |roots| is_in_project(roots, path));
    let mut places = [caller::variable("HCC_ROOT"), Some(cwd.clone()), provider.project_dir()].into_iter().flatten();
    let root = places.find(|dir| in_project(dir.as_ref()));
    let concerns_a_project = root.is_some() || event.paths.iter().any(|path| in_project(&Path::new(&cwd).join(path)));
    failsafe.set_in_project(concerns_a_project);
    if !concerns_a_project {
        return Ok(());
    }
    let call = Some(pb::Call { cwd, root, env_peer: caller::variable("HCC_PEER"), ..pb::Call::default() });
    let session = Some(pb::Session { provider: provider.name().into(), id: event.session_id.clone() });
    let report = pb::ReportRequest {
        call: call.clone(),
        session: session.clone(),
        moment: event.moment.into(),
        paths: event.paths.clone(),
        reaches_model: event.reaches_model && !stdout_is_discarded(),
        provider_pid: provider.pid(),
        program: caller::program(),
    };
    cli::block_on(async {
        let mut connection = Connection::new(home, Autostart::UnlessStopped);
        let verdict = connection.call(report, DEADLINE).await?;
        let Some(answer) = provider.answer(&event, &verdict) else { return Ok(()) };
        let delivered = failsafe.print(&answer);
        let pb::Verdict { shown, previewed, .. } = verdict;
        if !delivered || !shown.is_empty() || !previewed.is_empty() {
            connection.call(pb::ConfirmRequest { call, session, delivered, shown, previewed }, DEADLINE).await?;
        }
        Ok(())
    })
}

fn read_event(provider: &dyn Provider) -> Result<Option<Event>> {
    let mut input = Vec::new();
    let read = io::stdin().take(limits::HOOK_INPUT.bytes as u64 + 1).read_to_end(&mut input);
    limits::HOOK_INPUT.check("hook's input", read.map_err(|error| Failure::io("stdin", error))?)?;
    let json = input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&input);
    provider.parse(json).map_err(|error| Code::BadArgs.because(format!("the hook's input was not understood: {error}")))
}

fn is_in_project(roots: &BTreeSet<PathBuf>, path: &Path) -> bool {
    let registered = |path: PathBuf| Ancestry::of(&path).nearest(|root| roots.contains(root)).is_some();
    !roots.is_empty() && (registered(locate::resolve(path)) || registered(locate::tidy(path)))
}

/// Rust points a closed stdout at /dev/null, where every write succeeds and mail would be lost.
fn stdout_is_discarded() -> bool {
    use rustix::fs::{FileType, fstat, stat};
    fstat(io::stdout()).is_ok_and(|out| {
        FileType::from_raw_mode(out.st_mode) == FileType::CharacterDevice
            && stat("/dev/null").is_ok_and(|null| null.st_rdev == out.st_rdev)
    })
}
