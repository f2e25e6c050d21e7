//! Sets the Prometheus gauges that come from the engine's state.

use crate::{
    domain::{peers::Evidence, time::Now},
    engine::state::{State, project::Project},
    metrics::METRICS,
};

pub fn update(state: &State, now: Now) {
    let total = |count: &dyn Fn(&Project) -> usize| state.real_projects().map(count).sum::<usize>() as i64;
    METRICS.locks.set(total(&|project| project.locks.count()));
    METRICS.lock_waiters.set(total(&|project| project.transient.waiters.len()));
    for evidence in [Evidence::Live, Evidence::Unknown, Evidence::Dead] {
        let peers = total(&|project| project.roster.local().filter(|peer| peer.evidence() == evidence).count());
        METRICS.peers.with_label_values(&[<&str>::from(evidence)]).set(peers);
    }
    METRICS.clock_grace.set(state.clock.in_grace(now).into());
}
