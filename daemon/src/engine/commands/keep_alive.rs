//! Keeps a remote session live while its stream is open, and ends it when its process has exited.

use hcc_proto::{Result, pb};
use uuid::Uuid;

use crate::{
    domain::peers::{Binding, Ending, Peer, Session, Stream},
    engine::{
        commands::{Work, peers},
        state::signals::Topic,
        transaction::{Transaction, project::ProjectTx},
    },
};

/// Something that has happened to a session's stream.
pub struct KeepAlive {
    pub session: Session,
    pub event: StreamEvent,
}

#[derive(Clone, Copy)]
pub enum StreamEvent {
    Opened(Stream),
    /// The stream has ended for any reason, which says nothing about the session.
    Closed(Stream),
    ProcessExited {
        caller: Uuid,
    },
}

impl Work for KeepAlive {
    type Reply = pb::Done;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Done> {
        tx.each_project(|tx| {
            self.apply(tx);
            Ok(())
        })?;
        Ok(pb::Done {})
    }
}

impl KeepAlive {
    fn apply(&self, tx: &mut ProjectTx) {
        let Some(mut peer) = tx.project().roster.of_session(&self.session).cloned() else { return };
        let Some(own) = peer.remote_binding(&self.session).cloned() else { return };
        let keep_alive = match self.event {
            StreamEvent::Opened(stream) => Some(stream),
            StreamEvent::Closed(stream) if own.keep_alive == Some(stream) => None,
            StreamEvent::Closed(_) => return,
            StreamEvent::ProcessExited { caller } if own.keep_alive.is_some_and(|open| open.caller != caller) => return,
            StreamEvent::ProcessExited { .. } => {
                return peers::close_bindings(tx, &peer.id, Ending::ProcessExited, |binding| *binding == own);
            }
        };
        peer.bindings.iter_mut().filter(|it| **it == own).for_each(|it| *it = Binding { keep_alive, ..own.clone() });
        tx.raise(Topic::Wake, &peer.id);
        // It was alive until now, so its leases start here.
        let now = tx.now();
        tx.put_peer(Peer { last_seen_at: now, renewed_at: now, ..peer });
    }
}
