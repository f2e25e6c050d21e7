//! Starts, adopts, reads, types into and stops peers' terminals.

use std::path::Path;

use hcc_proto::{Code, Failure, HUMAN, Result, limits, pb, text};
use prost::Message;
use uuid::Uuid;

use crate::{
    domain::{
        ids::{PeerId, ProjectId},
        input,
        peers::{Evidence, Peer, Session, identity},
        terminals,
        terminals::{Pane, Skipped, Terminal},
        time::WallTime,
    },
    engine::{
        commands,
        commands::terminals::{PutTerminal, StopTerminal, typing_targets},
        state::{project::Project, view::View},
    },
    host::{descendants::Descendants, files, git, pane::Files, process, tmux, tree, tree::ProjectLocation},
    render::context,
    services::{Daemon, off_thread, remote_paths, requests, requests::RequestContext},
    store::read,
};

const MAX_LINES: u32 = 10_000;

/// Records a tmux pane that the user made.
pub async fn adopt(
    daemon: &Daemon,
    context: RequestContext,
    request: pb::AdoptTerminalRequest,
) -> Result<pb::Terminal> {
    let (peer, _one_at_a_time) = (input::local_peer(&request.peer)?, daemon.terminal_changes.lock().await);
    let (pane, command) = tmux::find(Path::new(&request.socket), &request.pane).await?;
    let pane_process = pane.process;
    let of_pane =
        move |view: &View| view.project.terminals.values().find(|it| it.pane.process == pane_process).cloned();
    let of_pane = daemon.engine.view(context.project(), of_pane).await?;
    for old in
        find(daemon, &context, peer.address()).await.into_iter().chain(of_pane).filter(|old| old.exited_at.is_none())
    {
        let is_same = old.peer == peer && old.pane.process == pane_process;
        if old.managed.is_some() || !(is_same || old.detached || request.force) {
            let advice =
                if old.managed.is_some() { "`hccctl peer stop --kill` ends it" } else { "--force replaces it" };
            return Err(Code::SessionExists.because(format!("{} has the terminal {}; {advice}", old.peer, old.pane.id)));
        }
    }
    let cwd = request.cwd.unwrap_or_else(|| context.caller.place.tree.display().to_string());
    let terminal = new_terminal(
        &context,
        peer.address(),
        request.kind.as_deref().unwrap_or("shell"),
        request.role.as_deref(),
        &command,
        &cwd,
    )?(pane);
    daemon.engine.command(context.caller, PutTerminal { terminal, named: true, place: None }).await
}

/// Detaches a terminal, or kills one that hcc started.
pub async fn stop(daemon: &Daemon, context: RequestContext, request: pb::StopTerminalRequest) -> Result<pb::Terminal> {
    let _one_at_a_time = daemon.terminal_changes.lock().await;
    let terminal = find(daemon, &context, &request.terminal).await?;
    if request.kill && terminal.managed.is_none() {
        return Err(Code::BadState.because("hcc did not start that terminal, so it does not kill it"));
    }
    let mut warning = None;
    if request.kill && request.keep_background {
        kill(daemon, &terminal).await?;
    } else if request.kill {
        // They are listed first, since they lose their parent when the command ends.
        let descendants = Descendants::of(terminal.id, terminal.pane.process).await?;
        kill(daemon, &terminal).await?;
        let survivors = descendants.end().await?;
        warning = (!survivors.is_empty()).then(|| format!("these still run: {}", survivors.join(", ")));
    }
    let stopped = daemon.engine.command(context.caller, StopTerminal { id: terminal.id, killed: request.kill }).await?;
    Ok(pb::Terminal { warning, ..stopped })
}

/// Returns a terminal's last lines.
pub async fn tail(
    daemon: &Daemon,
    context: RequestContext,
    request: pb::TailTerminalRequest,
) -> Result<pb::TerminalText> {
    let (terminal, lines) = (find(daemon, &context, &request.terminal).await?, request.lines.clamp(1, MAX_LINES));
    let (managed_as, files) =
        (terminal.managed.as_ref().map(|_| terminal.id), Files::of(&daemon.data_dir, terminal.id));
    let (all, exit_code) = match tmux::capture(&terminal.pane, managed_as, lines).await {
        Some(captured) => captured,
        None if managed_as.is_some() => off_thread(move || Ok((text::printable(&files.read_output()), None))).await?,
        None => return Err(tmux::not_running()),
    };
    let mut last: Vec<_> = all.trim_end().lines().rev().take(lines as usize).map(str::trim_end).collect();
    last.reverse();
    Ok(pb::TerminalText { peer: terminal.peer.into(), text: last.join("\n"), exit_code })
}

