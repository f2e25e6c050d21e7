//! The waits around a wake: the waker's for mail, and the sender's for the outcome.

use std::time::Duration;

use hcc_proto::{HasCall, Result, Rpc, pb};
use tonic::Request;
use uuid::Uuid;

use super::{Api, Reply, reply, streams::Outlet};
use crate::{
    arbiter::{
        Command,
        signals::Topic,
        wakes::{Call, Check, Enlist},
    },
    rules::{peers::Session, wake::Outcome},
};

const OUTCOME_WITHIN: Duration = Duration::from_secs(6);

impl Api {
    /// For a write that mails one peer. `mailed` finds that peer and the outcome of waking it in the reply.
    pub(super) async fn write_and_wake<C: Command + Rpc + HasCall>(
        &self,
        request: Request<C>,
        mailed: impl Fn(&mut <C as Command>::Reply) -> (&str, &mut Option<String>),
    ) -> Reply<<C as Command>::Reply> {
        let (arrival, command) = self.arrive_to_write(request).await?;
        let project = arrival.project();
        let mut answer = self.arbiter.command(arrival.caller, command).await?;
        if let (peer, Some(wake)) = mailed(&mut answer)
            && *wake == Outcome::Waking.to_string()
        {
            let outcome = tokio::time::timeout(OUTCOME_WITHIN, self.wake_outcome(project, peer)).await;
            // The mail is stored whatever became of this.
            *wake = outcome.ok().and_then(Result::ok).unwrap_or(Outcome::Failed).to_string();
        }
        reply(Ok(answer))
    }

    async fn wake_outcome(&self, project: Uuid, peer: &str) -> Result<Outcome> {
        let mut changes = self.arbiter.signals.listen(Topic::WakeOutcome(project, peer.into()));
        loop {
            let peer = peer.to_owned();
            match self.arbiter.view(project, move |view| view.wake_outcome(&peer)).await? {
                Outcome::Waking => changes.changed().await.map_err(|_| crate::arbiter::stopping())?,
                outcome => return Ok(outcome),
            }
        }
    }

    pub(super) async fn await_alarm(self, project: Uuid, session: Session, outlet: Outlet<pb::WakeCall>) {
        let waker = Uuid::new_v4();
        let enlistment = || Enlist { project, session: session.clone(), waker };
        let call = outlet.while_open(async {
            let peer = self.arbiter.submit(enlistment()).await?;
            let mut rings = self.arbiter.signals.listen(Topic::Alarm(project, peer));
            loop {
                match self.arbiter.submit(Check(enlistment())).await? {
                    Call::Wait(Some(patience)) => drop(tokio::time::timeout(patience, rings.changed()).await),
                    Call::Wait(None) => rings.changed().await.map_err(|_| crate::arbiter::stopping())?,
                    call => return Ok(pb::WakeCall { wake: matches!(call, Call::Wake) }),
                }
            }
        });
        outlet.send(call.await).await;
    }
}
