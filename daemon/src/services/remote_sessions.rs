//! Follows the sessions of remote callers, whose processes the daemon cannot see.

use std::{
    collections::VecDeque,
    sync::{Mutex, PoisonError},
};

use hcc_proto::{Code, limits, pb};
use uuid::Uuid;

use crate::{
    domain::{
        ids::ProjectId,
        peers::{Session, Stream},
    },
    engine::{
        commands::keep_alive::{KeepAlive, StreamEvent},
        state::signals::Topic,
    },
    services::{Daemon, streams::StreamSender},
};

/// How many agent processes are remembered. A hook comes before each call of an agent, and renews its entry.
const PROCESSES_KEPT: usize = 1000;

/// The session of each remote agent process that has sent a hook, the newest first.
#[derive(Default)]
pub struct AgentProcesses(Mutex<VecDeque<(String, pb::Session)>>);

impl AgentProcesses {
    pub fn note(&self, report: &pb::ReportRequest) {
        let process = report.call.as_ref().and_then(|call| call.agent_process.as_ref());
        let process = process.filter(|it| !report.provider_is_shared && it.len() <= limits::TITLE.bytes);
        let session = report.session.as_ref().filter(|it| super::requests::session(it).is_ok());
        if let Some((process, session)) = process.zip(session) {
            let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            known.retain(|(other, _)| other != process);
            known.truncate(PROCESSES_KEPT - 1);
            known.push_front((process.clone(), session.clone()));
        }
    }

    /// Gives a call the session of the agent process above it. A session that the same CLI names in the environment
    /// stays, since one process may run several.
    pub fn identify(&self, call: &mut pb::Call) {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, session)) = known.iter().find(|(process, _)| Some(process) == call.agent_process.as_ref())
            && call.env_session.as_ref().is_none_or(|named| named.provider != session.provider)
        {
            call.env_session = Some(session.clone());
        }
    }
}

/// Returns the stream that keeps a session alive. The outer `None` means that the session is not open.
pub fn stream_of(daemon: &Daemon, project: ProjectId, session: &Session) -> Option<Option<Stream>> {
    let state = daemon.engine.snapshot();
    Some(state.project(project).ok()?.roster.of_session(session)?.remote_binding(session)?.keep_alive)
}

/// Keeps a session live until the caller goes, the session ends or a newer stream replaces this one.
pub async fn keep_alive(
    daemon: Daemon,
    project: ProjectId,
    session: Session,
    caller: Uuid,
    sender: StreamSender<pb::Done>,
) {
    let stream = Stream { caller, id: Uuid::new_v4() };
    let report = |event| daemon.engine.submit_when_room(KeepAlive { session: session.clone(), event });
    let keeping = sender.while_open(async {
        let peer = daemon.engine.snapshot().project(project)?.roster.of_session(&session).map(|peer| peer.id.clone());
        let peer = peer.ok_or_else(|| Code::NotFound.because("that session is not open"))?;
        let mut changes = daemon.engine.listen(Topic::Wake(project, peer));
        report(StreamEvent::Opened(stream)).await?;
        while stream_of(&daemon, project, &session) == Some(Some(stream)) {
            changes.changed().await.map_err(|_| crate::engine::stopping())?;
        }
        Ok(pb::Done {})
    });
    let outcome = keeping.await;
    // A peer must not stay live because one write has failed.
    while report(StreamEvent::Closed(stream)).await.is_err() && !daemon.stop.is_cancelled() {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
    sender.send(outcome).await;
}
