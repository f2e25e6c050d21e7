//! The `Terminals` service.

use std::path::Path;

use hcc_proto::{Code, Failure, Result, limits, pb, text};
use prost::Message;
use tonic::Request;
use uuid::Uuid;

use crate::{
    domain::{
        input,
        peers::identity,
        terminals,
        terminals::{Pane, Skipped, Terminal},
    },
    engine::terminals::{Put, Stop},
    host::{files, pane::Files, process, tmux, tree},
    render::context,
    store,
    transport::grpc::{Api, Reply, arrival, arrival::RequestContext, off_thread, reply},
};

const MAX_LINES: u32 = 10_000;

#[tonic::async_trait]
impl pb::terminals_server::Terminals for Api {
    async fn start_terminal(&self, request: Request<pb::StartTerminalRequest>) -> Reply<pb::Terminal> {
        let (context, request) = self.arrive_to_write(request).await?;
        // A task of its own, so that a caller that goes leaves no pane unrecorded.
        let api = self.clone();
        let started = tokio::spawn(async move { api.start(context, request).await });
        reply(started.await.map_err(|error| Code::Internal.because(error.to_string()))?)
    }

    async fn adopt_terminal(&self, request: Request<pb::AdoptTerminalRequest>) -> Reply<pb::Terminal> {
        let (context, request) = self.arrive_to_write(request).await?;
        let (peer, _one_at_a_time) = (input::peer_name(&request.peer)?, self.terminal_changes.lock().await);
        let (pane, command) = tmux::find(Path::new(&request.socket), &request.pane).await?;
        let pane_process = pane.process;
        let of_pane = self.engine.view(context.project(), move |view| view.terminal_of_pane(pane_process)).await?;
        for old in self.find(&context, peer).await.into_iter().chain(of_pane).filter(|old| old.exited_ms.is_none()) {
            let is_same = old.peer == peer && old.pane.process == pane_process;
            if old.managed.is_some() || !(is_same || old.detached || request.force) {
                let advice =
                    if old.managed.is_some() { "`hccctl peer stop --kill` ends it" } else { "--force replaces it" };
                return reply(Err(
                    Code::SessionExists.because(format!("{} has the terminal {}; {advice}", old.peer, old.pane.id))
                ));
            }
        }
        let cwd = request.cwd.unwrap_or_else(|| context.caller.place.tree.display().to_string());
        let terminal = new_terminal(
            &context,
            peer,
            request.kind.as_deref().unwrap_or("shell"),
            request.role.as_deref(),
            &command,
            &cwd,
        )?(pane);
        reply(self.engine.command(context.caller, Put { terminal, named: true }).await)
    }

    async fn stop_terminal(&self, request: Request<pb::StopTerminalRequest>) -> Reply<pb::Terminal> {
        let (context, request) = self.arrive(request).await?;
        let _one_at_a_time = self.terminal_changes.lock().await;
        let terminal = self.find(&context, &request.terminal).await?;
        if request.kill && terminal.managed.is_none() {
            return reply(Err(Code::BadState.because("hcc did not start that terminal, so it does not kill it")));
        }
        if request.kill {
            self.kill(&terminal).await?;
        }
        reply(self.engine.command(context.caller, Stop { id: terminal.id, killed: request.kill }).await)
    }

    async fn get_terminal(&self, request: Request<pb::GetTerminalRequest>) -> Reply<pb::Terminal> {
        let (context, request) = self.arrive(request).await?;
        let (terminal, place) = (self.find(&context, &request.terminal).await?, context.caller.place);
        reply(self.engine.view(place.project, move |view| view.describe_terminal(&terminal, &place.root)).await)
    }

    async fn list_terminals(&self, request: Request<pb::ListTerminalsRequest>) -> Reply<pb::TerminalList> {
        let (context, request) = self.arrive(request).await?;
        let (place, page) = (context.caller.place, request.page.unwrap_or_default());
        reply(self.engine.view(place.project, move |view| view.terminals(&place.root, &page)).await)
    }

    async fn tail_terminal(&self, request: Request<pb::TailTerminalRequest>) -> Reply<pb::TerminalText> {
        let (context, request) = self.arrive(request).await?;
        let (terminal, lines) = (self.find(&context, &request.terminal).await?, request.lines.clamp(1, MAX_LINES));
        let (managed_as, files) =
            (terminal.managed.as_ref().map(|_| terminal.id), Files::of(&self.data_dir, terminal.id));
        let (all, exit_code) = match tmux::capture(&terminal.pane, managed_as, lines).await {
            Some(captured) => captured,
            None if managed_as.is_some() => {
                off_thread(move || Ok((text::printable(&files.read_output()), None))).await?
            }
            None => return reply(Err(tmux::not_running())),
        };
        let mut last: Vec<_> = all.trim_end().lines().rev().take(lines as usize).map(str::trim_end).collect();
        last.reverse();
        reply(Ok(pb::TerminalText { peer: terminal.peer, text: last.join("\n"), exit_code }))
    }

    async fn inject(&self, request: Request<pb::InjectRequest>) -> Reply<pb::Injected> {
        let (context, request) = self.arrive(request).await?;
        let typed = input::any("text", &request.text, limits::BODY)?.replace("\r\n", "\n");
        if typed.contains(|c: char| c.is_control() && c != '\n' && c != '\t') {
            return reply(Err(
                Code::BadArgs.because("the text holds a control character, which a terminal would take for a key")
            ));
        }
        let terminal = self.find(&context, &request.terminal).await?;
        if terminal.status() != "running" {
            return reply(Err(Code::SessionNotRunning.because(format!(
                "the terminal of {} is {}",
                terminal.peer,
                terminal.status()
            ))));
        }
        tmux::type_text(&terminal.pane, &typed, request.enter).await?;
        reply(Ok(pb::Injected { terminals: vec![terminal.id.to_string()], skipped: Vec::new() }))
    }

