//! Wakes idle agents. The daemon only decides when. A *waker* process on the agent's side waits for that decision, and
//! does the waking.

use std::time::Duration;

use hcc_proto::{Code, Result, pb};
use serde_json::json;
use uuid::Uuid;

use crate::{
    domain::{
        agents::wake::{Alarm, WakeOutcome},
        ids::{PeerId, ProjectId},
        mail::{EVERYONE, WakeSource},
        peers::Session,
    },
    engine::{
        commands::Work,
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
        // Alarms are not stored, so mail from before the daemon started has not rung this one.
        if alarm(&mut tx, &peer).waker().is_none() && tx.project().unread_of(&peer).new > 0 {
            let unread = tx.store().all(read::mail::oldest_unread(*project, &peer, false, MESSAGES_LOOKED_AT))?;
            if unread.iter().any(|unread| unread.message.recipient != EVERYONE) {
                alarm(&mut tx, &peer).ring(WakeSource::Agent);
            }
        }
        alarm(&mut tx, &peer).set_waker(*id);
        tx.raise(Topic::Alarm, &peer);
        Ok(peer)
    }
}

/// Asks what a waker should do next, and starts a wake if one is due.
pub struct CheckAlarm(pub Waker);

/// What a waker is told to do.
pub enum WakerOrder {
    Wake,
    /// Exit, because the session has ended or a newer waker has taken over.
    Leave,
    /// Wait until the alarm changes, or until the given time has passed.
    Wait(Option<Duration>),
}

impl Work for CheckAlarm {
    type Reply = WakerOrder;

    fn run(&self, tx: &mut Transaction) -> Result<WakerOrder> {
        let Waker { project, session, id } = &self.0;
        let mut tx = tx.project(*project)?;
        let Some(peer) = peer_of(tx.project(), session) else { return Ok(WakerOrder::Leave) };
        let (has_mail, now) = (tx.project().unread_of(&peer).new > 0, tx.uptime());
        let alarm = alarm(&mut tx, &peer);
        Ok(if alarm.waker() != Some(*id) {
            WakerOrder::Leave
        } else if !has_mail {
            WakerOrder::Wait(None)
        } else if alarm.go_off(now) {
            WakerOrder::Wake
        } else {
            WakerOrder::Wait(alarm.patience_ms(now).map(|left_ms| Duration::from_millis(left_ms as u64)))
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
            alarm(&mut tx, &peer).wake_ended(self.woken);
            tx.record_for(Some(&peer), if self.woken { "peer.woken" } else { "peer.wake_failed" }, None, json!({}));
            tx.raise(Topic::WakeOutcome, &peer);
        }
        Ok(pb::Done {})
    }
}

/// Returns the peer of a session, if that session is open.
fn peer_of(project: &Project, session: &Session) -> Option<PeerId> {
    project.roster.of_session(session).filter(|peer| peer.is_bound(Some(session), None)).map(|peer| peer.id.clone())
}

/// Returns a peer's alarm, and creates it if there is none.
pub fn alarm<'t>(tx: &'t mut ProjectTx, peer: &PeerId) -> &'t mut Alarm {
    tx.transient().alarms.entry(peer.clone()).or_default()
}

/// Returns what a sender of mail to `peer` is told about waking it.
pub fn outcome(view: &View, peer: &PeerId) -> WakeOutcome {
    match view.project.transient.alarms.get(peer) {
        _ if view.listens_to(Topic::Inbox, peer) => WakeOutcome::Waiting,
        _ if view.project.roster.get(peer).is_some_and(|peer| peer.ended.is_some()) => WakeOutcome::Exited,
        // Only a remote peer's own node knows the outcome.
        _ if !peer.is_local() => WakeOutcome::Waking,
        Some(alarm) => alarm.outcome(view.listens_to(Topic::Alarm, peer), view.now.uptime),
        None => WakeOutcome::Unreachable,
    }
}

/// Notes that mail which should wake `peer` has come.
pub fn ring(tx: &mut ProjectTx, peer: &PeerId, source: WakeSource) {
    if tx.project().has_session(peer) {
        alarm(tx, peer).ring(source);
        tx.raise(Topic::Alarm, peer);
    }
}

/// Notes that `peer`'s turn has ended, and makes its waker check the alarm again.
pub fn fall_idle(tx: &mut ProjectTx, peer: &PeerId) {
    let has_new_mail = tx.project().unread_of(peer).new > 0;
    alarm(tx, peer).idle(has_new_mail);
    tx.raise(Topic::Alarm, peer);
}
