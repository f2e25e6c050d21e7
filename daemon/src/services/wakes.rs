//! Runs the two waits involved in waking an agent: the waker waits for mail, and the sender waits for the outcome.

use hcc_proto::{Result, pb};
use uuid::Uuid;

use crate::{
    cluster::reports,
    domain::{
        agents::wake::WakeOutcome,
        ids::{PeerId, ProjectId},
        peers::Session,
    },
    engine::{
        commands::{
            Caller, Command,
            wakes::{CheckWake, RegisterWaker, Waker, WakerOrder},
        },
        state::signals::Topic,
    },
    services::{Daemon, streams::StreamSender},
    sync::wakes,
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
    let before = daemon.engine.snapshot().project(project).map_or(0, |project| project.counters.message);
    let mut answer = daemon.engine.command(caller, command).await?;
    if let (peer, Some(wake)) = mailed(&mut answer)
        && *wake == WakeOutcome::Waking.to_string()
    {
        let peer = PeerId::from_address(peer);
        *wake = if peer.is_local() {
            wakes::outcome_here(&daemon.engine, project, peer).await.to_string()
        } else if daemon.engine.snapshot().is_clustered(project) {
            reports::wake_outcome(&daemon.engine, project, &peer, before)
                .await
                .unwrap_or(WakeOutcome::Queued.to_string())
        } else {
            wakes::outcome_there(&daemon.pair, project, &peer).await.unwrap_or(WakeOutcome::Queued.to_string())
        };
    }
    Ok(answer)
}

/// Waits until the session's agent should be woken or the wait should end, and tells the waker which.
pub async fn await_wake(daemon: Daemon, project: ProjectId, session: Session, sender: StreamSender<pb::WakeCall>) {
    let waker = Waker { project, session, id: Uuid::new_v4() };
    let call = sender.while_open(async {
        let peer = daemon.engine.submit(RegisterWaker(waker.clone())).await?;
        let mut rings = daemon.engine.listen(Topic::Wake(project, peer));
        loop {
            match daemon.engine.submit(CheckWake(waker.clone())).await? {
                WakerOrder::Wait(Some(patience)) => drop(tokio::time::timeout(patience, rings.changed()).await),
                WakerOrder::Wait(None) => rings.changed().await.map_err(|_| crate::engine::stopping())?,
                call => return Ok(pb::WakeCall { wake: matches!(call, WakerOrder::Wake) }),
            }
        }
    });
    sender.send(call.await).await;
}