    async fn inject_message(&self, request: Request<pb::InjectMessageRequest>) -> Reply<pb::Injected> {
        let (context, request) = self.arrive(request).await?;
        let message =
            store::mail::get(&mut *self.readers.get().await?, context.project(), request.message_id).await?.row;
        let (typed, mut outcome) = (context::typed_message(&message), pb::Injected::default());
        for (terminal, agents) in self.engine.view(context.project(), move |view| view.prompts_for(&message)).await? {
            // An agent that was suspended has left its shell in front.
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
        reply(Ok(outcome))
    }
}

impl Api {
    async fn find(&self, context: &RequestContext, wanted: &str) -> Result<Terminal> {
        let wanted = wanted.trim().to_owned();
        self.engine.view(context.project(), move |view| view.terminal(&wanted)).await?
    }

    pub async fn kill(&self, terminal: &Terminal) -> Result<()> {
        tmux::kill_managed(&terminal.pane, terminal.id).await?;
        Files::of(&self.data_dir, terminal.id).remove();
        Ok(())
    }

    async fn start(&self, context: RequestContext, mut request: pb::StartTerminalRequest) -> Result<pb::Terminal> {
        let _one_at_a_time = self.terminal_changes.lock().await;
        let (project, id, mut launch) =
            (context.project(), context.caller.request, request.launch.take().unwrap_or_default());
        let cwd = launch.cwd.clone();
        off_thread(move || tree::existing_directory("directory", cwd.as_ref())).await?;
        let resumes = request.resumes.as_ref().map(arrival::session).transpose()?;
        let resumed = self.engine.view(project, move |view| view.owner_of(resumes.as_ref()?)).await?;
        let asked_for = request.peer.as_deref().map(input::peer_name).transpose()?;
        let name = resumed.as_ref().map(|(name, _)| name.as_str()).or(asked_for);
        let warning = asked_for
            .filter(|asked| Some(*asked) != name)
            .map(|asked| format!("that session keeps its name, and is not {asked}"));
        let digest = terminals::environment_digest(&launch.environment);

        // A request that is sent again finds the terminal that it started.
        let old = match self.find(&context, &id.to_string()).await {
            Ok(own) => Some(own),
            Err(_) => self.find(&context, name.unwrap_or_default()).await.ok(),
        };
        match old {
            Some(old) if old.id == id || terminals::keeps(&old, &request, &digest)? => {
                return self
                    .engine
                    .command(context.caller, Put { terminal: Terminal { detached: false, ..old }, named: false })
                    .await;
            }
            Some(old) if old.managed.is_some() => self.kill(&old).await?,
            _ => {}
        }
        let peer = name.map_or_else(|| identity::generated_name(&request.kind, &id.to_string()), String::from);
        if !request.force {
            self.check_free(project, &peer, resumed.as_ref().is_some_and(|(_, open)| *open)).await?;
        }

        let command = terminals::shown_command(&launch.argv);
        let terminal = new_terminal(&context, &peer, &request.kind, request.role.as_deref(), &command, &launch.cwd)?;
        let root = context.caller.place.root.display();
        let own = [
            format!("HCC_TERMINAL={id}"),
            format!("HCC_ROOT={root}"),
            format!("HCC_PEER={}", name.unwrap_or_default()),
        ];
        launch.environment.extend(own.map(String::into_bytes));

        let terminal = Terminal {
            managed: Some(digest),
            ..terminal(tmux::start(&self.data_dir, id, request.width, request.height).await?)
        };
        let launched = async {
            let recorded =
                self.engine.command(context.caller, Put { terminal: terminal.clone(), named: name.is_some() }).await?;
            let path = Files::of(&self.data_dir, id).launch;
            files::replace(&self.data_dir, &path, &launch.encode_to_vec())
                .map_err(|error| Failure::io(path.display(), error))?;
            Ok(pb::Terminal { warning, ..recorded })
        };
        let outcome = launched.await;
        if outcome.is_err() {
            // It would give up by itself, after a while.
            let _ = self.kill(&terminal).await;
        }
        outcome
    }

    async fn check_free(&self, project: Uuid, peer: &str, resumes_open_session: bool) -> Result<()> {
        let name = peer.to_owned();
        let Some(running) = self.engine.view(project, move |view| view.process_of(&name)).await? else {
            return Ok(());
        };
        let code = if resumes_open_session { Code::ProviderSessionInUse } else { Code::PeerInUse };
        Err(code
            .because(format!("{peer} is running already, as pid {}; --force starts it anyway", running.pid))
            .with("peer", peer))
    }
}

/// Checks the details, so that a pane is only made for a terminal that can be recorded.
fn new_terminal(
    context: &RequestContext,
    peer: &str,
    kind: &str,
    role: Option<&str>,
    command: &str,
    cwd: &str,
) -> Result<impl FnOnce(Pane) -> Terminal + use<>> {
    let (id, peer, kind) =
        (context.caller.request, input::peer_name(peer)?.into(), input::line("kind", kind, limits::NAME)?.into());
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
        created_ms: 0,
        exited_ms: None,
    })
}
