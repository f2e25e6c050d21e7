//! `/metrics`. A scrape reads memory and two file sizes.

use std::time::{Duration, Instant};

use axum::{
    Router,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::get,
};
use http::{StatusCode, header};

use crate::{
    engine::{TakeStock, signals::Topic},
    host::listen::RemoteConnection,
    metrics::METRICS,
    transport::grpc::Api,
};

/// Counting the ledger takes at most this share of the time.
const COUNTING_SHARE: u32 = 100;
const LEAST_REST: Duration = Duration::from_millis(500);

impl Api {
    pub fn metrics(&self) -> Router {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(self.clone().count_the_ledger()));
        Router::new().route("/metrics", get(scrape)).with_state(self.clone())
    }

    /// After commits, so that neither a scrape nor an idle daemon reads a table.
    async fn count_the_ledger(self) {
        let mut commits = self.engine.signals.listen(Topic::Committed);
        loop {
            let started = Instant::now();
            if self.has_ledger()
                && let Ok(counts) = self.readers.sync_status().await
            {
                METRICS.sync_backlog.set(counts.backlog);
                METRICS.sync_tombstones.set(counts.tombstones);
                METRICS.sync_conflicts.set(counts.conflicts);
                METRICS.sync_dead_letters.set(counts.dead_letters);
            }
            tokio::time::sleep(LEAST_REST.max(started.elapsed() * COUNTING_SHARE)).await;
            if commits.changed().await.is_err() {
                return;
            }
        }
    }
}

async fn scrape(State(api): State<Api>, request: Request) -> Response {
    let request = request.into_parts().0;
    if let Err(refusal) = api.keys.admit(&request.headers, true).await {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], refusal.message).into_response();
    }
    RemoteConnection::admit(&request.extensions);
    METRICS.queue_depth.set(api.engine.queue_depth() as i64);
    if let Err(failure) = api.engine.submit(TakeStock).await {
        return (StatusCode::SERVICE_UNAVAILABLE, failure.message).into_response();
    }
    let (status, link) = (api.engine.status(), api.pair.state().borrow().clone());
    METRICS.sync_wanted.set(status.pairing.link_terms().is_some().into());
    METRICS.sync_connected.set(link.usable_link().is_some().into());
    METRICS.sync_clock_offset.set(link.clock_offset_ms.unwrap_or(0) as f64 / 1000.0);
    METRICS.open_streams.set((hcc_proto::limits::STREAMS - api.streams.available_permits()) as i64);
    let (database, wal) = api.database_bytes();
    METRICS.database_bytes.set(database as i64);
    METRICS.wal_bytes.set(wal as i64);
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], METRICS.text()).into_response()
}
