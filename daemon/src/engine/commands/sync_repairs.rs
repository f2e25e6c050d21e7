//! Upkeep of what is replicated: old tombstones, dead letters and stamps from the future.

use hcc_proto::{Result, pb};
use hcc_replica::Part;

use crate::{
    engine::{core::Core, job::Work},
    store::replication::reports,
};

const TOMBSTONES_PER_SLICE: usize = 2000;
const BETWEEN_SLICES_MS: i64 = 5;
const HOUR_MS: i64 = 3_600_000;

impl Core {
    /// One slice, and the running time for the next.
    pub(super) async fn prune_tombstones(&mut self) {
        let (now, retention) = (self.node.now, self.node.config.sync.retention());
        let grace_left_ms = self.node.clock.grace_left_ms(now);
        if grace_left_ms > 0 {
            self.node.prune_due_ms = now.running_ms + grace_left_ms;
            return;
        }
        let part = Part { after: self.node.prune_after, limit: TOMBSTONES_PER_SLICE, dry_run: false };
        let pruning = async {
            let swept = self.node.store.prune_tombstones(retention, now.wall_ms, part).await?;
            self.commit().await.map(|()| swept.next)
        };
        let outcome = pruning.await;
        if let Err(failure) = &outcome {
            self.abandon(failure).await;
        }
        let next = outcome.ok().flatten();
        let rest_ms = next.map_or((retention.after_delivery_ms / 4).clamp(250, HOUR_MS), |_| BETWEEN_SLICES_MS);
        (self.node.prune_after, self.node.prune_due_ms) =
            (next.unwrap_or(0), self.host_clock.now().running_ms + rest_ms);
    }
}

impl Work for pb::RetryDeadLettersRequest {
    type Reply = pb::Retried;

    async fn run(&self, core: &mut Core) -> Result<pb::Retried> {
        core.node.partner.pairing.check_paired()?;
        let (arrivals, landed) = core.node.store.retry_dead_letters(core.node.partner.pairing.is_home()).await?;
        core.absorb(arrivals, core.node.partner.is_synced).await?;
        Ok(pb::Retried { landed: landed as u64 })
    }
}

impl Work for pb::RestampRequest {
    type Reply = pb::Restamped;

    async fn run(&self, core: &mut Core) -> Result<pb::Restamped> {
        core.node.partner.pairing.check_paired()?;
        let future = core.node.store.restamp(core.node.config.sync.max_drift.0, self.apply).await?;
        if self.apply {
            core.close_link();
        }
        Ok(pb::Restamped {
            dry_run: !self.apply,
            count: future.len() as u64,
            future: future.into_iter().take(pb::Page::MAX_ROWS as usize).map(reports::named).collect(),
        })
    }
}
