//! Sets the Prometheus gauges that come from the engine's state.

use crate::{
    domain::{
        cluster::link::Link,
        ids::NodeId,
        peers::{Contact, Evidence},
        time::Now,
    },
    engine::state::{State, project::Project},
    metrics::METRICS,
};

pub fn update(state: &State, now: Now) {
    let total = |count: &dyn Fn(&Project) -> usize| state.real_projects().map(count).sum::<usize>() as i64;
    METRICS.locks.set(total(&|project| project.locks.count()));
    METRICS
        .lock_waiters
        .set(total(&|project| project.transient.waiters.iter().filter(|waiter| waiter.answerer.is_some()).count()));
    for evidence in [Evidence::Live, Evidence::Unknown, Evidence::Dead] {
        let peers = total(&|project| project.roster.local().filter(|peer| peer.evidence() == evidence).count());
        METRICS.peers.with_label_values(&[<&str>::from(evidence)]).set(peers);
    }
    METRICS.clock_grace.set(state.clock.in_grace(now).into());

    let is_connected = state.hosts.beat_at.is_some();
    let is_silent = |node: &NodeId| is_connected && matches!(state.hosts.contact(*node, now.wall), Contact::Cut { .. });
    let clustered =
        |is: fn(&Link) -> bool| total(&|project| usize::from(project.cluster.is_some() && is(&project.transient.link)));
    METRICS.cluster_wanted.set(state.status.cluster().is_some().into());
    METRICS.cluster_connected.set(is_connected.into());
    METRICS.cluster_silent_hosts.set(state.hosts.all().filter(is_silent).count() as i64);
    METRICS.cluster_went_back.set(clustered(|link| link.went_back));
    METRICS.cluster_failing_projects.set(clustered(|link| link.failure.is_some()));
}