/// Types text into a terminal.
pub async fn inject(daemon: &Daemon, context: RequestContext, request: pb::InjectRequest) -> Result<pb::Injected> {
    let typed = input::any("text", &request.text, limits::BODY)?.replace("\r\n", "\n");
    if typed.contains(|c: char| c.is_control() && c != '\n' && c != '\t') {
        return Err(Code::BadArgs.because("the text holds a control character, which a terminal would take for a key"));
    }
    let terminal = find(daemon, &context, &request.terminal).await?;
    if terminal.status() != "running" {
        return Err(Code::SessionNotRunning.because(format!(
            "the terminal of {} is {}",
            terminal.peer,
            terminal.status()
        )));
    }
    tmux::type_text(&terminal.pane, &typed, request.enter).await?;
    Ok(pb::Injected { terminals: vec![terminal.id.to_string()], skipped: Vec::new() })
}

/// Types a message into its recipients' terminals, where an idle agent has the keyboard.
pub async fn inject_message(
    daemon: &Daemon,
    context: RequestContext,
    request: pb::InjectMessageRequest,
) -> Result<pb::Injected> {
    let message = daemon.readers.by_number(read::mail::get(context.project(), request.message_id)).await?.row;
    let (typed, mut outcome) = (context::typed_message(&message), pb::Injected::default());
    for (terminal, agents) in daemon.engine.view(context.project(), move |view| typing_targets(view, &message)).await? {
        // A suspended agent's shell has the keyboard, and would run the text.
        let has_keyboard = |agent: &_| process::has_keyboard_of(*agent, terminal.pane.process);
        let done = match agents {
            Ok(agents) if agents.iter().any(has_keyboard) => {
                tmux::type_text(&terminal.pane, &typed, request.enter).await.map_err(|_| Skipped::SessionNotRunning)
            }
            Ok(_) => Err(Skipped::UnsupportedSessionKind),
            Err(why) => Err(why),
        };
        match done {
            Ok(()) => outcome.terminals.push(terminal.id.to_string()),
            Err(why) => outcome.skipped.push(why.to_string()),
        }
    }
    Ok(outcome)
}

/// Finds a terminal of the caller's project by its id or its peer.
pub async fn find(daemon: &Daemon, context: &RequestContext, wanted: &str) -> Result<Terminal> {
    let wanted = wanted.trim().to_owned();
    daemon.engine.view(context.project(), move |view| commands::terminals::find(view.project, &wanted)).await?
}

/// Ends a managed terminal's command, and deletes its files.
pub async fn kill(daemon: &Daemon, terminal: &Terminal) -> Result<()> {
    tmux::kill_managed(&terminal.pane, terminal.id).await?;
    Files::of(&daemon.data_dir, terminal.id).remove();
    Ok(())
}

/// Starts a command in a new managed terminal, or returns the peer's existing terminal if that serves the request.
pub async fn start(
    daemon: &Daemon,
    context: RequestContext,
    mut request: pb::StartTerminalRequest,
) -> Result<pb::Terminal> {
    let _one_at_a_time = daemon.terminal_changes.lock().await;
    let (project, id, mut launch) =
        (context.project(), Uuid::from(context.caller.request), request.launch.take().unwrap_or_default());
    remote_paths::check_has_root(&context.caller.place.root)?;
    let (cwd, roots) = (launch.cwd.clone(), daemon.engine.roots());
    let found =
        off_thread(move || Ok(ProjectLocation::of(&roots, &tree::existing_directory("directory", cwd.as_ref())?)));
    let place = match found.await?.filter(|place| place.project == project) {
        Some(place) => Some((place.tree.clone(), git::branch(&place.tree).await.unwrap_or_default())),
        None => None,
    };
    let resumes = request.resumes.as_ref().map(requests::session).transpose()?;
    let resumed = daemon.engine.view(project, move |view| owner_of(view.project, resumes.as_ref()?)).await?;
    let asked_for = request.peer.as_deref().map(input::peer_name).transpose()?;
    if asked_for == Some(HUMAN) {
        return Err(Code::BadArgs.because(format!("{HUMAN} is your own name, so choose another for the terminal")));
    }
    let name = resumed.as_ref().map(|(name, _)| name.as_str()).or(asked_for);
    let warning = asked_for
        .filter(|asked| Some(*asked) != name)
        .map(|asked| format!("that session keeps its name, and is not {asked}"));
    let digest = terminals::environment_digest(&launch.environment);

    // A request that is sent again finds the terminal that it started.
    let old = match find(daemon, &context, &id.to_string()).await {
        Ok(own) => Some(own),
        Err(_) => find(daemon, &context, name.unwrap_or_default()).await.ok(),
    };
    match old {
        Some(old) if old.id == id || keeps(&old, &request, &digest)? => {
            return daemon
                .engine
                .command(
                    context.caller,
                    PutTerminal { terminal: Terminal { detached: false, ..old }, named: false, place: None },
                )
                .await;
        }
        Some(old) if old.managed.is_some() => kill(daemon, &old).await?,
        _ => {}
    }
    let peer = name.map_or_else(|| identity::generated_name(&request.kind, &id.to_string()).into(), String::from);
    if !request.force {
        check_free(daemon, project, &peer, resumed.as_ref().is_some_and(|(_, open)| *open)).await?;
    }

    let command = terminals::shown_command(&launch.argv);
    let terminal = new_terminal(&context, &peer, &request.kind, request.role.as_deref(), &command, &launch.cwd)?;
    let root = context.caller.place.root.display();
    let own = [Descendants::mark(id), format!("HCC_ROOT={root}"), format!("HCC_PEER={}", name.unwrap_or_default())];
    launch.environment.extend(own.map(String::into_bytes));

    let terminal = Terminal {
        managed: Some(digest),
        ..terminal(tmux::start(&daemon.data_dir, id, request.width, request.height).await?)
    };
    let launched = async {
        let recorded = daemon
            .engine
            .command(context.caller, PutTerminal { terminal: terminal.clone(), named: name.is_some(), place })
            .await?;
        let path = Files::of(&daemon.data_dir, id).launch;
        files::replace(&daemon.data_dir, &path, &launch.encode_to_vec())
            .map_err(|error| Failure::io(path.display(), error))?;
        Ok(pb::Terminal { warning, ..recorded })
    };
    let outcome = launched.await;
    if outcome.is_err() {
        // The pane would otherwise wait for its launch file until it times out.
        let _ = kill(daemon, &terminal).await;
    }
    outcome
}

