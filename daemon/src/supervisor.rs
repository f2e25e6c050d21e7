//! What systemd is told. Without it, none of this does anything.

use sd_notify::NotifyState;

use crate::{domain::ids::ProjectId, engine::handle::EngineHandle};

pub fn tell(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "the service manager was not notified");
    }
}

/// Each sign of life has been through the queue, so one that is stuck gets the daemon restarted.
pub async fn feed_the_watchdog(engine: EngineHandle) {
    let Some(patience) = sd_notify::watchdog_enabled() else { return };
    loop {
        // Even a refusal is an answer.
        let _ = engine.view(ProjectId::NONE, |_| ()).await;
        tell(NotifyState::Watchdog);
        tokio::time::sleep(patience / 3).await;
    }
}
