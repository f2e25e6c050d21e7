//! Waking idle agents. The daemon only decides; a process on the agent's side waits for that, and knows how.

use std::time::Duration;

use hcc_proto::{Code, Result, address, limits, pb, text};
use uuid::Uuid;

use crate::{
    domain::{
        agents::wake::{Alarm, WakeOutcome},
        input::EVERYONE,
        locks::{LockRequest, queue, queue::QueuePosition},
        peers::{Session, identity::Actor},
        tasks::TaskKey,
    },
    engine::{EngineHandle, core::Core, job::Work, signals::Topic, turn::Turn, views::View},
};

const INTERESTS_PER_PEER: usize = 16;
pub const OUTCOME_WITHIN: Duration = Duration::from_secs(6);
const LETTERS_LOOKED_AT: usize = 100;

#[derive(Default)]
pub struct Sleeper {
    pub alarm: Alarm,
    /// The newest wait. Each stop starts one, and the others leave.
    waker: Uuid,
}

/// A refused request of an agent, and who was in the way.
pub struct Interest {
    pub ask: LockRequest,
    holder: String,
}

/// Makes `waker` the one that wakes the session's peer, whose name is the reply.
pub struct Enlist {
    pub project: Uuid,
    pub session: Session,
    pub waker: Uuid,
}

impl Work for Enlist {
    type Reply = String;

    async fn run(&self, core: &mut Core) -> Result<String> {
        let mut turn = core.turn(self.project)?;
        let name =
            turn.view().peer_in(&self.session).ok_or_else(|| Code::NotFound.because("that session is not open"))?;
        if turn.sleeper(&name).waker.is_nil() && turn.project.unread_of(&name).new > 0 {
            // Mail from before the daemon started has rung nothing.
            let letters = turn.inbox(&name).letters(turn.db().await?, false, LETTERS_LOOKED_AT).await?;
            if letters.iter().any(|letter| letter.message.recipient != EVERYONE) {
                turn.sleeper(&name).alarm.ring(false);
            }
        }
        turn.sleeper(&name).waker = self.waker;
        turn.node.batch.topics.insert(Topic::Alarm(self.project, name.clone()));
        Ok(name)
    }
}

pub struct Check(pub Enlist);

pub enum Call {
    Wake,
    Leave,
    /// Until the alarm is touched, and at most this long.
    Wait(Option<Duration>),
}

impl Work for Check {
    type Reply = Call;

    async fn run(&self, core: &mut Core) -> Result<Call> {
        let Enlist { project, session, waker } = &self.0;
        let mut turn = core.turn(*project)?;
        let Some(name) = turn.view().peer_in(session).filter(|name| turn.sleeper(name).waker == *waker) else {
            return Ok(Call::Leave);
        };
        let (has_mail, now_ms) = (turn.project.unread_of(&name).new > 0, turn.node.now.running_ms);
        let alarm = &mut turn.sleeper(&name).alarm;
        if has_mail && alarm.go_off(now_ms) {
            return Ok(Call::Wake);
        }
        Ok(Call::Wait(
            alarm.patience_ms(now_ms).filter(|_| has_mail).map(|left_ms| Duration::from_millis(left_ms as u64)),
        ))
    }
}

pub struct Ended {
    pub project: Uuid,
    pub session: Session,
    pub woken: bool,
}

impl Work for Ended {
    type Reply = pb::Done;

    async fn run(&self, core: &mut Core) -> Result<pb::Done> {
        let mut turn = core.turn(self.project)?;
        if let Some(name) = turn.view().peer_in(&self.session) {
            turn.sleeper(&name).alarm.wake_ended(self.woken);
            turn.record_for(
                Some(&name),
                if self.woken { "peer.woken" } else { "peer.wake_failed" },
                None,
                serde_json::json!({}),
            );
            turn.node.batch.topics.insert(Topic::WakeOutcome(self.project, name));
        }
        Ok(pb::Done {})
    }
}

impl View<'_> {
    fn peer_in(&self, session: &Session) -> Option<String> {
        self.project
            .roster
            .of_session(session)
            .filter(|peer| peer.is_bound(Some(session), None))
            .map(|peer| peer.name.clone())
    }

    pub fn wake_outcome(&self, name: &str) -> WakeOutcome {
        let listens = |topic: fn(Uuid, String) -> Topic| self.signals.is_heard(&topic(self.project.id, name.into()));
        match self.project.sleepers.get(name) {
            _ if listens(Topic::Inbox) => WakeOutcome::Waiting,
            _ if self.project.roster.get(name).is_some_and(|peer| peer.ended.is_some()) => WakeOutcome::Exited,
            // Only its own node knows.
            _ if !address::is_local(name) => WakeOutcome::Waking,
            Some(sleeper) => sleeper.alarm.outcome(listens(Topic::Alarm), self.now.running_ms),
            None => WakeOutcome::Unreachable,
        }
    }
}

