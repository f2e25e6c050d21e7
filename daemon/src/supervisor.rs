//! Sends notifications to systemd. Without systemd, nothing here has any effect.

use sd_notify::NotifyState;

use crate::{domain::ids::ProjectId, engine::handle::EngineHandle};

pub fn tell(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "the service manager was not notified");
    }
}

/// Pings systemd's watchdog. Each ping first waits for the engine, so a stuck engine gets the daemon restarted.
pub async fn feed_the_watchdog(engine: EngineHandle) {
    let Some(patience) = sd_notify::watchdog_enabled() else { return };
    loop {
        // Even an error shows that the engine is responding.
        let _ = engine.view(ProjectId::NONE, |_| ()).await;
        tell(NotifyState::Watchdog);
        tokio::time::sleep(patience / 3).await;
    }
}
