//! Serves `/metrics` for Prometheus. A scrape reads only memory and two file sizes.

use std::time::{Duration, Instant};

use axum::{
    Router,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::get,
};
use http::{StatusCode, header};

use crate::{
    engine::state::signals::Topic,
    host::listen::RemoteConnection,
    metrics::METRICS,
    services::Daemon,
    store::replication::reports,
    sync::status,
    transport::{gauges, middleware::auth::Authenticator},
};

/// After counting the ledger, the daemon rests this many times as long as the count took.
const COUNTING_SHARE: u32 = 100;
const LEAST_REST: Duration = Duration::from_millis(500);

pub fn router(daemon: &Daemon, authenticator: Authenticator) -> Router {
    tokio::spawn(daemon.stop.clone().run_until_cancelled_owned(count_the_ledger(daemon.clone())));
    Router::new().route("/metrics", get(scrape)).with_state((daemon.clone(), authenticator))
}

/// Updates the replication gauges after commits, so that neither a scrape nor an idle daemon reads a table.
async fn count_the_ledger(daemon: Daemon) {
    let mut commits = daemon.engine.listen(Topic::Committed);
    loop {
        let started = Instant::now();
        if status::has_ledger(&daemon.pair)
            && let Ok(counts) = reports::sync_status(&daemon.readers).await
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

async fn scrape(State((daemon, authenticator)): State<(Daemon, Authenticator)>, request: Request) -> Response {
    let request = request.into_parts().0;
    if let Err(refusal) = authenticator.admit(&request.headers, true).await {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], refusal.message).into_response();
    }
    RemoteConnection::admit(&request.extensions);
    METRICS.queue_depth.set(daemon.engine.queue_depth() as i64);
    gauges::update(&daemon.engine.snapshot(), daemon.engine.now());
    let (status, link) = (daemon.engine.status(), daemon.pair.state().borrow().clone());
    METRICS.sync_wanted.set(status.pairing.active_role().is_some().into());
    METRICS.sync_connected.set(link.usable_link().is_some().into());
    METRICS.sync_clock_offset.set(link.clock_offset_ms.unwrap_or(0) as f64 / 1000.0);
    METRICS.open_streams.set(daemon.open_streams() as i64);
    let (database, wal) = daemon.database_bytes();
    METRICS.database_bytes.set(database as i64);
    METRICS.wal_bytes.set(wal as i64);
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], METRICS.text()).into_response()
}
