//! Defines the Prometheus metrics. No label's value comes from a caller.

use std::{sync::LazyLock, time::Duration};

use prometheus::{
    Gauge, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    TextEncoder, core::Collector,
};
use serde_json::Value;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics::new().expect("the names are valid and distinct"));

const SECONDS: [f64; 9] = [0.0005, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 5.0];

pub struct Metrics {
    registry: Registry,
    calls: IntCounterVec,
    call_seconds: HistogramVec,
    takeovers: IntCounterVec,
    guard_denials: IntCounter,
    pub failed_logins: IntCounter,
    pub queue_depth: IntGauge,
    pub open_streams: IntGauge,
    pub commit_seconds: Histogram,
    pub storage_failures: IntCounter,
    pub locks: IntGauge,
    pub lock_waiters: IntGauge,
    pub peers: IntGaugeVec,
    pub clock_grace: IntGauge,
    pub gc_deleted: IntCounterVec,
    pub database_bytes: IntGauge,
    pub wal_bytes: IntGauge,
    pub sync_wanted: IntGauge,
    pub sync_connected: IntGauge,
    pub sync_clock_offset: Gauge,
    pub sync_backlog: IntGauge,
    pub sync_tombstones: IntGauge,
    pub sync_conflicts: IntGauge,
    pub sync_dead_letters: IntGauge,
    pub cluster_wanted: IntGauge,
    pub cluster_connected: IntGauge,
    pub cluster_silent_hosts: IntGauge,
    pub cluster_went_back: IntGauge,
    pub cluster_failing_projects: IntGauge,
    pub cluster_round_seconds: Histogram,
    pub cluster_failed_rounds: IntCounter,
}

impl Metrics {
    fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("hcc".into()), None)?;
        fn add<M: Collector + Clone + 'static>(
            registry: &Registry,
            made: prometheus::Result<M>,
        ) -> prometheus::Result<M> {
            made.and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric))
        }
        let gauge = |name, help| add(&registry, IntGauge::new(name, help));
        let counter = |name, help| add(&registry, IntCounter::new(name, help));
        let counters = |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let seconds = |name, help| HistogramOpts::new(name, help).buckets(SECONDS.into());
        let metrics = Self {
            calls: counters("calls_total", "gRPC calls, by method and status.", &["method", "code"])?,
            call_seconds: add(
                &registry,
                HistogramVec::new(seconds("call_seconds", "Time until a reply begins."), &["method"]),
            )?,
            takeovers: counters(
                "takeovers_total",
                "Locks and tasks taken from an owner, by its evidence.",
                &["subject", "evidence"],
            )?,
            guard_denials: counter("guard_denials_total", "Edits and git commands that the guard refused.")?,
            failed_logins: counter("failed_logins_total", "Requests with no good token.")?,
            queue_depth: gauge("queue_depth", "Calls that wait for the engine.")?,
            open_streams: gauge("open_streams", "Open watches and waits.")?,
            commit_seconds: add(
                &registry,
                Histogram::with_opts(seconds("commit_seconds", "Time to put a batch on disk.")),
            )?,
            storage_failures: counter("storage_failures_total", "Batches that the database did not take.")?,
            locks: gauge("locks", "Locks that are held.")?,
            lock_waiters: gauge("lock_waiters", "Requests that wait for a lock.")?,
            peers: add(
                &registry,
                IntGaugeVec::new(Opts::new("peers", "This node's peers, by evidence."), &["evidence"]),
            )?,
            clock_grace: gauge("clock_grace", "1 during the grace after a clock jump.")?,
            gc_deleted: counters(
                "gc_deleted_total",
                "What garbage collection has deleted, by category.",
                &["category"],
            )?,
            database_bytes: gauge("database_bytes", "The size of the database file.")?,
            wal_bytes: gauge("wal_bytes", "The size of its write-ahead log.")?,
            sync_wanted: gauge("sync_wanted", "1 while this node has a partner and is not paused.")?,
            sync_connected: gauge("sync_connected", "1 while rows flow both ways.")?,
            sync_clock_offset: add(
                &registry,
                Gauge::new("sync_clock_offset_seconds", "How far the partner's clock is ahead."),
            )?,
            sync_backlog: gauge("sync_backlog", "Rows that the partner has not confirmed.")?,
            sync_tombstones: gauge("sync_tombstones", "Records of deletes that are kept.")?,
            sync_conflicts: gauge("sync_conflicts", "Entries in the conflict log.")?,
            sync_dead_letters: gauge("sync_dead_letters", "The partner's rows that a table refused.")?,
            cluster_wanted: gauge("cluster_wanted", "1 while this node is in a cluster.")?,
            cluster_connected: gauge("cluster_connected", "1 while its heartbeats reach the cluster's database.")?,
            cluster_silent_hosts: gauge("cluster_silent_hosts", "The cluster's other hosts that send no heartbeat.")?,
            cluster_went_back: gauge("cluster_went_back", "Projects that wait for `cluster resync`.")?,
            cluster_failing_projects: gauge("cluster_failing_projects", "Projects whose last write or fetch failed.")?,
            cluster_round_seconds: add(
                &registry,
                Histogram::with_opts(seconds("cluster_round_seconds", "Time to take a project's head and commit.")),
            )?,
            cluster_failed_rounds: counter(
                "cluster_failed_rounds_total",
                "Attempts to commit to the cluster that failed.",
            )?,
            registry,
        };
        // Each series is created at 0, so that Prometheus sees its first increase.
        for (subject, evidence) in
            ["lock", "task"].into_iter().flat_map(|it| ["live", "unknown", "dead"].map(|how| (it, how)))
        {
            metrics.takeovers.with_label_values(&[subject, evidence]);
        }
        for category in <crate::domain::gc::Category as strum::VariantArray>::VARIANTS {
            metrics.gc_deleted.with_label_values(&[category.to_string()]);
        }
        Ok(metrics)
    }

    /// Counts and times one gRPC call.
    pub fn called(&self, method: &str, code: tonic::Code, took: Duration) {
        self.calls.with_label_values(&[method, &format!("{code:?}")]).inc();
        self.call_seconds.with_label_values(&[method]).observe(took.as_secs_f64());
    }

    /// Returns the counter that an event raises once it is committed, if any.
    pub fn counter_of(&self, event: &str, payload: &Value) -> Option<IntCounter> {
        let labels = match (event, payload["owner_evidence_state"].as_str()) {
            ("guard.denied", _) => return Some(self.guard_denials.clone()),
            ("lock.freed", _) => ["lock", "dead"],
            ("lock.expired", _) => ["lock", "unknown"],
            ("lock.takeover" | "lock.released", Some(evidence)) => ["lock", evidence],
            ("task.takeover" | "task.claimed", Some(evidence)) => ["task", evidence],
            _ => return None,
        };
        Some(self.takeovers.with_label_values(&labels))
    }

    /// Returns all metrics in Prometheus's text format.
    pub fn text(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).expect("gathered metrics encode")
    }
}
