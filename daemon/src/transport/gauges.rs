//! Sets the gauges that live state knows.

use hcc_proto::Result;

use crate::{
    domain::peers::Evidence,
    engine::{core::Core, job::Work, live::Project},
    metrics::METRICS,
};

pub struct TakeStock;

impl Work for TakeStock {
    type Reply = ();
    const READ_ONLY: bool = true;

    async fn run(&self, core: &mut Core) -> Result<()> {
        let total = |count: &dyn Fn(&Project) -> usize| core.live.projects.values().map(count).sum::<usize>() as i64;
        METRICS.locks.set(total(&|project| project.locks.count()));
        METRICS.lock_waiters.set(total(&|project| project.waiters.len()));
        for evidence in [Evidence::Live, Evidence::Unknown, Evidence::Dead] {
            let peers = total(&|project| project.roster.local().filter(|peer| peer.evidence() == evidence).count());
            METRICS.peers.with_label_values(&[<&str>::from(evidence)]).set(peers);
        }
        METRICS.clock_grace.set((core.node.clock.grace_left_ms(core.node.now) > 0).into());
        Ok(())
    }
}
