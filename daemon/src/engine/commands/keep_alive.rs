//! Follows the processes of remote sessions: each is live while its stream is open, and ends when it reports its exit.

use hcc_proto::{Result, pb};
use uuid::Uuid;

use crate::{
    domain::peers::{Ending, Peer, RemoteProcess, Session},
    engine::{
        commands::{Work, peers},
        state::signals::Topic,
        transaction::{Transaction, project::ProjectTx},
    },
};

/// Something that has happened to a remote process of a session, in all of its projects.
pub struct KeepAlive {
    pub session: Session,
    pub process: String,
    pub event: ProcessEvent,
}

#[derive(Clone, Copy)]
pub enum ProcessEvent {
    StreamOpened(Uuid),
    /// A stream may end for any reason, so this says nothing about the process.
    StreamClosed(Uuid),
    Exited,
}

impl Work for KeepAlive {
    type Reply = pb::Done;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Done> {
        let Self { session, process, event } = self;
        tx.each_project(|tx| {
            let mut remotes = remotes_of(tx, session);
            let Some(own) = remotes.iter_mut().find(|remote| remote.name == *process) else { return Ok(()) };
            match *event {
                ProcessEvent::StreamOpened(stream) => own.stream = Some(stream),
                ProcessEvent::StreamClosed(stream) => drop(own.stream.take_if(|open| *open == stream)),
                ProcessEvent::Exited => remotes.retain(|remote| remote.name != *process),
            }
            match tx.project().roster.of_session(session).map(|peer| peer.id.clone()) {
                Some(id) if remotes.is_empty() => {
                    peers::close_bindings(tx, &id, Ending::ProcessExited, |binding| binding.is_unwatched(session))
                }
                _ => set_remotes(tx, session, remotes),
            }
            Ok(())
        })?;
        Ok(pb::Done {})
    }
}

/// Notes that `process` runs a session that is open in this project. A project that the session has just joined also
/// learns of the processes and streams that its other projects know.
pub fn note_process(tx: &mut ProjectTx, session: &Session, process: Option<&str>) {
    let mut remotes = remotes_of(tx, session);
    if remotes.is_empty() {
        let elsewhere = tx.view().state.real_projects().filter_map(|project| project.roster.of_session(session));
        remotes.extend(
            elsewhere.map(|peer| peer.remotes_of(session)).find(|it| !it.is_empty()).unwrap_or_default().to_vec(),
        );
    }
    if let Some(name) = process.filter(|name| remotes.iter().all(|remote| remote.name != *name)) {
        remotes.push(RemoteProcess { name: name.into(), stream: None });
    }
    set_remotes(tx, session, remotes);
}

/// Takes `process` off a session that it has left. Returns whether other processes still run that session.
pub fn leave(tx: &mut ProjectTx, session: &Session, process: &str) -> bool {
    let mut others = remotes_of(tx, session);
    others.retain(|remote| remote.name != process);
    let goes_on = !others.is_empty();
    if goes_on {
        set_remotes(tx, session, others);
    }
    goes_on
}

fn remotes_of(tx: &ProjectTx, session: &Session) -> Vec<RemoteProcess> {
    tx.project().roster.of_session(session).map(|peer| peer.remotes_of(session).to_vec()).unwrap_or_default()
}

fn set_remotes(tx: &mut ProjectTx, session: &Session, remotes: Vec<RemoteProcess>) {
    let is_other = |peer: &&Peer| peer.is_bound(Some(session), None) && peer.remotes_of(session) != remotes;
    let Some(mut peer) = tx.project().roster.of_session(session).filter(is_other).cloned() else { return };
    peer.set_remotes(session, remotes);
    tx.raise(Topic::Wake, &peer.id);
    // It was alive until now, so its leases start here.
    let now = tx.now();
    tx.put_peer(Peer { last_seen_at: now, renewed_at: now, ..peer });
}
