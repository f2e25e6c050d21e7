//! The waits around a wake: the waker's for mail, and the sender's for the outcome.

use hcc_proto::{Result, address, pb};
use uuid::Uuid;

use crate::{
    domain::{agents::wake::WakeOutcome, peers::Session},
    engine::{
        job::{Caller, Command},
        signals::Topic,
        wakes::{Call, Check, Enlist, OUTCOME_WITHIN},
    },
    services::{Daemon, streams::StreamSender},
};

/// Runs a command that mails one peer, and waits to see whether that peer is woken.
///
/// `mailed` finds the peer and the wake's outcome in the reply.
pub async fn run_and_wake<C: Command>(
    daemon: &Daemon,
    caller: Caller,
    command: C,
    mailed: impl Fn(&mut C::Reply) -> (&str, &mut Option<String>),
) -> Result<C::Reply> {
    let project = caller.place.project;
    let mut answer = daemon.engine.command(caller, command).await?;
    if let (peer, Some(wake)) = mailed(&mut answer)
        && *wake == WakeOutcome::Waking.to_string()
    {
        *wake = match address::split(peer) {
            (peer, None) => daemon.engine.wake_outcome(project, peer).await.to_string(),
            (peer, Some(_)) => {
                wake_outcome_there(daemon, project, peer).await.unwrap_or(WakeOutcome::Queued.to_string())
            }
        };
    }
    Ok(answer)
}

/// `None` unless the partner has the mail.
async fn wake_outcome_there(daemon: &Daemon, project: Uuid, peer: &str) -> Option<String> {
    let question = pb::WakeQuestion { project: project.to_string(), peer: peer.into() };
    let mut answers = daemon.pair.ask_if_prompt(pb::question::About::Wake(question))?;
    answers.next_soon::<pb::WakeOutcome>().await?.ok()?;
    let decided = tokio::time::timeout(OUTCOME_WITHIN, answers.next::<pb::WakeOutcome>()).await;
    Some(decided.ok().flatten().and_then(Result::ok).map_or(WakeOutcome::Failed.to_string(), |decided| decided.outcome))
}

pub async fn await_alarm(daemon: Daemon, project: Uuid, session: Session, sender: StreamSender<pb::WakeCall>) {
    let waker = Uuid::new_v4();
    let enlistment = || Enlist { project, session: session.clone(), waker };
    let call = sender.while_open(async {
        let peer = daemon.engine.submit(enlistment()).await?;
        let mut rings = daemon.engine.signals.listen(Topic::Alarm(project, peer));
        loop {
            match daemon.engine.submit(Check(enlistment())).await? {
                Call::Wait(Some(patience)) => drop(tokio::time::timeout(patience, rings.changed()).await),
                Call::Wait(None) => rings.changed().await.map_err(|_| crate::engine::stopping())?,
                call => return Ok(pb::WakeCall { wake: matches!(call, Call::Wake) }),
            }
        }
    });
    sender.send(call.await).await;
}
