//! Wakes idle agents. The daemon only decides when. A *waker* process on the agent's side waits for that decision, and
//! does the waking.

use std::time::Duration;

use hcc_proto::{Code, HUMAN, Result, pb};
use serde_json::json;
use uuid::Uuid;

use crate::{
    domain::{
        agents::wake::{WakeOutcome, WakeState},
        ids::{PeerId, ProjectId},
        mail::{EVERYONE, WakeSource},
        peers::Session,
    },
    engine::{
        commands::{Work, offers},
        state::{project::Project, signals::Topic, view::View},
        transaction::{Transaction, project::ProjectTx},
    },
    store::read,
};

const MESSAGES_LOOKED_AT: usize = 100;

/// Identifies one waker process of one session.
#[derive(Clone)]
pub struct Waker {
    pub project: ProjectId,
    pub session: Session,
    pub id: Uuid,
}

/// Makes this waker the one that wakes the session's peer. The reply is that peer.
pub struct RegisterWaker(pub Waker);

impl Work for RegisterWaker {
    type Reply = PeerId;

    fn run(&self, tx: &mut Transaction) -> Result<PeerId> {
        let Waker { project, session, id } = &self.0;
        let mut tx = tx.project(*project)?;
        let peer = peer_of(tx.project(), session).ok_or_else(|| Code::NotFound.because("that session is not open"))?;
        // Wake states are not stored, so this one does not know of mail from before the daemon started.
        if wake_state(&mut tx, &peer).waker().is_none() && tx.project().unread_of(&peer).new > 0 {
            let unread = tx.store().all(read::mail::oldest_unread(*project, &peer, false, MESSAGES_LOOKED_AT))?;
            if unread.iter().any(|unread| unread.message.recipient != EVERYONE) {
                wake_state(&mut tx, &peer).note_mail(WakeSource::Agent);
            }
        }
        wake_state(&mut tx, &peer).set_waker(*id);
        tx.recheck_workers();
        tx.raise(Topic::Wake, &peer);
        Ok(peer)
    }
}

/// Asks what a waker should do next, and starts a wake if one is due.
pub struct CheckWake(pub Waker);

/// What a waker is told to do.
pub enum WakerOrder {
    Wake,
    /// Exit, because the session has ended or a newer waker has taken over.
    Leave,
    /// Wait until the wake state changes, or until the given time has passed.
    Wait(Option<Duration>),
}

impl Work for CheckWake {
    type Reply = WakerOrder;

    fn run(&self, tx: &mut Transaction) -> Result<WakerOrder> {
        let Waker { project, session, id } = &self.0;
        let mut tx = tx.project(*project)?;
        let Some(peer) = peer_of(tx.project(), session) else { return Ok(WakerOrder::Leave) };
        let (has_mail, now) = (tx.project().unread_of(&peer).new > 0, tx.uptime());
        let needs_person = tx.project().roster.get(&peer).is_some_and(|peer| peer.attention.is_some());
        let wake_state = wake_state(&mut tx, &peer);
        Ok(if wake_state.waker() != Some(*id) {
            WakerOrder::Leave
        } else if !has_mail || needs_person {
            WakerOrder::Wait(None)
        } else if wake_state.start_wake_if_due(now) {
            WakerOrder::Wake
        } else {
            WakerOrder::Wait(wake_state.quiet_turn_left_ms(now).map(|left_ms| Duration::from_millis(left_ms as u64)))
        })
    }
}

/// Records whether a waker managed to wake its agent.
pub struct WakeEnded {
    pub project: ProjectId,
    pub session: Session,
    pub woken: bool,
}

impl Work for WakeEnded {
    type Reply = pb::Done;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Done> {
        let mut tx = tx.project(self.project)?;
        if let Some(peer) = peer_of(tx.project(), &self.session) {
            wake_state(&mut tx, &peer).wake_ended(self.woken);
            wake_state(&mut tx, &peer).last_woken_at = Some(tx.now());
            tx.record_for(Some(&peer), if self.woken { "peer.woken" } else { "peer.wake_failed" }, None, json!({}));
            tx.raise(Topic::WakeOutcome, &peer);
            if !self.woken {
                offers::withdraw(&mut tx, &peer);
            }
        }
        Ok(pb::Done {})
    }
}

/// Returns the peer of a session, if that session is open.
fn peer_of(project: &Project, session: &Session) -> Option<PeerId> {
    project.roster.of_session(session).filter(|peer| peer.is_bound(Some(session), None)).map(|peer| peer.id.clone())
}

/// Returns a peer's wake state, and creates it if there is none.
pub fn wake_state<'t>(tx: &'t mut ProjectTx, peer: &PeerId) -> &'t mut WakeState {
    tx.transient().wake_states.entry(peer.clone()).or_default()
}

/// Returns what a sender of mail to `peer` is told about waking it.
pub fn outcome(view: &View, peer: &PeerId) -> WakeOutcome {
    let known = view.project.roster.get(peer);
    match view.project.transient.wake_states.get(peer) {
        _ if known.is_some_and(|peer| peer.id.is_local() && peer.attention.is_some()) => WakeOutcome::NeedsPerson,
        _ if view.listens_to(Topic::Inbox, peer) => WakeOutcome::Waiting,
        _ if peer.name() == HUMAN && peer.is_local() && !view.project.has_session(peer) => WakeOutcome::NeedsPerson,
        _ if known.is_some_and(|peer| peer.ended.is_some()) => WakeOutcome::Exited,
        // Only a remote peer's own node knows the outcome.
        _ if !peer.is_local() => WakeOutcome::Waking,
        Some(wake_state) => wake_state.outcome(view.listens_to(Topic::Wake, peer), view.now.uptime),
        None => WakeOutcome::Unreachable,
    }
}

/// Notes that mail which should wake `peer` has come.
pub fn note_mail(tx: &mut ProjectTx, peer: &PeerId, source: WakeSource) {
    if tx.project().has_session(peer) {
        wake_state(tx, peer).note_mail(source);
        tx.raise(Topic::Wake, peer);
    }
}

/// Notes that `peer`'s turn has ended, and makes its waker check the wake state again.
pub fn fall_idle(tx: &mut ProjectTx, peer: &PeerId) {
    let has_new_mail = tx.project().unread_of(peer).new > 0;
    wake_state(tx, peer).idle(has_new_mail);
    offers::withdraw(tx, peer);
    tx.raise(Topic::Wake, peer);
}
