//! The waits around a wake: the waker's for mail, and the sender's for the outcome.

use hcc_proto::{HasCall, Result, Rpc, address, pb};
use tonic::Request;
use uuid::Uuid;

use super::{Api, Reply, reply, streams::Outlet};
use crate::{
    arbiter::{
        Command,
        signals::Topic,
        wakes::{Call, Check, Enlist, OUTCOME_WITHIN},
    },
    rules::{peers::Session, wake::Outcome},
};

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
            *wake = match address::split(peer) {
                (peer, None) => self.arbiter.wake_outcome(project, peer).await.to_string(),
                (peer, Some(_)) => self.wake_outcome_there(project, peer).await.unwrap_or(Outcome::Queued.to_string()),
            };
        }
        reply(Ok(answer))
    }

    /// `None` unless the partner has the mail.
    async fn wake_outcome_there(&self, project: Uuid, peer: &str) -> Option<String> {
        let question = pb::WakeQuestion { project: project.to_string(), peer: peer.into() };
        let mut answers = self.pair.ask_if_prompt(pb::question::About::Wake(question))?;
        answers.next_soon::<pb::WakeOutcome>().await?.ok()?;
        let decided = tokio::time::timeout(OUTCOME_WITHIN, answers.next::<pb::WakeOutcome>()).await;
        Some(decided.ok().flatten().and_then(Result::ok).map_or(Outcome::Failed.to_string(), |decided| decided.outcome))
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
