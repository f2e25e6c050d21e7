//! Accepts the page's WebSockets, and serves the one that keeps it current.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::{
        State, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    response::Response,
};
use futures_util::{SinkExt, StreamExt};
use hcc_proto::{Code, Result, limits};
use serde_json::json;
use tokio::sync::watch;

use crate::{
    domain::tokens::Scope,
    engine::state::signals::Topic,
    services::{Daemon, needs},
    transport::console::{Console, Refusal, gate::Session},
};

const BETWEEN_CHANGES: Duration = Duration::from_millis(250);
/// The longest time between change notices, since edit claims and waiters change without a commit. The notices also
/// tell each side that the other is still there.
const AT_LEAST_EVERY: Duration = Duration::from_secs(3);
/// The most needs that a page gets. It is told the number of all.
const MOST_NEEDS: usize = 1000;

impl Console {
    /// Accepts a WebSocket, which lasts no longer than its session or that session's token.
    pub fn upgrade<F>(
        &self,
        session: Session,
        upgrade: WebSocketUpgrade,
        serve: impl FnOnce(WebSocket) -> F + Send + 'static,
    ) -> Result<Response>
    where
        F: Future<Output = Option<()>> + Send,
    {
        let place =
            self.sockets.clone().try_acquire_owned().map_err(|_| Code::Busy.because("too many pages are open"))?;
        let void = self.backend.authenticator.clone().until_invalid(session.pass);
        Ok(upgrade.protocols(["hcc"]).max_message_size(limits::BODY.bytes).on_upgrade(async move |socket| {
            let _place = place;
            tokio::select! {
                _ = serve(socket) => {}
                () = void => {}
                () = session.ended.cancelled() => {}
            }
        }))
    }
}

/// Opens a WebSocket that gets an empty message whenever the page should refresh, and the needs of all projects as JSON
/// whenever they have changed.
pub async fn changes(
    State(console): State<Arc<Console>>,
    Extension(session): Extension<Session>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Refusal> {
    let (daemon, is_admin) = (console.backend.daemon.clone(), session.pass.scope == Scope::Admin);
    let mut commits = daemon.engine.listen(Topic::Committed);
    Ok(console.upgrade(session, upgrade, async move |socket| {
        let ((mut to_page, mut from_page), (publish, mut needs)) = (socket.split(), watch::channel(String::new()));
        let sending = async {
            let mut message = String::new();
            loop {
                to_page.send(Message::text(message)).await.ok()?;
                let due = async {
                    tokio::time::sleep(BETWEEN_CHANGES).await;
                    tokio::time::timeout(AT_LEAST_EVERY, commits.changed()).await
                };
                message = tokio::select! {
                    _ = due => String::new(),
                    Ok(()) = needs.changed() => needs.borrow_and_update().clone(),
                };
            }
        };
        tokio::select! {
            ended = sending => ended,
            () = follow_needs(&daemon, is_admin, publish) => None,
            _closing = from_page.next() => None,
        }
    })?)
}

/// Publishes the needs as JSON, or the reason why they cannot be listed, whenever that differs from before.
async fn follow_needs(daemon: &Daemon, is_admin: bool, publish: watch::Sender<String>) {
    let mut changes = needs::Changes::follow(daemon);
    loop {
        let (latest, changes_in) = match needs::list(daemon, None, is_admin).await {
            Ok(needs::NeedList { needs, warnings, changes_in, .. }) => {
                let rows = &needs[..needs.len().min(MOST_NEEDS)];
                (json!({"rows": rows, "count": needs.len(), "warnings": warnings}), changes_in)
            }
            Err(failure) => (json!({"failure": failure.message}), Some(AT_LEAST_EVERY)),
        };
        let latest = latest.to_string();
        if *publish.borrow() != latest {
            publish.send_replace(latest);
        }
        changes.next(changes_in).await;
    }
}
