//! The waits around a wake: the waker's for mail, and the sender's for the outcome.

use hcc_proto::{HasCall, Result, Rpc, address, pb};
use tonic::Request;
use uuid::Uuid;

use crate::{
    domain::{agents::wake::WakeOutcome, peers::Session},
    engine::{
        Command,
        signals::Topic,
        wakes::{Call, Check, Enlist, OUTCOME_WITHIN},
    },
    transport::grpc::{Api, Reply, reply, streams::StreamSender},
};

impl Api {
    /// For a write that mails one peer. `mailed` finds that peer and the outcome of waking it in the reply.
    pub async fn write_and_wake<C: Command + Rpc + HasCall>(
        &self,
        request: Request<C>,
        mailed: impl Fn(&mut <C as Command>::Reply) -> (&str, &mut Option<String>),
    ) -> Reply<<C as Command>::Reply> {
        let (context, command) = self.arrive_to_write(request).await?;
        let project = context.project();
        let mut answer = self.engine.command(context.caller, command).await?;
        if let (peer, Some(wake)) = mailed(&mut answer)
            && *wake == WakeOutcome::Waking.to_string()
        {
            *wake = match address::split(peer) {
                (peer, None) => self.engine.wake_outcome(project, peer).await.to_string(),
                (peer, Some(_)) => {
                    self.wake_outcome_there(project, peer).await.unwrap_or(WakeOutcome::Queued.to_string())
                }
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
        Some(
            decided
                .ok()
                .flatten()
                .and_then(Result::ok)
                .map_or(WakeOutcome::Failed.to_string(), |decided| decided.outcome),
        )
    }

    pub async fn await_alarm(self, project: Uuid, session: Session, sender: StreamSender<pb::WakeCall>) {
        let waker = Uuid::new_v4();
        let enlistment = || Enlist { project, session: session.clone(), waker };
        let call = sender.while_open(async {
            let peer = self.engine.submit(enlistment()).await?;
            let mut rings = self.engine.signals.listen(Topic::Alarm(project, peer));
            loop {
                match self.engine.submit(Check(enlistment())).await? {
                    Call::Wait(Some(patience)) => drop(tokio::time::timeout(patience, rings.changed()).await),
                    Call::Wait(None) => rings.changed().await.map_err(|_| crate::engine::stopping())?,
                    call => return Ok(pb::WakeCall { wake: matches!(call, Call::Wake) }),
                }
            }
        });
        sender.send(call.await).await;
    }
}
