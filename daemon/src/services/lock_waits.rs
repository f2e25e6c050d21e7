//! Waits for locks. A joiner waits in the home's queue, and in its own only while the home is unreachable.

use hcc_proto::{Code, Result, pb};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use crate::{
    engine,
    engine::{
        commands::{
            Caller,
            locks::{Acquire, ResolvedLockSpec},
            waiters::{GiveUp, UndoGrant, WAIT_TIMED_OUT, Wait},
        },
        state::signals::Topic,
    },
    services::{Daemon, streams::StreamSender},
    sync,
    sync::{
        forwarding,
        forwarding::{HomeDecision, grant_already_ended},
    },
};

/// One caller's wait for a set of locks.
pub struct LockWait {
    pub daemon: Daemon,
    pub caller: Caller,
    pub wanted: ResolvedLockSpec,
    pub deadline: Instant,
    pub sender: StreamSender<pb::Grant>,
}

impl LockWait {
    /// Waits and sends the outcome. If the caller has gone, a grant is undone.
    pub async fn run(self) {
        let outcome = self.wherever_it_is_decided().await;
        let granted = outcome.is_ok();
        if !self.sender.send(outcome).await && granted {
            // If undoing fails too, the lock ends with its lease.
            let _ = self.daemon.engine.command(self.caller.without_kept_reply(), UndoGrant).await;
        }
    }

    async fn wherever_it_is_decided(&self) -> Result<pb::Grant> {
        loop {
            if forwarding::must_forward(&self.daemon.pair, &self.caller).await? {
                match self.at_the_home().await? {
                    Some(grant) => return Ok(grant),
                    None if self.wanted.want.strict => return Err(sync::home_unreachable()),
                    None => {}
                }
            }
            if let Some(grant) = self.here().await? {
                return Ok(grant);
            }
        }
    }

    /// Waits in the home's queue. Returns `None` if the home is unreachable.
    async fn at_the_home(&self) -> Result<Option<pb::Grant>> {
        let Self { daemon, caller, wanted, deadline, sender } = self;
        let command = pb::decision::Command::Wait(sync::resolved(wanted, false));
        let Some(mut answers) = forwarding::pass_to_home(&daemon.pair, caller, command).await? else { return Ok(None) };
        let (mut answer, mut interruption) = (answers.next_soon::<pb::Grant>().await, None);
        if let Some(Ok(pb::Grant { waiting_for: Some(holder), .. })) = &answer {
            sender
                .send(Ok(pb::Grant {
                    waiting_for: Some(forwarding::translate(&daemon.pair, holder)),
                    ..pb::Grant::default()
                }))
                .await;
            let hints = caller.hints.clone();
            let peer = daemon.engine.view(caller.place.project, move |view| view.who(&hints)).await?;
            let _keeps_its_leases = daemon.engine.listen(Topic::OpenWait(caller.place.project, peer));
            let timed_out = |_| Code::LockHeld.because(WAIT_TIMED_OUT);
            match sender.while_open(async { timeout_at(*deadline, answers.next()).await.map_err(timed_out) }).await {
                Ok(last) => answer = last,
                Err(failure) => (answer, interruption) = (None, Some(failure)),
            }
        }
        let failure = match (forwarding::verdict(&daemon.pair, caller, answer, answers).await?, interruption) {
            (HomeDecision::Granted(_) | HomeDecision::GrantArrived, _) => grant_already_ended(),
            (HomeDecision::CutOff, None) => return Ok(None),
            (HomeDecision::CutOff, Some(failure)) if failure.code == Code::LockHeld => failure,
            (HomeDecision::Refused(failure), _) | (_, Some(failure)) => return Err(failure),
        };
        daemon
            .engine
            .command(caller.decided(failure), Acquire { wanted: wanted.clone(), has_waited: true })
            .await
            .map(Some)
    }

    /// Waits in this node's queue. Returns `None` once the wait should move to the home.
    async fn here(&self) -> Result<Option<pb::Grant>> {
        let Self { daemon, caller, wanted, deadline, sender } = self;
        let (answerer, mut answers) = mpsc::channel(1);
        let first =
            daemon.engine.command(caller.clone(), Wait { wanted: wanted.clone(), answerer: answerer.clone() }).await?;
        if first.waiting_for.is_none() {
            return Ok(Some(first));
        }
        sender.send(Ok(first)).await;
        let mut goes_to_the_home = false;
        let waiting = sender.while_open(async {
            tokio::select! {
                answer = timeout_at(*deadline, answers.recv()) => Ok(answer.ok()),
                () = daemon.pair.until_home_decides(caller.place.project) => {
                    goes_to_the_home = true;
                    Ok(None)
                }
            }
        });
        let interrupted = match waiting.await {
            Ok(Some(answer)) => return answer.unwrap_or_else(|| Err(engine::stopping())).map(Some),
            interrupted => interrupted,
        };
        let gave_up = daemon.engine.command(caller.without_kept_reply(), GiveUp(answerer)).await;
        answers.close();
        match (answers.try_recv(), interrupted.and(gave_up)) {
            (Ok(Ok(grant)), _) => Ok(Some(grant)),
            (Ok(Err(failure)), Ok(_)) if goes_to_the_home && failure.code == Code::LockHeld => Ok(None),
            (_, Err(failure)) | (Ok(Err(failure)), _) => Err(failure),
            _ => Err(Code::BadState.because("the same request is waiting on a newer connection")),
        }
    }
}
