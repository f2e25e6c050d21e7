//! Follows the sessions of remote callers, whose processes the daemon cannot see.

use std::time::Duration;

use hcc_proto::{Code, Result, limits, pb};
use uuid::Uuid;

use crate::{
    domain::{
        ids::ProjectId,
        input,
        peers::{Binding, Session, identity::IdentityHints},
    },
    engine::{
        commands::keep_alive::{KeepAlive, ProcessEvent},
        state::signals::Topic,
    },
    services::{Daemon, streams::StreamSender},
};

const RETRY: Duration = Duration::from_secs(1);

/// Checks a remote caller's name for its agent's process.
pub fn process_name(name: &str) -> Result<String> {
    input::line("agent process", name, limits::TITLE).map(String::from)
}

/// Gives a call the session that the agent process above it runs. If it runs several, the environment chooses.
pub fn identify(daemon: &Daemon, process: &str, hints: &mut IdentityHints) {
    let state = daemon.engine.snapshot();
    let bindings =
        state.real_projects().flat_map(|project| project.roster.local()).flat_map(|peer| peer.open_bindings());
    let is_its = |binding: &&Binding| binding.remotes.iter().any(|remote| remote.name == process);
    let sessions = Vec::from_iter(bindings.filter(is_its).filter_map(|binding| binding.session.as_ref()));
    if !hints.env_session.as_ref().is_some_and(|named| sessions.contains(&named)) {
        hints.env_session = sessions.last().copied().cloned().or(hints.env_session.take());
    }
}

/// Returns the stream of a session's process. The outer `None` means that the process does not run that session.
pub fn stream_of(daemon: &Daemon, project: ProjectId, session: &Session, process: &str) -> Option<Option<Uuid>> {
    let state = daemon.engine.snapshot();
    let remotes = state.project(project).ok()?.roster.of_session(session)?.remotes_of(session);
    Some(remotes.iter().find(|remote| remote.name == process)?.stream)
}

/// Keeps a session live until the caller goes, the session ends or a newer stream replaces this one.
pub async fn keep_alive(
    daemon: Daemon,
    project: ProjectId,
    session: Session,
    process: String,
    sender: StreamSender<pb::Done>,
) {
    let stream = Uuid::new_v4();
    let report =
        |event| daemon.engine.submit_when_room(KeepAlive { session: session.clone(), process: process.clone(), event });
    let keeping = sender.while_open(async {
        let peer = daemon.engine.snapshot().project(project)?.roster.of_session(&session).map(|peer| peer.id.clone());
        let peer = peer.ok_or_else(|| Code::NotFound.because("that session is not open"))?;
        let mut changes = daemon.engine.listen(Topic::Wake(project, peer));
        report(ProcessEvent::StreamOpened(stream)).await?;
        while stream_of(&daemon, project, &session, &process) == Some(Some(stream)) {
            changes.changed().await.map_err(|_| crate::engine::stopping())?;
        }
        Ok(pb::Done {})
    });
    let outcome = keeping.await;
    // A peer must not stay live because one write has failed.
    while report(ProcessEvent::StreamClosed(stream)).await.is_err() && !daemon.stop.is_cancelled() {
        tokio::time::sleep(RETRY).await;
    }
    sender.send(outcome).await;
}
