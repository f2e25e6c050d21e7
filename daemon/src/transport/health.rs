//! The standard gRPC health service. The daemon is `SERVING` unless its last write failed or it is stopping.

use tonic_health::{
    ServingStatus,
    pb::health_server::{Health, HealthServer},
};

use crate::services::Daemon;

pub fn service(daemon: &Daemon) -> HealthServer<impl Health + use<>> {
    let (reporter, service) = tonic_health::server::health_reporter();
    let (mut is_storing, stop) = (daemon.engine.shared().watch_storing(), daemon.stop.clone());
    tokio::spawn(async move {
        loop {
            let is_serving = *is_storing.borrow_and_update() && !stop.is_cancelled();
            let status = if is_serving { ServingStatus::Serving } else { ServingStatus::NotServing };
            reporter.set_service_status("", status).await;
            tokio::select! {
                Ok(()) = is_storing.changed() => {}
                () = stop.cancelled(), if !stop.is_cancelled() => {}
                else => return,
            }
        }
    });
    service
}