/// Whether the peer's `old` terminal serves the request. False means that it is replaced, and an error that it is in
/// the way.
fn keeps(old: &Terminal, request: &pb::StartTerminalRequest, digest: &str) -> Result<bool> {
    let exists = |advice| {
        let why = format!("{} has a terminal that is running, as pid {}; {advice}", old.peer, old.pane.process.pid);
        Err(Code::SessionExists.because(why).with("peer", old.peer.address()))
    };
    match &old.managed {
        _ if old.exited_at.is_some() || request.force => Ok(false),
        None if old.detached => Ok(false),
        None => exists("hcc did not start it, and --force only stops using it"),
        Some(old_digest) if request.restart_env => Ok(old_digest == digest),
        Some(_) if request.reuse => Ok(true),
        Some(_) => exists("`hccctl peer attach` opens it, and --force replaces it"),
    }
}

/// Returns the name of a session's peer, and whether that session is open in a running process.
fn owner_of(project: &Project, session: &Session) -> Option<(String, bool)> {
    let peer = project.roster.of_session(session)?;
    Some((peer.id.to_string(), peer.is_bound(Some(session), None) && peer.evidence() == Evidence::Live))
}

/// Fails if the peer already has a running process.
async fn check_free(daemon: &Daemon, project: ProjectId, peer: &str, resumes_open_session: bool) -> Result<()> {
    let id = PeerId::local(peer);
    let processes =
        move |view: &View| Vec::from_iter(view.project.roster.get(&id).into_iter().flat_map(Peer::processes));
    // The engine may not have heard yet of an exit that has just happened.
    let Some(running) = daemon.engine.view(project, processes).await?.into_iter().find(|it| process::is_running(*it))
    else {
        return Ok(());
    };
    let code = if resumes_open_session { Code::ProviderSessionInUse } else { Code::PeerInUse };
    Err(code
        .because(format!("{peer} is running already, as pid {}; --force starts it anyway", running.pid))
        .with("peer", peer))
}

/// Checks a terminal's details and returns a function that builds it from a pane. So a pane is only made for a terminal
/// that can be recorded.
fn new_terminal(
    context: &RequestContext,
    peer: &str,
    kind: &str,
    role: Option<&str>,
    command: &str,
    cwd: &str,
) -> Result<impl FnOnce(Pane) -> Terminal + use<>> {
    let (id, peer, kind) =
        (context.caller.request.into(), input::local_peer(peer)?, input::line("kind", kind, limits::NAME)?.into());
    let (role, cwd) = (input::label("role", role)?, input::any("directory", cwd, limits::PATH)?.into());
    let command = text::clip(command, limits::TITLE.bytes).into_owned();
    Ok(move |pane| Terminal {
        id,
        peer,
        has_had_session: false,
        kind,
        role,
        command,
        cwd,
        pane,
        managed: None,
        detached: false,
        created_at: WallTime::EPOCH,
        exited_at: None,
    })
}