impl Turn<'_> {
    pub fn sleeper(&mut self, name: &str) -> &mut Sleeper {
        self.project.sleepers.entry(name.into()).or_default()
    }

    fn has_session(&self, name: &str) -> bool {
        self.project.roster.get(name).is_some_and(|peer| peer.session().is_some())
    }

    pub fn actor_is_a_person(&self) -> bool {
        self.actor.as_ref().is_some_and(|actor| actor.session_peer.is_none() && !self.has_session(&actor.name))
    }

    /// Mail that is worth a wake has come for `name`.
    pub fn ring(&mut self, name: &str, by_a_person: bool) -> WakeOutcome {
        if self.has_session(name) {
            self.sleeper(name).alarm.ring(by_a_person);
            self.node.batch.topics.insert(Topic::Alarm(self.project.id, name.into()));
        }
        self.view().wake_outcome(name)
    }

    pub fn fall_idle(&mut self, name: &str) {
        let has_new_mail = self.project.unread_of(name).new > 0;
        self.sleeper(name).alarm.idle(has_new_mail);
        self.node.batch.topics.insert(Topic::Alarm(self.project.id, name.into()));
    }

    /// A script that is refused tries again or waits. An agent goes on to other things, and needs telling.
    pub fn note_interest(&mut self, ask: LockRequest, holder: String) {
        let peer = ask.terms.owner.clone();
        if !self.has_session(&peer) {
            return;
        }
        let interests = &mut self.project.interests;
        interests.retain(|old| old.ask.terms.owner != peer || old.ask.resources != ask.resources);
        let surplus =
            interests.iter().filter(|old| old.ask.terms.owner == peer).count().saturating_sub(INTERESTS_PER_PEER - 1);
        interests.extract_if(.., |old| old.ask.terms.owner == peer).take(surplus).for_each(drop);
        interests.push(Interest { ask, holder });
    }

    pub fn tell_the_interested(&mut self) {
        let mut interests = std::mem::take(&mut self.project.interests);
        let (locks, queue) = (&self.project.locks, self.queue());
        let is_free =
            |interest: &mut Interest| queue::obstacle(locks, &queue, &interest.ask, QueuePosition::Passing).is_none();
        let mut freed: Vec<_> = interests.extract_if(.., is_free).collect();
        freed.retain(|Interest { ask, .. }| {
            !locks.overlapping(&ask.resources[0]).any(|lock| lock.terms.admits(&ask.terms.owner))
        });
        self.project.interests = interests;
        for Interest { ask, holder } in freed {
            let resources: Vec<_> = ask.resources.iter().map(|resource| resource.text.as_str()).collect();
            let body = format!("{} is free now", text::clip(&resources.join(", "), limits::TITLE.bytes));
            self.notify_on_behalf_of(holder, &ask.terms.owner, "lock.free", &body, None);
        }
    }

    /// The peer named as the sender did nothing, so this does not bring it back from the dead.
    pub fn notify_on_behalf_of(&mut self, sender: String, to: &str, kind: &str, body: &str, task: Option<TaskKey>) {
        let actor = self.actor.replace(Actor { session_peer: Some(sender.clone()), name: sender, kind: String::new() });
        let on_behalf = std::mem::replace(&mut self.on_behalf, true);
        self.notify(to, kind, body, task);
        (self.actor, self.on_behalf) = (actor, on_behalf);
    }
}

impl EngineHandle {
    /// Of a local peer, once it is decided. The mail is stored whatever becomes of this.
    pub async fn wake_outcome(&self, project: Uuid, peer: &str) -> WakeOutcome {
        let mut changes = self.signals.listen(Topic::WakeOutcome(project, peer.into()));
        let decided = async {
            loop {
                let peer = peer.to_owned();
                match self.view(project, move |view| view.wake_outcome(&peer)).await.ok()? {
                    WakeOutcome::Waking => changes.changed().await.ok()?,
                    outcome => return Some(outcome),
                }
            }
        };
        tokio::time::timeout(OUTCOME_WITHIN, decided).await.ok().flatten().unwrap_or(WakeOutcome::Failed)
    }
}
