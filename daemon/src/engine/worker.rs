//! The arbiter's loop: sleep until there is a call, an exit or a deadline; catch up with the world; run a batch.

use hcc_proto::{Failure, Result};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::engine::{core::Core, job::Job};

const MAX_BATCH: usize = 256;
/// How long the daemon's own work rests after the store failed it.
const RETRY_MS: i64 = 1000;

type Jobs = Vec<Box<dyn Job>>;

impl Core {
    pub async fn serve(mut self, mut queue: mpsc::Receiver<Box<dyn Job>>, stop: CancellationToken) {
        let mut rest_until_ms = 0;
        loop {
            let due_ms = self.next_deadline_ms().map(|due_ms| due_ms.max(rest_until_ms));
            let timer = due_ms.map(|due_ms| tokio::time::sleep_until(self.host_clock.instant_of(due_ms).into()));
            let mut jobs = Jobs::new();
            tokio::select! {
                count = queue.recv_many(&mut jobs, MAX_BATCH) => if count == 0 { break },
                () = self.node.exits.any() => {}
                Some(()) = futures_util::future::OptionFuture::from(timer) => {}
                () = stop.cancelled(), if !queue.is_closed() => queue.close(),
            }
            if let Some(due_ms) = due_ms {
                self.host_clock.woke_for(due_ms);
            }
            self.node.set_time(self.host_clock.now());
            self.exited.extend(self.node.exits.take());

            let (reads, writes): (Jobs, Jobs) = jobs.into_iter().partition(|job| job.is_read_only());
            let now_ms = self.node.now.running_ms;
            let own_work_is_due = self.next_deadline_ms().is_some_and(|due_ms| due_ms.max(rest_until_ms) <= now_ms);
            let caught_up = if own_work_is_due || !writes.is_empty() { self.catch_up().await } else { Ok(()) };
            if caught_up.is_err() {
                rest_until_ms = now_ms + RETRY_MS;
            }
            // Reads go first, so that they see nothing uncommitted.
            for mut read in reads {
                let usable = if self.needs_reload { self.reload().await } else { Ok(()) };
                let failure = if usable.is_ok() { read.attempt(&mut self).await } else { usable };
                read.answer(failure.err());
            }
            let may_prune = caught_up.is_ok() && own_work_is_due && self.node.store.has_ledger;
            match caught_up {
                Ok(()) => self.run_batch(writes).await,
                Err(failure) => answer_all(writes, Some(failure)),
            }
            if may_prune && self.node.prune_due_ms <= now_ms && !self.needs_reload {
                self.prune_tombstones().await;
            }
            if self.node.unsaved.due_ms.is_some_and(|due_ms| due_ms <= now_ms) {
                self.save_the_unsaved().await;
            }
        }
        self.shut_down().await;
    }

    async fn run_batch(&mut self, mut jobs: Jobs) {
        let failure = self.store_together(&mut jobs).await.err();
        if failure.is_none() || jobs.len() == 1 {
            return answer_all(jobs, failure);
        }
        // One of them may be all that the store cannot take.
        for job in jobs {
            let mut alone = vec![job];
            let failure = self.store_together(&mut alone).await.err();
            answer_all(alone, failure);
        }
    }

    async fn store_together(&mut self, jobs: &mut Jobs) -> Result<()> {
        let stored = async {
            for job in jobs {
                if self.needs_reload {
                    self.reload().await?;
                }
                job.attempt(self).await?;
            }
            self.commit().await
        };
        let outcome = stored.await;
        if let Err(failure) = &outcome {
            self.abandon(failure).await;
        }
        outcome
    }

    async fn shut_down(mut self) {
        self.node.set_time(self.host_clock.now());
        if self.catch_up().await.is_ok() {
            self.node.batch.clock = true;
            self.save_the_unsaved().await;
        }
        if let Err(failure) = self.node.store.close().await {
            tracing::error!(%failure, "the database was not closed cleanly");
        }
    }
}

fn answer_all(jobs: Jobs, failure: Option<Failure>) {
    for job in jobs {
        job.answer(failure.clone());
    }
}
